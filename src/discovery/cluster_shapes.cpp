#include "discovery/cluster_shapes.h"

#include <algorithm>

#include "api/older_kinds.h"
#include "api/standby.h"
#include "routing/table.h"

namespace drover::discovery {
namespace {

constexpr std::int32_t default_picker_port = 9002;
constexpr std::int32_t heaviest_weight = 1'000'000;
constexpr std::size_t longest_standby_name = 512;
constexpr std::size_t longest_watch_token = 63;

kube::Ref ref_as(const kube::Resource& as, const kube::ObjectMeta& metadata) {
  return {as, kube::key_of(metadata), metadata.uid, metadata.resource_version};
}

std::optional<routing::Standby> standby_in(const kube::ObjectMeta& pool) {
  const std::string_view model = kube::value_of(pool.annotations, api::standby::model_key);
  if (model.empty() || model.size() > longest_standby_name) return std::nullopt;
  const Duration timeout =
      parse_duration(kube::value_of(pool.annotations, api::standby::timeout_key))
          .value_or(api::standby::usual_timeout);
  return routing::Standby{std::string(model), routing::full_name_of(pool.ns, model),
                          std::clamp<Duration>(timeout, 1s, api::standby::longest_timeout)};
}

PoolShape blank_shape(const kube::Resource& as, const kube::ObjectMeta& metadata) {
  return {.ref = ref_as(as, metadata),
          .created = metadata.creation_timestamp.value_or(WallTime()),
          .being_deleted = metadata.deletion_timestamp.has_value(),
          .standby = standby_in(metadata)};
}

Attachment blank_attachment(const kube::Resource& as, const kube::ObjectMeta& metadata,
                            api::PoolRef pool) {
  return {.ref = ref_as(as, metadata),
          .created = metadata.creation_timestamp.value_or(WallTime()),
          .generation = metadata.generation,
          .pool = std::move(pool)};
}

Result<std::vector<routing::Rewrite::Target>> weigh(const std::vector<api::TargetModel>& targets) {
  std::vector<routing::Rewrite::Target> weighed;
  for (const api::TargetModel& target : targets) {
    const std::int32_t weight = target.weight.value_or(1);
    if (target.name.empty()) return fail("a target has no model name");
    if (target.weight.has_value() != targets.front().weight.has_value())
      return fail("give a weight to every target or to none");
    if (weight < 0 || weight > heaviest_weight)
      return fail("the weight {} is not between 0 and {}", weight, heaviest_weight);
    if (weight > 0) weighed.push_back({target.name, static_cast<std::uint32_t>(weight)});
  }
  if (weighed.empty()) return fail("every target has the weight 0");
  return weighed;
}

void add_rule(Attachment& to, std::string_view field, std::vector<std::string> models,
              const std::vector<api::TargetModel>& targets) {
  auto weighed = weigh(targets);
  if (std::ranges::contains(models, "")) weighed = fail("the model's name is empty");
  if (weighed) {
    to.rewrites.push_back({to.ref.key.name, std::move(models), std::move(*weighed)});
  } else if (to.mistake.empty()) {
    to.mistake = fmt::format("{}: {}", field, weighed.error().message);
  }
}

void add_rewrite_rule(Attachment& to, std::string_view field, const api::RewriteRule& rule) {
  std::vector<std::string> models;
  models.reserve(rule.matches.size());
  for (const api::RewriteMatch& match : rule.matches) {
    if (match.model.type != "Exact")
      to.mistake = fmt::format("{}: only Exact matches exist", field);
    models.push_back(match.model.value);
  }
  if (rule.targets.empty()) {  // It shields its models from a catch-all.
    for (const std::string& model : models) add_rule(to, field, {model}, {{.name = model}});
    return;
  }
  std::vector<api::TargetModel> targets;
  targets.reserve(rule.targets.size());
  for (const api::RewriteTarget& target : rule.targets)
    targets.push_back({target.model_rewrite, target.weight});
  add_rule(to, field, std::move(models), targets);
}

std::optional<std::int32_t> priority_of_criticality(std::string_view criticality) {
  if (criticality == "Critical") return 1;
  if (criticality == "Standard" || criticality == "Default") return 0;
  if (criticality == "Sheddable") return -1;
  return std::nullopt;
}

}  // namespace

bool PoolShape::selects(const kube::ObjectMeta& pod) const {
  return pod.ns == ref.key.ns && selector != kube::LabelSelector() && selector.matches(pod.labels);
}

PoolShape shape_of(const api::InferencePool& pool) {
  PoolShape shape = blank_shape(api::InferencePool::resource, pool.metadata);
  shape.selector.match_labels = pool.spec.selector.match_labels;
  shape.ports.reserve(pool.spec.target_ports.size());
  for (const api::PoolPort& port : pool.spec.target_ports) shape.ports.push_back(port.number);
  shape.picker = pool.spec.endpoint_picker_ref;
  shape.h2c = pool.spec.app_protocol != "http";
  return shape;
}

PoolShape shape_of(const api::Alpha2Pool& pool, const kube::Resource& as) {
  PoolShape shape = blank_shape(as, pool.metadata);
  shape.selector.match_labels = pool.spec.selector;
  shape.ports.push_back(pool.spec.target_port_number);
  if (const auto& extension = pool.spec.extension_ref) {
    const std::int32_t port = extension->port_number.value_or(
        extension->target_port_number.value_or(default_picker_port));
    shape.picker = {extension->group, extension->kind, extension->name, api::PoolPort{port}};
  }
  return shape;
}

PoolShape shape_of(const api::LlmServerPool& pool, std::int32_t port) {
  PoolShape shape = blank_shape(api::LlmServerPool::resource, pool.metadata);
  shape.selector = pool.spec.model_server_selector;
  shape.ports.push_back(port);
  shape.target_pod_header = true;
  return shape;
}

std::vector<Attachment> attachments_of(const api::InferenceObjective& objective,
                                       const kube::Resource& as) {
  Attachment made = blank_attachment(as, objective.metadata, objective.spec.pool_ref);
  made.conditions = objective.status.conditions;
  made.priority = objective.spec.priority.value_or(0);
  return {std::move(made)};
}

std::vector<Attachment> attachments_of(const api::InferenceModelRewrite& rewrite,
                                       const kube::Resource& as) {
  Attachment made = blank_attachment(as, rewrite.metadata, rewrite.spec.pool_ref);
  made.conditions = rewrite.status.conditions;
  for (std::size_t i = 0; i < rewrite.spec.rules.size(); ++i)
    add_rewrite_rule(made, fmt::format("spec.rules[{}]", i), rewrite.spec.rules[i]);
  const std::string_view token = kube::value_of(rewrite.metadata.annotations, api::watch_key);
  if (!token.empty() && token.size() <= longest_watch_token) {
    for (routing::Rewrite& rule : made.rewrites)
      rule.watch = fmt::format("{}/{}", rewrite.metadata.ns, token);
  }
  return {std::move(made)};
}

std::vector<Attachment> attachments_of(const api::InferenceModel& model, const kube::Resource& as) {
  const api::InferenceModelSpec& spec = model.spec;
  Attachment made = blank_attachment(as, model.metadata, spec.pool_ref);
  made.conditions = model.status.conditions;
  made.model = spec.model_name;
  made.priority = priority_of_criticality(spec.criticality);
  if (!made.priority) made.mistake = "spec.criticality: expected Critical, Standard or Sheddable";
  if (spec.model_name.empty()) made.mistake = "spec.modelName is empty";
  if (!spec.target_models.empty())
    add_rule(made, "spec.targetModels", {spec.model_name}, spec.target_models);
  return {std::move(made)};
}

std::vector<Attachment> attachments_of(const api::LlmService& service, const kube::Resource& as) {
  Attachment made = blank_attachment(as, service.metadata,
                                     {std::string(api::LlmServerPool::resource.group),
                                      std::string(api::LlmServerPool::resource.kind)});
  for (std::size_t i = 0; i < service.spec.models.size(); ++i) {
    const api::ServiceModel& model = service.spec.models[i];
    if (!model.target_models.empty())
      add_rule(made, fmt::format("spec.models[{}]", i), {model.name}, model.target_models);
  }
  std::vector<Attachment> all;
  for (const api::ServicePoolRef& pool : service.spec.pool_ref) {
    if (pool.ns.empty() || pool.ns == service.metadata.ns)
      all.emplace_back(made).pool.name = pool.name;
  }
  return all;
}

}  // namespace drover::discovery
