#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace drover::routing {

struct Usage {
  std::uint64_t prompt_tokens = 0;  // Cached ones included.
  std::uint64_t output_tokens = 0;
  std::optional<std::uint64_t> cached_tokens;

  bool operator==(const Usage&) const = default;
};

// Reads a response's body as it passes, for its token usage and its `model`. It knows the OpenAI,
// Responses and Anthropic forms, and gives the same results wherever the body is cut.
//
// It keeps its place in the JSON instead of the text, so a body or an event may have any size. The
// only bytes ever held back are those of a `model` value that a piece ends in. Each `data:` line is
// one document, and keys count only as engines write them, without escapes.
class ResponseScanner {
 public:
  // As written. A longer value is passed on unchanged.
  static constexpr std::size_t longest_model = 4096;

  struct Options {
    bool event_stream = false;
    bool find_usage = true;
    std::string_view rename_to;  // If not empty, the `model` that the client is to see.
  };

  explicit ResponseScanner(const Options& options);

  // What to send in the piece's place, valid until the next call and as long as the piece. Without
  // a rename, that is the piece. `last` releases whatever is held back, and may come with no bytes.
  std::string_view feed(std::string_view piece, bool last = false);

  bool renames() const { return !replacement_.empty(); }  // So the body's length may change.
  std::optional<Usage> usage() const;                     // Of each count, the latest.

 private:
  // The keys that matter. The first few are counts, and index `counts_`.
  enum class Key : std::uint8_t {
    prompt,
    output,
    cached,
    cache_read,
    cache_written,
    model,
    envelope,
    usage,
    details,
    root,
    other,
  };
  enum class Line : std::uint8_t { start, data, other };
  enum class Token : std::uint8_t { none, key, model, text, count };

  // Where the scan stands in one document.
  struct Place {
    std::array<Key, 4> path{};  // The open objects that matter: root, envelope, usage, details.
    std::uint8_t depth = 0;
    std::uint64_t ignored_depth = 0;  // Containers that are open within the last of those.
    bool key_is_next = false;
    bool escaped = false;
    Key key = Key::other;  // Whose value is next.
    Token token = Token::none;
    std::uint64_t count = 0;
  };

  void scan_lines(std::string_view text);
  void read_field_name(std::string_view& text);
  void scan_json(std::string_view text);
  void scan_string(std::string_view& text);
  void scan_count(std::string_view& text);
  void scan_mark(const char* mark);
  void open(char bracket);
  Key key_named(std::string_view name) const;
  void end_model(std::string_view written);
  void end_document();

  bool event_stream_;
  bool find_usage_;
  Line line_ = Line::start;
  std::uint8_t matched_ = 0;  // How much of "data:" the line has begun with.
  Place place_;
  std::array<std::optional<std::uint64_t>, 5> counts_;
  std::string token_;  // The key or the model so far.
  std::string replacement_;
  std::string output_;
  const char* unsent_ = nullptr;  // The piece's first byte that is not in `output_` or `token_`.
};

}  // namespace drover::routing
