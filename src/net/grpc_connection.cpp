#include "net/grpc_connection.h"

#include <nghttp2/nghttp2.h>

#include <array>

#include "base/text.h"

namespace drover::net {
namespace {

constexpr std::size_t frame_header_size = 9;
constexpr std::size_t header_overhead = 32;  // As HTTP/2 counts a header's size.

// The client gets its window back in steps of this, and only while less than this waits for it.
constexpr std::size_t window_step = GrpcConnection::stream_window / 4;

std::string_view as_text(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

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

}  // namespace

// nghttp2's calls back, each with the connection as its last argument.
struct GrpcConnection::Callbacks {
  static GrpcConnection& of(void* connection) { return *static_cast<GrpcConnection*>(connection); }

  static int begin_headers(nghttp2_session*, const nghttp2_frame*, void* self) {
    of(self).header_text_.clear();
    of(self).headers_.clear();
    of(self).header_bytes_ = 0;
    return 0;
  }

  static int header(nghttp2_session*, const nghttp2_frame*, const std::uint8_t* name,
                    std::size_t name_size, const std::uint8_t* value, std::size_t value_size,
                    std::uint8_t, void* self) {
    of(self).add_header(as_text(name, name_size), as_text(value, value_size));
    return 0;
  }

  static int frame_received(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    GrpcConnection& connection = of(self);
    const nghttp2_frame_hd& head = frame->hd;
    connection.greeted_ = true;
    if (head.type == NGHTTP2_PING && (head.flags & NGHTTP2_FLAG_ACK) && connection.going_away_)
      connection.refuse_new_calls();
    if (head.type != NGHTTP2_HEADERS && head.type != NGHTTP2_DATA) return 0;
    if (head.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
      connection.open(head.stream_id);
    if (head.flags & NGHTTP2_FLAG_END_STREAM) {
      if (Http2Stream* stream = connection.find(head.stream_id)) stream->half_close();
    }
    return 0;
  }

  static int data_received(nghttp2_session* session, std::uint8_t, std::int32_t id,
                           const std::uint8_t* bytes, std::size_t size, void* self) {
    // Only streams are held back, so that one that stalls delays no other.
    nghttp2_session_consume_connection(session, size);
    if (Http2Stream* stream = of(self).find(id)) {
      stream->owed += size;
      if (stream->owed >= window_step) stream->touch();
      stream->receive(as_text(bytes, size));
    }
    return 0;
  }

  static nghttp2_ssize measure_data(nghttp2_session*, std::int32_t, std::uint8_t*, std::size_t room,
                                    std::uint32_t* flags, nghttp2_data_source* source, void*) {
    const std::size_t size = static_cast<Http2Stream*>(source->ptr)->unsent().size();
    if (size == 0) return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    return static_cast<nghttp2_ssize>(std::min(size, room));
  }

  static int send_data(nghttp2_session*, nghttp2_frame*, const std::uint8_t* head, std::size_t size,
                       nghttp2_data_source* source, void* self) {
    auto& stream = *static_cast<Http2Stream*>(source->ptr);
    std::string& out = *of(self).out_;
    out.append(as_text(head, frame_header_size)).append(stream.unsent().substr(0, size));
    stream.mark_sent(size);
    return out.size() < of(self).out_limit_ ? 0 : NGHTTP2_ERR_PAUSE;
  }

  // A call that has its status is over, whether or not the client has finished sending.
  static int frame_sent(nghttp2_session* session, const nghttp2_frame* frame, void*) {
    const nghttp2_frame_hd& head = frame->hd;
    if (head.type == NGHTTP2_HEADERS && (head.flags & NGHTTP2_FLAG_END_STREAM) &&
        nghttp2_session_get_stream_remote_close(session, head.stream_id) == 0) {
      nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, head.stream_id, NGHTTP2_NO_ERROR);
    }
    return 0;
  }

  static int stream_closed(nghttp2_session*, std::int32_t id, std::uint32_t, void* self) {
    of(self).streams_.erase(id);
    return 0;
  }

  static nghttp2_session* new_session(GrpcConnection& connection) {
    nghttp2_session_callbacks* table = nullptr;
    nghttp2_option* options = nullptr;
    ensure(nghttp2_session_callbacks_new(&table) == 0 && nghttp2_option_new(&options) == 0,
           "out of memory");
    nghttp2_session_callbacks_set_on_begin_headers_callback(table, begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(table, header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(table, frame_received);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(table, data_received);
    nghttp2_session_callbacks_set_send_data_callback(table, send_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(table, frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(table, stream_closed);
    nghttp2_option_set_no_auto_window_update(options, 1);
    // We check a request's headers ourselves, so that a bad one ends only its own stream.
    nghttp2_option_set_no_http_messaging(options, 1);
    // A proxy resets a stream for every client that leaves, and sends to streams that we have just
    // ended. Neither leaves work behind here, so neither is rationed.
    constexpr std::uint64_t unlimited = 1'000'000'000;
    nghttp2_option_set_stream_reset_rate_limit(options, unlimited, unlimited);
    nghttp2_option_set_glitch_rate_limit(options, unlimited, unlimited);
    nghttp2_session* session = nullptr;
    ensure(nghttp2_session_server_new2(&session, table, &connection, options) == 0,
           "out of memory");
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(table);
    return session;
  }
};

GrpcConnection::GrpcConnection(const GrpcService& service, const GrpcLimits& limits, Event& wake)
    : service_(&service),
      link_{.limits = limits, .wake = &wake},
      session_(Callbacks::new_session(*this), nghttp2_session_del) {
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

void GrpcConnection::produce(std::string& out, std::size_t limit) {
  out_ = &out;
  out_limit_ = limit;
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
}

void GrpcConnection::pump() {
  while (!broken_ && out_->size() < out_limit_) {
    const std::uint8_t* bytes = nullptr;
    const nghttp2_ssize size = nghttp2_session_mem_send2(session_.get(), &bytes);
    broken_ = size < 0;
    if (size <= 0) return;
    out_->append(as_text(bytes, size));
  }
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
    const nghttp2_data_provider2 data{{.ptr = &stream}, Callbacks::measure_data};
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
  return broken_ || (nghttp2_session_want_read(session_.get()) == 0 &&
                     nghttp2_session_want_write(session_.get()) == 0);
}

}  // namespace drover::net
