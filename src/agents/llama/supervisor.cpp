#include "agents/llama/supervisor.h"

#include <algorithm>

#include "agents/llama/staging.h"
#include "base/backoff.h"
#include "base/log.h"

namespace drover::agents::llama {
namespace {

using Refusal = engine::LoraError::Kind;

constexpr Duration batch_window = 25ms;
constexpr Duration longest_gathering = 1s;
constexpr Duration first_restart_delay = 100ms;
constexpr Duration longest_restart_delay = 30s;
constexpr Duration mapping_patience = 1s;
constexpr Duration stable_after = 1min;
constexpr int most_failed_restarts = 5;
constexpr std::size_t most_shifts = 64;

std::unexpected<engine::LoraError> refusal(Refusal kind, std::string message) {
  return std::unexpected(engine::LoraError{kind, std::move(message)});
}

}  // namespace

Task<Result<>> Supervisor::run() {
  if (auto first = co_await succeed_with({}); !first) co_return first;
  TaskGroup stager;
  stager.spawn(stage_forever());

  Backoff backoff(first_restart_delay, longest_restart_delay);
  Instant restarted = now();
  for (int failed_restarts = 0;;) {
    if (!shifts_.empty()) {
      co_await make_shift();
    } else if (!asleep_ && !lineage_.serving()) {
      if (failed_restarts == 0) {
        log::error("the server crashed", {{"cause", lineage_.latest()->obituary()}});
        if (now() - restarted > stable_after) backoff.reset();
      }
      co_await pause_until(now() + backoff.next());
      const auto recovered = co_await succeed_with({});
      if (must_sleep()) continue;
      restarted = now();
      failed_restarts = recovered ? 0 : failed_restarts + 1;
      if (failed_restarts == most_failed_restarts) co_return recovered;
      if (!recovered) log::error("a restart failed", {{"cause", recovered.error().message}});
    } else if (asleep_ || (staged_.empty() && retries_.empty()) || !lineage_.has_room()) {
      co_await lineage_.changed().wait();
    } else {
      co_await apply(co_await next_batch());
    }
  }
}

Task<> Supervisor::pause_until(Instant due) {
  while (!must_sleep() && now() < due) co_await wait_until(lineage_.changed(), due);
}

Task<> Supervisor::sleep(bool keeps_weights, bool waits_for_requests) {
  co_await await_shift(
      {.to_sleep = true, .keeps_weights = keeps_weights, .hurries = !waits_for_requests});
}

Task<Result<>> Supervisor::wake() { return await_shift({}); }

Task<> Supervisor::settled() {
  while (!shifts_.empty()) co_await lineage_.changed().wait();
}

Task<Result<>> Supervisor::await_shift(Shift wanted) {
  while (shifts_.size() >= most_shifts) co_await lineage_.changed().wait();
  const auto shift = shifts_.emplace_back(std::make_shared<Shift>(std::move(wanted)));
  if (shift->hurries) lineage_.hurry();  // An earlier sleep may be waiting for requests.
  lineage_.changed().notify_all();
  while (!shift->outcome) co_await lineage_.changed().wait();
  co_return *shift->outcome;
}

Task<> Supervisor::make_shift() {
  const std::shared_ptr<Shift> shift = shifts_.front();
  const Instant began = now();
  Result<> outcome;
  if (shift->to_sleep) {
    co_await fall_asleep(*shift);
  } else if (asleep_) {
    outcome = co_await succeed_with({});
    asleep_ = !outcome;
    if (outcome) log::info("awake", {{"seconds", to_seconds(now() - began)}});
    if (!outcome) log::error("a wake failed", {{"cause", outcome.error().message}});
  }
  shift->outcome = std::move(outcome);
  shifts_.pop_front();
  lineage_.changed().notify_all();
}

Task<> Supervisor::fall_asleep(const Shift& shift) {
  asleep_ = true;
  keeps_weights_ = shift.keeps_weights;
  refuse_for_sleep(std::exchange(staged_, {}));
  for (const Batch& half : std::exchange(retries_, {})) refuse_for_sleep(half);
  // The caller may measure our memory next, so the first mapping gets a moment.
  const Instant mapped_by = weights_.is_held() ? now() : now() + mapping_patience;
  if (keeps_weights_) {
    weights_.hold(arguments_->directory() / lineage_.latest()->model_path());
  } else {
    weights_.drop();
  }
  if (shift.hurries) lineage_.hurry();
  co_await lineage_.rest();
  co_await with_deadline(mapped_by, weights_.settled());
  log::info("asleep", {{"level", keeps_weights_ ? 1 : 2}});
}

// A server that starts for a load or after a crash gives way to a sleep. That of a wake does not.
bool Supervisor::must_sleep() const {
  return !asleep_ && std::ranges::any_of(shifts_, &Shift::to_sleep);
}

void Supervisor::refuse_for_sleep(const Batch& batch) {
  for (const auto& load : batch) conclude(*load, refusal(Refusal::other, "The model is asleep."));
}

// One at a time, which bounds the threads and the memory that loads can take.
Task<> Supervisor::stage_forever() {
  while (true) {
    while (unstaged_.empty()) co_await lineage_.changed().wait();
    const std::shared_ptr<Load> load = unstaged_.front();
    auto work = [path = load->path, model = lineage_.latest()->model_path(), rank = max_rank_] {
      return stage(path, model, rank);
    };
    auto staged = co_await in_thread(std::move(work));
    unstaged_.pop_front();
    if (!staged) {
      conclude(*load, std::unexpected(staged.error()));
      continue;
    }
    if (asleep_) {
      refuse_for_sleep(Batch(1, load));
      continue;
    }
    if (!blank_) blank_ = std::make_shared<Adapter>("", "", std::move(staged->blank));
    load->adapter = std::make_shared<Adapter>(load->name, load->path, std::move(staged->weights));
    staged_.push_back(load);
    log::info("an adapter waits for the next server", {{"name", load->name}});
    lineage_.changed().notify_all();
  }
}

Task<Supervisor::Batch> Supervisor::next_batch() {
  if (!retries_.empty()) {
    Batch half = std::move(retries_.front());
    retries_.pop_front();
    co_return half;
  }
  const Instant deadline = now() + longest_gathering;
  co_await sleep_for(batch_window);
  while (!unstaged_.empty() && now() < deadline) co_await wait_until(lineage_.changed(), deadline);
  co_return std::exchange(staged_, {});
}

Task<> Supervisor::apply(Batch batch) {
  const Result<> started = co_await succeed_with(batch);
  if (!started && must_sleep()) co_return refuse_for_sleep(batch);
  if (!started && batch.size() > 1 && started.error().cause != Cause::timeout) {
    const auto middle = batch.begin() + (std::ssize(batch) / 2);
    retries_.emplace_back(batch.begin(), middle);
    retries_.emplace_back(middle, batch.end());
    co_return;
  }
  // No request runs between the switch and this, so every listed adapter is in the serving child.
  for (const auto& load : batch) {
    if (started) adapters_[load->name] = load->adapter;
    conclude(*load, started.transform_error(
                        [&](const Error& error) { return unusable(load->path, error); }));
  }
}

Task<Result<>> Supervisor::succeed_with(const Batch& batch) {
  std::vector<AdapterPtr> adapters;
  adapters.reserve(1 + adapters_.size() + batch.size());
  if (!adapters_.empty() || !batch.empty()) adapters.push_back(blank_);
  for (const auto& [name, adapter] : adapters_) {
    if (!std::ranges::contains(batch, name, &Load::name)) adapters.push_back(adapter);
  }
  const AdapterId first_untried = adapters.size();
  for (const auto& load : batch) adapters.push_back(load->adapter);
  return lineage_.succeed(std::move(adapters), first_untried, [this] { return must_sleep(); });
}

void Supervisor::conclude(Load& load, engine::LoraResult<> outcome) {
  if (outcome) {
    log::info("loaded an adapter", {{"name", load.name}, {"path", load.path}});
  } else {
    log::warn("refused an adapter", {{"name", load.name}, {"cause", outcome.error().message}});
  }
  load.outcome = std::move(outcome);
  loading_.erase(load.name);
  lineage_.changed().notify_all();
}

bool Supervisor::is_base_model(std::string_view name) const {
  const json::value& models = lineage_.latest()->model_list();
  const json::array* aliases = value_at(models, "/data/0/aliases").if_array();
  return string_at(models, "/data/0/id") == name ||
         (aliases != nullptr && std::ranges::contains(*aliases, name, engine::text_of));
}

Task<engine::LoraResult<>> Supervisor::load(std::string name, std::string path, bool in_place) {
  while (loading_.contains(name)) co_await lineage_.changed().wait();
  if (is_base_model(name)) {
    co_return refusal(
        Refusal::name_conflict,
        fmt::format("The lora adapter '{}' conflicts with a served base model.", name));
  }
  const bool replaces = adapters_.contains(name);
  if (replaces && !in_place) {
    co_return refusal(Refusal::already_loaded,
                      fmt::format("The lora adapter '{}' has already been loaded. To replace it, "
                                  "set 'load_inplace' to true.",
                                  name));
  }
  if (!replaces && adapters_.size() + loading_.size() >= most_adapters) {
    co_return refusal(Refusal::other,
                      fmt::format("There is no room for more than {} adapters.", most_adapters));
  }
  const auto load = std::make_shared<Load>(name, std::move(path));
  loading_.emplace(std::move(name), load);
  unstaged_.push_back(load);
  lineage_.changed().notify_all();
  while (!load->outcome) co_await lineage_.changed().wait();
  co_return *load->outcome;
}

Task<bool> Supervisor::unload(std::string name) {
  while (loading_.contains(name)) co_await lineage_.changed().wait();
  if (adapters_.erase(name) == 0) co_return false;
  log::info("unloaded an adapter", {{"name", name}});
  co_return true;
}

}  // namespace drover::agents::llama
