#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "adapters/metrics.h"
#include "adapters/observed.h"
#include "adapters/secrets.h"
#include "discovery/replica_drains.h"
#include "discovery/replica_roster.h"
#include "engine/doze.h"

namespace drover::adapters {

class Host;

inline constexpr std::string_view drain_token_start = "lora-";

inline bool is_our_drain(const discovery::Drain& drain) {
  return drain.token.starts_with(drain_token_start) && drain.models.size() == 1;
}

// What all hosts share. It outlives them.
struct HostContext {
  kube::Client& client;
  discovery::ReplicaRoster& routers;
  AdapterMetrics& metrics;
  Secrets secrets{client};
  Random random = fresh_random();
  Event routers_changed;
  std::uint64_t router_changes = 0;
  std::size_t hosts = 0;
  engine::Turnstile turnstile;

  // Something has changed for one adapter; for all that could use a host; or a slot is free.
  std::function<void(const kube::Key& adapter)> wake_adapter;
  std::function<void(const Host&)> wake_users;
  std::function<void()> wake_waiters;
  // A name may have come into a host's state.
  std::function<void(const Host&, std::string_view name)> note_name;
  // The ModelAdapter whose present weights have that name in engines, or null.
  std::function<std::shared_ptr<const api::ModelAdapter>(const kube::Key& name)> served_as;
};

// All that a load needs, so that it depends on no object that may change meanwhile.
struct LoadJob {
  Weights weights;
  std::string edition;
  std::string api_key;
  std::string secret;
  kube::Labels config;
  Duration timeout{};
  Instant asked = now();
  std::size_t slots = 0;  // It starts once the engine lists fewer, or nothing is left to leave.
};

// One pod's engine. Every call to it runs here, in the background, so an engine that hangs holds up
// nobody else. Its methods only record what is asked, which the next plan sees at once.
class Host {
 public:
  // It takes over the removals that the pod's annotations tell of.
  Host(HostContext& context, const api::Pod& pod, PodTraits traits);
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  const HostState& state() const { return state_; }
  const kube::Ref& pod() const { return pod_; }

  // For the same pod, at the same addresses.
  void update(const api::Pod& pod, PodTraits traits);

  void offer_key(std::string_view api_key);  // To try on /v1/models.
  void want_measure();
  void rouse();  // One of its adapters has requests.

  void load(LoadJob job);
  void remove(const std::string& name);  // Drains, then unloads. It cancels a load.
  void forget(std::string_view adapter);
  void note_names() const;  // Tells the context every name in its state.

  // Takes our mark off the pod. After that, and with nothing under way, the host can go.
  void unmark();
  void mend_mark();  // Writes it again if the last attempt failed.

  // Those that an earlier leader's write brought after this host was made. Says if there were any.
  bool lift_stray_drains(const api::Pod& pod);

 private:
  // host.cpp
  Task<> watch();
  Duration listing_period() const;
  bool may_doze() const;
  void note_listing(engine::Inventory inventory);
  void note_silence(const engine::LoraError& error);
  void list_soon();
  Task<> relist();  // Until a listing that began after the call succeeds, or it is silent.
  Task<> measure();
  void wake(std::string_view name) const;
  const std::string& api_key() const { return keys_.front(); }
  engine::Family family() const;
  Task<kube::ApiResult<>> annotate(std::string key, boost::json::value value);
  static bool is_worth_retrying(const kube::ApiResult<>& written);

  // host_loads.cpp
  void start_loads();
  void abandon(const LoadJob& job);
  Task<> set_mark(bool marked);
  Task<> run_load(LoadJob job);
  Task<> attempt_load(const LoadJob& job, bool& in_doubt);
  Task<engine::LoraResult<std::uint32_t>> send_load(const LoadJob& job, kube::Labels credentials);
  Task<> until_leaving(std::string name);
  void set_back(const LoadJob& job, const engine::LoraError& error);

  // host_removals.cpp
  Task<> run_removal(std::string name);
  Task<> lift(discovery::Drain drain);
  Task<bool> annotate_until_done(std::string key, boost::json::value value);
  Task<> wait_for_lull(std::string name);
  Task<> wait_for_routers(std::string name);
  Task<> unload_until_gone(std::string name);
  Task<> clear_files(std::string name);
  bool is_advertised(const std::string& name) const;

  HostContext* context_;
  kube::Ref pod_;
  HostState state_;
  engine::LoraClient engine_;
  engine::LoraClient sidecar_;
  std::vector<std::string> keys_{""};  // The one in use comes first.

  std::uint64_t listings_begun_ = 0;
  std::uint64_t listings_ended_ = 0;
  std::uint64_t listings_wanted_ = 0;
  int failed_listings_ = 0;
  bool was_down_ = false;
  Instant measure_until_;
  Instant awake_until_;

  std::list<LoadJob> queued_;
  std::size_t active_loads_ = 0;
  std::size_t active_unloads_ = 0;
  std::size_t active_patches_ = 0;
  bool marking_ = false;
  bool mark_in_doubt_ = false;

  Event listing_wanted_;
  Event patch_ended_;
  Event changed_;  // After a listing, a load or an unload, and when a name begins to leave.
  TaskGroup measuring_;
  TaskGroup tasks_;
};

}  // namespace drover::adapters
