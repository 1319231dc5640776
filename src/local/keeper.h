#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "base/process.h"
#include "net/stream.h"

// A container ends as a whole, but a plain process can leave children behind, even outside its
// session. So each runs under a keeper: a small process that inherits every orphan below it, and
// kills them all when the main process exits or the agent's end of their socket closes. The kernel
// closes that end however the agent dies.
namespace drover::local {

// A command under a keeper. Destroying it kills all that the command started.
class KeptProcess {
 public:
  // `command.output` takes both of its streams. Its variables and arguments travel over the socket,
  // so they neither show in the keeper's command line nor act on it.
  static Task<Result<std::unique_ptr<KeptProcess>>> start(const Command& command);

  KeptProcess(Process keeper, Fd socket, std::filesystem::path marked_folder);
  KeptProcess(const KeptProcess&) = delete;
  KeptProcess& operator=(const KeptProcess&) = delete;
  ~KeptProcess();

  void terminate() const;  // SIGTERM, to the main process alone.
  void kill();

  // The main process's exit code, once nothing of the container is left.
  Task<int> wait();

 private:
  Task<Result<>> hand_over(const Command& command);

  Process keeper_;
  net::Stream socket_;
  std::filesystem::path marked_folder_;
};

// The keeper's whole life, as the subcommand `drover keep`. Returns its exit code.
int run_keeper();

}  // namespace drover::local
