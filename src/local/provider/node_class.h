#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/scheduling.h"

// What goes wrong with simulated machines. node_class.cpp says what each field means.
namespace drover::provider {

struct Fault {
  std::string instance_type;
  std::string zone;
  std::string capacity_type;

  bool sold_out = false;
  std::optional<std::int32_t> quota;
  bool launch_hangs = false;
  bool never_registers = false;
  bool gpu_missing = false;
  std::optional<Duration> boot_delay;
  std::optional<Duration> setup_delay;
  std::optional<Duration> label_delay;
  std::vector<api::Taint> taints;
  kube::Labels late_labels;
  std::int32_t time_slices = 1;
  api::ResourceList overhead;

  bool applies_to(const kube::Labels& machine) const;

  static void describe(kube::Fields<Fault>& field);
};
BOOST_DESCRIBE_STRUCT(Fault, (),
                      (instance_type, zone, capacity_type, sold_out, quota, launch_hangs,
                       never_registers, gpu_missing, boot_delay, setup_delay, label_delay, taints,
                       late_labels, time_slices, overhead))

// All that apply to a machine, as one. Quotas are left out, since each counts its own machines.
Fault faults_of(const kube::Labels& machine, std::span<const Fault> faults);

struct NodeClassSpec {
  std::vector<Fault> faults;

  static void describe(kube::Fields<NodeClassSpec>& field);
};
BOOST_DESCRIBE_STRUCT(NodeClassSpec, (), (faults))

struct NodeClass {
  static constexpr kube::Resource resource{"drover.dev", "v1alpha1", "SimulatedNodeClass",
                                           "simulatednodeclasses", false};
  static boost::json::value crd();

  kube::ObjectMeta metadata;
  NodeClassSpec spec;
};
BOOST_DESCRIBE_STRUCT(NodeClass, (), (metadata, spec))

}  // namespace drover::provider

extern template const drover::kube::Codec& drover::kube::codec_of<drover::provider::NodeClass>();
