#include "routing/plugins/recent_table.h"
#include "tests/unit/plugins/fleet.h"

namespace drover::routing {
namespace {

using engine::Adapters;

testing::Matcher<std::vector<double>> near(const std::vector<double>& scores) {
  return testing::Pointwise(testing::DoubleNear(1e-9), scores);
}

Pod with_role(const char* role) { return {.labels = {{"llm-d.ai/role", role}}}; }

TEST(Scorers, FollowTheirFormulas) {
  struct Case {
    const char* plugins;
    std::vector<Pod> pods;
    std::vector<double> scores;
  };
  const Case cases[] = {
      {"{type: queue-scorer}", {{.waiting = 2}, {.waiting = 3}, {.waiting = 6}}, {1, 0.75, 0}},
      {"{type: queue-scorer}", {{.waiting = 2}, {.waiting = 2}}, {1, 1}},
      {"{type: running-requests-size-scorer}",
       {{.waiting = 9}, {.running = 1}, {.running = 4}},
       {1, 0.75, 0}},
      {"{type: kv-cache-utilization-scorer}", {{}, {.running = 1, .cache_use = 0.25}}, {1, 0.75}},
      {"{type: load-aware-scorer}", {{}, {.waiting = 64}, {.waiting = 200}}, {0.5, 0.25, 0}},
      {"{type: load-aware-scorer, parameters: {threshold: 4}}", {{.waiting = 1}}, {0.375}},
      {"{type: active-request-scorer}", {{}, {.running = 1}, {.running = 4}}, {1, 0.75, 0}},
      {"{type: active-request-scorer, parameters: {idleThreshold: 1, maxBusyScore: 0.5}}",
       {{.running = 1}, {.running = 2}, {.running = 4}},
       {1, 0.25, 0}},
      {"{type: token-load-scorer}", {{}}, {1 - (1024.0 / 4194304)}},
      {"{type: token-load-scorer, parameters: {queueThresholdTokens: 4096}}",
       {{.cached = 1024}, {.pending = 1024}, {.pending = 9000}},
       {1, 0.5, 0}},
      {"{type: token-load-scorer, parameters: {queueThresholdTokens: 4096}},"
       "{type: inflight-load-producer, parameters: {addEstimatedOutputTokens: true, outputRatio: "
       "2, maxEstimatedOutputTokens: 2048}}",
       {{.running = 1, .held = 512}, {.running = 1, .held = 9000}},
       {0.5, 0.25}},
      {"{type: prefix-cache-scorer}", {{}, {.cached = 256}, {.cached = 1024}}, {0, 0.25, 1}},
      {"{type: prefix-cache-scorer, parameters: {matchLengthWeight: 0.5, matchLengthScaleTokens: "
       "512}}",
       {{.cached = 256}, {.cached = 1024}},
       {0.25, 1}},
      {"{type: precise-prefix-cache-scorer}", {{}, {.cached = 512}}, {0, 0.5}},
      {"{type: no-hit-lru-scorer}", {{}, {}, {}}, {1, 0.5, 0}},
      {"{type: no-hit-lru-scorer}", {{}, {.cached = 64}}, {0.5, 0.5}},
      {"{type: lora-affinity-scorer}",
       {{.adapters = Adapters{1, {"m"}, 1}},
        {.adapters = Adapters{2, {"x"}, 1}},
        {.adapters = Adapters{2, {"x", "m"}, 1}},
        {.adapters = Adapters{1, {"x"}, 1}},
        {}},
       {1, 0.8, 0.6, 0, 0}},
  };
  for (const Case& c : cases)
    EXPECT_THAT(Fleet(fmt::format("plugins: [{}]", c.plugins), c.pods).scores(), near(c.scores))
        << c.plugins;
}

TEST(Scorers, AddUpByWeight) {
  Fleet fleet(
      R"(plugins: [{type: queue-scorer, name: q}, {type: prefix-cache-scorer}, {type: load-aware-scorer}]
schedulingProfiles:
- name: only
  plugins: [{pluginRef: q, weight: 2.5}, {pluginRef: prefix-cache-scorer}])",
      {{.cached = 512}, {.waiting = 1, .cached = 1024}});
  EXPECT_THAT(fleet.scores(), near({3, 1}));
}

TEST(Scorers, GoByOurOwnCountsWhereMetricsAreStale) {
  const std::vector<Pod> pods{{.running = 2, .cache_use = 0.2}, {.waiting = 5, .stale = true}};
  EXPECT_THAT(Fleet("plugins: [{type: queue-scorer}]", pods).scores(), near({1, 0}));
  const char* by_cache = "plugins: [{type: kv-cache-utilization-scorer}]";
  EXPECT_THAT(Fleet(by_cache, pods).scores(), near({0.8, 0.5}));
  EXPECT_THAT(
      Fleet(by_cache, {{.stale = true}, {.running = 1, .held = 50'000, .stale = true}}).scores(),
      near({1, 0.9}));
}

TEST(Scorers, SeeEachRequestOfABurst) {
  Fleet fleet("plugins: [{type: queue-scorer}]", {{}, {}, {}});
  std::string picks;
  for (int i = 0; i < 9; ++i) picks += fleet.hold();
  std::ranges::sort(picks);
  EXPECT_EQ(picks, "aaabbbccc");
}

TEST(Scorers, DealOutColdPromptsInTurn) {
  Fleet fleet("plugins: [{type: no-hit-lru-scorer}]", {{}, {}, {}});
  std::string picks;
  for (const char letter : std::string_view("uvwxyz")) {
    fleet.prompt = prompt_of(128, letter);
    picks += fleet.send();
    fleet.send();  // Now it is warm, and takes no turn.
  }
  EXPECT_EQ(picks, "abcabc");
}

TEST(Filters, KeepWhatTheyShould) {
  const std::vector<Pod> roles{with_role("decode"),
                               with_role("prefill"),
                               with_role("encode"),
                               with_role("both"),
                               with_role("prefill-decode"),
                               with_role("encode-prefill"),
                               with_role("encode-prefill-decode"),
                               {}};
  struct Case {
    const char* plugin;
    std::vector<Pod> pods;
    const char* kept;
  };
  const Case cases[] = {
      {"decode-filter", roles, "adegh"},
      {"prefill-filter", roles, "bdefg"},
      {"encode-filter", roles, "cfg"},
      {"by-label, parameters: {label: llm-d.ai/role, validValues: [both]}", roles, "d"},
      {"by-label, parameters: {label: llm-d.ai/role, allowsNoLabel: true}", roles, "h"},
      {"label-selector-filter, parameters: {matchLabels: {llm-d.ai/role: prefill}}", roles, "b"},
      {"by-label-selector, parameters: {matchExpressions: [{key: llm-d.ai/role, operator: NotIn, "
       "values: [decode, both]}, {key: llm-d.ai/role, operator: Exists}]}",
       roles, "bcefg"},
      {"prefix-cache-affinity-filter", {{.cached = 512}, {.cached = 896}, {.cached = 1024}}, "bc"},
      {"prefix-cache-affinity-filter", {{.cached = 512}, {}}, "ab"},
      {"prefix-cache-affinity-filter", {{.cached = 1024, .pending = 286'000}, {}}, "a"},
      {"prefix-cache-affinity-filter", {{.cached = 1024, .pending = 287'000}, {}}, "ab"},
      {"prefix-cache-affinity-filter, parameters: {maxTTFTPenaltyMs: 0}",
       {{.cached = 1024, .pending = 287'000}, {}},
       "a"},
      {"prefix-cache-affinity-filter, parameters: {explorationProbability: 1}",
       {{.cached = 1024}, {}},
       "ab"},
      {"utilization-detector",
       {{.waiting = 4}, {.waiting = 5}, {.running = 1, .cache_use = 0.8}},
       "a"},
      {"utilization-detector", {{.waiting = 9}, {.waiting = 5}}, "ab"},
      {"utilization-detector, parameters: {queueDepthThreshold: 2, headroom: 0.5}",
       {{.waiting = 2}, {.waiting = 3}},
       "a"},
      {"concurrency-detector, parameters: {maxConcurrency: 2}",
       {{.running = 1}, {.running = 2}},
       "a"},
      {"concurrency-detector, parameters: {maxConcurrency: 2}", {{.running = 2}}, ""},
      {"concurrency-detector, parameters: {concurrencyMode: tokens, maxTokenConcurrency: 100}",
       {{.running = 500}, {.running = 1, .held = 100}},
       "a"},
      {"load-bound-filter", {{.running = 3}, {.running = 13}, {.running = 14}}, "ab"},
  };
  for (const Case& c : cases) {
    const std::string config =
        fmt::format("plugins: [{{type: {}}}, {{type: random-picker}}]", c.plugin);
    EXPECT_EQ(Fleet(config, c.pods).kept(), c.kept) << c.plugin;
  }
}

TEST(Filters, ThatLeaveNothingDenyTheRequest) {
  Fleet fleet("plugins: [{type: prefill-filter}, {type: queue-scorer}]", {{}});
  EXPECT_EQ(fleet.pick().error(), Denial::filtered_out);
}

TEST(Filters, ALoadBoundKeepsASharedPrefixFromTakingEverything) {
  const auto most_on_one = [](const char* config) {
    Fleet fleet(config, {{.cached = 1024}, {}, {}, {}});
    for (int i = 0; i < 40; ++i) fleet.hold();
    return std::ranges::max(std::views::transform(fleet.route.endpoints, &Endpoint::in_flight));
  };
  EXPECT_EQ(most_on_one("plugins: [{type: prefix-cache-scorer}]"), 40U);
  EXPECT_EQ(most_on_one("plugins: [{type: load-bound-filter, parameters: {factor: 1, slack: 1}}, "
                        "{type: prefix-cache-scorer}]"),
            10U);
}

TEST(Adapters, StayWhereTheyWerePlacedThoughNoPageListsThem) {
  const Pod empty{.adapters = Adapters{.slots = 1}};
  Fleet fleet("plugins: [{type: lora-affinity-scorer}]", {empty, empty, empty, empty});
  const std::string home = fleet.send();
  for (int i = 0; i < 20; ++i) EXPECT_EQ(fleet.send(), home);

  // While it has a request there, its slot is taken.
  fleet.hold();
  for (int i = 0; i < 20; ++i) {
    fleet.model = fmt::format("other-{}", i);
    EXPECT_NE(fleet.send(), home);
  }
}

TEST(Adapters, DoNotIncludeTheBaseModel) {
  const Pod empty{.adapters = Adapters{.slots = 1}};
  Fleet fleet("plugins: [{type: lora-affinity-scorer}]", {empty, empty});
  fleet.route.model.id = fleet.model;
  fleet.hold();
  EXPECT_THAT(fleet.scores(), near({0.8, 0.8}));
}

TEST(Adapters, AreForgottenOnceOthersHaveFilledTheSlots) {
  Fleet fleet("plugins: [{type: lora-affinity-scorer}]", {{.adapters = Adapters{.slots = 2}}});
  std::vector<double> scores;
  for (const char* adapter : {"x", "y", "x", "z", "y"}) {
    fleet.model = adapter;
    scores.push_back(fleet.scores().front());
  }
  EXPECT_THAT(scores, near({0.8, 0.8, 0.9, 0.8, 0.8}));
}

TEST(Sessions, ATokenLeadsBackToItsEndpoint) {
  for (const char* type : {"session-affinity-scorer", "session-affinity-filter"}) {
    Fleet fleet(fmt::format("plugins: [{{type: {}}}]", type), {{}, {}, {}});
    const Assignment first = fleet.pick().value();
    const std::string token = base64_encode("ns/" + first.endpoint()->name() + "-rank-0");
    EXPECT_EQ(first.directions().response_headers, (net::Headers{{"x-session-token", token}}));
    fleet.headers = {{"X-Session-Token", token}};
    for (int i = 0; i < 20; ++i) EXPECT_EQ(fleet.send(), first.endpoint()->name()) << type;

    for (const char* useless : {"bnMvZ29uZQ==", "not base64!"}) {
      fleet.headers = {{"x-session-token", useless}};
      EXPECT_EQ(fleet.kept(), "abc") << type;
    }
  }
}

TEST(Sessions, AnIdIsBoundUntilItExpiresOrItsEndpointGoes) {
  Fleet fleet(R"(plugins:
- type: session-affinity-filter
  parameters: {strategy: session_id, sessionIdConfig: {evictionTtlSeconds: 10, sources: [{header: first}, {header: Second}]}})",
              {{}, {}, {}});
  fleet.headers = {{"second", "alice"}};
  const std::string home = fleet.send();
  for (int i = 0; i < 3; ++i) {
    block_on(sleep_for(9s));
    EXPECT_EQ(fleet.kept(), home);
  }
  std::erase_if(fleet.route.endpoints, [&](const auto& each) { return each->name() == home; });
  const std::string next = fleet.send();
  EXPECT_EQ(fleet.kept(), next);

  block_on(sleep_for(11s));
  EXPECT_EQ(fleet.kept().size(), 2U);
  fleet.headers = {{"first", "bob"}, {"second", "alice"}};
  EXPECT_EQ(fleet.kept().size(), 2U);
}

RC_GTEST_PROP(RecentTable, AlwaysHoldsTheLastEightKeys, (const std::vector<std::uint64_t>& keys)) {
  plugins::RecentTable<std::uint64_t> table(16);
  for (const std::uint64_t key : keys) table.write(key) = ~key;
  for (const std::uint64_t key : keys | std::views::reverse | std::views::take(8))
    RC_ASSERT(table.find(key) != nullptr && *table.find(key) == ~key);
}

}  // namespace
}  // namespace drover::routing
