#pragma once

#include <expected>
#include <string>
#include <string_view>

#include "picker/refusal.h"
#include "routing/table.h"

namespace drover::picker {

inline constexpr std::string_view pool_header = "x-drover-pool";

// Which of many pools a gRPC call means, as namespace/name: the one that it names in
// `pool_header`, else the one whose picker's Service it dialled, else the only one, unless the
// Service is in another namespace.
std::expected<std::string, Refusal> choose_pool(const routing::RouteTable& table,
                                                std::string_view named, std::string_view authority);

}  // namespace drover::picker
