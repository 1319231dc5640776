#include "tests/unit/plugins/fleet.h"

namespace drover::routing {
namespace {

using testing::HasSubstr;

TEST(Config, NamesWhatIsWrongAndWhere) {
  const std::pair<const char*, const char*> cases[] = {
      {"plugins: [{type: queue-scorer}, {type: latency-scorer, parameters: {a: 1}}, {type: x}]",
       R"(no plugin of type "latency-scorer" (plugins[1]) or "x" (plugins[2]))"},
      {"plugins: [{type: x}]\ndataLayer: {discovery: {pluginRef: x}}", R"(no plugin of type "x")"},
      {"plugin: []", R"(the top level: unknown key "plugin")"},
      {"plugins: {type: queue-scorer}", "plugins: must be a list"},
      {"plugins: [queue-scorer]", "plugins[0]: must be a mapping"},
      {"plugins: [{name: a}]", "plugins[0].type: is required"},
      {"plugins: [{type: queue-scorer}, {type: queue-scorer}]",
       "plugins[1] (queue-scorer).name: another plugin"},
      {"plugins: [{type: load-aware-scorer, parameters: {treshold: 1}}]",
       R"(plugins[0] (load-aware-scorer).parameters: unknown key "treshold"; known: threshold)"},
      {"plugins: [{type: queue-scorer, parameters: {a: 1}}]", "it takes none"},
      {"plugins: [{type: load-aware-scorer, parameters: {threshold: many}}]",
       "threshold: must be a number"},
      {"plugins: [{type: load-aware-scorer, parameters: {threshold: 1, Threshold: 2}}]",
       "is given twice"},
      {"plugins: [{type: prefix-cache-scorer, parameters: {matchLengthWeight: 2}}]",
       "must be at most 1"},
      {"plugins: [{type: prefix-cache-scorer, parameters: {prefixMatchInfoProducerName: p}}]",
       R"(no plugin is named "p")"},
      {"plugins: [{type: session-affinity-filter, parameters: {strategy: ip}}]",
       R"("ip" is not one of encoded_endpoint_header, session_id)"},
      {"plugins: [{type: session-affinity-filter, parameters: {encodedEndpointHeaderConfig: "
       "{header: 'a: b'}}}]",
       "must be the name of a header"},
      {"plugins: [{type: label-selector-filter, parameters: {matchExpressions: [{key: a, operator: "
       "In}]}}]",
       "matchExpressions[0].values"},
      {"plugins: [{type: label-selector-filter, parameters: {matchLabels: {gpu: true}}}]",
       "matchLabels.gpu: must be text; put it in quotes"},
      {"plugins: [{type: random-picker}, {type: max-score-picker}]", "has a picker already"},
      {"schedulingProfiles: [{name: p, plugins: [{pluginRef: q}]}]",
       R"(schedulingProfiles[0] (p).plugins[0].pluginRef: no plugin is named "q")"},
      {"schedulingProfiles: [{name: p}, {name: p}]", "another profile has this name"},
      {"schedulingProfiles: [{name: p}, {name: q}]", "need a disagg-profile-handler"},
      {"plugins: [{type: single-profile-handler}, {type: single-profile-handler, name: b}]",
       "only one profile handler"},
      {"plugins: [{type: disagg-profile-handler}, {type: queue-scorer}]",
       R"(no profile is named "decode")"},
      {"plugins: [{type: disagg-profile-handler, parameters: {deciders: {prefill: queue-scorer}}}, "
       "{type: queue-scorer}]",
       R"("queue-scorer" is not a decider)"},
      {"featureGates: [warp]", R"(unknown gate "warp")"},
      {"featureGates: [flowControl=maybe]", "must end in =true or =false"},
      {"flowControl: {maxBytes: lots}", "flowControl.maxBytes: must be an amount"},
      {"flowControl: {defaultRequestTTL: 5}", "defaultRequestTTL: must be a duration"},
      {"flowControl: {priorityBands: [{priority: 1}, {priority: 1}]}",
       "another band has this priority"},
      {"flowControl: {priorityBands: [{priority: 1.5}]}", "must be a whole number"},
      {"flowControl: {defaultPriorityBand: {fairnessPolicyRef: f}}", R"(no plugin is named "f")"},
      {"requestHandler: {parsers: [{pluginRef: p}]}",
       R"(parsers[0].pluginRef: no plugin is named "p")"},
      {"dataLayer: {sources: [{pluginRef: s}]}", R"(no plugin is named "s")"},
      {"plugins: [{type: file-discovery}]", "parameters.path: is required"},
      {"plugins: [{type: metrics-data-source, parameters: {port: 70000}}]",
       "must be at most 65535"},
      {"plugins: [{type: metrics-data-source, parameters: {path: 'a b'}}]",
       "path: must be a URL's path"},
      {"plugins: [{type: metrics-data-source, parameters: {scheme: https, caCertPath: "
       "/no/such.pem}}]",
       "/no/such.pem"},
      {"plugins: [{type: core-metrics-extractor, parameters: {defaultEngine: e}}]",
       R"(no engine is named "e")"},
      {"plugins: [{type: core-metrics-extractor, parameters: {engineConfigs: [{name: e, loraSpec: "
       "'a{'}]}}]",
       "engineConfigs[0] (e).loraSpec"},
      {"plugins: [{type: token-producer, parameters: {vllm: {url: nowhere}}}]", "vllm.url"},
  };
  for (const auto& [text, error] : cases)
    EXPECT_THAT(error_of(load_config(text)), HasSubstr(error)) << text;
}

TEST(Config, MustSayWhatItIs) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "kind: is required"},
      {"[1]", "the top level: must be a mapping"},
      {"kind: ConfigMap", R"("ConfigMap" is not one of EndpointPickerConfig)"},
      {"{kind: EndpointPickerConfig, apiVersion: v2}", R"(apiVersion: "v2")"},
      {R"({"kind": "EndpointPickerConfig", "apiVersion": "inference.networking.x-k8s.io/v1alpha1"})",
       "no error"},
      {"\xEF\xBB\xBF---\r\n# Ours.\r\nkind: EndpointPickerConfig\r\napiVersion: "
       "llm-d.ai/v1alpha1\r\n---\r\n",
       "no error"},
  };
  for (const auto& [text, error] : cases)
    EXPECT_THAT(error_of(discovery::parse_router_config(text)), HasSubstr(error)) << text;
}

TEST(Config, LeavesThePickingToUsUnlessItSaysHow) {
  const std::pair<const char*, bool> cases[] = {
      {"", false},
      {"plugins: [{type: single-profile-handler}, {type: concurrency-detector}]", false},
      {"schedulingProfiles: [{name: default}]", false},
      {"plugins: [{type: random-picker}]", true},
      {"plugins: [{type: decode-filter}]", true},
  };
  for (const auto& [text, has_policy] : cases)
    EXPECT_EQ(must(load_config(text)).policy != nullptr, has_policy) << text;
}

TEST(Config, HasTheDefaultsOfLlmD) {
  const auto config = must(load_config("plugins: [{type: precise-prefix-cache-producer}]"));
  EXPECT_FALSE(config.flow.queueing);
  EXPECT_EQ(config.flow.default_band.fairness, BandOptions::Fairness::global_strict);
  EXPECT_EQ(config.flow.detector.kind, Detector::Kind::utilization);
  EXPECT_FALSE(config.passthrough);
  EXPECT_FALSE(must(config.kv).speculative);
  EXPECT_EQ(config.scraping.cache_tokens, 0U);
}

TEST(Config, ReadsFlowControl) {
  const FlowOptions flow =
      must(load_config(R"(featureGates: [flowControl, haPopulateNonLeaderDatastore=false]
plugins:
- {type: round-robin-fairness-policy, name: fair}
- {type: slo-deadline-ordering-policy}
- {type: edf-ordering-policy}
- {type: static-usage-limit-policy, name: limit, parameters: {threshold: 0.9}}
- {type: concurrency-detector, parameters: {concurrencyMode: hybrid, maxConcurrency: 7}}
flowControl:
  maxBytes: 1Gi
  maxRequests: 200
  defaultRequestTTL: 0s
  noEndpointRequestTTL: 2m
  enableEviction: true
  usageLimitPolicyPluginRef: limit
  saturationDetector: {pluginRef: concurrency-detector}
  defaultPriorityBand: {maxRequests: 1k, maxBytes: 0, orderingPolicyRef: edf-ordering-policy}
  defaultNegativePriorityBand: {maxRequests: 3, orderingPolicyRef: fcfs-ordering-policy}
  priorityBands: [{priority: 5, fairnessPolicyRef: fair, orderingPolicyRef: slo-deadline-ordering-policy}]
)"))
          .flow;
  EXPECT_TRUE(flow.queueing && flow.eviction);
  EXPECT_EQ(flow.max_bytes, 1U << 30U);
  EXPECT_EQ(flow.max_requests, 200U);
  EXPECT_EQ(flow.ttl, 0s);
  EXPECT_EQ(flow.no_endpoint_ttl, 2min);
  EXPECT_EQ(flow.ceiling, 0.9);
  EXPECT_EQ(flow.detector.kind, Detector::Kind::hybrid);
  EXPECT_EQ(flow.detector.max_requests, 7);
  using enum BandOptions::Fairness;
  using enum BandOptions::Ordering;
  EXPECT_THAT(flow.band(0), testing::FieldsAre(1000, 1'000'000'000, global_strict, deadline));
  EXPECT_THAT(flow.band(-1), testing::FieldsAre(3, 1'000'000'000, global_strict, arrival));
  EXPECT_THAT(flow.band(5), testing::FieldsAre(5000, 1'000'000'000, round_robin, ttft_target));
  EXPECT_FALSE(must(load_config("featureGates: [flowControl=False]")).flow.queueing);
}

TEST(Config, ReadsTheDataLayerAndProducers) {
  const auto config = must(load_config(R"(plugins:
- {type: metrics-data-source, name: unused, parameters: {port: 1}}
- {type: metrics-data-source, parameters: {scheme: https, path: stats, port: 9100, interval: 1s}}
- type: core-metrics-extractor
  parameters:
    engineLabelKey: engine
    engineConfigs:
    - {name: mine, queuedRequestsSpec: 'jobs{state=queued}', cacheInfoSpec: pool, cacheBlockSizeLabelName: size, cacheNumBlocksLabelName: count}
- {type: file-discovery, parameters: {path: pods.yaml, watchFile: true}}
- {type: approx-prefix-cache-producer, parameters: {autoTune: false, lruCapacityPerServer: 100}}
- {type: token-producer, parameters: {modelName: m, vllm: {url: 'http://render:80', timeout: 1s}}}
- type: precise-prefix-cache-producer
  parameters:
    speculativeIndexing: true
    kvEventsConfig: {zmqEndpoint: 'tcp://*:1', podDiscoveryConfig: {socketPort: 2, replaySocketPort: 3}}
parser: {pluginRef: passthrough-parser}
dataLayer:
  sources: [{pluginRef: metrics-data-source, extractors: [{pluginRef: core-metrics-extractor}]}]
  discovery: {pluginRef: file-discovery}
)"));
  const engine::Scraping& scraping = config.scraping;
  EXPECT_TRUE(scraping.tls && config.passthrough);
  EXPECT_EQ(std::tie(scraping.path, scraping.port, scraping.interval, scraping.cache_tokens),
            std::tuple("/stats", 9100, 1s, 6400U));
  EXPECT_EQ(
      scraping.dialect_for({{"engine", "mine"}})
          ->read(
              "jobs{state=\"done\"} 9\njobs{state=\"queued\"} 2\npool{size=\"4\",count=\"5\"} 1"),
      (engine::Load{.waiting = 2, .cache_tokens = 20, .block_size = 4}));
  EXPECT_THAT(must(config.endpoints_file), testing::FieldsAre("pods.yaml", true));
  const discovery::KvOptions kv = must(config.kv);
  EXPECT_EQ(std::tie(kv.bind, kv.port, kv.replay_port, kv.speculative),
            std::tuple("tcp://*:1", 2, 3, true));
  EXPECT_EQ(std::tie(kv.render_url, kv.render_model, kv.render_timeout),
            std::tuple("http://render:80", "m", 1s));
}

}  // namespace
}  // namespace drover::routing
