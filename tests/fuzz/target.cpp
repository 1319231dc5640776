#include "tests/fuzz/target.h"

#include <cstdlib>
#include <fstream>

#include "base/text.h"

namespace drover::fuzz {
namespace {

struct Scratch {
  Scratch() {
    std::string pattern = std::filesystem::temp_directory_path() / "drover-fuzz-XXXXXX";
    expect(::mkdtemp(pattern.data()) != nullptr, "a temporary folder can be made");
    path = pattern;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path;
};

}  // namespace

std::vector<Target> all_targets() {
  std::vector<Target> all = wire_targets();
  all.append_range(text_targets());
  all.append_range(file_targets());
  all.append_range(head_targets());
  all.append_range(model_targets());
  all.append_range(output_targets());
  all.append_range(tenant_targets());
  all.append_range(other_targets());
  return all;
}

std::vector<std::string_view> pieces_of(std::string_view input) {
  std::vector<std::string_view> pieces;
  while (!input.empty()) {
    const std::size_t size = 1 + ((static_cast<unsigned char>(input.front()) + input.size()) % 13);
    pieces.push_back(input.substr(0, size));
    input.remove_prefix(pieces.back().size());
  }
  return pieces;
}

std::pair<std::string_view, std::string_view> first_line_and_rest(std::string_view input) {
  return cut(input, "\n").value_or(std::pair(input, std::string_view()));
}

std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (std::size_t i = 0; i + 1 < digits.size(); i += 2)
    bytes += static_cast<char>((hex_value(digits[i]) * 16) + hex_value(digits[i + 1]));
  return bytes;
}

const std::filesystem::path& scratch_folder() {
  static const Scratch scratch;
  return scratch.path;
}

std::filesystem::path scratch_file(std::string_view input) {
  std::filesystem::path path = scratch_folder() / "input";
  std::filesystem::remove(path);  // Overwriting would make some file systems flush it.
  std::ofstream(path, std::ios::binary) << input;
  return path;
}

std::filesystem::path scratch_files(const std::map<std::string_view, std::string_view>& files) {
  std::filesystem::path folder = scratch_folder() / "files";
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  for (const auto& [name, content] : files)
    std::ofstream(folder / name, std::ios::binary) << content;
  return folder;
}

}  // namespace drover::fuzz
