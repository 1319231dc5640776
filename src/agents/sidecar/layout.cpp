#include "agents/sidecar/layout.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ranges>

#include <fmt/ranges.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"

namespace drover::agents::sidecar {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t stamp_length = 16;
constexpr std::size_t longest_names_file = 1U << 20U;

bool is_hex(std::string_view text, std::size_t length) {
  return text.size() == length &&
         std::ranges::all_of(text, [](char c) { return hex_value(c) >= 0; });
}

// "" if the name does not have both.
std::string_view between(std::string_view start, std::string_view name, std::string_view end) {
  if (!name.starts_with(start)) return {};
  name.remove_prefix(start.size());
  return name.ends_with(end) ? name.substr(0, name.size() - end.size()) : "";
}

std::uint64_t nanoseconds_now() {
  return std::chrono::nanoseconds(wall_now().time_since_epoch()).count();
}

}  // namespace

std::string accepted_name(std::string_view digest) {
  return fmt::format("{}-{:016x}", digest, nanoseconds_now());
}

std::string trash_name(std::uint64_t serial) {
  return fmt::format(".trash-{:016x}", nanoseconds_now() + serial);
}

std::string_view digest_of_accepted(std::string_view name) {
  const auto parts = cut(name, "-");
  return parts && is_hex(parts->first, digest_length) && is_hex(parts->second, stamp_length)
             ? parts->first
             : "";
}

std::string_view digest_of_unfinished(std::string_view name) {
  if (name.starts_with('.')) name = between(".", name, ".partial");
  return is_hex(name, digest_length) ? name : "";
}

bool is_trash(std::string_view name) { return is_hex(between(".trash-", name, ""), stamp_length); }

bool is_names_file(std::string_view name) {
  const std::string_view folder = between(".", name, ".names");
  return is_hex(folder, digest_length) || !digest_of_accepted(folder).empty() ||
         between(".draft-", name, "").size() == 6;
}

fs::path names_file(const fs::path& folder) {
  return folder.parent_path() / fmt::format(".{}.names", folder.filename().string());
}

std::vector<std::string> read_names(const fs::path& folder) {
  const std::string text = read_file(names_file(folder), longest_names_file).value_or("");
  return split(text, '\n') | std::views::take(most_names_of_download) |
         std::ranges::to<std::vector<std::string>>();
}

void write_names(const fs::path& folder, std::span<const std::string> names) {
  const fs::path file = names_file(folder);
  if (!names.empty()) {
    const auto written = write_file(file, fmt::format("{}\n", fmt::join(names, "\n")));
    if (written) return;
    log::warn("could not record a download's names", {{"error", written.error().message}});
  }
  ::unlink(file.c_str());  // The next run then fetches it afresh, which is always safe.
}

}  // namespace drover::agents::sidecar
