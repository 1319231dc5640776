#include "kube/finalizer.h"
#include "kube/manager.h"
#include "tests/unit/kube/fixtures.h"

namespace drover::kube {
namespace {

const Key key_a{"ns", "a"};
const Key key_b{"ns", "b"};

class Queues : public Simulated {
 protected:
  // "" if no key comes within an hour.
  std::string take() {
    return block_on(with_deadline(now() + 1h, queue.take())).value_or(Key()).name;
  }

  WorkQueue queue;
};

TEST_F(Queues, HoldAKeyOnceAndGiveItToOneWorker) {
  for (const Key& key : {key_b, key_a, key_b}) queue.add(key);
  EXPECT_EQ(take(), "b");
  queue.add(key_b);
  queue.add(key_b);
  EXPECT_EQ(take(), "a");
  EXPECT_EQ(take(), "");
  queue.done(key_b);
  EXPECT_EQ(take(), "b");
  queue.done(key_b);
  queue.done(key_a);
  EXPECT_EQ(take(), "");
}

TEST_F(Queues, KeepTheEarlierOfTwoDelays) {
  const Instant start = now();
  for (const Duration delay : {5s, 2s, 9s}) queue.add_after(key_a, delay);
  queue.add_after(key_b, Duration::max());
  EXPECT_EQ(take(), "a");
  EXPECT_EQ(now() - start, 2s);
  queue.done(key_a);
  EXPECT_EQ(take(), "");
}

TEST_F(Queues, BackOffPerKey) {
  EXPECT_EQ(queue.retry(key_a), 5ms);
  EXPECT_EQ(queue.retry(key_a), 10ms);
  for (int i = 0; i < 100; ++i) queue.retry(key_a);
  EXPECT_EQ(queue.retry(key_a), 1000s);
  EXPECT_EQ(queue.retry(key_b), 5ms);
  queue.forget_failures(key_a);
  EXPECT_EQ(queue.retry(key_a), 5ms);
}

// Each pass lasts `size` seconds, and ends with the next of `outcomes`.
class Controllers : public Simulated {
 protected:
  Controllers() {
    controller.set_reconciler([this](Key key) { return reconcile(std::move(key)); });
    tasks.spawn(controller.run());
  }

  Task<ApiResult<Next>> reconcile(Key key) {
    passes.push_back(fmt::format("{}@{}", key.name, (now() - start) / 1ms));
    if (key.name == "thrower") throw std::out_of_range("no such field");
    if (const auto thing = things.get(key)) co_await sleep_for(thing->size * 1s);
    if (outcomes.empty()) co_return Next::on_change();
    const ApiResult<Next> outcome = outcomes.front();
    outcomes.pop_front();
    co_return outcome;
  }

  void put(const std::string& name, int size = 0) {
    things.put({{.name = name, .ns = "ns"}, size});
  }

  Instant start = now();
  Store<Thing> things;
  Store<Thing> children;
  Controller controller{"test", things.cache(), {.workers = 2}};
  std::deque<ApiResult<Next>> outcomes;
  std::vector<std::string> passes;
  TaskGroup tasks;
};

TEST_F(Controllers, RetryFailuresButNotThoseGivenUp) {
  outcomes = {fail("x"), fail("x"), Next::after(1s), fail("x"), Next::give_up("bad spec")};
  put("a");
  pass(1h);
  EXPECT_THAT(passes, ElementsAre("a@0", "a@5", "a@15", "a@1015", "a@1020"));
  EXPECT_EQ(controller.counts().failures, 4);
  pass(10h);
  EXPECT_EQ(passes.back(), "a@36000000") << "the resync";
}

TEST_F(Controllers, CancelAStuckPassWhileOthersGoOn) {
  put("stuck", 9999);
  put("b");
  pass(31s);
  EXPECT_EQ(controller.counts().slow, 1);
  pass(5min);
  EXPECT_THAT(passes, ElementsAre("stuck@0", "b@0", "stuck@300005"));
}

TEST_F(Controllers, TreatAnExceptionAsAFailure) {
  put("thrower");
  pass(7ms);
  EXPECT_THAT(passes, ElementsAre("thrower@0", "thrower@5"));
}

TEST_F(Controllers, WakeTheOldAndTheNewOwner) {
  controller.watch_children(children.cache(), Thing::resource);
  for (const OwnerReference& owner : {OwnerReference{"test.dev/v1", "Thing", "a", "1", true},
                                      {"test.dev/v2", "Thing", "b", "2", true},
                                      {"other.dev/v1", "Thing", "c", "3", true},
                                      {"test.dev/v1", "Thing", "d", "4", false}}) {
    children.put({{.name = "child", .ns = "ns", .owner_references = {owner}}});
    EXPECT_EQ(is_controlled_by(children.get({"ns", "child"})->metadata, owner.uid),
              *owner.controller);
    pass(1ms);
  }
  EXPECT_THAT(passes, ElementsAre("a@0", "a@1", "b@1", "b@2"));
}

using Managers = Scripted;

TEST_F(Managers, WaitOutAnyOutageAndStartNoControllerMeanwhile) {
  script->otherwise = [](auto&) { return Answer::refusal(403, "Forbidden"); };
  Manager manager(client, {.ns = "team"});
  EXPECT_EQ(&manager.informer<Thing>(), &manager.informer<Thing>());
  Controller& idle =
      manager.controller("test", [](Key) -> Task<ApiResult<Next>> { co_return Next::on_change(); });
  idle.wake(key_a);
  EXPECT_FALSE(block_on(with_deadline(now() + 10min, manager.run())));
  EXPECT_EQ(idle.counts().passes, 0);
  EXPECT_THAT(script->requests.front().target, HasSubstr("/namespaces/team/things"));
}

TEST(Finalizers, GiveFourStates) {
  EXPECT_EQ(lifecycle_of({.finalizers = {"other"}}, "ours"), Lifecycle::needs_finalizer);
  EXPECT_EQ(lifecycle_of({.finalizers = {"ours"}}, "ours"), Lifecycle::live);
  EXPECT_EQ(lifecycle_of({.deletion_timestamp = WallTime(), .finalizers = {"ours"}}, "ours"),
            Lifecycle::needs_cleanup);
  EXPECT_EQ(lifecycle_of({.deletion_timestamp = WallTime()}, "ours"), Lifecycle::gone);
}

}  // namespace
}  // namespace drover::kube
