// Playgrounds, their Services and pools.
#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "api/standby.h"
#include "overview/trace.h"
#include "workload/dual.h"
#include "workload/marks.h"

namespace drover::overview {
namespace {

// The controller's verdicts that the pods tell better, for as long as there are any.
constexpr auto verdicts_on_pods = std::to_array<std::string_view>(
    {"NoCapacity", "TokenRequired", "TokenRejected", "LicenseNotAccepted", "AccessDenied",
     "ModelFilesNotFound", "DownloadFailed", "ImagePullFailed", "EngineCrashing", "Evicted",
     "ActuationFailed", "ActuationMissing"});

// What a Playground and a Service have alike.
struct Serving {
  const kube::ObjectMeta* metadata;
  const kube::Conditions* conditions;
  std::int32_t wanted;
  bool wakes;
  api::ModelClaims claims;
};

// The worst of those that do not serve, or else the first. There must be one.
Finding worst_pod(const Index& index, const Pods& pods) {
  const auto badness = [](const Finding& each) {
    return each.state == State::serving ? State::done : each.state;
  };
  Finding worst = trace(index, *pods.front());
  for (const Pod* pod : std::span(pods).subspan(1)) {
    if (worst.state == State::failing) break;
    if (Finding found = trace(index, *pod); badness(found) < badness(worst))
      worst = std::move(found);
  }
  return worst;
}

// A pod on a node that has died goes on saying that it is Ready for a while.
bool really_serves(const Index& index, const Pod& pod) {
  return pod.takes_requests() && trace(index, pod).state == State::serving;
}

Finding through_deployment(const Deployment& deployment, Finding rest) {
  return through("Deployment", deployment.metadata,
                 fmt::format("{} of {} pods ready", deployment.ready, deployment.wanted),
                 std::move(rest));
}

// Puts the pod's workload before it.
Finding through_workload(const Index& index, const kube::ObjectMeta& service, Finding rest) {
  const Pod* pod = rest.chain.empty() ? nullptr : index.pods.one(service.ns, rest.chain[0].name);
  if (pod == nullptr) return rest;
  if (const auto set = pod->label(workload::marks::set_name); !set.empty()) {
    return through("LeaderWorkerSet", {.name = std::string(set), .ns = service.ns},
                   fmt::format("group {}", pod->label(workload::marks::group_index)),
                   std::move(rest));
  }
  for (const Deployment* each : index.deployments_of_service.all(service.ns, service.name)) {
    if (each->metadata.name == pod->label(workload::marks::workload))
      return through_deployment(*each, std::move(rest));
  }
  return rest;
}

Finding trace_objection(const Index& index, const Serving& serving, const kube::Condition& said) {
  const kube::ObjectMeta& metadata = *serving.metadata;
  if (said.reason == "Refused") {
    for (const Deployment* each : index.deployments_of_service.all(metadata.ns, metadata.name)) {
      if (!each->refusal.empty()) return through_deployment(*each, refusal(each->refusal));
    }
    return refusal(said.message);
  }
  if (said.reason == "NoCapacity") return lack_of_room(said.message);
  Finding found{State::failing, said.reason, said.message};
  if (said.reason == "AbortProcessing")
    found.reason = said.message.contains("OpenModel") ? "ModelNotFound" : "NameInUse";
  for (const api::ModelRef& model : serving.claims.models) {
    if ((found.reason == "ModelNotFound" || found.reason == "InvalidModel") &&
        said.message.contains(model.name)) {
      return through("OpenModel", {.name = model.name},
                     found.reason == "InvalidModel" ? "invalid" : "does not exist", found);
    }
  }
  return found;
}

Finding trace_zero(const Index& index, const Serving& serving) {
  if (!serving.wakes) return {State::stopped, "ScaledToZero", "its replicas are set to 0"};
  if (index.lacks_controller("models")) {
    Finding found = no_controller(index, "models");
    found.message = "it is at zero, and nothing would wake it, since " + found.message;
    return found;
  }
  for (const Pod* pod : index.pods_of_service.all(serving.metadata->ns, serving.metadata->name)) {
    if (!pod->sleeps()) continue;
    if (Finding found = trace(index, *pod); found.state == State::asleep) {
      found.message =
          fmt::format("it sleeps on {}, and its next request wakes it", pod->spec.node_name);
      return found;
    }
  }
  return {State::asleep, "AtZero", "it is at zero, and its next request starts it"};
}

// Whether another model that scales to zero holds GPUs, which it will yield.
bool has_turn_coming(const Index& index, const Serving& serving) {
  return serving.wakes && !index.lacks_controller("models") &&
         std::ranges::any_of(index.objects->playgrounds, [&](const api::Playground& other) {
           if (!workload::scales_to_zero(other) || other.spec.replicas == 0 ||
               other.metadata.uid == serving.metadata->uid)
             return false;
           return std::ranges::any_of(replicas_of(index, other.metadata), [](const Pod* pod) {
             return pod->gpus() > 0 && !pod->spec.node_name.empty();
           });
         });
}

// The pods' story, set beside what the controller says of them.
Finding trace_replicas(const Index& index, const Serving& serving, const Pods& pods,
                       const kube::Condition* objection) {
  Finding found = through_workload(index, *serving.metadata, worst_pod(index, pods));
  if (found.reason == "NoFreeGPU" && has_turn_coming(index, serving)) {
    found.state = State::starting;
    found.reason = "WaitingForTurn";
    return found;
  }
  // It remembers what a new pod does not show yet, and what was tried on other flavors.
  const bool knows_more = objection != nullptr && found.state != State::serving &&
                          found.reason != "NoController" &&
                          (found.state != State::failing || objection->reason == "NoCapacity");
  if (!knows_more) return found;
  Finding said = trace_objection(index, serving, *objection);
  said.chain = std::move(found.chain);
  return said;
}

Finding trace_wanted(const Index& index, const Serving& serving) {
  const kube::ObjectMeta& metadata = *serving.metadata;
  const kube::Condition* progress = kube::find_condition(*serving.conditions, "Progressing");
  const bool is_fresh = progress != nullptr && progress->observed_generation >= metadata.generation;
  if (!is_fresh && is_neglected(index, metadata, "models", progress != nullptr))
    return no_controller(index, "models");
  const bool objects = is_fresh && progress->status == "False" && progress->reason != "Complete";
  if (objects && !std::ranges::contains(verdicts_on_pods, progress->reason))
    return trace_objection(index, serving, *progress);
  if (serving.wanted == 0) return trace_zero(index, serving);
  if (const Pods pods = replicas_of(index, metadata); !pods.empty())
    return trace_replicas(index, serving, pods, objects ? progress : nullptr);
  if (objects) return trace_objection(index, serving, *progress);
  if (!index.knows_pods && kube::is_true(*serving.conditions, "Available")) return {};
  if (index.knows_pods && index.lacks_controller("models")) return no_controller(index, "models");
  const bool tells = is_fresh && progress->status == "True";
  return {State::starting, "Creating", tells ? progress->message : "its pods are being created"};
}

// Weighs what is wrong against what serves nevertheless.
Finding weigh(Finding found, std::int32_t ready, std::int32_t wanted) {
  if (ready == 0 || wanted == 0) return found;
  if (found.state != State::serving && (found.state == State::failing || ready < wanted)) {
    found.state = State::degraded;
  } else if (ready < wanted) {
    found = {State::degraded, "Creating", "more pods are being created"};
  } else if (found.state != State::serving) {
    found.state = State::serving;
    found.reason = "Updating";
    found.message = "a further pod does not serve yet: " + found.message;
  }
  return found;
}

// Its pods then have none of our labels, so only its status can tell.
bool is_run_by_another(const Index& index, const Serving& serving) {
  return index.knows_leases && index.leaders.one("", "models") == nullptr &&
         kube::is_true(*serving.conditions, "Available") && serving.wanted > 0 &&
         replicas_of(index, *serving.metadata).empty();
}

Finding trace_serving(const Index& index, const Serving& serving, std::string_view kind) {
  const kube::ObjectMeta& metadata = *serving.metadata;
  if (metadata.deletion_timestamp)
    return through(kind, metadata, "being deleted", trace_deletion(index, metadata, "models"));
  if (is_run_by_another(index, serving))
    return through(
        kind, metadata, "Available",
        {State::serving, "OtherController", "another controller, such as llmaz's, runs it"});
  Finding found = trace_wanted(index, serving);
  const std::int32_t ready = index.knows_pods ? count_serving(index, metadata)
                             : kube::is_true(*serving.conditions, "Available") ? serving.wanted
                                                                               : 0;
  found = weigh(std::move(found), ready, serving.wanted);
  if (const kube::Condition* best = kube::find_condition(*serving.conditions, "BestFlavor");
      best != nullptr && best->status == "False" && found.reason.empty()) {
    found.reason = best->reason;
    found.message = best->message;
  }
  const std::string tally = fmt::format("{} of {} replicas serve", ready, serving.wanted);
  const api::InferenceService* service = index.services.one(metadata.ns, metadata.name);
  const bool goes_on_to_pods = !found.chain.empty() && found.chain[0].kind != "Controller" &&
                               found.chain[0].kind != "OpenModel";
  if (kind == "Playground" && service != nullptr && goes_on_to_pods) {
    found = through("Service", service->metadata,
                    fmt::format("wants {}", count_of(service->spec.replicas, "replica")),
                    std::move(found));
  }
  return through(kind, metadata, tally, std::move(found));
}

Finding trace_empty_pool(const Index& index, const api::InferencePool& pool) {
  for (const Deployment& each : index.objects->deployments) {
    if (each.metadata.ns != pool.metadata.ns ||
        !api::selects(pool, {.ns = each.metadata.ns, .labels = each.pod_labels}))
      continue;
    if (!each.refusal.empty()) return through_deployment(each, refusal(each.refusal));
  }
  if (pool.metadata.annotations.contains(api::standby::model_key))
    return {State::asleep, "AtZero",
            "it has no pod, and routers hold its requests until one comes"};
  std::vector<std::string> terms;
  for (const auto& [key, value] : pool.spec.selector.match_labels)
    terms.push_back(fmt::format("{}={}", key, value));
  return {State::failing, "NoPods",
          fmt::format("no pod of the namespace has the labels {}", fmt::join(terms, ","))};
}

}  // namespace

Pods replicas_of(const Index& index, const kube::ObjectMeta& service) {
  Pods pods = index.pods_of_service.all(service.ns, service.name);
  std::erase_if(pods, [](const Pod* pod) { return !pod->is_live() || pod->provides(); });
  return pods;
}

std::int32_t count_serving(const Index& index, const kube::ObjectMeta& service) {
  return static_cast<std::int32_t>(std::ranges::count_if(
      index.pods_of_service.all(service.ns, service.name), [&](const Pod* pod) {
        return pod->metadata.labels.contains(workload::marks::serves) && really_serves(index, *pod);
      }));
}

Finding trace(const Index& index, const api::Playground& playground) {
  return trace_serving(
      index,
      {&playground.metadata, &playground.status.conditions, playground.spec.replicas,
       workload::scales_to_zero(playground), playground.spec.claims()},
      "Playground");
}

Finding trace(const Index& index, const api::InferenceService& service) {
  return trace_serving(
      index,
      {&service.metadata, &service.status.conditions, service.spec.replicas,
       service.metadata.annotations.contains(api::standby::model_key), service.spec.model_claims},
      "Service");
}

Finding trace(const Index& index, const api::InferencePool& pool) {
  const kube::ObjectMeta& metadata = pool.metadata;
  const std::string_view owner = owner_of(metadata, api::InferenceService::resource);
  if (const auto* playground = index.playgrounds.one(metadata.ns, owner))
    return through("InferencePool", metadata, "a Playground's", trace(index, *playground));
  if (const auto* service = index.services.one(metadata.ns, owner))
    return through("InferencePool", metadata, "a Service's", trace(index, *service));
  if (!index.knows_pods) {
    return through("InferencePool", metadata, "",
                   {State::starting, "Unknown", "its pods cannot be read"});
  }
  Pods pods;
  Pods sleepers;
  for (const Pod* pod : index.selected_by(pool)) {
    if (pod->is_live()) (pod->sleeps() ? sleepers : pods).push_back(pod);
  }
  Finding found = pods.empty() ? trace_empty_pool(index, pool) : worst_pod(index, pods);
  if (found.reason == "NoPods" && !sleepers.empty()) {
    found = trace(index, *sleepers.front());
    found = {State::stopped, "NoRequester", "its engine sleeps, and no request wakes it",
             std::move(found.chain)};
  }
  const auto ready = static_cast<std::int32_t>(
      std::ranges::count_if(pods, [&](const Pod* pod) { return really_serves(index, *pod); }));
  const auto wanted = static_cast<std::int32_t>(pods.size());
  return through("InferencePool", metadata, fmt::format("{} of {} pods serve", ready, wanted),
                 weigh(std::move(found), ready, wanted));
}

Finding trace(const Index& index, const api::OpenModel& model) {
  const kube::Condition* ready = kube::find_condition(model.status.conditions, "Ready");
  if (ready != nullptr && ready->status == "False")
    return through("OpenModel", model.metadata, "invalid",
                   {State::failing, "InvalidModel", ready->message});
  std::optional<Finding> best;
  std::size_t users = 0;
  const auto consider = [&](const auto& user, const api::ModelClaims& claims) {
    if (!std::ranges::contains(claims.models, model.metadata.name, &api::ModelRef::name)) return;
    ++users;
    if (Finding found = trace(index, user); !best || is_better(found, *best))
      best = std::move(found);
  };
  for (const api::Playground& each : index.objects->playgrounds) consider(each, each.spec.claims());
  for (const api::InferenceService& each : index.objects->services) {
    if (owner_of(each.metadata, api::Playground::resource).empty())
      consider(each, each.spec.model_claims);
  }
  const std::string& ns = index.objects->ns;
  const Finding unused{
      State::stopped, "NotClaimed",
      fmt::format("no Playground{}{} claims it", ns.empty() ? "" : " of the namespace ", ns)};
  return through("OpenModel", model.metadata, "has " + count_of(users, "claim"),
                 best.value_or(unused));
}

}  // namespace drover::overview
