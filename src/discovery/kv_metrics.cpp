#include "discovery/kv_metrics.h"

#include <initializer_list>
#include <utility>

namespace drover::discovery {

void add_kv_metrics(Metrics::Families& families, const KvCounts& counts,
                    std::span<const KvStream* const> streams) {
  using Rows = std::initializer_list<std::pair<const char*, std::uint64_t>>;
  const auto add_counter = [&](const char* name, const char* help, const char* label, Rows rows) {
    auto& family = families.emplace_back(name, help, prometheus::MetricType::Counter);
    for (const auto& [value, count] : rows) {
      add_sample(family, {{label, value}}, static_cast<double>(count));
    }
  };
  const auto add_gauge = [&](const char* name, const char* help, auto read) {
    auto& family = families.emplace_back(name, help, prometheus::MetricType::Gauge);
    for (const KvStream* stream : streams) {
      add_sample(family, {{"endpoint", stream->endpoint().address()}},
                 static_cast<double>((stream->*read)()));
    }
  };

  const auto& [stored, removed, cleared, unknown] = counts.events;
  add_counter("drover_kv_events_total", "KV events received.", "type",
              {{"stored", stored}, {"removed", removed}, {"cleared", cleared}, {"other", unknown}});
  const auto& [applied, parent, block, group, size, full] = counts.outcomes;
  add_counter("drover_kv_events_dropped_total", "KV events that were not used, or not wholly.",
              "reason",
              {{"unknown_parent", parent},
               {"unknown_block", block},
               {"other_group", group},
               {"odd_size", size},
               {"full", full}});
  add_counter("drover_kv_messages_dropped_total", "Batches of KV events that were not read.",
              "reason",
              {{"malformed", counts.malformed},
               {"unknown_endpoint", counts.unknown_endpoint},
               {"overflow", counts.overflowed}});
  add_counter("drover_kv_gaps_total", "Breaks in the sequence of an endpoint's KV events.",
              "outcome",
              {{"replayed", counts.gaps_replayed},
               {"lost", counts.gaps_lost},
               {"restart", counts.restarts}});
  add_gauge("drover_kv_connected", "1 while the endpoint's KV events are followed.",
            &KvStream::connected);
  add_gauge("drover_kv_live", "1 while all of the endpoint's cache is known.", &KvStream::live);
  add_gauge("drover_kv_blocks", "Blocks known to be in the endpoint's cache.", &KvStream::blocks);
}

}  // namespace drover::discovery
