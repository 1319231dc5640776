#include "agents/dataset/dataset.h"

#include <ranges>

#include <fmt/ranges.h>

#include "agents/dataset/formats.h"
#include "agents/dataset/text.h"
#include "base/text.h"

namespace drover::dataset {
namespace {

struct Role {
  std::string_view name;
  std::string_view usual;     // Names that say what the column is.
  std::string_view possible;  // Names that count only if there is none of those.
};

constexpr Role prompt_role{"prompt", "prompt question input query instruction problem",
                           "q text prompts questions"};
constexpr Role answer_role{"answer",
                           "answer answers expected expectedanswer expectedoutput correctanswer "
                           "target ideal reference gold groundtruth",
                           "a output completion response label solution"};

// Spreadsheets leave no-break spaces around cells too.
std::string_view trim_cell(std::string_view text) {
  constexpr std::string_view no_break = "\u00A0";
  for (text = trim(text); text.starts_with(no_break);) text = trim(text.substr(no_break.size()));
  while (text.ends_with(no_break)) text = trim(text.substr(0, text.size() - no_break.size()));
  return text;
}

// "Expected answer" and "expected_answer" are one name.
std::string folded_name(std::string_view name) {
  std::string folded;
  for (const char c : trim_cell(name)) {
    if (c != ' ' && c != '_' && c != '-') folded += to_lower(c);
  }
  return folded;
}

std::vector<std::size_t> places_of(std::span<const std::string> names,
                                   const std::vector<std::string_view>& wanted) {
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (std::ranges::contains(wanted, folded_name(names[i]))) places.push_back(i);
  }
  return places;
}

Result<std::size_t> find_column(std::span<const std::string> names, const Role& role,
                                const std::string& given) {
  if (!given.empty() && std::ranges::count(names, given) == 1)
    return static_cast<std::size_t>(std::ranges::find(names, given) - names.begin());
  const std::string folded = folded_name(given);
  auto places = places_of(
      names, given.empty() ? split(role.usual, ' ') : std::vector<std::string_view>{folded});
  if (places.empty() && given.empty()) places = places_of(names, split(role.possible, ' '));
  if (places.size() == 1) return places.front();
  const std::string advice =
      fmt::format("name the column with --{0}-column, or with `{0}` in the options", role.name);
  if (!places.empty()) {
    return fail("both {:?} and {:?} could be the {}: {}", names[places[0]], names[places[1]],
                role.name, advice);
  }
  std::vector<std::string> shown;
  for (const std::string& name : names | std::views::take(8))
    shown.emplace_back(truncate(name, 30));
  if (!given.empty()) return fail(Cause::not_found, "there is no {:?} among {}", given, shown);
  return fail(Cause::not_found, "none of {} is a usual name for the {}: {}", shown, role.name,
              advice);
}

bool is_grouped_in_threes(std::string_view digits) {
  for (std::size_t i = 0; i < digits.size(); ++i) {
    if ((digits[digits.size() - 1 - i] == ',') != (i % 4 == 3)) return false;
  }
  return !digits.starts_with(',') && !digits.starts_with('0');
}

// As the task's pattern finds it in a reply: "$1,200.50" is "1200.5".
Result<std::string> plain_number(std::string_view given, bool has_decimal_commas) {
  std::string_view text = given;
  const bool is_negative = text.starts_with('-');
  if (is_negative || text.starts_with('+')) text.remove_prefix(1);
  if (text.starts_with('$')) text.remove_prefix(1);
  if (text.ends_with('%')) text.remove_suffix(1);
  auto [grouped, fraction] = cut(text, ".").value_or(std::pair(text, std::string_view()));
  std::string whole(grouped);
  if (whole.contains(',') && !has_decimal_commas && is_grouped_in_threes(whole))
    std::erase(whole, ',');
  if (whole.size() + fraction.size() == 0 || !std::ranges::all_of(whole, is_digit) ||
      !std::ranges::all_of(fraction, is_digit)) {
    return fail("the answer {:?} must be a plain number such as -1234.5 to match as one",
                truncate(given, 60));
  }
  while (fraction.ends_with('0')) fraction.remove_suffix(1);
  return fmt::format("{}{}{}{}", is_negative ? "-" : "", whole.empty() ? "0" : whole,
                     fraction.empty() ? "" : ".", fraction);
}

}  // namespace

Result<Columns> find_columns(std::span<const std::string> names, const Options& options) {
  const auto prompt = find_column(names, prompt_role, options.prompt);
  if (!prompt) return Failure(prompt.error());
  const auto answer = find_column(names, answer_role, options.answer);
  if (!answer) return Failure(answer.error());
  if (*prompt == *answer) return fail("{:?} cannot be both prompt and answer", names[*prompt]);
  return Columns{*prompt, *answer};
}

Result<> add_row(std::vector<Row>& rows, Row row, const Options& options, bool has_decimal_commas) {
  if (trim_cell(row.prompt).empty()) return fail("it has no prompt");
  if (row.answers.empty()) return fail("it has no answer");
  if (row.answers.size() > most_answers) return fail("it has more than {} answers", most_answers);
  for (std::string& answer : row.answers) {
    answer = std::string(trim_cell(answer));
    if (answer.empty()) return fail("it has no answer");
    if (options.match != "number") continue;
    auto number = plain_number(answer, has_decimal_commas);
    if (!number) return Failure(number.error());
    answer = std::move(*number);
  }
  rows.push_back(std::move(row));
  return {};
}

Result<std::vector<Row>> read_rows(std::string_view file_name, std::string_view bytes,
                                   const Options& options) {
  if (options.match != "exact" && options.match != "contains" && options.match != "number")
    return fail("match must be exact, contains or number, not {:?}", truncate(options.match, 30));
  const auto text = text_of(bytes);
  if (!text) return wrap(text.error(), file_name);
  const std::string_view content = trim(*text);
  const std::string name = folded_name(file_name);
  const bool is_json = content.starts_with('{') || name.contains(".json") ||
                       (content.starts_with('[') && !name.contains(".csv"));
  Result<std::vector<Row>> rows;
  if (!content.empty()) rows = (is_json ? read_json_rows : read_csv_rows)(*text, options);
  if (!rows) return wrap(rows.error(), file_name);
  if (rows->empty()) return fail("{}: it has no prompts", file_name);
  return rows;
}

}  // namespace drover::dataset
