#pragma once

#include <cstdint>

#include "base/clock.h"

namespace drover::routing {

// How much prefill an engine has before it, and how fast it gets through it.
//
// A streamed request is `watched`: its first byte shows when its prefill ended. Another's answer
// comes only after decoding, so its tokens are taken to drain at the rate that watched ones showed.
class PrefillMeter {
 public:
  // Recent work, from which a rate follows.
  struct Evidence {
    double tokens = 0;
    double seconds = 0;
    double requests = 0;

    Evidence& operator+=(const Evidence& more) {
      tokens += more.tokens;
      seconds += more.seconds;
      requests += more.requests;
      return *this;
    }
  };

  void add(std::uint32_t tokens, bool watched, Instant now);

  // `finished` is false for a request that ended without a first token.
  void remove(std::uint32_t tokens, bool watched, bool finished, Instant now);

  // Uncached tokens of the requests that have no first byte yet.
  std::uint64_t pending_tokens() const { return watched_ + unwatched_; }

  // What should be left of them by now, at `rate` tokens a second.
  double backlog(double rate, Instant now) const {
    return pending_tokens() == 0 ? 0 : estimate_backlog(rate, now);
  }

  const Evidence& evidence() const { return evidence_; }

  // Makes old evidence count for less, so that an engine that is avoided gets another chance.
  void fade(double factor) {
    evidence_ = {evidence_.tokens * factor, evidence_.seconds * factor,
                 evidence_.requests * factor};
  }

 private:
  double own_rate() const;  // 0 without evidence.
  double estimate_backlog(double rate, Instant now) const;
  double unwatched_left(double rate, Instant now) const;

  std::uint64_t watched_ = 0;
  std::uint64_t unwatched_ = 0;
  Evidence evidence_;
  Instant progress_at_;  // The last first token, or when the engine was last without watched work.
  double fluid_ = 0;     // What was left of the unwatched tokens at `fluid_at_`.
  Instant fluid_at_;
};

}  // namespace drover::routing
