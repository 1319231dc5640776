#include "picker/stats.h"

#include <bit>
#include <unordered_set>

namespace drover::picker {
namespace {

constexpr std::string_view other_value = "other";

void append_number(std::string& key, std::int32_t number) {
  const auto image = std::bit_cast<std::array<char, sizeof number>>(number);
  key.append(image.data(), image.size());
}

}  // namespace

std::string_view Stats::intern(Values& values, std::string_view value, std::size_t limit) {
  if (value.empty()) return "";
  std::string clean = valid_utf8(truncate(value, longest_value));
  if (const auto found = values.find(clean); found != values.end()) return *found;
  return values.size() < limit ? *values.insert(std::move(clean)).first : other_value;
}

const std::string& Stats::key_of(const RequestLabels& labels) {
  key_.clear();
  append_number(key_, labels.priority);
  for (std::string_view value :
       {labels.pool, labels.model, labels.target_model, labels.rewrite, labels.tenant}) {
    value = truncate(value, longest_value);
    append_number(key_, static_cast<std::int32_t>(value.size()));
    key_ += value;
  }
  return key_;
}

RequestSeries& Stats::series(const RequestLabels& labels) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = series_.find(key_of(labels)); found != series_.end()) return found->second;
  RequestLabels capped{.pool = intern(resources_, labels.pool, most_series),
                       .model = intern(models_, labels.model, most_values),
                       .target_model = intern(models_, labels.target_model, most_values),
                       .rewrite = intern(resources_, labels.rewrite, most_series),
                       .tenant = intern(tenants_, labels.tenant, most_values),
                       .priority = labels.priority};
  if (series_.size() >= most_series && !series_.contains(key_of(capped)))
    capped.model = capped.target_model = capped.tenant = other_value;
  const auto [entry, is_new] = series_.try_emplace(key_of(capped));
  if (is_new) entry->second.labels = capped;
  return entry->second;
}

void Stats::count_pick(const std::shared_ptr<routing::Endpoint>& endpoint,
                       const RequestSeries& series) {
  const std::scoped_lock lock(mutex_);
  std::string_view model = series.labels.target_model;  // Interned, so its address stands for it.
  if (picks_.size() >= most_pick_series && !picks_.contains({endpoint.get(), model.data()}))
    model = other_value;
  ++picks_.try_emplace({endpoint.get(), model.data()}, endpoint, model).first->second.count;
}

void Stats::forget_endpoints_outside(const routing::RouteTable& table) {
  const std::unordered_set listed(table.endpoints.begin(), table.endpoints.end());
  const std::scoped_lock lock(mutex_);
  std::erase_if(picks_, [&](const auto& entry) { return !listed.contains(entry.second.endpoint); });
}

std::vector<const RequestSeries*> Stats::all_series() const {
  const std::scoped_lock lock(mutex_);
  std::vector<const RequestSeries*> all;
  all.reserve(series_.size());
  for (const auto& entry : series_) all.push_back(&entry.second);
  return all;
}

std::vector<Stats::Picks> Stats::all_picks() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Picks> all;
  all.reserve(picks_.size());
  for (const auto& entry : picks_) all.push_back(entry.second);
  return all;
}

}  // namespace drover::picker
