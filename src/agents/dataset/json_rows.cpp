// Objects one after another, however they are spread over lines, or in one list.

#include <charconv>
#include <cmath>

#include <boost/json.hpp>

#include "agents/dataset/formats.h"
#include "base/text.h"

namespace drover::dataset {
namespace {

namespace json = boost::json;

Result<std::string> scalar_text(const json::value& value, std::string_view what) {
  if (value.is_string()) return std::string(value.get_string());
  if (value.is_null()) return "";
  if (value.is_structured()) return fail("the {} must be text, not a list or an object", what);
  if (!value.is_double()) return json::serialize(value);
  if (!(std::abs(value.get_double()) < 1e15))
    return fail("the {} is a number too long to keep its digits, so put it in quotes", what);
  std::array<char, 400> digits{};  // Enough for the smallest double.
  const auto written = std::to_chars(digits.data(), std::to_address(digits.end()),
                                     value.get_double(), std::chars_format::fixed);
  return std::string(digits.data(), written.ptr);
}

Result<> add_object(std::vector<Row>& rows, const json::value& value, const Options& options) {
  if (!value.is_object())
    return fail(R"(expected an object such as {{"prompt": "2+3=", "answer": "5"}})");
  std::vector<std::string> names;
  for (const auto& member : value.get_object()) names.emplace_back(member.key());
  const auto columns = find_columns(names, options);
  if (!columns) return Failure(columns.error());
  auto prompt = scalar_text(value.at(names[columns->prompt]), "prompt");
  if (!prompt) return Failure(prompt.error());

  Row row{.prompt = std::move(*prompt)};
  const json::value& given = value.at(names[columns->answer]);
  for (const json::value& each : given.is_array() ? given.get_array() : json::array(1, given)) {
    auto answer = scalar_text(each, "answer");
    if (!answer) return Failure(answer.error());
    row.answers.push_back(std::move(*answer));
  }
  return add_row(rows, std::move(row), options);
}

}  // namespace

Result<std::vector<Row>> read_json_rows(std::string_view text, const Options& options) {
  const auto on_line = [&](std::size_t at) {
    return fmt::format("line {}", std::ranges::count(text.substr(0, at), '\n') + 1);
  };
  std::size_t at = 0;
  if (const std::string_view content = trim(text); content.starts_with('[')) {
    at = text.find('[') + 1;
    if (!content.ends_with(']')) return fail("{}: the list has no end", on_line(text.size() - 1));
    text = text.substr(0, text.rfind(']'));
  }
  std::vector<Row> rows;
  json::stream_parser parser(
      {}, {.numbers = json::number_precision::precise, .allow_trailing_commas = true});
  while ((at = text.find_first_not_of(" \t\n,", at)) != std::string_view::npos) {
    // Files that were joined keep each one's mark.
    if (without_bom(text.substr(at)).size() < text.size() - at) {
      at += 3;
      continue;
    }
    if (text[at] == '#' || text.substr(at).starts_with("//")) {
      at = text.find('\n', at);
      continue;
    }
    boost::system::error_code error;
    parser.reset();
    const std::size_t size = parser.write_some(text.substr(at), error);
    if (!error && !parser.done()) parser.finish(error);
    if (error) return fail("{}: what begins here is not JSON ({})", on_line(at), error.message());
    if (const auto added = add_object(rows, parser.release(), options); !added)
      return wrap(added.error(), on_line(at));
    at += size;
  }
  return rows;
}

}  // namespace drover::dataset
