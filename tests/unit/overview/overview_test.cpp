#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "base/plain_text.h"
#include "base/text.h"
#include "overview/screen.h"
#include "tests/unit/overview/scene.h"

namespace drover::overview::scene {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string on_gpus(const std::string& ids) {
  return fmt::format("metadata: {{annotations: {{dual-pods.llm-d.ai/accelerators: '{}'}}}}", ids);
}

Object broken(const std::string& name, const std::string& message = "no") {
  return playground(name).with(says("Progressing", "False", "InvalidSpec", message));
}

TEST(Overview, MapsWhatIsAwakeAsleepAndLoadedOnEachGpu) {
  const Overview all = summarize(cluster({
      node().with("status: {capacity: {nvidia.com/gpu: 5}}"),
      requester().with(says("Ready", "True")).with(gpus(1)).with(on_gpus("GPU-2")),
      provider(),
      adapter().with("status: {instances: [engine]}"),
      sleeper("napper", "other").with(on_gpus("GPU-2,GPU-abc")),
      object(Pod::resource, "training")
          .with("metadata: {namespace: lab}, spec: {nodeName: a}")
          .with(gpus(2)),
      pod("ended").with(gpus(1)).with("status: {phase: Failed}"),
      object(Pod::resource, "web").with("spec: {nodeName: a}"),
  }));
  std::vector<std::string> seen;
  for (const Occupant& each : all.nodes.at(0).occupants)
    seen.push_back(fmt::format("{} {} {} {}", each.name, each.model, each.slots, each.adapters));
  EXPECT_THAT(seen, ElementsAre(R"(engine chat [2] ["sql"])", "napper other [2, 0] []",
                                "training  [1, 3] []"));
  EXPECT_THAT(format_overview(all, {}),
              HasSubstr("3/5   -     awake: chat, training; asleep: other; 1 adapter"));
}

TEST(Overview, ListsALaunchersSleepers) {
  const Overview all = summarize(cluster(
      {sleeper("launcher")
           .with(
               R"(metadata: {labels: {dual-pods.llm-d.ai/launcher-config-name: l, sleepers.drover.dev/day: 'true'},
         annotations: {drover.dev/slept-at: '{"i": "2030-01-01T11:50:00Z"}'}})")}));
  EXPECT_THAT(format_overview(all, {}), HasSubstr("launcher  asleep  day    a     10m"));
}

TEST(Overview, HasDemandProgressAndScores) {
  const Overview all = summarize(cluster({
      playground(),
      ready_pod(),
      router(R"({"version": 1, "demand": {"team::qwen": {"waiting": 1, "running": 4}}})"),
      job("Running").with(
          "status: {progressBars: [{count: 21/50, remainingTimeEstimate: '0:01:05'}]}"),
      job("Complete", "old")
          .with(
              R"(status: {reason: Succeeded, results: '{"results": {"sums": {"acc,none": 0.75}}}'})"),
  }));
  const std::string text = format_overview(all, {});
  EXPECT_THAT(text, HasSubstr("chat   serving  1/1    4, 1 wait  as qwen, on a"));
  EXPECT_THAT(text, HasSubstr("exam        running  qwen   21/50"));
  EXPECT_THAT(text, HasSubstr("sums acc 0.75"));
}

TEST(Overview, ShowsOnlyItsOwnServicesAndPools) {
  const auto owned = [](const Object& child, const char* kind) {
    return child.with(
        fmt::format("metadata: {{ownerReferences: [{{apiVersion: inference.llmaz.io/"
                    "v1alpha1, kind: {}, name: chat, controller: true}}]}}",
                    kind));
  };
  const Overview all = summarize(
      cluster({playground(), owned(object(api::InferenceService::resource, "chat"), "Playground"),
               owned(object(api::InferencePool::resource, "chat"), "Service"),
               object(api::InferenceService::resource, "own"),
               object(api::InferencePool::resource, "raw")}));
  std::vector<std::string> seen;
  seen.reserve(all.models.size());
  for (const Model& each : all.models) seen.push_back(each.kind + " " + each.name);
  EXPECT_THAT(seen, ElementsAre("InferencePool raw", "Playground chat", "Service own"));
}

TEST(Screen, FitsAThousandModelsWithTheirTroubleFirst) {
  Overview all = summarize(cluster({broken("zz", std::string(500, 'x')), at_zero(), sleeper()}));
  all.models.resize(1000, all.models.back());
  all.sleepers.resize(1000, all.sleepers.back());
  for (const std::size_t height : {24, 50}) {
    const std::string text = format_overview(all, {.width = 80, .height = height});
    EXPECT_EQ(std::ranges::count(text, '\n'), height - 1) << text;
    for (const std::string_view line : split(text, '\n')) EXPECT_LE(line.size(), 80U);
    EXPECT_THAT(split(text, '\n').at(2), testing::StartsWith("zz     failing"));
    EXPECT_THAT(text, HasSubstr("drover explain team::zz"));
  }
  EXPECT_THAT(format_overview(all, {.rows = 1}), HasSubstr("... and 999 more: 999 asleep"));
  EXPECT_THAT(format_overview(all, {.rows = 0}), Not(HasSubstr("more:")));
  EXPECT_THAT(format_overview(all, {.width = 1, .height = 1}), HasSubstr(".\n"));
}

TEST(Screen, IsNotSteeredByTheCluster) {
  // NOLINTNEXTLINE(misc-misleading-bidirectional)
  const std::string evil = "a\x1B[2J\r\nb\u009B1m\u202Ec";
  Overview all = summarize(cluster({broken("chat")}));
  all.models.at(0).message = evil;
  EXPECT_THAT(format_overview(all, {}), HasSubstr("a [2J  b 1m c"));
  Explanation told{{evil, evil, State::failing, evil, evil}};
  told.remedy = evil;
  told.chain = {{evil, evil, evil, evil}};
  told.log = told.notes = {evil};
  told.gaps = {{evil, "Failed", evil}};
  const std::string text = format_explanation(told, {});
  EXPECT_EQ(text, printable_lines(text));

  const std::string encoded = printable_json(json::serialize(kube::encode(told)));
  EXPECT_EQ(encoded, printable(encoded));
  EXPECT_EQ(json::parse(encoded), kube::encode(told));
}

TEST(Screen, ShortensBetweenCharacters) {
  EXPECT_EQ(shortened("ééééé", 5), "ééééé");
  EXPECT_EQ(shortened("éééééé", 5), "éé...");
  EXPECT_EQ(shortened("éé", 0), "");
}

}  // namespace
}  // namespace drover::overview::scene
