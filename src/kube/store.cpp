#include "kube/store.h"

#include <algorithm>

namespace drover::kube {
namespace {

std::vector<Key> controller_uid(const AnyObject& object) {
  const OwnerReference* owner = controller_of(*object.metadata);
  if (owner == nullptr) return {};
  return {Key{"", owner->uid}};
}

}  // namespace

Cache::Cache() { add_index("controller", controller_uid); }

std::vector<Key> Cache::Table::keys(const Key& value) const {
  const auto found = entries.find(value);
  if (found == entries.end()) return {};
  return {found->second.begin(), found->second.end()};
}

AnyObject Cache::get(const Key& key) const {
  const auto found = objects_.find(key);
  return found == objects_.end() ? AnyObject() : found->second;
}

void Cache::put(const AnyObject& object) {
  const Key key = key_of(*object.metadata);
  const AnyObject before = std::exchange(objects_[key], object);
  reindex(key, before, object);
  notify(before, object);
}

void Cache::erase(const Key& key) {
  const auto gone = objects_.extract(key);
  if (!gone) return;
  reindex(gone.key(), gone.mapped(), {});
  notify(gone.mapped(), {});
}

void Cache::replace(Objects objects) {
  std::vector<std::pair<AnyObject, AnyObject>> changes;
  for (const auto& [key, before] : objects_) {
    if (!objects.contains(key)) changes.emplace_back(before, AnyObject());
  }
  for (auto& [key, after] : objects) {
    const AnyObject before = get(key);
    if (before && before.metadata->uid == after.metadata->uid &&
        before.metadata->resource_version == after.metadata->resource_version) {
      after = before;
    } else {
      changes.emplace_back(before, after);
    }
  }
  objects_ = std::move(objects);
  for (const auto& [before, after] : changes) {
    reindex(key_of(*(after ? after : before).metadata), before, after);
  }
  for (const auto& [before, after] : changes) notify(before, after);
}

const Cache::Table& Cache::add_index(std::string name, Indexer indexer) {
  const auto known = std::ranges::find(tables_, name, &Table::name);
  if (known != tables_.end()) return *known;
  Table& table = tables_.emplace_back(std::move(name), std::move(indexer));
  for (const auto& [key, object] : objects_) {
    for (const Key& value : table.indexer(object)) table.entries[value].insert(key);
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
  for (const auto& entry : objects_) subscriber->handler({}, entry.second);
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
