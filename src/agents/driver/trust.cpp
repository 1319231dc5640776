#include "agents/driver/trust.h"

#include "artifacts/web.h"
#include "base/files.h"
#include "base/text.h"
#include "net/proxy.h"

namespace drover::driver {

std::string variable(const Environment& environment, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const auto found = environment.find(name);
    if (found != environment.end() && !trim(found->second).empty()) {
      return std::string(trim(found->second));
    }
  }
  return "";
}

Result<std::shared_ptr<const net::TlsContext>> Trust::context() const {
  if (!verify || bundle.empty()) return net::TlsContext::client({.skip_verification = !verify});
  auto made = read_file(bundle).and_then([](const std::string& pem) {
    return net::TlsContext::client({.authority_pem = std::string(without_bom(pem))});
  });
  if (!made) return wrap(made.error(), "cannot use the CA bundle");
  return made;
}

Result<net::Origin> origin_of(const net::Url& url, const Trust& trust,
                              const Environment& environment) {
  auto proxy = net::proxy_from_environment(url, environment);
  if (!proxy) return Failure(proxy.error());
  net::Origin origin{.address = url.address, .proxy = net::shared(*proxy)};
  if (url.scheme != "https") return origin;
  auto tls = trust.context();
  if (!tls) return Failure(tls.error());
  origin.tls = std::move(*tls);
  return origin;
}

std::string target_of(const net::Url& url) {
  return fmt::format("{}{}{}", url.path.empty() ? "/" : url.path, url.query.empty() ? "" : "?",
                     url.query);
}

}  // namespace drover::driver
