#pragma once

#include <functional>
#include <span>
#include <string>

#include "api/playground.h"
#include "kube/client.h"

// Follows a Playground until it serves.
namespace drover::serve {

using Say = std::function<void(std::string_view line)>;

struct Standing {
  bool serves = false;
  std::string state;    // For the user, who is told when it changes.
  std::string failure;  // What waiting will not mend, if anything.
  std::string loading;  // A pod whose loader has a log.
};

// Only pods of that revision count, since the conditions may still be about older ones.
Standing standing_of(const api::Playground& playground, std::span<const boost::json::value> pods,
                     std::string_view revision);

struct Followed {
  kube::Client* client = nullptr;
  kube::Transport* transport = nullptr;  // For logs, which are not JSON.
  kube::Key playground;
  std::string revision;
  Instant deadline;
  Say say;
};

// Gives the number of replicas, once all serve.
Task<Result<int>> follow(Followed followed);

}  // namespace drover::serve
