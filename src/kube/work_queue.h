#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "base/backoff.h"
#include "base/loop.h"
#include "base/task.h"
#include "kube/meta.h"

namespace drover::kube {

// Keys that need a pass, oldest first. A key waits once, so the queue is no longer than there are
// objects, and only one worker has it at a time.
class WorkQueue {
 public:
  // Added during its pass, a key gets one more afterwards.
  void add(const Key& key);

  // Of two delays the earlier wins, and any pass that starts sooner ends the wait.
  void add_after(const Key& key, Duration delay);

  // Adds it after 5 ms, doubling with each failure to 1000 s. Returns the delay.
  Duration retry(const Key& key);
  void forget_failures(const Key& key) { failures_.erase(key); }

  // Each key that is taken must be given back with `done`.
  Task<Key> take();
  void done(const Key& key);

  std::size_t waiting() const { return queued_.size(); }

 private:
  void promote_due();
  void cancel_delay(const Key& key);

  std::deque<Key> ready_;
  std::set<Key> queued_;  // Those that are ready, and those that will be after their pass.
  std::set<Key> active_;
  std::map<Key, Instant> due_;
  std::set<std::pair<Instant, Key>> timeline_;
  std::map<Key, Backoff> failures_;
  Event changed_;
  Alarm alarm_{changed_};
};

}  // namespace drover::kube
