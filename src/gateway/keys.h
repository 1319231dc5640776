#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace drover::gateway {

// What the holder of an API key may use.
struct Grant {
  std::string name;                                              // For logs.
  std::optional<std::set<std::string, std::less<>>> namespaces;  // All, if unset.
  std::optional<std::int32_t> max_priority;

  bool allows(std::string_view ns) const { return !namespaces || namespaces->contains(ns); }
  bool operator==(const Grant&) const = default;
};

// An immutable set of API keys. It keeps only their hashes, so the time that a look-up takes says
// nothing about a key.
class KeyRing {
 public:
  // Each entry is a name, and either keys (one a line) or YAML with `key`, `namespaces` and
  // `maxPriority`. An
  // entry with a mistake admits nobody, and is named in `problems`; the others still work.
  static KeyRing parse(const std::map<std::string, std::string>& entries,
                       std::vector<std::string>& problems);

  const Grant* find(std::string_view key) const;
  std::size_t size() const { return grants_.size(); }

 private:
  using Digest = std::array<unsigned char, 32>;
  static Digest digest_of(std::string_view key);

  std::map<Digest, Grant> grants_;
};

}  // namespace drover::gateway
