#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kube/meta.h"

namespace drover::evaluation {

// TrustyAI's two ConfigMaps, in the controller's namespace.
inline constexpr std::string_view operator_config_name = "trustyai-service-operator-config";
inline constexpr std::string_view dsc_config_name = "trustyai-dsc-config";

// What the cluster's operator decides for every job.
struct Settings {
  std::string image = "quay.io/opendatahub/ta-lmes-job:odh-3.4-final";  // Holds the harness.
  std::string drover_image = "drover";                                  // Holds Drover's package.
  std::string pull_policy;  // Of `image`. Empty leaves it to Kubernetes.
  std::int64_t default_batch_size = 1;
  std::int64_t max_batch_size = 24;
  bool detect_device = true;
  bool allow_online = false;
  bool allow_code = false;
  std::string gateway_url;  // As pods reach it, with no path. Empty if there is no gateway.

  // Lets a user other than root write to claims. Not used where the namespace assigns its own.
  std::optional<std::int64_t> fs_group = 65532;

  // Where `apply` looks. Null stands for a ConfigMap that does not exist.
  struct Sources {
    const kube::Labels* operator_config = nullptr;
    const kube::Labels* dsc_config = nullptr;
    std::string related_image;  // The value of `related_image_variable`.
  };
  static constexpr const char* related_image_variable = "RELATED_IMAGE_ODH_TA_LMES_JOB_IMAGE";

  // Lays them over what is set, and returns a complaint for each value that it cannot use. An
  // unreadable permission is refused. TrustyAI's driver image has no Drover, so it is never used.
  std::vector<std::string> apply(const Sources& sources);

  bool operator==(const Settings&) const = default;
};

}  // namespace drover::evaluation
