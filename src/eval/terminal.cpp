#include "eval/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

namespace drover::eval {
namespace {

std::size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

// Nothing can be done about a failure to write there.
void put_on_console(std::string_view text) { std::ignore = write_all(STDERR_FILENO, text); }

}  // namespace

Console::Console()
    : is_terminal_(::isatty(STDERR_FILENO) == 1 && environment_variable("TERM") != "dumb") {}

void Console::say(std::string_view line) {
  clear();
  put_on_console(printable(line) + '\n');
}

void Console::show(std::string_view line, const std::string& stage) {
  if (!is_terminal_) {
    if (std::exchange(stage_, stage) != stage) say(line);
    return;
  }
  // A line that wraps could not be redrawn. No character is wider than its bytes.
  const std::string plain = printable(line);
  const std::string fitted(truncate(plain, terminal_width() - 1));
  if (std::exchange(drawn_, fitted) != fitted) put_on_console("\r" + fitted + "\x1B[K");
}

void Console::clear() {
  if (!std::exchange(drawn_, "").empty()) put_on_console("\r\x1B[K");
}

}  // namespace drover::eval
