#include "routing/soonest_first_token.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "routing/home.h"

namespace drover::routing {
namespace {

// For each token of its own that a prompt brings home. With other routers about, its later turns
// will go there, and its earlier ones may have.
constexpr double pull_of_home_alone = 0.05;
constexpr double pull_of_home_shared = 10;

// How many branches make a prefix common. Routers reach the count at different moments and
// disagree meanwhile, so it is low only where the prefix's home would otherwise be overloaded.
constexpr std::uint32_t branches_alone = 64;
constexpr std::uint32_t branches_shared = 8;
constexpr double evident_sharing = 0.25;
// Copying a common prefix to every endpoint pays for itself if it is this short, and no more than
// half of the prompt.
constexpr std::uint32_t longest_copied_prefix = 2048;

// A crowded endpoint is passed over if this many of its requests came for the same prefix. Without
// that, one long system prompt would pull all traffic to where it was first seen.
constexpr std::size_t crowding_matches = 4;

constexpr std::size_t largest_searched_pool = 32;
constexpr std::size_t cheapest_searched = 4;
// A shorter prefill is quicker than moving its KV cache.
constexpr std::uint32_t shortest_split_prefill = 256;

bool can_prefill(const EndpointState& state) {
  return state.prefill_only && state.facts.labels.find(role_label)->second != "encode";
}

}  // namespace

std::expected<Choice, Denial> SoonestFirstToken::choose(const Pick& pick) {
  const auto stage = [&](const auto& belongs) -> std::span<Endpoint* const> {
    stage_.clear();
    std::ranges::copy_if(pick.candidates, std::back_inserter(stage_), belongs, &Endpoint::state);
    return stage_;
  };
  const auto decoders =
      pick.has_prefillers ? stage(std::not_fn(&EndpointState::prefill_only)) : pick.candidates;
  if (decoders.empty()) return std::unexpected(Denial::no_endpoints);
  const Best best = best_of(pick, decoders);
  Choice choice{.endpoint = best.option->endpoint};
  if (fallbacks_ > 0 || emit_scores) explain(choice, pick);

  if (pick.has_prefillers && pick.query.prompt->tokens() - best.cached >= shortest_split_prefill) {
    if (const auto prefillers = stage(can_prefill); !prefillers.empty())
      choice.prefiller = best_of(pick, prefillers).option->endpoint;
  }
  return choice;
}

SoonestFirstToken::Best SoonestFirstToken::best_of(const Pick& pick,
                                                   std::span<Endpoint* const> candidates) {
  const Prompt& prompt = *pick.query.prompt;
  const Appraisal pool(pick, candidates);
  const std::uint32_t common = common_.length(
      prompt, pick.model, pool.sharing() > evident_sharing ? branches_shared : branches_alone);
  const std::uint32_t own_tokens = prompt.tokens() - common;
  const auto key = conversation_key(prompt, common);

  options_.resize(candidates.size());
  Option* home = &options_.front();
  Rendezvous rendezvous(key.value_or(0) ^ pick.model);
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const EndpointState& state = candidates[i]->state();
    options_[i] = {candidates[i], pool.price(state), RecentHolders::holder_of(state.address_hash)};
    if (rendezvous.offer(state.address_hash, state.capacity)) home = &options_[i];
  }
  const double pull = std::lerp(pull_of_home_alone, pull_of_home_shared, pool.sharing());
  if (key) home->price.cold -= static_cast<float>(1 + (pull * own_tokens));

  // KV events tell of prompts that others sent, which could be anywhere.
  const bool large = candidates.size() > largest_searched_pool && pick.query.tokens == nullptr;
  list_cheapest(large ? cheapest_searched : options_.size());
  if (large) {
    holders_.reserve(candidates.size());
    shortlist_.push_back(home);
    list_likely_holders(pick);
  }
  const bool copied = common <= std::min(own_tokens, longest_copied_prefix);
  const std::uint32_t free = std::min(std::max(trivial_prefix, copied ? common : 0), prompt.tokens());
  const Best best = search(pick, pick.query.only_if_cached ? 0 : free);

  common_.note_branch(prompt, pick.model, best.cached);
  if (large) holders_.insert(prompt, pick.model, best.option->holder);
  return best;
}

// In order. Among equals, the one picked longest ago comes first.
void SoonestFirstToken::list_cheapest(std::size_t count) {
  const auto cheaper = [](const Option* a, const Option* b) {
    if (a->price.cold != b->price.cold) return a->price.cold < b->price.cold;
    return a->endpoint->state().last_pick < b->endpoint->state().last_pick;
  };
  shortlist_.clear();
  for (const Option& option : options_) {
    if (shortlist_.size() == count) {
      if (!cheaper(&option, shortlist_.back())) continue;
      shortlist_.pop_back();
    }
    shortlist_.insert(std::ranges::upper_bound(shortlist_, &option, cheaper), &option);
  }
}

void SoonestFirstToken::list_likely_holders(const Pick& pick) {
  const RecentHolders::Found hinted = holders_.find(*pick.query.prompt, pick.model);
  if (hinted.front() == 0) return;
  std::array<bool, 1024> sieve{};
  for (const auto holder : hinted) sieve[holder >> 22U] = true;
  for (const Option& option : options_) {
    if (sieve[option.holder >> 22U] && std::ranges::contains(hinted, option.holder))
      shortlist_.push_back(&option);
  }
}

// Look-ups miss the CPU's cache. Any endpoint after the first needs a match of a known length to
// win, and one look-up tells whether it has it.
SoonestFirstToken::Best SoonestFirstToken::search(const Pick& pick, std::uint32_t free) const {
  const Query& query = pick.query;
  const Prompt& prompt = *query.prompt;
  Best best{shortlist_.front(), 0};
  double lowest = std::numeric_limits<double>::infinity();
  for (const Option* option : shortlist_) {
    const EndpointState& state = option->endpoint->state();
    const auto [cold, per_cached, crowded] = option->price;
    const double to_win = (cold - lowest) / per_cached;
    if (to_win >= free && !state.is_precise_for(query) &&
        !state.prefixes.exceeds(prompt, pick.model, to_win)) {
      continue;
    }
    const std::uint32_t cached = state.cached_tokens(query, pick.model);
    const double cost = cold - (double{per_cached} * std::max(cached, free));
    if (cost >= lowest) continue;
    if (crowded && cached > free &&
        state.matches.count(prompt, cached, state.requests()) >= crowding_matches) {
      continue;
    }
    best = {option, cached};
    lowest = cost;
  }
  return best;
}

void SoonestFirstToken::explain(Choice& choice, const Pick& pick) {
  for (Option& option : options_) {
    const std::uint32_t cached = option.endpoint->state().cached_tokens(pick.query, pick.model);
    option.price.cold -= option.price.per_cached * static_cast<float>(cached);
  }
  // The choice goes first, even if a load bound or a free prefix made it.
  std::ranges::sort(options_, {}, [&](const Option& option) {
    return std::pair(option.endpoint != choice.endpoint, option.price.cold);
  });
  for (const Option& option : options_) {
    if (option.endpoint != choice.endpoint && choice.fallbacks.size() < fallbacks_)
      choice.fallbacks.push_back(option.endpoint);
    const double extra = std::max(option.price.cold - options_.front().price.cold, 0.0F);
    if (emit_scores) {
      choice.scores.emplace_back(option.endpoint,
                                 1 / (1 + (extra / Appraisal::cost_of_queued_request)));
    }
  }
}

}  // namespace drover::routing
