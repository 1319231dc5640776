// How a GrpcConnection sets up its nghttp2 session, and what it does when that calls back.
#include <nghttp2/nghttp2.h>

#include "net/grpc_connection.h"

namespace drover::net {
namespace {

constexpr std::size_t frame_header_size = 9;

std::string_view as_text(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace

// Each has the connection as its last argument.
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

  static int send_data(nghttp2_session*, nghttp2_frame*, const std::uint8_t* head, std::size_t size,
                       nghttp2_data_source* source, void* self) {
    auto& stream = *static_cast<GrpcCall*>(source->ptr);
    Outbox& out = *of(self).out_;
    out.append(as_text(head, frame_header_size));
    out.lend(stream.unsent().substr(0, size));
    stream.mark_sent(size);
    return out.blocked() ? NGHTTP2_ERR_PAUSE : 0;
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
    of(self).out_->return_loans();
    of(self).streams_.erase(id);
    return 0;
  }
};

nghttp2_session* GrpcConnection::new_session() {
  nghttp2_session_callbacks* table = nullptr;
  nghttp2_option* options = nullptr;
  ensure(nghttp2_session_callbacks_new(&table) == 0 && nghttp2_option_new(&options) == 0,
         "out of memory");
  nghttp2_session_callbacks_set_on_begin_headers_callback(table, Callbacks::begin_headers);
  nghttp2_session_callbacks_set_on_header_callback(table, Callbacks::header);
  nghttp2_session_callbacks_set_on_frame_recv_callback(table, Callbacks::frame_received);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(table, Callbacks::data_received);
  nghttp2_session_callbacks_set_send_data_callback(table, Callbacks::send_data);
  nghttp2_session_callbacks_set_on_frame_send_callback(table, Callbacks::frame_sent);
  nghttp2_session_callbacks_set_on_stream_close_callback(table, Callbacks::stream_closed);
  nghttp2_option_set_no_auto_window_update(options, 1);
  // We check a request's headers ourselves, so that a bad one ends only its own stream.
  nghttp2_option_set_no_http_messaging(options, 1);
  // A proxy resets a stream for every client that leaves, and sends to streams that we have just
  // ended. Neither leaves work behind here, so neither is rationed.
  constexpr std::uint64_t unlimited = 1'000'000'000;
  nghttp2_option_set_stream_reset_rate_limit(options, unlimited, unlimited);
  nghttp2_option_set_glitch_rate_limit(options, unlimited, unlimited);
  nghttp2_session* session = nullptr;
  ensure(nghttp2_session_server_new2(&session, table, this, options) == 0, "out of memory");
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(table);
  return session;
}

}  // namespace drover::net
