#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "engine/load.h"
#include "net/dial.h"
#include "routing/prefix_index.h"

namespace drover::routing {

// One engine's port, and what the router knows of it. It outlives the tables that list it, and
// every thread uses it.
class Endpoint {
 public:
  // This many failures in a row eject it.
  static constexpr std::uint32_t failures_to_eject = 3;

  Endpoint(std::string name, net::Origin origin)
      : name_(std::move(name)), address_(origin.address.text()), origin_(std::move(origin)) {}

  const std::string& name() const { return name_; }  // Its pod as namespace/name, if it has one.
  const std::string& address() const { return address_; }
  const net::Origin& origin() const { return origin_; }

  std::uint32_t in_flight() const { return in_flight_.load(std::memory_order_relaxed); }
  std::uint64_t picks() const { return picks_.load(std::memory_order_relaxed); }

  // An ejected endpoint is picked only when no other is left, until a probe reinstates it.
  bool ejected() const { return ejected_.load(std::memory_order_relaxed); }
  void note_success() { failures_.store(0, std::memory_order_relaxed); }
  void note_failure() {
    if (failures_.fetch_add(1, std::memory_order_relaxed) + 1 >= failures_to_eject) eject();
  }
  void eject() { ejected_.store(true, std::memory_order_relaxed); }
  void reinstate() {
    note_success();
    ejected_.store(false, std::memory_order_relaxed);
  }

 private:
  friend class Balancer;
  friend class Assignment;

  std::string name_;
  std::string address_;
  net::Origin origin_;

  std::atomic<std::uint32_t> in_flight_ = 0;
  std::atomic<std::uint64_t> backlog_ = 0;  // Uncached tokens of requests that have no answer yet.
  std::atomic<std::uint64_t> picks_ = 0;
  std::atomic<std::uint32_t> failures_ = 0;
  std::atomic<bool> ejected_ = false;

  // Guarded by the Balancer's mutex.
  PrefixIndex prefixes_;
  engine::Load reported_;
  std::uint32_t foreign_requests_ = 0;  // Reported, less ours: sent by other routers or clients.
  std::uint64_t last_pick_ = 0;
};

}  // namespace drover::routing
