#pragma once

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/json/value.hpp>

#include "base/clock.h"
#include "base/error.h"
#include "kube/labels.h"

namespace drover::routing::plugins {

class Settings;

// A configuration that is being read. A wrong value gives its default and leaves an error here, so
// that readers run straight through and one check at the end is enough.
class Document {
 public:
  explicit Document(boost::json::value content) : content_(std::move(content)) {}
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  Settings root();

  Result<> first_error() const;
  // Names a key that nobody has asked for, and those that could stand in its place.
  Result<> unknown_key() const;

 private:
  friend class Settings;

  struct Section {
    const boost::json::object* object;  // Null if it is absent.
    std::string path;
    std::vector<std::string> asked;
  };

  Settings open(const boost::json::value* value, std::string path);
  void refuse(std::string_view path, std::string_view why);

  boost::json::value content_;
  std::deque<Section> sections_;
  std::optional<Error> error_;
};

struct Range {
  double least = 0;
  double most = 1e15;
};
inline constexpr Range fraction{0, 1};
inline constexpr Range at_least_one{1};

// One mapping of a Document, which must outlive it. Keys match in any letter case, as they do in
// Go, and null counts as absent.
class Settings {
 public:
  bool present() const { return section_->object != nullptr; }
  bool has(std::string_view key) const { return find(key) != nullptr; }

  Settings section(std::string_view key) const;
  std::vector<Settings> sections(std::string_view key) const;

  // An empty text counts as absent too.
  std::string text(std::string_view key, std::string_view otherwise = {}) const;
  std::string required_text(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;
  kube::Labels text_map(std::string_view key) const;

  bool flag(std::string_view key, bool otherwise) const;
  double number(std::string_view key, double otherwise, Range range = {}) const;
  std::int64_t integer(std::string_view key, std::int64_t otherwise, Range range = {}) const;
  // For the parameters where llm-d takes zero or less to mean the default.
  double positive_or(std::string_view key, double otherwise) const;
  std::uint16_t port(std::string_view key, std::uint16_t otherwise) const;  // Quoted or not.
  std::uint64_t quantity(std::string_view key) const;                       // 0 if absent.
  std::optional<Duration> duration(std::string_view key) const;

  // The value that goes with the word. The first is the default.
  template <class T>
  T one_of(std::string_view key,
           std::initializer_list<std::pair<std::string_view, T>> words) const {
    const std::string given = text(key, words.begin()->first);
    std::string known;
    for (const auto& [word, value] : words) {
      if (word == given) return value;
      known += fmt::format("{}{}", known.empty() ? "" : ", ", word);
    }
    refuse(key, fmt::format("{:?} is not one of {}", given, known));
    return words.begin()->second;
  }

  // Accepts these keys with any content.
  void ignore(std::initializer_list<std::string_view> keys) const;

  // Without a key, the error is about the whole mapping.
  void refuse(std::string_view key, std::string_view why) const;

  // Adds a name to its place in errors: "plugins[2] (queue-scorer)".
  void call(std::string_view name) const;

 private:
  friend class Document;
  Settings(Document& document, Document::Section& section)
      : document_(&document), section_(&section) {}

  const boost::json::value* find(std::string_view key) const;
  const boost::json::array& list(std::string_view key) const;
  std::string text_in(const boost::json::value& value, std::string_view key) const;
  std::string path_of(std::string_view key) const;

  Document* document_;
  Document::Section* section_;
};

}  // namespace drover::routing::plugins
