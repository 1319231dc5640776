#include "discovery/claim_store.h"

#include <algorithm>

#include <boost/json.hpp>

#include "base/log.h"
#include "kube/lease.h"

namespace drover::discovery {
namespace {

constexpr std::string_view claims_annotation = "drover.dev/bare-names";
constexpr Duration reread_period = 10s;

}  // namespace

std::string format_claims(const routing::NameClaims& claims) {
  // Claims are taken in order of how much their namespace has had so far, so that if some do not
  // fit, they are those of the namespace with the most.
  struct Sized {
    std::size_t namespace_total;
    std::size_t bytes;
    const routing::NameClaims::value_type* claim;
  };
  std::vector<Sized> sized;
  std::map<std::string_view, std::size_t> totals;
  for (const auto& claim : claims) {
    const auto& [name, holder] = claim;
    const std::size_t bytes =
        boost::json::serialize(name).size() + holder.ns.size() + holder.pool.size() + 5;
    sized.push_back({totals[holder.ns] += bytes, bytes, &claim});
  }
  std::ranges::stable_sort(sized, {}, &Sized::namespace_total);

  boost::json::object stored;
  std::size_t used = 1;
  for (const Sized& each : sized) {
    used += each.bytes;
    if (used > largest_stored_claims) break;
    const auto& [name, holder] = *each.claim;
    stored[name] = holder.ns + '/' + holder.pool;
  }
  return boost::json::serialize(stored);
}

routing::NameClaims parse_claims(std::string_view text) {
  routing::NameClaims claims;
  boost::system::error_code error;
  const boost::json::value stored = boost::json::parse(text, error);
  if (!stored.is_object()) return claims;
  for (const auto& [name, holder] : stored.get_object()) {
    if (const auto parts = holder.is_string() ? cut(holder.get_string(), "/") : std::nullopt) {
      claims.try_emplace(name, std::string(parts->first), std::string(parts->second));
    }
  }
  return claims;
}

Task<kube::ApiResult<>> ClaimStore::exchange(bool write) {
  auto found = co_await client_->get<kube::Lease>(lease_);
  if (!found && !found.error().not_found()) co_return kube::ApiFailure(found.error());
  kube::Lease lease =
      found.value_or(kube::Lease{.metadata = {.name = lease_.name, .ns = lease_.ns}});
  const routing::NameClaims stored =
      parse_claims(kube::value_of(lease.metadata.annotations, claims_annotation));
  directory_->adopt_claims(stored);
  const std::string ours = format_claims(directory_->claims());
  if (!write || parse_claims(ours) == stored) co_return {};

  lease.metadata.annotations[claims_annotation] = ours;
  Task<kube::ApiResult<kube::Lease>> store =
      found ? client_->update(lease) : client_->create(lease);
  const auto written = co_await store;
  if (!written) co_return kube::ApiFailure(written.error());
  co_return {};
}

void ClaimStore::note(const kube::ApiResult<>& outcome) {
  if (!outcome && !failing_) {
    log::warn("cannot share who holds bare model names, so a restart could move one",
              {{"lease", lease_.text()}, {"error", outcome.error().message}});
  }
  failing_ = !outcome;
}

Task<> ClaimStore::load() {
  Backoff retry(100ms, 5s);
  while (true) {
    const auto outcome = co_await exchange(false);
    note(outcome);
    if (outcome || outcome.error().code == 403) co_return;
    co_await sleep_for(retry.next());
  }
}

Task<> ClaimStore::follow() {
  Backoff retry(50ms, reread_period);
  while (true) {
    const routing::NameClaims before = directory_->claims();
    const auto outcome = co_await exchange(true);
    if (outcome || (!outcome.error().conflict() && !outcome.error().already_exists()))
      note(outcome);
    if (!outcome || directory_->claims() != before) {
      co_await sleep_for(retry.next());
    } else {
      retry.reset();
      co_await wait_until(directory_->claims_changed, now() + reread_period);
      // Names come in bursts, and each write holds them all.
      co_await sleep_for(std::min<Duration>(100ms + (before.size() * 1ms), 1s));
    }
  }
}

}  // namespace drover::discovery
