#include "gateway/relay.h"

namespace drover::gateway {
namespace {

// The response is then left unfinished as well, for clients that do not look at events.
Task<> report_break(Call& call, const net::Head& head, const Error& error, bool between_events) {
  call.problem = "the engine's response broke off: " + error.message;
  call.status = 502;
  call.endpoint->note_failure();
  call.metrics().broken_responses.Increment();
  if (!between_events || head.framing == net::Head::Framing::length ||
      !head.get("content-type").starts_with("text/event-stream") ||
      !head.get("content-encoding").empty()) {
    co_return;
  }
  const bool anthropic = call.api->is_anthropic;
  const std::string event =
      fmt::format("{}data: {}\n\n", anthropic ? "event: error\n" : "",
                  error_json({502, "engine_interrupted", call.problem}, anthropic));
  co_await call.exchange.write(event);
}

}  // namespace

Task<> relay(Call& call, Answer& answer) {
  net::Reply& reply = answer.reply;
  const net::Head& head = reply.head();
  const Duration patience = call.worker.shared().options.engine_timeout;
  const bool sized = head.framing == net::Head::Framing::length;
  call.exchange.begin(head.status, client_header_lines(head, call.id.text()),
                      sized ? std::optional(head.content_length) : std::nullopt);

  for (std::string_view piece = answer.first_piece;;) {
    const auto sent =
        co_await (reply.done() ? call.exchange.finish(piece) : call.exchange.write(piece));
    if (!sent) {
      call.problem = sent.error().message;
      co_return;
    }
    if (reply.done()) break;
    const bool between_events = piece.ends_with("\n\n") || piece.ends_with("\r\n\r\n");
    const auto next = co_await reply.read_piece(now() + patience);
    if (!next) {
      co_await report_break(call, head, next.error(), between_events);
      co_return;
    }
    piece = *next;
  }
  call.status = head.status;
}

}  // namespace drover::gateway
