#include "capacity/ledger.h"

#include <ranges>

#include <boost/json/serialize.hpp>

#include "api/node_labels.h"
#include "base/text.h"
#include "kube/json_text.h"

namespace drover::capacity::managed {
namespace {

// Together these keep the ledger within a ConfigMap's megabyte.
constexpr std::size_t max_shortages = 1000;
constexpr std::size_t max_sightings = 200;
constexpr std::size_t max_why = 240;

constexpr Duration longest_memory = 24h;

template <class T, class Time>
void keep_latest(ByName<T>& entries, std::size_t limit, Time time) {
  while (entries.size() > limit) {
    entries.erase(std::ranges::min_element(
        entries, {}, [&](const auto& entry) { return std::invoke(time, entry.second).time; }));
  }
}

void shrink_to(api::ResourceList& allocatable, const api::ResourceList& real) {
  for (auto& [name, amount] : allocatable) {
    if (name == "pods" || name == "ephemeral-storage") continue;  // These are the node class's.
    if (const auto found = real.find(name); found != real.end())
      amount = std::min(amount, found->second);
  }
}

}  // namespace

std::string offering_key(std::string_view type, const kube::Labels& labels) {
  return fmt::format("{}/{}/{}", type, kube::value_of(labels, api::node_label::zone),
                     kube::value_of(labels, api::node_label::capacity_type));
}

std::string offering_key(const kube::Labels& labels) {
  return offering_key(kube::value_of(labels, api::node_label::instance_type), labels);
}

Result<Ledger> Ledger::parse(std::string_view text) {
  auto ledger = kube::parse_json(text).and_then(kube::decode<Ledger>);
  if (ledger && ledger->version != 1) return fail("its version is {}, not 1", ledger->version);
  return ledger;
}

std::string Ledger::text() const { return boost::json::serialize(kube::encode(*this)); }

const Shortage* Ledger::in_force(std::string_view key, WallTime now) const {
  const auto found = shortages.find(key);
  return found != shortages.end() && now < found->second.until.time ? &found->second : nullptr;
}

void Ledger::add_shortage(std::span<const std::string> failed, const Attempt& attempt, WallTime now,
                          const BackoffRange& backoff) {
  WallTime until = now;
  for (const std::string& key : failed) {
    Shortage& shortage = shortages[key];
    // Claims that were made together fail together, and count once.
    if (shortage.count <= 0 || attempt.began >= shortage.since.time) {
      shortage.count = std::clamp(shortage.count, 0, 999) + 1;
      shortage.since = {now};
    }
    Duration pause = backoff.first;
    for (int i = 1; i < shortage.count && pause < backoff.most; ++i) pause *= 2;
    shortage.until = {std::max<WallTime>(shortage.until.time, now + std::min(pause, backoff.most))};
    shortage.why = truncate(attempt.why, max_why);
    shortage.model = attempt.model;
    until = std::max(until, shortage.until.time);
  }
  for (Shortage& other : shortages | std::views::values) {
    if (attempt.model.empty() || other.model != attempt.model || other.until.time <= attempt.began)
      continue;
    other.until = {
        std::max(other.until.time, std::min<WallTime>(until, other.since.time + longest_memory))};
  }
  keep_latest(shortages, max_shortages, &Shortage::until);
}

void Ledger::add_success(std::string_view key, WallTime began) {
  const auto found = shortages.find(key);
  if (found != shortages.end() && began > found->second.since.time) shortages.erase(found);
}

void Ledger::add_sighting(Sighting sighting) {
  if (!sighting.labels.contains(api::node_label::instance_type)) return;
  Sighting& known = sightings[offering_key(sighting.labels)];
  if (sighting.seen.time >= known.seen.time) known = std::move(sighting);
  keep_latest(sightings, max_sightings, &Sighting::seen);
}

void Ledger::forget_old(WallTime now, Duration grace) {
  std::erase_if(shortages,
                [&](const auto& entry) { return now > entry.second.until.time + grace; });
  std::erase_if(sightings,
                [&](const auto& entry) { return now > entry.second.seen.time + longest_memory; });
}

std::shared_ptr<const Catalog> Ledger::amend(std::shared_ptr<const Catalog> catalog,
                                             WallTime now) const {
  if (catalog && shortages.empty() && sightings.empty()) return catalog;
  Catalog amended = catalog ? *catalog : Catalog();
  for (const Sighting& seen : sightings | std::views::values) {
    const std::string name(kube::value_of(seen.labels, api::node_label::instance_type));
    auto type = std::ranges::find(amended, name, &InstanceType::name);
    if (type == amended.end() && catalog) continue;
    if (type == amended.end()) type = amended.insert(type, {name, seen.capacity, seen.allocatable});
    shrink_to(type->allocatable, seen.allocatable);
    if (!catalog) type->offerings.push_back({.labels = seen.labels, .price = 1});
  }
  for (InstanceType& type : amended) {
    for (Offering& offering : type.offerings) {
      if (const Shortage* shortage = in_force(offering_key(type.name, offering.labels), now))
        offering.unavailable = shortage->why;
    }
  }
  return std::make_shared<const Catalog>(std::move(amended));
}

}  // namespace drover::capacity::managed
