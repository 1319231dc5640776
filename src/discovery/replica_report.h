#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "kube/meta.h"
#include "net/address.h"
#include "routing/booking.h"
#include "routing/outcomes.h"

namespace drover::discovery {

// Marks a router's Lease, and names the annotation that holds its report.
inline constexpr std::string_view replica_key = "drover.dev/router";

// Kubernetes allows an object 256 KiB of annotations.
inline constexpr std::size_t largest_report = 240U << 10U;

// How the console reaches a router.
struct ConsoleContact {
  std::optional<net::HostPort> status;  // Its metrics port, if that serves its figures.
  std::string explain_key;              // Its gateway's.

  bool operator==(const ConsoleContact&) const = default;
};

// What one router replica tells the controllers.
struct ReplicaReport {
  std::string ns;                       // The only namespace that it serves, if not empty.
  std::optional<net::HostPort> picker;  // Where gateways reach its picker.
  std::map<std::string, routing::Demand> demand;
  // The on-demand adapters that were used lately, and how long ago.
  std::map<std::string, Duration> idle;
  std::map<std::string, routing::ElasticUse> elastic;  // Models that scale to zero.
  std::set<std::string> drained;                       // By `drain_id`.
  routing::OutcomesByTarget outcomes;                  // Of watched rewrites.
  bool truncated = false;                              // Some demand or drains did not fit.
  ConsoleContact contact;

  // Whether this replica lets the drain end.
  bool has_finished(const kube::Key& pod, std::string_view token) const;

  bool operator==(const ReplicaReport&) const = default;
};

// What does not fit is taken from the namespaces that have the most.
std::string format_report(const ReplicaReport& report);

// A text that cannot be read, or is of a later version, gives a report that finishes no drain.
ReplicaReport parse_report(std::string_view text);

}  // namespace drover::discovery
