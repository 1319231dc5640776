#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gateway/call.h"

// /v1/models, merged from all endpoints and narrowed to what the caller's key may use.
namespace drover::gateway {

// "" for the list, the decoded name for /v1/models/NAME, and nothing for any other path.
std::optional<std::string> model_in_path(std::string_view path);

net::Response list_models(const Call& call);
OrRefusal<net::Response> describe_model(const Call& call, std::string_view name);

// A model that the caller may not use is not found either, so that its name reveals nothing.
OrRefusal<std::shared_ptr<const routing::Route>> find_route(const Call& call,
                                                            std::string_view name);

}  // namespace drover::gateway
