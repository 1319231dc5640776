#include "kube/informer.h"

#include "base/async.h"
#include "base/log.h"

namespace drover::kube {
namespace {

// Also bounds how long a silent, dead connection can leave the cache stale.
constexpr Duration watch_timeout = 1min;
constexpr Duration shortest_healthy_watch = 1s;
constexpr Duration backoff_memory = 2min;
constexpr Duration watch_that_ends_backoff = 10s;
constexpr Duration redial_pause = 1s;

Key key_in(const json::value& object) {
  return {std::string(string_at(object, "/metadata/namespace")),
          std::string(string_at(object, "/metadata/name"))};
}

// Whether the version that we hold is still worth watching from.
bool can_resume_after(const ApiError& error) {
  if (error.code != 0) return error.code == 429;
  return error.cause != Cause::malformed && error.cause != Cause::too_large;
}

}  // namespace

Reflector::Reflector(Client& client, Resource resource, Scope scope, Decoder decoder, Cache& cache,
                     Random random)
    : client_(&client),
      resource_(resource),
      scope_(std::move(scope)),
      decoder_(decoder),
      cache_(&cache),
      random_(random) {}

Task<> Reflector::run() {
  bool version_is_proven = false;  // A watch from it has worked.
  while (true) {
    if (!version_.empty()) {
      const std::string from = version_;
      const Instant start = now();
      const auto watched = co_await follow();
      if (now() - start >= watch_that_ends_backoff) failures_.reset();
      version_is_proven |= watched.has_value() || version_ != from;
      if (watched) continue;
      if (!can_resume_after(watched.error())) version_.clear();
      // History runs out in the normal course of things, but not right after a list.
      if (watched.error().code != 410 || !version_is_proven) co_await back_off(watched.error());
      continue;
    }
    version_is_proven = false;
    const auto listed = co_await relist();
    if (listed) continue;
    if (co_await do_without(listed.error())) {
      co_await sleep_for(absences_.next());
    } else {
      co_await back_off(listed.error());
    }
  }
}

Task<> Reflector::wait_synced() {
  while (!synced_) co_await state_changed_.wait();
}

Task<ApiResult<>> Reflector::relist() {
  Cache::Objects objects;
  std::map<Key, std::string> unreadable;
  PageReader reader;
  reader.restart = [&] {
    objects.clear();
    unreadable.clear();
  };
  reader.read = [&](const json::array& items) {
    for (const json::value& item : items) {
      if (const AnyObject object = read(item, unreadable)) objects.insert(object);
    }
  };
  auto version = co_await client_->list(resource_, scope_, std::move(reader));
  if (!version) co_return ApiFailure(version.error());
  version_ = std::move(*version);
  unreadable_ = std::move(unreadable);
  absences_.reset();
  settle(false);
  cache_->replace(std::move(objects));
  co_return {};
}

Task<ApiResult<>> Reflector::follow() {
  const Instant start = now();
  auto watch =
      co_await client_->watch(resource_, scope_, version_, jittered(watch_timeout, 1.0, random_));
  if (!watch) co_return ApiFailure(watch.error());
  problem_.clear();
  for (bool empty = true;; empty = false) {
    const auto event = co_await watch->next();
    if (!event) co_return ApiFailure(event.error());
    if (!*event) {
      if (empty && now() - start < shortest_healthy_watch) {
        co_return fail(Cause::closed, "the watch ended at once");
      }
      co_return {};
    }
    apply(**event);
  }
}

void Reflector::apply(const WatchEvent& event) {
  const std::string_view version = string_at(event.object, "/metadata/resourceVersion");
  if (!version.empty()) version_ = version;
  if (event.type == WatchEvent::Type::bookmark) return;
  const Key key = key_in(event.object);
  unreadable_.erase(key);
  const AnyObject object =
      event.type == WatchEvent::Type::deleted ? AnyObject() : read(event.object, unreadable_);
  if (!object) {
    cache_->erase(key);
  } else if (object.value != cache_->get(key).value) {
    cache_->put(object);
  }
}

// Dropping an object that turned unreadable would look like its deletion.
AnyObject Reflector::read(const json::value& object, std::map<Key, std::string>& unreadable) const {
  auto decoded = decoder_(object);
  if (decoded) return std::move(*decoded);
  const Key key = key_in(object);
  log::warn("cannot read an object",
            {{"kind", resource_.kind}, {"name", key.text()}, {"error", decoded.error().message}});
  unreadable[key] = decoded.error().message;
  const AnyObject last = cache_->get(key);
  return last && last.metadata->uid == string_at(object, "/metadata/uid") ? last : AnyObject();
}

// Whether the failure of a list means that the kind is absent, or optional and closed to us.
Task<bool> Reflector::do_without(const ApiError& error) {
  const bool refused = optional_ && error.code == 403;
  if (error.code != 404 && !refused) co_return false;
  const auto served = co_await client_->serves(resource_);
  if (served && !*served) {
    unreadable_.clear();
    settle(true);
    cache_->replace({});
    co_return true;
  }
  if (!refused) co_return false;
  // The cache is kept, since an API server that has just started may refuse everyone for a moment.
  problem_ = error.message;
  synced_ = true;
  if (!std::exchange(forbidden_, true)) {
    log::warn("doing without a kind that we may not read",
              {{"kind", resource_.kind}, {"error", problem_}});
    state_changed_.notify_all();
  }
  co_return true;
}

void Reflector::settle(bool absent) {
  problem_.clear();
  if (absent != absent_) {
    log::write(absent && optional_ ? log::Level::debug : log::Level::info,
               absent ? "waiting for a kind to be installed" : "a kind was installed",
               {{"kind", resource_.kind}, {"apiVersion", resource_.api_version()}});
  }
  if (absent != absent_ || forbidden_ || !synced_) state_changed_.notify_all();
  forbidden_ = false;
  absent_ = absent;
  synced_ = true;
}

Task<> Reflector::back_off(const ApiError& error) {
  if (now() - std::exchange(last_failure_, now()) >= backoff_memory) failures_.reset();
  // A server that is down loses nothing by being dialled, and a router that waited longer would not
  // see its pods come and go for that long after the server was back.
  const bool is_down = error.cause == Cause::unreachable;
  const Duration delay =
      is_down ? jittered(redial_pause, 1.0, random_) : jittered(failures_.next(), 0.25, random_);
  if (std::exchange(problem_, error.message) != error.message || !is_down) {
    log::warn(
        "cannot follow a kind",
        {{"kind", resource_.kind}, {"error", problem_}, {"retry_in", format_duration(delay)}});
  }
  co_await sleep_for(delay);
}

}  // namespace drover::kube
