#include "evaluation/caches.h"

#include "api/adapter_record.h"
#include "artifacts/checksum.h"
#include "evaluation/marks.h"
#include "evaluation/record.h"

namespace drover::evaluation {
namespace {

kube::Scope watched_ones() { return {.labels = std::string(marks::watched)}; }

kube::Scope config_named(const Options& options, std::string_view name) {
  return {.ns = options.config_namespace, .fields = fmt::format("metadata.name={}", name)};
}

template <class Rewrite>
void add_rules(std::vector<api::RewriteRule>& rules, const kube::Store<Rewrite>& rewrites,
               const kube::Key& model) {
  const auto names_it = [&](const api::RewriteMatch& each) {
    return each.model.value == model.name;
  };
  for (const auto& rewrite : rewrites.list(model.ns)) {
    for (const api::RewriteRule& rule : rewrite->spec.rules) {
      if (rule.matches.empty() || std::ranges::any_of(rule.matches, names_it))
        rules.push_back(rule);
    }
  }
}

}  // namespace

Caches::Caches(kube::Manager& manager, const Options& its_options)
    : options(its_options),
      jobs(manager.optional_informer<api::LMEvalJob>()),
      adapters(manager.optional_informer<api::ModelAdapter>()),
      pools(manager.optional_informer<api::InferencePool>()),
      models(manager.optional_informer<api::OpenModel>()),
      playgrounds(manager.optional_informer<api::Playground>()),
      services(manager.optional_informer<api::InferenceService>()),
      rewrites(manager.optional_informer<api::InferenceModelRewrite>()),
      experimental_rewrites(manager.optional_informer<api::ExperimentalRewrite>()),
      pods(manager.client(), watched_ones()),
      claims(manager.client(), watched_ones()),
      storage_classes(manager.client()),
      namespaces(manager.client()),
      operator_config(manager.client(), config_named(options, operator_config_name)),
      dsc_config(manager.client(), config_named(options, dsc_config_name)) {
  claims.make_optional();
  storage_classes.make_optional();
  namespaces.make_optional();
  for (kube::Reflector* each : std::initializer_list<kube::Reflector*>{
           &pods, &claims, &storage_classes, &namespaces, &operator_config, &dsc_config})
    following_.spawn(each->run());
}

Task<> Caches::wait_synced() {
  const std::array<kube::Reflector*, 14> all{&pools,
                                             &services,
                                             &jobs,
                                             &adapters,
                                             &models,
                                             &playgrounds,
                                             &rewrites,
                                             &experimental_rewrites,
                                             &pods,
                                             &claims,
                                             &storage_classes,
                                             &namespaces,
                                             &operator_config,
                                             &dsc_config};
  for (kube::Reflector* each : all) co_await each->wait_synced();
}

Settings Caches::settings(std::vector<std::string>* complaints) const {
  const auto usual =
      operator_config.get({options.config_namespace, std::string(operator_config_name)});
  const auto dsc = dsc_config.get({options.config_namespace, std::string(dsc_config_name)});
  Settings result = options.settings;
  auto found = result.apply(
      {usual ? &usual->data : nullptr, dsc ? &dsc->data : nullptr, options.related_image});
  if (complaints != nullptr) *complaints = std::move(found);
  return result;
}

bool Caches::has_default_storage() const {
  return std::ranges::any_of(storage_classes.list(), [](const auto& each) {
    const kube::Labels& notes = each->metadata.annotations;
    return kube::value_of(notes, "storageclass.kubernetes.io/is-default-class") == "true" ||
           kube::value_of(notes, "storageclass.beta.kubernetes.io/is-default-class") == "true";
  });
}

std::string Caches::weights_of(const kube::Key& model) const {
  std::string text;
  std::string base = model.name;
  if (const auto adapter = adapters.get(model)) {
    text = fmt::format("adapter {} {};", adapter->metadata.uid, adapter->spec.artifact_url);
    base = adapter->spec.base_model;
  }
  if (const auto found = models.get({"", base})) {
    const api::ModelSource& source = found->spec.source;
    const api::ModelHub hub = source.model_hub.value_or(api::ModelHub());
    text += fmt::format("model {} {} {} {} {} {};", found->metadata.uid, source.uri, hub.name,
                        hub.model_id, hub.filename, hub.revision);
  }
  return text;
}

std::string Caches::identity_of(const kube::Key& model) const {
  std::string text = weights_of(model);
  std::vector<api::RewriteRule> rules;
  add_rules(rules, rewrites, model);
  add_rules(rules, experimental_rewrites, model);
  for (const api::RewriteRule& rule : rules) {
    for (const api::RewriteTarget& target : rule.targets) {
      text += fmt::format("to {} {} {};", target.model_rewrite, target.weight.value_or(1),
                          weights_of({model.ns, target.model_rewrite}));
    }
  }
  return text;
}

std::vector<std::string> Caches::playgrounds_of(const api::LMEvalJob& job) const {
  const std::string name = playground_named(job);
  return playgrounds.get({job.metadata.ns, name}) ? std::vector{name} : std::vector<std::string>();
}

std::string Caches::model_identity(const api::LMEvalJob& job) const {
  const auto model = served_model(job, settings(), playgrounds_of(job));
  return model ? artifacts::sha256_hex(identity_of(*model)).substr(0, 16) : "";
}

std::string Caches::change_under_way(const api::LMEvalJob& job) const {
  const auto model = served_model(job, settings(), playgrounds_of(job));
  if (!model) return "";
  std::string base = model->name;
  if (const auto adapter = adapters.get(*model)) {
    const auto record = api::ServingRecord::of(*adapter);
    if (record && record->url != adapter->spec.artifact_url && !adapter->status.instances.empty())
      return fmt::format("the adapter {} still serves its earlier weights", model->name);
    base = adapter->spec.base_model;
  }
  for (const auto& service : services.list(model->ns)) {
    if (service->spec.model_claims.named("main") == base &&
        kube::is_true(service->status.conditions, "Outdated"))
      return fmt::format("the replicas of {} are being replaced", service->metadata.name);
  }
  return "";
}

Surroundings Caches::surroundings_of(const api::LMEvalJob& job) const {
  Surroundings around;
  around.playgrounds = playgrounds_of(job);
  around.model_identity =
      fmt::format("{} {}", model_identity(job), Record::of(job).value_or(Record()).spoiled);
  for (const auto& pool : pools.list(job.metadata.ns))
    around.engine_selectors.push_back({pool->spec.selector.match_labels});
  for (const auto& adapter : adapters.list(job.metadata.ns)) {
    if (const auto& selector = adapter->spec.pod_selector)
      around.engine_selectors.push_back(*selector);
  }
  const auto home = namespaces.get({"", job.metadata.ns});
  around.namespace_assigns_groups =
      home && home->metadata.annotations.contains(assigned_groups_annotation);
  return around;
}

}  // namespace drover::evaluation
