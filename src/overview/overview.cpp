#include "overview/overview.h"

#include <algorithm>
#include <numeric>

#include "api/adapter_record.h"
#include "api/node_labels.h"
#include "api/standby.h"
#include "base/text.h"
#include "capacity/kinds.h"
#include "kube/json_text.h"
#include "overview/gpu_map.h"
#include "overview/trace.h"
#include "workload/flavors.h"
#include "workload/marks.h"

namespace drover::overview {
namespace {

constexpr std::size_t longest_message = 1000;
constexpr std::size_t most_scores = 100;

Entry entry_for(const kube::ObjectMeta& object, const Finding& found) {
  return {object.ns,
          object.name,
          found.state,
          found.reason,
          std::string(truncate(found.message, longest_message)),
          object.creation_timestamp};
}

std::string first_label(const kube::ObjectMeta& object,
                        std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (const auto value = kube::value_of(object.labels, key); !value.empty())
      return std::string(value);
  }
  return "";
}

Replica replica_for(const Index& index, const Pod& pod) {
  const Pod* provider = pod.is_requester ? index.provider_of(pod) : nullptr;
  const Pod& engine = provider != nullptr ? *provider : pod;
  const workload::Flavors flavors = workload::recorded_flavors(pod.metadata);
  const api::Flavor* flavor = flavors.size() == 1 ? &flavors.front() : nullptr;
  if (const api::Node* node = index.nodes.one("", pod.spec.node_name); node && flavor == nullptr)
    flavor = workload::flavor_of_node(flavors, node->metadata.labels);
  return {.pod = engine.metadata.name,
          .node = pod.spec.node_name,
          .flavor = flavor != nullptr ? flavor->name : "",
          .ready = engine.takes_requests(),
          .gpus = pod.gpus(),
          .restarts = engine.restarts};
}

void add_demand(const Index& index, const std::string& key, Model& model) {
  for (const LiveRouter& router : index.routers) {
    if (const auto found = router.report.demand.find(key); found != router.report.demand.end()) {
      model.running += static_cast<std::int32_t>(found->second.running);
      model.waiting += static_cast<std::int32_t>(found->second.waiting);
    }
  }
}

template <class Serving>
Model model_for(const Index& index, const Serving& serving, std::string served_name) {
  const kube::ObjectMeta& metadata = serving.metadata;
  const Finding found = trace(index, serving);
  Model model{entry_for(metadata, found), std::string(Serving::resource.kind),
              std::move(served_name)};
  model.wanted = serving.spec.replicas;
  model.ready = index.knows_pods ? count_serving(index, metadata)
                : found.serves() ? model.wanted
                                 : 0;
  for (const Pod* pod : index.pods_of_service.all(metadata.ns, metadata.name))
    model.sleepers += pod->is_live() && pod->sleeps() ? 1 : 0;
  for (const Pod* pod : replicas_of(index, metadata))
    model.replicas.push_back(replica_for(index, *pod));
  add_demand(index, fmt::format("{}::{}", metadata.ns, model.served_name), model);
  return model;
}

Model model_of_pool(const Index& index, const api::InferencePool& pool) {
  Model model{entry_for(pool.metadata, trace(index, pool)), "InferencePool",
              std::string(kube::value_of(pool.metadata.annotations, api::standby::model_key))};
  for (const Pod* pod : index.selected_by(pool)) {
    if (!pod->is_live()) continue;
    if (pod->sleeps()) {
      ++model.sleepers;
      continue;
    }
    model.replicas.push_back(replica_for(index, *pod));
    ++model.wanted;
    model.ready += trace(index, *pod).state == State::serving ? 1 : 0;
  }
  add_demand(index, fmt::format("{}::{}", model.ns, model.served_name), model);
  add_demand(index, kube::key_of(pool).text(), model);
  return model;
}

void add_models(const Index& index, Overview& to) {
  for (const api::Playground& each : index.objects->playgrounds) {
    to.models.push_back(model_for(index, each, served_name_of(each)));
    to.models.back().engine = each.spec.backend_runtime_config.backend_name;
  }
  for (const api::InferenceService& each : index.objects->services) {
    const std::string_view owner = owner_of(each.metadata, api::Playground::resource);
    if (index.playgrounds.one(each.metadata.ns, owner) == nullptr)
      to.models.push_back(
          model_for(index, each, std::string(each.spec.model_claims.named("main"))));
  }
  for (const api::InferencePool& each : index.objects->pools) {
    const std::string_view owner = owner_of(each.metadata, api::InferenceService::resource);
    if (index.services.one(each.metadata.ns, owner) == nullptr &&
        index.playgrounds.one(each.metadata.ns, owner) == nullptr)
      to.models.push_back(model_of_pool(index, each));
  }
}

Node node_for(const Index& index, const api::Node& node) {
  const kube::ObjectMeta& metadata = node.metadata;
  const api::NodeClaim* claim = index.claims_of_node.one("", metadata.name);
  Node made{entry_for(metadata, trace(index, node)),
            first_label(metadata, {"nvidia.com/gpu.product", "cloud.google.com/gke-accelerator",
                                   "karpenter.k8s.aws/instance-gpu-name"}),
            first_label(metadata, {api::node_label::instance_type}),
            claim != nullptr ? claim->metadata.name : "",
            metadata.labels.contains("drover.dev/simulated")};
  map_gpus(index, node, made);
  return made;
}

Claim claim_for(const Index& index, const api::NodeClaim& claim) {
  const auto purchase = kube::parse_json(kube::value_of(claim.metadata.annotations,
                                                        capacity::managed::keys::purchase))
                            .value_or(nullptr);
  // Until it is launched, only the plan tells what it will be.
  const auto label = [&](std::string_view key) {
    const std::string_view given = kube::value_of(claim.metadata.labels, key);
    const auto [prefix, name] = cut(key, "/").value_or(std::pair(key, key));
    return std::string(given.empty()
                           ? kube::string_at(purchase, fmt::format("/labels/{}~1{}", prefix, name))
                           : given);
  };
  Claim made{entry_for(claim.metadata, trace(index, claim)),
             first_label(claim.metadata, {capacity::managed::keys::pool, api::node_label::pool}),
             label(api::node_label::instance_type),
             label(api::node_label::zone),
             label(api::node_label::capacity_type),
             claim.status.node_name};
  const auto* price = purchase.is_object() ? purchase.get_object().if_contains("price") : nullptr;
  if (price != nullptr && price->is_number()) made.price = price->to_number<double>();
  return made;
}

Evaluation evaluation_for(const Index& index, const Job& job) {
  Evaluation made{entry_for(job.metadata, trace(index, job)), job.spec.model,
                  job.spec.task_list.task_names, job.status.pod_name};
  for (const char* argument : {"pretrained", "model"}) {
    if (!job.spec.model_arg(argument).empty()) made.model = job.spec.model_arg(argument);
  }
  for (const api::TaskRecipe& recipe : job.spec.task_list.task_recipes)
    made.tasks.push_back(recipe.card.name.empty() ? "a custom card" : recipe.card.name);
  if (!job.status.progress_bars.empty()) {
    const api::ProgressBar& bar = job.status.progress_bars.back();
    const auto [done, total] = cut(bar.count, "/").value_or(std::pair("", ""));
    made.step = truncate(bar.message, longest_message);
    made.done = parse_number<std::int64_t>(done).value_or(0);
    made.total = parse_number<std::int64_t>(total).value_or(0);
    if (made.state == State::running) made.remaining = bar.remaining_time_estimate;
  }
  for (const api::Score& score : job.scores) {
    if (made.scores.size() < most_scores)
      made.scores.push_back({score.task, score.label(), score.value, score.error});
  }
  return made;
}

Gate gate_for(const Index& index, const api::QualityGate& gate) {
  Gate made{entry_for(gate.metadata, trace(index, gate)), gate.spec.model, gate.spec.candidate,
            gate.status.weight};
  for (const api::GateScore& score : gate.status.scores) {
    if (made.scores.size() >= most_scores) break;
    made.scores.push_back({score.task, score.metric, score.candidate.value,
                           score.candidate.standard_error, score.baseline.value});
  }
  return made;
}

void add_drover(const Index& index, Overview& to) {
  for (const auto& [lease, report] : index.routers) {
    Router router{entry_for(lease->metadata, {}), report.picker ? report.picker->text() : ""};
    for (const auto& [model, demand] : report.demand) {
      router.running += static_cast<std::int32_t>(demand.running);
      router.waiting += static_cast<std::int32_t>(demand.waiting);
    }
    to.routers.push_back(std::move(router));
  }
  for (const std::string_view component : components) {
    for (const kube::Lease* lease : index.leaders.all("", component)) {
      const bool leads = index.is_live(*lease);
      Controller made{
          entry_for(lease->metadata, leads ? Finding() : no_controller(index, component)),
          leads ? lease->spec.holder_identity : ""};
      made.name = component;
      if (lease->spec.holder_identity.empty()) made.state = State::stopped;
      to.controllers.push_back(std::move(made));
    }
  }
}

// The order by state, namespace and name. It is found once for all kinds of entry.
std::vector<std::size_t> order_of(const std::vector<const Entry*>& entries) {
  std::vector<std::size_t> order(entries.size());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, {}, [&](const std::size_t& place) {
    return std::tie(entries[place]->state, entries[place]->ns, entries[place]->name, place);
  });
  return order;
}

template <class T>
void put_worst_first(std::vector<T>& list) {
  std::vector<const Entry*> entries;
  entries.reserve(list.size());
  for (const T& each : list) entries.push_back(&each);
  std::vector<T> sorted;
  sorted.reserve(list.size());
  for (const std::size_t place : order_of(entries)) sorted.push_back(std::move(list[place]));
  list = std::move(sorted);
}

}  // namespace

void Overview::describe(kube::Fields<Overview>& field) {
  field(&Overview::ns).named("namespace");
  const auto always = [&](auto... lists) { (field(lists).required(), ...); };
  always(&Overview::models, &Overview::adapters, &Overview::sleepers, &Overview::nodes,
         &Overview::claims, &Overview::evaluations, &Overview::gates, &Overview::routers,
         &Overview::controllers, &Overview::gaps);
}

Overview summarize(const Objects& objects) {
  const Index index(objects);
  Overview all{.time = objects.now, .ns = objects.ns, .gaps = objects.gaps};
  add_models(index, all);
  for (const api::ModelAdapter& each : objects.adapters) {
    all.adapters.push_back({entry_for(each.metadata, trace(index, each)), each.spec.base_model,
                            api::is_on_demand(each), each.status.desired_replicas,
                            each.status.instances});
  }
  for (const Pod& pod : objects.pods) {
    if (!objects.ns.empty() && pod.metadata.ns != objects.ns) continue;
    for (Sleeper& each : sleepers_in(pod)) all.sleepers.push_back(std::move(each));
  }
  for (const api::Node& each : objects.nodes) all.nodes.push_back(node_for(index, each));
  for (const api::NodeClaim& each : objects.claims) all.claims.push_back(claim_for(index, each));
  for (const Job& each : objects.jobs) all.evaluations.push_back(evaluation_for(index, each));
  for (const api::QualityGate& each : objects.gates) all.gates.push_back(gate_for(index, each));
  add_drover(index, all);
  const auto sort = [](auto&... lists) { (put_worst_first(lists), ...); };
  sort(all.models, all.adapters, all.sleepers, all.nodes, all.claims, all.evaluations, all.gates,
       all.controllers);
  return all;
}

}  // namespace drover::overview

template const drover::kube::Codec& drover::kube::codec_of<drover::overview::Overview>();
