#include "routing/soonest_first_token.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace drover::routing {
namespace {

double knob(const char* name, double value) {
  const char* set = std::getenv(name);
  return set ? std::atof(set) : value;
}

// Costs are in tokens to prefill before this request's first token.

// Prefilling a token again also delays later requests and evicts another's cache.
const double cost_of_uncached_token = knob("W", 4);
// Each running request takes its share of every step.
const double cost_of_request = knob("R", 128);
// A queue that our prefills do not explain: a full batch, or others' prompts.
const double cost_of_queued_request = knob("Q", 1024);
// Rises from nothing at `roomy_cache` to this when the KV cache is full and requests get preempted.
const double cost_of_full_cache = knob("F", 4096);
constexpr double roomy_cache = 0.8;

// For each token of its own that a prompt brings home, without and with other routers about.
const double pull_of_home_alone = knob("H0", 0.05);
const double pull_of_home_shared = knob("H1", 3);

// A match this short is no reason to go anywhere.
constexpr std::uint32_t trivial_prefix = 128;
// How many branches make a prefix common. Routers reach the count at different moments and
// disagree meanwhile, so it is low only where a home's pull would overload it.
constexpr std::uint32_t branches_alone = 64;
constexpr std::uint32_t branches_shared = 4;

// The pool's mean rate counts as this much of each endpoint's own evidence.
const double prior_seconds = knob("P", 0.25);
const double rate_noise = knob("N", 1.15);
constexpr double most_slowness = 16;

constexpr std::size_t largest_searched_pool = 32;
constexpr std::size_t idlest_searched = 4;
// A shorter prefill is quicker than moving its KV cache.
constexpr std::uint32_t shortest_split_prefill = 256;

// However well its cache matches, an endpoint gets no more than this while another has `fewest`.
// Without a bound, one long system prompt would pull all traffic to where it was first seen.
const double bound_factor = knob("BF", 1.25);
const double bound_extra = knob("BE", 3);
double most_requests(double fewest) { return (fewest * bound_factor) + bound_extra; }

// Weighted rendezvous hashing: every router ranks the endpoints alike for a key, each wins in
// proportion to its cache, and one that leaves moves only its own keys.
class Rendezvous {
 public:
  explicit Rendezvous(std::uint64_t key) : key_(key) {}

  bool wins(const EndpointState& state) {
    std::uint64_t mixed = (key_ ^ state.address_hash) * 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 32U)) * 0xd6e8feb86659fd93U;
    const double draw = static_cast<double>(static_cast<std::int64_t>(mixed >> 11U)) * 0x1p-53;
    if (draw >= best_ * state.capacity) return false;  // The logarithm is larger still.
    const double distance = -std::log1p(-draw) / state.capacity;
    if (distance >= best_) return false;
    best_ = distance;
    return true;
  }

 private:
  std::uint64_t key_;
  double best_ = std::numeric_limits<double>::infinity();
};

// The first thing that sets a conversation apart from others, which every turn of it repeats.
std::optional<std::uint64_t> conversation_key(const Prompt& prompt, std::uint32_t common) {
  const auto blocks = prompt.blocks();
  if (blocks.empty()) return std::nullopt;
  auto own =
      std::ranges::upper_bound(blocks, std::max(common, trivial_prefix), {}, &Prompt::Block::end);
  if (own == blocks.end()) --own;
  // The block in which a chat's first message ends is different in its second turn.
  const Prompt::Block& opening = prompt.opening();
  return opening.end > common && opening.end <= own->end ? opening.hash : own->hash;
}

}  // namespace

// The candidates as a whole, against which each is priced.
class SoonestFirstToken::Appraisal {
 public:
  Appraisal(const Pick& pick, std::span<Endpoint* const> candidates)
      : now_(pick.now), tokens_(pick.query.prompt->tokens()) {
    PrefillMeter::Evidence total;
    float foreign = 0;
    std::uint32_t fewest = std::numeric_limits<std::uint32_t>::max();
    for (const Endpoint* endpoint : candidates) {
      const EndpointState& state = endpoint->state();
      total.tokens += state.prefill.evidence().tokens;
      total.seconds += state.prefill.evidence().seconds;
      foreign += state.foreign_share;
      fewest = std::min(fewest, state.requests());
    }
    if (total.seconds > 0) mean_rate_ = total.tokens / total.seconds;
    sharing_ = std::min(3.0 * foreign / static_cast<double>(candidates.size()), 1.0);
    most_requests_ = most_requests(fewest);
  }

  // From 0 for a router that is alone to 1 when others send a third of the requests.
  double sharing() const { return sharing_; }

  std::optional<Option> price(Endpoint& endpoint) const {
    const EndpointState& state = endpoint.state();
    const double slowness = slowness_of(state.prefill.evidence());
    if (state.requests() * std::min(slowness, 1.0) > most_requests_) return std::nullopt;
    double wait = cost_of_uncached_token * tokens_;
    if (state.requests() > 0) wait += congestion(state, mean_rate_ / slowness);
    return Option{&endpoint, static_cast<float>(slowness * wait),
                  static_cast<float>(slowness * cost_of_uncached_token),
                  RecentHolders::holder_of(state.address_hash)};
  }

 private:
  // Its time for a token over the pool's. Differences within the noise count as none.
  double slowness_of(const PrefillMeter::Evidence& own) const {
    const double prior = prior_seconds * mean_rate_;
    const double expected = (own.seconds * mean_rate_) + prior;
    const double done = own.tokens + prior;
    if (mean_rate_ == 0 || (expected <= done * rate_noise && done <= expected * rate_noise))
      return 1;
    const double ratio = expected / done;
    return ratio > 1 ? std::min(ratio / rate_noise, most_slowness)
                     : std::max(ratio * rate_noise, 1 / most_slowness);
  }

  double congestion(const EndpointState& state, double rate) const {
    const double backlog = state.prefill.backlog(rate, now_);
    // Our own requests that have ended since the report are no longer in its queue.
    const std::uint32_t queued = std::min(state.reported.waiting, state.waiting());
    const double crowding = std::max(state.cache_use() - roomy_cache, 0.0) / (1 - roomy_cache);
    return backlog + (cost_of_request * state.requests()) + (cost_of_queued_request * queued) +
           (cost_of_full_cache * crowding);
  }

  Instant now_;
  double tokens_;
  double mean_rate_ = 0;  // Tokens a second; 0 until a streamed request has shown it.
  double sharing_ = 0;
  double most_requests_ = 0;
};

std::expected<Choice, Denial> SoonestFirstToken::choose(const Pick& pick) {
  const auto stage = [&](const auto& belongs) -> std::span<Endpoint* const> {
    stage_.clear();
    std::ranges::copy_if(pick.candidates, std::back_inserter(stage_), belongs, &Endpoint::state);
    return stage_;
  };
  const bool split = std::ranges::any_of(pick.candidates, &EndpointState::prefill_only,
                                         &Endpoint::state);
  const auto decoders = split ? stage(std::not_fn(&EndpointState::prefill_only)) : pick.candidates;
  if (decoders.empty()) return std::unexpected(Denial::no_endpoints);
  const Best best = best_of(pick, decoders);
  Choice choice{.endpoint = best.option->endpoint};
  if (fallbacks_ > 0 || emit_scores) explain(choice, pick);

  if (split && pick.query.prompt->tokens() - best.cached >= shortest_split_prefill) {
    const auto prefillers = stage([](const EndpointState& state) {
      return state.prefill_only && state.facts.labels.find(role_label)->second != "encode";
    });
    if (!prefillers.empty()) choice.prefiller = best_of(pick, prefillers).option->endpoint;
  }
  return choice;
}

SoonestFirstToken::Best SoonestFirstToken::best_of(const Pick& pick,
                                                   std::span<Endpoint* const> candidates) {
  const Query& query = pick.query;
  const Prompt& prompt = *query.prompt;
  const Appraisal pool(pick, candidates);
  const std::uint32_t common =
      common_.length(prompt, pick.model, pool.sharing() > 0.25 ? branches_shared : branches_alone);
  const auto key = conversation_key(prompt, common);

  options_.clear();
  options_.reserve(candidates.size());
  Option* home = nullptr;
  Rendezvous rendezvous(key.value_or(0) ^ pick.model);
  for (Endpoint* endpoint : candidates) {
    const auto option = pool.price(*endpoint);
    if (option) options_.push_back(*option);
    if (key && rendezvous.wins(endpoint->state())) home = option ? &options_.back() : nullptr;
  }
  const std::uint32_t own_tokens = prompt.tokens() - common;
  if (home != nullptr) {
    const double pull = std::lerp(pull_of_home_alone, pull_of_home_shared, pool.sharing());
    home->cost -= static_cast<float>(1 + (pull * own_tokens));
  }

  // Copying a common prefix pays for itself, unless it is most of the prompt.
  const std::uint32_t free = std::max(trivial_prefix, common <= own_tokens ? common : 0);
  const bool large = candidates.size() > largest_searched_pool && query.tokens == nullptr;
  if (large) holders_.reserve(candidates.size());
  shortlist(pick, home, large);
  const Best best = search(pick, query.only_if_cached ? 0 : free);

  common_.note_branch(prompt, pick.model, best.cached);
  if (large) holders_.insert(prompt, pick.model, best.option->holder);
  return best;
}

// Leaves the cheapest first.
void SoonestFirstToken::shortlist(const Pick& pick, Option* home, bool large) {
  const auto cheaper = [](const Option* a, const Option* b) {
    return a->cost < b->cost ||
           (a->cost == b->cost && a->endpoint->state().last_pick < b->endpoint->state().last_pick);
  };
  shortlist_.clear();
  for (Option& option : options_) {
    if (large && shortlist_.size() == idlest_searched) {
      if (!cheaper(&option, shortlist_.back())) continue;
      shortlist_.pop_back();
    }
    shortlist_.insert(std::ranges::upper_bound(shortlist_, &option, cheaper), &option);
  }
  if (!large) return;
  if (home != nullptr) shortlist_.push_back(home);
  const RecentHolders::Found hinted = holders_.find(*pick.query.prompt, pick.model);
  if (hinted.front() == 0) return;
  std::uint64_t sieve = 0;
  for (const auto holder : hinted) sieve |= std::uint64_t{1} << (holder >> 26U);
  for (Option& option : options_) {
    if (((sieve >> (option.holder >> 26U)) & 1U) != 0 && std::ranges::contains(hinted, option.holder))
      shortlist_.push_back(&option);
  }
}

// Look-ups miss the CPU's cache. Any endpoint after the first needs a match of a known length to
// win, and one look-up tells whether it has it.
SoonestFirstToken::Best SoonestFirstToken::search(const Pick& pick, std::uint32_t free) const {
  const Query& query = pick.query;
  Best best{};
  double lowest = std::numeric_limits<double>::infinity();
  for (Option* option : shortlist_) {
    const EndpointState& state = option->endpoint->state();
    const double to_win = (option->cost - lowest) / option->per_cached;
    if (to_win >= free && !state.is_precise_for(query) &&
        !state.prefixes.exceeds(*query.prompt, pick.model, to_win)) {
      continue;
    }
    const std::uint32_t cached = state.cached_tokens(query, pick.model);
    const double cost = option->cost - (double{option->per_cached} * std::min(std::max(cached, free), query.prompt->tokens()));
    if (cost >= lowest) continue;
    best = {option, cached};
    lowest = cost;
  }
  return best;
}

void SoonestFirstToken::explain(Choice& choice, const Pick& pick) {
  for (Option& option : options_) {
    const std::uint32_t cached = option.endpoint->state().cached_tokens(pick.query, pick.model);
    option.cost -= option.per_cached * static_cast<float>(cached);
  }
  // The choice goes first even if a free prefix made it.
  std::ranges::sort(options_, {}, [&](const Option& option) {
    return std::pair(option.endpoint != choice.endpoint, option.cost);
  });
  for (const Option& option : options_) {
    if (option.endpoint != choice.endpoint && choice.fallbacks.size() < fallbacks_)
      choice.fallbacks.push_back(option.endpoint);
    const double extra = std::max(option.cost - options_.front().cost, 0.0F);
    if (emit_scores)
      choice.scores.emplace_back(option.endpoint, 1 / (1 + (extra / cost_of_queued_request)));
  }
}

}  // namespace drover::routing
