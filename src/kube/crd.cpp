#include "kube/crd.h"

#include "base/async.h"
#include "base/backoff.h"
#include "base/text.h"

namespace drover::kube {
namespace {

json::object root_schema(const Codec& codec) {
  json::object schema = schema_of(codec);
  // The API server knows these three, and refuses a schema that says more about metadata.
  json::object& properties = schema["properties"].as_object();
  properties["apiVersion"].emplace_object()["type"] = "string";
  properties["kind"].emplace_object()["type"] = "string";
  properties["metadata"].emplace_object()["type"] = "object";
  return schema;
}

json::object crd_names(const Resource& resource, const CrdOptions& options) {
  std::string singular(resource.kind);
  std::ranges::transform(singular, singular.begin(), to_lower);
  json::object names{{"kind", resource.kind},
                     {"listKind", std::string(resource.kind) + "List"},
                     {"plural", resource.plural},
                     {"singular", singular}};
  if (!options.short_names.empty()) names["shortNames"] = encode(options.short_names);
  if (!options.categories.empty()) names["categories"] = encode(options.categories);
  return names;
}

json::object crd_version(const Resource& resource, const Codec& codec, const CrdOptions& options) {
  json::object version{{"name", resource.version}, {"served", true}, {"storage", true}};
  std::vector<Column> columns = options.columns;
  columns.push_back({"Age", "date", ".metadata.creationTimestamp"});
  version["additionalPrinterColumns"] = encode(columns);
  json::object schema = root_schema(codec);
  json::object& subresources = version["subresources"].emplace_object();
  if (schema["properties"].as_object().contains("status")) subresources["status"].emplace_object();
  if (options.scale) subresources["scale"] = encode(*options.scale);
  version["schema"].emplace_object()["openAPIV3Schema"] = std::move(schema);
  return version;
}

}  // namespace

json::value make_crd(const Resource& resource, const Codec& codec, const CrdOptions& options) {
  json::object crd{{"apiVersion", crd_resource.api_version()}, {"kind", crd_resource.kind}};
  crd["metadata"] = encode(ObjectMeta{.name = fmt::format("{}.{}", resource.plural, resource.group),
                                      .annotations = options.annotations});
  json::object& spec = crd["spec"].emplace_object();
  spec["group"] = resource.group;
  spec["scope"] = resource.namespaced ? "Namespaced" : "Cluster";
  spec["names"] = crd_names(resource, options);
  spec["versions"].emplace_array().emplace_back(crd_version(resource, codec, options));
  return crd;
}

Task<ApiResult<>> install_crd(Client& client, json::value crd) {
  const auto applied = co_await client.apply(crd_resource, crd);
  if (!applied) co_return ApiFailure(applied.error());
  const Resource resource{string_at(crd, "/spec/group"), string_at(crd, "/spec/versions/0/name"),
                          string_at(crd, "/spec/names/kind"), string_at(crd, "/spec/names/plural")};
  const Instant deadline = now() + 30s;
  for (Backoff pause(10ms, 500ms); now() < deadline; co_await sleep_for(pause.next())) {
    if ((co_await client.serves(resource)).value_or(false)) co_return {};
  }
  co_return fail(Cause::timeout, "the API server took the CRD for {} but does not serve it",
                 resource.kind);
}

}  // namespace drover::kube
