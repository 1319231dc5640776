#include "base/async.h"

#include <latch>
#include <thread>

#include "base/backoff.h"
#include "tests/support/check.h"

namespace drover {
namespace {

using testing::ElementsAre;

struct SetOnDestruction {
  bool* flag;
  ~SetOnDestruction() { *flag = true; }
};

Task<int> after(Duration delay, int value) {
  co_await sleep_for(delay);
  co_return value;
}

Task<> record_after(Duration delay, int value, std::vector<int>& order) {
  order.push_back(co_await after(delay, value));
}

Task<> wait_forever(bool& cleaned_up) {
  const SetOnDestruction guard{&cleaned_up};
  co_await sleep_until(never);
}

class Async : public testing::Test {
 protected:
  Loop loop{Loop::Time::simulated};
};

TEST_F(Async, AlarmsRingInOrderOfTime) {
  std::vector<int> order;
  TaskGroup group;
  group.spawn(record_after(3h, 3, order));
  group.spawn(record_after(1h, 1, order));
  group.spawn(record_after(2h, 2, order));
  const Instant start = now();
  block_on(group.join());
  EXPECT_THAT(order, ElementsAre(1, 2, 3));
  EXPECT_EQ(now() - start, 3h);
}

TEST_F(Async, AnAlarmRingsAtTheLastTimeSet) {
  for (const Duration moved_to : {Duration(1s), Duration(9s)}) {
    Event rang;
    Alarm alarm(rang);
    const Instant start = now();
    alarm.set(start + 5s);
    alarm.set(start + moved_to);
    EXPECT_TRUE(block_on(wait_until(rang, start + 1h)));
    EXPECT_EQ(now() - start, moved_to);
  }
}

TEST_F(Async, AClearedAlarmStaysSilent) {
  Event rang;
  Alarm alarm(rang);
  alarm.set(now() + 1s);
  alarm.clear();
  EXPECT_FALSE(block_on(wait_until(rang, now() + 1h)));
}

TEST_F(Async, DestroyingAGroupRunsItsTasksDestructors) {
  bool cleaned_up = false;
  {
    TaskGroup group;
    group.spawn(wait_forever(cleaned_up));
    block_on(sleep_for(1s));
    EXPECT_FALSE(cleaned_up);
  }
  EXPECT_TRUE(cleaned_up);
}

TEST_F(Async, ATaskCancelledAfterItWasWokenNeverRuns) {
  Event event;
  bool ran = false;
  TaskGroup group;
  group.spawn([](Event& source, bool& flag) -> Task<> {
    co_await source.wait();
    flag = true;
  }(event, ran));
  block_on(sleep_for(1s));
  event.notify_all();
  group.cancel();
  block_on(sleep_for(1s));
  EXPECT_FALSE(ran);
}

TEST_F(Async, ADeadlineCancelsOnlyWhatIsLate) {
  EXPECT_EQ(block_on(with_deadline(now() + 2s, after(1s, 7))), 7);
  EXPECT_EQ(block_on(with_deadline(now() + 2s, after(3s, 7))), std::nullopt);
  bool cleaned_up = false;
  EXPECT_FALSE(block_on(with_deadline(now() + 2s, wait_forever(cleaned_up))));
  EXPECT_TRUE(cleaned_up);
}

TEST_F(Async, ExceptionsReachTheCaller) {
  const auto thrower = []() -> Task<> {
    co_await sleep_for(1s);
    throw std::runtime_error("boom");
  };
  EXPECT_THROW(block_on(race(thrower(), sleep_for(1h))), std::runtime_error);
}

TEST_F(Async, AMillionTasksThatFinishAtOnceUseNoStack) {
  const auto count = []() -> Task<int> {
    const auto one = []() -> Task<int> { co_return 1; };
    int sum = 0;
    for (int i = 0; i < 1'000'000; ++i) sum += co_await one();
    co_return sum;
  };
  EXPECT_EQ(block_on(count()), 1'000'000);
}

TEST(RealLoop, ATaskThatAlwaysYieldsDoesNotStarveAlarms) {
  const Loop loop;
  const auto spin = []() -> Task<> {
    while (true) co_await Yield();
  };
  EXPECT_FALSE(block_on(with_deadline(now() + 5ms, spin())));
}

TEST(RealLoop, PostedWorkRunsOnTheLoopsThreadInOrder) {
  Loop loop;
  std::vector<int> seen;
  bool done = false;
  const std::jthread other([&] {
    for (int i = 0; i < 1000; ++i) loop.post([&seen, i] { seen.push_back(i); });
    loop.post([&done] { done = true; });
  });
  loop.run_until(done);
  EXPECT_EQ(seen.size(), 1000U);
  EXPECT_TRUE(std::ranges::is_sorted(seen));
}

TEST(RealLoop, BlockingWorkMayOutliveItsTaskAndItsLoop) {
  const auto release = std::make_shared<std::latch>(1);
  {
    const Loop loop;
    EXPECT_NE(block_on(in_thread([] { return std::this_thread::get_id(); })),
              std::this_thread::get_id());
    const auto blocked = [release] {
      release->wait();
      return 1;
    };
    EXPECT_EQ(block_on(with_deadline(now() + 5ms, in_thread(blocked))), std::nullopt);
  }
  release->count_down();
  while (release.use_count() > 1) std::this_thread::yield();
}

TEST(Backoff, DoublesUpToItsLimitAndResets) {
  Backoff backoff(1s, 5s);
  EXPECT_THAT((std::array{backoff.next(), backoff.next(), backoff.next(), backoff.next()}),
              ElementsAre(1s, 2s, 4s, 5s));
  backoff.reset();
  EXPECT_EQ(backoff.next(), 1s);
}

}  // namespace
}  // namespace drover
