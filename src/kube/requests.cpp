#include "kube/requests.h"

#include <array>

namespace drover::kube {
namespace {

// Names come from users' specs. Even encoded, these would lead to another object.
Result<std::string> path_segment(std::string_view text) {
  if (text.empty() || text == "." || text == ".." || text.contains('/') || text.contains('%')) {
    return fail(Cause::malformed, "{:?} is not a valid name", text);
  }
  return '/' + net::percent_encode(text);
}

}  // namespace

std::string version_path(const Resource& resource) {
  return (resource.group.empty() ? "/api/" : "/apis/") + resource.api_version();
}

Result<std::string> collection_path(const Resource& resource, std::string_view ns) {
  std::string path = version_path(resource);
  if (resource.namespaced && !ns.empty()) {
    const auto segment = path_segment(ns);
    if (!segment) return wrap(segment.error(), "namespace");
    path += "/namespaces" + *segment;
  }
  return fmt::format("{}/{}", path, resource.plural);
}

Result<std::string> home_path(const Resource& resource, const Key& key) {
  if (resource.namespaced && key.ns.empty()) {
    return fail(Cause::malformed, "the {} {:?} needs a namespace", resource.kind, key.name);
  }
  return collection_path(resource, key.ns);
}

Result<std::string> object_path(const Resource& resource, const Key& key,
                                const std::string& subresource) {
  auto path = home_path(resource, key);
  if (!path) return path;
  const auto name = path_segment(key.name);
  if (!name) return wrap(name.error(), resource.kind);
  return *path + *name + (subresource.empty() ? "" : '/' + subresource);
}

std::string parameter(std::string_view name, std::string_view value) {
  return value.empty() ? "" : fmt::format("&{}={}", name, net::percent_encode(value));
}

std::string selector_query(const Scope& scope) {
  return parameter("labelSelector", scope.labels) + parameter("fieldSelector", scope.fields);
}

Key complete(const Resource& resource, json::value& object) {
  if (!object.is_object()) return {};
  json::object& fields = object.get_object();
  fields["apiVersion"] = resource.api_version();
  fields["kind"] = resource.kind;
  if (json::object* metadata = fields["metadata"].if_object()) metadata->erase("managedFields");
  return {std::string(string_at(object, "/metadata/namespace")),
          std::string(string_at(object, "/metadata/name"))};
}

json::object identity_of(const Ref& target) {
  json::object metadata;
  metadata["name"] = target.key.name;
  if (!target.key.ns.empty()) metadata["namespace"] = target.key.ns;
  if (!target.uid.empty()) metadata["uid"] = target.uid;
  return metadata;
}

json::object delete_options(const Ref& target, const DeleteOptions& options) {
  static constexpr std::array policies{"Background", "Foreground", "Orphan"};
  json::object body;
  body["propagationPolicy"] = policies.at(std::to_underlying(options.propagation));
  if (options.grace_seconds) body["gracePeriodSeconds"] = *options.grace_seconds;
  json::object& preconditions = body["preconditions"].emplace_object();
  if (!target.uid.empty()) preconditions["uid"] = target.uid;
  if (!options.resource_version.empty()) {
    preconditions["resourceVersion"] = options.resource_version;
  }
  return body;
}

}  // namespace drover::kube
