#include "local/pod.h"

template const drover::kube::Codec& drover::kube::codec_of<drover::local::PodStatus>();
template const drover::kube::Codec& drover::kube::codec_of<drover::local::Pod>();
