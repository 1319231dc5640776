#pragma once

#include <array>

// The variables on which an evaluation's two permissions rest. Its pod sets them, and its driver
// does so again.
namespace drover::api {

inline constexpr std::array offline_switches{"HF_DATASETS_OFFLINE", "HF_HUB_OFFLINE",
                                             "TRANSFORMERS_OFFLINE", "HF_EVALUATE_OFFLINE"};
inline constexpr std::array code_switches{"TRUST_REMOTE_CODE", "HF_DATASETS_TRUST_REMOTE_CODE",
                                          "HF_ALLOW_CODE_EVAL"};

}  // namespace drover::api
