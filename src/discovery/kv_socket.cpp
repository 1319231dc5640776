#include "discovery/kv_socket.h"

#include <fcntl.h>
#include <zmq.h>

#include <array>
#include <cstring>

#include <boost/endian/conversion.hpp>

#include "base/async.h"

namespace drover::discovery {
namespace {

Failure zmq_failure(std::string_view what) {
  return fail("{}: {}", what, zmq_strerror(zmq_errno()));
}

template <class T>
void set_option(void* socket, int option, T value) {
  zmq_setsockopt(socket, option, &value, sizeof value);
}

// Shared by the thread's sockets. Ending it takes no time, since none of them lingers.
std::shared_ptr<void> zmq_context() {
  static thread_local std::weak_ptr<void> current;
  if (auto context = current.lock()) return context;
  void* made = zmq_ctx_new();
  if (made == nullptr) return nullptr;
  zmq_ctx_set(made, ZMQ_MAX_SOCKETS, zmq_ctx_get(made, ZMQ_SOCKET_LIMIT));
  std::shared_ptr<void> context(made, zmq_ctx_term);
  current = context;
  return context;
}

}  // namespace

Result<std::unique_ptr<ZmqSocket>> ZmqSocket::open(Kind kind, int queue) {
  constexpr std::array types{ZMQ_SUB, ZMQ_XPUB, ZMQ_DEALER, ZMQ_ROUTER, ZMQ_PAIR};
  std::shared_ptr<void> context = zmq_context();
  void* handle = context ? zmq_socket(context.get(), types.at(std::to_underlying(kind))) : nullptr;
  if (handle == nullptr) return zmq_failure("cannot open a ZeroMQ socket");
  set_option(handle, ZMQ_LINGER, 0);
  set_option(handle, ZMQ_RCVHWM, queue);
  set_option(handle, ZMQ_SNDHWM, queue);
  set_option(handle, ZMQ_MAXMSGSIZE, largest_frame);
  set_option(handle, ZMQ_RECONNECT_IVL_MAX, 5000);
  // A subscriber sends nothing, so it would never learn that its peer's machine is gone.
  set_option(handle, ZMQ_TCP_KEEPALIVE, 1);
  set_option(handle, ZMQ_TCP_KEEPALIVE_IDLE, 15);
  set_option(handle, ZMQ_TCP_KEEPALIVE_INTVL, 5);
  set_option(handle, ZMQ_TCP_KEEPALIVE_CNT, 3);
  if (kind == Kind::publisher) set_option(handle, ZMQ_XPUB_VERBOSER, 1);

  int descriptor = -1;
  std::size_t size = sizeof descriptor;
  zmq_getsockopt(handle, ZMQ_FD, &descriptor, &size);
  Fd signal(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0));  // libzmq closes its own.
  if (!signal) {
    const Failure failure = system_failure("cannot open a ZeroMQ socket");
    zmq_close(handle);
    return failure;
  }
  return std::unique_ptr<ZmqSocket>(new ZmqSocket(std::move(context), handle, std::move(signal)));
}

ZmqSocket::ZmqSocket(std::shared_ptr<void> context, void* handle, Fd signal)
    : context_(std::move(context)), handle_(handle), signal_(std::move(signal)) {}

ZmqSocket::~ZmqSocket() {
  // libzmq's thread would block for ever on a report that has no reader.
  if (changes_) zmq_socket_monitor(handle_, nullptr, 0);
  zmq_close(handle_);
}

void ZmqSocket::subscribe(std::string_view prefix) {
  zmq_setsockopt(handle_, ZMQ_SUBSCRIBE, prefix.data(), prefix.size());
}

Result<> ZmqSocket::watch() {
  static thread_local std::uint64_t watches = 0;
  const std::string address = fmt::format("inproc://changes-{}", ++watches);
  auto reader = open(Kind::pair, 0);
  if (!reader) return Failure(reader.error());
  changes_ = std::move(*reader);
  if (zmq_socket_monitor(handle_, address.c_str(),
                         ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED) != 0) {
    return zmq_failure("cannot watch a ZeroMQ socket");
  }
  return changes_->connect(address);
}

void ZmqSocket::allow_ipv6_for(std::string_view address) {
  if (address.contains('[')) set_option(handle_, ZMQ_IPV6, 1);
}

Result<std::string> ZmqSocket::bind(const std::string& address) {
  allow_ipv6_for(address);
  if (zmq_bind(handle_, address.c_str()) != 0) return zmq_failure("cannot bind " + address);
  std::array<char, 256> bound{};
  std::size_t size = bound.size();
  zmq_getsockopt(handle_, ZMQ_LAST_ENDPOINT, bound.data(), &size);
  return std::string(bound.data());
}

Result<> ZmqSocket::connect(const std::string& address) {
  allow_ipv6_for(address);
  if (zmq_connect(handle_, address.c_str()) != 0) return zmq_failure("cannot dial " + address);
  return {};
}

void ZmqSocket::send(std::initializer_list<std::string_view> frames) {
  std::size_t left = frames.size();
  for (const std::string_view frame : frames) {
    const int flags = ZMQ_DONTWAIT | (--left > 0 ? ZMQ_SNDMORE : 0);
    if (zmq_send(handle_, frame.data(), frame.size(), flags) < 0) break;
  }
  signal_.changed.notify_all();  // Sending may have used up the signal that a receiver waits for.
}

std::optional<ZmqSocket::Message> ZmqSocket::try_receive() {
  Message message;
  zmq_msg_t frame;
  zmq_msg_init(&frame);
  for (bool more = true; more;) {
    if (zmq_msg_recv(&frame, handle_, ZMQ_DONTWAIT) < 0) {
      more = zmq_errno() == EINTR;
      continue;
    }
    more = zmq_msg_more(&frame) != 0;
    if (message.frames.empty()) message.connection = zmq_msg_get(&frame, ZMQ_SRCFD);
    if (message.frames.size() == most_frames) continue;
    message.frames.emplace_back(static_cast<const char*>(zmq_msg_data(&frame)),
                                zmq_msg_size(&frame));
  }
  zmq_msg_close(&frame);
  if (message.frames.empty()) return std::nullopt;
  signal_.changed.notify_all();  // More may wait, and no signal would tell another receiver.
  return message;
}

Task<ZmqSocket::Message> ZmqSocket::receive() {
  co_await Yield();  // A flood must not starve the loop.
  while (true) {
    if (auto message = try_receive()) co_return std::move(*message);
    co_await signal_.changed.wait();
  }
}

Task<ZmqSocket::Change> ZmqSocket::next_change() {
  const Message report = co_await changes_->receive();
  const std::string& frame = report.frames.front();
  std::uint16_t event = 0;
  int value = 0;
  ensure(frame.size() == sizeof event + sizeof value, "libzmq reports an event and a value");
  std::memcpy(&event, frame.data(), sizeof event);
  std::memcpy(&value, frame.data() + sizeof event, sizeof value);
  co_return Change{event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED, value};
}

std::string sequence_frame(std::uint64_t sequence) {
  std::string frame(sizeof sequence, '\0');
  boost::endian::store_big_u64(reinterpret_cast<unsigned char*>(frame.data()), sequence);
  return frame;
}

std::optional<std::uint64_t> read_sequence(std::string_view frame) {
  if (frame.size() != sizeof(std::uint64_t)) return std::nullopt;
  return boost::endian::load_big_u64(reinterpret_cast<const unsigned char*>(frame.data()));
}

}  // namespace drover::discovery
