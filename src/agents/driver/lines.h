#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <string>
#include <string_view>

namespace drover::driver {

// Cuts a program's output at CR and at LF. What a line has beyond the limit is dropped.
class LineCutter {
 public:
  static constexpr std::size_t max_line_bytes = 16U << 10U;

  // `redrawn` if a CR ended it, so that a terminal would draw over it. Never an empty line.
  using Take = std::function<void(std::string_view line, bool redrawn)>;

  explicit LineCutter(Take take) : take_(std::move(take)) {}

  void feed(std::string_view piece);
  // A bar is drawn after its CR, and so has no ending until it is drawn again.
  std::string_view unfinished() const { return line_; }
  void finish() { feed("\n"); }

 private:
  Take take_;
  std::string line_;
};

// The last lines of a program's errors.
class Tail {
 public:
  void add(std::string_view line);
  // At most `limit` bytes, in whole lines.
  std::string text(std::size_t limit) const;
  bool mentions(std::string_view words) const;
  // The last line that reads like Python's "ValueError: ...", or else the last line.
  std::string last_error() const;

 private:
  static constexpr std::size_t max_lines = 60;
  static constexpr std::size_t max_kept_line = 600;

  std::deque<std::string> lines_;
};

}  // namespace drover::driver
