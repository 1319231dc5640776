#include "agents/drain.h"

#include "base/async.h"
#include "base/files.h"
#include "cli/commands.h"
#include "cli/flags.h"

namespace drover::cli {

void add_drain_command(CLI::App& app, Action& chosen) {
  struct Flags {
    net::HostPort engine{"", 8000};
    std::string key;
    Duration quiet = 1s;
    Duration timeout = 1h;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App& command = add_command(
      app, chosen, "drain", "Wait until an engine has no requests, as a pod's preStop hook",
      "drover drain --engine :8080", [flags] {
        net::HostPort engine = flags->engine;
        // Kubernetes does not expand $(POD_IP) in a hook.
        if (engine.host.empty()) engine.host = environment_variable("POD_IP").value_or("127.0.0.1");
        const Loop loop;
        return block_on(with_timeout(flags->timeout,
                                     agents::wait_until_idle(engine, flags->key, flags->quiet)));
      });
  add_address(command, "--engine", flags->engine,
              "Where its /metrics is. An empty host means $POD_IP, or else loopback");
  add_engine_key_file(command, flags->key);
  add_duration(command, "--quiet", flags->quiet, "How long it must have been idle");
  add_duration(command, "--timeout", flags->timeout, "When to give up");
}

}  // namespace drover::cli
