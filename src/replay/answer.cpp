#include "replay/answer.h"

#include <algorithm>

#include <boost/json.hpp>

#include "base/text.h"
#include "kube/json_text.h"

namespace drover::replay {
namespace {

std::optional<std::size_t> count_at(const boost::json::value& root, std::string_view pointer) {
  const auto count = kube::value_at(root, pointer).try_to_number<std::uint32_t>();
  return count ? std::optional<std::size_t>(*count) : std::nullopt;
}

bool holds_output(const boost::json::value& choice) {
  constexpr std::string_view places[] = {"/text", "/delta/content", "/delta/reasoning",
                                         "/delta/reasoning_content", "/delta/tool_calls"};
  return std::ranges::any_of(places, [&](std::string_view place) {
    const boost::json::value& value = kube::value_at(choice, place);
    return (value.is_string() && !value.get_string().empty()) ||
           (value.is_array() && !value.get_array().empty());
  });
}

bool may_be_more_than_a_token(std::string_view event) {
  if (event.contains("prompt_tokens") || event.contains("\"error\"")) return true;
  const auto reason = cut(event, "\"finish_reason\":");
  return reason && !trim(reason->second).starts_with("null");
}

}  // namespace

Result<> AnswerReader::read(std::string_view piece) {
  while (const auto parts = cut(piece, "\n")) {
    const Result<> outcome =
        read_line(unfinished_line_.empty() ? parts->first : unfinished_line_.append(parts->first));
    if (!outcome) return outcome;
    unfinished_line_.clear();
    piece = parts->second;
  }
  if (unfinished_line_.size() + piece.size() > max_line_bytes) {
    return fail(Cause::malformed, "a line is longer than {} bytes", max_line_bytes);
  }
  unfinished_line_ += piece;
  return {};
}

Result<> AnswerReader::read_line(std::string_view line) {
  constexpr std::string_view field = "data:";
  line = without_bom(line);
  if (!line.starts_with(field)) return {};
  const std::string_view data = trim(line.substr(field.size()));
  if (data == "[DONE]") {
    has_ended_ = true;
    return {};
  }
  if (data.empty() || (has_token_ && !may_be_more_than_a_token(data))) return {};

  boost::system::error_code error;
  const boost::json::value event = boost::json::parse(  // A token may be half a character.
      data, error, {}, {.allow_invalid_utf8 = true, .allow_invalid_utf16 = true});
  if (error) return fail(Cause::malformed, "an event is not JSON: {}", data);
  if (!kube::value_at(event, "/error").is_null() || kube::value_at(event, "/object") == "error") {
    return fail("{}", error_message(data));
  }
  if (const auto prompt_tokens = count_at(event, "/usage/prompt_tokens")) {
    usage_ = {*prompt_tokens, count_at(event, "/usage/completion_tokens").value_or(0),
              count_at(event, "/usage/prompt_tokens_details/cached_tokens")};
  }
  return read_choice(kube::value_at(event, "/choices/0"));
}

Result<> AnswerReader::read_choice(const boost::json::value& choice) {
  const boost::json::string* reason = kube::value_at(choice, "/finish_reason").if_string();
  if (reason && (*reason == "abort" || *reason == "error")) {
    return fail("the answer ended with the reason {}", std::string_view(*reason));
  }
  const bool ends = reason && !reason->empty();
  has_ended_ = has_ended_ || ends;
  has_token_ = has_token_ || ends || holds_output(choice);
  return {};
}

std::string error_message(std::string_view body) {
  boost::system::error_code not_json;
  const boost::json::value parsed = boost::json::parse(body, not_json);
  for (const std::string_view place : {"/error/message", "/message", "/error", "/detail"}) {
    if (const auto* message = kube::value_at(parsed, place).if_string())
      return std::string(*message);
  }
  return std::string(trim(body));
}

}  // namespace drover::replay
