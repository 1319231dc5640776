#include "engine/load.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"

namespace drover::engine {
namespace {

enum class Meaning : std::uint8_t { waiting, running, cache_use, cache_tokens, cache_shape };

struct Gauge {
  std::string_view name;
  Meaning meaning;
  std::string_view block_size_label;  // For `cache_shape`.
  std::string_view block_count_label;
};

constexpr std::array gauges{
    Gauge{"vllm:num_requests_waiting", Meaning::waiting},
    Gauge{"vllm:num_requests_running", Meaning::running},
    Gauge{"vllm:kv_cache_usage_perc", Meaning::cache_use},
    Gauge{"vllm:gpu_cache_usage_perc", Meaning::cache_use},
    Gauge{"vllm:cache_config_info", Meaning::cache_shape, "block_size", "num_gpu_blocks"},
    Gauge{"sglang:num_queue_reqs", Meaning::waiting},
    Gauge{"sglang:num_running_reqs", Meaning::running},
    Gauge{"sglang:token_usage", Meaning::cache_use},
    Gauge{"sglang:cache_config_info", Meaning::cache_shape, "page_size", "num_pages"},
    Gauge{"sglang:max_total_num_tokens", Meaning::cache_tokens},
    Gauge{"llamacpp:requests_deferred", Meaning::waiting},
    Gauge{"llamacpp:requests_processing", Meaning::running},
    Gauge{"llamacpp:kv_cache_usage_ratio", Meaning::cache_use},
    Gauge{"trtllm_num_requests_waiting", Meaning::waiting},
    Gauge{"trtllm_num_requests_running", Meaning::running},
    Gauge{"trtllm_kv_cache_utilization", Meaning::cache_use},
};

// A page is a tenant's word, so its figures are kept in a range where sums cannot overflow.
constexpr double most_requests = 1e6;
constexpr double most_tokens = 1e10;

const Gauge* gauge_of(std::string_view line) {
  const auto* found = std::ranges::find_if(gauges, [&](const Gauge& gauge) {
    const std::size_t length = gauge.name.size();
    return line.size() > length && (line[length] == '{' || line[length] == ' ') &&
           line.starts_with(gauge.name);
  });
  return found == gauges.end() ? nullptr : found;
}

std::optional<double> parse_amount(std::string_view text) {
  const auto number = parse_number<double>(text);
  return number && std::isfinite(*number) && *number >= 0 ? number : std::nullopt;
}

// Takes one `name="value"` off the front of a label list.
std::optional<std::pair<std::string_view, std::string_view>> take_label(std::string_view& rest) {
  const auto parts = cut(rest, "=\"");
  if (!parts || parts->first.contains('}')) return std::nullopt;
  const auto [name, quoted] = *parts;
  std::size_t end = 0;
  while (end < quoted.size() && quoted[end] != '"') end += quoted[end] == '\\' ? 2 : 1;
  if (end >= quoted.size()) return std::nullopt;
  rest = quoted.substr(end + 1);
  return std::pair(trim(name.substr(name.starts_with(',') ? 1 : 0)), quoted.substr(0, end));
}

// `rest` is what follows the metric's name.
std::optional<double> sample_of(const Gauge& gauge, std::string_view rest) {
  double block_size = 0;
  double block_count = 0;
  if (rest.starts_with('{')) {
    rest.remove_prefix(1);
    while (const auto label = take_label(rest)) {
      const auto& [name, value] = *label;
      if (name == gauge.block_size_label) block_size = parse_amount(value).value_or(0);
      if (name == gauge.block_count_label) block_count = parse_amount(value).value_or(0);
    }
    const auto closed = cut(rest, "}");
    if (!closed) return std::nullopt;
    rest = closed->second;
  }
  if (gauge.meaning == Meaning::cache_shape) return block_size * block_count;
  rest = trim(rest);
  return parse_amount(rest.substr(0, rest.find(' ')));  // A timestamp may follow.
}

struct Total {
  double sum = 0;
  int count = 0;
};

}  // namespace

std::optional<Load> parse_load(std::string_view page) {
  std::array<Total, 5> totals{};
  const auto total = [&](Meaning meaning) -> Total& {
    return totals.at(std::to_underlying(meaning));
  };
  while (!page.empty()) {
    const std::string_view line = page.substr(0, page.find('\n'));
    page.remove_prefix(std::min(line.size() + 1, page.size()));
    const Gauge* gauge = line.starts_with('#') ? nullptr : gauge_of(line);
    if (gauge == nullptr) continue;
    if (const auto value = sample_of(*gauge, line.substr(gauge->name.size()))) {
      total(gauge->meaning).sum += *value;
      ++total(gauge->meaning).count;
    }
  }
  if (total(Meaning::waiting).count + total(Meaning::running).count == 0) return std::nullopt;

  const Total& use = total(Meaning::cache_use);
  const double tokens = std::max(total(Meaning::cache_tokens).sum, total(Meaning::cache_shape).sum);
  return Load{
      .waiting = static_cast<std::uint32_t>(std::min(total(Meaning::waiting).sum, most_requests)),
      .running = static_cast<std::uint32_t>(std::min(total(Meaning::running).sum, most_requests)),
      .cache_use = std::min(use.sum / std::max(use.count, 1), 1.0),
      .cache_tokens = static_cast<std::uint64_t>(std::min(tokens, most_tokens))};
}

}  // namespace drover::engine
