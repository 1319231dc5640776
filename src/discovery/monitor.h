#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/async.h"
#include "base/backoff.h"
#include "engine/client.h"
#include "routing/balancer.h"

namespace drover::discovery {

// Keeps one endpoint's models and load up to date, and probes it back to health after an ejection.
class Monitor {
 public:
  using Models = std::shared_ptr<const std::vector<engine::Model>>;

  struct Options {
    std::string engine_key;  // For engines that guard /v1/models.
    engine::Scraping scraping;
  };

  // `changed` is called after the first attempt to list the models, and whenever they differ. An
  // `early` endpoint is asked for them only once it is healthy, and none before `first_call`.
  Monitor(std::shared_ptr<routing::Endpoint> endpoint, const engine::Labels& pod_labels,
          routing::Balancer& balancer, const Options& options, std::function<void()> changed,
          bool early = false, Instant first_call = {});

  const std::shared_ptr<routing::Endpoint>& endpoint() const { return endpoint_; }
  // Null until it has answered; then its last word.
  const Models& models() const { return models_; }
  bool was_asked() const { return was_asked_; }
  bool is_early() const { return early_; }
  void trust();  // Its pod has become Ready.

  // `crowd` counts all monitors, and outlives this one. Without it, the monitor never dozes.
  void doze_among(const std::size_t& crowd) { crowd_ = &crowd; }
  void rouse();  // Its pool has had a request.

  // Drops those models, until it lists them again.
  void forget(const std::function<bool(const engine::Model&)>& is_gone);

  engine::Labels labels;  // Its pod's latest.

 private:
  Task<> run();
  Task<> await_health();
  Task<Result<>> list_models();
  void adopt(std::vector<engine::Model> models);
  bool may_doze() const;
  Task<> doze();
  bool scrape_is_due();
  Task<> scrape();
  Task<> recover();

  std::shared_ptr<routing::Endpoint> endpoint_;
  routing::Balancer* balancer_;
  engine::Client client_;
  std::function<void()> changed_;
  Duration busy_period_;
  Models models_;
  bool early_;
  bool was_asked_ = false;
  bool others_busy_ = false;
  bool listing_fails_ = false;
  bool was_silent_ = false;  // The last call timed out.
  Instant next_listing_;
  Instant next_scrape_;  // At the earliest.
  Instant last_scrape_;
  Instant last_reinstated_;
  Instant awake_until_;
  const std::size_t* crowd_ = nullptr;
  std::uint64_t picks_seen_ = 0;
  Backoff first_listing_{25ms, 1s};
  Backoff scrape_retry_{1s, 30s};
  Backoff ejection_{250ms, 30s};
  Event trusted_;
  Event roused_;
  TaskGroup task_;
};

}  // namespace drover::discovery
