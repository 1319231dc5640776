#include "kube/work_queue.h"

namespace drover::kube {

void WorkQueue::add(const Key& key) {
  if (!queued_.insert(key).second || active_.contains(key)) return;
  ready_.push_back(key);
  changed_.notify_all();
}

void WorkQueue::add_after(const Key& key, Duration delay) {
  const Instant due = now() + std::min(delay, never - now());
  if (const auto known = due_.find(key); known != due_.end() && known->second <= due) return;
  cancel_delay(key);
  due_.emplace(key, due);
  timeline_.emplace(due, key);
  alarm_.set(timeline_.begin()->first);
}

Duration WorkQueue::retry(const Key& key) {
  const Duration delay = failures_.try_emplace(key, 5ms, 1000s).first->second.next();
  add_after(key, delay);
  return delay;
}

Task<Key> WorkQueue::take() {
  for (promote_due(); ready_.empty(); promote_due()) co_await changed_.wait();
  Key key = std::move(ready_.front());
  ready_.pop_front();
  active_.insert(queued_.extract(key));
  cancel_delay(key);
  co_return key;
}

void WorkQueue::done(const Key& key) {
  active_.erase(key);
  if (queued_.erase(key) > 0) add(key);
}

void WorkQueue::promote_due() {
  while (!timeline_.empty() && timeline_.begin()->first <= now()) {
    const Key key = timeline_.begin()->second;
    cancel_delay(key);
    add(key);
  }
  alarm_.set(timeline_.empty() ? never : timeline_.begin()->first);
}

void WorkQueue::cancel_delay(const Key& key) {
  if (const auto entry = due_.extract(key)) timeline_.erase({entry.mapped(), key});
}

}  // namespace drover::kube
