#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sim/histogram.h"

namespace drover::sim {

// Writes Prometheus text as Python's client does, since that is what scrapers of vLLM meet: counts
// look like "3.0", large numbers like "1.8e+09", labels are sorted, and `_created` series follow.
class Exposition {
 public:
  using Labels = std::vector<std::pair<std::string_view, std::string>>;
  struct Sample {
    Labels labels;
    double value = 0;
  };
  struct Distribution {
    Labels labels;
    const Histogram* histogram = nullptr;
  };
  struct Summary {
    Labels labels;
    double count = 0;
    double sum = 0;
  };

  explicit Exposition(double created) : created_(created) {}

  // Added to every series from now on.
  void set_common_labels(Labels labels) { common_ = std::move(labels); }

  void gauge(std::string_view name, const std::vector<Sample>& samples);
  void counter(std::string_view name, const std::vector<Sample>& samples);  // Adds `_total`.
  void histogram(std::string_view name, const std::vector<Distribution>& distributions);
  void summary(std::string_view name, const std::vector<Summary>& summaries);

  // The process collector's counters, which have no `_created`.
  void bare_counter(std::string_view name, const std::vector<Sample>& samples);

  std::string take() { return std::move(text_); }

 private:
  void describe(std::string_view name, std::string_view suffix, std::string_view type);
  void line(std::string_view name, std::string_view suffix, std::string_view labels, double value);
  std::string spell(const Labels& labels) const;
  void add_created(std::string_view name, const auto& series);

  double created_;
  Labels common_;
  std::string text_;
};

}  // namespace drover::sim
