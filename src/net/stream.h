#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/async.h"
#include "base/error.h"
#include "base/loop.h"
#include "net/address.h"
#include "net/tls.h"

struct ssl_st;

namespace drover::net {

// A TCP connection, with or without TLS. It holds no buffer, and asks the kernel for data only
// after being told that there is some. One task may read while another writes.
class Stream {
 public:
  // The socket must be non-blocking.
  explicit Stream(Fd socket);

  static Result<Fd> start_connecting(const SocketAddress& address);
  Task<Result<>> connected(Instant deadline);

  // A machine that vanishes sends no reset. This notices within 30 s, however slow the answer.
  static void detect_vanishing(int socket);

  // On a stream that already has TLS this adds a second layer, as a tunnel through a proxy needs.
  Task<Result<>> start_tls_client(const TlsContext& context, std::string server_name,
                                  Instant deadline);
  Task<Result<>> start_tls_server(const TlsContext& context, Instant deadline);

  // Reads time out at this instant. It may be moved while one waits.
  void set_read_deadline(Instant deadline) {
    read_deadline_ = deadline;
    read_alarm_.set(deadline);
  }
  bool read_timed_out() const { return now() >= read_deadline_; }

  // At least one byte. The end of the stream is an error of cause `closed`.
  Task<Result<std::size_t>> read(std::span<char> into);

  // Resumes when a read is worth trying. If it is already, the loop's other tasks go first, so that
  // a peer that always has more to say cannot keep them waiting.
  class Input : public std::suspend_always {
   public:
    explicit Input(Stream& stream) : stream_(&stream) {}
    void await_suspend(std::coroutine_handle<> coroutine) {
      waiter_.coroutine = coroutine;
      if (stream_->may_have_input() || stream_->read_timed_out()) {
        Loop::current().schedule(waiter_);
      } else {
        stream_->socket_.changed.enlist(waiter_);
      }
    }

   private:
    Stream* stream_;
    Waiter waiter_;
  };

  // The parts of `read`, for callers that get a buffer only once there is something to put in it.
  [[nodiscard]] Input input() { return Input(*this); }
  bool may_have_input() const { return socket_.readable; }
  Result<std::size_t> try_read(std::span<char> into);  // 0 if nothing has come.

  // Writes what the kernel takes at once, and leaves the rest in `parts`.
  Result<> write_some(std::span<std::string_view>& parts);

  // Writes all the parts, consuming the views. Fails if the peer takes nothing for `stall`.
  Task<Result<>> write(std::span<std::string_view> parts, Duration stall);
  Task<Result<>> write(std::string_view bytes, Duration stall);

  // Tells the peer that nothing more will be written.
  void finish_writing();

  // Returns once the peer has closed or reset its side. Reads nothing.
  Task<> hung_up();

  // Whether it is open with nothing unread, as an idle connection should be.
  bool is_quiet();

  // Notified by the kernel's news. A task that reads and writes alone can wait for just this.
  Event& changed() { return socket_.changed; }

  int fd() const { return socket_.fd(); }

 private:
  Result<> add_tls_layer(const TlsContext& context);
  Task<Result<>> handshake(Instant deadline);
  Result<std::size_t> tls_outcome(int returned);
  Result<std::size_t> try_write(std::span<const std::string_view> parts);

  Pollable socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  Instant read_deadline_ = never;
  Alarm read_alarm_{socket_.changed};
};

}  // namespace drover::net
