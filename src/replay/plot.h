#pragma once

#include <span>
#include <string>

#include "replay/outcome.h"
#include "replay/trace.h"

// Time to first token, on a logarithmic scale, against the time at which each request was due.
namespace drover::replay {

// Columns that rise to the p50 and p90 of their slice of time. Empty if no token came.
std::string terminal_plot(const Trace& trace, std::span<const Outcome> outcomes);

// A dot for each request, under lines for p50 and p90.
std::string svg_plot(const Trace& trace, std::span<const Outcome> outcomes);

}  // namespace drover::replay
