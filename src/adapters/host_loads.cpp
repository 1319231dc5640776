// A Host's loads.
#include <algorithm>
#include <ranges>

#include "adapters/host.h"
#include "api/adapter_record.h"
#include "base/log.h"

namespace drover::adapters {
namespace {

constexpr std::size_t most_active_loads = 8;
constexpr Duration time_in_doubt = 10min;
constexpr Duration discard_timeout = 10s;

Setback setback_for_unread(const std::string& secret, const kube::ApiError& error) {
  return setback_for_secret(
      error.not_found() ? fmt::format("the Secret {} does not exist", secret)
                        : fmt::format("cannot read the Secret {}: {}", secret, error.message),
      now());
}

constexpr Duration longest_wait_for_mark = 1s;

}  // namespace

bool Host::is_worth_retrying(const kube::ApiResult<>& written) {
  return !written && !std::ranges::contains(std::array{400, 403, 422}, written.error().code);
}

void Host::load(LoadJob job) {
  if (!state_.loading.insert(job.weights.name).second) return;
  context_->note_name(*this, job.weights.name);
  queued_.push_back(std::move(job));
  if (!state_.marked && !std::exchange(marking_, true)) tasks_.spawn(set_mark(true));
  start_loads();
}

void Host::unmark() {
  if (!std::exchange(marking_, true)) tasks_.spawn(set_mark(false));
}

void Host::mend_mark() {
  if (mark_in_doubt_ && !std::exchange(marking_, true)) tasks_.spawn(set_mark(true));
}

// Without the mark we only lose a clean-up after a crash, so loads wait for it only a moment.
Task<> Host::set_mark(bool marked) {
  const auto write = [&] {
    return annotate(std::string(hosting_key),
                    marked ? boost::json::value("") : boost::json::value());
  };
  const Instant deadline = now() + longest_wait_for_mark;
  auto written = co_await write();
  for (Backoff retry(25ms, 250ms); is_worth_retrying(written) && now() < deadline;) {
    co_await sleep_for(retry.next());
    written = co_await write();
  }
  if (!written) {
    log::warn("cannot annotate a pod",
              {{"pod", pod_.key.text()}, {"error", written.error().message}});
  }
  // One that may be there counts, so that the next sweep writes it or takes it off.
  mark_in_doubt_ = is_worth_retrying(written);
  state_.marked = marked || mark_in_doubt_;
  if (!marked && !queued_.empty()) co_return co_await set_mark(true);
  marking_ = false;
  start_loads();
}

void Host::start_loads() {
  if (marking_ || queued_.empty()) return;
  const auto is_listed = [this](const std::string& name) { return state_.lists(name); };
  const bool room_is_coming = std::ranges::any_of(std::views::keys(state_.leaving), is_listed);
  const bool is_stuck =
      std::ranges::any_of(std::views::values(state_.leaving), &HostState::Leaving::stuck);
  const bool is_silent = state_.contact == HostState::Contact::silent;
  for (auto job = queued_.begin();
       job != queued_.end() && (is_silent || active_loads_ < most_active_loads);) {
    const bool waits =
        room_is_coming && state_.inventory.adapters.size() + active_loads_ >= job->slots;
    const bool in_vain = waits && (now() >= job->asked + job->timeout ||
                                   (is_stuck && state_.committed() > job->slots));
    if (is_silent || in_vain) {
      abandon(*job);
    } else if (waits) {
      ++job;
      continue;
    } else {
      ++active_loads_;
      tasks_.spawn(run_load(std::move(*job)));
    }
    job = queued_.erase(job);
  }
}

// The next plan can then turn to another pod.
void Host::abandon(const LoadJob& job) {
  const std::string& name = job.weights.name;
  state_.loading.erase(name);
  if (state_.contact != HostState::Contact::silent) {
    state_.setbacks[name] = {
        .trouble = {reason::no_slot, "the slot that it waits for is not being freed"},
        .retry_at = now() + 1s,
        .edition = job.edition};
  }
  wake(name);
}

Task<> Host::until_leaving(std::string name) {
  while (!state_.leaving.contains(name)) co_await changed_.wait();
}

Task<> Host::run_load(LoadJob job) {
  const std::string& name = job.weights.name;
  bool in_doubt = false;
  co_await race(until_leaving(name), attempt_load(job, in_doubt));
  if (in_doubt) {
    state_.doubts[name] = now() + time_in_doubt;
    list_soon();  // And often from now on.
  }
  state_.loading.erase(name);
  --active_loads_;
  changed_.notify_all();
  start_loads();
  wake(name);
  // It has left a slot free, or has become one to evict.
  context_->wake_waiters();
}

Task<engine::LoraResult<std::uint32_t>> Host::send_load(const LoadJob& job,
                                                        kube::Labels credentials) {
  const Weights& weights = job.weights;
  if (state_.uses_sidecar(weights.source)) {
    // It takes any files under that name for these: half a download, or an earlier artifact.
    if (state_.traits.sidecar == Sidecar::aibrix)
      std::ignore = co_await sidecar_.discard(weights.name, job.api_key, discard_timeout);
    engine::Delivery delivery{weights.name, weights.source.text(), std::move(credentials),
                              job.config, state_.max_rank()};
    auto rank = co_await sidecar_.deliver(std::move(delivery), job.api_key, job.timeout);
    if (!rank && rank.error().kind == engine::LoraError::Kind::unreachable)
      rank.error().message = "its sidecar does not answer: " + rank.error().message;
    co_return rank;
  }
  const auto loaded = co_await engine_.load(
      family(), weights.name, direct_path(weights.source).value_or(""), job.api_key, job.timeout);
  co_return loaded.transform([] { return 0U; });
}

// `in_doubt` says whether the load may still land, also if this is cancelled.
Task<> Host::attempt_load(const LoadJob& job, bool& in_doubt) {
  using Kind = engine::LoraError::Kind;
  const std::string& name = job.weights.name;
  kube::ApiResult<kube::Labels> credentials;
  if (!job.secret.empty()) credentials = co_await context_->secrets.read({pod_.key.ns, job.secret});
  if (!credentials) {
    Setback& setback = state_.setbacks[name] = setback_for_unread(job.secret, credentials.error());
    setback.edition = job.edition;
    co_return;
  }

  // An earlier attempt may have landed since the last listing.
  if (state_.doubts.contains(name) || state_.traits.sidecar == Sidecar::aibrix) {
    co_await relist();
    if (state_.lists(name)) co_return;
  }

  const Instant began = now();
  in_doubt = true;
  const auto rank = co_await send_load(job, std::move(*credentials));
  const Duration took = now() - began;
  // Whatever it answered, its list has the last word.
  co_await relist();
  const bool landed = state_.contact == HostState::Contact::answering && state_.lists(name);
  in_doubt = !landed && (rank || rank.error().kind == Kind::unknown);
  count_result(context_->metrics.loads, landed ? "success" : "failure");
  if (landed) {
    if (rank) state_.delivered[name] = {job.weights.digest, *rank, now()};
    // Our sidecar says so only of other weights. After an engine's word, the root will tell.
    if (!rank && rank.error().kind == Kind::already_loaded &&
        state_.traits.sidecar == Sidecar::drover)
      state_.delivered[name] = {};
    state_.setbacks.erase(name);
    context_->metrics.load_seconds.Observe(to_seconds(took));
    co_return;
  }
  set_back(job,
           rank ? engine::LoraError{.message = "its engine took the adapter and does not list it"}
                : rank.error());
}

void Host::set_back(const LoadJob& job, const engine::LoraError& error) {
  Setback& setback = state_.setbacks[job.weights.name];
  setback = setback_for(error, setback.edition == job.edition ? setback.failures + 1 : 1, now());
  setback.edition = job.edition;
  if (error.max_rank > 0) state_.refused_above = error.max_rank;
  log::warn("an adapter failed to load", {{"adapter", api::adapter_of(job.weights.name)},
                                          {"pod", pod_.key.text()},
                                          {"reason", setback.trouble.reason},
                                          {"error", error.message}});
}

}  // namespace drover::adapters
