#include "routing/response_scanner.h"

#include <algorithm>
#include <utility>

#include <boost/json/serialize.hpp>

#include "base/text.h"

namespace drover::routing {
namespace {

constexpr std::string_view data_field = "data:";
constexpr std::size_t longest_scanned_key = 32;
constexpr std::uint64_t largest_count = 1ULL << 53U;

// Every count's key ends in `tokens`. Its rarest letter goes first, since `find` looks for that.
bool may_hold_count(std::string_view line) { return line.contains("kens\""); }

// Where the string ends, or npos. `escaped` carries a trailing backslash over to the next call.
std::size_t closing_quote(std::string_view text, bool& escaped) {
  for (std::size_t from = std::exchange(escaped, false) ? 1 : 0;;) {
    const std::size_t quote = text.find('"', from);
    const std::size_t stop = std::min(quote, text.size());
    std::size_t run = stop;
    while (run > from && text[run - 1] == '\\') --run;
    const bool odd = (stop - run) % 2 == 1;
    if (quote == std::string_view::npos) escaped = odd;
    if (quote == std::string_view::npos || !odd) return quote;
    from = quote + 1;
  }
}

}  // namespace

ResponseScanner::ResponseScanner(const Options& options)
    : event_stream_(options.event_stream), find_usage_(options.find_usage) {
  if (!options.rename_to.empty()) replacement_ = boost::json::serialize(options.rename_to);
}

std::string_view ResponseScanner::feed(std::string_view piece, bool last) {
  output_.clear();
  unsent_ = piece.data();
  if (event_stream_) {
    scan_lines(piece);
  } else if (find_usage_ || renames()) {
    scan_json(piece);
  }
  if (last) end_document();
  const std::string_view rest = piece.substr(unsent_ - piece.data());
  return output_.empty() ? rest : output_.append(rest);
}

std::optional<Usage> ResponseScanner::usage() const {
  const auto& [prompt, output, cached, cache_read, cache_written] = counts_;
  if (!prompt && !output) return std::nullopt;
  // Anthropic's `input_tokens` leaves out what was read from the cache or written to it.
  return Usage{prompt.value_or(0) + cache_read.value_or(0) + cache_written.value_or(0),
               output.value_or(0), cached ? cached : cache_read};
}

void ResponseScanner::scan_lines(std::string_view text) {
  while (!text.empty()) {
    const bool from_start = line_ == Line::start;
    if (from_start) read_field_name(text);
    if (text.empty()) return;
    const std::size_t end = text.find('\n');
    const bool ends = end != std::string_view::npos;
    const std::string_view part = text.substr(0, end);
    const bool whole = from_start && ends;
    if (line_ == Line::data && (renames() || (find_usage_ && (!whole || may_hold_count(part))))) {
      scan_json(part);
      if (ends) end_document();
    }
    if (!ends) return;
    text.remove_prefix(end + 1);
    line_ = Line::start;
    matched_ = 0;
  }
}

// Skips blank lines, and stops once the kind of a line is known.
void ResponseScanner::read_field_name(std::string_view& text) {
  for (; !text.empty() && line_ == Line::start; text.remove_prefix(1)) {
    const char c = text.front();
    if (c == data_field[matched_]) {
      if (++matched_ < data_field.size()) continue;
      line_ = Line::data;
    } else if (matched_ > 0 || (c != '\n' && c != '\r')) {
      line_ = Line::other;
      return;
    }
  }
}

void ResponseScanner::scan_json(std::string_view text) {
  while (!text.empty()) {
    if (place_.token == Token::count) {
      scan_count(text);
    } else if (place_.token != Token::none) {
      scan_string(text);
    } else if (place_.key < Key::model && is_digit(text.front())) {
      place_.token = Token::count;
      place_.count = 0;
    } else {
      scan_mark(&text.front());
      text.remove_prefix(1);
    }
  }
}

void ResponseScanner::scan_string(std::string_view& text) {
  const std::size_t quote = closing_quote(text, place_.escaped);
  const bool ends = quote != std::string_view::npos;
  const std::string_view part = text.substr(0, ends ? quote + 1 : quote);
  text.remove_prefix(part.size());

  if (place_.token == Token::key) {
    token_ += part.substr(0, std::min(quote, longest_scanned_key - token_.size()));
    if (ends) place_.key = key_named(token_);
  } else if (place_.token == Token::model && token_.size() + part.size() > longest_model) {
    end_model(token_);
  } else if (place_.token == Token::model) {
    token_ += part;
    unsent_ += part.size();
    if (ends) end_model(replacement_);
  }
  if (ends) place_.token = Token::none;
}

void ResponseScanner::scan_count(std::string_view& text) {
  for (; !text.empty() && is_digit(text.front()); text.remove_prefix(1)) {
    place_.count = std::min(place_.count * 10 + (text.front() - '0'), largest_count);
  }
  if (text.empty()) return;
  counts_[std::to_underlying(std::exchange(place_.key, Key::other))] = place_.count;
  place_.token = Token::none;
}

// One byte that is outside every string and count.
void ResponseScanner::scan_mark(const char* mark) {
  switch (*mark) {
    case ' ':
    case '\t':
    case '\r':
    case '\n':
    case ':':
      return;
    case '"':
      token_.clear();
      place_.token = std::exchange(place_.key_is_next, false) ? Token::key : Token::text;
      if (place_.key == Key::model) {
        place_.token = Token::model;
        output_.append(unsent_, mark);
        unsent_ = mark + 1;
        token_ = '"';
      }
      break;
    case '{':
    case '[':
      open(*mark);
      break;
    case '}':
    case ']':
      place_.key_is_next = false;
      if (place_.ignored_depth > 0) {
        --place_.ignored_depth;
      } else if (place_.depth > 0) {
        --place_.depth;
      }
      break;
    case ',':
      place_.key_is_next = place_.depth > 0 && place_.ignored_depth == 0;
      break;
    default:
      break;
  }
  place_.key = Key::other;
}

void ResponseScanner::open(char bracket) {
  const Key key = place_.depth == 0 ? Key::root : place_.key;
  place_.key_is_next =
      bracket == '{' && place_.ignored_depth == 0 && key > Key::model && key < Key::other;
  if (place_.key_is_next) {
    place_.path[place_.depth++] = key;
  } else {
    ++place_.ignored_depth;
  }
}

ResponseScanner::Key ResponseScanner::key_named(std::string_view name) const {
  const Key within = place_.path[place_.depth - 1];
  if (within == Key::details) return name == "cached_tokens" ? Key::cached : Key::other;
  if (within == Key::usage) {
    if (name == "prompt_tokens" || name == "input_tokens") return Key::prompt;
    if (name == "completion_tokens" || name == "output_tokens") return Key::output;
    if (name == "cache_read_input_tokens") return Key::cache_read;
    if (name == "cache_creation_input_tokens") return Key::cache_written;
    if (name == "prompt_tokens_details" || name == "input_tokens_details") return Key::details;
    return Key::other;
  }
  if (name == "model" && renames()) return Key::model;
  if (name == "usage" && find_usage_) return Key::usage;
  if (within == Key::root && (name == "response" || name == "message")) return Key::envelope;
  return Key::other;
}

void ResponseScanner::end_model(std::string_view written) {
  output_ += written;
  place_.token = Token::text;
}

void ResponseScanner::end_document() {
  if (place_.token == Token::model) end_model(token_);
  place_ = {};
}

}  // namespace drover::routing
