#include "net/certificates.h"

#include <memory>
#include <span>

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "net/tls.h"

namespace drover::net {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using PrivateKey = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

struct Extension {
  int id;
  const char* value;
};

constexpr Extension authority_extensions[] = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                              {NID_key_usage, "critical,keyCertSign"},
                                              {NID_subject_key_identifier, "hash"}};
constexpr Extension client_extensions[] = {{NID_basic_constraints, "critical,CA:FALSE"},
                                           {NID_key_usage, "critical,digitalSignature"},
                                           {NID_authority_key_identifier, "keyid"},
                                           {NID_ext_key_usage, "clientAuth"}};
constexpr Extension server_extensions[] = {{NID_basic_constraints, "critical,CA:FALSE"},
                                           {NID_key_usage, "critical,digitalSignature"},
                                           {NID_authority_key_identifier, "keyid"},
                                           {NID_ext_key_usage, "serverAuth"},
                                           {NID_subject_alt_name, "IP:127.0.0.1,DNS:localhost"}};
constexpr Extension nameless_extensions[] = {{NID_basic_constraints, "critical,CA:FALSE"},
                                             {NID_ext_key_usage, "serverAuth"}};

Bio pem_source(const std::string& pem) {
  return {BIO_new_mem_buf(pem.c_str(), static_cast<int>(pem.size())), BIO_free};
}

std::string text_of(const Bio& sink) {
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(sink.get(), &bytes);
  return {bytes, static_cast<std::size_t>(size)};
}

PrivateKey read_key(const std::string& pem) {
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  return {PEM_read_bio_PrivateKey(pem_source(pem).get(), nullptr, no_passphrase, nullptr),
          EVP_PKEY_free};
}

bool add_name_part(X509& certificate, const char* field, std::string_view text) {
  return text.empty() ||
         X509_NAME_add_entry_by_txt(X509_get_subject_name(&certificate), field, MBSTRING_UTF8,
                                    reinterpret_cast<const unsigned char*>(text.data()),
                                    static_cast<int>(text.size()), -1, 0) == 1;
}

bool describe_subject(X509& certificate, const Identity& identity, EVP_PKEY* key) {
  std::uint64_t serial = 0;
  ASN1_TIME* end = X509_getm_notAfter(&certificate);
  return key != nullptr && X509_set_version(&certificate, X509_VERSION_3) == 1 &&
         RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial) == 1 &&
         ASN1_INTEGER_set_uint64(X509_get_serialNumber(&certificate), serial | 1U) == 1 &&
         ASN1_TIME_set_string_X509(X509_getm_notBefore(&certificate), "19700101000000Z") == 1 &&
         // RFC 5280's date for "no expiry".
         (identity.days == 0 ? ASN1_TIME_set_string_X509(end, "99991231235959Z") == 1
                             : X509_time_adj_ex(end, identity.days, 0, nullptr) != nullptr) &&
         add_name_part(certificate, "O", identity.group) &&
         add_name_part(certificate, "CN", identity.name) && X509_set_pubkey(&certificate, key) == 1;
}

bool sign(X509& certificate, X509& issuer, EVP_PKEY* key, std::span<const Extension> extensions) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, &issuer, &certificate, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> extension(
        X509V3_EXT_nconf_nid(nullptr, &context, id, value), X509_EXTENSION_free);
    if (!extension || X509_add_ext(&certificate, extension.get(), -1) != 1) return false;
  }
  return key != nullptr &&
         X509_set_issuer_name(&certificate, X509_get_subject_name(&issuer)) == 1 &&
         X509_sign(&certificate, key, EVP_sha256()) > 0;
}

// `issuer` is null for a certificate that signs itself.
Result<KeyPair> certify(const Identity& identity, std::string key, X509* issuer,
                        const std::string& issuer_key, std::span<const Extension> extensions) {
  const Certificate made(X509_new(), X509_free);
  const Bio sink(BIO_new(BIO_s_mem()), BIO_free);
  if (!made || !sink || !describe_subject(*made, identity, read_key(key).get()) ||
      !sign(*made, issuer != nullptr ? *issuer : *made, read_key(issuer_key).get(), extensions) ||
      PEM_write_bio_X509(sink.get(), made.get()) != 1) {
    return fail("cannot make a certificate for {}: {}", identity.name, take_tls_error());
  }
  return KeyPair{.certificate = text_of(sink), .key = std::move(key)};
}

// OpenSSL's configuration file lies in the environment that it was built in.
void start_openssl() { OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr); }

}  // namespace

Result<std::string> generate_key(KeyKind kind) {
  start_openssl();
  const PrivateKey key(kind == KeyKind::rsa
                           ? EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", std::size_t{3072})
                           : EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"),
                       EVP_PKEY_free);
  const Bio sink(BIO_new(BIO_s_mem()), BIO_free);
  // The traditional form, because the API server finds a public key in no other.
  if (!key || !sink ||
      PEM_write_bio_PrivateKey_traditional(sink.get(), key.get(), nullptr, nullptr, 0, nullptr,
                                           nullptr) != 1) {
    return fail("cannot generate a key: {}", take_tls_error());
  }
  return text_of(sink);
}

Result<KeyPair> make_authority(std::string_view name, std::string key) {
  start_openssl();
  const std::string own_key = key;
  return certify({.name = std::string(name)}, std::move(key), nullptr, own_key,
                 authority_extensions);
}

Result<KeyPair> make_self_signed(KeyKind kind) {
  const auto key = generate_key(kind);
  if (!key) return Failure(key.error());
  return certify({.group = "Drover", .days = 3653}, *key, nullptr, *key, nameless_extensions);
}

Result<KeyPair> issue_certificate(const KeyPair& authority, const Identity& identity) {
  auto key = generate_key();
  if (!key) return Failure(key.error());
  const Certificate issuer(
      PEM_read_bio_X509(pem_source(authority.certificate).get(), nullptr, nullptr, nullptr),
      X509_free);
  if (!issuer) return fail("the authority is not a certificate: {}", take_tls_error());
  return certify(identity, std::move(*key), issuer.get(), authority.key,
                 identity.role == Identity::Role::client
                     ? std::span<const Extension>(client_extensions)
                     : std::span<const Extension>(server_extensions));
}

}  // namespace drover::net
