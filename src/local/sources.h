#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "kube/client.h"
#include "local/values.h"

namespace drover::local {

// Reads Secrets and ConfigMaps by name. Pods that name the same one share a recent answer.
class SourceReader {
 public:
  explicit SourceReader(kube::Client& client) : client_(&client) {}

  // No answer is older than `max_age`, which is at most a minute.
  Task<Result<SourceData>> read(std::string ns, std::set<SourceName> names, Duration max_age);

 private:
  struct Answer {
    Instant asked;
    std::optional<SourceKeys> keys;
  };

  Task<Result<std::optional<SourceKeys>>> fetch(kube::Key key, SourceName::Kind kind);

  kube::Client* client_;
  std::map<std::pair<std::string, SourceName>, Answer> answers_;
  Instant next_sweep_;
};

}  // namespace drover::local
