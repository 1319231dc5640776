#pragma once

#include <span>
#include <string_view>

namespace drover::console {

struct WebFile {
  std::string_view name;
  std::string_view content;
};

// What was in web/ when this was built.
std::span<const WebFile> web_files();

}  // namespace drover::console
