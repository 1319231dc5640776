#include "models/reconcilers.h"

#include <ranges>

#include "api/dual_pods.h"
#include "workload/dual.h"
#include "workload/marks.h"
#include "workload/validation.h"

namespace drover::models {
namespace {

using kube::AnyObject;
using kube::Key;
using kube::Next;
using Keys = std::vector<Key>;
using Written = Task<kube::ApiResult<>>;

// Objects of others are not watched, and a refusal may end with no change that we see.
constexpr Duration retry_when_blocked = 5s;

Keys its_owner(const AnyObject& child) { return {owner_key(*child.metadata)}; }

Keys claimed_models(const api::ModelClaims& claims) {
  Keys names;
  for (const api::ModelRef& model : claims.models) names.push_back({"", model.name});
  return names;
}

template <kube::Kind T>
kube::Controller::Mapper users_in(kube::Index<T> index) {
  return [index](const AnyObject& used) { return index.keys(kube::key_of(*used.metadata)); };
}

template <kube::Kind T>
api::ConditionsOnly verdict_on(const T& object) {
  kube::Condition ready{"Ready", "True", "Valid", "it can be used", object.metadata.generation};
  if (const auto fine = workload::check(object); !fine)
    ready = {"Ready", "False", fine.error().reason, fine.error().message,
             object.metadata.generation};
  api::ConditionsOnly status = object.status;
  kube::set_condition(status.conditions, std::move(ready), wall_now());
  return status;
}

// What llmaz's webhook would have filled in.
template <kube::Kind T>
Written label(Writer& writer, const T& object, std::string_view key, std::string value) {
  if (!kube::is_label_value(value) || kube::value_of(object.metadata.labels, key) == value)
    co_return {};
  boost::json::value change;
  change.set_at_pointer("/metadata/labels", nullptr).emplace_object()[key] = value;
  co_return co_await writer.merge(kube::ref(object), std::move(change));
}

// One that is refused does not hold up the others.
Written apply_all(Writer& writer, const std::vector<Desired>& objects) {
  kube::ApiResult<> outcome;
  for (const Desired& object : objects) {
    auto done = co_await writer.apply(object);
    if (outcome) outcome = std::move(done);
  }
  co_return outcome;
}

Written remove_all(Writer& writer, const std::vector<kube::Ref>& targets) {
  for (const kube::Ref& target : targets) {
    if (auto done = co_await writer.remove(target); !done) co_return done;
  }
  co_return {};
}

Written carry_out(Writer& writer, const PlaygroundPlan& plan, kube::Ref) {
  if (auto done = co_await apply_all(writer, plan.objects); !done) co_return done;
  co_return co_await remove_all(writer, plan.removals);
}

Written carry_out(Writer& writer, const ServicePlan& plan, kube::Ref service) {
  if (plan.setbacks) {
    if (auto done = co_await writer.annotate(service, setbacks_key, *plan.setbacks); !done)
      co_return done;
  }
  for (const auto& [pod, key, value] : plan.marks) {
    if (auto done = co_await writer.annotate(pod, key, value); !done) co_return done;
  }
  const auto applied = co_await apply_all(writer, plan.objects);
  for (const Resize& resize : plan.resizes) {
    boost::json::value change;
    change.set_at_pointer("/spec/replicas", resize.replicas);
    if (auto done = co_await writer.merge(resize.workload, std::move(change)); !done)
      co_return done;
  }
  auto removed = co_await remove_all(writer, plan.removals);
  for (const kube::Ref& sleeper : plan.dismissals) {
    const kube::DeleteOptions unchanged{.resource_version = sleeper.seen_version};
    if (removed) removed = co_await writer.remove(sleeper, unchanged);
  }
  co_return applied ? removed : applied;
}

// Gives what blocks the plan, if anything does. Errors are those that a retry may cure.
template <class Plan>
Task<kube::ApiResult<Problem>> attempt(Writer& writer, const Plan& plan, kube::Ref owner) {
  auto outcome = co_await writer.make_way(plan.objects, owner);
  if (outcome && !*outcome) {
    const auto done = co_await carry_out(writer, plan, owner);
    if (!done) outcome = kube::ApiFailure(done.error());
  }
  if (outcome) co_return outcome;
  const kube::ApiError& error = outcome.error();
  // A 500 is for a field that does not exist, or a webhook that is down.
  if (std::ranges::contains(std::array{400, 403, 404, 413, 422, 500}, error.code))
    co_return workload::Objection{"Refused", error.message};
  co_return outcome;
}

}  // namespace

Reconcilers::Reconcilers(Caches& caches, scaling::Scaler& scaler, Controller::Options options)
    : caches_(&caches),
      scaler_(&scaler),
      options_(std::move(options)),
      pods_by_service_(caches.pods.add_index(
          "service", [](const Pod& pod) { return Keys{owner_key(pod.metadata)}; })),
      models_("models", caches.models.cache()),
      runtimes_("runtimes", caches.runtimes.cache()),
      playgrounds_("playgrounds", caches.playgrounds.cache()),
      services_("services", caches.services.cache()) {
  models_.set_reconciler([this](Key key) { return reconcile_model(std::move(key)); });
  runtimes_.set_reconciler([this](Key key) { return reconcile_runtime(std::move(key)); });
  playgrounds_.set_reconciler([this](Key key) { return reconcile_playground(std::move(key)); });
  services_.set_reconciler([this](Key key) { return reconcile_service(std::move(key)); });
  wire_playgrounds();
  wire_services();
}

void Reconcilers::wire_playgrounds() {
  Caches& all = *caches_;
  playgrounds_.watch(all.models.cache(),
                     users_in(all.playgrounds.add_index("model", [](const api::Playground& each) {
                       return claimed_models(each.spec.claims());
                     })));
  playgrounds_.watch(all.runtimes.cache(),
                     users_in(all.playgrounds.add_index("runtime", [](const api::Playground& each) {
                       return Keys{{"", each.spec.backend_runtime_config.backend_name}};
                     })));
  playgrounds_.watch(all.services.cache(),
                     [](const AnyObject& each) { return Keys{kube::key_of(*each.metadata)}; });
  playgrounds_.watch(all.cache_of(kinds::autoscaler), its_owner);
}

void Reconcilers::wire_services() {
  Caches& all = *caches_;
  services_.watch(all.models.cache(),
                  users_in(all.services.add_index("model", [](const api::InferenceService& each) {
                    return claimed_models(each.spec.model_claims);
                  })));
  services_.watch(all.namespaces.cache(), users_in(all.services.add_index(
                                              "namespace", [](const api::InferenceService& each) {
                                                return Keys{{"", each.metadata.ns}};
                                              })));
  services_.watch(all.config.cache(),
                  [&all](const AnyObject&) { return all.services.cache().keys(); });
  const auto by_node =
      all.pods.add_index("node", [](const Pod& pod) { return Keys{{"", pod.spec.node_name}}; });
  services_.watch(all.nodes.cache(), [by_node](const AnyObject& node) {
    Keys owners;
    for (const auto& pod : by_node.objects(kube::key_of(*node.metadata)))
      owners.push_back(owner_key(pod->metadata));
    return owners;
  });
  services_.watch(all.pods.cache(), its_owner);
  scaler_->on_decision = [this](const Key& key) { services_.wake(key); };
  services_.watch(all.playgrounds.cache(), [](const AnyObject& each) {
    return workload::scales_to_zero(*each.as<api::Playground>())
               ? Keys{kube::key_of(*each.metadata)}
               : Keys();
  });
  for (ChildCache& kind : all.children) {
    if (kind.reflector.resource() != kinds::autoscaler) services_.watch(kind.cache, its_owner);
  }
  departures_ = all.pods.on_change([this](const auto& before, const auto& after) {
    if (before && (!after || after->metadata.uid != before->metadata.uid)) note_departure(*before);
  });
}

void Reconcilers::note_departure(const Pod& pod) {
  const auto known = service_memories_.find(owner_key(pod.metadata));
  if (known == service_memories_.end() || pod.spec.node_name.empty()) return;
  Memory& memory = known->second;
  const std::string workload(kube::value_of(pod.metadata.labels, workload::marks::workload));
  memory.room_freed[workload] = wall_now();
  memory.failed_starts.erase(pod.metadata.uid);
  // A provider that fails is deleted at once, and its loader's report with it.
  const auto binding = api::dual::requester_in(pod.metadata.annotations);
  if (!binding) return;
  const auto requester = caches_->pods.get({pod.metadata.ns, std::string(binding->name)});
  if (auto trouble = trouble_with(pod); requester && trouble && trouble->reason != "EngineCrashing")
    memory.failed_starts[requester->metadata.uid] = std::move(*trouble);
}

Task<> Reconcilers::follow_leader_worker_set() {
  kube::Reflector& sets = caches_->children_of_kind(kinds::leader_worker_set).reflector;
  while (true) {
    co_await sets.state_changed().wait();
    services_.wake_all();
  }
}

Task<> Reconcilers::run() {
  TaskGroup tasks;
  for (kube::Controller* each : {&models_, &runtimes_, &playgrounds_, &services_})
    tasks.spawn(each->run());
  co_await follow_leader_worker_set();
}

Reconcilers::Pass Reconcilers::reconcile_model(Key key) {
  const auto model = caches_->models.get(key);
  if (!model) co_return Next::on_change();
  Writer writer(*caches_);
  kube::ApiResult<> done;
  if (!model->spec.created_at && workload::check(*model)) {
    boost::json::value change;
    change.set_at_pointer("/spec/createdAt",
                          kube::encode(model->metadata.creation_timestamp.value_or(wall_now())));
    done = co_await writer.merge(kube::ref(*model), std::move(change));
  } else {
    done = co_await writer.report(*model, verdict_on(*model));
  }
  if (done) done = co_await label(writer, *model, workload::marks::family, model->spec.family_name);
  co_return done.transform(Next::on_change);
}

Reconcilers::Pass Reconcilers::reconcile_runtime(Key key) {
  const auto runtime = caches_->runtimes.get(key);
  if (!runtime) co_return Next::on_change();
  Writer writer(*caches_);
  const auto done = co_await writer.report(*runtime, verdict_on(*runtime));
  co_return done.transform(Next::on_change);
}

Reconcilers::Pass Reconcilers::reconcile_playground(Key key) {
  const auto playground = caches_->playgrounds.get(key);
  if (!playground || playground->metadata.deletion_timestamp) {
    playground_writers_.erase(key);
    co_return Next::on_change();
  }
  if (const Duration wait = scaler_->right_of_way(key); wait > Duration())
    co_return Next::after(wait);
  const auto runtime =
      caches_->runtimes.get({"", playground->spec.backend_runtime_config.backend_name});
  const PlaygroundPlan plan = plan_playground(*playground, caches_->model_finder(), runtime.get(),
                                              caches_->child(kinds::autoscaler, key).get());
  Writer& writer = playground_writers_.try_emplace(key, *caches_).first->second;
  if (writer.is_ahead_of_caches()) co_return Next::after(1s);
  const kube::Ref owner = kube::ref(*playground);
  const auto blocked = co_await attempt(writer, plan, owner);
  if (!blocked) co_return kube::ApiFailure(blocked.error());

  auto service = caches_->services.get(key);
  if (service && !belongs_to(service->metadata, owner)) service = nullptr;
  auto done = co_await writer.report(
      *playground, playground_status(*playground, service.get(), *blocked ? *blocked : plan.problem,
                                     wall_now()));
  if (done) {
    done = co_await label(writer, *playground, workload::marks::model,
                          std::string(playground->spec.claims().named("main")));
  }
  co_return done.transform(
      [&] { return *blocked ? Next::after(retry_when_blocked) : Next::on_change(); });
}

Reconcilers::Memory& Reconcilers::memory_of(const Key& service) {
  return service_memories_.try_emplace(service, Writer(*caches_)).first->second;
}

// It wakes even while a mistake in its Playground keeps it from being rewritten.
std::shared_ptr<const api::InferenceService> Reconcilers::as_scaled(const Key& service) const {
  auto stored = caches_->services.get(service);
  const auto replicas = scaler_->replicas_of(service);
  if (!stored || !replicas || stored->spec.replicas == *replicas || !is_of_a_playground(*stored))
    return stored;
  auto scaled = std::make_shared<api::InferenceService>(*stored);
  scaled->spec.replicas = *replicas;
  return scaled;
}

ServiceSeen Reconcilers::observe(std::shared_ptr<const api::InferenceService> service) {
  const kube::Ref owner = kube::ref(*service);
  const kube::Reflector& sets = caches_->children_of_kind(kinds::leader_worker_set).reflector;
  const auto labels_of = [this](const std::string& name) -> const kube::Labels* {
    const auto node = caches_->nodes.get({"", name});
    return node ? &node->metadata.labels : nullptr;
  };
  return {.service = std::move(service),
          .models = caches_->model_finder(),
          .nodes = labels_of,
          .children = caches_->children_of(owner),
          .pods = pods_by_service_.objects(owner.key),
          .room_freed = memory_of(owner.key).room_freed,
          .failed_starts = memory_of(owner.key).failed_starts,
          .has_leader_worker_set = !sets.absent() && !sets.forbidden(),
          .site = caches_->site_in(owner.key.ns, options_.site),
          .flavor_deadline = options_.flavor_deadline,
          .now = wall_now()};
}

Reconcilers::Pass Reconcilers::reconcile_service(Key key) {
  const auto service = as_scaled(key);
  if (!service || service->metadata.deletion_timestamp) {
    service_memories_.erase(key);
    co_return Next::on_change();
  }
  // One that llmaz wrote is about to be rewritten from its Playground, which would start an update.
  if (is_of_a_playground(*service) && !service->metadata.labels.contains(workload::marks::service))
    co_return Next::on_change();
  Writer& writer = memory_of(key).writer;
  if (writer.is_ahead_of_caches()) co_return Next::after(1s);
  const ServicePlan plan = plan_service(observe(service));
  const auto blocked = co_await attempt(writer, plan, kube::ref(*service));
  if (!blocked) co_return kube::ApiFailure(blocked.error());
  if (const Duration wait = scaler_->right_of_way(key); wait > Duration())
    co_return Next::after(wait);
  const auto done = co_await writer.report(
      *service,
      service_status(*service, plan.lanes, *blocked ? *blocked : plan.problem, wall_now()));
  co_return done.transform([&] {
    if (*blocked) return Next::after(retry_when_blocked);
    return plan.look_again ? Next::after(std::max<Duration>(*plan.look_again - wall_now(), 10ms))
                           : Next::on_change();
  });
}

}  // namespace drover::models
