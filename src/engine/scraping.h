#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "engine/dialect.h"
#include "kube/labels.h"
#include "net/tls.h"

namespace drover::engine {

using kube::Labels;

// By AIBrix's or llm-d's engine label.
bool is_labelled_sglang(const Labels& labels);

// Paths of PEM files; any may be empty.
struct ScrapingTls {
  bool skip_verification = true;
  std::string authority;
  std::string certificate;
  std::string key;
};

// Where engines' metrics are, and how to read them.
struct Scraping {
  // Has pages fetched over HTTPS. The files are read once, now.
  Result<> use_tls(const ScrapingTls& files);

  // Has the default engine's figure read from the series that `spec` names, or from none if it is
  // empty.
  Result<> set_gauge(Gauge::Meaning meaning, std::string_view spec);

  // By the pod's engine label. A pod without one, or with an unknown one, has the default engine.
  const std::shared_ptr<const Dialect>& dialect_for(const Labels& labels) const;

  std::string path = "/metrics";
  std::uint16_t port = 0;                      // 0 for the endpoint's own.
  std::shared_ptr<const net::TlsContext> tls;  // Null for the endpoint's own scheme.
  std::optional<Duration> interval;            // While an endpoint is busy.
  std::uint64_t cache_tokens = 0;              // Unless 0, replaces the size that engines report.

  std::string engine_label = "llm-d.ai/engine-type";
  std::string default_engine = "vllm";
  std::map<std::string, std::shared_ptr<const Dialect>, std::less<>> engines{
      {"vllm", Dialect::common()},         {"sglang", Dialect::common()},
      {"trtllm-serve", Dialect::common()}, {"triton-tensorrt-llm", Dialect::common()},
      {"triton", Dialect::triton()},
  };
};

}  // namespace drover::engine
