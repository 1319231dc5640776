#pragma once

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/task.h"

namespace drover {

using Environment = std::map<std::string, std::string>;

Environment current_environment();

// The file that `name` stands for: itself if it has a slash, else the first in `search_path`.
Result<std::filesystem::path> find_program(const std::string& name, std::string_view search_path);

struct Command {
  std::vector<std::string> argv;  // Never sees a shell. argv[0] is found on `environment`'s PATH.
  Environment environment = current_environment();
  std::filesystem::path directory;  // Empty for ours.
  // Descriptors of ours for the child's 0, 1 and 2; -1 for /dev/null. It inherits no others.
  int input = -1;
  int output = -1;
  int errors = -1;
  bool own_session = true;       // Away from our terminal, in a process group of its own.
  int signal_when_orphaned = 9;  // Sent when the thread that started it ends; 0 for none.
};

struct ExitStatus {
  int code = 0;    // 128 + the signal if one ended it, as shells and Kubernetes report.
  int signal = 0;  // 0 if it exited by itself.
};

// A child process. With `own_session`, signals go to its whole group, and the group ends with it.
// Destroying a Process that still runs kills it.
class Process {
 public:
  static Result<Process> start(const Command& command);

  Process(Process&& other) noexcept;
  Process& operator=(Process other) noexcept;
  ~Process();

  pid_t pid() const { return pid_; }
  void signal(int number) const;

  // May be awaited again, and by several tasks.
  Task<ExitStatus> wait();

  // SIGTERM, then SIGKILL after `grace`.
  Task<ExitStatus> stop(Duration grace);

  // Lets it run on without us.
  void detach() { pid_ = -1; }

 private:
  Process(pid_t pid, bool leads_group) : pid_(pid), leads_group_(leads_group) {}
  bool reap();

  pid_t pid_;
  bool leads_group_;
  std::optional<ExitStatus> status_;
};

struct Pipe {
  Fd read_end;  // Non-blocking, for a Pollable.
  Fd write_end;
};
Result<Pipe> make_pipe();

// Reads a pipe until every writer has closed it.
Task<Result<std::string>> read_to_end(Fd read_end, std::size_t limit);

struct Captured {
  ExitStatus status;
  std::string output;
};

// Runs a command to its end and collects its standard output.
Task<Result<Captured>> capture(Command command, Duration timeout, std::size_t limit = 1U << 20U);

}  // namespace drover
