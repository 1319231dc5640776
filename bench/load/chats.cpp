#include "bench/load/chats.h"

#include "base/text.h"

namespace drover::load {
namespace {

constexpr std::string_view vocabulary =
    "the of and to a in that it is was for on as with but not they at be this from or by we one "
    "had all were when there can an your which their said if will each about how up out them then "
    "many some so these would other into has more two like see time could make than first been "
    "people made over did down only way find use may water long little very after called just "
    "where most know through back much before good write used too any day same right look think "
    "also around another came work three must because does part even place well such here take "
    "customer's account invoice shipment policy refund question summary contract paragraph "
    "document history schedule language quarterly development information recommendation 2024 3.5";
constexpr std::string_view unusual_words = "café naïve Zürich — 東京 €40 it’s 🙂";

// Sentences as they stand inside a JSON string. Cutting at any space leaves that valid.
std::string write_prose(std::size_t bytes) {
  const auto common = split(vocabulary, ' ');
  const auto unusual = split(unusual_words, ' ');
  Random random(1);  // NOLINT(*-random-generator-seed): every run gets the same system prompt.
  const auto one_in = [&](std::size_t n) { return random() % n == 0; };
  std::string prose;
  while (prose.size() < bytes) {
    const std::string_view quote = one_in(8) ? R"(\")" : "";
    prose.append(quote).append(one_in(2) ? "The" : "When");
    for (std::size_t words = 6 + random() % 18; words > 0; --words) {
      const auto& list = one_in(150) ? unusual : common;
      prose.append(one_in(12) ? ", " : " ").append(list[random() % list.size()]);
    }
    prose.append(".").append(quote).append(one_in(4) ? R"(\n\n)" : " ");
  }
  return prose;
}

// Whole words, from the first space at or after `offset`.
std::string_view excerpt(std::string_view prose, std::size_t offset, std::size_t limit) {
  const std::string_view window = prose.substr(prose.find(' ', offset), limit);
  return window.substr(0, window.rfind(' '));
}

}  // namespace

// The model comes after the messages, where OpenAI's Python client puts it.
Chats::Chats(const ChatShape& shape)
    : corpus_(write_prose((1U << 20U) + shape.bytes)),
      end_(fmt::format(R"("}}],"model":"sim","max_tokens":{},"stream":{}}})", shape.tokens,
                       shape.stream)) {
  const std::string shared =
      fmt::format(R"({{"messages":[{{"role":"system","content":"{}"}},{{"role":"user","content":")",
                  excerpt(corpus_, 0, shape.bytes / 2));
  message_bytes_ = shape.bytes - shared.size() - end_.size();
  start_ = fmt::format(
      "POST /v1/chat/completions HTTP/1.1\r\nHost: {}\r\nUser-Agent: drover-load\r\n"
      "Accept: application/json\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
      shape.host, shape.bytes, shared);
}

Chat Chats::next() {
  Chat chat{.start = start_, .label = fmt::format("{:016x}:", random_())};
  const std::size_t room = message_bytes_ - chat.label.size();
  chat.prose = excerpt(corpus_, random_() % (corpus_.size() - 2 * room), room);
  chat.end = std::string(room - chat.prose.size(), '.') + end_;
  return chat;
}

}  // namespace drover::load
