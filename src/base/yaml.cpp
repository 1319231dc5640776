#include "base/yaml.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <sstream>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "base/text.h"

namespace drover::yaml {
namespace {

namespace json = boost::json;

std::optional<json::value> as_integer(std::string_view digits, bool negative) {
  int base = digits.size() > 1 && digits.front() == '0' ? 8 : 10;
  if (base == 8 && !is_digit(digits[1])) {
    const char mark = to_lower(digits[1]);
    if (mark != 'x' && mark != 'o' && mark != 'b') return std::nullopt;
    base = mark == 'x' ? 16 : mark == 'o' ? 8 : 2;
    digits.remove_prefix(2);
  }
  std::uint64_t size = 0;
  const char* end = std::to_address(digits.end());
  const auto parsed = std::from_chars(std::to_address(digits.begin()), end, size, base);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  constexpr std::uint64_t sign_bit = 1ULL << 63U;
  if (!negative) return size < sign_bit ? json::value(static_cast<std::int64_t>(size)) : size;
  if (size > sign_bit) return std::nullopt;
  return json::value(static_cast<std::int64_t>(0 - size));
}

std::optional<json::value> as_number(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (text.empty() || (!is_digit(text.front()) && text.front() != '.')) return std::nullopt;
  std::string digits(text);
  std::erase(digits, '_');
  if (auto integer = as_integer(digits, negative)) return integer;
  const auto real = parse_number<double>(digits);
  if (!real) return std::nullopt;
  return json::value(negative ? -*real : *real);
}

// What a scalar without quotes stands for.
json::value resolve(std::string_view text) {
  static constexpr std::array truths{"true", "True", "TRUE", "yes", "Yes", "YES",
                                     "on",   "On",   "ON",   "y",   "Y"};
  static constexpr std::array lies{"false", "False", "FALSE", "no", "No", "NO",
                                   "off",   "Off",   "OFF",   "n",  "N"};
  static constexpr std::array nulls{"", "~", "null", "Null", "NULL"};
  if (std::ranges::contains(truths, text)) return true;
  if (std::ranges::contains(lies, text)) return false;
  if (std::ranges::contains(nulls, text)) return nullptr;
  return as_number(text).value_or(json::value(text));
}

// Builds values from the parser's events. Throwing is the only way to stop that parser.
class Builder : public YAML::EventHandler {
 public:
  std::vector<json::value> documents;

  void OnDocumentStart(const YAML::Mark& mark) override {
    // The parser reports an endless run of empty documents at a token that can start none.
    if (mark.pos == document_start_) refuse(mark, "this cannot start a value");
    document_start_ = mark.pos;
    anchors_.clear();
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(mark, anchor, {}); }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) refuse(mark, "an alias is inside its own anchor");
    check_depth(mark, found->second.height);
    add(mark, YAML::NullAnchor, copy(mark, found->second));
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    if (valid_utf8(text) != text) refuse(mark, "the text is not UTF-8");
    const bool plain = tag == "?" || tag.ends_with(":int") || tag.ends_with(":float") ||
                       tag.ends_with(":bool") || tag.ends_with(":null");
    const bool is_key = !open_.empty() && open_.back().wants_key();
    add(mark, anchor,
        {.value = plain && !is_key ? resolve(text) : json::value(text),
         .bytes = sizeof(json::value) + text.size(),
         .is_merge_key = plain && text == "<<"});
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(mark, anchor, json::array());
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(mark, anchor, json::object());
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Node {
    json::value value;
    std::size_t bytes = sizeof(json::value);
    std::size_t height = 0;
    bool is_merge_key = false;
  };
  struct Open {
    Node node;
    YAML::Mark mark;
    YAML::anchor_t anchor;
    std::optional<Node> key;
    json::object merged;

    bool wants_key() const { return node.value.is_object() && !key; }
  };

  [[noreturn]] static void refuse(const YAML::Mark& mark, const std::string& why) {
    throw YAML::ParserException(mark, why);
  }

  void check_depth(const YAML::Mark& mark, std::size_t height) const {
    if (open_.size() + height > max_depth) {
      refuse(mark, fmt::format("nested more than {} levels deep", max_depth));
    }
  }

  Node copy(const YAML::Mark& mark, const Node& node) {
    copied_ += node.bytes;
    if (copied_ > max_expansion_bytes) {
      refuse(mark, fmt::format("aliases expand to more than {} MiB", max_expansion_bytes >> 20U));
    }
    return node;
  }

  void open(const YAML::Mark& mark, YAML::anchor_t anchor, json::value empty) {
    check_depth(mark, 1);
    open_.push_back({{.value = std::move(empty), .height = 1}, mark, anchor});
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    for (auto& [key, value] : done.merged) {
      done.node.value.get_object().emplace(key, std::move(value));
    }
    add(done.mark, done.anchor, std::move(done.node));
  }

  // Earlier sources outrank later ones, and the mapping's own keys outrank all.
  static void merge(const YAML::Mark& mark, json::object& into, const json::value& source) {
    if (source.is_array()) {
      for (const json::value& each : source.get_array()) merge(mark, into, each);
      return;
    }
    if (!source.is_object()) refuse(mark, "only mappings can be merged with <<");
    for (const auto& [key, value] : source.get_object()) into.emplace(key, value);
  }

  void add(const YAML::Mark& mark, YAML::anchor_t anchor, Node node) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = copy(mark, node);
    if (open_.empty()) {
      if (!node.value.is_null()) documents.push_back(std::move(node.value));
      return;
    }
    Open& parent = open_.back();
    parent.node.bytes += node.bytes;
    parent.node.height = std::max(parent.node.height, node.height + 1);
    if (json::array* list = parent.node.value.if_array()) {
      list->push_back(std::move(node.value));
      return;
    }
    json::object& mapping = parent.node.value.get_object();
    if (parent.wants_key()) {
      if (!node.value.is_string()) refuse(mark, "a key must be text");
      if (!node.is_merge_key && mapping.contains(node.value.get_string())) {
        refuse(mark, fmt::format("the key {} is given twice", json::serialize(node.value)));
      }
      parent.key = std::move(node);
      return;
    }
    if (parent.key->is_merge_key) {
      merge(mark, parent.merged, node.value);
    } else {
      mapping.emplace(parent.key->value.get_string(), std::move(node.value));
    }
    parent.key.reset();
  }

  std::vector<Open> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  std::size_t copied_ = 0;
  int document_start_ = -1;
};

// yaml-cpp refuses some JSON, such as a surrogate pair.
std::optional<json::value> as_json(std::string_view text) {
  text = trim(without_bom(text));
  if (!text.starts_with('{') && !text.starts_with('[') && !text.starts_with("//"))
    return std::nullopt;
  json::parse_options options;
  options.max_depth = max_depth;
  options.allow_comments = true;
  options.numbers = json::number_precision::precise;
  boost::system::error_code failure;
  json::value value = json::parse(text, failure, {}, options);
  if (failure) return std::nullopt;
  return value;
}

std::string explain(const std::string& message, std::string_view text) {
  if (message == YAML::ErrorMsg::DOC_IN_SCALAR) return "a quotation is never closed";
  if (message.starts_with("the key")) return message;
  // What follows a colon in yaml-cpp's messages is a piece of the text.
  return message.substr(0, message.find(": ")) +
         (text.contains("\n\t") ? "; indent with spaces, not tabs" : "");
}

bool needs_no_quotes(std::string_view text) {
  const auto is_safe = [&](char c) {
    return is_letter(c) || is_digit(c) || std::string_view(" -_./,;()'=").contains(c);
  };
  return !text.empty() && is_letter(text.front()) && text.back() != ' ' &&
         std::ranges::all_of(text, is_safe) && resolve(text).is_string();
}

std::string scalar_text(std::string_view text) {
  if (needs_no_quotes(text)) return std::string(text);
  // YAML forbids, or takes for a line break, a few characters that JSON leaves alone.
  const std::string quoted = json::serialize(text);
  std::string out;
  for (std::size_t i = 0; i < quoted.size(); ++i) {
    const auto next = static_cast<unsigned char>(quoted[i + 1]);
    if (quoted[i] == '\x7F') {
      out += "\\u007f";
    } else if (quoted[i] == '\xC2' && next < 0xA0) {
      out += fmt::format("\\u{:04x}", next);
      ++i;
    } else {
      out += quoted[i];
    }
  }
  return out;
}

bool is_block(const json::value& value) {
  return (value.is_object() && !value.get_object().empty()) ||
         (value.is_array() && !value.get_array().empty());
}

std::string inline_text(const json::value& value) {
  if (value.is_string()) return scalar_text(value.get_string());
  if (!value.is_double()) return json::serialize(value);
  if (!std::isfinite(value.get_double())) return "null";
  // With a point, so that it reads back as what it is.
  std::string text = fmt::format("{}", value.get_double());
  if (!text.contains('.')) text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

// The first line continues where `out` ends; the others start at `indent`.
void write_value(std::string& out, const json::value& value, std::size_t indent) {
  constexpr std::size_t longest_simple_key = 1000;
  if (!is_block(value)) {
    out += inline_text(value) + '\n';
    return;
  }
  std::size_t margin = 0;
  if (value.is_array()) {
    for (const json::value& item : value.get_array()) {
      out.append(std::exchange(margin, indent), ' ').append("- ");
      write_value(out, item, indent + 2);
    }
    return;
  }
  for (const auto& [key, member] : value.get_object()) {
    const std::string name = scalar_text(key);
    out.append(std::exchange(margin, indent), ' ');
    out += name.size() > longest_simple_key ? fmt::format("? {}\n{:{}}:", name, "", indent)
                                            : name + ':';
    out += is_block(member) ? '\n' + std::string(indent + 2, ' ') : " ";
    write_value(out, member, indent + 2);
  }
}

}  // namespace

Result<std::vector<json::value>> parse_all(std::string_view text) {
  Builder builder;
  if (auto value = as_json(text)) {
    builder.documents.push_back(std::move(*value));
    return std::move(builder.documents);
  }
  // Without an end marker, yaml-cpp lets the end of the text close a quotation. Text with a NUL is
  // UTF-16 or UTF-32, which it decodes itself.
  const bool mark_end = text.ends_with('\n') && !text.contains('\0');
  std::istringstream input(std::string(text) + (mark_end ? "...\n" : ""));
  try {
    YAML::Parser parser(input);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    return fail(Cause::malformed, "line {}: {}", error.mark.line + 1, explain(error.msg, text));
  }
  return std::move(builder.documents);
}

Result<json::value> parse(std::string_view text) {
  auto documents = parse_all(text);
  if (!documents) return Failure(documents.error());
  if (documents->size() > 1) {
    return fail(Cause::malformed, "expected one document, found {}", documents->size());
  }
  return documents->empty() ? json::value() : std::move(documents->front());
}

std::string format(const json::value& value) {
  std::string out;
  write_value(out, value, 0);
  return out;
}

}  // namespace drover::yaml
