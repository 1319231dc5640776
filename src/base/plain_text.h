#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// Others' text, made fit for a terminal.
namespace drover {

// With a space for whatever could steer a terminal or turn its text around.
std::string printable(std::string_view text);
std::string printable_lines(std::string_view text);  // Keeps newlines.

// The same JSON value, with those characters as escapes.
std::string printable_json(std::string_view json);

std::size_t characters_in(std::string_view text);

// At most `width` characters, of which the last three are dots if it was longer.
std::string shortened(std::string_view text, std::size_t width);

// Aligned columns of printable cells. The first row is the header.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace drover
