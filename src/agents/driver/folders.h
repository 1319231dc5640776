#pragma once

#include <cstddef>
#include <filesystem>
#include <set>
#include <string_view>

#include "base/error.h"

namespace drover::driver {

using FileSet = std::set<std::filesystem::path>;

inline constexpr std::size_t max_folder_entries = 200'000;

// With its parents.
Result<> make_folder(const std::filesystem::path& folder);
void remove_folder(const std::filesystem::path& folder);
// Makes the file's folder too. Others in the pod may read it.
Result<> save_file(const std::filesystem::path& path, std::string_view content);

// Regular files and links to them, at any depth. Links to folders are not followed.
Result<FileSet> files_under(const std::filesystem::path& folder);

// Whether it is one step of a path, in letters, digits and "._-".
bool is_plain_name(std::string_view name);

}  // namespace drover::driver
