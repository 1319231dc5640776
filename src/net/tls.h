#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/task.h"

struct ssl_ctx_st;

namespace drover::net {

struct TlsClientOptions {
  std::string authority_pem;  // Empty to trust the system's authorities.
  std::string certificate_pem;
  std::string key_pem;
  bool skip_verification = false;
};

struct TlsServerOptions {
  bool http2 = false;                      // Offer h2, and nothing else, by ALPN.
  std::string min_version;                 // As Go spells it: VersionTLS12 or VersionTLS13.
  std::vector<std::string> cipher_suites;  // For TLS 1.2, by the names that Go and IANA use.
};

// Certificates and settings for connections, TLS 1.2 and later. Any thread may use one.
class TlsContext {
 public:
  static Result<std::shared_ptr<const TlsContext>> client(const TlsClientOptions& options);

  // With `client_authority_pem`, clients must show a certificate that it signed.
  static Result<std::shared_ptr<const TlsContext>> server(
      std::string_view certificate_pem, std::string_view key_pem,
      std::string_view client_authority_pem = {}, const TlsServerOptions& options = {});

  // With a new key, and a certificate that names no host and lasts ten years.
  static Result<std::shared_ptr<const TlsContext>> self_signed(const TlsServerOptions& options);

  ssl_ctx_st* native() const { return context_.get(); }

 private:
  explicit TlsContext(bool server);

  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
};

// Why OpenSSL's last call on this thread failed. Clears its error queue.
std::string take_tls_error();

// A server's certificate and key, followed as their files are replaced.
class ReloadingCertificate {
 public:
  ReloadingCertificate(std::filesystem::path certificate, std::filesystem::path key,
                       TlsServerOptions options = {}, std::filesystem::path client_authority = {})
      : certificate_path_(std::move(certificate)),
        key_path_(std::move(key)),
        options_(std::move(options)),
        client_authority_path_(std::move(client_authority)) {}

  // On failure the previous pair stays in use. True if the files had changed.
  Result<bool> reload();
  Task<> reload_every(Duration period);

  // Callable from any thread.
  std::shared_ptr<const TlsContext> current() const;

 private:
  std::filesystem::path certificate_path_;
  std::filesystem::path key_path_;
  TlsServerOptions options_;
  std::filesystem::path client_authority_path_;  // If set, it must have signed each client.
  std::string loaded_;
  mutable std::mutex mutex_;
  std::shared_ptr<const TlsContext> context_;
};

}  // namespace drover::net
