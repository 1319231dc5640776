#include "kube/store.h"

#include <algorithm>
#include <ranges>

namespace drover::kube {

std::vector<Key> Cache::Table::keys(const Key& value) const {
  const auto found = entries.find(value);
  if (found == entries.end()) return {};
  return {found->second.begin(), found->second.end()};
}

AnyObject Cache::get(const Key& key) const {
  const auto found = objects_.find(key);
  return found == objects_.end() ? AnyObject() : *found;
}

std::vector<Key> Cache::keys() const {
  return objects_ | std::views::transform(&AnyObject::key) | std::ranges::to<std::vector>();
}

void Cache::put(const AnyObject& object) {
  const auto replaced = objects_.extract(object);
  objects_.insert(object);
  const AnyObject before = replaced ? replaced.value() : AnyObject();
  reindex(object.key(), before, object);
  notify(before, object);
}

void Cache::erase(const Key& key) {
  const auto found = objects_.find(key);
  if (found == objects_.end()) return;
  const auto gone = objects_.extract(found);
  reindex(gone.value().key(), gone.value(), {});
  notify(gone.value(), {});
}

void Cache::replace(Objects objects) {
  std::vector<std::pair<AnyObject, AnyObject>> changes;
  for (const AnyObject& before : objects_) {
    if (!objects.contains(before)) changes.emplace_back(before, AnyObject());
  }
  Objects kept;
  while (!objects.empty()) {
    auto node = objects.extract(objects.begin());
    AnyObject& after = node.value();
    const AnyObject before = get(after.key());
    if (before && before.metadata->uid == after.metadata->uid &&
        before.metadata->resource_version == after.metadata->resource_version) {
      after = before;
    } else {
      changes.emplace_back(before, after);
    }
    kept.insert(kept.end(), std::move(node));
  }
  objects_ = std::move(kept);
  for (const auto& [before, after] : changes)
    reindex((after ? after : before).key(), before, after);
  for (const auto& [before, after] : changes) notify(before, after);
}

const Cache::Table& Cache::add_index(std::string name, Indexer indexer) {
  const auto known = std::ranges::find(tables_, name, &Table::name);
  if (known != tables_.end()) return *known;
  Table& table = tables_.emplace_back(std::move(name), std::move(indexer));
  for (const AnyObject& object : objects_) {
    for (const Key& value : table.indexer(object)) table.entries[value].insert(object.key());
  }
  return table;
}

const Cache::Table& Cache::index(std::string_view name) const {
  const auto found = std::ranges::find(tables_, name, &Table::name);
  ensure(found != tables_.end(), "an index is added before it is used");
  return *found;
}

Subscription Cache::subscribe(decltype(Subscriber::handler) handler) {
  auto subscriber = std::make_unique<Subscriber>();
  subscriber->handler = std::move(handler);
  for (const AnyObject& object : objects_) subscriber->handler({}, object);
  subscribers_.push_back(*subscriber);
  return subscriber;
}

void Cache::reindex(const Key& key, const AnyObject& before, const AnyObject& after) {
  for (Table& table : tables_) {
    const std::vector<Key> old_values = before ? table.indexer(before) : std::vector<Key>();
    const std::vector<Key> new_values = after ? table.indexer(after) : std::vector<Key>();
    if (old_values == new_values) continue;
    for (const Key& value : old_values) {
      std::set<Key>& keys = table.entries[value];
      keys.erase(key);
      if (keys.empty()) table.entries.erase(value);
    }
    for (const Key& value : new_values) table.entries[value].insert(key);
  }
}

void Cache::notify(const AnyObject& before, const AnyObject& after) {
  for (Subscriber& subscriber : subscribers_) subscriber.handler(before, after);
}

}  // namespace drover::kube
