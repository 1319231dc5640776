#pragma once

#include <map>
#include <string>

#include "kube/meta.h"

namespace drover::api {

// Read by name, and never listed or watched.
struct Secret {
  static constexpr kube::Resource resource{"", "v1", "Secret", "secrets"};

  kube::ObjectMeta metadata;
  std::string type;
  std::map<std::string, kube::Bytes, std::less<>> data;
};
BOOST_DESCRIBE_STRUCT(Secret, (), (metadata, type, data))

}  // namespace drover::api

extern template const drover::kube::Codec& drover::kube::codec_of<drover::api::Secret>();
