#include "picker/pool_choice.h"

#include "base/text.h"

namespace drover::picker {
namespace {

struct ServiceName {
  std::string_view name;
  std::string_view ns;
};

// The authority is SERVICE.NAMESPACE[.svc...][:PORT], which Istio puts after "outbound|PORT||".
// Nothing for an address or a bare name.
std::optional<ServiceName> service_in(std::string_view authority) {
  authority.remove_prefix(authority.rfind('|') + 1);
  const auto labels = split(authority.substr(0, authority.find(':')), '.');
  if (labels.size() < 2 || is_digit(labels[0].front())) return std::nullopt;
  return ServiceName{labels[0], labels[1]};
}

std::vector<std::string_view> pools_behind(const routing::RouteTable& table, ServiceName service) {
  std::vector<std::string_view> found;
  const std::string prefix = fmt::format("{}/", service.ns);
  for (auto pool = table.pools.lower_bound(prefix);
       pool != table.pools.end() && pool->first.starts_with(prefix); ++pool) {
    if (pool->second.any->traits->picker_service == service.name) found.emplace_back(pool->first);
  }
  return found;
}

}  // namespace

std::expected<std::string, Refusal> choose_pool(const routing::RouteTable& table,
                                                std::string_view named,
                                                std::string_view authority) {
  if (!named.empty()) return std::string(named);
  if (table.pools.empty())
    return std::unexpected(Refusal::unavailable("there is no pool", "rejected-no-endpoints"));
  const auto service = service_in(authority);
  // A call to one namespace's Service must never reach another's pool, even if its own is gone.
  if (table.pools.size() == 1 &&
      (!service || table.pools.begin()->first.starts_with(fmt::format("{}/", service->ns)))) {
    return table.pools.begin()->first;
  }
  const auto found = service ? pools_behind(table, *service) : std::vector<std::string_view>();
  if (found.size() == 1) return std::string(found.front());
  return std::unexpected(
      Refusal{500, ErrorCode::internal,
              fmt::format("the picker was called as {:?}, which is the Service of {} pools: have "
                          "the gateway send the gRPC metadata `{}: NAMESPACE/NAME`",
                          truncate(authority, 300), found.size(), pool_header)});
}

}  // namespace drover::picker
