#pragma once

#include <string>
#include <string_view>

#include "picker/page.h"
#include "routing/balancer.h"

namespace drover::picker {

// An endpoint as llm-d's labels name it. Without a pod, both names are its address.
struct EndpointName {
  EndpointName(routing::Endpoint& endpoint, routing::Balancer& balancer);

  std::string name;  // POD-rank-N.
  std::string port;
  std::string ns;
  std::string pod;
};

// The gauges of a pool and of its endpoints, which come and go with them.
void report_pool(Page& page, std::string_view name, const routing::Route& pool,
                 routing::Balancer& balancer);

}  // namespace drover::picker
