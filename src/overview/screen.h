#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "overview/explanation.h"

// Overviews and explanations as text. Nothing from the cluster in it can steer a terminal.
namespace drover::overview {

struct Screen {
  std::size_t width = 160;
  std::size_t height = 50;
  std::optional<std::size_t> rows;  // For each table, or 0 for all. By default they share `height`.
  bool has_colours = false;
};

std::string format_overview(const Overview& all, const Screen& screen);
std::string format_explanation(const Explanation& told, const Screen& screen);

// "is not serving", "has failed" and the like.
std::string verdict_of(const Explanation& told);

}  // namespace drover::overview
