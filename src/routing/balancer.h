#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "routing/endpoint.h"
#include "routing/prompt.h"
#include "routing/table.h"

namespace drover::routing {

// A request's place on an endpoint. It counts as load there until this is destroyed.
class Assignment {
 public:
  Assignment(Assignment&&) = default;
  Assignment& operator=(Assignment&&) = delete;
  ~Assignment();

  const std::shared_ptr<Endpoint>& endpoint() const { return endpoint_; }
  std::uint32_t cached_tokens() const { return cached_; }

  // The first token has come, so the prompt is no longer part of the endpoint's backlog.
  void prefill_done();

 private:
  friend class Balancer;
  Assignment(std::shared_ptr<Endpoint> endpoint, std::uint32_t cached, std::uint32_t uncached);

  std::shared_ptr<Endpoint> endpoint_;
  std::uint32_t cached_;
  std::uint32_t backlog_;
};

// Chooses endpoints for all workers. Picking and counting happen under one lock, held for about a
// microsecond, so each request of a burst sees those before it.
class Balancer {
 public:
  using Endpoints = std::span<const std::shared_ptr<Endpoint>>;

  // Nothing if every endpoint of the route is among `tried`.
  std::optional<Assignment> pick(const Route& route, const Prompt& prompt, Endpoints tried = {});

  // `ours` is how many of the reported requests came from this router. An empty Load says that
  // nothing is known, and leaves our own counts to decide.
  void report(Endpoint& endpoint, const engine::Load& load, std::uint32_t ours);

  // For an engine that may have restarted.
  void forget_prefixes(Endpoint& endpoint);

  engine::Load reported(const Endpoint& endpoint);

 private:
  // An endpoint as it stood at one moment, since its counts change without the lock.
  struct Candidate {
    const std::shared_ptr<Endpoint>* endpoint;
    bool ejected;
    std::uint32_t requests;
    double congestion;
    std::uint64_t last_pick;  // Among equals, the one picked longest ago wins.
  };

  void gather(const Route& route, Endpoints tried);
  static std::uint32_t requests_at(const Endpoint& endpoint);
  static double congestion(const Endpoint& endpoint);

  std::mutex mutex_;
  std::vector<Candidate> candidates_;
  std::uint64_t picks_ = 0;
};

}  // namespace drover::routing
