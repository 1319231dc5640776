#include "capacity/offline/yaml_scanner.h"

#include <algorithm>
#include <array>

#include <boost/json/parse.hpp>

#include "base/text.h"
#include "base/yaml.h"

namespace drover::capacity {
namespace {

namespace json = boost::json;

class CharSet {
 public:
  consteval explicit CharSet(std::string_view members) {
    for (const char c : members) has_.at(static_cast<unsigned char>(c)) = true;
  }
  bool operator()(char c) const { return has_[static_cast<unsigned char>(c)]; }

 private:
  std::array<bool, 256> has_{};
};

constexpr CharSet is_indicator("-?:,[]{}#&*!|>'\"%@`");
constexpr CharSet is_flow_indicator(",[]{}?");
constexpr CharSet may_end_plain(":#\n,[]{}?");
constexpr CharSet may_be_in_number("0123456789abcdefABCDEFxXoO_.+-");
constexpr CharSet may_start_word("tTyYoOfFnN~");

// Without tabs, other control characters or broken UTF-8.
bool is_clean_text(std::string_view text) {
  unsigned char controls = 0;
  unsigned char bits = 0;
  for (const char c : text) {  // No early exit, so that it runs on whole vectors.
    const auto byte = static_cast<unsigned char>(c);
    controls |= static_cast<unsigned char>(byte < ' ' && byte != '\n');
    bits |= byte;
  }
  return controls == 0 && (bits < 0x80 || (valid_utf8(text) == text && without_bom(text) == text));
}

std::optional<json::value> word_value(std::string_view text) {
  using Words = std::initializer_list<std::string_view>;
  const auto among = [text](Words words) { return std::ranges::contains(words, text); };
  if (among({"true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON", "y", "Y"})) return true;
  if (among({"false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF", "n", "N"}))
    return false;
  if (among({"~", "null", "Null", "NULL"})) return json::value();
  return std::nullopt;
}

std::optional<json::value> number_value(std::string_view text) {
  if (!std::ranges::all_of(text, may_be_in_number)) return std::nullopt;
  const std::string_view size = text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
  if (size.empty() || (!is_digit(size.front()) && size.front() != '.')) return std::nullopt;
  const bool has_base = size.size() > 1 && size[0] == '0' && size[1] != '.';
  if (!has_base && !text.starts_with('+') && !text.contains('_')) {
    if (const auto integer = parse_number<std::int64_t>(text)) return *integer;
    if (const auto large = parse_number<std::uint64_t>(text)) return *large;
    return parse_number<double>(text);
  }
  Result<json::value> rare = yaml::parse(text);
  YamlScanner::expect(rare.has_value());
  return std::move(*rare);
}

}  // namespace

json::value resolve_plain(std::string_view text, const json::storage_ptr& storage) {
  std::optional<json::value> value;
  if (text.front() <= '9') {
    value = number_value(text);
  } else if (text.size() <= 5 && may_start_word(text.front())) {
    value = word_value(text);
  }
  return value ? json::value(std::move(*value), storage) : json::value(text, storage);
}

YamlScanner::YamlScanner(std::string_view text) : text_(text) {
  expect(is_clean_text(text) && !text.starts_with("..."));
  if (text.starts_with("---")) {
    at_ = 3;
    end_line();
  } else {
    skip_to_content();
  }
}

void YamlScanner::next_line() {
  line_ = ++at_;
  if (peek() == '-' || peek() == '.') expect(peek(1) != peek() || peek(2) != peek());
}

void YamlScanner::skip_to_content() {
  while (true) {
    skip_spaces();
    if (peek() == '#') {
      expect(at_ == line_ || text_[at_ - 1] == ' ');
      at_ = std::min(text_.find('\n', at_), text_.size());
    }
    if (peek() != '\n') return;
    next_line();
  }
}

void YamlScanner::end_line() {
  skip_spaces();
  expect(at_line_end());
  skip_to_content();
}

bool YamlScanner::starts_plain() const {
  if (peek() == '-') return !is_blank(1) && !is_flow_indicator(peek(1));
  return !is_blank(0) && !is_indicator(peek());
}

std::string_view YamlScanner::plain_run(bool in_flow) {
  const std::size_t start = at_;
  for (;; ++at_) {
    const std::string_view rest = text_.substr(at_);
    at_ += static_cast<std::size_t>(std::ranges::find_if(rest, may_end_plain) - rest.begin());
    const char c = peek();
    if (c == '\0' || c == '\n' || (c == '#' && text_[at_ - 1] == ' ')) break;
    if (c == ':' ? is_blank(1) || (in_flow && is_flow_indicator(peek(1))) : in_flow && c != '#')
      break;
  }
  std::string_view run = text_.substr(start, at_ - start);
  while (run.ends_with(' ')) run.remove_suffix(1);
  return run;
}

std::string_view YamlScanner::plain(bool in_flow) {
  expect(starts_plain());
  return plain_run(in_flow);
}

std::optional<std::string_view> YamlScanner::key(bool in_flow) {
  constexpr std::size_t longest = 1000;
  const std::size_t start = at_;
  const std::size_t line = line_;
  const bool has_quotes = at_quote();
  if (!has_quotes && !starts_plain()) return std::nullopt;
  const std::string_view name = has_quotes ? quoted() : plain_run(in_flow);
  if (peek() != ':') {
    at_ = start;
    line_ = line;
    return std::nullopt;
  }
  expect(line_ == line && at_ - start < longest && (is_blank(1) || (in_flow && has_quotes)));
  expect(name != "<<" && name != "~" && !equals_ignoring_case(name, "null"));
  ++at_;
  return name;
}

std::string_view YamlScanner::anchor_name() {
  const std::size_t start = at_;
  while (is_letter(peek()) || is_digit(peek()) || peek() == '_' || peek() == '-') ++at_;
  expect(at_ > start && is_blank(0));
  return text_.substr(start, at_ - start);
}

std::string_view YamlScanner::plain_lines(std::ptrdiff_t parent) {
  std::string_view text = plain(false);
  for (bool first = true;; first = false) {
    const std::size_t end = at_;
    end_line();
    if (column() <= parent) return text;
    const std::string_view gap = text_.substr(end, at_ - end);
    expect(!gap.contains('#') && peek() != ':');
    if (first) scratch_ = text;
    const auto breaks = static_cast<std::size_t>(std::ranges::count(gap, '\n'));
    scratch_.append(breaks == 1 ? 1 : breaks - 1, breaks == 1 ? ' ' : '\n');
    text = scratch_.append(plain_run(false));
  }
}

std::string_view YamlScanner::literal(std::ptrdiff_t parent) {
  ++at_;
  const bool strips = take('-');
  expect(peek() == '\n');
  scratch_.clear();
  std::ptrdiff_t indent = -1;
  while (true) {
    next_line();
    skip_spaces();
    if (peek() == '\n') {
      expect(at_ == line_ && indent >= 0);
      scratch_ += '\n';
      continue;
    }
    if (indent < 0) indent = column();
    expect(indent > parent && (peek() != '\0' || at_ == line_));
    if (column() < indent) break;
    at_ = text_.find('\n', at_);
    expect(at_ != std::string_view::npos);
    const std::size_t start = line_ + static_cast<std::size_t>(indent);
    scratch_ += text_.substr(start, at_ + 1 - start);
  }
  scratch_.resize(scratch_.find_last_not_of('\n') + (strips ? 1 : 2));
  skip_to_content();
  return scratch_;
}

// A run of spaces and line ends inside quotes.
void YamlScanner::fold_quoted() {
  const std::size_t start = at_;
  std::size_t breaks = 0;
  for (skip_spaces(); peek() == '\n'; skip_spaces()) {
    next_line();
    ++breaks;
  }
  if (breaks == 0) scratch_.append(at_ - start, ' ');
  if (breaks == 1) scratch_ += ' ';
  if (breaks > 1) scratch_.append(breaks - 1, '\n');
}

void YamlScanner::unescape() {
  constexpr std::string_view marks = "\"\\/ ntr";
  constexpr std::string_view meanings = "\"\\/ \n\t\r";
  const char mark = peek();
  if (mark == '\n') {
    next_line();
    skip_spaces();
    expect(peek() != '\n');
  } else if (const std::size_t known = marks.find(mark); known != std::string_view::npos) {
    scratch_ += meanings[known];
    ++at_;
  } else {
    expect(mark == 'x' || mark == 'u');
    const std::size_t digits = mark == 'x' ? 2 : 4;
    boost::system::error_code failure;
    const json::value character =
        json::parse(fmt::format(R"("\u{:0>4}")", text_.substr(at_ + 1, digits)), failure);
    expect(!failure);
    scratch_ += character.get_string();
    at_ += 1 + digits;
  }
}

std::string_view YamlScanner::quoted() {
  const char quote = text_[at_++];
  scratch_.clear();
  while (true) {
    const char c = peek();
    expect(c != '\0');
    if (c == ' ' || c == '\n') {
      fold_quoted();
      continue;
    }
    ++at_;
    if (c == quote && (quote == '"' || !take('\''))) return scratch_;
    if (c == '\\' && quote == '"') {
      unescape();
    } else {
      scratch_ += c;
    }
  }
}

}  // namespace drover::capacity
