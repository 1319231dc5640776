#include "routing/soonest_first_token.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "routing/home.h"
#include "routing/table.h"

namespace drover::routing {
namespace {

// For each token of its own that a prompt brings home. With other routers about, its later turns
// will go there, and its earlier ones may have.
constexpr double pull_of_home_alone = 0.05;
constexpr double pull_of_home_shared = 14;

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

// Of a larger pool, only the likely homes and holders are priced, and a sample of the rest.
constexpr std::size_t largest_searched_pool = 64;
constexpr std::size_t likely_homes = 8;
constexpr std::size_t sample_size = 16;

// A shorter prefill is quicker than moving its KV cache.
constexpr std::uint32_t shortest_split_prefill = 256;

bool can_prefill(const EndpointState& state) {
  return state.prefill_only && state.facts.labels.find(role_label)->second != "encode";
}

}  // namespace

std::uint32_t SoonestFirstToken::common_prefix(const Prompt& prompt, std::uint64_t model,
                                               bool shared) const {
  return common_.length(prompt, model, shared ? branches_shared : branches_alone);
}

std::span<const std::uint32_t> SoonestFirstToken::shortlist(const Route& route, const Query& query,
                                                            std::uint64_t model) {
  const std::span hashes = route.address_hashes;
  places_.clear();
  // KV events tell of prompts that others sent, which could be anywhere.
  if (hashes.size() <= largest_searched_pool || query.tokens != nullptr || query.subset) return {};
  const Prompt& prompt = *query.prompt;
  holders_.reserve(hashes.size());
  const RecentHolders::Found holders = holders_.find(prompt, model);
  std::array<bool, 1024> sieve{};
  for (const auto holder : holders) sieve[holder >> 22U] = true;

  const std::uint64_t key =
      conversation_key(prompt, common_prefix(prompt, model, shared_)).value_or(0) ^ model;
  std::array<std::pair<std::uint64_t, std::uint32_t>, likely_homes> lowest;
  lowest.fill({std::numeric_limits<std::uint64_t>::max(), 0});
  for (std::uint32_t place = 0; place < hashes.size(); ++place) {
    const auto holder = RecentHolders::holder_of(hashes[place]);
    if (sieve[holder >> 22U] && std::ranges::contains(holders, holder)) places_.push_back(place);
    const std::uint64_t drawn = draw(key, hashes[place]);
    if (drawn >= lowest.back().first) continue;
    lowest.back() = {drawn, place};
    std::ranges::rotate(std::ranges::upper_bound(lowest.begin(), lowest.end() - 1, lowest.back()),
                        lowest.end() - 1, lowest.end());
  }
  for (const auto& [drawn, place] : lowest) places_.push_back(place);
  // Spread over the list, since neighbours tend to share a node or a role.
  ++sampled_;
  for (std::size_t i = 0; i < sample_size; ++i)
    places_.push_back((sampled_ + (i * hashes.size() / sample_size)) % hashes.size());
  std::ranges::sort(places_);
  places_.erase(std::ranges::unique(places_).begin(), places_.end());
  for (const std::uint32_t place : places_) __builtin_prefetch(route.endpoints[place].get());
  return places_;
}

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
  Choice choice{.endpoint = best.endpoint, .cached = best.cached};
  if (fallbacks_ > 0 || emit_scores || pick.query.explain) explain(choice, pick);

  if (pick.has_prefillers && pick.query.prompt->tokens() - best.cached >= shortest_split_prefill) {
    if (const auto prefillers = stage(can_prefill); !prefillers.empty())
      choice.prefiller = best_of(pick, prefillers).endpoint;
  }
  return choice;
}

SoonestFirstToken::Best SoonestFirstToken::best_of(const Pick& pick,
                                                   std::span<Endpoint* const> candidates) {
  const Prompt& prompt = *pick.query.prompt;
  const Appraisal pool(pick, candidates);
  shared_ = pool.sharing() > evident_sharing;
  const std::uint32_t common = common_prefix(prompt, pick.model, shared_);
  const std::uint32_t own_tokens = prompt.tokens() - common;
  const auto key = conversation_key(prompt, common);

  options_.clear();
  Home home(key.value_or(0) ^ pick.model);
  for (Endpoint* endpoint : candidates) {
    const EndpointState& state = endpoint->state();
    home.offer(options_.size(), state.address_hash, state.capacity);
    options_.push_back({endpoint, pool.price(state)});
  }
  // KV events tell every router where earlier turns went, which beats a guess.
  const bool guesses = !std::ranges::all_of(candidates, [&](const Endpoint* each) {
    return each->state().is_precise_for(pick.query) && each->state().kv->live();
  });
  const double pull =
      std::lerp(pull_of_home_alone, pull_of_home_shared, guesses ? pool.sharing() : 0);
  if (key) options_[home.place()].price.cold -= static_cast<float>(1 + (pull * own_tokens));
  // Among equals, the one picked longest ago comes first.
  std::ranges::sort(options_, {}, [](const Option& option) {
    return std::pair(option.price.cold, option.endpoint->state().last_pick);
  });

  const bool copied = common <= std::min(own_tokens, longest_copied_prefix);
  const std::uint32_t free =
      std::min(std::max(trivial_prefix, copied ? common : 0), prompt.tokens());
  const Best best = search(pick, key && !pick.query.only_if_cached ? free : 0);

  common_.note_branch(prompt, pick.model, best.cached);
  if (!places_.empty()) {
    holders_.insert(prompt, pick.model,
                    RecentHolders::holder_of(best.endpoint->state().address_hash));
  }
  return best;
}

// Look-ups miss the CPU's cache. Any endpoint after the first needs a match of a known length to
// win, and one look-up tells whether it has it.
SoonestFirstToken::Best SoonestFirstToken::search(const Pick& pick, std::uint32_t free) const {
  const Query& query = pick.query;
  const Prompt& prompt = *query.prompt;
  Best best{options_.front().endpoint, 0};
  double lowest = std::numeric_limits<double>::infinity();
  best.endpoint->state().prefixes.prefetch(prompt.blocks(), pick.model);
  for (const auto& [endpoint, price] : options_) {
    const EndpointState& state = endpoint->state();
    const auto [cold, per_cached, crowded] = price;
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
    if (endpoint == options_.front().endpoint) prefetch_rivals(pick, cost);
    best = {endpoint, cached};
    lowest = cost;
  }
  return best;
}

void SoonestFirstToken::prefetch_rivals(const Pick& pick, double cost) const {
  for (const auto& [endpoint, price] : std::span(options_).subspan(1)) {
    const auto deciding = pick.query.prompt->blocks_beyond((price.cold - cost) / price.per_cached);
    if (deciding.empty()) return;  // The rest cost more still.
    endpoint->state().prefixes.prefetch(deciding.first(1), pick.model);
  }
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
    if (emit_scores || pick.query.explain) {
      choice.scores.emplace_back(option.endpoint,
                                 1 / (1 + (extra / Appraisal::cost_of_queued_request)));
    }
  }
}

}  // namespace drover::routing
