#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "base/process.h"

// The two ways in which a pod's strings change on their way to a process.
namespace drover::local {

// $(NAME) becomes its value and $$ becomes $. An unknown or unclosed reference stays as it is.
std::string expand(std::string_view text, const Environment& variables);

struct Mount {
  std::string path;  // As the pod knows it: absolute, with no slash at its end.
  std::filesystem::path source;
};

// Replaces each mount's path where it stands as a whole path or as the start of one, so "/data"
// changes in "--dir=/data/x" but not in "/database" or "http://host/data". The longest mount wins.
std::string replace_mounts(std::string_view text, std::span<const Mount> mounts);

// Whether a relative path names something inside a folder, links aside.
bool stays_inside(std::string_view path);

}  // namespace drover::local
