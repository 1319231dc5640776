#include "capacity/offline/question.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>

#include "api/node_labels.h"
#include "capacity/flavor_option.h"
#include "workload/marks.h"
#include "workload/render.h"
#include "workload/validation.h"

namespace drover::capacity {
namespace {

namespace marks = workload::marks;
using workload::Checked;
using workload::Objected;
using Options = std::shared_ptr<const std::vector<Option>>;

// Each may mean reading a file again, to find its line.
constexpr std::size_t max_located_objections = 5;

std::string_view label_of(const PodFacts& pod, std::string_view key) {
  return kube::value_of(pod.shape->labels, key);
}

// The key under which the pods that exist of a workload are counted.
std::string workload_key(std::string_view kind, std::string_view ns, std::string_view name) {
  return fmt::format("{} {}/{}", kind, ns, name);
}

class Asker {
 public:
  explicit Asker(const Manifests& given) : given_(&given) {}

  Result<Question> ask(Catalog catalog) && {
    problem().catalog = std::make_shared<const Catalog>(std::move(catalog));
    problem().namespaces = given_->namespaces;
    add_pools();
    for (const api::Node& node : given_->nodes) add_node(node);
    for (const auto& daemon : given_->daemons) problem().daemons.push_back(settled(*daemon));
    add_pods();
    for (const PodSet& set : given_->pod_sets) add_set(set);
    for (const api::Playground& playground : given_->playgrounds) add_playground(playground);
    for (const api::InferenceService& service : given_->services) add_service(service);
    if (!outcome_) return Failure(outcome_.error());
    for (auto& [name, labels] : problem().namespaces) labels["kubernetes.io/metadata.name"] = name;
    for (const auto& [kind, count] : given_->skipped) note("skipped {} of kind {}", count, kind);
    return std::move(question_);
  }

 private:
  // A workload, and the field to blame if it cannot be planned.
  struct Subject {
    std::string_view kind;
    std::string name;
    std::string_view field;
  };

  Problem& problem() { return question_.problem; }

  template <class... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    std::string text = fmt::format(format, std::forward<Args>(args)...);
    if (noted_.insert(text).second) question_.notes.push_back(std::move(text));
  }

  void add_pools() {
    problem().pools = given_->pools;
    for (const std::string& name : given_->fixed_pools)
      note("the NodePool {} has a fixed size, so nothing is bought from it", name);
    if (!given_->pools.empty() || !given_->fixed_pools.empty()) return;
    problem().pools.push_back({.name = "default"});
    note("no NodePool was given, so one without restrictions is assumed");
  }

  void add_node(const api::Node& node) {
    const api::NodeStatus& status = node.status;
    const kube::Condition* ready = find_condition(status.conditions, "Ready");
    node_index_[node.metadata.name] = problem().nodes.size();
    problem().nodes.push_back(
        {.name = node.metadata.name,
         .labels = node.metadata.labels,
         .taints = node.spec.taints,
         .allocatable = status.allocatable.empty() ? status.capacity : status.allocatable,
         .closed = node.spec.unschedulable || node.metadata.deletion_timestamp ||
                   (ready && ready->status != "True")});
    problem().nodes.back().labels.emplace(api::node_label::hostname, node.metadata.name);
    problem().nodes.back().allocatable.emplace("pods", Quantity(110));
    const auto pool = std::ranges::find(
        problem().pools, kube::value_of(node.metadata.labels, api::node_label::pool), &Pool::name);
    if (pool == problem().pools.end() || node.metadata.deletion_timestamp) return;
    for (const auto& [name, amount] :
         status.capacity.empty() ? status.allocatable : status.capacity)
      pool->used[name] = pool->used[name] + amount;
    pool->used["nodes"] = pool->used["nodes"] + Quantity(1);
  }

  // With its priority, and its namespace made known.
  Shape settled(const PodFacts& pod) {
    problem().namespaces.try_emplace(pod.shape->ns);
    if (pod.shape->priority != 0) return pod.shape;
    const auto found = given_->priorities.find(pod.priority_class);
    if (found == given_->priorities.end()) {
      if (!pod.priority_class.empty())
        note("the PriorityClass {} was not given, so it counts as 0", pod.priority_class);
      return pod.shape;
    }
    PodShape shape = *pod.shape;
    shape.priority = found->second;
    return std::make_shared<const PodShape>(std::move(shape));
  }

  std::shared_ptr<const api::OpenModel> model_named(std::string_view name) const {
    const auto found = given_->models.find(name);
    return found == given_->models.end() ? nullptr : found->second;
  }

  void note_shortfalls(const PodShape& pod, std::string_view model, const api::Flavor& flavor) {
    for (const auto& [resource, limit] : flavor.limits) {
      const auto request = pod.requests.find(resource);
      if (request == pod.requests.end()) {
        note("pods of the model {} request no {}, and get none, although a flavor has a limit",
             model, resource);
      } else if (request->second < limit) {
        note("pods of the model {} request {} {}, and get no more, although the flavor {} has {}",
             model, request->second.text(), resource, flavor.name, limit.text());
      }
    }
  }

  // These pods are as they are, so a flavor only says where they may go.
  Checked<Options> options_for(const PodFacts& first, const std::vector<Shape>& hosts) {
    std::vector<Option> options;
    if (const std::string_view model = label_of(first, marks::model); !model.empty()) {
      const auto flavors = workload::flavors_for_pod(
          {.labels = first.shape->labels, .annotations = first.flavor_annotations},
          model_named(model).get());
      if (!flavors) return Objected(flavors.error());
      for (const api::Flavor& flavor : *flavors) {
        options.push_back(option_of(flavor, hosts));
        note_shortfalls(*first.shape, model, flavor);
      }
    }
    if (options.empty()) options.push_back({.hosts = hosts});
    return std::make_shared<const std::vector<Option>>(std::move(options));
  }

  const Checked<Options>& options_for(const PodFacts& pod) {
    const auto [known, is_new] = options_.try_emplace(&pod);
    if (is_new) known->second = options_for(pod, {settled(pod)});
    return known->second;
  }

  void add_replica(std::vector<std::string> pods, const Checked<Options>& options) {
    pod_count_ += pods.size();
    if (options) {
      problem().replicas.emplace_back(std::move(pods), *options);
      return;
    }
    for (std::string& pod : pods)
      question_.ruled_out.emplace_back(std::move(pod), options.error().message);
  }

  void locate(const Subject& subject, const Checked<Options>& options) {
    if (options || objections_.size() >= max_located_objections) return;
    if (!objections_.insert(options.error().message).second) return;
    const Error mistake{fmt::format("{}: {}", subject.field, options.error().message)};
    note("{}", given_->blame(subject.kind, subject.name, mistake).error().message);
  }

  // Counts it toward each workload that it is a replica of.
  void count(const PodFacts& pod) {
    const std::string& ns = pod.shape->ns;
    if (const std::string_view service = label_of(pod, marks::service);
        !service.empty() && pod.shape->labels.contains(marks::serves))
      ++existing_[workload_key("Service", ns, service)];
    if (pod.owner_kind.empty()) return;
    ++existing_[workload_key(pod.owner_kind, ns, pod.owner_name)];
    if (pod.owner_kind == "ReplicaSet" && !label_of(pod, "pod-template-hash").empty())
      ++existing_[workload_key("Deployment", ns,
                               pod.owner_name.substr(0, pod.owner_name.rfind('-')))];
  }

  // Whether it needs a place. One that has a place is put there.
  bool is_waiting(const PodFacts& pod) {
    if (pod.has_ended) return false;
    if (!pod.is_deleted) count(pod);
    if (const auto node = node_index_.find(pod.node_name); node != node_index_.end()) {
      problem().nodes[node->second].residents.push_back(pod.shape);
      problem().namespaces.try_emplace(pod.shape->ns);
      return false;
    }
    if (pod.is_deleted || pod.owner_kind == "DaemonSet" || pod.owner_kind == "Node") return false;
    if (!pod.node_name.empty()) note("pods whose Nodes were not given are planned anew");
    return true;
  }

  void add_pods() {
    std::map<std::string, std::vector<const GivenPod*>> groups;  // Of a LeaderWorkerSet.
    problem().replicas.reserve(given_->pods.size());
    for (const GivenPod& pod : given_->pods) {
      const PodFacts& facts = *pod.facts;
      if (!is_waiting(facts)) continue;
      if (const std::string_view index = label_of(facts, marks::group_index); !index.empty()) {
        groups[workload_key(index, facts.shape->ns, label_of(facts, marks::set_name))].push_back(
            &pod);
        continue;
      }
      add_pod_group({pod.name}, options_for(facts));
    }
    for (auto& group : groups | std::views::values) {
      // llmaz labels only the leader, which need not be listed first.
      std::ranges::stable_partition(
          group, [](const GivenPod* pod) { return !label_of(*pod->facts, marks::model).empty(); });
      std::vector<std::string> names;
      std::vector<Shape> hosts;
      for (const GivenPod* pod : group) {
        names.push_back(pod->name);
        hosts.push_back(settled(*pod->facts));
      }
      add_pod_group(std::move(names), options_for(*group.front()->facts, hosts));
    }
  }

  void add_pod_group(std::vector<std::string> names, const Checked<Options>& options) {
    if (!options) {
      const bool is_model = options.error().reason == "ModelNotFound";
      locate({"Pod", names.front(), is_model ? "metadata.labels" : "metadata.annotations"},
             options);
    }
    add_replica(std::move(names), options);
  }

  // Adds the replicas that no pod stands for yet, under names that no pod has.
  void add_missing(const Subject& subject, std::size_t wanted, std::size_t existing,
                   std::size_t hosts, const Checked<Options>& options) {
    if (wanted <= existing || !outcome_) return;
    if (pod_count_ + (wanted - existing) * hosts > max_planned_pods) {
      const Error mistake{fmt::format("spec.replicas: more than {} pods in all", max_planned_pods)};
      outcome_ = given_->blame(subject.kind, subject.name, mistake);
      return;
    }
    locate(subject, options);
    const auto is_taken = [this](const std::string& name) {
      return made_up_.contains(name) || given_->has("Pod", name);
    };
    for (std::size_t index = 0; existing < wanted; ++index) {
      std::vector<std::string> names{fmt::format("{}-{}", subject.name, index)};
      while (names.size() < hosts) names.push_back(fmt::format("{}-{}", names[0], names.size()));
      if (std::ranges::any_of(names, is_taken)) continue;
      made_up_.insert(names.begin(), names.end());
      add_replica(std::move(names), options);
      ++existing;
    }
  }

  void add_set(const PodSet& set) {
    const std::string& ns = set.metadata.ns;
    const kube::OwnerReference* owner = controller_of(set.metadata);
    if (owner && owner->kind == "Deployment" && given_->has(owner->kind, ns + '/' + owner->name))
      return;
    const std::string service = fmt::format("{}/{}", ns, label_of(*set.pod, marks::service));
    if (given_->has("Service", service) || given_->has("Playground", service)) return;
    add_missing({set.kind, key_of(set.metadata).text(), "spec.template.metadata"},
                static_cast<std::size_t>(set.replicas),
                existing_[workload_key(set.kind, ns, set.metadata.name)], 1, options_for(*set.pod));
  }

  Checked<workload::Models> models_for(const api::ModelClaims& claims) {
    for (const api::ModelRef& claim : claims.models) {
      const auto model = model_named(claim.name);
      if (const Checked<> valid = model ? workload::check(*model) : Checked<>(); !valid && outcome_)
        outcome_ = given_->blame("OpenModel", claim.name, {valid.error().message});
    }
    return workload::find_models(claims, std::bind_front(&Asker::model_named, this));
  }

  Checked<Shape> shape_for(const boost::json::object& pod, std::string_view ns) {
    const auto facts = templates_.read(pod, ns);
    if (!facts) return workload::object("InvalidSpec", "{}", facts.error().message);
    return settled(**facts);
  }

  Checked<Options> options_for(const api::InferenceService& service,
                               const workload::Models& models) {
    const auto tiers = workload::tiers_for(service, models, {.managed = true});
    if (!tiers) return Objected(tiers.error());
    std::vector<Option> options;
    for (const workload::Tier& tier : *tiers) {
      const auto worker = shape_for(tier.worker, service.metadata.ns);
      const auto leader = tier.leader ? shape_for(*tier.leader, service.metadata.ns) : worker;
      if (!worker || !leader) return Objected(worker ? leader.error() : worker.error());
      std::vector<Shape> hosts(hosts_of(service), *worker);
      hosts.front() = *leader;
      if (tier.flavors.empty()) options.push_back({.hosts = hosts});
      for (const api::Flavor& flavor : tier.flavors) options.push_back(option_of(flavor, hosts));
    }
    return std::make_shared<const std::vector<Option>>(std::move(options));
  }

  static std::size_t hosts_of(const api::InferenceService& service) {
    const auto size = static_cast<std::size_t>(std::max(service.spec.workload_template.size, 1));
    return std::min(size, max_planned_pods + 1);
  }

  void add_served(const Subject& subject, const kube::ObjectMeta& metadata, std::int32_t replicas,
                  std::size_t hosts, const Checked<Options>& options) {
    const std::string key =
        workload_key("Service", metadata.ns, kube::label_value_for(metadata.name));
    add_missing(subject, static_cast<std::size_t>(std::max(replicas, 0)), existing_[key], hosts,
                options);
  }

  void add_playground(const api::Playground& playground) {
    const auto runtime = given_->runtimes.find(playground.spec.backend_runtime_config.backend_name);
    const Checked<Options> options =
        models_for(playground.spec.claims()).and_then([&](const workload::Models& models) {
          const bool is_given = runtime != given_->runtimes.end();
          return workload::service_for(playground, models, is_given ? &runtime->second : nullptr)
              .and_then([&](const auto& service) { return options_for(service, models); });
        });
    const std::string_view claim =
        playground.spec.model_claim ? "spec.modelClaim" : "spec.modelClaims";
    add_served({"Playground", kube::key_of(playground).text(), field_to_blame(options, claim)},
               playground.metadata, playground.spec.replicas, 1, options);
  }

  void add_service(const api::InferenceService& service) {
    const kube::OwnerReference* owner = controller_of(service.metadata);
    if (owner && given_->has(owner->kind, service.metadata.ns + '/' + owner->name)) return;
    const Checked<Options> options =
        models_for(service.spec.model_claims).and_then([&](const workload::Models& models) {
          return options_for(service, models);
        });
    add_served(
        {"Service", kube::key_of(service).text(), field_to_blame(options, "spec.modelClaims")},
        service.metadata, service.spec.replicas, hosts_of(service), options);
  }

  static std::string_view field_to_blame(const Checked<Options>& options, std::string_view claim) {
    const std::string_view reason = options ? "" : std::string_view(options.error().reason);
    if (reason.contains("Model") || reason.contains("Flavor")) return claim;
    if (reason.contains("Runtime") || reason.contains("Preset")) return "spec.backendRuntimeConfig";
    return reason == "InvalidAnnotation" ? "metadata.annotations" : "spec";
  }

  const Manifests* given_;
  Question question_;
  Result<> outcome_;
  PodReader templates_;
  std::unordered_map<const PodFacts*, Checked<Options>> options_;
  StringMap<std::size_t> node_index_;
  StringMap<std::size_t> existing_;  // By workload_key.
  std::set<std::string> made_up_;    // Names of pods.
  std::set<std::string> noted_;
  std::set<std::string> objections_;
  std::size_t pod_count_ = 0;
};

}  // namespace

Result<Question> question_of(const Manifests& manifests, Catalog catalog) {
  return Asker(manifests).ask(std::move(catalog));
}

}  // namespace drover::capacity
