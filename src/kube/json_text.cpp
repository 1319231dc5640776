#include "kube/json_text.h"

#include <boost/json/parse.hpp>

namespace drover::kube {
namespace {

std::string without_deep_values(std::string_view text) {
  std::string out;
  Nesting nesting;
  for (const char c : text) {
    const bool was_too_deep = nesting.depth() > max_json_depth;
    nesting.advance(c);
    if (was_too_deep) continue;
    if (nesting.depth() > max_json_depth) {
      out += "null";
    } else {
      out += c;
    }
  }
  return out;
}

}  // namespace

Result<boost::json::value> parse_json(std::string_view text) {
  namespace json = boost::json;
  json::parse_options options;
  options.max_depth = max_json_depth;
  options.numbers = json::number_precision::precise;
  options.allow_invalid_utf16 = true;
  boost::system::error_code failure;
  json::value value = json::parse(text, failure, {}, options);
  if (failure == json::error::too_deep) {
    value = json::parse(without_deep_values(text), failure, {}, options);
  }
  if (failure) return fail(Cause::malformed, "not JSON: {}", failure.message());
  return value;
}

const boost::json::value* find_at(const boost::json::value& value, std::string_view pointer) {
  boost::system::error_code absent;
  return value.find_pointer(pointer, absent);
}

const boost::json::value& value_at(const boost::json::value& value, std::string_view pointer) {
  static const boost::json::value nothing;
  const boost::json::value* found = find_at(value, pointer);
  return found != nullptr ? *found : nothing;
}

std::string_view string_at(const boost::json::value& value, std::string_view pointer) {
  const boost::json::value* found = find_at(value, pointer);
  return found && found->is_string() ? std::string_view(found->get_string()) : std::string_view();
}

void Nesting::advance(char c) {
  if (escaped_) {
    escaped_ = false;
  } else if (c == '"') {
    in_string_ = !in_string_;
  } else if (in_string_) {
    escaped_ = c == '\\';
  } else if (c == '{' || c == '[') {
    ++depth_;
  } else if ((c == '}' || c == ']') && depth_ > 0) {
    --depth_;
  }
}

void ObjectSplitter::feed(std::string_view piece) {
  buffer_.erase(0, start_);
  if (buffer_.empty()) buffer_.shrink_to_fit();  // One large event should not cost memory for good.
  scanned_ -= std::exchange(start_, 0);
  buffer_ += piece;
}

Result<std::optional<std::string_view>> ObjectSplitter::next() {
  while (scanned_ < buffer_.size()) {
    const char c = buffer_[scanned_];
    if (!inside_object() && c != '{') {
      if (!std::string_view(" \t\r\n").contains(c)) {
        return fail(Cause::malformed, "expected a JSON object");
      }
      start_ = ++scanned_;
      continue;
    }
    if (scanned_ - start_ >= max_object_) {
      return fail(Cause::too_large, "an event exceeds {} bytes", max_object_);
    }
    nesting_.advance(c);
    ++scanned_;
    if (!inside_object()) {
      const std::size_t start = std::exchange(start_, scanned_);
      return std::string_view(buffer_).substr(start, scanned_ - start);
    }
  }
  return std::nullopt;
}

}  // namespace drover::kube
