#include "kube/label_index.h"

#include <algorithm>
#include <ranges>

#include <xxhash.h>

namespace drover::kube::detail {
namespace {

std::uint64_t term_of(std::string_view text, std::uint64_t within = 0) {
  return XXH3_64bits_withSeed(text.data(), text.size(), within);
}

std::uint64_t term_of(std::string_view key, std::string_view value, std::uint64_t within) {
  return term_of(value, term_of(key, within));
}

// One for each label, or with none the namespace's.
std::vector<std::uint64_t> terms_of(std::string_view ns, const Labels& labels) {
  std::vector<std::uint64_t> terms;
  for (const auto& [key, value] : labels) terms.push_back(term_of(key, value, term_of(ns)));
  if (terms.empty()) terms.push_back(term_of(ns));
  return terms;
}

template <class Keys>
std::uint64_t joint_term(std::string_view ns, const Keys& keys, const Labels& labels) {
  std::uint64_t term = term_of(ns);
  for (const std::string& key : keys) term = term_of(key, value_of(labels, key), term);
  return term;
}

void add_posted(const Postings& postings, std::uint64_t term, std::vector<const void*>& to) {
  for (auto it = postings.lower_bound({term, nullptr}); it != postings.end() && it->first == term;
       ++it)
    to.push_back(it->second);
}

}  // namespace

void ByLabels::add(std::string_view ns, const Labels& labels, const void* thing) {
  postings_.emplace(term_of(ns), thing);
  for (const std::uint64_t term : terms_of(ns, labels)) postings_.emplace(term, thing);
}

void ByLabels::erase(std::string_view ns, const Labels& labels, const void* thing) {
  postings_.erase({term_of(ns), thing});
  for (const std::uint64_t term : terms_of(ns, labels)) postings_.erase({term, thing});
}

// The lists of all wanted labels are walked in step, which finds the shortest at little cost.
std::vector<const void*> ByLabels::find(std::string_view ns, const Labels& wanted) const {
  std::vector<std::pair<std::uint64_t, Postings::const_iterator>> lists;
  for (const std::uint64_t term : terms_of(ns, wanted))
    lists.emplace_back(term, postings_.lower_bound({term, nullptr}));
  while (true) {
    for (auto& [term, next] : lists) {
      if (next != postings_.end() && next->first == term) {
        ++next;
        continue;
      }
      std::vector<const void*> found;
      add_posted(postings_, term, found);
      return found;
    }
  }
}

void BySelector::add(std::string_view ns, const Labels& wanted, const void* thing) {
  Keys keys(std::from_range, std::views::keys(wanted));
  if (postings_.emplace(joint_term(ns, keys, wanted), thing).second)
    ++key_sets_[std::string(ns)][std::move(keys)];
}

void BySelector::erase(std::string_view ns, const Labels& wanted, const void* thing) {
  const Keys keys(std::from_range, std::views::keys(wanted));
  if (postings_.erase({joint_term(ns, keys, wanted), thing}) == 0) return;
  const auto counts = key_sets_.find(ns);
  if (--counts->second.at(keys) == 0) counts->second.erase(keys);
  if (counts->second.empty()) key_sets_.erase(counts);
}

std::vector<const void*> BySelector::find(std::string_view ns, const Labels& labels) const {
  std::vector<const void*> found;
  const auto counts = key_sets_.find(ns);
  if (counts == key_sets_.end()) return found;
  for (const Keys& keys : std::views::keys(counts->second))
    add_posted(postings_, joint_term(ns, keys, labels), found);
  return found;
}

}  // namespace drover::kube::detail
