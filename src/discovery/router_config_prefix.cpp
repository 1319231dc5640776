#include "discovery/router_config_parts.h"
#include "net/url.h"

namespace drover::discovery {
namespace {

// The cache's size in tokens, or 0 to take each engine's word.
std::uint64_t read_approximate(const Settings& parameters) {
  parameters.ignore({"blockSize", "maxPrefixBlocksToMatch", "maxPrefixTokensToMatch"});
  // llm-d counts its capacity in blocks, which it never lets be smaller than 64 tokens.
  const double block = std::max(parameters.positive_or("blockSizeTokens", 16), 64.0);
  const double tokens = block * parameters.positive_or("lruCapacityPerServer", 31'250);
  return parameters.flag("autoTune", true) ? 0 : static_cast<std::uint64_t>(std::min(tokens, 1e10));
}

void read_precise(const Settings& parameters, KvOptions& kv) {
  // Events carry their block size, and each endpoint has an index of its own in memory.
  parameters.section("tokenProcessorConfig").ignore({"blockSize", "blockSizeTokens", "hashSeed"});
  parameters.section("indexerConfig")
      .ignore({"kvBlockIndexConfig", "kvCacheBackendConfigs", "tokenizersPoolConfig"});
  kv.speculative = parameters.flag("speculativeIndexing", false);
  kv.speculative_ttl = parameters.duration("speculativeTTL").value_or(kv.speculative_ttl);

  const Settings events = parameters.section("kvEventsConfig");
  events.ignore({"concurrency", "discoverPods"});
  events.one_of<bool>("engineType", {{"vllm", true}, {"sglang", true}});
  kv.bind = events.text("zmqEndpoint");
  kv.topic = events.text("topicFilter", kv.topic);

  const Settings pods = events.section("podDiscoveryConfig");
  pods.ignore({"podLabelSelector", "podNamespace"});
  if (const std::uint16_t port = pods.port("socketPort", 0)) kv.port = port;
  kv.replay_port = pods.port("replaySocketPort", 0);
}

void read_tokenizer(const Settings& parameters, KvOptions& kv) {
  parameters.ignore({"estimate", "udsTokenizerConfig"});
  kv.render_model = parameters.text("modelName");
  const Settings vllm = parameters.section("vllm");
  vllm.ignore({"mmTimeout"});
  kv.render_timeout = vllm.duration("timeout").value_or(kv.render_timeout);
  kv.render_url = vllm.text("url");
  if (kv.render_url.empty()) return;
  if (const auto url = net::Url::parse(kv.render_url); !url)
    vllm.refuse("url", url.error().message);
}

}  // namespace

void read_prefix_producers(Catalog& catalog, RouterConfig& config) {
  // Older configurations give each producer's parameters to its scorer.
  for (const char* type : {"prefix-cache-scorer", "approx-prefix-cache-producer"}) {
    for (const Declared& plugin : catalog.claim(type)) {
      if (const std::uint64_t tokens = read_approximate(plugin.parameters))
        config.scraping.cache_tokens = tokens;
    }
  }

  KvOptions kv;
  bool precise = false;
  for (const char* type : {"precise-prefix-cache-producer", "precise-prefix-cache-scorer"}) {
    for (const Declared& plugin : catalog.claim(type)) {
      const bool follows_another = std::exchange(precise, true);
      if (follows_another && !plugin.parameters.present()) continue;
      if (follows_another) plugin.entry.refuse("", "Drover follows only one source of KV events");
      read_precise(plugin.parameters, kv);
    }
  }
  for (const char* type : {"tokenizer", "token-producer"}) {
    for (const Declared& plugin : catalog.claim(type)) read_tokenizer(plugin.parameters, kv);
  }
  if (precise) config.kv = std::move(kv);
}

}  // namespace drover::discovery
