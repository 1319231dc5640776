#include "kube/labels.h"

#include <algorithm>

#include <xxhash.h>

#include "base/interner.h"

namespace drover::kube {

Labels::Labels(std::initializer_list<value_type> entries) : Labels(Map(entries)) {}

Labels::Labels(Map entries) {
  if (!entries.empty()) entries_ = std::make_shared<Map>(std::move(entries));
}

Labels::Labels(const Labels& other)
    : entries_(other.is_shared_ || !other.entries_ ? other.entries_
                                                   : std::make_shared<Map>(*other.entries_)),
      is_shared_(other.is_shared_) {}

Labels::~Labels() = default;

const Labels::Map& Labels::map() const {
  static const Map none;
  return entries_ ? *entries_ : none;
}

Labels::Map& Labels::writable() {
  if (std::exchange(is_shared_, false) || !entries_) entries_ = std::make_shared<Map>(map());
  return *entries_;
}

Labels::iterator Labels::find(std::string_view key) const { return map().find(key); }

Labels::iterator Labels::lower_bound(std::string_view key) const { return map().lower_bound(key); }

bool Labels::contains(std::string_view key) const { return entries_ && entries_->contains(key); }

// Arguments are copied first, since they may be views into the map that `writable` lets go.
std::string& Labels::operator[](std::string_view key) {
  std::string own_key(key);
  return writable()[std::move(own_key)];
}

std::pair<Labels::iterator, bool> Labels::emplace(std::string_view key, std::string_view value) {
  std::pair<std::string, std::string> entry(key, value);
  return writable().insert(std::move(entry));
}

void Labels::add(const Labels& more) {
  if (!more.empty()) writable().insert_range(more.map());
}

std::size_t Labels::erase(std::string_view key) {
  if (!contains(key)) return 0;
  const std::string own_key(key);
  return writable().erase(own_key);
}

void Labels::erase_if(const std::function<bool(const value_type&)>& is_unwanted) {
  if (std::ranges::any_of(map(), is_unwanted)) std::erase_if(writable(), is_unwanted);
}

void Labels::share() {
  thread_local Interner<Map> known;
  if (empty()) entries_.reset();
  if (!entries_ || std::exchange(is_shared_, true)) return;
  entries_ = known.share(entries_, hash());
}

std::size_t Labels::hash() const {
  std::size_t hash = 0;
  for (const auto& [key, value] : map()) {
    hash = XXH3_64bits_withSeed(key.data(), key.size(), hash);
    hash = XXH3_64bits_withSeed(value.data(), value.size(), hash);
  }
  return hash;
}

std::string_view value_of(const Labels& labels, std::string_view key) {
  const auto found = labels.find(key);
  return found == labels.end() ? std::string_view() : found->second;
}

}  // namespace drover::kube
