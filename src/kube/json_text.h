#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include <boost/json/value.hpp>

#include "base/error.h"

// Reading the JSON that the API server sends.
namespace drover::kube {

inline constexpr std::size_t max_json_depth = 256;

// What lies deeper than the limit becomes null. The API server stores far deeper values, and one of
// them must not make a whole list unreadable.
Result<boost::json::value> parse_json(std::string_view text);

// What is at a JSON Pointer such as "/metadata/name". If there is no such thing, these give a null
// pointer, a null value and "".
const boost::json::value* find_at(const boost::json::value& value, std::string_view pointer);
const boost::json::value& value_at(const boost::json::value& value, std::string_view pointer);
std::string_view string_at(const boost::json::value& value, std::string_view pointer);

// Follows strings and brackets through JSON text, a byte at a time.
class Nesting {
 public:
  void advance(char c);
  std::size_t depth() const { return depth_; }

 private:
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

// Cuts a stream of JSON objects into single ones, wherever its pieces end.
class ObjectSplitter {
 public:
  // The API server stores objects of up to about 1.5 MiB, and escapes can make them 6 times longer.
  explicit ObjectSplitter(std::size_t max_object = 16U << 20U) : max_object_(max_object) {}

  void feed(std::string_view piece);

  // The next whole object, valid until the next `feed`, or nothing if more must be fed.
  Result<std::optional<std::string_view>> next();

  bool inside_object() const { return nesting_.depth() > 0; }

 private:
  std::size_t max_object_;
  std::string buffer_;
  std::size_t start_ = 0;
  std::size_t scanned_ = 0;
  Nesting nesting_;
};

}  // namespace drover::kube
