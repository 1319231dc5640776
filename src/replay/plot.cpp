#include "replay/plot.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "replay/report.h"
#include "replay/summary.h"

namespace drover::replay {
namespace {

struct Slice {
  std::optional<Percentiles> ttft;
  bool has_failure = false;
};

// Where a request falls in either plot, from 0 to 1 along each axis.
class Axes {
 public:
  Axes(const Trace& trace, std::span<const Outcome> outcomes) : trace_(trace), outcomes_(outcomes) {
    if (!outcomes.empty()) span_ = to_seconds(trace.requests[outcomes.size() - 1].arrival);
    for (const Outcome& outcome : outcomes) {
      if (!outcome.ttft()) continue;
      const double seconds = std::max(to_seconds(*outcome.ttft()), 1e-4);
      least_ = std::min(least_, seconds / 1.2);
      most_ = std::max(most_, seconds * 1.2);
    }
  }

  bool empty() const { return most_ == 0; }
  double span() const { return span_; }
  double across(double seconds) const { return span_ > 0 ? seconds / span_ : 0.5; }
  double up(double seconds) const {
    return std::log(std::max(seconds, least_) / least_) / std::log(most_ / least_);
  }
  double seconds_at(double height) const { return least_ * std::pow(most_ / least_, height); }

  std::vector<Slice> slices(std::size_t count) const {
    std::vector<Slice> slices(count);
    std::vector<std::vector<double>> times(count);
    for (const auto& [request, outcome] : std::views::zip(trace_.requests, outcomes_)) {
      const double place = across(to_seconds(request.arrival)) * static_cast<double>(count);
      const std::size_t index = std::min(static_cast<std::size_t>(place), count - 1);
      if (outcome.problem) slices[index].has_failure = true;
      if (outcome.ttft()) times[index].push_back(to_seconds(*outcome.ttft()));
    }
    for (std::size_t i = 0; i < count; ++i) slices[i].ttft = Percentiles::of(std::move(times[i]));
    return slices;
  }

 private:
  const Trace& trace_;
  std::span<const Outcome> outcomes_;
  double span_ = 0;
  double least_ = HUGE_VAL;
  double most_ = 0;
};

// 1, 2 and 5 times the powers of ten, from 0.1 ms up.
auto round_seconds() {
  return std::views::iota(0, 39) | std::views::transform([](int i) {
           const int power = i / 3 - 4;
           return std::array{1, 2, 5}[i % 3] * std::pow(10.0, power);
         });
}

std::string tick_label(double seconds) {
  const bool small = seconds > 0 && seconds < 1;
  return fmt::format("{:g} {}", small ? seconds * 1000 : seconds, small ? "ms" : "s");
}

namespace svg {

constexpr double left = 70;
constexpr double right = 930;
constexpr double top = 60;
constexpr double bottom = 420;
constexpr std::size_t max_marks = 20'000;  // Of requests that were answered, and of the others.

constexpr std::string_view start =
    R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 960 480" width="960" height="480" font-family="sans-serif" font-size="13" fill="#333">
<style>.grid{stroke:#e3e3e3}.cold{fill:#5b8fc7;opacity:.5}.warm{fill:#e69f00;opacity:.7}.failed{stroke:#c00;stroke-width:1.5}.p50,.p90{fill:none;stroke:#222;stroke-width:2;stroke-linejoin:round}.p90{stroke-dasharray:6 4}</style>
<rect width="960" height="480" fill="#fff"/>
<text x="70" y="34" font-size="17">Time to first token</text>
<circle class="cold" cx="440" cy="30" r="4"/><text x="450" y="34">request</text>
<circle class="warm" cx="525" cy="30" r="4"/><text x="535" y="34">at least half cached</text>
<path class="failed" d="M688 24v12"/><text x="696" y="34">failed</text>
<path class="p50" d="M755 30h26"/><text x="787" y="34">p50</text>
<path class="p90" d="M835 30h26"/><text x="867" y="34">p90</text>
<text x="500" y="466" text-anchor="middle">When the request was due</text>
)";

double x(double across) { return std::lerp(left, right, across); }
double y(double up) { return std::lerp(bottom, top, up); }

std::string grid(const Axes& axes) {
  std::string text;
  double step = 0;
  for (const double seconds : round_seconds()) {
    if (step == 0 && seconds * 10 >= axes.span()) step = seconds;
    if (axes.empty() || axes.up(seconds) <= 0 || axes.up(seconds) > 1) continue;
    text += fmt::format(R"(<path class="grid" d="M{0} {1:.1f}H{2}"/>)"
                        R"(<text x="{0}" y="{1:.1f}" dx="-8" dy="4" text-anchor="end">{3}</text>)"
                        "\n",
                        left, y(axes.up(seconds)), right, tick_label(seconds));
  }
  for (int i = 0; i * step <= axes.span(); ++i) {
    text += fmt::format(R"(<path class="grid" d="M{0:.1f} {1}V{2}"/>)"
                        R"(<text x="{0:.1f}" y="{2}" dy="20" text-anchor="middle">{3}</text>)"
                        "\n",
                        x(axes.across(i * step)), top, bottom, tick_label(i * step));
  }
  return text;
}

std::string marks(const Axes& axes, const Trace& trace, std::span<const Outcome> outcomes) {
  const std::size_t stride = outcomes.size() / max_marks + 1;
  std::string text;
  std::size_t dots = 0;
  std::size_t failures = 0;
  for (const auto& [request, outcome] : std::views::zip(trace.requests, outcomes)) {
    const double at = x(axes.across(to_seconds(request.arrival)));
    if (outcome.problem && failures++ % stride == 0) {
      text += fmt::format("<path class=\"failed\" d=\"M{:.1f} {}v-12\"/>\n", at, top);
    } else if (outcome.ttft() && dots++ % stride == 0) {
      const Usage usage = outcome.usage.value_or(Usage());
      const bool warm = usage.cached_tokens && *usage.cached_tokens * 2 >= usage.prompt_tokens;
      text += fmt::format("<circle class=\"{}\" cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"2\"/>\n",
                          warm ? "warm" : "cold", at, y(axes.up(to_seconds(*outcome.ttft()))));
    }
  }
  return text;
}

std::string line(const Axes& axes, std::span<const Slice> slices, std::string_view name,
                 double Percentiles::* percentile) {
  std::string points;
  for (const auto& [index, slice] : std::views::enumerate(slices)) {
    if (!slice.ttft) continue;
    const double middle = (static_cast<double>(index) + 0.5) / static_cast<double>(slices.size());
    points += fmt::format("{:.1f},{:.1f} ", x(middle), y(axes.up((*slice.ttft).*percentile)));
  }
  return fmt::format("<polyline class=\"{}\" points=\"{}\"/>\n", name, points);
}

}  // namespace svg

std::string_view terminal_cell(const Axes& axes, const Slice& slice, double floor) {
  if (!slice.ttft) return " ";
  return axes.up(slice.ttft->p50) >= floor ? "█" : axes.up(slice.ttft->p90) >= floor ? "░" : " ";
}

}  // namespace

std::string terminal_plot(const Trace& trace, std::span<const Outcome> outcomes) {
  constexpr int rows = 12;
  constexpr std::size_t columns = 64;
  const Axes axes(trace, outcomes);
  if (axes.empty()) return "";
  const std::vector<Slice> slices = axes.slices(columns);
  std::string text = "Time to first token: █ p50, ░ p90, x failures\n";
  for (int row = rows - 1; row >= 0; --row) {
    const double floor = static_cast<double>(row) / rows;
    const bool labelled = row % 2 == 1;
    text += fmt::format("{:>9} {}", labelled ? format_seconds(axes.seconds_at(floor)) : "",
                        labelled ? "┤" : "│");
    for (const Slice& slice : slices) text += terminal_cell(axes, slice, floor);
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  text += fmt::format("{:>11}", "└");
  for (const Slice& slice : slices) text += slice.has_failure ? "x" : "─";
  return text + fmt::format("\n{:>12}{:>{}}\n", "0", format_seconds(axes.span()), columns - 1);
}

std::string svg_plot(const Trace& trace, std::span<const Outcome> outcomes) {
  constexpr std::size_t requests_per_slice = 40;
  const Axes axes(trace, outcomes);
  const auto slices = axes.slices(std::clamp(outcomes.size() / requests_per_slice, 2UZ, 60UZ));
  return fmt::format("{}{}{}{}{}</svg>\n", svg::start, svg::grid(axes),
                     svg::marks(axes, trace, outcomes),
                     svg::line(axes, slices, "p50", &Percentiles::p50),
                     svg::line(axes, slices, "p90", &Percentiles::p90));
}

}  // namespace drover::replay
