#include "engine/gguf_files.h"

#include <algorithm>
#include <map>
#include <ranges>

#include <fmt/ranges.h>

#include "base/text.h"

namespace drover::engine {
namespace {

using Files = std::vector<std::string>;
using GgufModels = std::map<std::string, Files>;

constexpr std::string_view gguf_suffix = ".gguf";
constexpr std::size_t most_choices_named = 30;

// Without ".gguf", and without "-00001-of-00003".
std::string_view model_of_file(std::string_view path) {
  constexpr std::string_view part = "-00000-of-00000";
  path.remove_suffix(gguf_suffix.size());
  const auto fits = [](char c, char form) { return form == '0' ? is_digit(c) : c == form; };
  if (path.size() > part.size() &&
      std::ranges::equal(path.substr(path.size() - part.size()), part, fits)) {
    path.remove_suffix(part.size());
  }
  return path;
}

// Vision projectors and importance matrices are GGUF files too.
bool is_gguf_model(std::string_view path) {
  const std::string file = lower_case(path.substr(path.rfind('/') + 1));
  return file.ends_with(gguf_suffix) && !file.contains("mmproj") && !file.contains("imatrix.") &&
         !file.starts_with("imatrix");
}

// As a whole word, so that f16 is not bf16, and q4_k is not q4_k_m.
bool has_quantisation(std::string_view model, std::string_view quantisation) {
  std::string words = lower_case(model);
  std::ranges::replace(words, '.', '-');
  std::ranges::replace(words, '/', '-');
  const std::string word = lower_case(quantisation);
  return fmt::format("-{}-", words).contains(fmt::format("-{}-", word)) ||
         words.ends_with("_" + word);
}

// 1 unless it is named like "m-00001-of-00003.gguf".
std::size_t parts_of(std::string_view path) {
  const std::string_view rest = path.substr(model_of_file(path).size());
  if (rest.size() == gguf_suffix.size()) return 1;
  return parse_number<std::size_t>(rest.substr(rest.rfind('-') + 1, 5)).value_or(1);
}

// A repository may hold one model both whole and in parts. The fewest files that are all of it.
Result<Files> one_copy(const Files& files, std::string_view wanted) {
  std::map<std::size_t, Files> copies;
  for (const std::string& file : files) copies[parts_of(file)].push_back(file);
  if (std::ranges::contains(files, wanted)) {
    std::erase_if(copies, [&](const auto& copy) { return copy.first != parts_of(wanted); });
  }
  for (const auto& [parts, copy] : copies) {
    if (copy.size() >= parts) return copy;
  }
  const auto& [parts, copy] = *copies.begin();
  return fail("it has only {} of the {} parts of {}", copy.size(), parts,
              model_of_file(copy.front()));
}

GgufModels matching_models(GgufModels models, std::string_view wanted) {
  std::erase_if(models, [&](const auto& model) {
    return !std::ranges::contains(model.second, wanted) && !has_quantisation(model.first, wanted);
  });
  return models;
}

std::string choices_among(const GgufModels& models) {
  std::vector<std::string_view> choices;
  for (const auto& files : models | std::views::values | std::views::take(most_choices_named)) {
    choices.emplace_back(files.front());
  }
  return fmt::format("{}", fmt::join(choices, ", "));
}

}  // namespace

Result<Files> choose_gguf(std::span<const std::string> paths, std::string_view wanted) {
  GgufModels models;
  for (const std::string& path : paths) {
    if (is_gguf_model(path)) models[std::string(model_of_file(path))].push_back(path);
  }
  if (models.empty()) return fail(Cause::not_found, "it has no GGUF file");
  for (auto& files : models | std::views::values) std::ranges::sort(files);

  GgufModels found;
  if (!wanted.empty()) {
    found = matching_models(models, wanted);
    if (found.empty())
      return fail("it has no GGUF model {:?}, only {}", wanted, choices_among(models));
  }
  for (const char* common : {"q4_k_m", "q4_0", "q5_k_m", "q6_k", "q8_0", "f16", "bf16"}) {
    if (found.empty()) found = matching_models(models, common);
  }
  if (found.empty()) found = std::move(models);
  // Two of one quantisation are two models, such as a large one and its draft.
  if (found.size() > 1)
    return fail("it has several GGUF models: {}. Name the file", choices_among(found));
  return one_copy(found.begin()->second, wanted);
}

std::string pattern_of_parts(std::string_view path) {
  if (!is_split_gguf(path)) return std::string(path);
  return fmt::format("{}-{}{}", model_of_file(path), std::string(5, '?'),
                     path.substr(path.rfind("-of-")));
}

bool is_split_gguf(std::string_view path) {
  return path.ends_with(gguf_suffix) && parts_of(path) > 1;
}

}  // namespace drover::engine
