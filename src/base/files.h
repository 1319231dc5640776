#pragma once

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

// Small local files and the environment. These calls block, briefly.
namespace drover {

// A missing file has the cause `not_found`.
Result<std::string> read_file(const std::filesystem::path& path, std::size_t limit = 16U << 20U);

// Readers see the old content or the new, never a part.
Result<> write_file(const std::filesystem::path& path, std::string_view content,
                    mode_t mode = 0600);

// Writes all of `bytes` to a blocking descriptor.
Result<> write_all(int fd, std::string_view bytes);

// Nothing if the variable is unset or empty.
std::optional<std::string> environment_variable(const char* name);

// Takes every descriptor that the hard limit allows.
void raise_open_file_limit();

}  // namespace drover
