#include "routing/table.h"

#include <algorithm>
#include <tuple>

#include "routing/prompt.h"

namespace drover::routing {
namespace {

constexpr std::string_view name_separator = "::";

// Calls `visit(model, endpoint)`; the endpoint is null for a departed model.
template <class Visit>
void for_each_model(const PoolView& pool, const Visit& visit) {
  for (const PoolView::Member& member : pool.members) {
    if (!member.models) continue;
    for (const engine::Model& model : *member.models) visit(model, member.endpoint);
  }
  for (const engine::Model& model : pool.departed) visit(model, nullptr);
}

std::vector<const PoolView*> oldest_first(const std::vector<PoolView>& pools) {
  std::vector<const PoolView*> sorted;
  sorted.reserve(pools.size());
  for (const PoolView& pool : pools) sorted.push_back(&pool);
  std::ranges::sort(sorted, {}, [](const PoolView* pool) {
    return std::tie(pool->created, pool->ns, pool->name);
  });
  return sorted;
}

// A pod that two pools select is listed once.
void remove_repeats(std::vector<std::shared_ptr<Endpoint>>& endpoints) {
  std::ranges::sort(endpoints, {}, [](const auto& endpoint) {
    return std::tuple(std::string_view(endpoint->address()), endpoint.get());
  });
  endpoints.erase(std::ranges::unique(endpoints).begin(), endpoints.end());
}

Route new_route(const PoolView& pool, const engine::Model& model, const NameClaims& claims) {
  const auto claim = claims.find(model.id);
  return {
      .ns = pool.ns,
      .full_name =
          pool.ns.empty() ? model.id : fmt::format("{}{}{}", pool.ns, name_separator, model.id),
      .has_bare_name = pool.ns.empty() || (claim != claims.end() && claim->second.ns == pool.ns),
      .model = model,
      .created = pool.created,
      .seed = hash_bytes(model.id)};
}

}  // namespace

NameClaims settle_claims(const std::vector<PoolView>& pools, const BareNamePolicy& policy,
                         const NameClaims& before) {
  std::set<Holder> existing;
  std::map<std::string_view, std::vector<const PoolView*>> offers;
  for (const PoolView* pool : oldest_first(pools)) {
    if (!policy.allows(pool->ns)) continue;
    existing.insert({pool->ns, pool->name});
    for_each_model(*pool, [&](const engine::Model& model, const auto& /*endpoint*/) {
      // It would pass for the full name of another namespace's model.
      if (model.id.contains(name_separator)) return;
      auto& offering = offers[model.id];
      if (offering.empty() || offering.back() != pool) offering.push_back(pool);
    });
  }

  NameClaims claims;
  std::map<std::string_view, std::size_t> idle;
  for (const auto& [name, holder] : before) {
    if (existing.contains(holder) &&
        (offers.contains(name) || ++idle[holder.ns] <= most_idle_claims)) {
      claims.emplace(name, holder);
    }
  }
  for (const auto& [name, offering] : offers) {
    // When the holding pool goes, the name stays in its namespace if it can.
    const auto held = before.find(name);
    auto heir = held == before.end() ? offering.end()
                                     : std::ranges::find(offering, held->second.ns, &PoolView::ns);
    if (heir == offering.end()) heir = offering.begin();
    claims.try_emplace(std::string(name), (*heir)->ns, (*heir)->name);
  }
  return claims;
}

RouteTable build_table(const std::vector<PoolView>& pools, const NameClaims& claims) {
  RouteTable table;
  std::map<std::pair<std::string_view, std::string_view>, Route> routes;
  for (const PoolView* pool : oldest_first(pools)) {
    bool starting = pool->pods_starting;
    for (const PoolView::Member& member : pool->members) {
      table.endpoints.push_back(member.endpoint);
      if (!member.models) ++table.silent_endpoints;
      starting |= !member.models;
    }
    for_each_model(*pool, [&](const engine::Model& model, std::shared_ptr<Endpoint> endpoint) {
      const auto [entry, is_new] = routes.try_emplace({pool->ns, model.id});
      Route& route = entry->second;
      if (is_new) route = new_route(*pool, model, claims);
      if (endpoint) route.endpoints.push_back(std::move(endpoint));
      route.endpoints_coming |= starting;
    });
  }
  remove_repeats(table.endpoints);
  for (auto& [key, route] : routes) {
    remove_repeats(route.endpoints);
    const auto& shared = table.routes.emplace_back(std::make_shared<const Route>(std::move(route)));
    table.by_name.insert_or_assign(shared->full_name, shared);
    if (shared->has_bare_name) table.by_name.emplace(shared->model.id, shared);
  }
  return table;
}

}  // namespace drover::routing
