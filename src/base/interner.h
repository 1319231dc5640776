#pragma once

#include <cstddef>
#include <memory>
#include <unordered_map>

namespace drover {

// Lets equal values share one copy, for as long as someone holds it. It belongs to one thread, but
// what it hands out does not.
template <class T>
class Interner {
 public:
  // The known value that equals `fresh`, or else `fresh`. Of two with one hash, the newer is kept.
  std::shared_ptr<T> share(std::shared_ptr<T> fresh, std::size_t hash) {
    if (known_.size() >= sweep_at_) {
      std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = least_sweep + known_.size() + (known_.size() / 2);
    }
    std::weak_ptr<T>& slot = known_[hash];
    if (auto known = slot.lock(); known && *known == *fresh) return known;
    slot = fresh;
    return fresh;
  }

  std::size_t size() const { return known_.size(); }

 private:
  static constexpr std::size_t least_sweep = 64;

  std::unordered_map<std::size_t, std::weak_ptr<T>> known_;
  std::size_t sweep_at_ = least_sweep;
};

}  // namespace drover
