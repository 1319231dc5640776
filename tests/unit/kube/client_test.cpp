#include "kube/events.h"
#include "kube/leader.h"
#include "tests/unit/kube/fixtures.h"

namespace drover::kube {
namespace {

const Ref a_thing{Thing::resource, {"ns", "a"}, "uid"};

using Requests = Scripted;

TEST_F(Requests, WaitAsToldUpToTenTimesWhateverTheVerb) {
  script->answers = {Answer::refusal(503, "", 3s), Answer::refusal(429, "", 24h)};
  script->otherwise = [](auto&) { return Answer::refusal(429, "TooManyRequests", 1s); };
  EXPECT_EQ(block_on(client.remove(a_thing)).error().code, 429);
  EXPECT_EQ(script->requests.size(), 11);
  EXPECT_EQ(wait_before(1), 3s);
  EXPECT_EQ(wait_before(2), 1min);
}

TEST_F(Requests, HandOtherRefusalsToTheCaller) {
  script->answers = {Answer::refusal(429, ""), Answer::refusal(500, ""),
                     Answer::refusal(409, "Conflict", 1s)};
  for (const int code : {429, 500, 409})
    EXPECT_EQ(block_on(client.get<Thing>(a_thing.key)).error().code, code);
  EXPECT_EQ(script->requests.size(), 3);
}

TEST_F(Requests, DoNotTakeAProxysPageForAMissingObject) {
  script->answers = {{.status = 404, .body = "<html>hunter2"}, {.body = "<html>"}, {.body = "{}"}};
  const ApiError error = block_on(client.get<Thing>(a_thing.key)).error();
  EXPECT_FALSE(error.not_found());
  EXPECT_EQ(error.message, "the request was refused (404 Unknown)");
  EXPECT_THAT(error_of(block_on(client.list<Thing>())), HasSubstr("not JSON"));
  EXPECT_THAT(error_of(block_on(client.list<Thing>())), HasSubstr("not a list"));
}

TEST_F(Requests, RepeatOnlyAGetAfterABrokenConnection) {
  script->otherwise = [](auto&) { return Answer::broken(); };
  EXPECT_FALSE(block_on(client.remove(a_thing)));
  EXPECT_EQ(script->requests.size(), 1);
  EXPECT_FALSE(block_on(client.get<Thing>(a_thing.key)));
  EXPECT_EQ(script->requests.size(), 1 + 4);
}

TEST_F(Requests, CannotLeaveTheirObjectsPath) {
  for (const Key& key :
       std::vector<Key>{{"ns", ""}, {"ns", ".."}, {"ns", "a/status"}, {"../x", "a"}, {"", "a"}}) {
    EXPECT_EQ(block_on(client.remove({Thing::resource, key})).error().cause, Cause::malformed)
        << key.text();
  }
  EXPECT_TRUE(script->requests.empty());
}

TEST_F(Requests, DeleteWithTheUidAndAPolicy) {
  script->answers = {Answer()};
  must(block_on(client.remove(a_thing)));
  EXPECT_EQ(parsed(script->requests.at(0).body),
            parsed("{propagationPolicy: Background, preconditions: {uid: uid}}"));
}

TEST_F(Requests, ListUntilTheTokenIsEmpty) {
  script->answers = {
      Answer::of("{metadata: {resourceVersion: '5', continue: a+b}, items: []}"),
      Answer::of("{metadata: {resourceVersion: '5', continue: c}, items: [{size: 1}]}"),
      Answer::of("{metadata: {resourceVersion: '5'}, items: null}")};
  EXPECT_EQ(must(block_on(client.list<Thing>({.labels = "a=b"}))).size(), 1);
  EXPECT_EQ(target(0), "/apis/test.dev/v1/things?limit=200&labelSelector=a%3Db");
  EXPECT_EQ(target(1), target(0) + "&continue=a%2Bb");
}

TEST_F(Requests, TellAnAbsentKindFromAnUnknownOne) {
  script->answers = {Answer::refusal(404, "NotFound"),
                     Answer::of("{kind: APIResourceList, resources: [{name: others}]}"),
                     Answer::of("{kind: APIResourceList, resources: [{name: things}]}"),
                     Answer::refusal(503, "")};
  for (const bool served : {false, false, true})
    EXPECT_EQ(must(block_on(client.serves(Thing::resource))), served);
  EXPECT_FALSE(block_on(client.serves(Thing::resource)).has_value());
}

class Recording : public Scripted {
 protected:
  Recording() {
    script->otherwise = [](auto&) { return Answer(); };
    tasks.spawn(events.run());
  }

  EventRecorder events{client, "test.dev/c", "i"};
  TaskGroup tasks;
};

TEST_F(Recording, AllowsEachObjectABurstAndThenOneEveryFiveMinutes) {
  const auto written_of_thirty = [&](const Ref& about) {
    script->requests.clear();
    for (int i = 0; i < 30; ++i) events.record(about, {.reason = "Tried"});
    block_on(events.flush());
    return script->requests.size();
  };
  EXPECT_EQ(written_of_thirty(a_thing), 25);
  EXPECT_EQ(written_of_thirty({Thing::resource, {"ns", "b"}}), 25);
  pass(4min);
  EXPECT_EQ(written_of_thirty(a_thing), 0);
  pass(1min);
  EXPECT_EQ(written_of_thirty(a_thing), 1);
  EXPECT_EQ(parsed(script->requests.at(0).body).at_pointer("/series/count"), 26);
}

TEST_F(Recording, KeepsAThousandAndSurvivesFailures) {
  script->answers = {Answer::refusal(403, "Forbidden")};
  for (int i = 0; i < 5000; ++i) events.record({Thing::resource, {"ns", std::to_string(i)}}, {});
  block_on(events.flush());
  EXPECT_EQ(script->requests.size(), 1000);
  EXPECT_EQ(events.dropped(), 4001);
}

class Electing : public Scripted {
 protected:
  static Answer held_by(std::string_view holder, std::string_view renewed) {
    return Answer::of(fmt::format(
        "{{metadata: {{name: l, namespace: ns, resourceVersion: '1'}}, spec: {{holderIdentity: {}, "
        "leaseDurationSeconds: 40, leaseTransitions: 2, renewTime: '{}-01-01T00:00:00Z'}}}}",
        holder, renewed));
  }
  static Answer stored(const net::Request& request) {
    json::value lease = parsed(request.body);
    lease.set_at_pointer("/metadata/resourceVersion", "2");
    return {.body = json::serialize(lease)};
  }
  void lead() {
    script->answers = {Answer::refusal(404, "NotFound")};
    script->otherwise = stored;
    block_on(election.acquire());
  }

  LeaderElection election{client, "me", {{"ns", "l"}}};
};

TEST_F(Electing, TrustsOnlyItsOwnClock) {
  int year = 1900;  // Long past, yet changing.
  script->otherwise = [&](auto&) { return held_by("other", std::to_string(++year)); };
  EXPECT_FALSE(block_on(with_deadline(now() + 3min, election.acquire())));

  script->otherwise = [](auto& request) {
    return request.method == "GET" ? held_by("other", "2190") : stored(request);
  };
  const Instant start = now();
  block_on(election.acquire());
  EXPECT_GE(now() - start, 40s);
  EXPECT_LT(now() - start, 43s);
  EXPECT_EQ(parsed(script->requests.back().body).at_pointer("/spec/leaseTransitions"), 3);
}

TEST_F(Electing, StepsDownAtTheRenewDeadline) {
  lead();
  script->answers = {Answer::silence()};
  EXPECT_FALSE(block_on(with_deadline(now() + 1min, election.hold())))
      << "one lost request is survived";
  const Duration last_renewal = script->requests.back().at;
  const Instant start = now() - 1min;
  script->otherwise = [](auto&) { return Answer::silence(); };
  EXPECT_EQ(block_on(election.hold()).message, "lost the Lease ns/l: timed out");
  EXPECT_EQ(now() - start, last_renewal + 10s);
  EXPECT_FALSE(election.leading());
}

TEST_F(Electing, StepsDownAtOnceForAnotherHolder) {
  lead();
  script->answers = {Answer::refusal(409, "Conflict"), held_by("other", "2000")};
  const Instant start = now();
  EXPECT_THAT(block_on(election.hold()).message, HasSubstr(R"("other" holds it)"));
  EXPECT_EQ(now() - start, 2s);
}

}  // namespace
}  // namespace drover::kube
