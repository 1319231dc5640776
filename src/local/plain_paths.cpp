#include "local/plain_paths.h"

#include <fcntl.h>

#include <algorithm>

#include "base/text.h"

namespace drover::local {
namespace {

bool is_plain_character(char c) {
  return is_alphanumeric(c) || std::string_view("/._-+@").contains(c) ||
         static_cast<unsigned char>(c) >= 0x80;
}

}  // namespace

std::filesystem::path PlainPaths::name_for(const std::filesystem::path& path) {
  const std::string& text = path.native();
  const auto awkward = std::ranges::find_last_if_not(text, is_plain_character);
  if (awkward.empty()) return path;
  const std::size_t end = std::min(text.find('/', text.size() - awkward.size()), text.size());
  const std::string start = text.substr(0, end);

  Fd fresh(::open(start.c_str(), O_PATH | O_CLOEXEC));
  if (!fresh)
    return "/proc/self/missing" + text.substr(end);  // As absent as the path, and harmless.
  // It may have been replaced since the last time, and running pods use the old number.
  Fd& held = opened_[start];
  if (held) {
    ::dup3(fresh.get(), held.get(), O_CLOEXEC);
  } else {
    held = std::move(fresh);
  }
  return fmt::format("/proc/{}/fd/{}{}", ::getpid(), held.get(), text.substr(end));
}

}  // namespace drover::local
