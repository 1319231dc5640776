#pragma once

#include "kube/meta.h"

namespace drover::api {

struct Namespace {
  static constexpr kube::Resource resource{"", "v1", "Namespace", "namespaces", false};

  kube::ObjectMeta metadata;
};
BOOST_DESCRIBE_STRUCT(Namespace, (), (metadata))

}  // namespace drover::api
