#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/async.h"
#include "base/process.h"
#include "local/log_file.h"

namespace drover::local {

// One program of the cluster, kept running. It dies with the process that owns this object.
class Part {
 public:
  // Hears of every start and every end, in words.
  using Listener = std::function<void(const Part&, const std::string& news)>;

  Part(std::string name, Command command, std::filesystem::path log, Listener listener);

  const std::string& name() const { return name_; }
  std::optional<pid_t> pid() const;

  // "NAME problem", followed by the last lines that it printed.
  Error explain(std::string_view problem) const;

  // Restarts it no more, and ends it: SIGTERM, then SIGKILL after `grace`, which may be zero.
  Task<> stop(Duration grace);

 private:
  Task<> keep_running();
  Task<std::string> run_once();
  void record(std::string_view output);

  std::string name_;
  Command command_;
  LogFile log_;
  std::string recent_;
  Listener listener_;
  std::optional<Process> process_;
  TaskGroup output_;
  TaskGroup runner_;
};

}  // namespace drover::local
