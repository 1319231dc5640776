#include "net/tls.h"

#include <algorithm>
#include <array>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include "base/async.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "net/certificates.h"

namespace drover::net {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

Bio read_from(std::string_view pem) {
  pem = without_bom(pem);
  return {BIO_new_mem_buf(pem.empty() ? "" : pem.data(), static_cast<int>(pem.size())), BIO_free};
}

// Without this OpenSSL would ask for a passphrase on the terminal.
int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

std::vector<Certificate> certificates_in(std::string_view pem) {
  const Bio source = read_from(pem);
  std::vector<Certificate> found;
  while (X509* next = PEM_read_bio_X509(source.get(), nullptr, no_passphrase, nullptr)) {
    found.emplace_back(next, X509_free);
  }
  ERR_clear_error();
  return found;
}

Result<> trust(SSL_CTX* context, std::string_view pem) {
  const auto authorities = certificates_in(pem);
  if (authorities.empty()) return fail("the certificate authority holds no PEM certificate");
  for (const Certificate& authority : authorities) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get());
  }
  // As Go does, trust a listed certificate even when it is not a root.
  X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
  return {};
}

// OpenSSL's own default is a path inside the environment that it was built in.
Result<> trust_system(SSL_CTX* context) {
  static constexpr std::array bundles{"/etc/ssl/certs/ca-certificates.crt",
                                      "/etc/pki/tls/certs/ca-bundle.crt",
                                      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                      "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
  if (const auto chosen = environment_variable("SSL_CERT_FILE")) {
    const auto pem = read_file(*chosen);
    return pem ? trust(context, *pem) : wrap(pem.error(), "SSL_CERT_FILE");
  }
  for (const char* bundle : bundles) {
    if (const auto pem = read_file(bundle)) return trust(context, *pem);
  }
  return fail(
      "found no system certificate authorities: install ca-certificates or set SSL_CERT_FILE");
}

Result<> present(SSL_CTX* context, std::string_view certificate_pem, std::string_view key_pem) {
  const auto chain = certificates_in(certificate_pem);
  if (chain.empty()) return fail("the certificate is not in PEM form");
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(read_from(key_pem).get(), nullptr, no_passphrase, nullptr),
      EVP_PKEY_free);
  if (!key) return fail("the key is not an unencrypted PEM private key: {}", take_tls_error());
  if (SSL_CTX_use_certificate(context, chain.front().get()) != 1) {
    return fail("the certificate cannot be used: {}", take_tls_error());
  }
  if (SSL_CTX_use_PrivateKey(context, key.get()) != 1 || SSL_CTX_check_private_key(context) != 1) {
    return fail("the key does not belong to the certificate: {}", take_tls_error());
  }
  for (const Certificate& issuer : std::span(chain).subspan(1)) {
    SSL_CTX_add1_chain_cert(context, issuer.get());
  }
  return {};
}

int choose_http2(SSL* /*connection*/, const unsigned char** chosen, unsigned char* size,
                 const unsigned char* offered, unsigned int offered_size, void* /*data*/) {
  static constexpr std::array<unsigned char, 3> ours{2, 'h', '2'};
  unsigned char* found = nullptr;
  if (SSL_select_next_proto(&found, size, ours.data(), ours.size(), offered, offered_size) !=
      OPENSSL_NPN_NEGOTIATED) {
    return SSL_TLSEXT_ERR_ALERT_FATAL;
  }
  *chosen = found;
  return SSL_TLSEXT_ERR_OK;
}

// As in Go, the suites of TLS 1.3 may be named and cannot be turned off.
Result<> choose_ciphers(SSL_CTX* context, const std::vector<std::string>& suites) {
  std::string list;
  for (std::string suite : suites) {
    if (suite.ends_with("_POLY1305")) suite += "_SHA256";  // Go's older spelling.
    const std::string_view name = OPENSSL_cipher_name(suite.c_str());
    if (name == "(NONE)") return fail("{:?} is not a TLS cipher suite", suite);
    if (name != suite) list.append(name).append(":");
  }
  if (list.empty()) list = "ECDHE+AESGCM:ECDHE+CHACHA20";
  if (SSL_CTX_set_cipher_list(context, list.c_str()) == 1) return {};
  return fail("none of the TLS cipher suites can be used: {}", take_tls_error());
}

Result<> configure(SSL_CTX* context, const TlsServerOptions& options) {
  // Older versions are known so that manifests that name them start. HTTP/2 forbids their use.
  static constexpr std::array<std::string_view, 4> up_to_1_2{"", "VersionTLS10", "VersionTLS11",
                                                             "VersionTLS12"};
  if (options.min_version == "VersionTLS13") {
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  } else if (!std::ranges::contains(up_to_1_2, options.min_version)) {
    return fail("{:?} is not a TLS version: use VersionTLS12 or VersionTLS13", options.min_version);
  }
  if (options.http2) SSL_CTX_set_alpn_select_cb(context, choose_http2, nullptr);
  return choose_ciphers(context, options.cipher_suites);
}

SSL_CTX* new_context(bool server) {
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);  // Again a path in the build environment.
  return SSL_CTX_new(server ? TLS_server_method() : TLS_client_method());
}

}  // namespace

std::string take_tls_error() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown TLS error";
}

TlsContext::TlsContext(bool server) : context_(new_context(server), SSL_CTX_free) {
  ensure(context_ != nullptr, "OpenSSL did not start");
  SSL_CTX_set_min_proto_version(native(), TLS1_2_VERSION);
  // HTTP's own framing shows a truncated message, and many peers never send close_notify.
  SSL_CTX_set_options(native(), SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(native(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE |
                                 SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_read_ahead(native(), 1);
  SSL_CTX_set_session_cache_mode(native(), SSL_SESS_CACHE_OFF);
}

Result<std::shared_ptr<const TlsContext>> TlsContext::client(const TlsClientOptions& options) {
  auto made = std::make_shared<const TlsContext>(TlsContext(false));
  Result<> ready;
  if (!options.skip_verification) {
    SSL_CTX_set_verify(made->native(), SSL_VERIFY_PEER, nullptr);
    ready = options.authority_pem.empty() ? trust_system(made->native())
                                          : trust(made->native(), options.authority_pem);
  }
  if (ready && (!options.certificate_pem.empty() || !options.key_pem.empty())) {
    ready = present(made->native(), options.certificate_pem, options.key_pem);
  }
  if (!ready) return Failure(ready.error());
  return made;
}

Result<std::shared_ptr<const TlsContext>> TlsContext::server(std::string_view certificate_pem,
                                                             std::string_view key_pem,
                                                             std::string_view client_authority_pem,
                                                             const TlsServerOptions& options) {
  auto made = std::make_shared<const TlsContext>(TlsContext(true));
  Result<> ready = configure(made->native(), options);
  if (ready) ready = present(made->native(), certificate_pem, key_pem);
  if (ready && !client_authority_pem.empty()) {
    SSL_CTX_set_verify(made->native(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    SSL_CTX_set_options(made->native(), SSL_OP_NO_TICKET);  // Resuming would skip the check.
    ready = trust(made->native(), client_authority_pem);
  }
  if (!ready) return Failure(ready.error());
  return made;
}

Result<std::shared_ptr<const TlsContext>> TlsContext::self_signed(const TlsServerOptions& options) {
  // RSA, which takes a tenth of a second to make, only for those whose suites need it.
  const auto needs_rsa = [](std::string_view suite) { return suite.contains("_RSA_"); };
  const auto pair = make_self_signed(
      std::ranges::any_of(options.cipher_suites, needs_rsa) ? KeyKind::rsa : KeyKind::p256);
  if (!pair) return Failure(pair.error());
  return server(pair->certificate, pair->key, {}, options);
}

Result<bool> ReloadingCertificate::reload() {
  const auto certificate = read_file(certificate_path_);
  if (!certificate) return Failure(certificate.error());
  const auto key = read_file(key_path_);
  if (!key) return Failure(key.error());
  Result<std::string> authority;
  if (!client_authority_path_.empty()) {
    authority = read_file(client_authority_path_);
    if (!authority) return Failure(authority.error());
    if (authority->empty()) return fail("{} is empty", client_authority_path_.native());
  }
  if (current() && *certificate + *key + *authority == loaded_) return false;
  auto context = TlsContext::server(*certificate, *key, *authority, options_);
  if (!context) return wrap(context.error(), certificate_path_.native());
  loaded_ = *certificate + *key + *authority;
  const std::scoped_lock lock(mutex_);
  context_ = std::move(*context);
  return true;
}

Task<> ReloadingCertificate::reload_every(Duration period) {
  std::string last_problem;
  while (true) {
    co_await sleep_for(period);
    const Result<bool> changed = reload();
    if (changed.value_or(false)) log::info("reloaded the TLS certificate");
    const std::string problem = changed ? "" : changed.error().message;
    if (!problem.empty() && problem != last_problem) {
      log::warn("keeping the previous TLS certificate", {{"error", problem}});
    }
    last_problem = problem;
  }
}

std::shared_ptr<const TlsContext> ReloadingCertificate::current() const {
  const std::scoped_lock lock(mutex_);
  return context_;
}

}  // namespace drover::net
