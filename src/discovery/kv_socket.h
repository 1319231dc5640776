#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/loop.h"
#include "base/task.h"

namespace drover::discovery {

// A ZeroMQ socket on the calling thread's Loop. libzmq's threads run only while one exists.
class ZmqSocket {
 public:
  enum class Kind : std::uint8_t { subscriber, publisher, dealer, router, pair };

  static constexpr std::int64_t largest_frame = 8U << 20U;  // A larger one ends its connection.
  static constexpr std::size_t most_frames = 8;             // Those after them are skipped.

  struct Message {
    std::vector<std::string> frames;
    int connection = -1;
  };

  struct Change {
    bool connected = false;
    int connection = -1;  // Known only when it ends.
  };

  // `queue` is how many messages may wait in each direction, for each peer; 0 sets no limit.
  static Result<std::unique_ptr<ZmqSocket>> open(Kind kind, int queue);
  ZmqSocket(const ZmqSocket&) = delete;
  ZmqSocket& operator=(const ZmqSocket&) = delete;
  ~ZmqSocket();

  void subscribe(std::string_view prefix);

  // Has `next_change` report connections. Call it before `bind` or `connect`.
  Result<> watch();

  Result<std::string> bind(const std::string& address);  // Gives the address with its real port.
  Result<> connect(const std::string& address);          // Tries until it succeeds.

  // Never waits: what finds no room is dropped.
  void send(std::initializer_list<std::string_view> frames);

  // A publisher receives its subscriptions: a byte that is 1, or 0 at their end, and the prefix.
  std::optional<Message> try_receive();
  Task<Message> receive();
  Task<Change> next_change();

 private:
  ZmqSocket(std::shared_ptr<void> context, void* handle, Fd signal);
  void allow_ipv6_for(std::string_view address);

  std::shared_ptr<void> context_;
  void* handle_;
  Pollable signal_;
  std::unique_ptr<ZmqSocket> changes_;
};

// Sequence numbers travel as eight bytes, the highest first.
std::string sequence_frame(std::uint64_t sequence);
std::optional<std::uint64_t> read_sequence(std::string_view frame);

}  // namespace drover::discovery
