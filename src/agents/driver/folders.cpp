#include "agents/driver/folders.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace drover::driver {

Result<> make_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return fail("cannot make {}: {}", folder.string(), error.message());
  return {};
}

void remove_folder(const std::filesystem::path& folder) {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

Result<> save_file(const std::filesystem::path& path, std::string_view content) {
  return make_folder(path.parent_path()).and_then([&] { return write_file(path, content, 0664); });
}

Result<FileSet> files_under(const std::filesystem::path& folder) {
  FileSet files;
  std::size_t entries = 0;
  std::error_code error;
  // A volume's lost+found belongs to root.
  const auto options = std::filesystem::directory_options::skip_permission_denied;
  for (std::filesystem::recursive_directory_iterator at(folder, options, error), end;
       !error && at != end; at.increment(error)) {
    if (++entries > max_folder_entries) {
      return fail(Cause::too_large, "{} holds more than {} files", folder.string(),
                  max_folder_entries);
    }
    std::error_code dangling;
    if (at->is_regular_file(dangling)) files.insert(at->path());
  }
  if (error) return fail("cannot list {}: {}", folder.string(), error.message());
  return files;
}

bool is_plain_name(std::string_view name) {
  const auto plain = [](char c) { return is_alphanumeric(c) || c == '.' || c == '_' || c == '-'; };
  return !name.empty() && name.size() <= 240 && name != "." && name != ".." &&
         std::ranges::all_of(name, plain);
}

}  // namespace drover::driver
