#include "picker/page.h"

#include <limits>

namespace drover::picker {

using prometheus::ClientMetric;
using prometheus::MetricType;

ClientMetric& Page::sample(std::string name, std::string_view help, MetricType type,
                           const Labels& labels) {
  const auto [index, new_family] = indexes_.try_emplace(name, families_->size());
  if (new_family) families_->emplace_back(std::move(name), std::string(help), type);
  std::vector<ClientMetric>& samples = (*families_)[index->second.family].metric;

  std::vector<std::string> values;
  values.reserve(labels.size());
  for (const Label& label : labels) values.emplace_back(label.second);
  const auto [place, is_new] = index->second.samples.try_emplace(std::move(values), samples.size());
  if (is_new) {
    auto& named = samples.emplace_back().label;
    named.reserve(labels.size());
    for (const auto& [key, value] : labels)
      named.emplace_back(std::string(key), std::string(value));
    std::ranges::sort(named, {}, &ClientMetric::Label::name);
  }
  return samples[place->second];
}

template <class Add>
void Page::under_both_names(const Names& names, const LabelSets& labels, MetricType type,
                            const Add& add) {
  if (!names.older.empty()) add(sample(std::string(names.older), names.help, type, labels.older));
  if (!names.newer.empty())
    add(sample(std::string("llm_d_epp_").append(names.newer), names.help, type, labels.newer));
}

void Page::counter(const Names& names, const LabelSets& labels, double value) {
  if (value == 0) return;
  under_both_names(names, labels, MetricType::Counter,
                   [&](ClientMetric& into) { into.counter.value += value; });
}

void Page::gauge(const Names& names, const LabelSets& labels, double value) {
  under_both_names(names, labels, MetricType::Gauge,
                   [&](ClientMetric& into) { into.gauge.value += value; });
}

void Page::histogram(const Names& names, const LabelSets& labels, const Histogram& histogram) {
  if (histogram.count() == 0) return;
  under_both_names(names, labels, MetricType::Histogram, [&](ClientMetric& into) {
    auto& buckets = into.histogram.bucket;
    buckets.resize(histogram.counts().size());
    std::uint64_t count = 0;
    for (std::size_t i = 0; i < buckets.size(); ++i) {
      count += static_cast<std::uint64_t>(histogram.counts()[i].value());
      buckets[i].cumulative_count += count;
      buckets[i].upper_bound = i < histogram.bounds().size()
                                   ? histogram.bounds()[i]
                                   : std::numeric_limits<double>::infinity();
    }
    into.histogram.sample_count += count;
    into.histogram.sample_sum += histogram.sum();
  });
}

}  // namespace drover::picker
