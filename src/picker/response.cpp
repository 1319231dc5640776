#include "picker/response.h"

#include <array>

#include "routing/query.h"

namespace drover::picker {

Result<> Response::on_headers(const Message& message, const Options& options) {
  static thread_local std::vector<net::Header> headers;
  if (std::exchange(began_, true)) return fail("response_headers came out of order");
  if (auto read = read_headers(message.content, headers); !read) return read;
  const int status = parse_number<int>(routing::first_header(headers, ":status")).value_or(200);
  success_ = status < 400;
  account_->watched.set_status(status);
  event_stream_ = routing::first_header(headers, "content-type").contains("text/event-stream");

  Reply reply{.part = Part::response_headers};
  reply.set.emplace_back("x-went-into-resp-headers", "true");
  if (options.conformance && !message.served_by.empty())
    reply.set.emplace_back("x-conformance-test-served-endpoint", message.served_by);
  if (decision_ != nullptr) {
    if (!success_) account_->failed_at_endpoint(status);
    // Envoy's own circuit breakers and timeouts say nothing of the endpoint.
    const bool unwell = (status == 502 || status == 503) &&
                        routing::first_header(headers, "x-envoy-overloaded").empty();
    follow_endpoint(message.served_by, status, unwell);
    for (const auto& [name, value] : decision_->assignment.directions().response_headers)
      reply.set.emplace_back(name, value);
    const std::string_view encoding = routing::first_header(headers, "content-encoding");
    if (mode_ == BodyMode::none) {
      decision_->assignment.first_byte(false);
    } else if (!message.end_of_stream && (encoding.empty() || encoding == "identity")) {
      // An answer to `"stream": true` that does not say what it is should be a stream.
      event_stream_ |= success_ && decision_->request.streamed &&
                       !routing::first_header(headers, "content-type").contains("json");
      begin_scan(success_);
    }
  }
  if (scanner_ && scanner_->renames()) reply.remove.emplace_back("content-length");
  send_reply(*call_, reply);
  if (message.end_of_stream) complete();
  return {};
}

void Response::follow_endpoint(std::string_view served_by, int status, bool unwell) {
  routing::Assignment& assignment = decision_->assignment;
  if (!served_by.empty() && served_by != assignment.endpoint()->address()) {
    const auto& endpoints = decision_->pool->endpoints;
    const auto found = std::ranges::find(endpoints, served_by, &routing::Endpoint::address);
    if (found == endpoints.end()) return;  // The status says nothing of any that we know.
    assignment.served_by(*found);
  }
  if (unwell) assignment.endpoint()->note_failure();
  if (status < 500) assignment.endpoint()->note_success();
}

void Response::begin_scan(bool find_usage) {
  if (decision_->request.model.empty()) return;
  // In BUFFERED_PARTIAL mode, bytes that a rename held back might never be asked for.
  const bool rename = !decision_->rewritten_model.empty() && mode_ != BodyMode::buffered_partial;
  scanner_.emplace(routing::ResponseScanner::Options{
      .event_stream = event_stream_,
      .find_usage = find_usage,
      .rename_to = rename ? std::string_view(decision_->request.model) : ""});
}

void Response::on_body(const Message& message) {
  if (!std::exchange(began_, true) && decision_ != nullptr) {  // Envoy skips the headers.
    event_stream_ = decision_->request.streamed;
    if (mode_ == BodyMode::full_duplex) begin_scan(true);
  }
  const bool as_it_comes = mode_ == BodyMode::full_duplex || mode_ == BodyMode::streamed;
  if (!body_began_ && !message.content.empty() && decision_ != nullptr) {
    body_began_ = true;
    decision_->assignment.first_byte(success_ && as_it_comes);
  }
  account_->response_piece(message.content.size(), event_stream_);

  const bool last = message.end_of_stream || !as_it_comes;
  const std::array piece{scanner_ ? scanner_->feed(message.content, last) : message.content};
  if (mode_ == BodyMode::full_duplex) {
    send_streamed(*call_, Part::response_body, piece, message.end_of_stream);
  } else if (scanner_ && scanner_->renames()) {
    send_reply(*call_, {.part = Part::response_body, .body = piece});
  } else {
    send_unchanged(*call_, Part::response_body);
  }
  if (message.end_of_stream) complete();
}

void Response::on_trailers() {
  const std::array held{scanner_ ? scanner_->feed("", true) : ""};
  if (mode_ == BodyMode::full_duplex && !held[0].empty())
    send_streamed(*call_, Part::response_body, held, false);
  send_unchanged(*call_, Part::response_trailers);
  complete();
}

void Response::on_close() {
  if (began_ && mode_ == BodyMode::none) account_->completed(std::nullopt, false);
}

void Response::complete() {
  account_->completed(scanner_ ? scanner_->usage() : std::nullopt, event_stream_);
  call_->finish(net::GrpcCode::ok);
}

}  // namespace drover::picker
