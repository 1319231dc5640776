#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/load.h"
#include "engine/models.h"
#include "net/client.h"

namespace drover::engine {

// Asks an engine about itself. Each call takes at most 2 s and reads at most 4 MiB.
class Client {
 public:
  // `api_key` may be empty.
  Client(net::Origin origin, const std::string& api_key);

  Task<Result<std::vector<Model>>> models();
  Task<Result<Load>> load();

  // An engine without a health route counts as healthy.
  Task<Result<>> health();

 private:
  Task<Result<std::string>> get(std::string path);

  net::HttpClient http_;
  net::Headers headers_;
};

}  // namespace drover::engine
