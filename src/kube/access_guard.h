#pragma once

#include <string>

#include "base/text.h"
#include "kube/client.h"
#include "net/server.h"

namespace drover::kube {

// Lets the API server say who may GET a path: the bearer of a token that it knows, whose roles
// allow that non-resource URL. We need to be allowed to create TokenReviews and
// SubjectAccessReviews.
class AccessGuard {
 public:
  AccessGuard(Client& client, std::string path) : client_(&client), path_(std::move(path)) {}

  // Other paths stay open. The guard must outlive the handler.
  net::Handler protect(net::Handler handler);

 private:
  struct Verdict {
    int status;
    Instant expiry;
  };

  Task<> serve(const net::Handler& handler, net::Exchange& exchange);
  Task<int> status_for(std::string token);
  Task<ApiResult<int>> review(const std::string& token);

  Client* client_;
  std::string path_;
  StringMap<Verdict> verdicts_;  // By token.
  int open_reviews_ = 0;
};

}  // namespace drover::kube
