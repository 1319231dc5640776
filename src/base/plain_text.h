#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"

// Text that is fit for a terminal, even if others wrote it.
namespace drover {

// With a space for whatever could steer a terminal or turn its text around.
std::string printable(std::string_view text);
std::string printable_lines(std::string_view text);  // Keeps newlines.

// The same JSON value, with those characters as escapes.
std::string printable_json(std::string_view json);

bool has_control_characters(std::string_view text);  // Those of ASCII.

// In one unit: "90s", "5m", "3h" or "2d".
std::string age_text(Duration age);
// "1 pod", "2 pods".
std::string count_of(std::size_t count, std::string_view noun);

std::size_t characters_in(std::string_view text);

// At most `width` characters, of which the last three are dots if it was longer.
std::string shortened(std::string_view text, std::size_t width);

// Aligned columns of printable cells. The first row is the header.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace drover
