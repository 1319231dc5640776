#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kube/conditions.h"
#include "kube/selector.h"

// The parts of a pod that decide where it can run.
namespace drover::api {

using ResourceList = std::map<std::string, Quantity, std::less<>>;

Quantity amount_of(const ResourceList& list, std::string_view name);  // 0 if it is absent.
void add_amounts(ResourceList& total, const ResourceList& more, std::int64_t times = 1);

struct Resources {
  ResourceList limits;
  ResourceList requests;

  static void describe(kube::Fields<Resources>& field);
  bool operator==(const Resources&) const = default;
};
BOOST_DESCRIBE_STRUCT(Resources, (), (limits, requests))

// `gte`, `lte` and `min_values` are Karpenter's, and never on a pod.
struct NodeRequirement {
  enum class Operator : std::uint8_t { in, not_in, exists, does_not_exist, gt, lt, gte, lte };
  BOOST_DESCRIBE_NESTED_ENUM(Operator, in, not_in, exists, does_not_exist, gt, lt, gte, lte)

  std::string key;
  Operator operator_ = Operator::in;
  std::vector<std::string> values;
  std::optional<std::int32_t> min_values;

  bool matches(const kube::Labels& labels) const;

  static void describe(kube::Fields<NodeRequirement>& field);
  bool operator==(const NodeRequirement&) const = default;
};
BOOST_DESCRIBE_STRUCT(NodeRequirement, (), (key, operator_, values, min_values))

struct NodeTerm {
  std::vector<NodeRequirement> match_expressions;
  std::vector<NodeRequirement> match_fields;

  bool operator==(const NodeTerm&) const = default;
};
BOOST_DESCRIBE_STRUCT(NodeTerm, (), (match_expressions, match_fields))

struct NodeTerms {
  std::vector<NodeTerm> node_selector_terms;  // Any one of them will do.

  bool operator==(const NodeTerms&) const = default;
};
BOOST_DESCRIBE_STRUCT(NodeTerms, (), (node_selector_terms))

struct PreferredNodeTerm {
  std::int32_t weight = 1;
  NodeTerm preference;

  bool operator==(const PreferredNodeTerm&) const = default;
};
BOOST_DESCRIBE_STRUCT(PreferredNodeTerm, (), (weight, preference))

struct NodeAffinity {
  NodeTerms required;
  std::vector<PreferredNodeTerm> preferred;

  static void describe(kube::Fields<NodeAffinity>& field);
  bool operator==(const NodeAffinity&) const = default;
};
BOOST_DESCRIBE_STRUCT(NodeAffinity, (), (required, preferred))

struct PodTerm {
  std::optional<kube::LabelSelector> label_selector;
  std::string topology_key;
  std::vector<std::string> namespaces;
  std::optional<kube::LabelSelector> namespace_selector;
  std::vector<std::string> match_label_keys;
  std::vector<std::string> mismatch_label_keys;

  bool operator==(const PodTerm&) const = default;
};
BOOST_DESCRIBE_STRUCT(PodTerm, (),
                      (label_selector, topology_key, namespaces, namespace_selector,
                       match_label_keys, mismatch_label_keys))

struct PreferredPodTerm {
  std::int32_t weight = 1;
  PodTerm pod_affinity_term;

  bool operator==(const PreferredPodTerm&) const = default;
};
BOOST_DESCRIBE_STRUCT(PreferredPodTerm, (), (weight, pod_affinity_term))

struct PodAffinity {
  std::vector<PodTerm> required;
  std::vector<PreferredPodTerm> preferred;

  static void describe(kube::Fields<PodAffinity>& field);
  bool operator==(const PodAffinity&) const = default;
};
BOOST_DESCRIBE_STRUCT(PodAffinity, (), (required, preferred))

struct Affinity {
  NodeAffinity node_affinity;
  PodAffinity pod_affinity;
  PodAffinity pod_anti_affinity;

  bool operator==(const Affinity&) const = default;
};
BOOST_DESCRIBE_STRUCT(Affinity, (), (node_affinity, pod_affinity, pod_anti_affinity))

struct Spread {
  enum class When : std::uint8_t { do_not_schedule, schedule_anyway };
  BOOST_DESCRIBE_NESTED_ENUM(When, do_not_schedule, schedule_anyway)
  enum class Policy : std::uint8_t { honor, ignore };
  BOOST_DESCRIBE_NESTED_ENUM(Policy, honor, ignore)

  std::int32_t max_skew = 1;
  std::string topology_key;
  When when_unsatisfiable = When::do_not_schedule;
  std::optional<kube::LabelSelector> label_selector;
  std::optional<std::int32_t> min_domains;
  Policy node_affinity_policy = Policy::honor;
  Policy node_taints_policy = Policy::ignore;
  std::vector<std::string> match_label_keys;

  bool operator==(const Spread&) const = default;
};
BOOST_DESCRIBE_STRUCT(Spread, (),
                      (max_skew, topology_key, when_unsatisfiable, label_selector, min_domains,
                       node_affinity_policy, node_taints_policy, match_label_keys))

struct Taint {
  std::string key;
  std::string value;
  std::string effect;

  static void describe(kube::Fields<Taint>& field);
  bool operator==(const Taint&) const = default;
};
BOOST_DESCRIBE_STRUCT(Taint, (), (key, value, effect))

struct Toleration {
  std::string key;
  std::string operator_;  // "Exists", or else "Equal".
  std::string value;
  std::string effect;
  std::optional<std::int64_t> toleration_seconds;

  bool tolerates(const Taint& taint) const;
  bool operator==(const Toleration&) const = default;
};
BOOST_DESCRIBE_STRUCT(Toleration, (), (key, operator_, value, effect, toleration_seconds))

struct ContainerPort {
  std::int32_t host_port = 0;
  std::int32_t container_port = 0;
  std::string host_ip;
  std::string protocol;

  static void describe(kube::Fields<ContainerPort>& field);
  bool operator==(const ContainerPort&) const = default;
};
BOOST_DESCRIBE_STRUCT(ContainerPort, (), (host_port, container_port, host_ip, protocol))

struct SizedContainer {
  Resources resources;
  std::vector<ContainerPort> ports;
  std::string restart_policy;  // "Always" makes an init container a sidecar.

  bool operator==(const SizedContainer&) const = default;
};
BOOST_DESCRIBE_STRUCT(SizedContainer, (), (resources, ports, restart_policy))

struct SchedulingGate {
  std::string name;

  bool operator==(const SchedulingGate&) const = default;
};
BOOST_DESCRIBE_STRUCT(SchedulingGate, (), (name))

struct SchedulingSpec {
  std::string node_name;
  std::vector<SizedContainer> containers;
  std::vector<SizedContainer> init_containers;
  ResourceList overhead;
  Resources resources;  // Of the pod as a whole.
  bool host_network = false;
  kube::Labels node_selector;
  Affinity affinity;
  std::vector<Toleration> tolerations;
  std::vector<Spread> topology_spread_constraints;
  std::vector<SchedulingGate> scheduling_gates;
  std::int32_t priority = 0;

  // What the scheduler charges a node for it. A limit stands in for a missing request.
  ResourceList requests() const;

  bool operator==(const SchedulingSpec&) const = default;
};
BOOST_DESCRIBE_STRUCT(SchedulingSpec, (),
                      (node_name, containers, init_containers, overhead, resources, host_network,
                       node_selector, affinity, tolerations, topology_spread_constraints,
                       scheduling_gates, priority))

struct SchedulingTemplate {
  kube::ObjectMeta metadata;
  SchedulingSpec spec;
};
BOOST_DESCRIBE_STRUCT(SchedulingTemplate, (), (metadata, spec))

}  // namespace drover::api

namespace drover::kube {
extern template const Codec& codec_of<api::ResourceList>();
extern template const Codec& codec_of<api::Resources>();
extern template const Codec& codec_of<api::NodeRequirement>();
extern template const Codec& codec_of<api::Taint>();
extern template const Codec& codec_of<api::NodeAffinity>();
extern template const Codec& codec_of<api::SchedulingSpec>();
extern template const Codec& codec_of<api::SchedulingTemplate>();
}  // namespace drover::kube
