#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "api/node.h"
#include "capacity/planner/problem.h"
#include "workload/marks.h"

// What the controller reads of the built-in kinds, and the marks that only it writes.
namespace drover::capacity::managed {

namespace keys {

// Labels on claims and their nodes.
inline constexpr std::string_view pool = "drover.dev/nodepool";
inline constexpr std::string_view claim = "drover.dev/claim";

// Annotations on claims.
inline constexpr std::string_view pods = "drover.dev/pods";
inline constexpr std::string_view purchase = "drover.dev/purchase";
inline constexpr std::string_view emptying = "drover.dev/emptying";
inline constexpr std::string_view moving = "drover.dev/moving";
inline constexpr std::string_view replaces = "drover.dev/replaces";
inline constexpr std::string_view do_not_disrupt = "drover.dev/do-not-disrupt";

// Annotations on pods.
inline constexpr std::string_view flavor = "drover.dev/flavor";
inline constexpr std::string_view better_flavors = "drover.dev/better-flavors";
inline constexpr std::string_view node = "drover.dev/node";

// Our nodes' taint, and the annotation with which a pool does without it.
inline constexpr std::string_view reserved = workload::marks::reserved;

}  // namespace keys

// No object can have this name, so Karpenter never disrupts a node that is labelled with it.
inline constexpr std::string_view no_stock_pool = "drover_managed";

struct PodProgress {
  std::string phase;
  std::string nominated_node_name;
  kube::Conditions conditions;
};
BOOST_DESCRIBE_STRUCT(PodProgress, (), (phase, nominated_node_name, conditions))

struct Pod {
  static constexpr kube::Resource resource{"", "v1", "Pod", "pods"};

  // Fills `shape`, and drops what that replaces and what nobody reads.
  void slim();

  std::string_view label(std::string_view key) const {
    return kube::value_of(metadata.labels, key);
  }
  std::string_view annotation(std::string_view key) const {
    return kube::value_of(metadata.annotations, key);
  }
  std::string name() const { return kube::key_of(metadata).text(); }

  bool has_ended() const { return status.phase == "Succeeded" || status.phase == "Failed"; }
  bool is_daemon() const;  // It belongs to its node, and goes with it.
  bool is_gated() const;   // By our gate alone.
  bool is_released() const {
    return spec.scheduling_gates.empty() && !annotation(keys::node).empty();
  }
  const kube::Condition* unschedulable() const;  // The scheduler's verdict, or null.
  bool wants_machine() const;

  kube::ObjectMeta metadata;
  api::SchedulingSpec spec;
  PodProgress status;
  Shape shape;
};
BOOST_DESCRIBE_STRUCT(Pod, (), (metadata, spec, status))

// Whether no decision could tell them apart.
bool alike(const Pod& a, const Pod& b);

struct DaemonSetSpec {
  api::SchedulingTemplate template_;
};
BOOST_DESCRIBE_STRUCT(DaemonSetSpec, (), (template_))

struct DaemonSet {
  static constexpr kube::Resource resource{"apps", "v1", "DaemonSet", "daemonsets"};

  void slim();

  kube::ObjectMeta metadata;
  DaemonSetSpec spec;
  Shape shape;
};
BOOST_DESCRIBE_STRUCT(DaemonSet, (), (metadata, spec))

struct PodBudgetSpec {
  std::optional<kube::LabelSelector> selector;
};
BOOST_DESCRIBE_STRUCT(PodBudgetSpec, (), (selector))

struct PodBudgetStatus {
  std::int32_t disruptions_allowed = 0;
};
BOOST_DESCRIBE_STRUCT(PodBudgetStatus, (), (disruptions_allowed))

struct PodBudget {
  static constexpr kube::Resource resource{"policy", "v1", "PodDisruptionBudget",
                                           "poddisruptionbudgets"};

  kube::ObjectMeta metadata;
  PodBudgetSpec spec;
  PodBudgetStatus status;
};
BOOST_DESCRIBE_STRUCT(PodBudget, (), (metadata, spec, status))

}  // namespace drover::capacity::managed
