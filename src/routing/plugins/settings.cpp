#include "routing/plugins/settings.h"

#include <algorithm>
#include <cmath>

#include <boost/json.hpp>
#include <fmt/ranges.h>

#include "base/quantity.h"
#include "base/text.h"

namespace drover::routing::plugins {

namespace json = boost::json;

Settings Document::root() { return open(&content_, ""); }

Settings Document::open(const json::value* value, std::string path) {
  const bool given = value != nullptr && !value->is_null();
  if (given && !value->is_object()) refuse(path, "must be a mapping of keys to values");
  return {*this, sections_.emplace_back(given ? value->if_object() : nullptr, std::move(path))};
}

void Document::refuse(std::string_view path, std::string_view why) {
  if (!error_)
    error_ = fail(Cause::malformed, "{}: {}", path.empty() ? "the top level" : path, why).error();
}

Result<> Document::first_error() const {
  if (error_) return Failure(*error_);
  return {};
}

Result<> Document::unknown_key() const {
  for (const Section& section : sections_) {
    if (section.object == nullptr) continue;
    for (const json::key_value_pair& member : *section.object) {
      const std::string_view key = member.key();
      const auto is_key = [&](std::string_view asked) { return equals_ignoring_case(asked, key); };
      if (std::ranges::any_of(section.asked, is_key)) continue;
      return fail(Cause::malformed, "{}: unknown key {:?}; {}",
                  section.path.empty() ? "the top level" : section.path, key,
                  section.asked.empty() ? std::string("it takes none")
                                        : fmt::format("known: {}", fmt::join(section.asked, ", ")));
    }
  }
  return {};
}

const json::value* Settings::find(std::string_view key) const {
  if (!std::ranges::contains(section_->asked, key)) section_->asked.emplace_back(key);
  if (!present()) return nullptr;
  const json::value* found = nullptr;
  for (const json::key_value_pair& member : *section_->object) {
    if (!equals_ignoring_case(member.key(), key) || member.value().is_null()) continue;
    if (found != nullptr) refuse(key, "is given twice");
    found = &member.value();
  }
  return found;
}

std::string Settings::path_of(std::string_view key) const {
  return fmt::format("{}{}{}", section_->path, section_->path.empty() || key.empty() ? "" : ".",
                     key);
}

void Settings::refuse(std::string_view key, std::string_view why) const {
  document_->refuse(path_of(key), why);
}

void Settings::call(std::string_view name) const {
  if (!name.empty()) section_->path += fmt::format(" ({})", name);
}

void Settings::ignore(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) find(key);
}

const json::array& Settings::list(std::string_view key) const {
  static const json::array none;
  const json::value* value = find(key);
  if (value != nullptr && !value->is_array()) refuse(key, "must be a list");
  return value != nullptr && value->is_array() ? value->get_array() : none;
}

Settings Settings::section(std::string_view key) const {
  return document_->open(find(key), path_of(key));
}

std::vector<Settings> Settings::sections(std::string_view key) const {
  const json::array& items = list(key);
  std::vector<Settings> all;
  all.reserve(items.size());
  for (const json::value& item : items)
    all.push_back(document_->open(&item, fmt::format("{}[{}]", path_of(key), all.size())));
  return all;
}

std::string Settings::text_in(const json::value& value, std::string_view key) const {
  if (value.is_string()) return std::string(value.get_string());
  refuse(key, value.is_structured() ? "must be text" : "must be text; put it in quotes");
  return {};
}

std::string Settings::text(std::string_view key, std::string_view otherwise) const {
  const json::value* value = find(key);
  const std::string given = value != nullptr ? text_in(*value, key) : std::string();
  return given.empty() ? std::string(otherwise) : given;
}

std::string Settings::required_text(std::string_view key) const {
  std::string given = text(key);
  if (given.empty()) refuse(key, "is required");
  return given;
}

std::vector<std::string> Settings::texts(std::string_view key) const {
  const json::array& items = list(key);
  std::vector<std::string> all;
  all.reserve(items.size());
  for (const json::value& item : items)
    all.push_back(text_in(item, fmt::format("{}[{}]", key, all.size())));
  return all;
}

kube::Labels Settings::text_map(std::string_view key) const {
  kube::Labels all;
  const Settings pairs = section(key);
  if (!pairs.present()) return all;
  for (const json::key_value_pair& member : *std::exchange(pairs.section_->object, nullptr))
    all.emplace(member.key(), pairs.text_in(member.value(), member.key()));
  return all;
}

bool Settings::flag(std::string_view key, bool otherwise) const {
  const json::value* value = find(key);
  if (value != nullptr && !value->is_bool()) refuse(key, "must be true or false, without quotes");
  return value != nullptr && value->is_bool() ? value->get_bool() : otherwise;
}

double Settings::number(std::string_view key, double otherwise, Range range) const {
  const json::value* value = find(key);
  if (value == nullptr) return otherwise;
  if (!value->is_number()) {
    refuse(key, "must be a number, without quotes");
    return otherwise;
  }
  const auto given = value->to_number<double>();
  if (given >= range.least && given <= range.most) return given;
  refuse(key, given < range.least ? fmt::format("must be at least {}", range.least)
                                  : fmt::format("must be at most {}", range.most));
  return otherwise;
}

std::int64_t Settings::integer(std::string_view key, std::int64_t otherwise, Range range) const {
  const double given = number(key, static_cast<double>(otherwise), range);
  if (given != std::trunc(given)) refuse(key, "must be a whole number");
  return static_cast<std::int64_t>(given);
}

double Settings::positive_or(std::string_view key, double otherwise) const {
  const double given = number(key, otherwise, {.least = -Range().most});
  return given > 0 ? given : otherwise;
}

std::uint16_t Settings::port(std::string_view key, std::uint16_t otherwise) const {
  const json::value* value = find(key);
  if (value == nullptr || !value->is_string())
    return static_cast<std::uint16_t>(integer(key, otherwise, {0, 65535}));
  const auto given = parse_number<std::uint16_t>(trim(value->get_string()));
  if (!given) refuse(key, "must be a port from 1 to 65535");
  return given.value_or(otherwise);
}

std::uint64_t Settings::quantity(std::string_view key) const {
  const json::value* value = find(key);
  if (value == nullptr || !value->is_string()) return integer(key, 0);
  const auto given = Quantity::parse(value->get_string());
  if (given && given->units() >= 0) return given->units();
  refuse(key, "must be an amount such as 500, 10k or 1Gi");
  return 0;
}

std::optional<Duration> Settings::duration(std::string_view key) const {
  const json::value* value = find(key);
  if (value == nullptr || *value == "") return std::nullopt;
  if (value->is_string()) {
    if (const auto given = parse_duration(value->get_string())) return *given;
  }
  refuse(key, "must be a duration such as 250ms or 1m30s");
  return std::nullopt;
}

}  // namespace drover::routing::plugins
