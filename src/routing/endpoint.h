#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "net/dial.h"
#include "routing/endpoint_state.h"

namespace drover::routing {

// One engine's port, and what the router knows of it. It outlives the tables that list it, and
// every thread uses it.
class Endpoint : public std::enable_shared_from_this<Endpoint> {
 public:
  // This many failures in a row eject it.
  static constexpr std::uint32_t failures_to_eject = 3;

  Endpoint(std::string name, net::Origin origin)
      : name_(std::move(name)), address_(origin.address.text()), origin_(std::move(origin)) {
    state_.address_hash = hash_bytes(address_);
    state_.facts.id = address_;
  }

  const std::string& name() const { return name_; }  // Its pod as namespace/name, if it has one.
  const std::string& address() const { return address_; }
  const net::Origin& origin() const { return origin_; }

  // Only under the Balancer's lock, as in a Policy.
  const EndpointState& state() const { return state_; }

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

  std::atomic<bool> ejected_ = false;
  std::atomic<std::uint32_t> in_flight_ = 0;
  EndpointState state_;
  std::atomic<std::uint64_t> picks_ = 0;
  std::atomic<std::uint32_t> failures_ = 0;

  std::string name_;
  std::string address_;
  net::Origin origin_;
};

}  // namespace drover::routing
