#include "sim/exposition.h"

#include <algorithm>
#include <array>
#include <charconv>

#include <fmt/format.h>

namespace drover::sim {
namespace {

void append_as_python(std::string& text, double value) {
  std::array<char, 32> digits{};
  const auto style = value >= 1e6 ? std::chars_format::scientific : std::chars_format::general;
  const bool whole = value < 1e6 && value == static_cast<double>(static_cast<long>(value));
  const auto written = whole ? std::to_chars(digits.begin(), digits.end(), static_cast<long>(value))
                             : std::to_chars(digits.begin(), digits.end(), value, style);
  text.append(digits.data(), written.ptr);
  if (whole) text += ".0";
}

}  // namespace

void Exposition::describe(std::string_view name, std::string_view suffix, std::string_view type) {
  fmt::format_to(std::back_inserter(text_), "# HELP {0}{1} A simulated {2}.\n# TYPE {0}{1} {2}\n",
                 name, suffix, type);
}

void Exposition::line(std::string_view name, std::string_view suffix, std::string_view labels,
                      double value) {
  text_.append(name).append(suffix).append(labels).push_back(' ');
  append_as_python(text_, value);
  text_ += '\n';
}

std::string Exposition::spell(const Labels& labels) const {
  Labels all = common_;
  all.append_range(labels);
  std::ranges::sort(all, {}, &Labels::value_type::first);
  std::string text;
  for (const auto& [name, value] : all) {
    text.append(text.empty() ? "{" : ",").append(name).append("=\"");
    for (const char c : value) {
      if (c == '"' || c == '\\' || c == '\n') text += '\\';
      text += c == '\n' ? 'n' : c;
    }
    text += '"';
  }
  return text.empty() ? text : text + '}';
}

void Exposition::add_created(std::string_view name, const auto& series) {
  if (!series.empty()) describe(name, "_created", "gauge");
  for (const auto& one : series) line(name, "_created", spell(one.labels), created_);
}

void Exposition::gauge(std::string_view name, const std::vector<Sample>& samples) {
  describe(name, "", "gauge");
  for (const Sample& sample : samples) line(name, "", spell(sample.labels), sample.value);
}

void Exposition::bare_counter(std::string_view name, const std::vector<Sample>& samples) {
  describe(name, "_total", "counter");
  for (const Sample& sample : samples) line(name, "_total", spell(sample.labels), sample.value);
}

void Exposition::counter(std::string_view name, const std::vector<Sample>& samples) {
  bare_counter(name, samples);
  add_created(name, samples);
}

void Exposition::histogram(std::string_view name, const std::vector<Distribution>& distributions) {
  describe(name, "", "histogram");
  for (const auto& [labels, histogram] : distributions) {
    Labels with_bound = labels;
    with_bound.emplace_back("le", "");
    const std::string pattern = spell(with_bound);
    const std::size_t gap = pattern.find(R"(le="")") + 4;
    std::string bucket;
    double count = 0;
    for (std::size_t i = 0; i < histogram->counts.size(); ++i) {
      bucket.assign(pattern, 0, gap);
      if (i < histogram->bounds.size()) {
        append_as_python(bucket, histogram->bounds[i]);
      } else {
        bucket += "+Inf";
      }
      count += static_cast<double>(histogram->counts[i]);
      line(name, "_bucket", bucket.append(pattern, gap), count);
    }
    line(name, "_count", spell(labels), count);
    line(name, "_sum", spell(labels), histogram->sum);
  }
  add_created(name, distributions);
}

void Exposition::summary(std::string_view name, const std::vector<Summary>& summaries) {
  describe(name, "", "summary");
  for (const Summary& one : summaries) {
    line(name, "_count", spell(one.labels), one.count);
    line(name, "_sum", spell(one.labels), one.sum);
  }
  add_created(name, summaries);
}

}  // namespace drover::sim
