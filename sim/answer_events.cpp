// OpenAI's responses and Anthropic's messages, whose streams are named events.
#include <iterator>

#include "sim/answer.h"

namespace drover::sim {
namespace {

// `members` is empty or starts with a comma.
void add_event(std::string& out, std::string_view type, std::string_view members) {
  fmt::format_to(std::back_inserter(out), "event: {0}\ndata: {{\"type\":\"{0}\"{1}}}\n\n", type,
                 members);
}

class ResponsesAnswer final : public Answer {
 public:
  using Answer::Answer;

  std::string whole() override {
    const Sequence& choice = of.choices.front();
    const bool aborted = choice.state == Sequence::State::aborted;
    const std::string usage = fmt::format(
        R"({{"input_tokens":{},"input_tokens_details":{{"cached_tokens":{}}},"output_tokens":{},)"
        R"("output_tokens_details":{{"reasoning_tokens":0}},"total_tokens":{}}})",
        of.prompt_tokens(), of.cached_tokens(), of.output_tokens(),
        of.prompt_tokens() + of.output_tokens());
    return response(aborted ? "cancelled" : (choice.stops_by_itself ? "completed" : "incomplete"),
                    item("completed", part(of.text(choice))), usage);
  }

  void add(std::string& out, const Delta& delta) override {
    if (delta.first) {
      const std::string empty = R"("response":)" + response("in_progress", "", "null");
      numbered(out, "response.created", empty);
      numbered(out, "response.in_progress", empty);
      numbered(out, "response.output_item.added",
               R"("output_index":0,"item":)" + item("in_progress", ""));
      within_part(out, "response.content_part.added", R"("part":)" + part(""));
    }
    within_part(out, "response.output_text.delta",
                fmt::format(R"("delta":"{}","logprobs":[])", delta.text));
  }

  void end(std::string& out) override {
    const std::string text = of.text(of.choices.front());
    within_part(out, "response.output_text.done",
                fmt::format(R"("text":"{}","logprobs":[])", text));
    within_part(out, "response.content_part.done", R"("part":)" + part(text));
    numbered(out, "response.output_item.done",
             R"("output_index":0,"item":)" + item("completed", part(text)));
    numbered(out, "response.completed", R"("response":)" + whole());
  }

 private:
  static std::string part(std::string_view text) {
    return fmt::format(R"({{"type":"output_text","text":"{}","annotations":[],"logprobs":null}})",
                       text);
  }

  std::string item(std::string_view status, std::string_view parts) const {
    return fmt::format(
        R"({{"id":"msg_{}","type":"message","role":"assistant","status":"{}","content":[{}]}})",
        of.id, status, parts);
  }

  std::string response(std::string_view status, std::string_view items,
                       std::string_view usage) const {
    return fmt::format(
        R"({{"id":"resp_{}","object":"response","created_at":{},"model":{},"status":"{}",)"
        R"("incomplete_details":{},"output":[{}],"parallel_tool_calls":true,"tool_choice":"auto",)"
        R"("tools":[],"usage":{}}})",
        of.id, of.created, of.model, status,
        status == "incomplete" ? R"({"reason":"max_output_tokens"})" : "null", items, usage);
  }

  void numbered(std::string& out, std::string_view type, std::string_view members) {
    add_event(out, type, fmt::format(R"(,"sequence_number":{},{})", events_++, members));
  }

  void within_part(std::string& out, std::string_view type, std::string_view members) {
    numbered(
        out, type,
        fmt::format(R"("item_id":"msg_{}","output_index":0,"content_index":0,{})", of.id, members));
  }

  std::size_t events_ = 0;
};

class MessagesAnswer final : public Answer {
 public:
  using Answer::Answer;

  std::string whole() override {
    return message(fmt::format(R"({{"type":"text","text":"{}"}})", of.text(of.choices.front())),
                   stop_reason(), of.output_tokens());
  }

  void add(std::string& out, const Delta& delta) override {
    if (delta.first) {
      add_event(out, "message_start", R"(,"message":)" + message("", "null", 0));
      add_event(out, "content_block_start",
                R"(,"index":0,"content_block":{"type":"text","text":""})");
    }
    add_event(out, "content_block_delta",
              fmt::format(R"(,"index":0,"delta":{{"type":"text_delta","text":"{}"}})", delta.text));
  }

  void end(std::string& out) override {
    add_event(out, "content_block_stop", R"(,"index":0)");
    add_event(out, "message_delta",
              fmt::format(R"(,"delta":{{"stop_reason":{}}},"usage":{})", stop_reason(),
                          usage(of.output_tokens())));
    add_event(out, "message_stop", "");
  }

 private:
  std::string_view stop_reason() const {
    if (of.choices.front().state == Sequence::State::aborted) return "null";
    return of.choices.front().stops_by_itself ? R"("end_turn")" : R"("max_tokens")";
  }

  // In this API, `input_tokens` leaves out those that were cached.
  std::string usage(std::size_t output_tokens) const {
    return fmt::format(R"({{"input_tokens":{},"output_tokens":{},"cache_read_input_tokens":{}}})",
                       of.prompt_tokens() - of.cached_tokens(), output_tokens, of.cached_tokens());
  }

  std::string message(std::string_view content, std::string_view reason,
                      std::size_t output_tokens) const {
    return fmt::format(R"({{"id":"chatcmpl-{}","type":"message","role":"assistant","content":[{}],)"
                       R"("model":{},"stop_reason":{},"usage":{}}})",
                       of.id, content, of.model, reason, usage(output_tokens));
  }
};

}  // namespace

std::unique_ptr<Answer> responses_answer(const Generation& generation) {
  return std::make_unique<ResponsesAnswer>(generation);
}

std::unique_ptr<Answer> messages_answer(const Generation& generation) {
  return std::make_unique<MessagesAnswer>(generation);
}

}  // namespace drover::sim
