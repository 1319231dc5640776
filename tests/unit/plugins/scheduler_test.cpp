#include "tests/unit/plugins/fleet.h"

namespace drover::routing {
namespace {

TEST(Pickers, ChooseInTheRightProportions) {
  // They score 1, 1, 0.5 and 0.
  const std::vector<Pod> pods{{}, {}, {.waiting = 1}, {.waiting = 2}};
  const std::pair<const char*, std::vector<double>> cases[] = {
      {"max-score-picker", {0.5, 0.5, 0, 0}},
      {"random-picker", {0.25, 0.25, 0.25, 0.25}},
      {"weighted-random-picker", {0.4, 0.4, 0.2, 0}},
  };
  for (const auto& [picker, expected] : cases) {
    Fleet fleet(fmt::format("plugins: [{{type: queue-scorer}}, {{type: {}}}]", picker), pods);
    std::vector<double> shares(pods.size());
    for (int i = 0; i < 10'000; ++i) shares.at(fleet.send().front() - 'a') += 1e-4;
    // Eight standard deviations.
    EXPECT_THAT(shares, testing::Pointwise(testing::DoubleNear(0.04), expected)) << picker;
  }
}

TEST(Pickers, ListFallbacksInOrderOfScore) {
  for (const auto& [count, expected] :
       {std::pair(1, "c"), std::pair(3, "cad"), std::pair(9, "cadb")}) {
    Fleet fleet(fmt::format("plugins: [{{type: queue-scorer}}, {{type: max-score-picker, "
                            "parameters: {{maxNumOfEndpoints: {}}}}}]",
                            count),
                {{.waiting = 1}, {.waiting = 3}, {}, {.waiting = 2}});
    const Assignment assignment = fleet.pick().value();
    std::string order = assignment.endpoint()->name();
    for (const auto& fallback : assignment.directions().fallbacks) order += fallback->name();
    EXPECT_EQ(order, expected);
  }
}

std::string split_config(std::string_view handler) {
  return fmt::format(R"(plugins:
- {{type: {}}}
- {{type: prefix-based-pd-decider, parameters: {{nonCachedTokens: 512}}}}
- {{type: prefix-based-pd-decider, name: long, parameters: {{nonCachedTokens: 1, promptTokens: 1025}}}}
- {{type: prefix-based-pd-decider, name: unset}}
- {{type: always-disagg-pd-decider, name: always}}
- {{type: always-disagg-multimodal-decider, name: media}}
- {{type: prefill-header-handler}}
- {{type: decode-filter}}
- {{type: prefill-filter}}
- {{type: encode-filter}}
schedulingProfiles:
- {{name: prefill, plugins: [{{pluginRef: prefill-filter}}]}}
- {{name: decode, plugins: [{{pluginRef: decode-filter}}]}}
- {{name: encode, plugins: [{{pluginRef: encode-filter}}]}}
)",
                     handler);
}

// The decoder, the prefiller and the encoder.
std::string stages_of(const Admission& admission) {
  if (!admission) return "denied";
  const auto name = [](const auto& endpoint) { return endpoint ? endpoint->name() : "-"; };
  return name(admission->endpoint()) + name(admission->directions().prefiller) +
         name(admission->directions().encoder);
}

TEST(Handlers, SplitWhenTheirDeciderSays) {
  const Pod prefiller{.labels = {{"llm-d.ai/role", "prefill"}}};
  const Pod encoder{.labels = {{"llm-d.ai/role", "encode"}}};
  const Pod both{.labels = {{"llm-d.ai/role", "both"}}};
  struct Case {
    const char* parameters;
    std::vector<Pod> pods;
    const char* stages;
  };
  const Case cases[] = {
      {"deciders: {prefill: prefix-based-pd-decider}", {{.cached = 512}, prefiller}, "ab-"},
      {"deciders: {prefill: prefix-based-pd-decider}", {{.cached = 576}, prefiller}, "a--"},
      {"deciders: {prefill: long}", {{}, prefiller}, "a--"},
      {"deciders: {prefill: unset}", {{}, prefiller}, "a--"},
      {"", {{}, prefiller}, "a--"},
      {"deciders: {prefill: always}", {{.cached = 1024}, prefiller, encoder}, "ab-"},
      {"deciders: {prefill: always, encode: always}", {{}, prefiller, encoder}, "abc"},
      {"deciders: {prefill: always}", {{}}, "a--"},
      {"deciders: {prefill: always}", {both}, "a--"},
      {"deciders: {prefill: always}", {prefiller}, "denied"},
      {"deciders: {prefill: always}, profiles: {prefill: encode}", {{}, prefiller, encoder}, "ac-"},
      {"deciderPluginName: always, prefillProfile: encode", {{}, prefiller, encoder}, "ac-"},
      {"stageOrder: prefill-first", {{}, prefiller}, "ab-"},
  };
  for (const Case& c : cases) {
    Fleet fleet(
        split_config(fmt::format("disagg-profile-handler, parameters: {{{}}}", c.parameters)),
        c.pods);
    EXPECT_EQ(stages_of(fleet.pick()), c.stages) << c.parameters;
  }

  {
    Fleet fleet(split_config("disagg-profile-handler, parameters: {deciders: {encode: media}}"),
                {{}, encoder});
    EXPECT_EQ(stages_of(fleet.pick()), "a--");
    fleet.prompt.note_media();
    EXPECT_EQ(stages_of(fleet.pick()), "a-b");
  }
  Fleet older(split_config("pd-profile-handler"), {{}, prefiller});
  EXPECT_EQ(stages_of(older.pick()), "ab-");
  EXPECT_EQ(stages_of(older.pick()), "a--") << "the decoder has the prompt now";
}

}  // namespace
}  // namespace drover::routing
