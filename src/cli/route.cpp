#include "cli/commands.h"
#include "cli/console_flags.h"
#include "cli/fixed_pool.h"
#include "cli/flags.h"
#include "cli/gateway_flags.h"
#include "gateway/key_source.h"

namespace drover::cli {
namespace {

struct RouteFlags {
  RouterFlags router;
  GatewayFlags gateway;
  ConsoleFlags console;
  bool no_console = false;
  std::vector<std::string> endpoints;
  std::string api_keys;
};

Task<Result<>> route(const RouteFlags& flags) {
  auto config = flags.router.routing.resolve();
  if (!config) co_return Failure(config.error());
  const auto pool = FixedPool::read(flags.endpoints, config->endpoints_file);
  if (!pool) co_return Failure(pool.error());
  if (!flags.api_keys.empty()) {
    if (const auto keys = gateway::read_key_files(flags.api_keys); !keys)
      co_return wrap(keys.error(), "--api-keys");
  }
  if (auto fine = flags.console.check(); !fine) co_return fine;
  Router router(flags.router, std::move(*config),
                {.monitors = {.engine_key = flags.gateway.options.engine_key}});
  Router::Addresses addresses;
  const auto gateway = flags.gateway.open(router, addresses);
  if (!gateway) co_return Failure(gateway.error());
  if (auto started = flags.gateway.start(router, addresses); !started) co_return started;
  const auto console = flags.no_console ? nullptr : flags.console.open({router, addresses.gateway});
  if (!console) co_return Failure(console.error());

  TaskGroup tasks;
  tasks.spawn(pool->feed(router.directory()));
  if (flags.api_keys.empty()) {
    (*gateway)->set_keys(nullptr);
  } else {
    tasks.spawn(gateway::follow_keys(gateway::keys_in_files(flags.api_keys), **gateway));
  }
  co_await router.until_signal();
  co_return co_await router.drain();
}

}  // namespace

void add_route_command(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<RouteFlags>();
  CLI::App& command = add_command(
      app, chosen, "route", "Run the gateway over fixed servers, with no Kubernetes",
      "drover route --endpoints 127.0.0.1:8001,127.0.0.1:8002 --listen 127.0.0.1:8080", [flags] {
        const Loop loop;
        return block_on(route(*flags));
      });
  add_endpoints(command, flags->endpoints);
  command.add_option("--api-keys", flags->api_keys, "Ask clients for a key in this file or folder")
      ->type_name("PATH");
  add_engine_key_file(command, flags->gateway.options.engine_key);
  flags->gateway.add_to(command, flags->router);
  flags->console.listen.port = 0;  // Any fixed one could be that of an engine beside it.
  flags->console.add_to(command);
  command.add_flag("--no-console", flags->no_console, "Open no admin port")->group("CONSOLE");
}

}  // namespace drover::cli
