#include "local/provider/node_class.h"

#include <algorithm>

#include "api/node_labels.h"
#include "kube/crd.h"

template const drover::kube::Codec& drover::kube::codec_of<drover::provider::NodeClass>();

namespace drover::provider {

void Fault::describe(kube::Fields<Fault>& field) {
  // Less than a year, so that a delay which is stored can also be read.
  constexpr std::string_view delay = "^([0-9]{1,3}(ms|s|m|h)){1,4}$";
  field(&Fault::instance_type, "Only machines of this type.");
  field(&Fault::zone, "Only machines in this zone.");
  field(&Fault::capacity_type, "Only spot, on-demand or reserved machines.");
  field(&Fault::sold_out, "None can be launched.");
  field(&Fault::quota, "How many of them may exist at once.").range(0, 1'000'000);
  field(&Fault::launch_hangs, "The launch never ends.");
  field(&Fault::never_registers, "The machine is launched, and no node appears.");
  field(&Fault::gpu_missing, "The node never offers its GPUs.");
  field(&Fault::boot_delay, "From the launch to the node.").pattern(delay);
  field(&Fault::setup_delay, "From the node to its GPUs and the end of its startup taints.")
      .pattern(delay);
  field(&Fault::label_delay, "From then to its late labels.").pattern(delay);
  field(&Fault::taints, "Taints that the node is born with, and that nothing removes.").size(0, 16);
  field(&Fault::late_labels, "Labels that the node gets last, and its claim never.");
  field(&Fault::time_slices, "How many GPUs the node offers for each that it has.").range(1, 1000);
  field(&Fault::overhead, "How much less pods can have than the catalogue says.");
}

void NodeClassSpec::describe(kube::Fields<NodeClassSpec>& field) {
  field(&NodeClassSpec::faults, "What goes wrong, and with which machines.").size(0, 100);
}

boost::json::value NodeClass::crd() { return kube::make_crd<NodeClass>(); }

bool Fault::applies_to(const kube::Labels& machine) const {
  const auto allows = [&](const std::string& wanted, std::string_view key) {
    return wanted.empty() || wanted == kube::value_of(machine, key);
  };
  return allows(instance_type, api::node_label::instance_type) &&
         allows(zone, api::node_label::zone) &&
         allows(capacity_type, api::node_label::capacity_type);
}

Fault faults_of(const kube::Labels& machine, std::span<const Fault> faults) {
  Fault all;
  for (const Fault& fault : faults) {
    if (!fault.applies_to(machine)) continue;
    all.sold_out |= fault.sold_out;
    all.launch_hangs |= fault.launch_hangs;
    all.never_registers |= fault.never_registers;
    all.gpu_missing |= fault.gpu_missing;
    all.boot_delay = std::max(all.boot_delay, fault.boot_delay);
    all.setup_delay = std::max(all.setup_delay, fault.setup_delay);
    all.label_delay = std::max(all.label_delay, fault.label_delay);
    all.taints.insert(all.taints.end(), fault.taints.begin(), fault.taints.end());
    all.late_labels.add(fault.late_labels);
    all.time_slices = std::max(all.time_slices, fault.time_slices);
    all.overhead.insert(fault.overhead.begin(), fault.overhead.end());
  }
  return all;
}

}  // namespace drover::provider
