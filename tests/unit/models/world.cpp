#include "tests/unit/models/world.h"

#include <ranges>

#include "base/yaml.h"
#include "tests/support/check.h"
#include "workload/marks.h"

namespace drover::models {
namespace {

std::string flavor_of(const Pod& pod) {
  return workload::recorded_flavors(pod.metadata).at(0).name;
}
bool is_ready(const Pod& pod) { return kube::is_true(pod.status.conditions, "Ready"); }

}  // namespace

World::World(std::map<std::string, int> rooms, std::int32_t replicas, bool multi_host)
    : room(std::move(rooms)),
      service(must(kube::decode<api::InferenceService>(must(yaml::parse(R"(
metadata:
  name: chat
  namespace: team
  uid: service
  ownerReferences: [{kind: Playground, name: chat, uid: playground, controller: true}]
spec:
  modelClaims: {models: [{name: qwen}]}
  rolloutStrategy: {rollingUpdateConfiguration: {maxUnavailable: 0, maxSurge: 1}}
  workloadTemplate: {workerTemplate: {spec: {containers: [{name: model-runner}]}}})"))))),
      model_{.metadata = {.name = "qwen"},
             .spec = {.family_name = "q", .source = {.uri = "host:///m"}}} {
  service.spec.replicas = replicas;
  service.spec.workload_template.size = multi_host ? 2 : 1;
  list_flavors(room | std::views::keys | std::ranges::to<std::vector>());
}

void World::list_flavors(const std::vector<std::string>& names) {
  auto& flavors = model_.spec.inference_config.flavors;
  flavors.clear();
  for (const std::string& name : names)
    flavors.push_back({name, {{"nvidia.com/gpu", Quantity(name[0] - 'a' + 1)}}, {{"gpu", name}}});
}

void World::annotate(const std::string& key, const std::string& value) {
  service.metadata.annotations[key] = value;
}

void World::edit_runner(std::string_view field, const boost::json::value& value) {
  service.spec.workload_template.worker_template["spec"]
      .at_pointer("/containers/0")
      .as_object()[field] = value;
}

void World::mark_first_pod(std::string_view move) {
  pods_.begin()->second.pod.metadata.annotations[workload::marks::move] = move;
}

void World::delete_first_pod() {
  if (!pods_.empty()) remove_pod(pods_.begin()->second);
}

void World::store(const Desired& object) {
  const bool is_set = object.resource == kinds::leader_worker_set;
  if (!is_set && object.resource != kinds::deployment) return;
  const boost::json::value whole{{"metadata", kube::encode(object.metadata)},
                                 {"spec", object.spec}};
  Workload& stored = workloads_[object.metadata.name];
  const Child child = must(Child::read(object.resource, whole));
  changes += stored.child.edition == child.edition ? 0 : 1;
  stored = {child, must(kube::decode<api::SchedulingTemplate>(whole.at_pointer(
                       is_set ? "/spec/leaderWorkerTemplate/leaderTemplate" : "/spec/template")))};
}

void World::create_pod(const Workload& workload, std::int32_t group) {
  Running made{.pod = {.metadata = workload.pod.metadata},
               .is_too_big = workload.pod.spec.requests()["cpu"] > Quantity(100)};
  kube::ObjectMeta& metadata = made.pod.metadata;
  metadata.name = metadata.uid = fmt::format("pod-{:04}", ++created_);
  metadata.creation_timestamp = now_;
  if (workload.child.resource == kinds::leader_worker_set)
    metadata.labels[workload::marks::group_index] = std::to_string(group);
  made.pod.status.conditions = {{"PodScheduled", "False", "Unschedulable", "no room", 0, now_}};
  pods_.emplace(metadata.name, made);
}

void World::remove_pod(const Running& running) {
  const Pod pod = running.pod;
  if (!pod.spec.node_name.empty()) {
    ++room[flavor_of(pod)];
    room_freed_[std::string(kube::value_of(pod.metadata.labels, workload::marks::workload))] = now_;
  }
  pods_.erase(pod.metadata.name);
}

// A Deployment, or a LeaderWorkerSet whose groups are each one pod.
void World::tend(const Workload& workload) {
  std::vector<const Running*> current;
  std::vector<const Running*> old;
  for (const auto& [name, each] : pods_) {
    const kube::ObjectMeta& metadata = each.pod.metadata;
    if (kube::value_of(metadata.labels, workload::marks::workload) != workload.child.metadata.name)
      continue;
    const bool is_current = kube::value_of(metadata.annotations, revision_key) ==
                            kube::value_of(workload.pod.metadata.annotations, revision_key);
    (is_current ? current : old).push_back(&each);
  }
  const auto wanted = static_cast<std::size_t>(workload.child.replicas);
  const bool is_set = workload.child.resource == kinds::leader_worker_set;
  const std::size_t surge =
      service.spec.rollout_strategy.rolling_update_configuration.max_surge == kube::IntOrString(0)
          ? 0
          : 1;
  const auto worth = [&](const Running* each) {
    const kube::ObjectMeta& metadata = each->pod.metadata;
    if (is_set)
      return std::tuple(0, 0,
                        -std::stoi(metadata.labels.at(std::string(workload::marks::group_index))));
    return std::tuple(int{!each->pod.spec.node_name.empty()}, int{is_ready(each->pod)},
                      int{!metadata.annotations.contains(deletion_cost_key)});
  };
  for (auto* pods : {&current, &old}) std::ranges::stable_sort(*pods, std::greater(), worth);
  // Scaling is proportional, so it takes from the old pods though they serve.
  for (; old.size() > current.size() && !current.empty() &&
         old.size() + current.size() > wanted + surge;
       old.pop_back())
    remove_pod(*old.back());
  for (; current.size() > wanted; current.pop_back()) remove_pod(*current.back());
  const auto ready = static_cast<std::size_t>(
      std::ranges::count_if(current, [](const Running* each) { return is_ready(each->pod); }));
  const std::size_t may_lack = workload.child.spares_no_replica ? 0 : 1;
  for (; !old.empty() && (!is_ready(old.back()->pod) || ready + old.size() + may_lack > wanted);
       old.pop_back())
    remove_pod(*old.back());
  for (std::size_t count = current.size(); count < wanted && count + old.size() < wanted + surge;
       ++count)
    create_pod(workload, static_cast<std::int32_t>(count));
}

void World::schedule() {
  for (auto& [name, each] : pods_) {
    if (!each.pod.spec.node_name.empty()) {
      const bool crashes = crashing.contains(flavor_of(each.pod));
      each.pod.status.conditions = {{"Ready", ++each.age >= 2 && !crashes ? "True" : "False"}};
      each.pod.status.container_statuses = {
          {.name = "model-runner",
           .ready = !crashes,
           .last_state = {.terminated = api::ContainerPhase{.exit_code = 1}}}};
    } else if (int& left = room[flavor_of(each.pod)]; left > 0 && !each.is_too_big) {
      --left;
      each.pod.spec.node_name = "node";
    }
  }
}

void World::step(std::size_t writes) {
  ServiceSeen seen{.service = std::make_shared<api::InferenceService>(service),
                   .models = [&](const auto&) { return std::make_shared<api::OpenModel>(model_); },
                   .nodes = [](const auto&) { return nullptr; },
                   .room_freed = room_freed_,
                   .has_leader_worker_set = true,
                   .flavor_deadline = deadline,
                   .now = now_};
  for (const auto& [name, each] : workloads_)
    seen.children.push_back(std::make_shared<Child>(each.child));
  for (const auto& [name, each] : pods_) seen.pods.push_back(std::make_shared<Pod>(each.pod));
  const ServicePlan plan = plan_service(seen);

  const auto may_write = [&] {
    return std::exchange(writes, std::max<std::size_t>(writes, 1) - 1) > 0;
  };
  if (plan.setbacks && may_write()) annotate(std::string(setbacks_key), *plan.setbacks);
  for (const auto& [pod, key, value] : plan.marks) {
    if (may_write()) pods_.at(pod.key.name).pod.metadata.annotations[key] = value;
  }
  for (const Desired& object : plan.objects) {
    if (may_write()) store(object);
  }
  for (const Resize& resize : plan.resizes) {
    if (may_write()) workloads_.at(resize.workload.key.name).child.replicas = resize.replicas;
  }
  for (const kube::Ref& target : plan.removals) {
    if (!may_write()) break;
    workloads_.at(target.key.name).child.replicas = 0;
    tend(workloads_.extract(target.key.name).mapped());
  }
  if (may_write()) service.status = service_status(service, plan.lanes, plan.problem, now_);

  for (const auto& [name, each] : workloads_) tend(each);
  schedule();
  now_ += 1s;
  fewest_serving = std::min(fewest_serving, serving().size());
  most_pods = std::max(most_pods, pods_.size());
}

void World::run(Duration time) {
  for (const WallTime end = now_ + time; now_ < end;) step();
}

std::string World::serving() const {
  std::string flavors;
  for (const auto& [name, each] : pods_) flavors += is_ready(each.pod) ? flavor_of(each.pod) : "";
  std::ranges::sort(flavors);
  return flavors;
}

std::vector<std::string> World::pod_names() const {
  return pods_ | std::views::keys | std::ranges::to<std::vector>();
}

kube::Condition World::condition(std::string_view type) const {
  const kube::Condition* found = kube::find_condition(service.status.conditions, type);
  return found != nullptr ? *found : kube::Condition();
}

}  // namespace drover::models
