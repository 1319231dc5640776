#pragma once

#include <string_view>

// Kubernetes' grammars for names, for Schema::pattern. Lengths are checked apart.
namespace drover::kube::patterns {

inline constexpr std::string_view dns_label = "^[a-z0-9](-*[a-z0-9])*$";
inline constexpr std::string_view api_group = "^([a-z0-9]((-*|[.])[a-z0-9])*)?$";
inline constexpr std::string_view kind = "^[A-Za-z](-*[A-Za-z0-9])*$";
inline constexpr std::string_view label_value = "^([A-Za-z0-9]([-_.]*[A-Za-z0-9])*)?$";
inline constexpr std::string_view label_key =
    "^([a-z0-9]((-*|[.])[a-z0-9])*/)?[A-Za-z0-9]([-_.]*[A-Za-z0-9])*$";

}  // namespace drover::kube::patterns
