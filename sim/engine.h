#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/clock.h"
#include "sim/histogram.h"
#include "sim/kv_cache.h"

namespace drover::sim {

struct EngineOptions {
  std::size_t block_size = 16;  // In tokens.
  std::size_t kv_blocks = 32768;
  std::size_t max_batch = 256;
  std::size_t max_loras = 1;  // Distinct adapters in the batch.
  double prefill_rate = 0;    // Tokens a second for the whole batch; 0 takes no time.
  Duration decode_time{};     // Between the tokens of a sequence that runs alone.
  Duration decode_growth{};   // Added to that for each other sequence in the batch.
};

// One answer to one prompt. Its owner fills in the first group of fields and reads the second.
struct Sequence : IntrusiveHook {
  enum class State : std::uint8_t { unseen, waiting, prefilling, decoding, finished, aborted };

  bool ended() const { return state == State::finished || state == State::aborted; }

  std::size_t prompt_tokens = 0;
  std::size_t output_tokens = 0;  // 0 for an embedding.
  bool stops_by_itself = false;   // Rather than at the request's limit.
  std::vector<BlockHash> blocks;
  std::string adapter;
  bool prefilled_elsewhere = false;            // So its prompt takes no time.
  std::function<void()> on_progress;           // Must not call the engine.
  std::function<void(std::size_t)> on_stored;  // Likewise. Its blocks from there on are new.

  State state = State::unseen;
  std::size_t cached_tokens = 0;
  std::size_t generated = 0;

 private:
  friend class Engine;
  KvCache::Hold hold_;
  Instant arrived_;
  Instant admitted_;
  Instant first_token_;
  std::multimap<Instant, Sequence*>::iterator next_token_;
};

// What /metrics reports, with vLLM's buckets.
struct EngineTotals {
  std::uint64_t prompt_tokens = 0;
  std::uint64_t cached_tokens = 0;
  std::uint64_t generated_tokens = 0;
  std::uint64_t stopped = 0;
  std::uint64_t cut_at_length = 0;
  std::uint64_t aborted = 0;

  Histogram prompt_size{1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5};
  Histogram computed_size = prompt_size;
  Histogram output_size = prompt_size;
  Histogram step_size{1, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384};
  Histogram first_token{.001, .005, .01, .02, .04, .06, .08, .1, .25, .5,  .75,
                        1,    2.5,  5,   7.5, 10,  20,  40,  80, 160, 640, 2560};
  Histogram between_tokens{.01, .025, .05, .075, .1,  .15, .2, .3, .4, .5,
                           .75, 1,    2.5, 5,    7.5, 10,  20, 40, 80};
  Histogram per_token = between_tokens;
  Histogram end_to_end{.3, .5, .8, 1,  1.5, 2,   2.5, 5,   10,   15,  20,
                       30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680};
  Histogram queue = end_to_end;
  Histogram inference = end_to_end;
  Histogram prefill = end_to_end;
  Histogram decode = end_to_end;
};

// A model of vLLM's scheduler that reads no clock and waits for nothing: the caller says what time
// it is. Sequences are admitted in order of arrival, once the prompt before them is computed and
// there is a place in the batch and room for all of their tokens. Prefill yields the first token.
//
// The queue links sequences that their requests own, so its limit is that of open requests.
class Engine {
 public:
  explicit Engine(const EngineOptions& options) : options_(options), cache_(options.kv_blocks) {}

  // The sequence must fit an empty cache, and stay where it is until it has ended.
  void add(Sequence& sequence, Instant now);

  // Does nothing to one that has ended.
  void abort(Sequence& sequence, Instant now);
  void abort_all(Instant now);

  void advance(Instant now);
  Instant next_event() const;

  // While paused, time does not pass for any sequence.
  void pause(Instant now);
  void resume(Instant now);

  void clear_prefix_cache() { cache_.clear(); }
  void observe_cache(KvCache::Observer observer) { cache_.observe(std::move(observer)); }

  std::size_t running() const { return next_tokens_.size(); }
  std::size_t waiting() const { return waiting_count_; }
  double kv_usage() const { return cache_.usage(); }
  const std::map<std::string, std::size_t>& running_adapters() const { return adapters_; }
  const EngineTotals& totals() const { return totals_; }

 private:
  void admit_next(Instant now);
  void end_prefill(Sequence& sequence, Instant now);
  void generate(Sequence& sequence, Instant now);
  void leave_batch(Sequence& sequence);
  void record_finished(const Sequence& sequence, Instant now);

  EngineOptions options_;
  KvCache cache_;
  IntrusiveList<Sequence> waiting_;
  std::size_t waiting_count_ = 0;
  std::multimap<Instant, Sequence*> next_tokens_;  // The batch.
  std::map<std::string, std::size_t> adapters_;    // How many of the batch use each.
  bool prefilling_ = false;
  Instant paused_since_ = never;
  EngineTotals totals_;
};

}  // namespace drover::sim
