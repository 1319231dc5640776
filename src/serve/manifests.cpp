#include "serve/manifests.h"

#include <algorithm>

#include <boost/json/serialize.hpp>

#include "artifacts/checksum.h"
#include "base/text.h"
#include "kube/json_text.h"
#include "workload/json_edit.h"
#include "workload/marks.h"

namespace drover::serve {
namespace {

namespace json = boost::json;
namespace marks = workload::marks;
using workload::object_in;

// Its value is the namespace that was served from, since an OpenModel has none of its own.
constexpr std::string_view written_for = "drover.dev/served-from";

// Leaves room within 63 for a flavor's name.
constexpr std::size_t longest_derived_name = 48;
constexpr std::size_t longest_served_name = 256;

std::string as_dns_label(std::string_view text) {
  std::string label;
  for (const char c : text) {
    if (is_alphanumeric(c)) {
      label += to_lower(c);
    } else if (!label.empty() && !label.ends_with('-')) {
      label += '-';
    }
  }
  if (label.empty() || is_digit(label.front())) label.insert(0, "model-");  // As a Service's must.
  if (label.size() > longest_derived_name) {
    label = label.substr(0, longest_derived_name - 6) + artifacts::sha256_hex(text).substr(0, 6);
  }
  if (label.ends_with('-')) label.pop_back();
  return label;
}

json::object object_of(const kube::Resource& kind, const Naming& naming, json::value spec) {
  json::object metadata{{"name", naming.name}};
  if (kind.namespaced) metadata["namespace"] = naming.ns;
  metadata["annotations"] = json::object{{written_for, naming.ns}};
  json::object object{
      {"apiVersion", kind.api_version()}, {"kind", kind.kind}, {"metadata", metadata}};
  if (!spec.is_null()) object["spec"] = std::move(spec);
  return object;
}

json::object& annotations_of(json::object& object) {
  return object_in(object_in(object, "metadata"), "annotations");
}

// A key that `from` lacks is removed.
void copy_keys(const json::object& from, json::object& to,
               std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (const json::value* value = from.if_contains(key)) {
      to[key] = *value;
    } else {
      to.erase(key);
    }
  }
}

// In one spelling, whatever the server has defaulted or left empty.
template <class T>
json::value normal_form(const json::object& object, std::string_view key) {
  const json::value whole = object;
  const json::value* part = kube::find_at(whole, fmt::format("/spec/{}", key));
  return kube::encode(part != nullptr ? kube::decode<T>(*part).value_or(T()) : T());
}

template <class T>
bool agree_on(const json::object& a, const json::object& b, std::string_view key) {
  return normal_form<T>(a, key) == normal_form<T>(b, key);
}

std::string owner_of(json::object object) {
  const json::string* owner = annotations_of(object)[written_for].if_string();
  return owner != nullptr ? std::string(*owner) : "";
}

}  // namespace

Result<Naming> name_for(const Model& model, std::string ns, const std::string& name,
                        const std::string& served) {
  const std::string& sent = !served.empty() ? served : !name.empty() ? name : model.name;
  const auto is_odd = [](char c) { return c <= ' ' || c > '~' || c == ','; };
  if (sent.size() > longest_served_name || sent.contains("::") || sent.starts_with('-') ||
      std::ranges::any_of(sent, is_odd)) {
    return fail(
        "clients cannot send the name {:?}: it must be up to {} ASCII characters, without spaces, "
        "commas, \"::\" or a leading dash. Give --served-name",
        truncate(sent, longest_served_name), longest_served_name);
  }
  const std::string& base = !name.empty() ? name : sent;
  return Naming{std::move(ns), as_dns_label(base.substr(base.rfind('/') + 1)), sent};
}

Manifests manifests_for(const Model& model, const Choice& choice, const Naming& naming,
                        const Wishes& wishes, const Extras& extras) {
  const std::string own_name = as_dns_label(model.name.substr(model.name.rfind('/') + 1));
  json::object model_spec{{"familyName", own_name.substr(0, own_name.find('-'))},
                          {"source", kube::encode(model.source)}};
  if (!choice.flavors.empty()) {
    model_spec["inferenceConfig"] = kube::encode(api::InferenceConfig{choice.flavors});
  }
  Manifests out{.model = object_of(api::OpenModel::resource, naming, model_spec),
                .playground = object_of(api::Playground::resource, naming, nullptr)};

  json::object& annotations = annotations_of(out.playground);
  if (naming.served != naming.name) annotations[marks::served_name] = naming.served;
  if (wishes.lora) annotations[marks::lora] = "true";
  if (wishes.sleeps) annotations[marks::sleep] = "true";
  if (!extras.token_secret.empty()) annotations[marks::token_secret] = extras.token_secret;
  if (choice.tolerates_gpu_taint) {
    annotations[marks::tolerations] = R"([{"key": "nvidia.com/gpu", "operator": "Exists"}])";
  }

  api::RuntimeConfig config = choice.config;
  for (const std::string& arg : extras.args) config.args.push_back(workload::literal(arg));
  if (!extras.hub_endpoint.empty()) {
    config.envs.push_back(
        {{"name", "HF_ENDPOINT"}, {"value", workload::literal(extras.hub_endpoint)}});
  }
  const json::array everything{model_spec, annotations, kube::encode(config), model.stamp};
  out.revision = artifacts::sha256_hex(json::serialize(everything)).substr(0, 12);
  config.envs.push_back({{"name", revision_variable}, {"value", out.revision}});

  json::object& spec = object_in(out.playground, "spec");
  if (wishes.replicas) spec["replicas"] = *wishes.replicas;
  if (wishes.sleeps) {
    spec["elasticConfig"] = {{"minReplicas", 0},
                             {"maxReplicas", std::max(wishes.replicas.value_or(1), 1)}};
  }
  spec["modelClaim"] = json::object{{"modelName", naming.name}};
  spec["backendRuntimeConfig"] = kube::encode(config);
  return out;
}

json::object token_secret_for(const Naming& naming, const std::string& token) {
  json::object secret =
      object_of({"", "v1", "Secret", "secrets"}, {naming.ns, naming.name + "-token"}, nullptr);
  secret["data"] = json::object{{"HF_TOKEN", base64_encode(token)}};
  return secret;
}

Result<json::object> merged(const json::object& wanted, json::object stored, bool replace) {
  const std::string kind(kube::string_at(wanted, "/kind"));
  const std::string title =
      fmt::format("the {} {}", kind, kube::string_at(wanted, "/metadata/name"));
  if (object_in(stored, "metadata").contains("deletionTimestamp")) {
    return fail("{} is being deleted: try again once it is gone", title);
  }
  const bool is_model = kind == api::OpenModel::resource.kind;
  const bool same_source = !is_model || agree_on<api::ModelSource>(wanted, stored, "source");
  if (is_model && same_source &&
      agree_on<api::InferenceConfig>(wanted, stored, "inferenceConfig")) {
    return stored;
  }
  const std::string owner = owner_of(stored);
  if (!replace && (owner != owner_of(wanted) || !same_source)) {
    const std::string why = owner.empty()  ? "`drover serve` did not write it"
                            : !same_source ? "it is another model"
                                           : "the namespace " + owner + " uses it with other GPUs";
    return fail("{} exists, and {}. Give another --name, or --replace to overwrite it", title, why);
  }

  json::object ours = wanted;
  json::object& annotations = annotations_of(stored);
  copy_keys(annotations_of(ours), annotations,
            {written_for, marks::served_name, marks::lora, marks::token_secret});
  if (const json::value* tolerated = annotations_of(ours).if_contains(marks::tolerations)) {
    annotations.emplace(marks::tolerations, *tolerated);  // Unless the user has written their own.
  }
  if (annotations_of(ours).contains(marks::sleep)) annotations[marks::sleep] = "true";
  if (kind == "Secret") {
    copy_keys(ours, stored, {"data"});
    return stored;
  }
  const json::object& spec = object_in(ours, "spec");
  json::object& stored_spec = object_in(stored, "spec");
  copy_keys(spec, stored_spec,
            {"familyName", "source", "inferenceConfig", "modelClaim", "modelClaims",
             "backendRuntimeConfig"});
  if (spec.contains("replicas")) copy_keys(spec, stored_spec, {"replicas"});
  if (const json::value* elastic = spec.if_contains("elasticConfig")) {
    json::object& bounds = object_in(stored_spec, "elasticConfig");
    bounds["minReplicas"] = 0;
    if (spec.contains("replicas") || !bounds.contains("maxReplicas"))
      bounds["maxReplicas"] = elastic->at("maxReplicas");
  }
  return stored;
}

}  // namespace drover::serve
