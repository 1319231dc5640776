#include "routing/prefix_sharing.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "base/error.h"

namespace drover::routing {
namespace {

// So that a prefix that has gone out of use gives up its slot.
constexpr std::uint32_t most_branches = 256;

std::uint32_t upper_half(std::uint64_t hash) { return static_cast<std::uint32_t>(hash >> 32U); }

}  // namespace

void CommonPrefixes::note_branch(const Prompt& prompt, std::uint64_t model, std::uint32_t known) {
  const Prompt::Block* fork = prompt.block_within(known);
  if (fork == nullptr || fork == &prompt.blocks().back()) return;
  const std::uint64_t hash = fork->hash ^ model;
  Slot& slot = slots_[hash % slots_.size()];
  if (slot.count == 0) slot.tag = upper_half(hash);
  slot.count =
      slot.tag == upper_half(hash) ? std::min(slot.count + 1, most_branches) : slot.count - 1;
}

std::uint32_t CommonPrefixes::length(const Prompt& prompt, std::uint64_t model,
                                     std::uint32_t branches) const {
  for (const Prompt::Block& block : prompt.blocks() | std::views::reverse) {
    const std::uint64_t hash = block.hash ^ model;
    const Slot& slot = slots_[hash % slots_.size()];
    if (slot.tag == upper_half(hash) && slot.count >= branches) return block.end;
  }
  return 0;
}

void RecentHolders::reserve(std::size_t endpoints) {
  const std::size_t wanted = std::bit_ceil(std::min(endpoints, 1024UZ)) * 2048;
  if (entries_.size() >= wanted) return;
  memory_.reset(std::calloc(wanted, sizeof(Entry)));  // NOLINT(*-no-malloc)
  ensure(memory_ != nullptr, "there is memory for the table of holders");
  entries_ = {static_cast<Entry*>(memory_.get()), wanted};
}

RecentHolders::Found RecentHolders::find(const Prompt& prompt, std::uint64_t model) const {
  for (const Prompt::Block& block : prompt.blocks())
    __builtin_prefetch(&entries_[index_of(block.hash ^ model)]);
  Found found{};
  std::size_t count = 0;
  for (const Prompt::Block& block : prompt.blocks() | std::views::reverse) {
    const Entry& entry = entries_[index_of(block.hash ^ model)];
    if (entry.tag != upper_half(block.hash ^ model)) continue;
    for (const Holder holder : entry.holders) {
      if (!std::ranges::contains(found, holder)) found[count++] = holder;
      if (count == found.size()) return found;
    }
  }
  return found;
}

void RecentHolders::insert(const Prompt& prompt, std::uint64_t model, Holder holder) {
  for (const Prompt::Block& block : prompt.blocks()) {
    const std::uint64_t hash = block.hash ^ model;
    Entry& entry = entries_[index_of(hash)];
    if (entry.tag != upper_half(hash)) entry = {.tag = upper_half(hash)};
    auto& holders = entry.holders;
    auto* const replaced = std::ranges::find(holders.begin(), holders.end() - 1, holder);
    *replaced = holder;
    std::ranges::rotate(holders.begin(), replaced, replaced + 1);
  }
}

}  // namespace drover::routing
