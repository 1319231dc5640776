#include "kube/leader.h"

#include <unistd.h>

#include <array>

#include "base/async.h"
#include "base/log.h"

namespace drover::kube {

std::string unique_identity() {
  std::array<char, 65> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::random_device device;
  return fmt::format("{}_{:08x}{:08x}", host.data(), device(), device());
}

LeaderElection::LeaderElection(Client& client, std::string identity, ElectionOptions options,
                               Random random)
    : client_(&client),
      identity_(std::move(identity)),
      options_(std::move(options)),
      random_(random) {
  ensure(options_.retry < options_.renew_deadline && options_.renew_deadline < options_.duration,
         "a leader retries before it steps down, and steps down before others take over");
}

Task<> LeaderElection::acquire() {
  while (true) {
    const auto won = co_await with_deadline(now() + options_.renew_deadline, try_to_lead());
    if (won && won->value_or(false)) break;
    if (!won || !*won) {
      log::warn(
          "cannot take part in the leader election",
          {{"lease", options_.lease.text()}, {"error", won ? won->error().message : "timed out"}});
    }
    co_await sleep_for(jittered(options_.retry, 0.2, random_));
  }
  leading_ = true;
  log::info("leading", {{"lease", options_.lease.text()}, {"identity", identity_}});
}

Task<Error> LeaderElection::hold() {
  std::string problem = "timed out";
  while (true) {
    const Instant deadline = renewed_at_ + options_.renew_deadline;
    co_await sleep_until(std::min(now() + options_.retry, deadline));
    if (now() >= deadline) break;
    // Half of the time, so that one silent connection leaves room to try another.
    const Instant limit = std::min(now() + options_.renew_deadline / 2, deadline);
    const auto renewed = co_await with_deadline(limit, try_to_lead());
    problem = renewed && !*renewed ? renewed->error().message : "timed out";
    if (seen_ && seen_->spec.holder_identity != identity_) {
      problem = fmt::format("{:?} holds it", seen_->spec.holder_identity);
      break;
    }
  }
  leading_ = false;
  co_return Error{fmt::format("lost the Lease {}: {}", options_.lease.text(), problem)};
}

Task<> LeaderElection::release() {
  if (!std::exchange(leading_, false)) co_return;
  // Read afresh: a renewal that was cancelled may have landed.
  const Instant deadline = now() + options_.retry;
  auto lease = co_await with_deadline(deadline, client_->get<Lease>(options_.lease));
  if (!lease || !*lease || (*lease)->spec.holder_identity != identity_) co_return;
  (*lease)->spec.holder_identity.clear();
  // If this fails, the others wait for the Lease to run out.
  std::ignore = co_await with_deadline(deadline, client_->update(**lease));
}

Task<ApiResult<bool>> LeaderElection::try_to_lead() {
  if (leading_ && seen_) {
    if (const auto renewed = co_await write(*seen_); renewed.value_or(false)) co_return true;
  }
  auto lease = co_await client_->get<Lease>(options_.lease);
  if (!lease && !lease.error().not_found()) co_return ApiFailure(lease.error());
  if (lease) observe(*lease);
  // A holder whose Lease was deleted does not know it yet, so it is waited out like any other.
  if (seen_ && !seen_->spec.holder_identity.empty() && seen_->spec.holder_identity != identity_) {
    const Duration duration = seen_->spec.lease_duration_seconds.value_or(0) * 1s;
    if (now() < changed_at_ + (duration > 0s ? duration : options_.duration)) co_return false;
  }
  const Lease fresh{.metadata = {.name = options_.lease.name, .ns = options_.lease.ns}};
  co_return co_await write(lease.value_or(fresh));
}

// False if another wrote first.
Task<ApiResult<bool>> LeaderElection::write(Lease lease) {
  const bool exists = !lease.metadata.resource_version.empty();
  LeaseSpec& spec = lease.spec;
  spec.renew_time = MicroTime{wall_now()};
  spec.lease_duration_seconds = std::chrono::ceil<std::chrono::seconds>(options_.duration).count();
  if (spec.holder_identity != identity_) {
    spec.holder_identity = identity_;
    spec.acquire_time = spec.renew_time;
    spec.lease_transitions = exists ? spec.lease_transitions.value_or(0) + 1 : 0;
  }
  const Instant sent_at = now();
  auto call = exists ? client_->update(lease) : client_->create(lease);
  auto written = co_await call;
  if (!written && written.error().code == 409) co_return false;
  if (!written) co_return ApiFailure(written.error());
  renewed_at_ = sent_at;
  observe(std::move(*written));
  co_return true;
}

void LeaderElection::observe(Lease lease) {
  if (!seen_ || seen_->spec != lease.spec) changed_at_ = now();
  seen_ = std::move(lease);
}

}  // namespace drover::kube
