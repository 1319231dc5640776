#pragma once

#include <memory>
#include <string_view>

#include "net/grpc_call.h"

namespace drover::picker {

inline constexpr std::string_view processor_service = "envoy.service.ext_proc.v3.ExternalProcessor";

// For `Check` and `List` of grpc.health.v1.Health. Null for any other path.
std::unique_ptr<net::GrpcHandler> health_handler(std::string_view path, net::GrpcCall& call,
                                                 bool ready);

}  // namespace drover::picker
