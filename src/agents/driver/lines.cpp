#include "agents/driver/lines.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"

namespace drover::driver {
namespace {

bool reads_like_exception(std::string_view line) {
  const std::string_view name = line.substr(0, line.find(':'));
  return !name.contains(' ') && (name.ends_with("Error") || name.ends_with("Exception"));
}

}  // namespace

void LineCutter::feed(std::string_view piece) {
  for (;;) {
    const std::size_t end = piece.find_first_of("\r\n");
    line_ += piece.substr(0, std::min(end, max_line_bytes - line_.size()));
    if (end == std::string_view::npos) return;
    const bool redrawn = piece[end] == '\r' && !piece.substr(end).starts_with("\r\n");
    if (!trim(line_).empty()) take_(line_, redrawn);
    line_.clear();
    piece.remove_prefix(end + 1);
  }
}

void Tail::add(std::string_view line) {
  // Python underlines the failing part of each line of a traceback.
  if (line.find_first_not_of(" ^~") == std::string_view::npos) return;
  lines_.push_back(valid_utf8(truncate(line, max_kept_line)));
  if (lines_.size() > max_lines) lines_.pop_front();
}

std::string Tail::text(std::size_t limit) const {
  std::string joined;
  for (const std::string& line : std::views::reverse(lines_)) {
    if (joined.size() + line.size() + 1 > limit) break;
    joined.insert(0, joined.empty() ? line : line + '\n');
  }
  return joined;
}

bool Tail::mentions(std::string_view words) const {
  return std::ranges::any_of(lines_, [&](const auto& line) { return line.contains(words); });
}

std::string Tail::last_error() const {
  for (const std::string& line : std::views::reverse(lines_)) {
    if (reads_like_exception(line)) return line;
  }
  return lines_.empty() ? "" : lines_.back();
}

}  // namespace drover::driver
