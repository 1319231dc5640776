#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/metrics.h"
#include "picker/histogram.h"

namespace drover::picker {

using Label = std::pair<std::string_view, std::string_view>;
using Labels = std::vector<Label>;

inline Labels operator+(Labels labels, Label more) {
  labels.push_back(more);
  return labels;
}

// Gathers the picker's part of a metrics page. Samples with equal labels are summed, so a figure
// can be given under a name that has fewer labels than it was recorded with.
class Page {
 public:
  // One figure's names in the two generations. Either may be empty.
  struct Names {
    std::string_view older;
    std::string_view newer;  // After "llm_d_epp_".
    std::string_view help;
  };
  struct LabelSets {
    explicit(false) LabelSets(const Labels& both) : older(both), newer(both) {}
    LabelSets(Labels for_older, Labels for_newer)
        : older(std::move(for_older)), newer(std::move(for_newer)) {}

    Labels older;
    Labels newer;
  };

  explicit Page(Metrics::Families& families) : families_(&families) {}

  // A counter or a histogram that has counted nothing is left out.
  void counter(const Names& names, const LabelSets& labels, double value);
  void gauge(const Names& names, const LabelSets& labels, double value);
  void histogram(const Names& names, const LabelSets& labels, const Histogram& histogram);

 private:
  struct Index {
    std::size_t family = 0;
    std::map<std::vector<std::string>, std::size_t> samples;
  };

  template <class Add>
  void under_both_names(const Names& names, const LabelSets& labels, prometheus::MetricType type,
                        const Add& add);
  prometheus::ClientMetric& sample(std::string name, std::string_view help,
                                   prometheus::MetricType type, const Labels& labels);

  Metrics::Families* families_;
  std::map<std::string, Index> indexes_;
};

}  // namespace drover::picker
