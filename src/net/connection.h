#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "net/body.h"
#include "net/buffer.h"
#include "net/chunked.h"
#include "net/head.h"
#include "net/stream.h"

namespace drover::net {

// Reads HTTP/1.x messages from a stream, one after another, for the server and the client alike.
// Waits end at the stream's read deadline.
class HttpConnection {
 public:
  explicit HttpConnection(Fd socket) : stream_(std::move(socket)) {}

  Stream& stream() { return stream_; }
  const Head& head() const { return head_; }

  // Returns once the first byte of a message is here.
  Task<Result<>> wait_for_input();

  Task<Result<>> read_head(Head::Kind kind);

  // For the answer to a HEAD or CONNECT request, whose headers describe a body that is not sent.
  void expect_no_body() { body_done_ = true; }

  // All of the body that has arrived, without its framing; empty only at its end. The view lasts
  // until the next call on this connection.
  Task<Result<std::string_view>> read_piece();

  // The same in two steps, which cost a relay no coroutine for each token: wait for `input`, and
  // then take what has come, which may be nothing.
  [[nodiscard]] Stream::Input input() {
    input_.release_if_empty();
    return stream_.input();
  }
  Result<std::string_view> try_read_piece();

  // The rest of the body. `too_large` past `limit`, and `busy` if the body's budget is spent. It
  // times out when it falls `stall` behind 1 KB a second, and after 30 times `stall` in any case.
  Task<Result<>> read_body(Body& body, std::size_t limit, Duration stall);

  bool body_done() const { return body_done_; }
  bool has_unread_input() const { return !input_.empty(); }
  void release_buffer() { input_.release_if_empty(); }

  // Throws input away until the peer closes or the deadline comes.
  Task<> discard_input();

 private:
  Result<bool> try_fill();
  Task<Result<>> fill();
  Result<std::string_view> take_piece();
  Task<Result<std::size_t>> read_into(Body& body);

  Stream stream_;
  InputBuffer input_;
  Head head_;
  ChunkedDecoder chunks_;
  std::uint64_t remaining_ = 0;
  bool body_done_ = true;
};

}  // namespace drover::net
