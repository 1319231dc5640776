#include "local/credentials.h"

#include <boost/json.hpp>

#include "base/files.h"
#include "base/text.h"
#include "net/certificates.h"

namespace drover::local {
namespace {

struct Holder {
  std::string_view authority;
  std::string_view file;
  net::Identity identity;
};

std::vector<Holder> certificate_holders() {
  using enum net::Identity::Role;
  return {
      {"api-ca", "kube-apiserver", {loopback_server, "kube-apiserver"}},
      {"api-ca", "admin", {client, "admin", "system:masters"}},
      {"api-ca", "kube-scheduler", {client, "system:kube-scheduler"}},
      // One identity for all its controllers: an account for each would slow every start.
      {"api-ca", "kube-controller-manager", {client, "kube-controller-manager", "system:masters"}},
      {"api-ca", "node-agent", {client, "drover:node-agent"}},
      {"etcd-ca", "etcd", {loopback_server, "etcd"}},
      {"etcd-ca", "etcd-client", {client, "kube-apiserver"}},
      {"node-ca", "node", {loopback_server, "node"}},
      {"node-ca", "node-client", {client, "kube-apiserver"}},
  };
}

Result<> write_pair(const Folder& folder, std::string_view name, const net::KeyPair& pair) {
  return write_file(folder.credential(name).concat(".key"), pair.key).and_then([&] {
    return write_file(folder.credential(name).concat(".crt"), pair.certificate);
  });
}

// An authority on the stored key, or on a new one if that is missing or unusable.
Result<net::KeyPair> renew_authority(const Folder& folder, std::string_view name) {
  const std::string subject = fmt::format("drover-{}", name);
  const auto certify_key = [&](std::string key) {
    return net::make_authority(subject, std::move(key));
  };
  auto pair = read_file(folder.credential(name).concat(".key")).and_then(certify_key);
  if (!pair) pair = net::generate_key().and_then(certify_key);
  if (!pair) return pair;
  return write_pair(folder, name, *pair).transform([&] { return *pair; });
}

Result<> write_holder(const Folder& folder, const Holder& holder, const net::KeyPair& authority,
                      std::uint16_t api_port) {
  const auto pair = net::issue_certificate(authority, holder.identity);
  if (!pair) return Failure(pair.error());
  if (holder.authority != "api-ca" || holder.identity.role != net::Identity::Role::client) {
    return write_pair(folder, holder.file, *pair);
  }
  const std::string kubeconfig =
      kubeconfig_text(api_port, authority.certificate,
                      {{"client-certificate-data", base64_encode(pair->certificate)},
                       {"client-key-data", base64_encode(pair->key)}});
  if (holder.file != "admin") {
    return write_file(folder.credential(holder.file).concat(".kubeconfig"), kubeconfig);
  }
  return write_pair(folder, holder.file, *pair).and_then([&] {
    return write_file(folder.kubeconfig(), kubeconfig);
  });
}

}  // namespace

Result<> write_credentials(const Folder& folder, std::uint16_t api_port) {
  std::map<std::string_view, net::KeyPair> authorities;
  for (const std::string_view name : {"api-ca", "etcd-ca", "node-ca", "tokens"}) {
    auto renewed = renew_authority(folder, name);
    if (!renewed) return Failure(renewed.error());
    authorities.emplace(name, std::move(*renewed));
  }
  for (const Holder& holder : certificate_holders()) {
    auto written = write_holder(folder, holder, authorities.at(holder.authority), api_port);
    if (!written) return written;
  }
  return {};
}

std::string kubeconfig_text(std::uint16_t api_port, std::string_view authority_pem,
                            boost::json::object user, std::string_view ns) {
  const auto only = [](std::string_view key, boost::json::object content) {
    boost::json::array list;
    list.emplace_back(boost::json::object{{"name", "drover"}, {key, std::move(content)}});
    return list;
  };
  const boost::json::object config{
      {"apiVersion", "v1"},
      {"kind", "Config"},
      {"current-context", "drover"},
      {"clusters", only("cluster", {{"server", fmt::format("https://127.0.0.1:{}", api_port)},
                                    {"certificate-authority-data", base64_encode(authority_pem)}})},
      {"users", only("user", std::move(user))},
      {"contexts",
       only("context", {{"cluster", "drover"}, {"user", "drover"}, {"namespace", ns}})}};
  return boost::json::serialize(config) + '\n';
}

Result<net::Origin> secured_origin(const Folder& folder, std::uint16_t port,
                                   std::string_view authority, std::string_view client) {
  const auto trusted = read_file(folder.credential(authority).concat(".crt"));
  const auto certificate = read_file(folder.credential(client).concat(".crt"));
  const auto key = read_file(folder.credential(client).concat(".key"));
  for (const auto* file : {&trusted, &certificate, &key}) {
    if (!*file) return Failure(file->error());
  }
  auto tls = net::TlsContext::client(
      {.authority_pem = *trusted, .certificate_pem = *certificate, .key_pem = *key});
  if (!tls) return Failure(tls.error());
  return net::Origin{.address = {"127.0.0.1", port}, .tls = std::move(*tls)};
}

}  // namespace drover::local
