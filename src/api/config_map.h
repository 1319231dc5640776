#pragma once

#include <map>
#include <string>

#include "kube/meta.h"

namespace drover::api {

struct ConfigMap {
  static constexpr kube::Resource resource{"", "v1", "ConfigMap", "configmaps"};

  kube::ObjectMeta metadata;
  kube::Labels data;
  std::map<std::string, kube::Bytes, std::less<>> binary_data;
};
BOOST_DESCRIBE_STRUCT(ConfigMap, (), (metadata, data, binary_data))

}  // namespace drover::api

extern template const drover::kube::Codec& drover::kube::codec_of<drover::api::ConfigMap>();
