#include "capacity/leader.h"

#include <ranges>

#include "api/config_map.h"
#include "base/log.h"
#include "capacity/claims.h"

namespace drover::capacity::managed {
namespace {

constexpr std::string_view ledger_file = "ledger.json";
constexpr std::size_t writes_per_pass = 256;
constexpr std::size_t writes_at_once = 16;
constexpr Duration cache_patience = 2s;

// No retry of the same claim would help.
bool is_refusal(const kube::ApiError& error) {
  return error.code == 400 || error.code == 403 || error.code == 422;
}

}  // namespace

Leader::Leader(kube::Manager& manager, kube::Key ledger, const Settings& settings, Watches& watches,
               CapacityMetrics& metrics)
    : manager_(&manager),
      ledger_key_(std::move(ledger)),
      settings_(&settings),
      watches_(&watches),
      metrics_(&metrics),
      pods_seen_(watches.pods.cache()),
      claims_seen_(watches.claims.cache()) {}

Task<> Leader::run() {
  Backoff pause(50ms, 5s);
  std::string last_trouble;
  while (true) {
    if (const Result<> ready = co_await get_bearings(); !ready) {
      if (std::exchange(last_trouble, ready.error().message) != ready.error().message)
        log::warn("managed capacity waits", {{"error", last_trouble}});
      co_await sleep_for(pause.next());
      continue;
    }
    last_trouble.clear();
    const WallTime next = co_await pass();
    if (!failed_) pause.reset();
    const Duration left =
        failed_ ? pause.next() : std::chrono::ceil<std::chrono::milliseconds>(next - wall_now());
    // However busy the cluster, deciding takes a fifth of a core at most, unless pods are waiting.
    co_await watches_->until_due(now() + 4 * thought_, now() + left);
  }
}

Task<Result<>> Leader::get_bearings() {
  if (const std::string blind = watches_->blind_spot(); !blind.empty()) co_return fail("{}", blind);
  if (!saved_) {
    if (const Result<> loaded = co_await load_ledger(); !loaded) co_return loaded;
  }
  if (!in_doubt_ || watches_->claims.absent()) co_return Result<>();
  const Result<> confirmed = co_await confirm_claims();
  in_doubt_ = !confirmed;
  co_return confirmed;
}

Task<Result<>> Leader::load_ledger() {
  const auto stored = co_await manager_->client().get<api::ConfigMap>(ledger_key_);
  if (!stored && !stored.error().not_found()) co_return wrap(stored.error(), "reading the ledger");
  if (stored) {
    auto ledger = Ledger::parse(kube::value_of(stored->data, ledger_file));
    if (!ledger)
      log::warn("starting a new ledger",
                {{"configmap", ledger_key_.text()}, {"error", ledger.error().message}});
    memory_.ledger = std::move(ledger).value_or(Ledger());
  }
  saved_ = memory_.ledger;
  co_return Result<>();
}

Task<> Leader::save_ledger() {
  if (memory_.ledger == saved_) co_return;
  const api::ConfigMap wanted{.metadata = {.name = ledger_key_.name, .ns = ledger_key_.ns},
                              .data = {{std::string(ledger_file), memory_.ledger.text()}}};
  const auto stored = co_await manager_->client().apply(wanted);
  if (stored) {
    saved_ = memory_.ledger;
    co_return;
  }
  failed_ = true;
  metrics_->write_errors.Increment();
  log::warn("cannot save the ledger", {{"error", stored.error().message}});
}

Task<bool> Leader::await_claim(std::string uid, Instant deadline) {
  while (!watches_->has_shown(uid) && now() < deadline)
    co_await wait_until(watches_->changed(), deadline);
  co_return watches_->has_shown(uid);
}

// Planning from a cache that lacks one of our claims would buy its machine again.
Task<Result<>> Leader::confirm_claims() {
  const kube::Scope ours{.labels = std::string(keys::claim)};
  const auto claims = co_await manager_->client().list<api::NodeClaim>(ours);
  if (!claims) co_return wrap(claims.error(), "listing NodeClaims");
  const Instant deadline = now() + cache_patience;
  for (const api::NodeClaim& claim : *claims) {
    const auto cached = watches_->claims.get(kube::key_of(claim));
    if (cached && cached->metadata.uid == claim.metadata.uid) continue;
    if (const bool shown = co_await await_claim(claim.metadata.uid, deadline); !shown)
      co_return fail("the watch has not yet shown the NodeClaim {}", claim.metadata.name);
  }
  co_return Result<>();
}

Task<WallTime> Leader::pass() {
  const Instant began = now();
  auto think = [settings = *settings_, world = watches_->snapshot(),
                memory = std::move(memory_)] mutable {
    return decide(settings, world, std::move(memory));
  };
  Decision decision = co_await in_thread(std::move(think));
  thought_ = now() - began;
  metrics_->pass_seconds.Observe(to_seconds(thought_));
  memory_ = std::move(decision.memory);
  *metrics_->tally = std::move(decision.tally);
  for (Report& report : decision.reports)
    manager_->events().record(report.about, std::move(report.notice));

  failed_ = false;
  co_await save_ledger();  // First, since deleting a failed claim destroys the evidence.
  std::deque<Write> writes(
      std::from_range, decision.writes | std::views::take(writes_per_pass) | std::views::as_rvalue);
  TaskGroup workers;
  for (std::size_t i = 0; i < std::min(writes.size(), writes_at_once); ++i)
    workers.spawn(work(writes));
  co_await workers.join();
  co_return decision.writes.size() > writes_per_pass ? wall_now() : decision.next_pass;
}

Task<> Leader::work(std::deque<Write>& writes) {
  while (!writes.empty()) {
    const Write write = std::move(writes.front());
    writes.pop_front();
    const kube::ApiResult<> done = co_await perform(write);
    if (done) {
      metrics_->count(write);
      note_outcome(memory_, write, "", wall_now());
      for (const Report& report : write.reports)
        manager_->events().record(report.about, report.notice);
      continue;
    }
    failed_ = true;
    if (const kube::ApiError& error = done.error(); !error.not_found() && !error.conflict()) {
      if (error.code != 0) note_outcome(memory_, write, error.message, wall_now());
      metrics_->write_errors.Increment();
      log::warn("a write failed", {{"kind", write.target.resource.kind},
                                   {"name", write.target.key.text()},
                                   {"error", error.message}});
    }
  }
}

Task<kube::ApiResult<>> Leader::perform(const Write& write) {
  if (write.verb == Write::Verb::create) co_return co_await create(write);
  const kube::Ref& target = write.target;
  const bool is_pod = target.resource == Pod::resource;
  if (write.verb == Write::Verb::remove) {
    // A pod that has changed may have been bound after all.
    const kube::DeleteOptions options{.resource_version = is_pod ? target.seen_version : ""};
    if (const auto removed = co_await manager_->client().remove(target, options); !removed)
      co_return removed;
    if (!is_pod)
      log::info("released a machine", {{"claim", target.key.name}, {"reason", write.label}});
  } else {
    const kube::Patch change{.body = write.body};
    if (const auto patched = co_await manager_->client().patch(target, change); !patched)
      co_return kube::ApiFailure(patched.error());
  }
  co_await (is_pod ? pods_seen_ : claims_seen_).past(target.key, target.seen_version);
  co_return kube::ApiResult<>();
}

Task<kube::ApiResult<>> Leader::create(const Write& write) {
  const api::NodeClaim wanted = kube::decode<api::NodeClaim>(write.body).value();
  auto made = co_await manager_->client().create(wanted);
  if (!made) {
    if (is_refusal(made.error()))
      memory_.refused.emplace_back(wanted, made.error().message);
    else
      in_doubt_ = true;
    co_return kube::ApiFailure(made.error());
  }
  const std::string uid = made->metadata.uid;
  log::info("bought a machine", {{"claim", wanted.metadata.name},
                                 {"offering", offering_key(purchase_of(wanted).labels)}});
  memory_.unregistered[uid] = std::make_shared<const api::NodeClaim>(std::move(*made));
  if (const bool shown = co_await await_claim(uid, now() + cache_patience); !shown)
    in_doubt_ = true;
  co_return kube::ApiResult<>();
}

}  // namespace drover::capacity::managed
