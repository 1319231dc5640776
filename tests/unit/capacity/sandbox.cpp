#include "sandbox.h"

#include <boost/json/serialize.hpp>

#include "api/node_labels.h"
#include "base/yaml.h"
#include "capacity/claims.h"
#include "capacity/fit.h"
#include "kube/json_text.h"

namespace drover::capacity::managed {
namespace {

namespace json = boost::json;

void merge_patch(json::value& into, const json::value& patch) {
  if (!patch.is_object()) {
    into = patch;
    return;
  }
  if (!into.is_object()) into.emplace_object();
  for (const auto& [key, value] : patch.as_object()) {
    if (value.is_null())
      into.as_object().erase(key);
    else
      merge_patch(into.as_object()[key], value);
  }
}

InstanceType gpu_type(const std::string& name, std::int64_t gpus,
                      const std::map<std::string, double>& prices) {
  const api::ResourceList size{
      {"cpu", Quantity(8 * gpus)}, {"pods", Quantity(110)}, {"nvidia.com/gpu", Quantity(gpus)}};
  InstanceType type{name, size, size};
  for (const auto& [capacity_type, price] : prices) {
    type.offerings.push_back({{{std::string(api::node_label::instance_type), name},
                               {std::string(api::node_label::zone), "a"},
                               {std::string(api::node_label::capacity_type), capacity_type},
                               {"gpu", name.substr(0, name.find('.'))}},
                              price});
  }
  return type;
}

}  // namespace

Sandbox::Sandbox()
    : market{gpu_type("a10.x1", 1, {{"on-demand", 1}, {"spot", 0.5}}),
             gpu_type("a10.x4", 4, {{"on-demand", 3}}),
             gpu_type("h100.x1", 1, {{"on-demand", 7}})} {
  catalog = std::make_shared<const Catalog>(market);
  pool("{}");
  put("OpenModel", "m", R"(spec: {inferenceConfig: {flavors: [
      {name: h100, nodeSelector: {gpu: h100}}, {name: a10, nodeSelector: {gpu: a10}}]}})");
}

void Sandbox::put(const std::string& kind, const std::string& name, std::string_view patch) {
  json::value& object = objects_[{kind, name}];
  ++version_;
  if (object.is_null()) {
    object =
        json::object{{"metadata", json::object{{"name", name},
                                               {"uid", fmt::format("uid-{}", version_)},
                                               {"creationTimestamp", format_timestamp(now_)}}}};
  }
  merge_patch(object, yaml::parse(patch).value());
}

void Sandbox::erase(const std::string& kind, const std::string& name) {
  version_ += objects_.erase({kind, name});
  if (kind == "NodeClaim") objects_.erase({"Node", name});
}

void Sandbox::pod(const std::string& name, std::string_view patch) {
  if (!objects_.contains({"Pod", name})) {
    put("Pod", name, R"({
        metadata: {namespace: ns, labels: {llmaz.io/model-name: m},
                   ownerReferences: [{kind: ReplicaSet, name: set, uid: set, controller: true}]},
        spec: {schedulingGates: [{name: drover.dev/capacity}],
               containers: [{resources: {requests: {cpu: 2, nvidia.com/gpu: 1}}}]}})");
  }
  put("Pod", name, patch);
}

void Sandbox::a10_pod(const std::string& name) {
  pod(name,
      "metadata: {labels: {drover.dev/service: chat}, annotations: "
      "{llmaz.io/inference-service-flavors: a10}}");
}

void Sandbox::group(const std::string& name, int size, int present) {
  for (int i = 0; i < present; ++i) {
    pod(fmt::format("{}-{}", name, i), fmt::format(R"(metadata: {{
        labels: {{leaderworkerset.sigs.k8s.io/name: {}, leaderworkerset.sigs.k8s.io/group-index: "0"}},
        annotations: {{leaderworkerset.sigs.k8s.io/size: "{}"}}}})",
                                                   name, size));
  }
}

void Sandbox::pool(std::string_view patch, const std::string& name) {
  if (!objects_.contains({"NodePool", name})) {
    put("NodePool", name, R"(spec: {
        disruption: {consolidateAfter: Never, budgets: [{nodes: 100%}]},
        template: {spec: {nodeClassRef: {group: drover.dev, kind: SimulatedNodeClass, name: default},
                          requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]}}})");
  }
  put("NodePool", name, patch);
}

void Sandbox::node(const std::string& name, std::string_view patch) {
  if (!objects_.contains({"Node", name})) {
    put("Node", name,
        fmt::format(R"({{metadata: {{labels: {{gpu: a10, kubernetes.io/hostname: host-{}}}}},
        status: {{allocatable: {{cpu: 8, pods: 110, nvidia.com/gpu: 1}}, conditions: [{{type: Ready, status: "True"}}]}}}})",
                    name));
  }
  put("Node", name, patch);
}

template <class T>
All<T> Sandbox::all() const {
  All<T> found;
  for (const auto& [key, object] : objects_) {
    if (key.first != T::resource.kind) continue;
    T decoded = kube::decode<T>(object).value();
    if constexpr (requires { decoded.slim(); }) decoded.slim();
    found.push_back(std::make_shared<const T>(std::move(decoded)));
  }
  return found;
}

std::size_t Sandbox::pass(const std::function<bool()>& lands) {
  now_ += 1ms;
  const World world{now_,
                    catalog,
                    all<Pod>(),
                    all<api::Node>(),
                    all<api::NodeClaim>(),
                    all<api::NodePool>(),
                    all<api::OpenModel>(),
                    all<DaemonSet>(),
                    all<PodBudget>()};
  Decision decision = decide(settings, world, std::move(memory_));
  memory_ = std::move(decision.memory);
  tally = decision.tally;
  for (const Report& report : decision.reports) events_.push_back(report.notice);
  std::size_t accepted = 0;
  last_writes = decision.writes;
  for (const Write& write : decision.writes) {
    const bool refused = frozen.contains(write.target.key.name);
    note_outcome(memory_, write, refused ? "denied" : "", now_);
    if (refused) continue;
    ++accepted;
    if (lands()) apply(write);
  }
  return accepted + (decision.next_pass <= now_ ? 1 : 0);
}

void Sandbox::apply(const Write& write) {
  const std::string kind(write.target.resource.kind);
  const std::string& name = write.target.key.name;
  ensure(objects_.contains({kind, name}) != (write.verb == Write::Verb::create),
         "a write fits what exists");
  if (write.verb == Write::Verb::remove)
    erase(kind, name);
  else
    put(kind, name, json::serialize(write.body));
  if (write.verb == Write::Verb::create) {
    ++created;
    auto claim = std::make_shared<const api::NodeClaim>(
        kube::decode<api::NodeClaim>(objects_[{kind, name}]).value());
    memory_.unregistered[claim->metadata.uid] = claim;
  }
  for (const Report& report : write.reports) events_.push_back(report.notice);
}

void Sandbox::think() {
  for (int passes = 0; pass() > 0; ++passes) ensure(passes < 20, "the controller comes to rest");
}

void Sandbox::launch(const api::NodeClaim& claim) {
  const std::string& name = claim.metadata.name;
  for (const InstanceType& type : market) {
    for (const Offering& offering : type.offerings) {
      const bool is_probe = !purchase_of(claim).probe.empty();
      if (!std::ranges::all_of(claim.spec.requirements,
                               [&](const auto& each) { return each.matches(offering.labels); }) ||
          (is_probe && api::amount_of(claim.spec.resources.requests, "nvidia.com/gpu") >
                           type.capacity.at("nvidia.com/gpu")))
        continue;
      int& left = stock.try_emplace(offering_key(offering.labels), 1000).first->second;
      if (left == 0) continue;
      --left;
      api::NodeClaim launched = claim;
      launched.metadata.labels.add(offering.labels);
      launched.status = {"sim://" + name, name, type.capacity, type.allocatable};
      for (const char* step : {"Launched", "Registered", "Initialized"})
        launched.status.conditions.push_back(
            {.type = step, .status = "True", .last_transition_time = now_});
      const api::Node made{.metadata = {.labels = launched.metadata.labels},
                           .spec = {.provider_id = "sim://" + name, .taints = claim.spec.taints},
                           .status = {type.capacity, type.allocatable}};
      node(name, json::serialize(kube::encode(made)));
      if (node_faults.contains(type.name)) node(name, node_faults[type.name]);
      if (at("Node", name, "/status/allocatable/nvidia.com~1gpu").empty())
        launched.status.conditions.back().status = "Unknown";
      put("NodeClaim", name, json::serialize(kube::encode(launched)));
      return;
    }
  }
  erase("NodeClaim", name);
}

void Sandbox::launch() {
  for (const auto& claim : all<api::NodeClaim>()) {
    if (is_ours(*claim) && !has_reached(*claim, "Launched")) launch(*claim);
  }
}

void Sandbox::schedule() {
  for (const auto& each : all<Pod>()) {
    if (!each->is_released() || !each->spec.node_name.empty() || each->unschedulable() != nullptr)
      continue;
    for (const auto& host : all<api::Node>()) {
      if (!kube::has_labels(host->metadata.labels, each->shape->node_selector) ||
          untolerated(*each->shape, host->spec.taints) != nullptr)
        continue;
      pod(each->metadata.name,
          fmt::format(
              R"({{spec: {{nodeName: {}}}, status: {{conditions: [{{type: Ready, status: "True"}}]}}}})",
              host->metadata.name));
    }
  }
}

void Sandbox::settle() {
  for (int rounds = 0;; ++rounds) {
    ensure(rounds < 50, "the cluster comes to rest");
    const std::size_t before = version_;
    think();
    launch();
    schedule();
    if (version_ == before) return;
  }
}

void Sandbox::wait(Duration duration) { now_ += duration; }

void Sandbox::restart() { memory_ = {.ledger = Ledger::parse(memory_.ledger.text()).value()}; }

Sandbox::Names Sandbox::claims() const {
  Names offerings;
  for (const auto& claim : all<api::NodeClaim>()) {
    if (is_ours(*claim))
      offerings.push_back(has_reached(*claim, "Launched")
                              ? offering_key(claim->metadata.labels)
                              : offering_key(purchase_of(*claim).labels));
  }
  std::ranges::sort(offerings);
  return offerings;
}

Sandbox::Names Sandbox::claim_names() const {
  Names names;
  for (const auto& claim : all<api::NodeClaim>()) names.push_back(claim->metadata.name);
  return names;
}

std::string Sandbox::at(const std::string& kind, const std::string& name,
                        std::string_view pointer) const {
  const auto object = objects_.find({kind, name});
  boost::system::error_code missing;
  const json::value* value =
      object == objects_.end() ? nullptr : object->second.find_pointer(pointer, missing);
  if (value == nullptr) return "";
  return value->is_string() ? std::string(value->as_string()) : json::serialize(*value);
}

std::string Sandbox::annotation(const std::string& pod, const std::string& key) const {
  return at("Pod", pod, "/metadata/annotations/drover.dev~1" + key);
}

std::string Sandbox::type_of(const std::string& pod) const {
  return at("Node", at("Pod", pod, "/spec/nodeName"),
            "/metadata/labels/node.kubernetes.io~1instance-type");
}

Sandbox::Names Sandbox::events(std::string_view reason) const {
  Names notes;
  for (const kube::Notice& notice : events_) {
    if (notice.reason == reason) notes.push_back(notice.note);
  }
  return notes;
}

}  // namespace drover::capacity::managed
