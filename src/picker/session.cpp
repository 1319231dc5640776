#include "picker/session.h"

#include "base/log.h"
#include "routing/trace_context.h"

namespace drover::picker {
namespace {

// Without a protocol_config, nothing says how a buffering Envoy sends responses. A plain CONTINUE
// for each piece suits every way but full duplex.
BodyModes assumed_modes(BodyMode request) {
  return {request, request == BodyMode::full_duplex ? request : BodyMode::streamed};
}

}  // namespace

Session::Session(Worker& worker, net::GrpcCall& call, std::expected<std::string, Refusal> pool)
    : worker_(&worker),
      call_(&call),
      pool_(std::move(pool)),
      modes_(assumed_modes(worker.options().body_mode)),
      account_(worker.shared().stats) {
  worker.watch(*this);
  if (worker.options().stream_metrics) worker.shared().stats.streams.add();
}

Session::~Session() {
  if (response_) response_->on_close();
  const auto& status = call_->status();
  const net::GrpcCode code = status ? status->code : net::GrpcCode::cancelled;
  if (code != net::GrpcCode::ok && code != net::GrpcCode::cancelled)
    log::info("ext_proc stream failed", {{"error", status->message}});
  if (!worker_->options().stream_metrics) return;
  Stats& stats = worker_->shared().stats;
  stats.streams.add(-1);
  stats.streams_by_code.at(std::to_underlying(code)).add();
  stats.stream_duration.observe(to_seconds(now() - start_));
}

void Session::on_message(std::string_view bytes) {
  const Result<> handled =
      read_message(bytes).and_then([this](const Message& message) { return handle(message); });
  if (!handled) call_->finish(net::GrpcCode::invalid_argument, handled.error().message);
}

void Session::on_half_close() {
  half_closed_ = true;
  if (stage_ != Stage::deciding) call_->finish(net::GrpcCode::ok);
}

void Session::on_shutdown() {
  if (!waiting_) return;
  deciding_ = {};
  account_.leave_queue(QueueOutcome::shutdown);
  refuse(Refusal::unavailable("the picker is shutting down", "rejected-shutting-down"));
}

Result<> Session::handle(const Message& message) {
  if (message.observed_only) {
    call_->set_patience(worker_->options().stream_timeout);
    return {};
  }
  if (message.modes && stage_ == Stage::opened) modes_ = *message.modes;
  switch (message.part) {
    case Part::request_headers:
      return on_request_headers(message);
    case Part::request_body:
      return on_request_body(message);
    case Part::request_trailers:
      return on_request_trailers(message);
    case Part::response_headers:
      return response().on_headers(message, worker_->options());
    case Part::response_body:
      response().on_body(message);
      break;
    case Part::response_trailers:
      response().on_trailers();
      break;
  }
  return {};
}

Result<> Session::on_request_headers(const Message& message) {
  if (stage_ != Stage::opened) return fail("request_headers came out of order");
  stage_ = Stage::receiving;
  inbound_ = std::make_shared<Inbound>(worker_->options());
  if (!keep(message)) return {};
  if (auto read = inbound_->read_headers(); !read) return read;
  if (!pool_) {
    refuse(pool_.error());
  } else if (message.end_of_stream) {
    deciding_ = decide(BodyView::absent, {Part::request_headers});
  } else if (modes_.request == BodyMode::none || modes_.request == BodyMode::streamed) {
    deciding_ = decide(BodyView::hidden, {Part::request_headers});
  } else if (modes_.request != BodyMode::full_duplex) {
    // Envoy sends the body only after this.
    Reply reply{.part = Part::request_headers, .clear_route_cache = true};
    remove_routing_headers(*inbound_, reply);
    send_reply(*call_, reply);
  }
  return {};
}

Result<> Session::on_request_body(const Message& message) {
  if (stage_ == Stage::opened)
    return fail("request_body came before request_headers: set request_header_mode to SEND");
  if (stage_ != Stage::receiving) {
    if (modes_.request == BodyMode::streamed) {
      ++unanswered_pieces_;
      answer_in_order();
      return {};
    }
    // A request that was answered before it had all come has no use for the rest.
    return response_ && !decision_ ? Result<>() : fail("request_body came after the body's end");
  }
  if (!keep(message)) return {};
  if (modes_.request != BodyMode::full_duplex) {
    const bool whole = message.end_of_stream || modes_.request == BodyMode::buffered;
    deciding_ = decide(whole ? BodyView::whole : BodyView::start, {Part::request_body});
  } else if (message.end_of_stream) {
    deciding_ =
        decide(BodyView::whole,
               {.part = Part::request_headers, .return_body = true, .body_ends_stream = true});
  }
  return {};
}

Result<> Session::on_request_trailers(const Message& message) {
  if (stage_ == Stage::opened) return fail("request_trailers came before request_headers");
  unanswered_trailers_ = true;
  if (stage_ != Stage::receiving) {
    answer_in_order();
  } else if (modes_.request != BodyMode::full_duplex) {
    refuse(Refusal::bad_request("the request has trailers and no body"));
  } else if (keep(message)) {
    deciding_ = decide(BodyView::whole, {.part = Part::request_headers, .return_body = true});
  }
  return {};
}

bool Session::keep(const Message& message) {
  const auto kept = inbound_->add(message, call_->assembled());
  if (!kept) refuse(kept.error());
  return kept.has_value();
}

Eager Session::decide(BodyView view, Delivery delivery) {
  stage_ = Stage::deciding;
  call_->set_patience(Duration::max());  // Each wait on the way has its own limit.
  const bool first_byte_shows =
      modes_.response == BodyMode::full_duplex || modes_.response == BodyMode::streamed;
  Errand errand{*pool_, inbound_, view, first_byte_shows, account_, waiting_};
  auto decision = co_await schedule(*worker_, std::move(errand));
  if (!decision) {
    refuse(decision.error());
    co_return;
  }
  decision_.emplace(std::move(*decision));
  send_decision(*call_, *inbound_, *decision_, delivery, worker_->random());
  inbound_.reset();
  stage_ = Stage::decided;
  answer_in_order();
  if (half_closed_) call_->finish(net::GrpcCode::ok);
  if (call_->status()) co_return;
  call_->set_patience(worker_->options().stream_timeout);

  if (!decision_->assignment.evictable()) co_return;
  co_await decision_->assignment.evicted();
  refuse(Refusal::evicted());
}

void Session::answer_in_order() {
  if (stage_ != Stage::decided) return;
  for (; unanswered_pieces_ > 0; --unanswered_pieces_) send_unchanged(*call_, Part::request_body);
  if (std::exchange(unanswered_trailers_, false)) send_unchanged(*call_, Part::request_trailers);
}

Response& Session::response() {
  if (response_) return *response_;
  if (stage_ != Stage::decided) {  // Envoy has answered by itself, as on a timeout.
    deciding_ = {};
    account_.leave_queue(QueueOutcome::cancelled);
    inbound_.reset();
    waiting_ = false;
    stage_ = Stage::decided;
    call_->set_patience(worker_->options().stream_timeout);
  }
  return response_.emplace(*call_, modes_.response, decision_ ? &*decision_ : nullptr, account_);
}

void Session::refuse(const Refusal& refusal) {
  if (call_->status()) return;
  account_.failed(refusal.code);
  account_.watched.set_status(refusal.status);
  log::write(refusal.status >= 500 ? log::Level::warn : log::Level::info, "request refused",
             {{"status", refusal.status},
              {"id", inbound_ ? valid_utf8(truncate(inbound_->header("x-request-id"), 128)) : ""},
              {"trace_id", inbound_ ? routing::trace_id_in(inbound_->headers()) : ""},
              {"error", refusal.message}});
  send_refusal(*call_, refusal);
}

}  // namespace drover::picker
