#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace drover::fuzz {

// It must survive any input, and throws if one of its properties does not hold.
struct Target {
  std::string_view name;
  std::function<void(std::string_view input)> run;
  std::vector<std::string> seeds;  // With every input that once found a bug.
};

std::vector<Target> all_targets();
std::vector<Target> wire_targets();
std::vector<Target> text_targets();
std::vector<Target> file_targets();
std::vector<Target> head_targets();
std::vector<Target> model_targets();
std::vector<Target> output_targets();
std::vector<Target> tenant_targets();
std::vector<Target> other_targets();

inline void expect(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

// For a parser of which nothing is asked but to return.
template <class Parse>
auto survives(Parse parse) {
  return [parse](std::string_view input) { std::ignore = parse(input); };
}

// Cut in a way that follows from the input, so that a failure repeats.
std::vector<std::string_view> pieces_of(std::string_view input);

template <class Read>
auto whole_or_cut(Read read) {
  return [read](std::string_view input) {
    expect(read({input}) == read(pieces_of(input)), "cuts change nothing");
  };
}

// For a parser that takes two texts.
std::pair<std::string_view, std::string_view> first_line_and_rest(std::string_view input);

// Two digits for each byte.
std::string from_hex(std::string_view digits);

// For the parsers that read files. It is the process's own, and is removed at its exit.
const std::filesystem::path& scratch_folder();
std::filesystem::path scratch_file(std::string_view input);
// Its subfolder "files", with only these in it, by name.
std::filesystem::path scratch_files(const std::map<std::string_view, std::string_view>& files);

}  // namespace drover::fuzz
