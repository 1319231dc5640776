#include "kube/config.h"

#include "base/files.h"
#include "base/text.h"
#include "kube/kubeconfig.h"
#include "net/proxy.h"

namespace drover::kube {
namespace {

std::string variable_in(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? std::string() : found->second;
}

// Missing files are skipped. If all are, that has the cause `not_found`.
Result<Config> from_files(const std::vector<std::filesystem::path>& files,
                          const ConfigSources& sources) {
  Kubeconfig merged;
  std::string missing;
  bool found = false;
  for (const std::filesystem::path& file : files) {
    const auto text = read_file(file);
    if (!text && text.error().cause == Cause::not_found) {
      missing += (missing.empty() ? "" : " or ") + file.string();
      continue;
    }
    if (!text) return Failure(text.error());
    std::error_code ignored;
    const auto added = merged.add(*text, std::filesystem::absolute(file, ignored));
    if (!added) return Failure(added.error());
    found = true;
  }
  if (!found) return fail(Cause::not_found, "there is no kubeconfig at {}", missing);
  return merged.select(sources.context, sources.environment);
}

Result<Config> from_service_account(const ConfigSources& sources) {
  const auto port =
      parse_number<std::uint16_t>(variable_in(sources.environment, "KUBERNETES_SERVICE_PORT"));
  if (!port) return fail(Cause::malformed, "KUBERNETES_SERVICE_PORT is not a port number");
  const std::filesystem::path token = sources.service_account / "token";
  if (const auto readable = read_file(token); !readable) {
    return wrap(readable.error(), "this pod has no service account token");
  }
  const std::string host = variable_in(sources.environment, "KUBERNETES_SERVICE_HOST");
  return Config{.server = {.scheme = "https", .address = {host, *port}},
                .authority = {.file = sources.service_account / "ca.crt"},
                .token = {.file = token},
                .ns = ""};
}

Result<Config> from_first_source(const ConfigSources& sources) {
  if (!sources.kubeconfig.empty()) return from_files({sources.kubeconfig}, sources);
  const std::string list = variable_in(sources.environment, "KUBECONFIG");
  if (const auto files = split(list, ':'); !files.empty()) {
    return from_files({files.begin(), files.end()}, sources);
  }
  const std::filesystem::path home = variable_in(sources.environment, "HOME");
  Result<Config> config = fail(Cause::not_found, "there is no kubeconfig, and HOME is not set");
  const bool is_pod = in_pod(sources.environment);
  if (is_pod) config = from_service_account(sources);
  if (config || config.error().cause != Cause::not_found || home.empty()) return config;
  auto own = from_files({home / ".kube" / "config"}, sources);
  return is_pod && !own && own.error().cause == Cause::not_found ? config : own;
}

}  // namespace

bool in_pod(const Environment& environment) {
  return !variable_in(environment, "KUBERNETES_SERVICE_HOST").empty() &&
         !variable_in(environment, "KUBERNETES_SERVICE_PORT").empty();
}

Result<Config> load_config(const ConfigSources& sources) {
  auto config = from_first_source(sources);
  if (!config) return config;
  if (config->ns.empty() && in_pod(sources.environment)) {
    config->ns = trim(read_file(sources.service_account / "namespace").value_or(""));
  }
  if (config->ns.empty()) config->ns = "default";
  if (!config->proxy) {
    auto proxy = net::proxy_from_environment(config->server, sources.environment);
    if (!proxy) return Failure(proxy.error());
    config->proxy = std::move(*proxy);
  }
  return config;
}

}  // namespace drover::kube
