#include "agents/dataset/keys.h"

#include <boost/json/serialize.hpp>

#include "agents/dataset/text.h"
#include "base/text.h"
#include "base/yaml.h"
#include "kube/codec.h"

namespace drover::dataset {
namespace {

constexpr std::string_view part_mark = ".part-";
constexpr std::string_view options_suffix = ".options";

// Empty unless the file is a dataset.
std::string_view task_of(std::string_view file) {
  if (file.ends_with(".gz")) file.remove_suffix(3);
  const std::size_t dot = file.rfind('.');
  if (dot == std::string_view::npos) return {};
  for (const std::string_view known : {".csv", ".tsv", ".jsonl", ".ndjson", ".json"}) {
    if (equals_ignoring_case(file.substr(dot), known)) return file.substr(0, dot);
  }
  return {};
}

std::string part_key(std::string_view file, std::size_t number, std::size_t count) {
  return fmt::format("{}{}{}-of-{}", file, part_mark, number, count);
}

Result<Keys> with_parts_joined(const Keys& keys) {
  Keys files;
  for (const auto& [key, content] : keys) {
    const std::size_t mark = key.rfind(part_mark);
    const std::string file = key.substr(0, mark);
    if (mark == std::string::npos || task_of(file).empty()) {
      files[key] = content;
      continue;
    }
    if (files.contains(file)) continue;
    const std::size_t count =
        parse_number<std::uint16_t>(key.substr(key.rfind('-') + 1)).value_or(1);
    for (std::size_t number = 1; number <= count; ++number) {
      const auto part = keys.find(part_key(file, number, count));
      if (part == keys.end()) return fail("no ConfigMap has {}", part_key(file, number, count));
      files[file] += part->second;
    }
  }
  return files;
}

Result<Options> read_options(std::string_view bytes) {
  auto given = text_of(bytes).and_then(yaml::parse);
  if (!given) return Failure(given.error());
  if (boost::json::object* members = given->if_object()) {
    constexpr auto known =
        std::to_array<std::string_view>({"prompt", "answer", "match", "firstLine"});
    for (auto& member : *members) {
      if (!std::ranges::contains(known, std::string_view(member.key())))
        return fail("{:?} is not prompt, answer, match or firstLine", std::string(member.key()));
      if (member.value().is_number()) member.value() = boost::json::serialize(member.value());
    }
  }
  return kube::decode<Options>(*given);
}

}  // namespace

Result<std::vector<Keys>> pack(const Dataset& dataset) {
  std::string lines;
  for (const auto& [prompt, answers] : dataset.rows) {
    lines += boost::json::serialize(
        boost::json::object{{"prompt", prompt}, {"answers", kube::encode(answers)}});
    lines += '\n';
  }
  if (lines.size() > most_bytes)
    return fail(Cause::too_large, "as JSON it is larger than {} MiB", most_bytes >> 20U);
  std::string file = dataset.task + ".jsonl";
  if (lines.size() > part_bytes) {
    lines = gzip(lines);
    file += ".gz";
  }
  const std::size_t count = (lines.size() + part_bytes - 1) / part_bytes;
  if (count > most_parts) {
    return fail(Cause::too_large, "compressed it would take {} ConfigMaps, and the most is {}",
                count, most_parts);
  }
  std::vector<Keys> maps(count);
  for (std::size_t i = 0; i < count; ++i)
    maps[i][count == 1 ? file : part_key(file, i + 1, count)] =
        lines.substr(i * part_bytes, part_bytes);
  const Options options{.match = dataset.options.match, .first_line = dataset.options.first_line};
  maps.front()[dataset.task + std::string(options_suffix)] = yaml::format(kube::encode(options));
  return maps;
}

Result<std::vector<Dataset>> unpack(const Keys& keys) {
  const auto files = with_parts_joined(keys);
  if (!files) return Failure(files.error());
  std::vector<Dataset> datasets;
  for (const auto& [file, content] : *files) {
    Dataset made{.task = std::string(task_of(file))};
    if (made.task.empty()) continue;
    if (std::ranges::contains(datasets, made.task, &Dataset::task))
      return fail("{}: another file is the task {} too", file, made.task);
    if (const auto given = files->find(made.task + std::string(options_suffix));
        given != files->end()) {
      const auto options = read_options(given->second);
      if (!options) return wrap(options.error(), given->first);
      made.options = *options;
    }
    auto rows = read_rows(file, content, made.options);
    if (!rows) return Failure(rows.error());
    made.rows = std::move(*rows);
    datasets.push_back(std::move(made));
  }
  if (datasets.empty()) return fail("no key of the ConfigMaps is named TASK.csv or TASK.jsonl");
  return datasets;
}

}  // namespace drover::dataset
