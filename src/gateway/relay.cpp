#include "gateway/relay.h"

#include "routing/response_scanner.h"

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

// Null unless the response must get the client's name for the model back.
std::unique_ptr<routing::ResponseScanner> renamer_for(const Call& call, const net::Head& head) {
  if (call.rename_to.empty() || !head.get("content-encoding").empty()) return nullptr;
  return std::make_unique<routing::ResponseScanner>(routing::ResponseScanner::Options{
      .event_stream = head.get("content-type").starts_with("text/event-stream"),
      .find_usage = false,
      .rename_to = call.rename_to});
}

void begin_response(Call& call, const net::Head& head, const net::Headers& added, bool sized) {
  std::string lines = client_header_lines(head, call.id.text());
  for (const auto& [name, value] : added) net::append_header(lines, name, value);
  if (call.explanation) {
    net::append_header(lines, routing::explanation_header,
                       call.explanation->header(call.route.get()));
  }
  call.exchange.begin(head.status, lines,
                      sized ? std::optional(head.content_length) : std::nullopt);
}

}  // namespace

Task<> relay(Call& call, Answer& answer, const net::Headers& added_headers) {
  net::Exchange& exchange = call.exchange;
  net::Reply& reply = answer.reply;
  const net::Head& head = reply.head();
  const Duration patience = call.worker.shared().options.engine_timeout;
  Instant deadline = now() + patience;
  const auto renamer = renamer_for(call, head);
  begin_response(call, head, added_headers, head.framing == net::Head::Framing::length && !renamer);

  bool between_events = false;
  for (Result<std::string_view> piece = answer.first_piece;; piece = reply.try_read_piece()) {
    if (!piece) {
      co_await report_break(call, head, piece.error(), between_events);
      co_return;
    }
    if (!piece->empty()) between_events = piece->ends_with("\n\n") || piece->ends_with("\r\n\r\n");
    Result<bool> taken =
        exchange.offer(renamer ? renamer->feed(*piece, reply.done()) : *piece, reply.done());
    if (taken == false) taken = (co_await exchange.flush()).transform([] { return true; });
    if (!taken) {
      call.problem = taken.error().message;
      co_return;
    }
    if (reply.done()) break;
    if (!piece->empty()) deadline = now() + patience;
    co_await reply.input(deadline);
  }
  if (head.status < 500) call.endpoint->note_success();
  call.status = head.status;
}

}  // namespace drover::gateway
