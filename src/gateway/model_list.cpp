#include "gateway/model_list.h"

#include <boost/json.hpp>

#include "net/json_response.h"

namespace drover::gateway {
namespace {

boost::json::object model_card(const routing::Route& route, std::string_view id) {
  const engine::Model& model = route.model;
  boost::json::object card{{"id", id},
                           {"object", "model"},
                           {"created", std::chrono::system_clock::to_time_t(route.created)},
                           {"owned_by", route.ns.empty() ? model.owned_by : route.ns},
                           {"full_name", route.full_name}};
  if (!model.parent.empty()) card["parent"] = model.parent;
  if (model.max_model_len > 0) card["max_model_len"] = model.max_model_len;
  return card;
}

}  // namespace

std::optional<std::string> model_in_path(std::string_view path) {
  if (const std::size_t at = path.find("/v1/models"); at != std::string_view::npos) {
    path.remove_prefix(at + std::string_view("/v1").size());
  }
  if (path == "/models") return "";
  constexpr std::string_view folder = "/models/";
  if (!path.starts_with(folder)) return std::nullopt;
  path.remove_prefix(folder.size());
  return net::percent_decode(path).value_or(std::string(path));
}

net::Response list_models(const Call& call) {
  boost::json::array cards;
  for (const auto& route : call.worker.table().routes) {
    if (call.may_use(*route) &&
        (!route->endpoints.empty() || route->endpoints_coming || route->is_alias)) {
      cards.push_back(model_card(*route, route->public_name()));
    }
  }
  return net::json_response(200, {{"object", "list"}, {"data", std::move(cards)}});
}

OrRefusal<net::Response> describe_model(const Call& call, std::string_view name) {
  return find_route(call, name).transform([&](const auto& route) {
    return net::json_response(200, model_card(*route, name));
  });
}

OrRefusal<std::shared_ptr<const routing::Route>> find_route(const Call& call,
                                                            std::string_view name) {
  const routing::RouteTable& table = call.worker.table();
  const auto found = table.by_name.find(name);
  if (found != table.by_name.end() && call.may_use(*found->second)) return found->second;
  if (table.routes.empty() && (!table.complete || table.silent_endpoints > 0)) {
    return refuse(503, "not_ready", "no endpoint has listed its models yet");
  }
  return refuse(404, "model_not_found",
                fmt::format("the model `{}` does not exist; GET /v1/models lists those that do",
                            truncate(name, 600)),
                "model");
}

}  // namespace drover::gateway
