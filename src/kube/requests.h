#pragma once

#include <string>
#include <string_view>

#include "kube/client.h"

// The paths, queries and bodies of the client's requests.
namespace drover::kube {

std::string version_path(const Resource& resource);
// An empty `ns` means all namespaces.
Result<std::string> collection_path(const Resource& resource, std::string_view ns);
// The collection that holds this object.
Result<std::string> home_path(const Resource& resource, const Key& key);
Result<std::string> object_path(const Resource& resource, const Key& key,
                                const std::string& subresource = {});

// "&name=value", or "" for an empty value.
std::string parameter(std::string_view name, std::string_view value);
std::string selector_query(const Scope& scope);

// Gives the object its apiVersion and kind, drops its managedFields, and returns its key.
Key complete(const Resource& resource, json::value& object);
// The metadata that names the target.
json::object identity_of(const Ref& target);
json::object delete_options(const Ref& target, const DeleteOptions& options);

}  // namespace drover::kube
