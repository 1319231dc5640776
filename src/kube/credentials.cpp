#include "kube/credentials.h"

#include <unistd.h>

#include <boost/json/serialize.hpp>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "kube/codec.h"
#include "kube/json_text.h"

namespace drover::kube {
namespace {

// `current` changes only on success. A file is empty for a moment while it is rewritten.
Result<> reread(const Credential& source, std::string& current) {
  if (source.file.empty()) return {};
  const auto text = read_file(source.file);
  if (!text) return Failure(text.error());
  const std::string_view content = trim(without_bom(*text));
  if (content.empty()) return fail(Cause::malformed, "{} is empty", source.file.string());
  current = content;
  return {};
}

// Without its user and password.
std::string url_text(const net::Url& url) {
  const bool usual_port = url.scheme == "https" && url.address.port == 443;
  const std::string address = url.address.text();
  return fmt::format("{}://{}{}", url.scheme,
                     usual_port ? address.substr(0, address.rfind(':')) : address, url.path);
}

}  // namespace

Result<> Credentials::load() {
  identity_ = {config_.authority.content, config_.certificate.content, config_.key.content,
               std::string(trim(config_.token.content))};
  return read_files();
}

Result<> Credentials::read_files() {
  reread_at_ = now() + reread_period;
  const Result<> token = reread(config_.token, identity_.token);
  for (const Result<>& each : {reread(config_.authority, identity_.authority_pem),
                               reread(config_.certificate, identity_.certificate_pem),
                               reread(config_.key, identity_.key_pem)}) {
    if (!each) return each;
  }
  return config_.token.content.empty() ? token : Result<>();
}

Task<Result<>> Credentials::refresh() {
  if (now() >= reread_at_) {
    if (const auto read = read_files(); !read) {
      log::warn("keeping the last good Kubernetes credentials", {{"error", read.error().message}});
    }
  }
  if (!config_.exec || now() < plugin_expiry_) co_return {};
  if (plugin_run_.empty()) plugin_run_.spawn(run_plugin());
  co_await plugin_run_.join();
  co_return plugin_outcome_;
}

void Credentials::reject(const Identity& used) {
  if (used.token != identity_.token || used.certificate_pem != identity_.certificate_pem) return;
  reread_at_ = plugin_expiry_ = now();
}

std::string Credentials::plugin_request() const {
  json::object spec;
  spec["interactive"] = false;
  if (config_.exec->wants_cluster_info) {
    json::object& cluster = spec["cluster"].emplace_object();
    cluster["server"] = url_text(config_.server);
    if (!config_.tls_server_name.empty()) cluster["tls-server-name"] = config_.tls_server_name;
    if (config_.skip_verification) cluster["insecure-skip-tls-verify"] = true;
    if (!identity_.authority_pem.empty()) {
      cluster["certificate-authority-data"] = base64_encode(identity_.authority_pem);
    }
    if (config_.proxy) cluster["proxy-url"] = url_text(*config_.proxy);
    cluster["config"] = config_.exec->cluster_config;
  }
  return json::serialize(json::object{
      {"apiVersion", config_.exec->api_version}, {"kind", "ExecCredential"}, {"spec", spec}});
}

Task<> Credentials::run_plugin() {
  const ExecPlugin& plugin = *config_.exec;
  Command command{.argv = plugin.argv, .environment = plugin.environment, .errors = STDERR_FILENO};
  command.environment["KUBERNETES_EXEC_INFO"] = plugin_request();
  const auto run = co_await capture(std::move(command), plugin_timeout);
  plugin_outcome_ = run ? accept_plugin_output(*run) : Failure(run.error());
  if (plugin_outcome_) co_return;
  Error error = plugin_outcome_.error();
  if (error.cause == Cause::not_found && !plugin.install_hint.empty()) {
    error.message += fmt::format("\n{}", trim(plugin.install_hint));
  }
  plugin_outcome_ = fail("the credential plugin {}: {}", plugin.argv.front(), error.message);
}

Result<> Credentials::accept_plugin_output(const Captured& run) {
  if (run.status.code != 0) return fail("exited with status {}", run.status.code);
  const auto reply = parse_json(without_bom(run.output));
  if (!reply) return wrap(reply.error(), "its output");
  if (string_at(*reply, "/kind") != "ExecCredential" ||
      string_at(*reply, "/apiVersion") != config_.exec->api_version) {
    return fail("it must print an ExecCredential of {}", config_.exec->api_version);
  }
  const std::string_view token = string_at(*reply, "/status/token");
  const std::string_view certificate = string_at(*reply, "/status/clientCertificateData");
  const std::string_view key = string_at(*reply, "/status/clientKeyData");
  if (certificate.empty() != key.empty() || (token.empty() && key.empty())) {
    return fail("it must print a token, or a certificate with its key");
  }
  Instant expiry = never;
  if (const auto text = string_at(*reply, "/status/expirationTimestamp"); !text.empty()) {
    const auto time = parse_timestamp(text);
    if (!time) return fail("its expirationTimestamp is not an RFC 3339 time");
    // At least a second, so that a skewed clock does not run the plugin for every request.
    expiry = now() + std::max<Duration>(*time - wall_now(), 1s);
  }
  identity_.token = token;
  identity_.certificate_pem = certificate;
  identity_.key_pem = key;
  plugin_expiry_ = expiry;
  return {};
}

}  // namespace drover::kube
