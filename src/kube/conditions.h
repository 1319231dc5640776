#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kube/codec.h"

namespace drover::kube {

// The standard status condition. A pod's and a node's conditions decode into it too.
struct Condition {
  std::string type;
  std::string status;  // "True", "False" or "Unknown".
  std::string reason;
  std::string message;
  std::int64_t observed_generation = 0;
  WallTime last_transition_time;

  static void describe(Fields<Condition>& field);
  bool operator==(const Condition&) const = default;
};
BOOST_DESCRIBE_STRUCT(Condition, (),
                      (type, status, reason, message, observed_generation, last_transition_time))
extern template const Codec& codec_of<Condition>();

using Conditions = std::vector<Condition>;

// Null if there is none of that type.
const Condition* find_condition(const Conditions& conditions, std::string_view type);

bool is_true(const Conditions& conditions, std::string_view type);

// Adds or replaces the condition of its type, and says whether anything changed. The transition
// time becomes `time` only if the status is new, so an unchanged plan compares equal to the stored
// one. The message is cut to the 32 KiB that the API server accepts.
bool set_condition(Conditions& conditions, Condition condition, WallTime time);

}  // namespace drover::kube
