#pragma once

#include <memory>
#include <optional>

#include "local/container_log.h"
#include "local/pod_status.h"
#include "local/sandbox.h"

namespace drover::local {

// One container of a pod, across its restarts. It notifies the sandbox of every change.
class ContainerRunner {
 public:
  ContainerRunner(Sandbox& sandbox, Container spec, Role role);

  // Runs it for as long as the restart policy says.
  void start();

  // Ends it gracefully, and for good.
  void stop();

  Role role() const { return role_; }
  const ContainerStatus& status() const { return status_; }
  bool is_active() const { return active_; }

  // The current run's log, or that of the last run which ended.
  Result<LogSource> log(bool previous) const;

 private:
  Task<> keep_running();
  Task<> prepare(std::optional<Launch>& launch);
  Task<Result<Launch>> try_prepare();
  Task<> run_once(Launch launch);
  void wait_because(std::string reason, std::string message);
  Placement placement() const;
  Path log_path(std::int32_t run) const;

  Sandbox* sandbox_;
  Container spec_;
  Role role_;
  ContainerStatus status_;
  bool active_ = false;
  bool stopping_ = false;
  std::weak_ptr<const void> current_run_;
  TaskGroup task_;
};

}  // namespace drover::local
