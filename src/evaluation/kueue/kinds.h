#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/scheduling.h"
#include "kube/conditions.h"
#include "kube/meta.h"

// As much of Kueue's kinds as we read. Each struct reads both v1beta1 and v1beta2.
namespace drover::evaluation::kueue {

inline constexpr std::string_view group = "kueue.x-k8s.io";
inline constexpr std::string_view new_version = "v1beta2";
inline constexpr std::string_view old_version = "v1beta1";
inline constexpr std::string_view pod_set_name = "main";
inline constexpr std::string_view finalizer = "kueue.x-k8s.io/resource-in-use";
inline constexpr std::string_view job_uid_label = "kueue.x-k8s.io/job-uid";

constexpr kube::Resource in_version(kube::Resource resource, std::string_view version) {
  resource.version = version;
  return resource;
}

struct ContainerNeeds {
  std::string name;
  api::Resources resources;
};
BOOST_DESCRIBE_STRUCT(ContainerNeeds, (), (name, resources))

// What decides quota and flavors.
struct Footprint {
  std::vector<ContainerNeeds> containers;
  std::vector<ContainerNeeds> init_containers;
  std::vector<boost::json::object> tolerations;
};
BOOST_DESCRIBE_STRUCT(Footprint, (), (containers, init_containers, tolerations))

struct PodTemplate {
  Footprint spec;
};
BOOST_DESCRIBE_STRUCT(PodTemplate, (), (spec))

struct PodSet {
  std::string name;
  std::int32_t count = 1;
  PodTemplate pod;

  static void describe(kube::Fields<PodSet>& field) { field(&PodSet::pod).named("template"); }
};
BOOST_DESCRIBE_STRUCT(PodSet, (), (name, count, pod))

struct ClassRef {
  std::string kind;
  std::string name;
};
BOOST_DESCRIBE_STRUCT(ClassRef, (), (kind, name))

struct WorkloadSpec {
  std::string queue_name;
  std::vector<PodSet> pod_sets;
  bool active = true;
  std::optional<std::int32_t> maximum_execution_time_seconds;
  ClassRef priority_class_ref;
  std::string priority_class_name;  // This and the next are v1beta1's.
  std::string priority_class_source;
};
BOOST_DESCRIBE_STRUCT(WorkloadSpec, (),
                      (queue_name, pod_sets, active, maximum_execution_time_seconds,
                       priority_class_ref, priority_class_name, priority_class_source))

struct Assignment {
  kube::Labels flavors;  // By resource.
  std::optional<boost::json::object> topology_assignment;
};
BOOST_DESCRIBE_STRUCT(Assignment, (), (flavors, topology_assignment))

struct Admission {
  std::string cluster_queue;
  std::vector<Assignment> pod_set_assignments;
};
BOOST_DESCRIBE_STRUCT(Admission, (), (cluster_queue, pod_set_assignments))

struct PodSetUpdate {
  std::string name;
  kube::Labels labels;
  kube::Labels annotations;
  kube::Labels node_selector;
  std::vector<boost::json::object> tolerations;
};
BOOST_DESCRIBE_STRUCT(PodSetUpdate, (), (name, labels, annotations, node_selector, tolerations))

struct AdmissionCheck {
  std::string name;
  std::vector<PodSetUpdate> pod_set_updates;
};
BOOST_DESCRIBE_STRUCT(AdmissionCheck, (), (name, pod_set_updates))

inline constexpr std::string_view seconds_run_field = "accumulatedPastExecutionTimeSeconds";
inline constexpr std::string_view old_seconds_run_field = "accumulatedPastExexcutionTimeSeconds";

struct WorkloadStatus {
  kube::Conditions conditions;
  std::optional<Admission> admission;
  std::vector<AdmissionCheck> admission_checks;
  std::int32_t seconds_run = 0;
  std::int32_t old_seconds_run = 0;

  static void describe(kube::Fields<WorkloadStatus>& field) {
    field(&WorkloadStatus::seconds_run).named(seconds_run_field);
    field(&WorkloadStatus::old_seconds_run).named(old_seconds_run_field);
  }
};
BOOST_DESCRIBE_STRUCT(WorkloadStatus, (),
                      (conditions, admission, admission_checks, seconds_run, old_seconds_run))

struct Workload {
  static constexpr kube::Resource resource{group, new_version, "Workload", "workloads"};

  bool is(std::string_view condition) const { return kube::is_true(status.conditions, condition); }
  bool holds_quota() const { return is("QuotaReserved") && !is("Finished"); }
  std::int64_t seconds_run() const { return std::max(status.seconds_run, status.old_seconds_run); }

  kube::ObjectMeta metadata;
  WorkloadSpec spec;
  WorkloadStatus status;
};
BOOST_DESCRIBE_STRUCT(Workload, (), (metadata, spec, status))

struct FlavorSpec {
  kube::Labels node_labels;
  std::vector<boost::json::object> tolerations;
};
BOOST_DESCRIBE_STRUCT(FlavorSpec, (), (node_labels, tolerations))

struct Flavor {
  static constexpr kube::Resource resource{group, new_version, "ResourceFlavor", "resourceflavors",
                                           false};
  kube::ObjectMeta metadata;
  FlavorSpec spec;
};
BOOST_DESCRIBE_STRUCT(Flavor, (), (metadata, spec))

struct WorkloadClass {
  static constexpr kube::Resource resource{group, new_version, "WorkloadPriorityClass",
                                           "workloadpriorityclasses", false};
  kube::ObjectMeta metadata;
  std::int32_t value = 0;
};
BOOST_DESCRIBE_STRUCT(WorkloadClass, (), (metadata, value))

struct PodClass {
  static constexpr kube::Resource resource{"scheduling.k8s.io", "v1", "PriorityClass",
                                           "priorityclasses", false};
  kube::ObjectMeta metadata;
  std::int32_t value = 0;
  bool global_default = false;
};
BOOST_DESCRIBE_STRUCT(PodClass, (), (metadata, value, global_default))

}  // namespace drover::evaluation::kueue

namespace drover::kube {
extern template const Codec& codec_of<evaluation::kueue::Workload>();
}  // namespace drover::kube
