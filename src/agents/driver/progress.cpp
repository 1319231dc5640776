#include "agents/driver/progress.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"

namespace drover::driver {
namespace {

constexpr std::size_t max_label_bytes = 200;
constexpr std::size_t max_count_bytes = 40;

// tqdm writes "05:07" or "1:05:07", and "?" before it has a rate.
std::string bar_time(std::string_view text) {
  std::uint64_t seconds = 0;
  for (const std::string_view part : split(text, ':')) {
    seconds = (seconds * 60) + parse_number<std::uint32_t>(part).value_or(0);
  }
  return clock_time(seconds);
}

bool counts_requests(std::string_view label) {
  return label == "Requesting API" ||
         (label.starts_with("Running ") && label.ends_with(" requests"));
}

}  // namespace

std::string clock_time(std::uint64_t seconds) {
  return fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

std::optional<DrawnBar> DrawnBar::parse(std::string_view line) {
  const auto head = cut(line, "%|");
  const auto picture = head ? cut(head->second, "| ") : std::nullopt;
  const auto figures = picture ? cut(picture->second, " [") : std::nullopt;
  if (!head || !figures || figures->first.size() > max_count_bytes) return std::nullopt;
  const auto count = cut(figures->first, "/");
  const auto times = cut(figures->second.substr(0, figures->second.find_first_of(",]")), "<");
  const std::size_t digits = head->first.find_last_not_of("0123456789") + 1;
  const auto percent = parse_number<int>(head->first.substr(digits));
  if (!count || !times || !percent || *percent > 100) return std::nullopt;
  std::string_view label = trim(head->first.substr(0, digits));
  if (label.ends_with(':')) label.remove_suffix(1);
  return DrawnBar{.label = std::string(truncate(label, max_label_bytes)),
                  .percent = *percent,
                  .done = std::string(trim(count->first)),
                  .total = std::string(trim(count->second)),
                  .elapsed = bar_time(times->first),
                  .remaining = bar_time(times->second)};
}

std::optional<std::uint64_t> RequestCounter::read(std::string_view line) {
  if (line.contains("responses from cache")) counts_windows_ = line.contains("_rolling'");
  const auto after = cut(line, "Cached requests: ");
  const auto counts = after ? cut(after->second, ", Requests remaining: ") : std::nullopt;
  if (!counts) return std::nullopt;
  const auto cached = parse_number<std::uint32_t>(counts->first);
  const auto remaining = parse_number<std::uint32_t>(trim(counts->second));
  if (!cached || !remaining) return std::nullopt;
  before_bar_ = *cached;
  in_bar_ = 0;
  total_ = counts_windows_ ? 0 : before_bar_ + *remaining;
  return *cached;
}

api::EvalBar RequestCounter::show(const DrawnBar& bar) {
  api::EvalBar shown{bar.label, fmt::format("{}%", bar.percent),
                     fmt::format("{}/{}", bar.done, bar.total), bar.elapsed, bar.remaining};
  const auto steps = parse_number<std::uint32_t>(bar.done);
  if (total_ == 0 || !steps || !counts_requests(bar.label)) return shown;
  if (*steps * step_ < in_bar_) before_bar_ += in_bar_;
  in_bar_ = *steps * step_;
  const std::uint64_t done = std::min(before_bar_ + in_bar_, total_);
  shown.percent = fmt::format("{}%", done * 100 / total_);
  shown.count = fmt::format("{}/{}", done, total_);
  return shown;
}

}  // namespace drover::driver
