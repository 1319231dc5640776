#include "routing/prefill_meter.h"

#include <algorithm>

namespace drover::routing {
namespace {

// The rate follows about the last 30 requests.
constexpr double kept_per_request = 0.97;
// A first token takes a step and a round trip however short the prompt. Without this, an engine
// that happened to get short prompts would seem slow.
constexpr double overhead_tokens = 128;
// A prefill that is overdue is not over, and the later it is the less its estimate was worth.
constexpr double least_share_left = 0.1;

double seconds_between(Instant from, Instant to) {
  return std::max(to_seconds(to - from), 0.0);  // Threads read the clock at different moments.
}

}  // namespace

void PrefillMeter::add(std::uint32_t tokens, bool watched, Instant now) {
  if (watched) {
    if (watched_ == 0) progress_at_ = now;
    watched_ += tokens;
    return;
  }
  fluid_ = unwatched_left(own_rate(), now) + tokens;
  fluid_at_ = now;
  unwatched_ += tokens;
}

void PrefillMeter::remove(std::uint32_t tokens, bool watched, bool finished, Instant now) {
  (watched ? watched_ : unwatched_) -= tokens;
  if (!watched || !finished) return;
  fade(kept_per_request);
  evidence_ += {tokens + overhead_tokens, seconds_between(progress_at_, now), 1};
  progress_at_ = now;
}

double PrefillMeter::own_rate() const {
  return evidence_.seconds > 0 ? evidence_.tokens / evidence_.seconds : 0;
}

double PrefillMeter::unwatched_left(double rate, Instant now) const {
  return std::clamp(fluid_ - (rate * seconds_between(fluid_at_, now)), 0.0,
                    static_cast<double>(unwatched_));
}

double PrefillMeter::estimate_backlog(double rate, Instant now) const {
  const auto watched = static_cast<double>(watched_);
  const double done = rate * seconds_between(progress_at_, now);
  return std::max(watched - done, watched * least_share_left) + unwatched_left(rate, now);
}

}  // namespace drover::routing
