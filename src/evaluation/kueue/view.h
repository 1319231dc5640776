#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "evaluation/kueue/kinds.h"
#include "kube/store.h"

namespace drover::evaluation::kueue {

// Kueue's objects that belong to no job.
struct Catalog {
  kube::Store<Flavor> flavors;
  kube::Store<WorkloadClass> workload_classes;
  kube::Store<PodClass> pod_classes;
};

// Kueue, as one job sees it.
struct View {
  enum class State : std::uint8_t { unknown, unusable, ready };

  kube::Ref ref(const Workload& workload) const {
    kube::Ref found = kube::ref(workload);
    found.resource.version = version;
    return found;
  }

  State state = State::unusable;
  std::string problem;  // Why it is unusable.
  std::string_view version = new_version;
  const Catalog* catalog = nullptr;
  // Those that a job of this name controls, or once did.
  std::vector<std::shared_ptr<const Workload>> workloads;
};

}  // namespace drover::evaluation::kueue
