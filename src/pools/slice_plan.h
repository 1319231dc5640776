#pragma once

#include <memory>
#include <set>
#include <vector>

#include "api/service.h"
#include "net/address.h"
#include "pools/writer.h"

namespace drover::pools {

// One slice for each address family and port among the pickers that a slice may hold.
std::vector<api::EndpointSlice> slices_for(const api::Service& service,
                                           const std::set<net::HostPort>& pickers);

// The writes that leave exactly the wanted slices.
std::vector<Write> plan_slices(const std::vector<api::EndpointSlice>& wanted,
                               const std::vector<std::shared_ptr<const api::EndpointSlice>>& seen);

}  // namespace drover::pools
