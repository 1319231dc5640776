#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "api/service.h"
#include "discovery/cluster_rules.h"
#include "net/address.h"
#include "pools/writer.h"

// The Services that pools name as their pickers, and the EndpointSlices that put routers behind
// them.
namespace drover::pools {

// On what we make. Its value is the routers' namespace, which tells two installations apart.
inline constexpr std::string_view routers_label = "drover.dev/routers";

// One namespace.
struct ServicesSeen {
  std::string routers_ns;
  std::set<net::HostPort> pickers;
  std::shared_ptr<const discovery::Resolution> resolution;
  std::vector<std::shared_ptr<const api::Service>> services;
  std::vector<std::shared_ptr<const api::EndpointSlice>> slices;  // Only those with our label.
};

struct Complaint {
  kube::Ref pool;
  kube::Notice notice;
};

struct ServicePlan {
  std::vector<Write> writes;
  std::vector<Complaint> complaints;
};

ServicePlan plan_services(const ServicesSeen& seen);

}  // namespace drover::pools
