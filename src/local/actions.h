#pragma once

#include <cstdint>
#include <string>

#include "base/task.h"
#include "local/launch.h"

// Probes and lifecycle hooks.
namespace drover::local {

// The running container that an action is aimed at.
struct Target {
  const Container* container = nullptr;
  const Launch* launch = nullptr;
  std::string ip;
};

Result<std::uint16_t> resolve_port(const Container& container, const kube::IntOrString& port);

// Kubernetes expands $(VAR) in a probe's command, though only to values written in the spec.
Action action_of(const Probe& probe, const Container& container);

// An error says why it failed, for an Event.
Task<Result<>> perform(const Action& action, const Target& target, Duration timeout);

// Turns a probe's results into a verdict, and says when to probe next.
//
// Until the first success it asks sooner than the period, from 25 ms up to 1 s, so that a pod is
// ready when its server is. Only one failure in each period counts.
class ProbeTally {
 public:
  enum class Verdict : std::uint8_t { undecided, passing, failing };

  ProbeTally(const Probe& probe, bool eager) : probe_(&probe), eager_(eager) {}

  // Whether it counted.
  bool record(bool success, Instant time);

  Verdict verdict() const { return verdict_; }
  Instant next_probe() const { return next_probe_; }

 private:
  const Probe* probe_;
  bool eager_;
  Duration pause_ = 25ms;
  Instant next_counted_;
  Instant next_probe_;
  bool last_success_ = false;
  std::int32_t streak_ = 0;
  Verdict verdict_ = Verdict::undecided;
};

}  // namespace drover::local
