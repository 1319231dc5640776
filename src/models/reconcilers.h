#pragma once

#include <map>

#include "models/controller.h"
#include "models/scaling/scaler.h"
#include "models/writer.h"

namespace drover::models {

// The controllers of llmaz's four kinds, for one term of leadership.
class Reconcilers {
 public:
  Reconcilers(Caches& caches, scaling::Scaler& scaler, Controller::Options options);
  Reconcilers(const Reconcilers&) = delete;
  Reconcilers& operator=(const Reconcilers&) = delete;

  Task<> run();  // Until cancelled.

 private:
  using Pass = Task<kube::ApiResult<kube::Next>>;

  // What is remembered of a Service. Losing it costs at most a write that changes nothing.
  struct Memory {
    Writer writer;
    std::map<std::string, WallTime> room_freed;
    std::map<std::string, workload::Objection> failed_starts;
  };

  void wire_playgrounds();
  void wire_services();
  void note_departure(const Pod& pod);
  Task<> follow_leader_worker_set();
  Memory& memory_of(const kube::Key& service);
  std::shared_ptr<const api::InferenceService> as_scaled(const kube::Key& service) const;
  ServiceSeen observe(std::shared_ptr<const api::InferenceService> service);

  Pass reconcile_model(kube::Key key);
  Pass reconcile_runtime(kube::Key key);
  Pass reconcile_playground(kube::Key key);
  Pass reconcile_service(kube::Key key);

  Caches* caches_;
  scaling::Scaler* scaler_;
  Controller::Options options_;
  std::map<kube::Key, Writer> playground_writers_;
  std::map<kube::Key, Memory> service_memories_;
  kube::Index<Pod> pods_by_service_;
  kube::Controller models_;
  kube::Controller runtimes_;
  kube::Controller playgrounds_;
  kube::Controller services_;
  kube::Subscription departures_;
};

}  // namespace drover::models
