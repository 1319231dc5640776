#include <cstdlib>

#include "agents/driver/device.h"
#include "agents/driver/folders.h"
#include "agents/driver/permissions.h"
#include "agents/driver/registry.h"
#include "agents/driver/unitxt.h"
#include "agents/driver/waiting.h"
#include "tests/support/check.h"

namespace drover::driver {
namespace {

class DriverFiles : public testing::Test {
 protected:
  void SetUp() override {
    std::string path = testing::TempDir() + "driver-XXXXXX";
    ASSERT_NE(::mkdtemp(path.data()), nullptr);
    root = path;
  }
  void TearDown() override { remove_folder(root); }

  std::filesystem::path root;
};

Result<net::Fetched> answer_of(int status, std::string_view code = "",
                               std::string_view headers = "") {
  net::Fetched answer{.body = fmt::format(R"({{"error":{{"code":"{}","message":"why"}}}})", code)};
  must(answer.head.parse(net::Head::Kind::response,
                         fmt::format("HTTP/1.1 {} X\r\n{}\r\n", status, headers)));
  return answer;
}

// What happens if every attempt has this outcome.
std::string persisting(const Result<net::Fetched>& outcome, Waiting::History history) {
  Waiting waiting({}, Instant());
  for (Instant time;;) {
    const auto pause = waiting.after(outcome, history, time);
    const auto seconds = static_cast<int>(to_seconds(time.time_since_epoch()));
    if (!pause) return fmt::format("after {} s: {}", seconds, pause.error().message);
    if (!*pause) return "passed on";
    time += must(*pause).length;
  }
}

TEST(DriverWaiting, EveryWaitHasItsLimit) {
  const Waiting::History fresh;
  const Waiting::History working{.answered = true, .succeeded = true};
  const auto check = [](const Result<net::Fetched>& outcome, Waiting::History history,
                        std::string_view start) {
    EXPECT_THAT(persisting(outcome, history), testing::StartsWith(std::string(start)));
  };
  check(answer_of(200), fresh, "passed on");
  check(answer_of(400), fresh, "passed on");
  check(answer_of(500), working, "passed on");
  check(answer_of(401), working, "after 0 s: it answered 401 (why); check OPENAI_API_KEY");
  check(answer_of(307, "", "Location: /v2?key=1\r\n"), fresh, "after 0 s: it redirects to /v2;");
  check(answer_of(404), fresh, "after 3 s: it answered 404");
  check(answer_of(404), working, "after 121 s: it answered 404");
  check(answer_of(429, "insufficient_quota"), working, "after 0 s");
  check(answer_of(429, "saturated"), fresh, "after 86401 s");
  check(answer_of(503, "", "Retry-After: 999\r\n"), fresh, "after 3600 s");
  check(fail(Cause::unreachable, "refused"), fresh, "after 31 s: it was unreachable");
  check(fail(Cause::closed, "reset"), working, "after 3601 s: it was unreachable");
  check(fail(Cause::timeout, "timed out"), working, "after 0 s: a request timed out 3 times");
  check(fail(Cause::timeout, "timed out"), {.is_gateway = true}, "after 86401 s: the gateway");
}

TEST(DriverWaiting, OneKindOfTroubleDoesNotUseUpTheLimitOfAnother) {
  const Result<net::Fetched> held = fail(Cause::timeout, "timed out");
  Waiting waiting({}, Instant());
  Instant time;
  for (int round = 0; round < 2; ++round) {
    must(waiting.after(held, {}, time += 5min));
    must(waiting.after(held, {}, time += 5min));
    must(waiting.after(answer_of(503), {}, time += 5min));
  }
  must(waiting.after(answer_of(404), {}, time += 5min));
  must(waiting.after(answer_of(404), {}, time + 1min));
}

TEST(DriverWaiting, TimeInAFullPoolIsNoOutage) {
  Waiting waiting({}, Instant());
  const auto pause = [&](const Result<net::Fetched>& outcome, Duration time) {
    return must(must(waiting.after(outcome, {.answered = true}, Instant() + time))).length;
  };
  pause(answer_of(503), 0s);
  EXPECT_EQ(pause(answer_of(429, "saturated", "Retry-After: 7\r\n"), 1s), 7s);
  EXPECT_LT(pause(answer_of(429, "evicted", "Retry-After: 7\r\n"), 2h), 100ms);
  pause(answer_of(503), 3h);
}

TEST_F(DriverFiles, CodeInTasksIsRefusedHoweverItIsSpelt) {
  must(save_file(root / "elsewhere/base", "custom_dataset: !function os.system"));
  must(save_file(root / "tasks/unitxt", unitxt_include));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\xEF\xBB\xBFtask: t\r\ndoc_to_text: 'Hello! 5% of {{q}}!<br>'\r\n", "no error"},
      {"include: unitxt", "no error"},
      {"include: t.yaml", "no error"},
      {"dataset_kwargs: {trust_remote_code: false}", "no error"},
      {"process_docs: !function utils.x", "names a Python function"},
      {"process_docs: !f%75nction utils.x", "names a Python function"},
      {"process_docs: !<!function> utils.x", "names a Python function"},
      {"%TAG !e! !fun\n---\nprocess_docs: !e!ction utils.x", "names a Python function"},
      {"x: !!python/name:os.system", "names a Python function"},
      {"include: [../elsewhere/base]", "elsewhere/base names a Python function"},
      {"dataset_kwargs: {trust_remote_code: yes}", "sets trust_remote_code"},
      {"metric_list: [{metric: someone/script}]", "loads a metric's script"},
      {"task: [", "the task file t.yaml"}};
  HarnessCommand command({"lm_eval", "--tasks=t"});
  for (const auto& [text, error] : cases) {
    must(save_file(root / "tasks/t.yaml", text));
    EXPECT_THAT(error_of(forbid_code(command, root / "tasks")), testing::HasSubstr(error)) << text;
  }
}

TEST_F(DriverFiles, CodeByOtherWaysIsRefused) {
  must(save_file(root / "deep/utils.py", ""));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"--model_args=trust_remote_code=False", "no error"},
      {"--model_args=trust_remote_code=True", "trust_remote_code is set"},
      {"--tasks=a,t.yaml", "named by its file"},
      {"--tasks=" + root.string(), "deep/utils.py is Python"}};
  for (const auto& [word, error] : cases) {
    HarnessCommand command({"lm_eval", word});
    EXPECT_THAT(error_of(forbid_code(command, "")), testing::HasSubstr(error)) << word;
  }
}

TEST_F(DriverFiles, AGpuIsKnownByItsDeviceFile) {
  must(save_file(root / "nvidiactl", ""));
  EXPECT_EQ(detect_device({}, root), "cpu");
  must(save_file(root / "nvidia3", ""));
  EXPECT_EQ(detect_device({}, root), "cuda");
  EXPECT_EQ(detect_device({{"CUDA_VISIBLE_DEVICES", ""}}, root), "cpu");
}

TEST(DriverRegistry, FindsTheLoginOfAHost) {
  const std::string_view config = R"({"auths": {
      "https://index.docker.io/v1/": {"auth": "aHViOmE6Yg=="},
      "quay.io": {"username": "robot", "password": "p"}, "helped.example": {}}})";
  EXPECT_EQ(must(docker_login(config, "docker.io")).password, "a:b");
  EXPECT_EQ(must(docker_login(config, "quay.io")).user, "robot");
  EXPECT_THAT(error_of(docker_login(config, "helped.example")), testing::HasSubstr("no user"));
  EXPECT_THAT(error_of(docker_login("[]", "quay.io")), testing::HasSubstr("not a JSON object"));
}

TEST(DriverRegistry, ReadsAChallenge) {
  const auto challenge =
      Challenge::parse(R"(Bearer Realm="https://a/t?x=1", scope="r:a,b",s=bare)");
  EXPECT_EQ(challenge.scheme, "bearer");
  const std::map<std::string, std::string> expected{
      {"realm", "https://a/t?x=1"}, {"scope", "r:a,b"}, {"s", "bare"}};
  EXPECT_EQ(challenge.parameters, expected);
}

}  // namespace
}  // namespace drover::driver
