#include "discovery/kv_stream.h"

#include <span>
#include <utility>

#include "base/log.h"
#include "discovery/kv_socket.h"

namespace drover::discovery {
namespace {

constexpr std::size_t changes_per_hold = 256;  // Of the Balancer's lock.
constexpr std::size_t delivery_overhead = 256;

// vLLM sends its 10,000 batches at once, and drops those that find no room.
constexpr int replay_queue = 16384;

}  // namespace

KvStream::KvStream(std::shared_ptr<routing::Endpoint> endpoint, Options options,
                   routing::Balancer& balancer, KvCounts& counts)
    : endpoint_(std::move(endpoint)),
      options_(std::move(options)),
      balancer_(&balancer),
      counts_(&counts) {}

KvStream::~KvStream() { disconnect(); }

void KvStream::connect() {
  if (connected()) return;
  start_over(false);
  task_.spawn(run());
}

void KvStream::disconnect() {
  if (!connected()) return;
  task_.cancel();
  inbox_.clear();
  inbox_used_ = 0;
  next_ = 0;
  ledger_ = KvLedger();
  replace_index(nullptr);
}

void KvStream::deliver(std::uint64_t sequence, Result<KvBatch> batch, std::size_t bytes) {
  connect();
  bytes += delivery_overhead;
  // The oldest go, so that the gap shows even if nothing more comes.
  while (!inbox_.empty() && inbox_used_ + bytes > inbox_bytes) {
    inbox_used_ -= inbox_.front().bytes;
    inbox_.pop_front();
    ++counts_->overflowed;
  }
  inbox_used_ += bytes;
  inbox_.emplace_back(sequence, std::move(batch), bytes);
  delivered_.notify_all();
}

Task<> KvStream::run() {
  co_await replay();
  // A replay can run ahead of what is delivered, so only a step back from this shows a restart.
  std::optional<std::uint64_t> last_delivered;
  while (true) {
    update_live();
    while (inbox_.empty()) co_await delivered_.wait();
    const Delivery delivery = std::move(inbox_.front());
    inbox_.pop_front();
    inbox_used_ -= delivery.bytes;

    if (last_delivered && delivery.sequence <= *last_delivered) {
      ++counts_->restarts;
      next_ = 0;
      start_over(false);
    }
    last_delivered = delivery.sequence;
    if (delivery.sequence > next_) {
      const std::uint64_t lost_before = losses_;
      co_await replay();
      if (delivery.sequence <= next_ && losses_ == lost_before) ++counts_->gaps_replayed;
    }
    apply(delivery.sequence, delivery.batch);
    co_await Yield();
  }
}

Task<> KvStream::replay() {
  if (options_.replay_address.empty()) co_return;
  const Result<> done = co_await with_timeout(replay_limit, read_replay());
  if (!done) complain("cannot replay KV events", done.error());
  if (done && next_ == 0) start_over(true);  // It has never published anything.
}

// A socket for each replay, so that none can read what is left of another.
Task<Result<>> KvStream::read_replay() {
  const auto opened = ZmqSocket::open(ZmqSocket::Kind::dealer, replay_queue);
  if (!opened) co_return Failure(opened.error());
  ZmqSocket& socket = **opened;
  if (auto dialled = socket.connect(options_.replay_address); !dialled) co_return dialled;
  socket.send({"", sequence_frame(next_)});
  while (true) {
    const auto reply = co_await with_deadline(now() + replay_silence, socket.receive());
    if (!reply) co_return fail(Cause::timeout, "no answer from {}", options_.replay_address);
    // An empty frame, the topic (which older engines leave out), the number and the payload.
    const std::vector<std::string>& frames = reply->frames;
    const auto sequence = frames.size() < 3 ? std::nullopt : read_sequence(frames.end()[-2]);
    if (!sequence) co_return fail(Cause::malformed, "a reply has no sequence number");
    if (frames.back().empty()) co_return {};
    if (*sequence >= next_) apply(*sequence, decode_kv_batch(frames.back()));
  }
}

void KvStream::apply(std::uint64_t sequence, const Result<KvBatch>& batch) {
  if (sequence < next_) return;
  if (sequence == 0) start_over(true);
  if (!batch) {
    ++counts_->malformed;
    complain("cannot read a batch of KV events", batch.error());
  }
  if (sequence > next_ || !batch) {
    if (next_ > 0) ++counts_->gaps_lost;  // Otherwise we have merely come late.
    ++losses_;
    start_over(false);
  }
  next_ = sequence + 1;
  if (!batch) return;
  for (const KvEvent& event : batch->events) apply_event(event);
  flush();
}

void KvStream::apply_event(const KvEvent& event) {
  ++counts_->events.at(std::to_underlying(event.kind));
  if (event.kind == KvEvent::Kind::cleared) {
    start_over(true);
  } else if (event.kind != KvEvent::Kind::unknown) {
    const KvLedger::Outcome outcome = event.kind == KvEvent::Kind::stored
                                          ? ledger_.store(event, changes_)
                                          : ledger_.remove(event, changes_);
    ++counts_->outcomes.at(std::to_underlying(outcome));
  }
}

void KvStream::flush() {
  for (std::span rest(changes_); !rest.empty();) {
    const std::span part = rest.first(std::min(rest.size(), changes_per_hold));
    balancer_->with_state(*endpoint_, [&](routing::EndpointState& state) {
      state.kv->apply(part, ledger_.block_size());
    });
    rest = rest.subspan(part.size());
  }
  changes_.clear();
}

void KvStream::start_over(bool from_empty) {
  ledger_ = KvLedger(from_empty);
  changes_.clear();
  replace_index(std::make_unique<routing::KvIndex>(options_.expectation_ttl));
}

// The old one is freed outside the lock.
void KvStream::replace_index(std::unique_ptr<routing::KvIndex> index) {
  balancer_->with_state(*endpoint_, [&](routing::EndpointState& state) { state.kv.swap(index); });
  live_ = false;
}

void KvStream::update_live() {
  if (std::exchange(live_, ledger_.complete()) == ledger_.complete()) return;
  balancer_->with_state(*endpoint_,
                        [&](routing::EndpointState& state) { state.kv->set_live(live_); });
}

void KvStream::complain(std::string_view problem, const Error& error) {
  log::write(std::exchange(complained_, true) ? log::Level::debug : log::Level::warn, problem,
             {{"endpoint", endpoint_->address()}, {"error", error.message}});
}

}  // namespace drover::discovery
