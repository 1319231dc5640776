#include "models/plan.h"

#include <algorithm>
#include <ranges>

#include "api/service.h"
#include "api/standby.h"
#include "models/image.h"
#include "models/objects.h"
#include "models/sleepers.h"
#include "workload/marks.h"
#include "workload/validation.h"

namespace drover::models {
namespace {

using workload::Checked;

bool is_workload(const std::shared_ptr<const Child>& child) {
  return child->resource == kinds::deployment || child->resource == kinds::leader_worker_set;
}

// llmaz made it, and we have not written it yet.
bool is_inherited(const Lane& lane) {
  return lane.workload && !lane.workload->metadata.labels.contains(workload::marks::service);
}

std::vector<Lane> observe_lanes(const ServiceSeen& seen, std::vector<workload::Tier> tiers,
                                const Demand& demand) {
  std::vector<Lane> lanes =
      lanes_for(seen.service->metadata, std::move(tiers),
                seen.children | std::views::filter(is_workload) | std::ranges::to<Children>());
  for (Lane& lane : lanes) {
    Pods pods = seen.pods;
    std::erase_if(pods, [&](const auto& pod) {
      const kube::Labels& labels = pod->metadata.labels;
      return kube::value_of(labels, workload::marks::workload) != lane.name ||
             labels.contains(workload::marks::group_index) != lane.multi_host;
    });
    const auto freed = seen.room_freed.find(lane.name);
    lane.replicas = replicas_of(pods,
                                {seen.now, demand.deadline, demand.managed,
                                 freed == seen.room_freed.end() ? WallTime() : freed->second},
                                seen.nodes);
    note_providers(lane, seen);
    // Its pods lack our labels, so only its status tells of them.
    for (std::int32_t group = 0; is_inherited(lane) && group < lane.count; ++group) {
      const auto state =
          group < lane.workload->ready ? Replica::State::serving : Replica::State::starting;
      lane.replicas.push_back({.pod = {.key = {"", fmt::format("{}-{}", lane.name, group)}},
                               .group = group,
                               .state = state,
                               .placement = lane.placement});
    }
  }
  return lanes;
}

// Unless the claim says where they go, replicas are not moved for an edit of a shared model.
Checked<> check_flavors_in_use(const std::vector<Lane>& lanes,
                               const api::InferenceServiceSpec& spec, const api::OpenModel& model) {
  if (!spec.model_claims.inference_flavors.empty() || spec.replicas == 0) return {};
  for (const Lane& lane : lanes) {
    for (const Replica& replica : lane.replicas) {
      if (!replica.has_machines() || replica.flavor.empty() ||
          replica.model != model.metadata.name ||
          std::ranges::contains(model.spec.inference_config.flavors, replica.flavor,
                                &api::Flavor::name)) {
        continue;
      }
      return workload::object("FlavorRemoved",
                              "{} runs on the flavor {}, which the model {} no longer has. Restore "
                              "it, or list the others in inferenceFlavors to move the replicas",
                              replica.pod.key.name, replica.flavor, replica.model);
    }
  }
  return {};
}

Checked<std::vector<Lane>> checked_lanes(const ServiceSeen& seen, const Demand& demand) {
  const api::InferenceService& service = *seen.service;
  const auto models = workload::find_models(service.spec.model_claims, seen.models);
  auto tiers = models.and_then(
      [&](const auto& found) { return workload::tiers_for(service, found, seen.site); });
  if (!tiers) return workload::Objected(tiers.error());
  if (service.spec.workload_template.is_multi_host() && !seen.has_leader_worker_set) {
    return workload::object(
        "LeaderWorkerSetMissing",
        "a replica of several hosts needs LeaderWorkerSet "
        "(leaderworkerset.x-k8s.io/v1), which is not installed or may not be listed");
  }
  keep_running_images(*tiers, seen, *models);
  std::vector<Lane> lanes = observe_lanes(seen, std::move(*tiers), demand);
  return check_flavors_in_use(lanes, service.spec, *models->front()).transform([&] {
    return std::move(lanes);
  });
}

Demand demand_of(const ServiceSeen& seen, const workload::Wishes& wishes) {
  const api::InferenceService& service = *seen.service;
  const bool managed = wishes.managed.value_or(seen.site.managed);
  return {.replicas = service.spec.replicas,
          .now = seen.now,
          .deadline = wishes.flavor_deadline.value_or(seen.flavor_deadline),
          .managed = managed,
          .returns = wishes.returns.value_or(managed),
          .allows_in_place = is_of_a_playground(service)};
}

void plan_workloads(ServicePlan& plan, const api::InferenceService& service, bool managed) {
  std::vector<Desired> growing;
  for (const Lane& lane : plan.lanes) {
    const bool shrinks = lane.workload && lane.count < lane.workload->replicas;
    if (lane.tier) {
      // Shrinking first, so that nothing is bought for a replica that is counted twice.
      (shrinks ? plan.objects : growing).push_back(workload_object(service, lane, managed));
    } else if (lane.count == 0) {
      plan.removals.push_back(lane.workload->ref());
    } else if (shrinks) {
      plan.resizes.push_back({lane.workload->ref(), lane.count});
    }
  }
  std::ranges::move(growing, std::back_inserter(plan.objects));
}

// Then its -lb Service keeps llmaz's selector.
bool serves_only_through_llmaz(const std::vector<Lane>& lanes, const Children& children) {
  const auto is_ours_and_serves = [](const Lane& lane) {
    return !is_inherited(lane) && lane.serving() > 0;
  };
  const auto may_be_theirs = [](const Lane& lane) {
    return lane.multi_host && lane.workload && lane.count > 0 &&
           (!lane.tier || lane.workload->ready > 0);
  };
  return std::ranges::none_of(
             children, [](const auto& each) { return each->resource == api::Service::resource; }) &&
         std::ranges::none_of(lanes, is_ours_and_serves) &&
         std::ranges::any_of(lanes, may_be_theirs);
}

void plan_companions(ServicePlan& plan, const ServiceSeen& seen, const workload::Wishes& wishes) {
  const api::InferenceService& service = *seen.service;
  plan.objects.push_back(pool_object(service));
  if (!serves_only_through_llmaz(plan.lanes, seen.children))
    plan.objects.push_back(balancer_object(service));
  if (wishes.min_available || wishes.max_unavailable) {
    plan.objects.push_back(budget_object(service, wishes));
    return;
  }
  for (const auto& child : seen.children) {
    if (child->resource == kinds::budget) plan.removals.push_back(child->ref());
  }
}

// Whatever is wrong with its spec, a model that scales to zero rests and wakes as it last was.
std::vector<Resize> steps_at_zero(const std::vector<Lane>& lanes, std::int32_t wanted) {
  std::vector<Resize> resizes;
  for (const Lane& lane : lanes) {
    if (lane.count > 0) resizes.push_back({lane.workload->ref(), 0});
  }
  if (wanted == 0) return resizes;
  if (!resizes.empty() || lanes.empty()) return {};
  return {{lanes.front().workload->ref(), wanted}};
}

std::optional<WallTime> next_deadline(const std::vector<Lane>& lanes, const Demand& demand) {
  std::optional<WallTime> next;
  const auto consider = [&](WallTime time) {
    if (time > demand.now) next = std::min(time, next.value_or(time));
  };
  for (const Lane& lane : lanes) {
    if (lane.setback) {
      consider(lane.setback->until);
      consider(lane.setback->since + demand.deadline);
    }
    for (const Replica& replica : lane.replicas) {
      consider(replica.overdue_at.value_or(WallTime()));
      if (replica.state != Replica::State::serving) consider(replica.created + demand.deadline);
    }
  }
  return next;
}

}  // namespace

PlaygroundPlan plan_playground(const api::Playground& playground,
                               const workload::ModelFinder& models,
                               const api::BackendRuntime* runtime, const Child* autoscaler) {
  const api::ModelClaims claims = playground.spec.claims();
  const auto found =
      workload::check(playground).and_then([&] { return workload::find_models(claims, models); });
  const auto service =
      found
          .and_then([&](const auto& all) {
            return workload::claimed_flavors(*all.front(), claims.inference_flavors);
          })
          .and_then(
              [&](const auto&) { return workload::service_for(playground, *found, runtime); });
  if (!service) return {.problem = service.error()};
  PlaygroundPlan plan{.objects = {service_object(playground, *service)}};
  if (const auto trigger = workload::trigger_for(playground, runtime)) {
    plan.objects.push_back(autoscaler_object(playground, *trigger));
  } else if (autoscaler != nullptr && belongs_to(autoscaler->metadata, kube::ref(playground))) {
    plan.removals.push_back(autoscaler->ref());
  }
  return plan;
}

bool is_of_a_playground(const api::InferenceService& service) {
  const kube::OwnerReference* owner = kube::controller_of(service.metadata);
  return owner != nullptr && owner->kind == api::Playground::resource.kind;
}

ServicePlan plan_service(const ServiceSeen& seen) {
  const api::InferenceService& service = *seen.service;
  // If they cannot be read, `checked_lanes` says why.
  const auto wishes =
      workload::Wishes::read(service.metadata.annotations).value_or(workload::Wishes());
  const Demand demand = demand_of(seen, wishes);
  auto lanes = checked_lanes(seen, demand);
  if (!lanes) {
    ServicePlan blocked{.problem = lanes.error(), .lanes = observe_lanes(seen, {}, demand)};
    if (service.metadata.annotations.contains(api::standby::model_key))
      blocked.resizes = steps_at_zero(blocked.lanes, demand.replicas);
    return blocked;
  }

  ServicePlan plan{.lanes = std::move(*lanes)};
  plan.marks = allocate(plan.lanes, demand);
  if (std::string record = setback_record(plan.lanes);
      record != kube::value_of(service.metadata.annotations, setbacks_key)) {
    plan.setbacks = std::move(record);
  }
  plan_workloads(plan, service, demand.managed);
  plan_companions(plan, seen, wishes);
  plan.look_again = next_deadline(plan.lanes, demand);
  // A sleeper keeps its machine from being given back.
  plan_sleepers(plan, seen,
                demand.managed ? wishes.sleep_timeout.value_or(1h) : wishes.sleep_timeout);
  return plan;
}

}  // namespace drover::models
