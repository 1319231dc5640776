#include "kube/informer.h"

#include "tests/unit/kube/fixtures.h"

namespace drover::kube {
namespace {

using Then = Answer::Then;

std::string item(std::string_view name, int version, std::string_view size = "1") {
  return fmt::format(
      R"({{"metadata":{{"name":"{0}","uid":"{0}","resourceVersion":"{1}"}},"size":{2}}})", name,
      version, size);
}

Answer listing(int version, std::string_view items = "", std::string_view token = "") {
  return {.body = fmt::format(
              R"({{"metadata":{{"resourceVersion":"{}","continue":"{}"}},"items":[{}]}})", version,
              token, items)};
}

std::string event(std::string_view type, std::string_view object) {
  return fmt::format(R"({{"type":"{}","object":{}}})", type, object);
}

class Informers : public Scripted {
 protected:
  // Returns when the request after the last answer has come. That one is left to time out.
  void play(std::deque<Answer> answers) {
    const std::size_t count = script->requests.size() + answers.size();
    script->answers = std::move(answers);
    if (tasks.empty()) tasks.spawn(things.run());
    while (script->requests.size() <= count) pass(100ms);
  }
  bool listed(std::size_t request) const { return target(request).contains("?limit="); }
  std::string watched_from(std::size_t request) const {
    return net::query_parameter(target(request), "resourceVersion").value_or("no watch");
  }

  Informer<Thing> things{client, {}};
  std::vector<std::string> changes;
  Subscription subscription = things.on_change([this](const auto& before, const auto& after) {
    changes.push_back((!before ? "+"
                       : after ? "~"
                               : "-") +
                      (after ? after : before)->metadata.name);
  });
  TaskGroup tasks;
};

TEST_F(Informers, ResumeFromTheListAndThenFromTheLastEvent) {
  play({listing(9, item("a", 3)),
        {.body = event("ADDED", item("b", 10)) + event("DELETED", item("a", 11))},
        {.body = event("BOOKMARK", item("", 20))},
        {.body = event("MODIFIED", item("b", 21)) + R"({"type":"DELE)", .then = Then::breaks},
        Answer::refusal(429, ""),
        Answer::broken()});
  EXPECT_THAT(changes, ElementsAre("+a", "+b", "-a", "~b"));
  EXPECT_THAT(target(1), HasSubstr("?watch=1&allowWatchBookmarks=true&timeoutSeconds="));
  EXPECT_THAT((std::vector{watched_from(1), watched_from(2), watched_from(3), watched_from(6)}),
              ElementsAre("9", "11", "20", "21"));
  EXPECT_EQ(wait_before(2), 0s);
  EXPECT_THAT(things.problem(), HasSubstr("connection reset"));
}

TEST_F(Informers, RelistWhenTheirVersionIsUselessOrTheStreamIsGarbled) {
  const Answer too_large{
      504, R"({"kind":"Status","details":{"causes":[{"reason":"ResourceVersionTooLarge"}]}})",
      Then::ends, 1s};
  const Answer gone{.body = event("ERROR", Answer::refusal(410, "Expired").body)};
  play({listing(1),
        gone,
        listing(2),
        Answer::refusal(410, "Gone"),
        listing(3),
        too_large,
        listing(4),
        {.body = "<html>"}});
  for (const std::size_t request : {2, 4, 6, 8}) {
    EXPECT_TRUE(listed(request)) << request;
    EXPECT_GE(wait_before(request), 800ms) << "a server that always refuses is not hammered";
  }
}

TEST_F(Informers, SwapARelistInWholeAndReportOnlyWhatDiffers) {
  const Answer gone = Answer::refusal(410, "Expired");
  play({listing(5, item("same", 1) + ',' + item("changed", 2) + ',' + item("vanished", 3)), gone,
        listing(9, item("partial", 6), "token"), Answer::refusal(500, "")});
  const auto same = things.get({"", "same"});
  EXPECT_EQ(things.size(), 3);
  changes.clear();
  play({listing(9, item("partial", 6), "token"), gone,
        listing(12, item("same", 1) + ',' + item("changed", 7))});
  EXPECT_THAT(changes, ElementsAre("-vanished", "~changed"));
  EXPECT_EQ(things.get({"", "same"}), same);
}

TEST_F(Informers, BackOffToThirtySecondsAndForgetAfterTwoMinutes) {
  std::deque<Answer> answers(8, Answer{.body = ""});  // Each watch ends at once.
  answers.push_front(listing(1));
  answers.insert(answers.end(), 3,
                 {.body = event("BOOKMARK", item("", 2)), .then = Then::ends_in_a_minute});
  answers.push_back(Answer::broken());
  play(answers);
  Duration expected = 800ms;
  for (std::size_t request = 2; request <= 9; ++request) {
    EXPECT_GE(wait_before(request), expected);
    EXPECT_LE(wait_before(request), expected * 1.25);
    expected = std::min<Duration>(expected * 2, 30s);
  }
  EXPECT_LE(wait_before(13), 1s);
}

TEST_F(Informers, AreBackWithinTwoSecondsOfAServerThatWasDown) {
  std::deque<Answer> answers(20, Answer::down());
  answers.push_front(listing(1));
  answers.push_back(Answer::refusal(429, ""));
  play(answers);
  for (std::size_t request = 2; request <= 21; ++request) {
    EXPECT_GE(wait_before(request), 1s);
    EXPECT_LE(wait_before(request), 2s);
  }
  EXPECT_LE(wait_before(22), 1s) << "the outage does not count against the first refusal";
}

TEST_F(Informers, ForgetTheirBackoffOnceAWatchHasLasted) {
  std::deque<Answer> answers(3, Answer::broken());
  answers.push_front(listing(1));
  answers.push_back({.body = event("BOOKMARK", item("", 2)), .then = Then::ends_in_a_minute});
  answers.push_back(Answer::broken());
  play(answers);
  EXPECT_LE(wait_before(6), 1s);
}

TEST_F(Informers, GiveUpASilentWatchSoonAfterTheServerShouldHaveEndedIt) {
  play({listing(1), {.body = "", .then = Then::stays_silent}});
  const Duration timeout = std::stoi(*net::query_parameter(target(1), "timeoutSeconds")) * 1s;
  EXPECT_GE(wait_before(2), timeout + 5s);
  EXPECT_LE(wait_before(2), timeout + 7s);
  EXPECT_EQ(watched_from(2), "1");
}

TEST_F(Informers, GoOnPastAnUnreadableObject) {
  const std::string bad = R"("big")";
  play({listing(1, item("a", 1) + ',' + item("b", 1, bad)),
        {.body = event("MODIFIED", item("a", 2, bad)) + event("ADDED", item("c", 3))}});
  EXPECT_THAT(changes, ElementsAre("+a", "+c"));
  EXPECT_EQ(things.get({"", "a"})->size, 1);
  EXPECT_EQ(things.unreadable().at({"", "b"}), "size: expected an integer, found a string");
  play({{.body = event("DELETED", item("a", 4, bad)) + event("MODIFIED", item("b", 5))}});
  EXPECT_THAT(changes, ElementsAre("+a", "+c", "-a", "+b"));
  EXPECT_TRUE(things.unreadable().empty());
}

TEST_F(Informers, CallAKindAbsentOnlyWhenDiscoveryAgrees) {
  const Answer missing = Answer::refusal(404, "NotFound");
  play({Answer::refusal(403, "Forbidden"), missing, Answer::refusal(503, "")});
  EXPECT_FALSE(things.synced());
  play(std::deque<Answer>(16, missing));
  EXPECT_TRUE(things.synced() && things.absent());
  EXPECT_EQ(wait_before(6), 1s);
  EXPECT_EQ(wait_before(20), 30s);
  play({listing(1, item("a", 1))});
  EXPECT_FALSE(things.absent());
  EXPECT_EQ(things.size(), 1);
}

RC_GTEST_PROP(Stores, KeepIndexesAndSubscribersEqualToTheirContent, ()) {
  Store<Thing> store;
  const auto by_size = store.add_index(
      "size", [](const Thing& thing) { return std::vector{Key{"", std::to_string(thing.size)}}; });
  std::map<Key, std::shared_ptr<const Thing>> mirror;
  const Subscription mirroring = store.on_change([&](const auto& before, const auto& after) {
    RC_ASSERT(before == mirror[key_of(*(after ? after : before))]);
    mirror[key_of(*(after ? after : before))] = after;
  });
  int version = 0;
  const auto any_thing = [&] {
    return Thing{{.name = *rc::gen::element<std::string>("a", "b", "c"),
                  .ns = *rc::gen::element<std::string>("x", "xy"),
                  .resource_version = std::to_string(++version)},
                 *rc::gen::element(0, 1)};
  };
  for (const int step : *rc::gen::container<std::vector<int>>(rc::gen::element(0, 0, 0, 0, 1, 2))) {
    const Thing thing = any_thing();
    if (step == 0) store.put(thing);
    if (step == 1) store.cache().erase(key_of(thing));
    if (step == 2) store.cache().replace({AnyObject::of(std::make_shared<const Thing>(thing))});
  }
  for (const auto& [key, thing] : mirror) RC_ASSERT(store.get(key) == thing);
  RC_ASSERT(store.list("x").size() + store.list("xy").size() == store.size());
  for (const int size : {0, 1}) {
    auto expected = store.list();
    std::erase_if(expected, [&](const auto& thing) { return thing->size != size; });
    RC_ASSERT(by_size.objects({"", std::to_string(size)}) == expected);
  }
}

}  // namespace
}  // namespace drover::kube
