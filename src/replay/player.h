#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/async.h"
#include "replay/outcome.h"
#include "replay/target.h"
#include "replay/trace.h"

namespace drover::replay {

struct PlayOptions {
  std::string model;
  bool chat = true;  // Or completions.
  bool ignore_eos = false;
  std::size_t max_open = 4096;
};

struct Progress {
  std::size_t total = 0;
  std::size_t sent = 0;
  std::size_t ended = 0;
  std::size_t failed = 0;
  Duration elapsed{};
  Duration until_last_send{};
};

// Sends each request when the trace says, whatever became of the others, to the targets in turn.
class Player {
 public:
  Player(const Trace& trace, std::span<Target> targets, PlayOptions options);

  // Returns once every request has ended. Cancelling it closes those that are open.
  Task<> play();

  Progress progress() const;

  // Of the requests sent so far, in the trace's order.
  std::span<const Outcome> outcomes() const { return outcomes_; }

 private:
  Task<> play_one(std::size_t index);
  std::string body_of(const TraceRequest& request) const;

  const Trace& trace_;
  std::span<Target> targets_;
  PlayOptions options_;
  std::string body_start_;
  Instant start_;
  std::vector<Outcome> outcomes_;  // Never moves, since open requests write to it.
  std::size_t ended_ = 0;
  std::size_t failed_ = 0;
  Event one_ended_;
};

}  // namespace drover::replay
