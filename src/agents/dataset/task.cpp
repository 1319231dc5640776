#include "agents/dataset/task.h"

#include <boost/json/serialize.hpp>
#include <xxhash.h>

#include "kube/codec.h"

namespace drover::dataset {
namespace {

using Patterns = std::vector<std::string>;

// All in Python's syntax. A reply begins after a model's reasoning.
constexpr std::string_view whole_reply = R"((?s)^(?:.*</think>)?\s*(.*))";
constexpr std::string_view reply_first_line = R"((?s)^(?:.*</think>)?\s*([^\n]*))";
// Without the zeros that end a fraction. A dash after a word or a number is no sign.
constexpr std::string_view any_number =
    R"(((?:(?<![\w)])-\$?)?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d*[1-9])?|(?<![\w.])\.\d*[1-9])))"
    R"((?:\.?0+)?)";

boost::json::object extract(std::string_view pattern, int which = 0) {
  return {
      {"function", "regex"}, {"regex_pattern", pattern}, {"group_select", which}, {"fallback", ""}};
}

// `exact_match` compares what the filters leave of a reply with each answer, once it has deleted
// the `ignored` patterns from both.
struct Matching {
  boost::json::array filters;
  Patterns ignored;
};

Matching matching_for(std::string_view match, bool first_line) {
  Matching made;
  made.filters.push_back(extract(first_line ? reply_first_line : whole_reply));
  if (match == "number") {
    made.filters.push_back(extract(any_number, -1));
    made.ignored = {"[,$]", R"((?<![\d.])0+(?=[\d.]))"};
  } else if (match == "contains") {
    // The one filter that sees the document: it looks for its `choices`. In lower case, a reply
    // cannot pass for a choice's letter. Whatever it finds is then as good as any answer.
    made.filters.push_back(boost::json::object{{"function", "lowercase"}});
    made.filters.push_back(boost::json::object{{"function", "multi_choice_regex"},
                                               {"regex_pattern", "(?!)"},
                                               {"ignore_case", true},
                                               {"fallback", "[no answer found]"}});
    made.ignored = {R"((?s)^(?!\[no answer found\]$).*)"};
  } else {
    constexpr const char* full_stop = R"((?<=[^\s.])\.$)";
    made.ignored = {full_stop, R"(^\*\*(?=.)|(?<=.)\*\*$)", full_stop};
  }
  made.filters.push_back(boost::json::object{{"function", "take_first"}});
  return made;
}

// `datasets` would turn a text that looks like a date into one, but not after a space. The task's
// templates take that off again, and never read the text as a template.
std::string documents_of(const Dataset& dataset) {
  std::string lines;
  for (const Row& row : dataset.rows) {
    boost::json::array answers;
    for (const std::string& each : row.answers) answers.emplace_back(' ' + each);
    lines += boost::json::serialize(
        boost::json::object{{"prompt", ' ' + row.prompt}, {"choices", std::move(answers)}});
    lines += '\n';
  }
  return lines;
}

}  // namespace

TaskFiles task_files(const Dataset& dataset, std::string_view documents_path) {
  std::size_t longest = 0;
  bool has_lines = false;
  for (const Row& row : dataset.rows) {
    for (const std::string& each : row.answers) {
      longest = std::max(longest, each.size());
      has_lines |= each.contains('\n');
    }
  }
  const std::string& match = dataset.options.match;
  const bool first_line = !has_lines && dataset.options.first_line.value_or(match == "exact");
  // No token is shorter than a byte. Where a reply may hold more than the answer, it gets more.
  const std::size_t room = match == "exact" ? 16 : first_line ? 64 : 512;
  Matching matching = matching_for(match, first_line);

  TaskFiles files{.documents = documents_of(dataset)};
  boost::json::object& task = files.task;
  task["task"] = dataset.task;
  task["dataset_path"] = "json";
  task["dataset_kwargs"].emplace_object()["data_files"].emplace_object()["test"] = documents_path;
  task["test_split"] = "test";
  task["fewshot_split"] = "test";
  task["output_type"] = "generate_until";
  task["doc_to_text"] = "{{ prompt[1:] }}";
  task["doc_to_target"] = "{{ choices | map('trim') | list }}";
  // A reply may begin with blank lines, so it does not stop at one. Some servers refuse no stop.
  task["generation_kwargs"] =
      boost::json::object{{"until", kube::encode(Patterns{"<|endoftext|>"})},
                          {"do_sample", false},
                          {"max_gen_toks", std::min(longest, 2048UZ) + room}};
  task["filter_list"].emplace_array().push_back(boost::json::object{
      {"name", match == "exact" ? "none" : match}, {"filter", std::move(matching.filters)}});
  task["metric_list"].emplace_array().push_back(
      boost::json::object{{"metric", "exact_match"},
                          {"aggregation", "mean"},
                          {"higher_is_better", true},
                          {"ignore_case", true},
                          {"regexes_to_ignore", kube::encode(matching.ignored)}});
  // The results repeat the version, so that two runs on different data can be told apart.
  task["metadata"].emplace_object()["version"] = fmt::format(
      "data-{:08x}", XXH32(files.documents.data(), files.documents.size(), first_line ? 1 : 0));
  return files;
}

}  // namespace drover::dataset
