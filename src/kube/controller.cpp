#include "kube/controller.h"

#include "base/log.h"
#include "base/text.h"

namespace drover::kube {

Controller::Controller(std::string name, Cache& primary, ControllerOptions options)
    : name_(std::move(name)), primary_(&primary), options_(options) {
  watch(primary, [](const AnyObject& object) { return std::vector{key_of(*object.metadata)}; });
}

void Controller::watch(Cache& source, Mapper mapper) {
  subscriptions_.push_back(source.subscribe(
      [this, mapper = std::move(mapper)](const AnyObject& before, const AnyObject& after) {
        for (const AnyObject* object : {&before, &after}) {
          if (!*object) continue;
          for (const Key& key : mapper(*object)) queue_.add(key);
        }
      }));
}

void Controller::watch_children(Cache& source, Resource owner) {
  watch(source, [owner](const AnyObject& child) -> std::vector<Key> {
    const OwnerReference* parent = controller_of(*child.metadata);
    if (parent == nullptr || parent->kind != owner.kind) return {};
    // Any version of the group names the same object.
    const auto group_and_version = cut(parent->api_version, "/");
    if ((group_and_version ? group_and_version->first : "") != owner.group) return {};
    return {Key{owner.namespaced ? child.metadata->ns : "", parent->name}};
  });
}

void Controller::wake_all() {
  for (const AnyObject& object : primary_->objects()) queue_.add(object.key());
}

Task<> Controller::run() {
  ensure(static_cast<bool>(reconcile_), "a controller has a reconciler");
  TaskGroup workers;
  for (std::size_t i = 0; i < options_.workers; ++i) workers.spawn(work());
  while (true) {
    co_await sleep_for(options_.resync);
    wake_all();
  }
}

Task<> Controller::work() {
  while (true) {
    const Key key = co_await queue_.take();
    ApiResult<Next> outcome =
        fail(Cause::timeout, "cancelled after {}", format_duration(options_.stuck_pass));
    co_await race(pass(key, outcome), watchdog(key));
    schedule(key, outcome);
    queue_.done(key);
  }
}

// Boost.JSON and the standard library throw on a shape that a reconciler did not foresee. One
// object must not take down the process that also routes requests.
Task<> Controller::pass(const Key& key, ApiResult<Next>& outcome) {
  try {
    outcome = co_await reconcile_(key);
  } catch (const std::exception& error) {
    outcome = fail("exception: {}", error.what());
  }
}

Task<> Controller::watchdog(const Key& key) {
  const Instant start = now();
  if (options_.slow_pass < options_.stuck_pass) {
    co_await sleep_until(start + options_.slow_pass);
    ++counts_.slow;
    log::warn("a pass is slow", {{"controller", name_},
                                 {"key", key.text()},
                                 {"running_for", format_duration(options_.slow_pass)}});
  }
  co_await sleep_until(start + options_.stuck_pass);
}

void Controller::schedule(const Key& key, const ApiResult<Next>& outcome) {
  ++counts_.passes;
  if (!outcome) {
    ++counts_.failures;
    const Duration delay = queue_.retry(key);
    // A conflict only means that a cache lagged.
    log::write(outcome.error().conflict() ? log::Level::debug : log::Level::warn, "a pass failed",
               {{"controller", name_},
                {"key", key.text()},
                {"error", outcome.error().message},
                {"retry_in", format_duration(delay)}});
    return;
  }
  queue_.forget_failures(key);
  if (outcome->delay) queue_.add_after(key, *outcome->delay);
  if (!outcome->failure.empty()) {
    ++counts_.failures;
    log::error("a pass failed for good",
               {{"controller", name_}, {"key", key.text()}, {"error", outcome->failure}});
  }
}

}  // namespace drover::kube
