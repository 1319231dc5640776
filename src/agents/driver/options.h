#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/clock.h"

namespace drover::driver {

struct GitSource {
  std::string url;  // Empty for none.
  std::string branch;
  std::string commit;
  std::string path;
};

// How long one request waits for the model's server.
struct Patience {
  Duration first_contact = 30s;  // While the server has never answered.
  Duration outage = 1h;          // While it is unreachable, or answers 502, 503 or 504.
  Duration full = 24h;           // While it answers 429.
};

struct Options {
  std::filesystem::path output_path;
  std::string run;  // The folder of this run, in `output_path`.
  std::filesystem::path cache_path;
  std::string cache_key;
  Duration cache_wait = 1min;  // For another pod to let go of the cache.
  std::filesystem::path tasks_path;
  std::filesystem::path datasets;
  std::filesystem::path termination_log;
  bool download_assets = false;
  bool upload_results = false;
  bool detect_device = false;
  bool allow_online = false;
  bool allow_code = false;
  GitSource git;
  std::vector<std::string> task_names;
  std::vector<std::string> recipes;
  std::vector<std::string> artifacts;  // TYPE|NAME|VALUE
  Patience patience;
  std::vector<std::string> command;
};

}  // namespace drover::driver
