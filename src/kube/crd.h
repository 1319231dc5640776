#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kube/client.h"
#include "kube/meta.h"

namespace drover::kube {

inline constexpr Resource crd_resource{"apiextensions.k8s.io", "v1", "CustomResourceDefinition",
                                       "customresourcedefinitions", false};

// A column of `kubectl get`.
struct Column {
  std::string name;
  std::string type;  // string, integer, number, boolean or date.
  std::string json_path;
  std::string description;
  std::int32_t priority = 0;  // Above 0, only `-o wide` shows it.

  static void describe(Fields<Column>& field) { field(&Column::priority).omit_zero(); }
};
BOOST_DESCRIBE_STRUCT(Column, (), (name, type, json_path, description, priority))

// The paths behind `kubectl scale` and autoscalers.
struct ScalePaths {
  std::string spec_replicas_path;
  std::string status_replicas_path;
  std::string label_selector_path;
};
BOOST_DESCRIBE_STRUCT(ScalePaths, (),
                      (spec_replicas_path, status_replicas_path, label_selector_path))

// What a CRD holds besides the schema.
struct CrdOptions {
  std::vector<std::string> short_names;
  std::vector<std::string> categories;
  Labels annotations;
  std::vector<Column> columns;  // Age is added.
  std::optional<ScalePaths> scale;
};

// A kind with a `status` member gets the status subresource.
json::value make_crd(const Resource& resource, const Codec& codec, const CrdOptions& options);

template <Kind T>
json::value make_crd(const CrdOptions& options = {}) {
  return make_crd(T::resource, codec_of<T>(), options);
}

// Applies the CRD, and waits up to 30 s until its kind is served.
Task<ApiResult<>> install_crd(Client& client, json::value crd);

}  // namespace drover::kube
