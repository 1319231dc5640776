#include "cli/fixed_pool.h"

#include <algorithm>

#include "discovery/endpoints_file.h"

namespace drover::cli {
namespace {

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

Result<discovery::Pool> listed_pool(const std::vector<std::string>& lists, discovery::Pool pool) {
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

}  // namespace

CLI::Option* add_endpoints(CLI::App& command, std::vector<std::string>& lists) {
  // One word at a time: CLI11 would otherwise read the brackets of an IPv6 address as a list.
  return command
      .add_option("--endpoints", lists, "The engines, as HOST:PORT or URLs, with commas between")
      ->allow_extra_args(false)
      ->type_name("LIST")
      ->default_str("");
}

Result<FixedPool> FixedPool::read(const std::vector<std::string>& lists,
                                  std::optional<discovery::EndpointsFile> file,
                                  discovery::Pool named) {
  if (lists.empty() && !file) return fail("--endpoints is required, or a config's file-discovery");
  if (!lists.empty() && file) return fail("--endpoints excludes a config's file-discovery");
  named.created = wall_now();
  auto pool = file ? discovery::read_endpoints_file(file->path, std::move(named))
                   : listed_pool(lists, std::move(named));
  if (!pool) return Failure(pool.error());
  return FixedPool{std::move(*pool), std::move(file)};
}

Task<> FixedPool::feed(discovery::Directory& directory) const {
  directory.set_pool(pool);
  directory.open();
  if (!file || !file->watch) co_return;
  co_await discovery::follow_endpoints_file(
      file->path, pool, [&directory](const discovery::Pool& read) { directory.set_pool(read); });
}

}  // namespace drover::cli
