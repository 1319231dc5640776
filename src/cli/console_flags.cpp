#include "cli/console_flags.h"

#include <boost/json/serialize.hpp>

#include "cli/flags.h"
#include "console/console.h"
#include "overview/read.h"

namespace drover::cli {
namespace {

// Our own gateway's certificate is for the name that clients use, and needs no checking from here.
Result<net::Origin> gateway_origin(const std::string& text, bool is_own) {
  auto url = net::Url::parse(text);
  if (!url) return Failure(url.error());
  net::Origin origin{.address = url->address};
  if (origin.address.host == "0.0.0.0" || origin.address.host == "::")
    origin.address.host = "127.0.0.1";
  if (url->scheme != "https") return origin;
  return net::TlsContext::client({.skip_verification = is_own}).transform([&](auto context) {
    origin.tls = std::move(context);
    return origin;
  });
}

Task<Result<std::string>> overview_json(ClusterLink& link) {
  const overview::Reach reach{.home = link.roster().ns()};
  const auto seen = co_await overview::read_overview(&link.manager().client(), reach);
  if (!seen) co_return Failure(seen.error());
  co_return boost::json::serialize(kube::encode(*seen));
}

Result<console::Routers::Contacts> other_routers(ClusterLink& link) {
  if (!link.roster().is_informed())
    return fail("the Leases in the namespace {} cannot be read", link.roster().ns());
  auto contacts = link.roster().contacts();
  contacts.erase(link.lease_name());
  return contacts;
}

}  // namespace

void ConsoleFlags::add_to(CLI::App& command) {
  listen_flag = add_address(command, "--admin-listen", listen, "Where the web console is served")
                    ->group("CONSOLE");
  command
      .add_option("--admin-token-file", token_file,
                  "Holds the token that the console asks for; needed unless it is on loopback")
      ->type_name("FILE")
      ->group("CONSOLE");
}

Result<> ConsoleFlags::check() const {
  if (!token_file.empty()) {
    const auto token = console::read_token(token_file);
    return token ? Result<>() : wrap(token.error(), "--admin-token-file");
  }
  if (console::is_loopback(listen.host)) return {};
  return fail("--admin-listen: {} is not on loopback, so it needs --admin-token-file",
              listen.text());
}

Result<std::shared_ptr<console::Console>> ConsoleFlags::open(const Context& context) const {
  Router& router = context.router;
  console::Options options{.token_file = token_file,
                           .routers = {.own_explain_key = router.contact().explain_key},
                           .version = std::string(Router::version())};
  const bool has_own = !context.own_gateway.empty();
  if (has_own || !context.named_gateway.empty()) {
    auto origin = gateway_origin(has_own ? context.own_gateway : context.named_gateway, has_own);
    if (!origin) return wrap(origin.error(), "the console's gateway");
    options.gateway = std::move(*origin);
  }
  if (router.has_door()) options.routers.own_figures = [&router] { return router.figures(); };
  if (ClusterLink* link = context.cluster) {
    options.routers.others = [link] { return other_routers(*link); };
    options.read_overview = [link] { return overview_json(*link); };
  }
  auto listener = net::Listener::open(listen);
  // In a pod too: a command line from before there was a console must still start.
  if (!listener && listen_flag->empty()) listener = net::Listener::open({listen.host, 0});
  if (!listener) return wrap(listener.error(), "--admin-listen");
  if (token_file.empty() && !console::is_loopback(listener->address().host))
    return fail("--admin-listen: {} is not on loopback here", listen.text());
  log::info("serving the console", {{"url", "http://" + listener->address().text()}});
  return std::make_shared<console::Console>(std::move(*listener), std::move(options));
}

}  // namespace drover::cli
