#pragma once

#include <cstddef>
#include <vector>

#include "routing/appraisal.h"
#include "routing/policy.h"
#include "routing/prefix_sharing.h"

namespace drover::routing {

// Our own policy: the endpoint where the first token should come soonest, with a charge for what
// the choice costs later requests. docs/picking.md gives the terms and their reasons.
class SoonestFirstToken : public Policy {
 public:
  explicit SoonestFirstToken(std::size_t fallbacks = 0) : fallbacks_(fallbacks) {}

  std::span<const std::uint32_t> shortlist(const Route& route, const Query& query,
                                           std::uint64_t model) override;
  std::expected<Choice, Denial> choose(const Pick& pick) override;
  bool needs_decoder() const override { return true; }

 private:
  struct Option {
    Endpoint* endpoint;
    Price price;
  };
  struct Best {
    Endpoint* endpoint;
    std::uint32_t cached;
  };

  Best best_of(const Pick& pick, std::span<Endpoint* const> candidates);
  std::uint32_t common_prefix(const Prompt& prompt, std::uint64_t model, bool shared) const;
  // The first `free` tokens count as cached everywhere.
  Best search(const Pick& pick, std::uint32_t free) const;
  void prefetch_rivals(const Pick& pick, double cost) const;
  void explain(Choice& choice, const Pick& pick);

  std::size_t fallbacks_;
  CommonPrefixes common_;
  RecentHolders holders_;
  bool shared_ = false;  // As of the last pick.
  std::size_t sampled_ = 0;
  // Kept between picks for their memory.
  std::vector<Option> options_;
  std::vector<std::uint32_t> places_;
  std::vector<Endpoint*> stage_;
};

}  // namespace drover::routing
