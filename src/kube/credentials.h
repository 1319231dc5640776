#pragma once

#include <optional>
#include <string>

#include "base/async.h"
#include "kube/config.h"

namespace drover::kube {

// What proves, at this moment, who the server is and who we are.
struct Identity {
  std::string authority_pem;
  std::string certificate_pem;
  std::string key_pem;
  std::string token;
};

// Keeps an Identity fresh: reads its files again each minute, keeping the last good content, and
// runs the exec plugin when its answer has expired.
class Credentials {
 public:
  static constexpr Duration reread_period = 1min;
  static constexpr Duration plugin_timeout = 1min;

  explicit Credentials(Config config) : config_(std::move(config)) {}

  // Reads the files for the first time, when a failure is an error.
  Result<> load();

  // Callers that come during a run of the plugin share that run, which none of them can cancel.
  Task<Result<>> refresh();

  // After a 401. If `used` has been replaced already, there is nothing to do.
  void reject(const Identity& used);

  const Identity& identity() const { return identity_; }
  const Config& config() const { return config_; }

 private:
  Result<> read_files();
  Task<> run_plugin();
  Result<> accept_plugin_output(const Captured& run);
  std::string plugin_request() const;

  Config config_;
  Identity identity_;
  Instant reread_at_;
  Instant plugin_expiry_;
  Result<> plugin_outcome_;
  TaskGroup plugin_run_;
};

}  // namespace drover::kube
