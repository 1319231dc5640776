#include "kube/conditions.h"

#include <algorithm>

#include "base/text.h"
#include "kube/patterns.h"

namespace drover::kube {
namespace {

constexpr std::size_t max_condition_message = 32768;

}  // namespace

template const Codec& codec_of<Condition>();

void Condition::describe(Fields<Condition>& field) {
  field.whole().doc("One aspect of the object's state.");
  field(&Condition::type, "Which aspect, such as Ready.")
      .required()
      .length(0, 316)
      .pattern(patterns::label_key);
  field(&Condition::status, "Whether it holds.").required().one_of({"True", "False", "Unknown"});
  field(&Condition::reason, "Why, as one word for programs to read.")
      .required()
      .length(1, 1024)
      .pattern("^[A-Za-z]([,:]*[A-Za-z0-9_])*$");
  field(&Condition::message, "Why, for people. May be empty.")
      .required()
      .length(0, max_condition_message);
  field(&Condition::observed_generation, "The metadata.generation that this describes.")
      .omit_zero()
      .range(0);
  field(&Condition::last_transition_time, "When the status last changed.").required();
}

const Condition* find_condition(const Conditions& conditions, std::string_view type) {
  const auto found = std::ranges::find(conditions, type, &Condition::type);
  return found == conditions.end() ? nullptr : &*found;
}

bool is_true(const Conditions& conditions, std::string_view type) {
  const Condition* condition = find_condition(conditions, type);
  return condition != nullptr && condition->status == "True";
}

bool set_condition(Conditions& conditions, Condition condition, WallTime time) {
  condition.message = valid_utf8(truncate(condition.message, max_condition_message));
  condition.last_transition_time = std::chrono::floor<std::chrono::seconds>(time);
  const auto old = std::ranges::find(conditions, condition.type, &Condition::type);
  if (old == conditions.end()) {
    conditions.push_back(std::move(condition));
    return true;
  }
  if (old->status == condition.status) condition.last_transition_time = old->last_transition_time;
  return std::exchange(*old, condition) != condition;
}

}  // namespace drover::kube
