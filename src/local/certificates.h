#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

// Keys (P-256) and certificates in PEM form. Certificates never expire and are valid from 1970, so
// that neither the years nor a wrong clock can lock a user out of their own folder.
namespace drover::local {

struct KeyPair {
  std::string certificate;
  std::string key;
};

Result<std::string> generate_key();

// The same name and key give an authority that accepts all that the previous one signed.
Result<KeyPair> make_authority(std::string_view name, std::string key);

struct Identity {
  enum class Role : std::uint8_t { client, loopback_server };

  Role role = Role::client;
  std::string name;
  std::string group;  // May be empty.
};

// A new key, and its certificate.
Result<KeyPair> issue_certificate(const KeyPair& authority, const Identity& identity);

}  // namespace drover::local
