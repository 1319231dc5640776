#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/load.h"
#include "engine/models.h"
#include "engine/scraping.h"
#include "net/client.h"

namespace drover::engine {

// Asks an engine about itself. Each call takes at most 2 s and reads at most 4 MiB.
class Client {
 public:
  // `api_key` may be empty. `labels` are the pod's, and say which engine it runs.
  Client(net::Origin origin, const std::string& api_key, const Scraping& scraping = {},
         const Labels& labels = {});

  Task<Result<std::vector<Model>>> models();
  Task<Result<Load>> load();

  // An engine without a health route counts as healthy.
  Task<Result<>> health();

  // Closes its kept connections. No call may be running.
  void hang_up();

 private:
  Task<Result<std::string>> get(net::HttpClient& http, std::string path);

  net::HttpClient http_;
  std::unique_ptr<net::HttpClient> metrics_http_;  // If the page has a port or scheme of its own.
  net::Headers headers_;
  std::string metrics_path_;
  std::shared_ptr<const Dialect> dialect_;
  std::uint64_t cache_tokens_;
};

}  // namespace drover::engine
