#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

#include "base/error.h"

namespace drover::replay {

struct Usage {
  std::size_t prompt_tokens = 0;
  std::size_t output_tokens = 0;
  std::optional<std::size_t> cached_tokens;
};

// Follows a streamed chat or completion, however it is cut. After the first token, only the events
// that may hold an ending, a usage or an error are parsed.
class AnswerReader {
 public:
  static constexpr std::size_t max_line_bytes = 1U << 20U;

  // Fails with `malformed` if this is no such stream, and with `other` if it reports an error.
  Result<> read(std::string_view piece);

  // An event that only names the role is not a token. An ending is, since an answer may be empty.
  bool has_token() const { return has_token_; }
  bool has_ended() const { return has_ended_; }
  const std::optional<Usage>& usage() const { return usage_; }

 private:
  Result<> read_line(std::string_view line);
  Result<> read_choice(const boost::json::value& choice);

  std::string unfinished_line_;
  bool has_token_ = false;
  bool has_ended_ = false;
  std::optional<Usage> usage_;
};

// The message of an OpenAI-style error, or else the body itself.
std::string error_message(std::string_view body);

}  // namespace drover::replay
