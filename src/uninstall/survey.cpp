#include "uninstall/survey.h"

#include <algorithm>
#include <array>

#include "api/config_map.h"
#include "api/inference_pool.h"
#include "api/karpenter.h"
#include "api/lm_eval_job.h"
#include "api/model_adapter.h"
#include "api/node.h"
#include "api/pod.h"
#include "api/quality_gate.h"
#include "api/service.h"
#include "base/async.h"
#include "capacity/kinds.h"
#include "discovery/replica_report.h"
#include "evaluation/marks.h"
#include "kube/lease.h"
#include "models/child.h"
#include "pools/service_plan.h"
#include "workload/marks.h"

namespace drover::uninstall {
namespace {

constexpr Duration longest_lease_watch = 30s;

constexpr auto named_leases = std::to_array<std::string_view>(
    {"drover-actuation", "drover-adapters", "drover-capacity", "drover-evaluation", "drover-gates",
     "drover-model-names", "drover-models"});

bool is_our_lease(const kube::ObjectMeta& lease) {
  return lease.labels.contains(discovery::replica_key) ||
         std::ranges::contains(named_leases, lease.name);
}

struct Source {
  Items Survey::* into;
  kube::Resource resource;
  kube::Scope scope;
};

kube::Scope with_label(std::string_view key) { return {.labels = std::string(key)}; }

// Of a kind with several versions, the first that has anything is taken.
std::vector<Source> sources() {
  std::vector<Source> all{
      {&Survey::pods, api::Pod::resource},
      {&Survey::deployments, models::kinds::deployment},
      {&Survey::replica_sets,
       {"apps", "v1", "ReplicaSet", "replicasets"},
       with_label(workload::marks::service)},
      {&Survey::leader_worker_sets, models::kinds::leader_worker_set},
      {&Survey::adapters, api::ModelAdapter::resource},
      {&Survey::evaluations, api::LMEvalJob::resource},
      {&Survey::quality_gates, api::QualityGate::resource},
      {&Survey::pools, api::InferencePool::resource},
      {&Survey::claims, api::NodeClaim::resource, with_label(capacity::managed::keys::pool)},
      {&Survey::nodes, api::Node::resource, with_label(capacity::managed::keys::pool)},
      {&Survey::services, api::Service::resource, with_label(pools::routers_label)},
      {&Survey::slices, api::EndpointSlice::resource, with_label(pools::routers_label)},
      {&Survey::leases, kube::Lease::resource},
      {&Survey::ledgers, api::ConfigMap::resource, {.fields = "metadata.name=drover-capacity"}}};
  for (const std::string_view version : {"v1beta2", "v1beta1"}) {
    all.push_back({&Survey::workloads,
                   {"kueue.x-k8s.io", version, "Workload", "workloads"},
                   with_label(evaluation::marks::watched)});
  }
  for (const std::string_view version : {"v1", "v1beta1", "v1alpha1"}) {
    all.push_back({&Survey::gate_policies,
                   {"admissionregistration.k8s.io", version, "MutatingAdmissionPolicy",
                    "mutatingadmissionpolicies", false},
                   {.fields = "metadata.name=drover-capacity-gate"}});
  }
  return all;
}

Task<Result<>> list_items(kube::Client& client, const Source& source, Items& items) {
  Result<> readable;
  kube::PageReader reader;
  reader.restart = [&] { items.clear(); };
  reader.read = [&](const boost::json::array& page) {
    for (const boost::json::value& object : page) {
      auto item = Item::read(source.resource, object);
      if (item) items.push_back(std::move(*item));
      if (!item) readable = Failure(item.error());
    }
  };
  const auto listed = co_await client.list(source.resource, source.scope, std::move(reader));
  if (listed || listed.error().code == 404) co_return readable;
  co_return wrap(listed.error(), fmt::format("cannot list {}", source.resource.plural));
}

bool is_of_the_chart(const Item& pod) {
  const std::string_view part = pod.label("app.kubernetes.io/component");
  return pod.label("app.kubernetes.io/name") == "drover" && !pod.has_ended &&
         (part == "router" || part == "controller");
}

Task<Result<std::vector<kube::Lease>>> held_leases(kube::Client& client) {
  auto leases = co_await client.list<kube::Lease>();
  if (!leases) co_return wrap(leases.error(), "cannot list leases");
  std::erase_if(*leases, [](const kube::Lease& each) {
    return !is_our_lease(each.metadata) || each.spec.holder_identity.empty();
  });
  co_return std::move(*leases);
}

}  // namespace

Task<Result<Survey>> take_survey(kube::Client& client) {
  Survey seen;
  for (const Source& source : sources()) {
    Items& items = seen.*source.into;
    if (!items.empty()) continue;
    if (auto listed = co_await list_items(client, source, items); !listed)
      co_return Failure(listed.error());
  }
  std::erase_if(seen.leases, [](const Item& each) { return !is_our_lease(each.metadata); });
  co_return seen;
}

Task<Result<std::vector<std::string>>> find_running(kube::Client& client, const Survey& seen) {
  std::vector<std::string> running;
  for (const Item& pod : seen.pods) {
    if (is_of_the_chart(pod)) running.push_back("Pod " + pod.ref().key.text());
  }
  if (!running.empty()) co_return running;

  const auto first = co_await held_leases(client);
  if (!first) co_return Failure(first.error());
  Duration patience{};
  for (const kube::Lease& lease : *first)
    patience = std::max<Duration>(patience, lease.spec.lease_duration_seconds.value_or(15) * 500ms);
  const Instant deadline = now() + std::min(patience, longest_lease_watch);
  while (running.empty() && now() < deadline) {
    co_await sleep_for(500ms);
    const auto later = co_await held_leases(client);
    if (!later) co_return Failure(later.error());
    for (const kube::Lease& lease : *later) {
      if (!std::ranges::contains(*first, lease.spec, &kube::Lease::spec))
        running.push_back("Lease " + kube::key_of(lease).text());
    }
  }
  co_return running;
}

}  // namespace drover::uninstall
