#include "discovery/adapter_book.h"

#include <algorithm>
#include <ranges>

#include "api/adapter_record.h"
#include "kube/label_index.h"

namespace drover::discovery {
namespace {

std::set<std::string> base_models_in(std::span<const routing::PoolView> pools) {
  std::set<std::string> names;
  for (const routing::PoolView& pool : pools) {
    for (const routing::PoolView::Member& member : pool.members) {
      if (!member.models) continue;
      for (const engine::Model& model : *member.models) {
        if (model.parent.empty()) names.insert(model.id);
      }
    }
  }
  return names;
}

}  // namespace

bool AdapterBook::set(const std::string& ns, Adapter adapter) {
  Entry& entry = namespaces_[ns][adapter.offer.name];
  if (entry.offer && *entry.offer == adapter.offer && entry.selector == adapter.selector)
    return false;
  if (entry.selector != adapter.selector) entry.pools.clear();
  entry.selector = std::move(adapter.selector);
  entry.offer = std::make_shared<const routing::AdapterOffer>(std::move(adapter.offer));
  return true;
}

bool AdapterBook::remove(const std::string& ns, const std::string& name) {
  const auto found = namespaces_.find(ns);
  if (found == namespaces_.end() || found->second.erase(name) == 0) return false;
  if (found->second.empty()) namespaces_.erase(found);
  return true;
}

void AdapterBook::hide_managed(routing::PoolView& pool, const Entries& entries) {
  const auto is_managed = [&](const engine::Model& model) {
    return !model.parent.empty() && entries.contains(api::adapter_of(model.id));
  };
  std::erase_if(pool.departed, is_managed);
  for (routing::PoolView::Member& member : pool.members) {
    if (!member.models || std::ranges::none_of(*member.models, is_managed)) {
      member.unfiltered = member.models;
      continue;
    }
    auto others = std::make_shared<std::vector<engine::Model>>();
    std::ranges::remove_copy_if(*member.models, std::back_inserter(*others), is_managed);
    member.unfiltered = std::exchange(member.models, std::move(others));
  }
}

void AdapterBook::offer(Entries& entries, std::span<routing::PoolView> pools,
                        std::span<const PodLabels> labels) {
  struct Pod {
    const kube::Labels* labels;
    const routing::PoolView* pool;
  };
  std::vector<Pod> pods;
  std::multimap<std::string_view, const routing::PoolView*> asleep;  // By their model.
  for (const auto& [pool, its_pods] : std::views::zip(pools, labels)) {
    hide_managed(pool, entries);
    for (const kube::Labels* each : its_pods) pods.emplace_back(each, &pool);
    if (pool.traits->standby && pool.members.empty())
      asleep.emplace(pool.traits->standby->model, &pool);
  }
  kube::LabelIndex<Pod> index;
  for (const Pod& pod : pods) index.add("", *pod.labels, &pod);

  const std::set<std::string> base_models = base_models_in(pools);
  for (auto& [name, entry] : entries) {
    if (entry.offer->withdrawn || base_models.contains(name)) continue;
    if (const auto& selector = entry.selector) {
      for (const Pod* pod : index.candidates("", selector->match_labels)) {
        if (selector->matches(*pod->labels)) entry.pools.insert(pod->pool->name);
      }
    }
    for (auto [it, end] = asleep.equal_range(entry.offer->base_model); it != end; ++it)
      entry.pools.insert(it->second->name);
    for (const std::string& pool : entry.pools) {
      const auto found = std::ranges::lower_bound(pools, pool, {}, &routing::PoolView::name);
      if (found != pools.end() && found->name == pool) found->adapters.push_back(entry.offer);
    }
  }
}

void AdapterBook::apply_to(std::span<routing::PoolView> pools, std::span<const PodLabels> labels) {
  for (auto& [ns, entries] : namespaces_) {
    const auto its = std::ranges::equal_range(pools, ns, {}, &routing::PoolView::ns);
    offer(entries, its, labels.subspan(static_cast<std::size_t>(its.begin() - pools.begin())));
  }
}

}  // namespace drover::discovery
