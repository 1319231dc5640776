#include "net/stream.h"

#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <climits>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

namespace drover::net {
namespace {

constexpr std::size_t tls_record_size = 16384;

Failure peer_closed() { return fail(Cause::closed, "the connection was closed"); }

int clamped(std::size_t size) { return static_cast<int>(std::min<std::size_t>(size, INT_MAX)); }

void set_option(int socket, int level, int name, int value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

// Removes `count` bytes from the front, and the parts that this empties.
void consume(std::span<std::string_view>& parts, std::size_t count) {
  while (!parts.empty() && count >= parts.front().size()) {
    count -= parts.front().size();
    parts = parts.subspan(1);
  }
  if (!parts.empty()) parts.front().remove_prefix(count);
}

}  // namespace

Stream::Stream(Fd socket) : socket_(std::move(socket)), tls_(nullptr, SSL_free) {}

Result<Fd> Stream::start_connecting(const SocketAddress& address) {
  Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return system_failure("socket");
  set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  detect_vanishing(socket.get());
  if (::connect(socket.get(), address.get(), address.size()) != 0 && errno != EINPROGRESS) {
    return system_failure("connect");
  }
  return socket;
}

void Stream::detect_vanishing(int socket) {
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 15);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 3);
}

Task<Result<>> Stream::connected(Instant deadline) {
  while (!socket_.writable) {
    if (now() >= deadline) co_return fail(Cause::timeout, "connect: timed out");
    co_await wait_until(socket_.changed, deadline);
  }
  int code = 0;
  socklen_t size = sizeof code;
  if (socket_.hung_up) ::getsockopt(fd(), SOL_SOCKET, SO_ERROR, &code, &size);
  if (code != 0) co_return system_failure("connect", code);
  co_return {};
}

Result<> Stream::add_tls_layer(const TlsContext& context) {
  decltype(tls_) layer(SSL_new(context.native()), SSL_free);
  BIO* below = tls_ ? BIO_new(BIO_f_ssl()) : BIO_new_socket(fd(), BIO_NOCLOSE);
  if (!layer || below == nullptr) {
    BIO_free(below);
    return fail("TLS: {}", take_tls_error());
  }
  if (tls_) BIO_ctrl(below, BIO_C_SET_SSL, BIO_CLOSE, tls_.release());
  SSL_set_bio(layer.get(), below, below);
  tls_ = std::move(layer);
  return {};
}

Task<Result<>> Stream::start_tls_client(const TlsContext& context, std::string server_name,
                                        Instant deadline) {
  if (auto added = add_tls_layer(context); !added) co_return added;
  SSL_set_connect_state(tls_.get());
  if (SocketAddress::from_numeric({server_name})) {
    X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), server_name.c_str());
  } else if (SSL_set1_host(tls_.get(), server_name.c_str()) != 1 ||
             SSL_set_tlsext_host_name(tls_.get(), server_name.data()) != 1) {
    co_return fail("TLS: server name {:?}: {}", server_name, take_tls_error());
  }
  co_return co_await handshake(deadline);
}

Task<Result<>> Stream::start_tls_server(const TlsContext& context, Instant deadline) {
  if (auto added = add_tls_layer(context); !added) co_return added;
  SSL_set_accept_state(tls_.get());
  co_return co_await handshake(deadline);
}

Task<Result<>> Stream::handshake(Instant deadline) {
  do {
    const auto progress = tls_outcome(SSL_do_handshake(tls_.get()));
    if (!progress) co_return wrap(progress.error(), "TLS handshake");
    if (*progress > 0) {
      socket_.readable = true;  // OpenSSL may have read ahead.
      co_return {};
    }
  } while (co_await wait_until(socket_.changed, deadline));
  co_return fail(Cause::timeout, "TLS handshake: timed out");
}

Result<std::size_t> Stream::tls_outcome(int returned) {
  if (returned > 0) return returned;
  switch (SSL_get_error(tls_.get(), returned)) {
    case SSL_ERROR_WANT_READ:
      socket_.readable = false;
      return 0;
    case SSL_ERROR_WANT_WRITE:
      return 0;
    case SSL_ERROR_ZERO_RETURN:
    case SSL_ERROR_SYSCALL:
      ERR_clear_error();
      return peer_closed();
    default:
      break;
  }
  const bool unverified = ERR_GET_REASON(ERR_peek_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED;
  const std::string reason = take_tls_error();
  if (!unverified) return fail("{}", reason);
  return fail("{}: {}", reason, X509_verify_cert_error_string(SSL_get_verify_result(tls_.get())));
}

Result<std::size_t> Stream::try_read(std::span<char> into) {
  if (tls_) return tls_outcome(SSL_read(tls_.get(), into.data(), clamped(into.size())));
  const ssize_t count = ::recv(fd(), into.data(), into.size(), 0);
  if (count == 0) return peer_closed();
  if (count < 0 && errno != EAGAIN) return system_failure("read");
  // A short read drained the socket, which saves the call that would say so. Only an end of stream
  // that has already been announced can still be behind it.
  if (std::cmp_less(count, into.size())) socket_.readable = socket_.hung_up;
  return std::max<ssize_t>(count, 0);
}

Task<Result<std::size_t>> Stream::read(std::span<char> into) {
  while (true) {
    if (may_have_input()) {
      auto count = try_read(into);
      if (!count || *count > 0) co_return count;
    }
    if (read_timed_out()) co_return fail(Cause::timeout, "read: timed out");
    co_await input();
  }
}

Result<std::size_t> Stream::try_write(std::span<const std::string_view> parts) {
  if (tls_) {
    // Small parts share a record. A retry gathers the same bytes, as OpenSSL requires.
    static thread_local std::string record;
    std::string_view bytes = parts.front();
    if (parts.size() > 1 && bytes.size() < tls_record_size) {
      record.clear();
      for (const auto part : parts) record += part.substr(0, tls_record_size - record.size());
      bytes = record;
    }
    return tls_outcome(SSL_write(tls_.get(), bytes.data(), clamped(bytes.size())));
  }
  ssize_t count = 0;
  if (parts.size() == 1) {
    count = ::send(fd(), parts.front().data(), parts.front().size(), MSG_NOSIGNAL);
  } else {
    std::array<iovec, 40> vectors;  // NOLINT(*-member-init): only those filled are used.
    msghdr message{.msg_iov = vectors.data(), .msg_iovlen = std::min(parts.size(), vectors.size())};
    std::ranges::transform(parts.first(message.msg_iovlen), vectors.begin(), [](auto part) {
      return iovec{const_cast<char*>(part.data()), part.size()};  // NOLINT(*-const-cast)
    });
    count = ::sendmsg(fd(), &message, MSG_NOSIGNAL);
  }
  if (count < 0 && errno != EAGAIN) return system_failure("write");
  return std::max<ssize_t>(count, 0);
}

Result<> Stream::write_some(std::span<std::string_view>& parts) {
  for (consume(parts, 0); !parts.empty();) {
    const auto count = try_write(parts);
    if (!count) return Failure(count.error());
    if (*count == 0) break;
    consume(parts, *count);
  }
  return {};
}

Task<Result<>> Stream::write(std::span<std::string_view> parts, Duration stall) {
  Instant deadline = now() + stall;
  const char* stuck_at = nullptr;
  while (true) {
    if (auto written = write_some(parts); !written || parts.empty()) co_return written;
    if (std::exchange(stuck_at, parts.front().data()) != parts.front().data())
      deadline = now() + stall;
    if (now() >= deadline) {
      co_return fail(Cause::timeout, "write: the peer took nothing for {}", format_duration(stall));
    }
    co_await wait_until(socket_.changed, deadline);
  }
}

Task<Result<>> Stream::write(std::string_view bytes, Duration stall) {
  co_return co_await write(std::span(&bytes, 1), stall);
}

void Stream::finish_writing() {
  if (tls_ && SSL_shutdown(tls_.get()) < 0) ERR_clear_error();
  ::shutdown(fd(), SHUT_WR);
}

Task<> Stream::hung_up() {
  while (!socket_.hung_up) co_await socket_.hang_up.wait();
}

bool Stream::is_quiet() {
  char stray = 0;
  return !socket_.hung_up && (!may_have_input() || try_read({&stray, 1}) == 0U);
}

}  // namespace drover::net
