#include "evaluation/controller.h"

#include "evaluation/clearance.h"
#include "evaluation/reconciler.h"
#include "kube/campaign.h"

namespace drover::evaluation {
namespace {

Task<> until_there_is_work(kube::Client& client, kube::Informer<api::LMEvalJob>& jobs) {
  while (!jobs.synced() || jobs.absent() || jobs.forbidden()) co_await jobs.state_changed().wait();
  if (jobs.size() == 0) {
    const bool has_leftovers = co_await kueue::has_workloads(client);
    if (has_leftovers) co_return;
  }
  Event changed;
  const auto subscription = jobs.on_change([&](const auto&, const auto&) { changed.notify_all(); });
  while (jobs.size() == 0) co_await changed.wait();
}

}  // namespace

struct Controller::Parts {
  Task<> lead() {
    Caches caches(*manager, options);
    co_await caches.wait_synced();
    Reconciler reconciler(*manager, *api, caches, metrics);
    co_await reconciler.run();
  }

  Task<> stand() {
    return campaign.run([this] { return lead(); });
  }

  Task<> run() {
    kube::Client& client = manager->client();
    co_await until_there_is_work(client, *jobs);
    co_await wait_for_rights(client, options);
    if (options.beside_trustyai) co_return co_await stand();
    Rival rival(client);
    while (true) {
      co_await rival.wait_absent();
      co_await race(rival.wait_present(), stand());
      co_await campaign.release();
    }
  }

  void add_gauges(Metrics::Families& families) const {
    std::map<std::string, double> counts;
    for (const auto& job : jobs->list())
      ++counts[job->status.state.empty() ? std::string(api::eval_state::fresh) : job->status.state];
    if (counts.empty()) return;
    auto& family = families.emplace_back("drover_evaluation_jobs", "LMEvalJobs, by their state.",
                                         prometheus::MetricType::Gauge);
    for (const auto& [state, count] : counts) add_sample(family, {{"state", state}}, count);
  }

  kube::Manager* manager;
  kube::Informer<api::LMEvalJob>* jobs;
  std::unique_ptr<kube::Transport> api;
  Options options;
  JobMetrics metrics;
  kube::Campaign campaign;
  TaskGroup task;
};

Controller::Controller(kube::Manager& manager, std::unique_ptr<kube::Transport> api,
                       Metrics& metrics, const std::string& ns, Duration lease, Options options)
    : parts_(new Parts{&manager,
                       &manager.optional_informer<api::LMEvalJob>(),
                       std::move(api),
                       std::move(options),
                       JobMetrics(metrics),
                       {manager, metrics, {ns, "drover-evaluation"}, lease}}) {
  metrics.add_reader([weak = std::weak_ptr(parts_)](Metrics::Families& families) {
    if (const auto parts = weak.lock()) parts->add_gauges(families);
  });
  parts_->task.spawn(parts_->run());
}

Controller::~Controller() = default;

Task<> Controller::resign() {
  parts_->task.cancel();
  return parts_->campaign.release();
}

}  // namespace drover::evaluation
