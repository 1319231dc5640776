#include "api/config_map.h"
#include "api/pod.h"
#include "api/secret.h"
#include "api/service.h"

template const drover::kube::Codec& drover::kube::codec_of<drover::api::ConfigMap>();
template const drover::kube::Codec& drover::kube::codec_of<drover::api::Pod>();
template const drover::kube::Codec& drover::kube::codec_of<drover::api::Secret>();
template const drover::kube::Codec& drover::kube::codec_of<drover::api::Service>();
template const drover::kube::Codec& drover::kube::codec_of<drover::api::EndpointSlice>();

namespace drover::api {

bool is_serving(const Pod& pod) {
  return !pod.metadata.deletion_timestamp && !pod.status.pod_ip.empty() &&
         kube::is_true(pod.status.conditions, "Ready");
}

}  // namespace drover::api
