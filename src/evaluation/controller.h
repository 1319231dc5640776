#pragma once

#include <memory>
#include <string>

#include "base/metrics.h"
#include "evaluation/options.h"
#include "kube/manager.h"
#include "kube/transport.h"

namespace drover::evaluation {

// The `evaluation` component. Its replicas elect a leader among themselves, by a Lease in `ns`.
// Until there is a job, it watches nothing but jobs.
class Controller {
 public:
  Controller(kube::Manager& manager, std::unique_ptr<kube::Transport> api, Metrics& metrics,
             const std::string& ns, Duration lease, Options options);
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  ~Controller();

  // Stops at once, and lets another replica lead without a wait.
  Task<> resign();

 private:
  struct Parts;
  std::shared_ptr<Parts> parts_;
};

}  // namespace drover::evaluation
