#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "base/async.h"
#include "discovery/kv_socket.h"
#include "sim/options.h"

namespace drover::sim {

// Publishes what one engine does to its cache, as vLLM does: a batch for each turn of the loop.
class KvPublisher {
 public:
  KvPublisher(const Options& options, const net::HostPort& endpoint);

  Result<> open(std::size_t index);
  const std::string& address() const { return address_; }
  const std::string& replay_address() const { return replay_address_; }
  std::size_t subscribers() const { return subscribers_; }

  KvCache::Observer observer();
  void stored(const Sequence& sequence, std::size_t first_block, std::string_view prompt,
              std::string_view salt);

 private:
  class Packer;

  Packer add_event(std::string_view type, std::size_t fields);
  Task<> send_batches();
  Task<> count_subscribers();
  Task<> serve_replays();

  const Options& options_;
  std::string host_;
  std::string topic_;
  std::string address_;
  std::string replay_address_;
  std::unique_ptr<discovery::ZmqSocket> socket_;
  std::unique_ptr<discovery::ZmqSocket> replay_socket_;
  std::size_t subscribers_ = 0;

  std::string events_;  // Packed, and not yet sent.
  std::size_t event_count_ = 0;
  Event added_;
  std::uint64_t sent_ = 0;
  std::deque<std::string> history_;  // The latest batches.
  TaskGroup tasks_;
};

}  // namespace drover::sim
