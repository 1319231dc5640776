#include "agents/driver/results.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"

namespace drover::driver {
namespace {

namespace json = boost::json;

constexpr std::size_t max_results_depth = 100;

// The least useful first. What is in neither list goes after these.
constexpr auto bulky_parts = std::to_array<std::string_view>(
    {"pretty_env_info", "chat_template", "task_hashes", "configs", "system_instruction",
     "group_subtasks", "versions", "n-shot", "groups"});
constexpr auto score_parts =
    std::to_array<std::string_view>({"n-samples", "higher_is_better", "results"});

// Boost would write 0.5 as 5E-1, and people read these.
class ResultsWriter {
 public:
  static std::string text_of(const json::object& fields, bool indented) {
    ResultsWriter writer(indented);
    writer.write(fields, 0);
    return std::move(writer.text_);
  }

 private:
  explicit ResultsWriter(bool indented) : indented_(indented) {}

  void start_item(std::size_t depth, bool first) {
    if (!first) text_ += ',';
    if (indented_) text_.append("\n").append(2 * depth, ' ');
  }

  void write(const json::object& fields, std::size_t depth) {
    text_ += '{';
    for (const auto& field : fields) {
      start_item(depth + 1, &field == fields.begin());
      text_.append(json::serialize(field.key())).append(indented_ ? ": " : ":");
      write(field.value(), depth + 1);
    }
    if (!fields.empty()) start_item(depth, true);
    text_ += '}';
  }

  void write(const json::value& value, std::size_t depth) {
    if (const auto* fields = value.if_object()) {
      write(*fields, depth);
    } else if (const auto* items = value.if_array()) {
      text_ += '[';
      for (const json::value& item : *items) {
        start_item(depth + 1, &item == items->begin());
        write(item, depth + 1);
      }
      if (!items->empty()) start_item(depth, true);
      text_ += ']';
    } else if (const double* number = value.if_double()) {
      const std::string digits = std::isfinite(*number) ? fmt::format("{}", *number) : "null";
      text_.append(digits).append(digits.find_first_of(".en") == std::string::npos ? ".0" : "");
    } else {
      text_ += json::serialize(value);
    }
  }

  bool indented_;
  std::string text_;
};

// lm_eval repeats the model's arguments in `config`, and in each task's `metadata`.
void restore_arguments(json::object& args, const HarnessCommand& asked) {
  for (auto& arg : args) {
    if (names_secret(arg.key())) arg.value() = hidden_text;
  }
  if (!args.contains("base_url") || !args.contains("timeout")) return;
  if (const auto seconds = parse_number<int>(asked.model_arg("timeout").value_or(""))) {
    args["timeout"] = *seconds;
  } else {
    args.erase("timeout");
  }
}

void clean_value(json::value& value, const Censor& censor, const HarnessCommand& asked) {
  if (auto* text = value.if_string()) {
    *text = censor.clean(*text);
  } else if (auto* items = value.if_array()) {
    for (json::value& item : *items) clean_value(item, censor, asked);
  } else if (auto* fields = value.if_object()) {
    for (auto& field : *fields) {
      const bool holds_arguments = field.key() == "model_args" || field.key() == "metadata";
      if (holds_arguments && field.value().is_object()) {
        restore_arguments(field.value().get_object(), asked);
      }
      clean_value(field.value(), censor, asked);
    }
  }
}

}  // namespace

Result<Results> Results::parse(std::string_view text) {
  json::parse_options options;
  options.max_depth = max_results_depth;
  options.numbers = json::number_precision::precise;
  options.allow_infinity_and_nan = true;
  options.allow_invalid_utf16 = true;
  boost::system::error_code error;
  json::value value = json::parse(valid_utf8(text), error, {}, options);
  if (error) return fail(Cause::malformed, "it is not JSON: {}", error.message());
  const json::value* scores = value.find_pointer("/results", error);
  if (scores == nullptr || !scores->is_object() || scores->get_object().empty()) {
    return fail(Cause::malformed, "it holds no scores");
  }
  Results results;
  results.fields_ = std::move(value.get_object());
  return results;
}

void Results::clean(const Censor& censor, const HarnessCommand& asked) {
  for (auto& field : fields_) clean_value(field.value(), censor, asked);
}

std::string Results::whole() const { return ResultsWriter::text_of(fields_, true) + '\n'; }

std::optional<std::string> Results::capped(std::size_t limit) const {
  std::vector<std::string_view> order(bulky_parts.begin(), bulky_parts.end());
  for (const auto& field : fields_) {
    const std::string_view key = field.key();
    if (!std::ranges::contains(score_parts, key)) order.push_back(key);
  }
  order.insert(order.end(), score_parts.begin(), score_parts.end() - 1);

  json::object kept = fields_;
  json::array omitted;
  std::string text = ResultsWriter::text_of(kept, false);
  for (const std::string_view part : order) {
    if (text.size() <= limit) break;
    if (kept.stable_erase(part) == 0) continue;
    omitted.emplace_back(part);
    kept["omitted"] = omitted;
    text = ResultsWriter::text_of(kept, false);
  }
  if (text.size() > limit) return std::nullopt;
  return text;
}

std::string Results::scores() const {
  json::object kept;
  for (const std::string_view part : score_parts) {
    if (const auto* value = fields_.if_contains(part)) kept[part] = *value;
  }
  return ResultsWriter::text_of(kept, false);
}

}  // namespace drover::driver
