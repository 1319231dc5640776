#include "routing/endpoint_state.h"

namespace drover::routing {

namespace {

std::uint32_t tag_of_match(const Prompt& prompt, std::uint32_t cached) {
  const Prompt::Block* last = prompt.block_within(cached);
  return last == nullptr ? 0 : static_cast<std::uint32_t>(last->hash) | 1U;
}

}  // namespace

void RecentMatches::add(const Prompt& prompt, std::uint32_t cached) {
  tags_[added_++ % tags_.size()] = tag_of_match(prompt, cached);
}

std::size_t RecentMatches::count(const Prompt& prompt, std::uint32_t cached,
                                 std::size_t latest) const {
  const std::uint32_t tag = tag_of_match(prompt, cached);
  std::size_t same = 0;
  for (std::size_t age = 1; tag != 0 && age <= std::min(latest, tags_.size()); ++age)
    same += tags_[(added_ - age) % tags_.size()] == tag ? 1 : 0;
  return same;
}

bool EndpointState::is_precise_for(const Query& query) const {
  return query.tokens != nullptr && query.tokens->size() > 0 && kv;
}

std::uint32_t EndpointState::cached_tokens(const Query& query, std::uint64_t model) const {
  if (!is_precise_for(query)) return prefixes.match(*query.prompt, model);
  const std::uint64_t matched = kv->match(*query.tokens);
  const auto known =
      static_cast<std::uint32_t>(matched * query.prompt->tokens() / query.tokens->size());
  // An index that has missed events is right about what it has, but there may be more.
  return kv->live() ? known : std::max(known, prefixes.match(*query.prompt, model));
}

std::uint32_t EndpointState::in_flight_for(std::uint64_t model) const {
  const auto found = std::ranges::find(in_flight_by_model, model, &ModelCount::first);
  return found == in_flight_by_model.end() ? 0 : found->second;
}

}  // namespace drover::routing
