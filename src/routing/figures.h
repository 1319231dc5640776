#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"

// A router's traffic in few enough bytes to be read every second, and alike for both front doors.
namespace drover::routing {

inline constexpr std::string_view figures_path = "/traffic";

// In seconds. The histograms of both doors have these bounds among theirs.
inline constexpr std::array first_token_bounds{0.005, 0.025, 0.05, 0.1,  0.2,  0.4,  0.8,
                                               1.5,   3.0,   6.0,  10.0, 20.0, 45.0, 120.0};

struct ModelFigures {
  ModelFigures& operator+=(const ModelFigures& more);
  ModelFigures since(const ModelFigures& before) const;  // No count is below 0.

  // Adds a bucket of a finer histogram.
  void add_first_tokens(double upper_bound, std::int64_t count);

  std::int64_t requests = 0;
  std::int64_t failed = 0;
  std::int64_t prompt_tokens = 0;  // This and the next are the router's estimates.
  std::int64_t cached_tokens = 0;
  std::array<std::int64_t, first_token_bounds.size() + 1> first_tokens{};  // The last has no bound.

  bool operator==(const ModelFigures&) const = default;
};

// By full name; "" for requests that named no model that is known.
using FiguresByModel = std::map<std::string, ModelFigures, std::less<>>;

// Counted since the router started.
struct Figures {
  static constexpr std::size_t most_models = 8192;

  std::string router;  // Random, so a restart at the same address is another router.
  FiguresByModel models;

  bool operator==(const Figures&) const = default;
};

// {"NAME": [requests, failed, prompt tokens, cached tokens, first tokens by bound...]}, without a
// row's final zeros.
std::string format_figures(const FiguresByModel& models);

std::string format_figures(const Figures& figures);
Result<Figures> parse_figures(std::string_view text);

}  // namespace drover::routing
