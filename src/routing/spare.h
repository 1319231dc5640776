#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/clock.h"

namespace drover::routing {

class Doorbell;
struct EndpointState;

// The requests that use only what an endpoint has to spare. They are in none of its other counts,
// so live requests are picked and admitted as if they were not there, and evict those in their way.
class SpareLoad {
 public:
  struct Guest {
    std::shared_ptr<Doorbell> eviction;    // It names the guest, too.
    std::optional<std::uint64_t> adapter;  // The hash of its name.
    Instant prefilled;                     // By a cautious estimate, unless it was seen.
  };

  // `most` is how many requests of any kind the configuration lets an endpoint have.
  bool has_room(const EndpointState& state, double most, Instant now) const;

  void add(const EndpointState& state, Guest guest, std::uint32_t uncached, Instant now);
  void answered(const Doorbell& guest, bool streamed, Instant now);
  void remove(const Doorbell& guest);

  // A live request has just been counted in `state`. Evicts whatever would delay it.
  void make_way(const EndpointState& state, std::optional<std::uint64_t> adapter, double most,
                Instant now);

  // `state` has a new report, which may show that the engine is full or that others wait there.
  void review(const EndpointState& state, Instant now);

  std::uint32_t held() const { return held_; }  // With those that are evicted and not yet gone.
  bool may_be_prefilling(Instant now) const { return held_ > 0 && now < last_prefill(); }

 private:
  Instant last_prefill() const;
  std::uint32_t load(const EndpointState& state) const;
  void evict_newest();

  std::uint32_t held_ = 0;
  std::uint32_t slots_ = 1;    // Engines do not say, so it is the most that were seen to run.
  Instant slots_known_until_;  // Until then, one more would have to wait.
  std::vector<Guest> guests_;  // Oldest first.
};

}  // namespace drover::routing
