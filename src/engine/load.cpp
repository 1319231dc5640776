#include "engine/load.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/text.h"
#include "engine/dialect.h"

namespace drover::engine {
namespace {

using Meaning = Gauge::Meaning;

// A page is a tenant's word, so its figures are kept in a range where sums cannot overflow.
constexpr double most_requests = 1e6;
constexpr double most_tokens = 1e10;
constexpr std::size_t longest_adapter_list = 64U << 10U;

std::optional<double> parse_amount(std::string_view text) {
  const auto number = parse_number<double>(text);
  return number && std::isfinite(*number) && *number >= 0 ? number : std::nullopt;
}

std::uint32_t to_count(double amount) {
  return static_cast<std::uint32_t>(std::min(amount, most_requests));
}

// Takes one `name="value"` off the front of a label list.
std::optional<std::pair<std::string_view, std::string_view>> take_label(std::string_view& rest) {
  std::size_t equals = 0;
  while (equals < rest.size() && rest[equals] != '=' && rest[equals] != '}') ++equals;
  if (!rest.substr(equals).starts_with("=\"")) return std::nullopt;
  std::string_view name = rest.substr(0, equals);
  while (name.starts_with(',') || name.starts_with(' ')) name.remove_prefix(1);

  const std::string_view quoted = rest.substr(equals + 2);
  std::size_t end = 0;
  while (end < quoted.size() && quoted[end] != '"') end += quoted[end] == '\\' ? 2 : 1;
  if (end >= quoted.size()) return std::nullopt;
  rest = quoted.substr(end + 1);
  return std::pair(name, quoted.substr(0, end));
}

// A series' value, and the labels that hold figures.
struct Sample {
  double value = 0;
  std::string_view block_size;
  std::string_view block_count;
  std::string_view slots;
  std::string_view running_adapters;
  std::string_view waiting_adapters;

  void note(const Gauge& gauge, std::string_view name, std::string_view text) {
    if (name == gauge.block_size_label) block_size = text;
    if (name == gauge.block_count_label) block_count = text;
    if (name == "max_lora") slots = text;
    if (name == "running_lora_adapters") running_adapters = text;
    if (name == "waiting_lora_adapters") waiting_adapters = text;
  }
};

std::optional<Sample> sample_of(const Gauge& gauge, std::string_view line) {
  const std::size_t length = gauge.name.size();
  if (line.size() <= length || (line[length] != '{' && line[length] != ' ')) return std::nullopt;
  if (!line.starts_with(gauge.name)) return std::nullopt;

  Sample sample;
  std::string_view rest = line.substr(length);
  std::ptrdiff_t labels_missing = std::ssize(gauge.labels);
  if (rest.starts_with('{')) {
    rest.remove_prefix(1);
    while (const auto label = take_label(rest)) {
      sample.note(gauge, label->first, label->second);
      labels_missing -= std::ranges::count_if(gauge.labels, [&](const auto& wanted) {
        return wanted.first == label->first && wanted.second == label->second;
      });
    }
    const auto closed = cut(rest, "}");
    if (!closed) return std::nullopt;
    rest = closed->second;
  }
  rest = trim(rest);
  const auto value = parse_amount(rest.substr(0, rest.find(' ')));  // A timestamp may follow.
  if (!value || labels_missing > 0) return std::nullopt;
  sample.value = *value;
  return sample;
}

std::shared_ptr<const Adapters> adapters_in(const Sample& sample) {
  auto adapters = std::make_shared<Adapters>();
  adapters->slots = to_count(parse_amount(sample.slots).value_or(0));
  // vLLM names the same adapters in both labels.
  const auto add = [&names = adapters->names](std::string_view list) {
    for (const std::string_view name : split(list.substr(0, longest_adapter_list), ',')) {
      if (names.size() == Adapters::most_names) return;
      if (!std::ranges::contains(names, name)) names.emplace_back(name);
    }
  };
  add(sample.running_adapters);
  adapters->running = adapters->names.size();
  add(sample.waiting_adapters);
  return adapters;
}

// Adds up the samples of a page.
class Tally {
 public:
  void add(Meaning meaning, const Sample& sample) {
    if (meaning == Meaning::adapters) {
      // Every past state stays on the page, with the time when it last held as its value.
      if (!adapters_ || sample.value > adapters_->value) adapters_ = sample;
    } else if (meaning == Meaning::cache_shape) {
      if (const auto size = parse_amount(sample.block_size)) add(Meaning::block_size, {*size});
      if (const auto count = parse_amount(sample.block_count)) add(Meaning::block_count, {*count});
    } else {
      Total& total = totals_.at(std::to_underlying(meaning));
      total.sum += std::min(sample.value, most_tokens);
      ++total.count;
    }
  }

  std::optional<Load> load() const {
    if (of(Meaning::waiting).count + of(Meaning::running).count == 0) return std::nullopt;
    const double block_size = of(Meaning::block_size).mean();
    const double tokens =
        std::max(of(Meaning::cache_tokens).sum, block_size * of(Meaning::block_count).sum);
    Load load{.waiting = to_count(of(Meaning::waiting).sum),
              .running = to_count(of(Meaning::running).sum),
              .cache_use = std::min(of(Meaning::cache_use).mean(), 1.0),
              .cache_tokens = static_cast<std::uint64_t>(std::min(tokens, most_tokens)),
              .block_size = to_count(block_size),
              .adapters = adapters_ ? adapters_in(*adapters_) : nullptr};
    if (const Total& finished = of(Meaning::finished); finished.count > 0)
      load.finished = static_cast<std::uint64_t>(finished.sum);
    return load;
  }

 private:
  struct Total {
    double sum = 0;
    int count = 0;

    double mean() const { return sum / std::max(count, 1); }
  };

  const Total& of(Meaning meaning) const { return totals_.at(std::to_underlying(meaning)); }

  std::array<Total, std::to_underlying(Meaning::cache_shape)> totals_{};
  std::optional<Sample> adapters_;
};

}  // namespace

std::size_t Dialect::slot_of(std::string_view text) const {
  std::array<std::uint64_t, 2> start{};
  if (start_length_ == sizeof start) {  // A constant size makes this two loads and no call.
    std::memcpy(start.data(), text.data(), sizeof start);
  } else {
    text.copy(reinterpret_cast<char*>(start.data()), start_length_);
  }
  return ((start[0] * 0x9E3779B97F4A7C15U) + (start[1] * 0xC2B2AE3D27D4EB4FU)) >> 52U;
}

std::optional<Load> Dialect::read(std::string_view page) const {
  Tally tally;
  while (!page.empty()) {
    const std::string_view line = page.substr(0, page.find('\n'));
    page.remove_prefix(std::min(line.size() + 1, page.size()));
    if (line.size() <= start_length_ || !starts_[slot_of(line)]) continue;
    for (const Gauge& gauge : gauges_) {
      if (const auto sample = sample_of(gauge, line)) tally.add(gauge.meaning, *sample);
    }
  }
  return tally.load();
}

}  // namespace drover::engine
