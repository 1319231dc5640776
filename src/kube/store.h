#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/loop.h"
#include "kube/meta.h"

// The objects of one kind as last seen. A store belongs to one loop, but the objects that it hands
// out never change, and may be kept or passed to other threads.
namespace drover::kube {

// An object of a kind that only the typed wrappers know. Null if there is none.
struct AnyObject {
  std::shared_ptr<const void> value;
  const ObjectMeta* metadata = nullptr;

  template <Kind T>
  static AnyObject of(const std::shared_ptr<const T>& object) {
    return {object, &object->metadata};
  }
  template <Kind T>
  std::shared_ptr<const T> as() const {
    return std::static_pointer_cast<const T>(value);
  }
  Key key() const { return key_of(*metadata); }
  explicit operator bool() const { return metadata != nullptr; }
};

// A handler is called for as long as its Subscription exists.
struct Subscriber : IntrusiveHook {
  std::function<void(const AnyObject& before, const AnyObject& after)> handler;
};
using Subscription = std::unique_ptr<Subscriber>;

// The untyped core of a Store.
class Cache {
 public:
  struct ByKey {
    using is_transparent = void;
    static auto place(const Key& key) { return std::tie(key.ns, key.name); }
    static auto place(const AnyObject& it) { return std::tie(it.metadata->ns, it.metadata->name); }
    bool operator()(const auto& a, const auto& b) const { return place(a) < place(b); }
  };
  using Objects = std::set<AnyObject, ByKey>;
  using Indexer = std::function<std::vector<Key>(const AnyObject& object)>;
  struct Table {
    std::string name;
    Indexer indexer;
    std::map<Key, std::set<Key>> entries;

    std::vector<Key> keys(const Key& value) const;
  };

  AnyObject get(const Key& key) const;
  const Objects& objects() const { return objects_; }
  std::vector<Key> keys() const;

  // Handlers run once the change is whole, in the indexes too.
  void put(const AnyObject& object);
  void erase(const Key& key);
  // Reports what differs, by UID and version, and a deletion for each key that vanished.
  void replace(Objects objects);

  const Table& add_index(std::string name, Indexer indexer);
  const Table& index(std::string_view name) const;
  Subscription subscribe(decltype(Subscriber::handler) handler);

 private:
  void reindex(const Key& key, const AnyObject& before, const AnyObject& after);
  void notify(const AnyObject& before, const AnyObject& after);

  Objects objects_;
  std::list<Table> tables_;
  IntrusiveList<Subscriber> subscribers_;
};

// Finds objects by something that they refer to. Cheap to copy, and valid while its store is.
template <Kind T>
class Index {
 public:
  Index(const Cache& cache, const Cache::Table& table) : cache_(&cache), table_(&table) {}

  std::vector<Key> keys(const Key& value) const { return table_->keys(value); }

  std::vector<std::shared_ptr<const T>> objects(const Key& value) const {
    std::vector<std::shared_ptr<const T>> found;
    for (const Key& key : keys(value)) found.push_back(cache_->get(key).as<T>());
    return found;
  }

 private:
  const Cache* cache_;
  const Cache::Table* table_;
};

template <Kind T>
class Store {
 public:
  using Ptr = std::shared_ptr<const T>;

  // Null if there is none.
  Ptr get(const Key& key) const { return cache_.get(key).as<T>(); }

  // In the order of their keys. An empty `ns` means all.
  std::vector<Ptr> list(std::string_view ns = {}) const {
    std::vector<Ptr> found;
    const Cache::Objects& all = cache_.objects();
    for (auto it = all.lower_bound(Key{std::string(ns), ""}); it != all.end(); ++it) {
      if (!ns.empty() && it->metadata->ns != ns) break;
      found.push_back(it->as<T>());
    }
    return found;
  }

  std::size_t size() const { return cache_.objects().size(); }

  // `indexer` maps a `const T&` to a vector of Keys. Asking again for a name gives the same index.
  template <class Indexer>
  Index<T> add_index(std::string name, Indexer indexer) {
    return {cache_, cache_.add_index(std::move(name), [indexer](const AnyObject& object) {
              return indexer(*object.as<T>());
            })};
  }
  Index<T> index(std::string_view name) const { return {cache_, cache_.index(name)}; }

  // Calls `handler(before, after)` with two Ptrs: `before` is null for a new object, and `after`
  // for one that is gone. It is first told of each object already here. A deletion and a new
  // namesake can arrive as one change, in which the UID differs. Handlers must not unsubscribe.
  template <class Handler>
  [[nodiscard]] Subscription on_change(Handler handler) {
    return cache_.subscribe([handler](const AnyObject& before, const AnyObject& after) mutable {
      handler(before.as<T>(), after.as<T>());
    });
  }

  // For whatever fills it: an Informer, or a test.
  Cache& cache() { return cache_; }
  void put(T object) { cache_.put(AnyObject::of(std::make_shared<const T>(std::move(object)))); }

 private:
  Cache cache_;
};

}  // namespace drover::kube
