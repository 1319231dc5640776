#include "api/scores.h"

#include <cmath>

#include <boost/json.hpp>

#include "base/text.h"

namespace drover::api {
namespace {

namespace json = boost::json;

// Null unless every step is an object with that key.
const json::value* nested(const json::value& root, std::initializer_list<std::string_view> keys) {
  const json::value* at = &root;
  for (const std::string_view key : keys) {
    at = at->is_object() ? at->get_object().if_contains(key) : nullptr;
    if (at == nullptr) break;
  }
  return at;
}

std::optional<double> finite_number(const json::value* value) {
  if (value == nullptr || !value->is_number()) return std::nullopt;
  const auto number = value->to_number<double>();
  return std::isfinite(number) ? std::optional(number) : std::nullopt;
}

// Drover's short form of the results, and groups, may leave the direction out.
bool is_higher_better(const json::value& results, std::string_view task, std::string_view metric) {
  const json::value* stated = nested(results, {"higher_is_better", task, metric});
  if (stated != nullptr && stated->is_bool()) return stated->get_bool();
  return !metric.ends_with("perplexity") && metric != "bits_per_byte" && metric != "ter" &&
         metric != "brier_score";
}

}  // namespace

std::vector<Score> read_scores(std::string_view results_json) {
  boost::system::error_code unreadable;
  // Python writes NaN and Infinity, which JSON lacks.
  const json::value results = json::parse(results_json, unreadable, {},
                                          {.max_depth = 256,
                                           .numbers = json::number_precision::precise,
                                           .allow_infinity_and_nan = true});
  const json::value* tasks = nested(results, {"results"});
  if (tasks == nullptr || !tasks->is_object()) return {};
  std::vector<Score> scores;
  for (const auto& [task, numbers] : tasks->get_object()) {
    if (!numbers.is_object()) continue;
    const double samples =
        finite_number(nested(results, {"n-samples", task, "effective"})).value_or(0);
    for (const auto& [key, number] : numbers.get_object()) {
      const auto parts = cut(key, ",");
      const auto value = finite_number(&number);
      if (!parts || !value || parts->first.ends_with("_stderr")) continue;
      const auto [metric, filter] = *parts;
      scores.push_back(
          {.task = std::string(task),
           .metric = std::string(metric),
           .filter = std::string(filter),
           .value = *value,
           .error = finite_number(nested(numbers, {fmt::format("{}_stderr,{}", metric, filter)})),
           .higher_is_better = is_higher_better(results, task, metric),
           .samples = static_cast<std::int64_t>(std::clamp(samples, 0.0, 1e15))});
    }
  }
  return scores;
}

}  // namespace drover::api
