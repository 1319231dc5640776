#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

// Keys and certificates in PEM form. Certificates are valid from 1970 and by default never expire,
// so that neither the years nor a wrong clock can lock a user out of their own folder.
namespace drover::net {

struct KeyPair {
  std::string certificate;
  std::string key;
};

enum class KeyKind : std::uint8_t { p256, rsa };

Result<std::string> generate_key(KeyKind kind = KeyKind::p256);

// For a server that nobody verifies: it names no host, and lasts ten years.
Result<KeyPair> make_self_signed(KeyKind kind);

// The same name and key give an authority that accepts all that the previous one signed.
Result<KeyPair> make_authority(std::string_view name, std::string key);

struct Identity {
  enum class Role : std::uint8_t { client, loopback_server };

  Role role = Role::client;
  std::string name;
  std::string group;  // May be empty.
  int days = 0;       // Until it expires; 0 for never.
};

// A new key, and its certificate.
Result<KeyPair> issue_certificate(const KeyPair& authority, const Identity& identity);

}  // namespace drover::net
