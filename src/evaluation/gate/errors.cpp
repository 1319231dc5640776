#include "evaluation/gate/errors.h"

#include <cmath>

namespace drover::gate {
namespace {

constexpr Duration recent_span = 30s;
constexpr Duration sample_period = 1s;
// The test is repeated at every report, so it is stricter than the usual 1.96.
constexpr double confidence = 2.5;
constexpr std::int64_t fewest_telling_failures = 3;

// How far the true rate may lie on either side, by Wilson's interval.
struct Margins {
  double below = 0;
  double above = 0;
};

Margins margins_of(const routing::Outcomes& outcomes) {
  if (outcomes.requests == 0) return {};
  const auto count = static_cast<double>(outcomes.requests);
  const double rate = failure_rate(outcomes);
  const double prior = confidence * confidence / count;
  const double middle = (rate + (prior / 2)) / (1 + prior);
  const double half =
      confidence * std::sqrt(((rate * (1 - rate)) + (prior / 4)) / count) / (1 + prior);
  return {rate - (middle - half), middle + half - rate};
}

double increase_in(const Traffic& traffic) {
  return failure_rate(traffic.candidate) - failure_rate(traffic.baseline);
}

routing::Outcomes since(const routing::Outcomes& before, const routing::Outcomes& now) {
  return {now.requests - before.requests, now.failed - before.failed};
}

bool is_possible(const routing::Outcomes& outcomes) {
  return outcomes.failed >= 0 && outcomes.requests >= outcomes.failed;
}

}  // namespace

double failure_rate(const routing::Outcomes& outcomes) {
  return outcomes.requests == 0
             ? 0
             : static_cast<double>(outcomes.failed) / static_cast<double>(outcomes.requests);
}

// Newcombe's bound on the difference of two rates.
bool is_surely_worse(const Traffic& traffic, double allowed_increase) {
  const double doubt =
      std::hypot(margins_of(traffic.candidate).below, margins_of(traffic.baseline).above);
  return traffic.candidate.failed >= fewest_telling_failures &&
         increase_in(traffic) - doubt > allowed_increase;
}

bool is_no_worse(const Traffic& traffic, double allowed_increase) {
  return increase_in(traffic) <= allowed_increase;
}

Traffic RecentTraffic::update(const Traffic& total, Instant now) {
  if (!samples_.empty() && !(is_possible(since(samples_.back().total.candidate, total.candidate)) &&
                             is_possible(since(samples_.back().total.baseline, total.baseline)))) {
    samples_.clear();
  }
  while (samples_.size() > 1 && samples_[1].time + recent_span <= now) samples_.pop_front();
  if (samples_.empty() || samples_.back().time + sample_period <= now)
    samples_.push_back({now, total});
  const Traffic& first = samples_.front().total;
  return {since(first.candidate, total.candidate), since(first.baseline, total.baseline)};
}

}  // namespace drover::gate
