#pragma once

#include <string>
#include <string_view>

#include "base/plain_text.h"

namespace drover::eval {

// Standard error. On a terminal its last line is redrawn in place.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear(); }

  // A line that stays.
  void say(std::string_view line);

  // What goes on now. Elsewhere than on a terminal, it is printed when `stage` is new.
  void show(std::string_view line, const std::string& stage);
  void clear();

  bool is_terminal() const { return is_terminal_; }

 private:
  bool is_terminal_;
  std::string drawn_;
  std::string stage_;
};

}  // namespace drover::eval
