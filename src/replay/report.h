#pragma once

#include <cstddef>
#include <string>

#include "replay/player.h"
#include "replay/summary.h"

// A replay in words.
namespace drover::replay {

// Three digits and a unit: "84.2 ms", "1.20 s".
std::string format_seconds(double seconds);

std::string text_report(const Summary& summary);
std::string json_report(const Summary& summary);

// One line that is narrower than `columns`.
std::string progress_bar(const Progress& progress, std::size_t columns);

}  // namespace drover::replay
