#include "picker/pool_choice.h"

#include "base/text.h"

namespace drover::picker {
namespace {

// The authority is SERVICE.NAMESPACE[.svc...][:PORT], which Istio puts after "outbound|PORT||".
std::vector<std::string_view> pools_behind(const routing::RouteTable& table,
                                           std::string_view authority) {
  authority.remove_prefix(authority.rfind('|') + 1);
  const auto labels = split(authority.substr(0, authority.find(':')), '.');
  std::vector<std::string_view> found;
  if (labels.size() < 2) return found;
  const std::string prefix = fmt::format("{}/", labels[1]);
  for (auto pool = table.pools.lower_bound(prefix);
       pool != table.pools.end() && pool->first.starts_with(prefix); ++pool) {
    if (pool->second.any->traits->picker_service == labels[0]) found.emplace_back(pool->first);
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
  if (table.pools.size() == 1) return table.pools.begin()->first;
  const auto found = pools_behind(table, authority);
  if (found.size() == 1) return std::string(found.front());
  return std::unexpected(
      Refusal{500, ErrorCode::internal,
              fmt::format("the picker was called as {:?}, which is the Service of {} pools: have "
                          "the gateway send the gRPC metadata `{}: NAMESPACE/NAME`",
                          truncate(authority, 300), found.size(), pool_header)});
}

}  // namespace drover::picker
