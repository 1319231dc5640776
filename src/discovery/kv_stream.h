#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "base/async.h"
#include "discovery/kv_ledger.h"
#include "routing/balancer.h"

namespace drover::discovery {

struct KvCounts {
  std::array<std::uint64_t, 4> events{};    // By KvEvent::Kind.
  std::array<std::uint64_t, 6> outcomes{};  // By KvLedger::Outcome.
  std::uint64_t malformed = 0;              // This and the next two are whole messages.
  std::uint64_t unknown_endpoint = 0;
  std::uint64_t overflowed = 0;
  std::uint64_t gaps_replayed = 0;
  std::uint64_t gaps_lost = 0;
  std::uint64_t restarts = 0;
};

// Puts one endpoint's batches in order, asks for those that are missing, and keeps its `state.kv`.
// Whenever a removal may have been missed the index is emptied, so it never claims too much.
class KvStream {
 public:
  static constexpr std::size_t inbox_bytes = 32U << 20U;
  static constexpr Duration replay_silence = 2s;
  static constexpr Duration replay_limit = 30s;

  struct Options {
    std::string replay_address;  // Empty for no replay.
    Duration expectation_ttl{};
  };

  KvStream(std::shared_ptr<routing::Endpoint> endpoint, Options options,
           routing::Balancer& balancer, KvCounts& counts);
  KvStream(const KvStream&) = delete;
  KvStream& operator=(const KvStream&) = delete;
  ~KvStream();

  void connect();
  void disconnect();  // The engine may restart unseen, so everything is forgotten.

  // `bytes` is the payload's size. A batch that could not be decoded counts as missed.
  void deliver(std::uint64_t sequence, Result<KvBatch> batch, std::size_t bytes);

  // A warning the first time, and later a line for debugging.
  void complain(std::string_view problem, const Error& error);

  const routing::Endpoint& endpoint() const { return *endpoint_; }
  bool connected() const { return !task_.empty(); }
  bool live() const { return live_; }
  std::size_t blocks() const { return ledger_.size(); }

 private:
  struct Delivery {
    std::uint64_t sequence = 0;
    Result<KvBatch> batch;
    std::size_t bytes = 0;
  };

  Task<> run();
  Task<> replay();
  Task<Result<>> read_replay();
  void apply(std::uint64_t sequence, const Result<KvBatch>& batch);
  void apply_event(const KvEvent& event);
  void flush();
  void start_over(bool from_empty);
  void replace_index(std::unique_ptr<routing::KvIndex> index);
  void update_live();

  std::shared_ptr<routing::Endpoint> endpoint_;
  Options options_;
  routing::Balancer* balancer_;
  KvCounts* counts_;
  KvLedger ledger_;
  KvLedger::Changes changes_;
  bool live_ = false;
  bool complained_ = false;
  std::uint64_t next_ = 0;  // The sequence number that is due.
  std::uint64_t losses_ = 0;
  std::deque<Delivery> inbox_;
  std::size_t inbox_used_ = 0;
  Event delivered_;
  TaskGroup task_;
};

}  // namespace drover::discovery
