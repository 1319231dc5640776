#include "routing/outcomes.h"

#include <fmt/format.h>

namespace drover::routing {
namespace {

// A router that may not write its Lease reads them rarely.
constexpr std::size_t most_watched_targets = 4096;

}  // namespace

std::string outcome_key(std::string_view watch, std::string_view target) {
  return fmt::format("{}/{}", watch, target);
}

void OutcomeBook::count(const std::string& key, bool failed) {
  const std::scoped_lock lock(mutex_);
  if (counts_.size() < most_watched_targets || counts_.contains(key))
    counts_[key] += {1, failed ? 1 : 0};
}

OutcomesByTarget OutcomeBook::read(const std::set<std::string, std::less<>>& keys) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(counts_, [&](const auto& entry) { return !keys.contains(entry.first); });
  return counts_;
}

}  // namespace drover::routing
