#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/task.h"
#include "routing/endpoint.h"
#include "routing/explanation.h"

namespace drover::routing {

class Balancer;
struct Booking;

// What a pick says beyond its endpoint.
struct Directions {
  std::vector<std::shared_ptr<Endpoint>> fallbacks;
  std::shared_ptr<Endpoint> prefiller;                 // For `x-prefiller-host-port`.
  std::shared_ptr<Endpoint> encoder;                   // For `x-encoder-hosts-ports`.
  std::vector<std::pair<std::string, double>> scores;  // By address.
  net::Headers response_headers;
  std::string model;  // What the engine must be sent as `model`, if not the query's.
  std::unique_ptr<const Ranking> ranking;  // If the query asked for it.
};

// A request's place on an endpoint. It counts as load there until this is destroyed, which must be
// on a thread with a Loop and before the Balancer is.
class Assignment {
 public:
  explicit Assignment(std::unique_ptr<Booking> booking);
  Assignment(Assignment&&) noexcept;
  Assignment& operator=(Assignment&&) = delete;
  ~Assignment();

  const std::shared_ptr<Endpoint>& endpoint() const;
  const Directions& directions() const;
  std::uint32_t cached_tokens() const;
  Duration queued() const;        // How long it waited.
  Duration picking_time() const;  // Zero unless the Balancer times its picks.

  // The first byte of an answer's body has come. Only a success teaches the prefill rate.
  void first_byte(bool success = true);

  // A proxy says that another endpoint took it, so the load moves there.
  void served_by(const std::shared_ptr<Endpoint>& endpoint);

  // Whether `evicted` can ever return: flow control may end it for a more important request.
  bool evictable() const;
  Task<> evicted() const;  // The task may outlive this.

 private:
  std::unique_ptr<Booking> booking_;
};

}  // namespace drover::routing
