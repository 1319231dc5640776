#include "net/grpc_connection.h"

#include <nghttp2/nghttp2.h>

#include <array>

#include "base/text.h"

namespace drover::net {
namespace {

constexpr std::size_t header_overhead = 32;  // As HTTP/2 counts a header's size.

nghttp2_nv header_field(std::string_view name, std::string_view value) {
  const auto raw = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {raw(name), raw(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    if (c >= ' ' && c <= '~' && c != '%') {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

// How much of a call's output the next frame takes.
nghttp2_ssize measure_data(nghttp2_session*, std::int32_t, std::uint8_t*, std::size_t room,
                           std::uint32_t* flags, nghttp2_data_source* source, void*) {
  const std::size_t size = static_cast<GrpcCall*>(source->ptr)->unsent().size();
  if (size == 0) return NGHTTP2_ERR_DEFERRED;
  *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
  return static_cast<nghttp2_ssize>(std::min(size, room));
}

}  // namespace

GrpcConnection::GrpcConnection(const GrpcService& service, const GrpcLimits& limits, Outbox& out,
                               Event& wake)
    : service_(&service),
      out_(&out),
      link_{.limits = limits, .wake = &wake},
      session_(new_session(), nghttp2_session_del) {
  header_text_.reserve(most_header_bytes);
  const std::array<nghttp2_settings_entry, 4> settings{
      {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, limits.max_streams},
       {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, stream_window},
       {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, stream_window},
       {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, most_header_bytes}}};
  nghttp2_submit_settings(session_.get(), NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session_.get(), NGHTTP2_FLAG_NONE, 0, 1 << 30);
}

GrpcConnection::~GrpcConnection() = default;

GrpcConnection::Http2Stream* GrpcConnection::find(std::int32_t id) const {
  return static_cast<Http2Stream*>(nghttp2_session_get_stream_user_data(session_.get(), id));
}

Result<> GrpcConnection::receive(std::string_view bytes) {
  const nghttp2_ssize used = nghttp2_session_mem_recv2(
      session_.get(), reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  if (used >= 0) return {};
  broken_ = true;
  return fail(Cause::malformed, "HTTP/2: {}", nghttp2_strerror(static_cast<int>(used)));
}

void GrpcConnection::add_header(std::string_view name, std::string_view value) {
  header_bytes_ += name.size() + value.size() + header_overhead;
  if (header_bytes_ > most_header_bytes) return;
  const std::size_t start = header_text_.size();
  const std::string_view text = header_text_.append(name).append(value);
  headers_.emplace_back(text.substr(start, name.size()), text.substr(start + name.size()));
}

void GrpcConnection::open(std::int32_t id) {
  Http2Stream& stream = streams_.try_emplace(id, link_, id).first->second;
  nghttp2_session_set_stream_user_data(session_.get(), id, &stream);
  const GrpcHead head{headers_};
  if (header_bytes_ > most_header_bytes) {
    stream.http_status = "431";
    stream.finish(GrpcCode::resource_exhausted,
                  fmt::format("the call's headers exceed {} bytes", most_header_bytes));
  } else if (head.get(":method") != "POST" ||
             !head.get("content-type").starts_with("application/grpc")) {
    stream.http_status = "415";
    stream.finish(GrpcCode::internal, "this port speaks gRPC: POST, with application/grpc");
  } else if (auto handler = (*service_)(head, stream)) {
    stream.start(std::move(handler));
  } else {
    stream.finish(GrpcCode::unimplemented,
                  fmt::format("no such method: {:?}", truncate(head.get(":path"), 200)));
  }
}

void GrpcConnection::produce() {
  out_->flush();
  do {
    IntrusiveList<GrpcCall> batch;  // A stream that closes meanwhile leaves it.
    batch.swap(link_.touched);
    for (GrpcCall& call : batch) submit(static_cast<Http2Stream&>(call));
    pump();
    while (!batch.empty()) {
      auto& stream = static_cast<Http2Stream&>(batch.front());
      batch.pop_front();
      settle(stream);
    }
    pump();
  } while (!link_.touched.empty());
  out_->flush();
}

void GrpcConnection::pump() {
  while (!broken_ && !out_->blocked()) {
    const std::uint8_t* bytes = nullptr;
    const nghttp2_ssize size = nghttp2_session_mem_send2(session_.get(), &bytes);
    broken_ = size < 0;
    if (size <= 0) break;
    out_->append({reinterpret_cast<const char*>(bytes), static_cast<std::size_t>(size)});
  }
  out_->return_loans();
}

void GrpcConnection::submit(Http2Stream& stream) {
  if (stream.status()) stream.drop_handler();
  if (stream.unsent().empty()) return;
  if (stream.stage == Http2Stream::Stage::answering) {
    nghttp2_session_resume_data(session_.get(), stream.id);
  } else if (stream.stage == Http2Stream::Stage::unanswered) {
    stream.stage = Http2Stream::Stage::answering;
    const std::array head{header_field(":status", "200"),
                          header_field("content-type", "application/grpc")};
    const nghttp2_data_provider2 data{{.ptr = static_cast<GrpcCall*>(&stream)}, measure_data};
    nghttp2_submit_response2(session_.get(), stream.id, head.data(), head.size(), &data);
  }
}

// After as much as can go has gone.
void GrpcConnection::settle(Http2Stream& stream) {
  if (stream.stage == Http2Stream::Stage::ended) return;
  if (!stream.hold_unsent()) {
    reset(stream, NGHTTP2_ENHANCE_YOUR_CALM);
  } else if (stream.status() && stream.unsent().empty()) {
    submit_status(stream);
  } else if (stream.owed >= window_step && stream.unsent().size() < window_step) {
    nghttp2_session_consume_stream(session_.get(), stream.id, std::exchange(stream.owed, 0));
  }
}

void GrpcConnection::submit_status(Http2Stream& stream) {
  const std::string code = std::to_string(std::to_underlying(stream.status()->code));
  const std::string message = percent_encoded(stream.status()->message);
  const std::array all{header_field(":status", stream.http_status),
                       header_field("content-type", "application/grpc"),
                       header_field("grpc-status", code), header_field("grpc-message", message)};
  auto fields = std::span(all).first(message.empty() ? 3 : 4);
  if (std::exchange(stream.stage, Http2Stream::Stage::ended) == Http2Stream::Stage::answering)
    fields = fields.subspan(2);
  nghttp2_submit_trailer(session_.get(), stream.id, fields.data(), fields.size());
}

void GrpcConnection::reset(Http2Stream& stream, std::uint32_t code) {
  stream.finish(GrpcCode::cancelled);
  stream.stage = Http2Stream::Stage::ended;
  nghttp2_submit_rst_stream(session_.get(), NGHTTP2_FLAG_NONE, stream.id, code);
}

void GrpcConnection::end_abandoned_calls() {
  for (auto& [id, stream] : streams_) {
    if (!stream.is_abandoned() || stream.stage == Http2Stream::Stage::ended) continue;
    stream.finish(GrpcCode::deadline_exceeded,
                  fmt::format("the stream was silent for {}", format_duration(stream.patience())));
    if (!stream.unsent().empty()) reset(stream, NGHTTP2_CANCEL);
  }
}

void GrpcConnection::go_away() {
  if (std::exchange(going_away_, true)) return;
  nghttp2_submit_shutdown_notice(session_.get());
  nghttp2_submit_ping(session_.get(), NGHTTP2_FLAG_NONE, nullptr);
}

void GrpcConnection::refuse_new_calls() {
  if (std::exchange(refusing_, true)) return;
  nghttp2_submit_goaway(session_.get(), NGHTTP2_FLAG_NONE,
                        nghttp2_session_get_last_proc_stream_id(session_.get()), NGHTTP2_NO_ERROR,
                        nullptr, 0);
}

bool GrpcConnection::is_over() const {
  return broken_ || (!out_->blocked() && nghttp2_session_want_read(session_.get()) == 0 &&
                     nghttp2_session_want_write(session_.get()) == 0);
}

}  // namespace drover::net
