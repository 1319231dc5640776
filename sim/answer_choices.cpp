// Completions and chat, whose answers are lists of choices.
#include <iterator>

#include "sim/answer.h"

namespace drover::sim {
namespace {

class ChoicesAnswer : public Answer {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view whole;
    std::string_view chunk;
  };

  ChoicesAnswer(const Generation& generation, const Names& names)
      : Answer(generation),
        opening_(fmt::format(R"({{"id":"{}-{}","object":"{}","created":{},"model":{},"choices":[)",
                             names.id_prefix, of.id, of.request.stream ? names.chunk : names.whole,
                             of.created, of.model)) {}

  std::string whole() final {
    std::string body = opening_;
    for (std::size_t i = 0; i < of.choices.size(); ++i) {
      if (i > 0) body += ',';
      add_choice(body, i, content(of.text(of.choices[i])), true);
    }
    return body + R"(],"service_tier":null,"system_fingerprint":null,"usage":)" + usage() +
           R"(,"kv_transfer_params":null})";
  }

  void end(std::string& out) final {
    if (of.request.include_usage) out += "data: " + opening_ + R"(],"usage":)" + usage() + "}\n\n";
    out += "data: [DONE]\n\n";
  }

 protected:
  // The members that hold a finished choice's text.
  virtual std::string content(const std::string& text) const = 0;

  void add_chunk(std::string& out, std::size_t choice, std::string_view members, bool last) const {
    out.append("data: ").append(opening_);
    add_choice(out, choice, members, last);
    out += "]}\n\n";
  }

 private:
  void add_choice(std::string& out, std::size_t index, std::string_view members, bool last) const {
    fmt::format_to(
        std::back_inserter(out),
        R"({{"index":{},{},"logprobs":null,"finish_reason":{},"stop_reason":null,"token_ids":null}})",
        index, members, last ? finish_reason(of.choices[index]) : "null");
  }

  std::string_view finish_reason(const Sequence& choice) const {
    if (choice.state == Sequence::State::aborted) return R"("abort")";
    if (!choice.stops_by_itself) return R"("length")";
    return of.request.forced_tool.empty() ? R"("stop")" : R"("tool_calls")";
  }

  std::string usage() const {
    return fmt::format(R"({{"prompt_tokens":{},"total_tokens":{},"completion_tokens":{},)"
                       R"("prompt_tokens_details":{{"cached_tokens":{}}}}})",
                       of.prompt_tokens(), of.prompt_tokens() + of.output_tokens(),
                       of.output_tokens(), of.cached_tokens());
  }

  std::string opening_;
};

class CompletionsAnswer final : public ChoicesAnswer {
 public:
  explicit CompletionsAnswer(const Generation& generation)
      : ChoicesAnswer(generation, {"cmpl", "text_completion", "text_completion"}) {}

  void add(std::string& out, const Delta& delta) override {
    add_chunk(out, delta.choice, content(std::string(delta.text)), delta.last);
  }

 protected:
  std::string content(const std::string& text) const override { return R"("text":")" + text + '"'; }
};

class ChatAnswer final : public ChoicesAnswer {
 public:
  explicit ChatAnswer(const Generation& generation)
      : ChoicesAnswer(generation, {"chatcmpl", "chat.completion", "chat.completion.chunk"}) {}

  void add(std::string& out, const Delta& delta) override {
    if (delta.first) {
      add_chunk(out, delta.choice, R"("delta":{"role":"assistant","content":""})", false);
    }
    add_chunk(out, delta.choice,
              of.request.forced_tool.empty()
                  ? fmt::format(R"("delta":{{"content":"{}"}})", delta.text)
                  : fmt::format(R"("delta":{{"tool_calls":[{{"index":0,{}}}]}})", call(delta)),
              delta.last);
  }

 protected:
  std::string content(const std::string& text) const override {
    const bool calls = !of.request.forced_tool.empty();
    return fmt::format(R"("message":{{"role":"assistant","content":"{}","refusal":null,)"
                       R"("tool_calls":[{}],"reasoning":null}})",
                       calls ? "" : text,
                       calls ? '{' + call({.text = text, .first = true, .last = true}) + '}' : "");
  }

 private:
  // The arguments add up to {"text": "..."}.
  std::string call(const Delta& delta) const {
    const std::string start =
        delta.first ? fmt::format(R"("id":"chatcmpl-tool-{}","type":"function","function":)"
                                  R"({{"name":{},"arguments":"{{\"text\": \")",
                                  of.id, json_string(of.request.forced_tool))
                    : R"("function":{"arguments":")";
    return fmt::format(R"({}{}{}"}})", start, delta.text, delta.last ? R"(\"})" : "");
  }
};

}  // namespace

std::unique_ptr<Answer> completions_answer(const Generation& generation) {
  return std::make_unique<CompletionsAnswer>(generation);
}

std::unique_ptr<Answer> chat_answer(const Generation& generation) {
  return std::make_unique<ChatAnswer>(generation);
}

}  // namespace drover::sim
