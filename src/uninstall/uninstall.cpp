#include "uninstall/uninstall.h"

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "base/async.h"

namespace drover::uninstall {
namespace {

constexpr int most_passes = 5;

Outcome outcome_of(const Change& change) {
  const kube::Ref& target = change.target;
  return {std::string(target.resource.kind), target.key.ns, target.key.name, change.action};
}

Task<kube::ApiResult<>> make_change(kube::Client& client, const Change& change) {
  if (change.patch.empty()) co_return co_await client.remove(change.target);
  kube::Patch patch{.type = kube::Patch::Type::json};
  patch.body = change.patch;
  const auto stored = co_await client.patch(change.target, std::move(patch));
  co_return stored.transform([](const auto&) {});
}

bool is_a_template(const Change& change) { return change.target.resource.group == "apps"; }

// Returns those that failed.
Task<std::vector<Outcome>> make_changes(kube::Client& client, const Plan& todo, Report& report) {
  std::vector<Outcome> failed;
  // Where a step on a Deployment or a ReplicaSet has failed, the next could replace its pods.
  std::set<std::string> halted_namespaces;
  for (const Change& change : todo.changes) {
    if (is_a_template(change) && halted_namespaces.contains(change.target.key.ns)) continue;
    const auto done = co_await make_change(client, change);
    if (done) {
      report.changes.push_back(outcome_of(change));
    } else if (!done.error().not_found()) {
      failed.emplace_back(outcome_of(change)).error = done.error().message;
      if (is_a_template(change)) halted_namespaces.insert(change.target.key.ns);
    }
  }
  co_return failed;
}

Task<Result<>> converge(kube::Client& client, Plan todo, bool release_machines, Report& report) {
  for (int pass = 1; !todo.changes.empty(); ++pass) {
    const std::vector<Outcome> failed = co_await make_changes(client, todo, report);
    if (pass == most_passes) {
      std::ranges::copy(failed, std::back_inserter(report.changes));
      break;
    }
    if (!failed.empty()) co_await sleep_for(200ms);
    const auto seen = co_await take_survey(client);
    if (!seen) co_return Failure(seen.error());
    todo = plan(*seen, release_machines);
  }
  for (const Outcome& change : report.changes) {
    const auto machine = std::ranges::find(report.machines, change.name, &Machine::claim);
    if (change.kind == "NodeClaim" && !change.error.empty() && machine != report.machines.end())
      machine->released = false;
  }
  co_return {};
}

}  // namespace

Task<Result<Report>> uninstall(kube::Client& client, Options options) {
  const auto seen = co_await take_survey(client);
  if (!seen) co_return Failure(seen.error());
  auto running = co_await find_running(client, *seen);
  if (!running) co_return Failure(running.error());
  if (!running->empty() && !options.dry_run && !options.force) {
    co_return fail(Cause::busy,
                   "Drover still runs, and would put its marks back: {}. Stop it, as with `helm "
                   "uninstall`, and wait until its pods have gone; or give --force",
                   fmt::join(*running, ", "));
  }
  Plan todo = plan(*seen, options.release_machines);
  Report report{options.dry_run, std::move(*running), {}, todo.machines, todo.notes};
  if (options.dry_run) {
    std::ranges::transform(todo.changes, std::back_inserter(report.changes), outcome_of);
    co_return report;
  }
  const auto done = co_await converge(client, std::move(todo), options.release_machines, report);
  co_return done.transform([&] { return std::move(report); });
}

}  // namespace drover::uninstall
