#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace drover::kube {

// A sorted map of texts: labels, annotations, a selector. The pods of one workload have the same
// ones, in several caches, so `share` lets equal maps use the same memory until one is changed.
// The first change after that ends its iterators and the views into it.
class Labels {
 public:
  using Map = std::map<std::string, std::string, std::less<>>;
  using key_type = Map::key_type;
  using mapped_type = Map::mapped_type;
  using value_type = Map::value_type;
  using size_type = Map::size_type;
  using const_iterator = Map::const_iterator;
  using iterator = const_iterator;

  Labels() = default;
  Labels(std::initializer_list<value_type> entries);
  Labels(Map entries);  // NOLINT(*-explicit-*): it stands in for a Map.
  Labels(const Labels& other);
  Labels(Labels&&) noexcept = default;
  Labels& operator=(const Labels& other) { return *this = Labels(other); }
  Labels& operator=(Labels&&) noexcept = default;
  ~Labels();

  const Map& map() const;
  iterator begin() const { return map().begin(); }
  iterator end() const { return map().end(); }
  std::size_t size() const { return entries_ ? entries_->size() : 0; }
  bool empty() const { return size() == 0; }
  iterator find(std::string_view key) const;
  iterator lower_bound(std::string_view key) const;
  bool contains(std::string_view key) const;
  const std::string& at(const std::string& key) const { return map().at(key); }

  std::string& operator[](std::string_view key);
  // These two keep a value that is already there.
  std::pair<iterator, bool> emplace(std::string_view key, std::string_view value);
  void add(const Labels& more);
  std::size_t erase(std::string_view key);
  void erase_if(const std::function<bool(const value_type&)>& is_unwanted);
  void clear() { entries_.reset(); }

  void share();
  std::size_t hash() const;

  friend bool operator==(const Labels& a, const Labels& b) {
    return a.entries_ == b.entries_ || a.map() == b.map();
  }
  friend auto operator<=>(const Labels& a, const Labels& b) { return a.map() <=> b.map(); }

 private:
  Map& writable();

  std::shared_ptr<Map> entries_;  // May be null if there are none.
  bool is_shared_ = false;        // Then `*entries_` never changes. Otherwise it is ours alone.
};

// The value, or "" if the key is absent.
std::string_view value_of(const Labels& labels, std::string_view key);

}  // namespace drover::kube
