#include "discovery/replica_report.h"

#include <algorithm>

#include <boost/json.hpp>

#include "discovery/replica_drains.h"
#include "kube/json_text.h"

namespace drover::discovery {
namespace {

constexpr std::int32_t report_version = 1;
constexpr std::size_t report_frame = 1024;  // For all but the demand and the drains.
constexpr std::size_t idle_entry_frame = 16;
constexpr std::size_t outcome_entry_frame = 64;
constexpr std::int64_t most_outcomes = 1'000'000'000'000;
constexpr std::int64_t longest_idle_ms = 86'400'000;

struct StoredDemand {
  std::int32_t waiting = 0;
  std::int32_t running = 0;
};
BOOST_DESCRIBE_STRUCT(StoredDemand, (), (waiting, running))

struct StoredUse : StoredDemand {
  std::int64_t idle_ms = 0;
  std::optional<bool> only_spare;
};
BOOST_DESCRIBE_STRUCT(StoredUse, (StoredDemand), (idle_ms, only_spare))

struct StoredOutcomes {
  std::int64_t requests = 0;
  std::int64_t failed = 0;
};
BOOST_DESCRIBE_STRUCT(StoredOutcomes, (), (requests, failed))

struct StoredReport {
  std::int32_t version = 0;
  std::string namespace_;
  std::string picker;
  std::map<std::string, StoredDemand> demand;
  std::map<std::string, std::int64_t> idle_ms;
  std::map<std::string, StoredUse> elastic;
  std::vector<std::string> drained;
  std::map<std::string, StoredOutcomes> outcomes;
  std::optional<bool> truncated;
  std::string status;
  std::string explain_key;
};
BOOST_DESCRIBE_STRUCT(StoredReport, (),
                      (version, namespace_, picker, demand, idle_ms, elastic, drained, outcomes,
                       truncated, status, explain_key))

// A model's demand or use or, with neither, a finished drain.
struct ReportEntry {
  const std::string* name;
  const routing::Demand* demand;
  const routing::ElasticUse* use;
  std::size_t bytes;
  std::size_t namespace_bytes;  // Up to and with this entry.
};

StoredDemand stored_form(const routing::Demand& demand) {
  return {static_cast<std::int32_t>(demand.waiting), static_cast<std::int32_t>(demand.running)};
}

routing::Demand read_demand(const StoredDemand& demand) {
  return {static_cast<std::uint32_t>(std::max(demand.waiting, 0)),
          static_cast<std::uint32_t>(std::max(demand.running, 0))};
}

Duration read_idle(std::int64_t ms) {
  return std::clamp<std::int64_t>(ms, 0, longest_idle_ms) * 1ms;
}

std::vector<ReportEntry> entries_in_fair_order(const ReplicaReport& report) {
  constexpr std::string_view longest_counts = R"(:{"waiting":2147483647,"running":2147483647})";
  constexpr std::string_view longest_idle = R"(,"idleMs":86400000,"onlySpare":true)";
  std::vector<ReportEntry> entries;
  std::map<std::string, std::size_t> totals;
  const auto add = [&](const std::string& name, const routing::Demand* demand,
                       const routing::ElasticUse* use = nullptr) {
    const std::size_t bytes = boost::json::serialize(name).size() + 1 +
                              (demand ? longest_counts.size() : 0) +
                              (use ? longest_idle.size() : 0);
    std::size_t& total = totals[name.substr(0, name.find_first_of(":/"))];
    entries.push_back({&name, demand, use, bytes, total += bytes});
  };
  for (const auto& [model, use] : report.elastic) add(model, &use, &use);
  for (const auto& [model, demand] : report.demand) add(model, &demand);
  for (const std::string& drain : report.drained) add(drain, nullptr);
  std::ranges::stable_sort(entries, {}, &ReportEntry::namespace_bytes);
  return entries;
}

}  // namespace

bool ReplicaReport::has_finished(const kube::Key& pod, std::string_view token) const {
  return (!ns.empty() && ns != pod.ns) || drained.contains(drain_id(pod, token));
}

std::string format_report(const ReplicaReport& report) {
  StoredReport stored{report_version, report.ns, report.picker ? report.picker->text() : ""};
  if (report.contact.status) stored.status = report.contact.status->text();
  stored.explain_key = report.contact.explain_key;
  std::size_t used = report_frame;
  for (const ReportEntry& entry : entries_in_fair_order(report)) {
    used += entry.bytes;
    if (used > largest_report) {
      stored.truncated = true;
      break;
    }
    if (entry.demand == nullptr) {
      stored.drained.push_back(*entry.name);
    } else if (entry.use != nullptr) {
      stored.elastic[*entry.name] = {stored_form(*entry.use), entry.use->idle / 1ms,
                                     entry.use->only_spare ? std::optional(true) : std::nullopt};
    } else {
      stored.demand[*entry.name] = stored_form(*entry.demand);
    }
  }
  for (const auto& [key, counts] : report.outcomes) {
    used += boost::json::serialize(key).size() + outcome_entry_frame;
    if (used > largest_report) break;
    stored.outcomes[key] = {counts.requests, counts.failed};
  }
  // These only order evictions, so they get what room is left.
  for (const auto& [model, idle] : report.idle) {
    used += model.size() + idle_entry_frame;
    if (used > largest_report) break;
    stored.idle_ms[model] = idle / 1ms;
  }
  return boost::json::serialize(kube::encode(stored));
}

ReplicaReport parse_report(std::string_view text) {
  const auto stored = kube::parse_json(text).and_then(kube::decode<StoredReport>);
  if (!stored || stored->version != report_version) return {};
  ReplicaReport report{.ns = stored->namespace_,
                       .drained = {stored->drained.begin(), stored->drained.end()},
                       .truncated = stored->truncated.value_or(false)};
  if (const auto picker = net::HostPort::parse(stored->picker)) report.picker = *picker;
  if (const auto status = net::HostPort::parse(stored->status)) report.contact.status = *status;
  report.contact.explain_key = stored->explain_key;
  for (const auto& [model, demand] : stored->demand) report.demand[model] = read_demand(demand);
  for (const auto& [model, ms] : stored->idle_ms) report.idle[model] = read_idle(ms);
  for (const auto& [model, use] : stored->elastic)
    report.elastic[model] = {read_demand(use), read_idle(use.idle_ms),
                             use.only_spare.value_or(false)};
  for (const auto& [key, counts] : stored->outcomes) {
    const std::int64_t requests = std::clamp<std::int64_t>(counts.requests, 0, most_outcomes);
    report.outcomes[key] = {requests, std::clamp<std::int64_t>(counts.failed, 0, requests)};
  }
  return report;
}

}  // namespace drover::discovery
