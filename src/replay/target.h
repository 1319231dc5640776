#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "net/client.h"
#include "replay/outcome.h"

namespace drover::replay {

struct TargetOptions {
  std::string api_key;
  std::string authority_pem;  // Empty to trust the system's authorities.
  net::Headers headers;
  Duration timeout = 10min;  // For one request, to the end of its answer.
};

// One OpenAI server.
class Target {
 public:
  // `url` is a base URL as OpenAI's clients take it. The scheme and a path of /v1 may be left out.
  static Result<Target> at(std::string_view url, const TargetOptions& options);

  // The first that it lists.
  Task<Result<std::string>> find_model();

  // Sends a request that was due at `due`, and keeps `outcome` up to date as its answer streams.
  Task<> ask(std::string_view route, std::string body, Instant due, Outcome& outcome);

 private:
  Target(net::Origin origin, const net::Url& url, const TargetOptions& options);

  Task<Result<net::Reply>> post(std::string_view route, std::string body, Instant deadline);
  Task<std::optional<Problem>> follow(net::Reply reply, Instant due, Instant deadline,
                                      Outcome& outcome);
  Problem problem(std::string kind, std::string_view message) const;
  Problem problem(const Error& error) const;

  net::HttpClient client_;
  TargetOptions options_;
  std::string base_path_;
  std::string query_;  // With its question mark.
};

}  // namespace drover::replay
