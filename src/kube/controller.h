#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/async.h"
#include "kube/api_error.h"
#include "kube/store.h"
#include "kube/work_queue.h"

namespace drover::kube {

// When a key needs its next pass. A change always brings one, and so does an error, after a
// backoff.
struct Next {
  static Next on_change() { return {}; }
  static Next after(Duration delay) { return {.delay = delay}; }
  // For a failure that no retry can fix. It is logged and counted.
  static Next give_up(std::string why) { return {.failure = std::move(why)}; }

  std::optional<Duration> delay;
  std::string failure;
};

struct ControllerOptions {
  std::size_t workers = 8;
  Duration slow_pass = 30s;    // The watchdog then names the key.
  Duration stuck_pass = 5min;  // It then cancels the pass, which counts as a failure.
  Duration resync = 10h;       // How often every object gets a pass regardless.
};

// Calls a reconciler for the keys of one kind. It alone decides when to try again.
class Controller {
 public:
  using Reconcile = std::move_only_function<Task<ApiResult<Next>>(Key)>;
  using Mapper = std::function<std::vector<Key>(const AnyObject&)>;
  struct Counts {
    std::uint64_t passes = 0;
    std::uint64_t failures = 0;
    std::uint64_t slow = 0;
  };

  Controller(std::string name, Cache& primary, ControllerOptions options = {});

  // A change in `source` wakes the keys that `mapper` gives for the old and the new object.
  void watch(Cache& source, Mapper mapper);
  // A change in `source` wakes the object's controller, if that is an `owner`.
  void watch_children(Cache& source, Resource owner);
  void set_reconciler(Reconcile reconcile) { reconcile_ = std::move(reconcile); }

  // For causes outside Kubernetes, such as an engine that went away.
  void wake(const Key& key) { queue_.add(key); }
  void wake_all();

  // Runs until cancelled, which abandons the passes under way. It can run only once.
  Task<> run();

  const std::string& name() const { return name_; }
  const Counts& counts() const { return counts_; }
  std::size_t waiting() const { return queue_.waiting(); }

 private:
  Task<> work();
  Task<> pass(const Key& key, ApiResult<Next>& outcome);
  Task<> watchdog(const Key& key);
  void schedule(const Key& key, const ApiResult<Next>& outcome);

  std::string name_;
  Cache* primary_;
  ControllerOptions options_;
  Reconcile reconcile_;
  WorkQueue queue_;
  std::vector<Subscription> subscriptions_;
  Counts counts_;
};

}  // namespace drover::kube
