#include <algorithm>

#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/router.h"
#include "gateway/key_source.h"

namespace drover::cli {
namespace {

struct RouteFlags {
  RouterFlags router;
  std::vector<std::string> endpoints;
  std::string api_keys;
  std::string engine_key;
};

// HOST:PORT, or a URL with no path but the /v1 that people copy along with it.
Result<net::Origin> parse_endpoint(std::string_view text,
                                   std::shared_ptr<const net::TlsContext>& tls) {
  if (!text.contains("://")) {
    const auto address = net::HostPort::parse(text);
    if (!address) return Failure(address.error());
    if (address->host.empty() || address->port == 0)
      return fail("{:?} needs a host and a port", text);
    return net::Origin{.address = *address};
  }
  const auto url = net::Url::parse(text);
  if (!url) return Failure(url.error());
  const bool bare = std::ranges::contains(std::array{"", "/", "/v1", "/v1/"}, url->path);
  if ((url->scheme != "http" && url->scheme != "https") || !bare || !url->user.empty() ||
      !url->query.empty()) {
    return fail("the URL of {} must be http or https, with no user, path or query",
                url->address.text());
  }
  if (url->scheme == "http") return net::Origin{.address = url->address};
  if (!tls) {
    auto made = net::TlsContext::client({});
    if (!made) return Failure(made.error());
    tls = std::move(*made);
  }
  return net::Origin{.address = url->address, .tls = tls};
}

Result<discovery::Pool> fixed_pool(const std::vector<std::string>& lists) {
  discovery::Pool pool{.created = std::chrono::system_clock::now()};
  std::shared_ptr<const net::TlsContext> tls;
  for (const std::string& list : lists) {
    for (const std::string_view text : split(list, ',')) {
      auto origin = parse_endpoint(text, tls);
      if (!origin) return wrap(origin.error(), "--endpoints");
      pool.members.push_back({.id = origin->address.text(), .origin = *origin});
    }
  }
  if (pool.members.empty()) return fail("--endpoints names no endpoint");
  return pool;
}

Task<Result<>> route(const RouteFlags& flags) {
  const auto pool = fixed_pool(flags.endpoints);
  if (!pool) co_return Failure(pool.error());
  if (!flags.api_keys.empty()) {
    if (const auto keys = gateway::read_key_files(flags.api_keys); !keys)
      co_return wrap(keys.error(), "--api-keys");
  }
  const auto started = Router::start(flags.router, {.engine_key = flags.engine_key});
  if (!started) co_return Failure(started.error());
  Router& router = **started;

  router.directory().set_pool(*pool);
  router.directory().open();
  TaskGroup tasks;
  if (flags.api_keys.empty()) {
    router.gateway().set_keys(nullptr);
  } else {
    tasks.spawn(gateway::follow_keys(gateway::keys_in_files(flags.api_keys), router.gateway()));
  }
  co_return co_await router.serve();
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
  // One word at a time: CLI11 would otherwise read the brackets of an IPv6 address as a list.
  command
      .add_option("--endpoints", flags->endpoints,
                  "The engines, as HOST:PORT or URLs, with commas between")
      ->required()
      ->allow_extra_args(false)
      ->type_name("LIST")
      ->default_str("");
  command.add_option("--api-keys", flags->api_keys, "Ask clients for a key in this file or folder")
      ->type_name("PATH");
  add_engine_key_file(command, flags->engine_key);
  flags->router.add_to(command);
}

}  // namespace drover::cli
