#pragma once

#include <string>
#include <string_view>

#include "discovery/directory.h"
#include "kube/client.h"

namespace drover::discovery {

// Kubernetes allows an object 256 KiB of annotations.
inline constexpr std::size_t largest_stored_claims = 240U << 10U;

// The stored form: a JSON object from each bare name to "namespace/pool". Reading skips what it
// does not understand.
std::string format_claims(const routing::NameClaims& claims);
routing::NameClaims parse_claims(std::string_view text);

// Keeps who holds each bare name in an annotation of one Lease, so that all replicas agree and a
// restart moves no name. A router that may not use the Lease remembers for itself, and says so.
class ClaimStore {
 public:
  ClaimStore(kube::Client& client, std::string ns, Directory& directory)
      : client_(&client), lease_{std::move(ns), "drover-model-names"}, directory_(&directory) {}

  // Returns once the stored claims are in the directory, or are known to be out of our reach.
  Task<> load();

  // Then writes our changes and reads others', until cancelled.
  Task<> follow();

 private:
  Task<kube::ApiResult<>> exchange(bool write);
  void note(const kube::ApiResult<>& outcome);

  kube::Client* client_;
  kube::Key lease_;
  Directory* directory_;
  bool failing_ = false;
};

}  // namespace drover::discovery
