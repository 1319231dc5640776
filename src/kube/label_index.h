#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kube/labels.h"

// Joins pods and selectors without trying every pair. Both indexes go by hashes of a selector's
// `matchLabels`, so they give candidates, in no order, which the caller must still match. What they
// point to must stay where it is until it is erased.
namespace drover::kube {
namespace detail {

using Postings = std::set<std::pair<std::uint64_t, const void*>>;

class ByLabels {
 public:
  void add(std::string_view ns, const Labels& labels, const void* thing);
  void erase(std::string_view ns, const Labels& labels, const void* thing);
  std::vector<const void*> find(std::string_view ns, const Labels& wanted) const;

 private:
  Postings postings_;
};

class BySelector {
 public:
  void add(std::string_view ns, const Labels& wanted, const void* thing);
  void erase(std::string_view ns, const Labels& wanted, const void* thing);
  std::vector<const void*> find(std::string_view ns, const Labels& labels) const;

 private:
  using Keys = std::vector<std::string>;

  Postings postings_;
  // By namespace: the few sets of keys that selectors have, and how many have each.
  std::map<std::string, std::map<Keys, std::size_t>, std::less<>> key_sets_;
};

template <class T, class Core>
class Typed {
 public:
  void add(std::string_view ns, const Labels& its, const T* thing) { core_.add(ns, its, thing); }
  void erase(std::string_view ns, const Labels& its, const T* thing) {
    core_.erase(ns, its, thing);
  }
  std::vector<const T*> candidates(std::string_view ns, const Labels& others) const {
    std::vector<const T*> found;
    for (const void* each : core_.find(ns, others)) found.push_back(static_cast<const T*>(each));
    return found;
  }

 private:
  Core core_;
};

}  // namespace detail

// Things are added with their labels, and found by a selector's.
template <class T>
using LabelIndex = detail::Typed<T, detail::ByLabels>;

// Things are added with their selectors' labels, and found by a pod's.
template <class T>
using SelectorIndex = detail::Typed<T, detail::BySelector>;

}  // namespace drover::kube
