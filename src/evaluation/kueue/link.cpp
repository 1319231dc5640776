#include "evaluation/kueue/link.h"

#include "api/lm_eval_job.h"
#include "base/log.h"
#include "evaluation/kinds.h"
#include "evaluation/marks.h"
#include "evaluation/step.h"
#include "kube/selector.h"

namespace drover::evaluation::kueue {
namespace {

constexpr std::array served_versions{new_version, old_version};

template <kube::Kind T>
void reflect(std::list<kube::Reflector>& all, kube::Client& client, kube::Store<T>& store,
             std::string_view version, kube::Scope scope = {}) {
  const auto decoder = [](const boost::json::value& from) {
    return kube::decode<T>(from).transform(
        [](T read) { return kube::AnyObject::of(std::make_shared<const T>(std::move(read))); });
  };
  all.emplace_back(client, in_version(T::resource, version), std::move(scope), decoder,
                   store.cache(), fresh_random())
      .make_optional();
}

Task<> relay_state(kube::Reflector& from, Event& to) {
  while (true) {
    co_await from.state_changed().wait();
    to.notify_all();
  }
}

// Empty if Kueue is not installed.
Task<kube::ApiResult<std::string_view>> best_version(kube::Client& client) {
  for (const std::string_view version : served_versions) {
    const auto served = co_await client.serves(in_version(Workload::resource, version));
    if (!served) co_return kube::ApiFailure(served.error());
    if (*served) co_return version;
  }
  co_return std::string_view();
}

Task<kube::ApiResult<std::vector<kube::ObjectMeta>>> list_workloads(kube::Client& client,
                                                                    std::string_view version,
                                                                    kube::Scope scope) {
  std::vector<kube::ObjectMeta> found;
  kube::PageReader reader;
  reader.restart = [&] { found.clear(); };
  reader.read = [&](const boost::json::array& items) {
    for (const boost::json::value& item : items) {
      if (auto read = kube::decode<Workload>(item)) found.push_back(std::move(read->metadata));
    }
  };
  const auto listed = co_await client.list(in_version(Workload::resource, version),
                                           std::move(scope), std::move(reader));
  co_return listed.transform([&](const std::string&) { return std::move(found); });
}

kube::Scope our_workloads() { return {.labels = std::string(marks::watched)}; }

}  // namespace

Link::Link(kube::Client& client)
    : client_(&client), by_job_(workloads_.add_index("job", [](const Workload& workload) {
        const kube::OwnerReference* owner = kube::controller_of(workload.metadata);
        if (owner == nullptr || owner->kind != api::LMEvalJob::resource.kind)
          return std::vector<kube::Key>();
        return std::vector{kube::Key{workload.metadata.ns, owner->name}};
      })) {}

View Link::view(const kube::Key& job) const {
  View seen{state_, problem_, version_, &catalog_};
  if (state_ == View::State::ready) seen.workloads = by_job_.objects(job);
  return seen;
}

void Link::settle(View::State state, std::string problem, const std::function<void()>& changed) {
  if (state == state_ && problem == problem_) return;
  state_ = state;
  problem_ = std::move(problem);
  if (state == View::State::ready) log::info("following Kueue", {{"version", version_}});
  changed();
}

Task<> Link::run(std::function<void()> changed) {
  Backoff pauses(500ms, 10s);
  while (true) {
    const auto version = co_await best_version(*client_);
    if (version && version->empty()) {
      settle(View::State::unusable, "Kueue is not installed", changed);
    } else if (version) {
      version_ = *version;
      co_await follow(changed);
      settle(View::State::unknown, "", changed);
      pauses.reset();
    } else {
      log::warn("cannot tell whether Kueue is installed", {{"error", version.error().message}});
    }
    co_await sleep_for(pauses.next());
  }
}

// Until that version is no longer served.
Task<> Link::follow(const std::function<void()>& changed) {
  std::list<kube::Reflector> all;
  reflect(all, *client_, workloads_, version_, our_workloads());
  reflect(all, *client_, catalog_.flavors, version_);
  reflect(all, *client_, catalog_.workload_classes, version_);
  reflect(all, *client_, catalog_.pod_classes, PodClass::resource.version);
  Event news;
  TaskGroup tasks;
  for (kube::Reflector& each : all) {
    tasks.spawn(relay_state(each, news));
    tasks.spawn(each.run());
  }
  while (!all.front().absent()) {
    const auto refused = std::ranges::find_if(all, &kube::Reflector::forbidden);
    if (refused != all.end()) {
      settle(View::State::unusable,
             fmt::format("Drover may not read {}", refused->resource().plural), changed);
    } else if (std::ranges::all_of(all, &kube::Reflector::synced)) {
      settle(View::State::ready, "", changed);
    }
    co_await news.wait();
  }
}

Task<kube::ApiResult<bool>> Link::look_up(kube::ObjectMeta job) {
  const kube::Scope scope{.ns = job.ns, .labels = fmt::format("{}={}", job_uid_label, job.uid)};
  const auto listed = co_await list_workloads(*client_, version_, scope);
  if (!listed) co_return kube::ApiFailure(listed.error());
  bool found = false;
  for (const kube::ObjectMeta& each : *listed) {
    if (!is_controlled_by(each, job.uid)) continue;
    found = true;
    if (each.labels.contains(marks::watched)) continue;
    kube::Patch change;
    metadata_in(change.body.emplace_object(), "labels")[marks::watched] =
        kube::label_value_for(job.name);
    const kube::Ref target{in_version(Workload::resource, version_), kube::key_of(each), each.uid};
    const auto done = co_await client_->patch(target, std::move(change));
    if (!done) co_return kube::ApiFailure(done.error());
  }
  co_return found;
}

Task<bool> has_workloads(kube::Client& client) {
  const auto version = co_await best_version(client);
  if (!version || version->empty()) co_return false;
  const auto listed = co_await list_workloads(client, *version, our_workloads());
  co_return listed && !listed->empty();
}

}  // namespace drover::evaluation::kueue
