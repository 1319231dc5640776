#include "local/substitution.h"

#include "base/text.h"

namespace drover::local {
namespace {

bool continues_a_name(char c) {
  return is_alphanumeric(c) || static_cast<unsigned char>(c) >= 0x80 ||
         std::string_view("._-~+@%").contains(c);
}

bool may_start_a_path(std::string_view before) {
  if (before.empty() || before.ends_with("file://") || before.ends_with("unix://")) return true;
  // curl's "@/file" and a shell's "${X:-/default}".
  if (before.ends_with('@') || before.ends_with(":-")) return true;
  // Brackets and stars end what a shell turns into the start of the path, as in "${DIR}/data".
  return !continues_a_name(before.back()) && !std::string_view("/)]}*").contains(before.back());
}

const Mount* longest_mount_at(std::string_view text, std::span<const Mount> mounts) {
  const Mount* longest = nullptr;
  for (const Mount& mount : mounts) {
    const std::size_t size = mount.path.size();
    const bool matches = size > 0 && text.starts_with(mount.path) &&
                         (text.size() == size || !continues_a_name(text[size]));
    if (matches && (longest == nullptr || size > longest->path.size())) longest = &mount;
  }
  return longest;
}

}  // namespace

std::string expand(std::string_view text, const Environment& variables) {
  std::string result;
  while (!text.empty()) {
    const std::size_t close = text.starts_with("$(") ? text.find(')') : std::string_view::npos;
    if (close == std::string_view::npos) {
      result += text.front();
      text.remove_prefix(text.starts_with("$$") ? 2 : 1);
      continue;
    }
    const auto found = variables.find(std::string(text.substr(2, close - 2)));
    result += found != variables.end() ? found->second : text.substr(0, close + 1);
    text.remove_prefix(close + 1);
  }
  return result;
}

std::string replace_mounts(std::string_view text, std::span<const Mount> mounts) {
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    const Mount* mount = text[at] == '/' && may_start_a_path(text.substr(0, at))
                             ? longest_mount_at(text.substr(at), mounts)
                             : nullptr;
    result += mount != nullptr ? mount->source.native() : text.substr(at, 1);
    at += mount != nullptr ? mount->path.size() : 1;
  }
  return result;
}

bool stays_inside(std::string_view path) {
  if (path.starts_with('/') || path.contains('\0')) return false;
  return !std::ranges::contains(std::filesystem::path(path), std::filesystem::path(".."));
}

}  // namespace drover::local
