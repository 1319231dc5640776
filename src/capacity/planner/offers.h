#pragma once

#include <span>
#include <string_view>

#include "capacity/planner/problem.h"

// Everything that the pools can buy, with the labels that each machine would have.
namespace drover::capacity::planner {

// The key itself, unless it is a beta alias.
std::string_view stable_key(std::string_view key);
bool is_well_known(std::string_view key);

// The value under a stable key or its alias, or null.
const std::string* find_label(const kube::Labels& labels, std::string_view key);

// Whether a label with this value, or none if it is null, meets the requirement.
bool meets(const std::string* value, const api::NodeRequirement& requirement);

// An offering through one pool, with one value for each key that the pool leaves open.
struct Offer {
  std::size_t pool = 0;
  std::size_t type = 0;
  std::size_t offering = 0;
  double price = 0;
  const InstanceType* instance = nullptr;
  std::shared_ptr<const kube::Labels> added;  // By the pool.

  const Offering& bought() const { return instance->offerings[offering]; }
  const std::string* label(std::string_view key) const;
  kube::Labels labels() const;
};

// Heaviest pools first, and then cheapest first. The options say which open keys matter.
std::vector<Offer> list_offers(const Problem& problem, std::span<const Option* const> options);

}  // namespace drover::capacity::planner
