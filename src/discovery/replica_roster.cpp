#include "discovery/replica_roster.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"

namespace drover::discovery {
namespace {

constexpr std::int32_t assumed_lease_seconds = 15;
// Long enough for every living replica to renew.
constexpr Duration grace_after_outage = 5s;

ReplicaReport report_in(const kube::Lease& lease) {
  return parse_report(kube::value_of(lease.metadata.annotations, replica_key));
}

void add_picker(const ReplicaReport& report, std::set<net::HostPort>& to) {
  if (report.picker && report.ns.empty()) to.insert(*report.picker);
}

}  // namespace

ReplicaRoster::ReplicaRoster(kube::Manager& manager, std::string ns)
    : client_(&manager.client()),
      leases_(&manager.optional_informer<kube::Lease>(
          kube::Scope{.ns = std::move(ns), .labels = std::string(replica_key)})),
      subscription_(leases_->on_change(
          [this](const auto& before, const auto& after) { observe(before.get(), after.get()); })) {
  collector_.spawn(collect_the_dead());
}

void ReplicaRoster::observe(const kube::Lease* before, const kube::Lease* after) {
  if (after == nullptr) {
    members_.erase(before->metadata.name);
    changes_.notify();
    return;
  }
  const auto [entry, is_new] = members_.try_emplace(after->metadata.name);
  Member& member = entry->second;
  member.lease = kube::ref(*after);
  member.reported = now();
  member.presumed_dead =
      now() + after->spec.lease_duration_seconds.value_or(assumed_lease_seconds) * 1s;
  const ReplicaReport earlier = std::exchange(member.report, report_in(*after));
  if (is_new) joined_.notify_all();
  if (is_new || earlier != member.report) changes_.notify();
}

std::map<std::string, routing::Demand> ReplicaRoster::demand() const {
  std::map<std::string, routing::Demand> total;
  for (const auto& [name, member] : members_) {
    for (const auto& [model, demand] : member.report.demand) {
      total[model].waiting += demand.waiting;
      total[model].running += demand.running;
    }
  }
  return total;
}

std::map<std::string, Instant> ReplicaRoster::last_uses() const {
  std::map<std::string, Instant> latest;
  for (const auto& [name, member] : members_) {
    for (const auto& [model, idle] : member.report.idle)
      latest[model] = std::max(latest[model], member.reported - idle);
  }
  return latest;
}

std::map<std::string, routing::ElasticUse> ReplicaRoster::elastic_use() const {
  std::map<std::string, routing::ElasticUse> total;
  for (const auto& [name, member] : members_) {
    for (const auto& [model, use] : member.report.elastic) {
      const Duration idle =
          use.waiting + use.running > 0 ? Duration() : use.idle + (now() - member.reported);
      total.try_emplace(model, routing::Demand(), idle).first->second +=
          {use, idle, use.only_spare};
    }
  }
  return total;
}

routing::Outcomes ReplicaRoster::outcomes(std::string_view key) const {
  routing::Outcomes total;
  for (const auto& [name, member] : members_) {
    const auto found = member.report.outcomes.find(key);
    if (found != member.report.outcomes.end()) total += found->second;
  }
  return total;
}

bool ReplicaRoster::has_waiters_for_a_wake() const {
  return std::ranges::any_of(std::views::values(members_), [](const Member& member) {
    return std::ranges::any_of(member.report.elastic,
                               [](const auto& entry) { return entry.second.waiting > 0; });
  });
}

bool ReplicaRoster::serves(std::string_view ns) const {
  return std::ranges::any_of(std::views::values(members_), [&](const Member& member) {
    return member.report.ns.empty() || member.report.ns == ns;
  });
}

std::map<std::string, ConsoleContact> ReplicaRoster::contacts() const {
  std::map<std::string, ConsoleContact> found;
  for (const auto& [name, member] : members_) found.emplace(name, member.report.contact);
  return found;
}

std::set<net::HostPort> ReplicaRoster::pickers() const {
  std::set<net::HostPort> found;
  for (const auto& [name, member] : members_) add_picker(member.report, found);
  return found;
}

Task<kube::ApiResult<std::vector<ReplicaReport>>> ReplicaRoster::read_reports() {
  const auto leases = co_await client_->list<kube::Lease>(leases_->scope());
  if (!leases) co_return kube::ApiFailure(leases.error());
  co_return std::ranges::to<std::vector>(std::views::transform(*leases, report_in));
}

Task<kube::ApiResult<std::set<net::HostPort>>> ReplicaRoster::read_pickers() {
  const auto reports = co_await read_reports();
  if (!reports) co_return kube::ApiFailure(reports.error());
  std::set<net::HostPort> found;
  for (const ReplicaReport& report : *reports) add_picker(report, found);
  co_return found;
}

Task<kube::ApiResult<bool>> ReplicaRoster::is_drained(kube::Key pod, std::string token) {
  const auto agrees = [&](const ReplicaReport& report) { return report.has_finished(pod, token); };
  if (!std::ranges::all_of(std::views::values(members_), agrees, &Member::report)) co_return false;
  if (!next_reading_) readings_.spawn(fill(next_reading_ = std::make_shared<Reading>()));
  const std::shared_ptr<Reading> reading = next_reading_;
  while (!reading->reports) co_await reading->done.wait();
  co_return reading->reports->transform(
      [&](const auto& reports) { return std::ranges::all_of(reports, agrees); });
}

Task<> ReplicaRoster::fill(std::shared_ptr<Reading> reading) {
  next_reading_.reset();
  reading->reports = co_await read_reports();
  reading->done.notify_all();
}

Task<> ReplicaRoster::collect_the_dead() {
  while (true) {
    const auto next = std::ranges::min_element(
        members_, {}, [](const auto& entry) { return entry.second.presumed_dead; });
    const Instant due = next == members_.end() ? never : next->second.presumed_dead;
    if (now() < due) {
      co_await wait_until(joined_, due);
      continue;
    }
    const kube::Ref lease = next->second.lease;
    // Our watch should bring news long before this.
    next->second.presumed_dead = now() + assumed_lease_seconds * 1s;
    const kube::DeleteOptions unchanged{.resource_version = lease.seen_version};
    const auto removed = co_await client_->remove(lease, unchanged);
    if (removed) {
      log::info("removed the Lease of a router that stopped renewing it",
                {{"lease", lease.key.text()}});
    } else if (removed.error().code / 100 != 4) {
      co_await wait_out_outage();
    }
  }
}

// Nobody could renew while the API server was away, which makes nobody dead.
Task<> ReplicaRoster::wait_out_outage() {
  for (Backoff retry(250ms, 5s);; co_await sleep_for(retry.next())) {
    const auto reports = co_await read_reports();
    if (reports) break;
  }
  co_await sleep_for(grace_after_outage);
}

}  // namespace drover::discovery
