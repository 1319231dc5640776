#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/load.h"
#include "kube/labels.h"
#include "routing/kv_index.h"
#include "routing/prefill_meter.h"
#include "routing/prefix_index.h"
#include "routing/query.h"
#include "routing/spare.h"

namespace drover::routing {

inline constexpr std::string_view role_label = "llm-d.ai/role";

// What discovery says of an endpoint. It can change while the endpoint lives.
struct EndpointFacts {
  std::string id;          // namespace/pod-rank-N, as llm-d names it; the address without a pod.
  std::uint32_t rank = 0;  // The place of its port among the pool's.
  kube::Labels labels;

  bool drained = false;  // It gets no new request.
  std::vector<std::string> drained_models;
  bool may_sleep = false;  // So it is used only while this router's Lease is good.

  bool operator==(const EndpointFacts&) const = default;
};

// Requests that an engine has had lately, with old ones counting for less.
struct Traffic {
  double all = 0;
  double own = 0;
  std::uint32_t ended_since_report = 0;
};

// The prefixes that an endpoint's latest requests found cached there.
class RecentMatches {
 public:
  void add(const Prompt& prompt, std::uint32_t cached);

  // How many of the `latest` found the same prefix as this prompt does.
  std::size_t count(const Prompt& prompt, std::uint32_t cached, std::size_t latest) const;

 private:
  std::array<std::uint32_t, 32> tags_{};
  std::size_t added_ = 0;
};

// An endpoint's load and cache, guarded by the Balancer's lock. What every pick reads comes first.
struct EndpointState {
  using ModelCount = std::pair<std::uint64_t, std::uint32_t>;

  // The engine's last report, corrected by what we have sent and seen end since. Without a report,
  // our own counts stand in.
  std::uint32_t requests() const { return in_flight + foreign_requests; }
  std::uint32_t waiting() const {
    return std::min(reported.waiting + sent_since_report, unanswered + foreign_requests);
  }
  std::uint32_t running() const { return requests() - waiting(); }
  double cache_use() const {
    const bool all_ended = requests() == 0 && reported.running + reported.waiting > 0;
    return all_ended ? 0 : reported.cache_use;
  }

  // How many tokens at the start of the prompt it should have cached: from KV events if it sends
  // them and the query has token ids, and otherwise from what we sent it. In `prompt->tokens()`'s
  // units either way.
  std::uint32_t cached_tokens(const Query& query, std::uint64_t model) const;

  bool is_precise_for(const Query& query) const;

  // Our requests for the model with that hash.
  std::uint32_t in_flight_for(std::uint64_t model) const;

  // All of ours, which a drain waits for.
  std::uint32_t held() const { return in_flight + spare.held(); }

  std::uint32_t in_flight = 0;         // Live ones.
  std::uint32_t unanswered = 0;        // Those of them that have no first byte yet.
  std::uint32_t foreign_requests = 0;  // Reported, less ours: sent by other routers or clients.
  std::uint32_t sent_since_report = 0;
  std::uint64_t address_hash = 0;  // The same in every replica. It never changes, so needs no lock.
  std::uint64_t last_pick = 0;     // The Balancer's count of picks at the time.
  float foreign_share = 0;         // Of its recent requests.
  float capacity = PrefixIndex::default_capacity;  // Of its KV cache, in tokens.
  bool has_report = false;
  bool restricted = false;  // Its facts rule out some requests.
  bool prefill_only = false;
  PrefillMeter prefill;
  engine::Load reported;
  SpareLoad spare;

  std::uint64_t tokens_in_flight = 0;  // Whole prompts, which is what they hold of the KV cache.
  std::uint64_t failed_scrapes = 0;
  Traffic traffic;
  std::vector<ModelCount> in_flight_by_model;
  RecentMatches matches;
  PrefixIndex prefixes;
  std::unique_ptr<KvIndex> kv;  // Null unless its KV events are followed.
  EndpointFacts facts;
  // "BASE:" for SGLang, to which an adapter's name alone means none. Unset until it lists its
  // models.
  std::optional<std::string> adapter_prefix;
};

}  // namespace drover::routing
