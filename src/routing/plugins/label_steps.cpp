// Filters that go by a pod's labels.

#include <array>

#include "kube/selector.h"
#include "routing/endpoint_state.h"
#include "routing/plugins/step.h"

namespace drover::routing::plugins {
namespace {

template <class Passes>
std::shared_ptr<Step> label_filter(Passes passes) {
  return step_of([passes = std::move(passes)](const Pick&, Candidates& candidates) {
    std::erase_if(candidates, [&](const Candidate& c) { return !passes(c.state().facts.labels); });
  });
}

enum class Unlabelled : std::uint8_t { dropped, kept };

std::shared_ptr<Step> value_filter(std::string key, std::vector<std::string> values,
                                   Unlabelled unlabelled) {
  return label_filter(
      [key = std::move(key), values = std::move(values), unlabelled](const kube::Labels& labels) {
        const auto label = labels.find(key);
        return label == labels.end() ? unlabelled == Unlabelled::kept
                                     : std::ranges::contains(values, label->second);
      });
}

std::shared_ptr<Step> decode_filter(const Recipe&) {
  return value_filter(std::string(role_label),
                      {"decode", "prefill-decode", "both", "encode-prefill-decode"},
                      Unlabelled::kept);
}

std::shared_ptr<Step> prefill_filter(const Recipe&) {
  return value_filter(
      std::string(role_label),
      {"prefill", "encode-prefill", "prefill-decode", "both", "encode-prefill-decode"},
      Unlabelled::dropped);
}

std::shared_ptr<Step> encode_filter(const Recipe&) {
  return value_filter(std::string(role_label),
                      {"encode", "encode-prefill", "encode-prefill-decode"}, Unlabelled::dropped);
}

std::shared_ptr<Step> by_label_filter(const Recipe& recipe) {
  std::string key = recipe.parameters.required_text("label");
  std::vector<std::string> values = recipe.parameters.texts("validValues");
  const bool keeps_unlabelled = recipe.parameters.flag("allowsNoLabel", false);
  if (values.empty() && !keeps_unlabelled)
    recipe.parameters.refuse("validValues", "is required unless allowsNoLabel is true");
  return value_filter(std::move(key), std::move(values),
                      keeps_unlabelled ? Unlabelled::kept : Unlabelled::dropped);
}

kube::Requirement requirement_in(const Settings& term) {
  using Operator = kube::Requirement::Operator;
  term.required_text("operator");
  kube::Requirement read{
      .key = term.required_text("key"),
      .operator_ = term.one_of<Operator>("operator", {{"In", Operator::in},
                                                      {"NotIn", Operator::not_in},
                                                      {"Exists", Operator::exists},
                                                      {"DoesNotExist", Operator::does_not_exist}}),
      .values = term.texts("values")};
  const bool takes_values = read.operator_ == Operator::in || read.operator_ == Operator::not_in;
  if (takes_values == read.values.empty())
    term.refuse("values", "In and NotIn need some, and the other operators take none");
  return read;
}

std::shared_ptr<Step> selector_filter(const Recipe& recipe) {
  kube::LabelSelector selector{.match_labels = recipe.parameters.text_map("matchLabels")};
  for (const Settings& term : recipe.parameters.sections("matchExpressions"))
    selector.match_expressions.push_back(requirement_in(term));
  if (const auto text = selector.text(); !text) recipe.parameters.refuse("", text.error().message);
  return label_filter([selector](const kube::Labels& labels) { return selector.matches(labels); });
}

constexpr std::array label_step_types{
    StepType{"decode-filter", decode_filter},
    StepType{"prefill-filter", prefill_filter},
    StepType{"encode-filter", encode_filter},
    StepType{"by-label", by_label_filter},
    StepType{"label-selector-filter", selector_filter},
    StepType{"by-label-selector", selector_filter},
};

}  // namespace

std::span<const StepType> label_steps() { return label_step_types; }

}  // namespace drover::routing::plugins
