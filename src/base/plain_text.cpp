#include "base/plain_text.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"

namespace drover {
namespace {

bool starts_character(unsigned char c) { return (c & 0xC0U) != 0x80U; }

// How many bytes the control character at its start has, or 0.
std::size_t control_length(std::string_view text) {
  const auto is_between = [&](std::string_view first, std::string_view last) {
    const std::string_view start = text.substr(0, first.size());
    return start >= first && start <= last;
  };
  if (static_cast<unsigned char>(text.front()) < ' ' || text.front() == '\x7F') return 1;
  if (is_between("\xC2\x80", "\xC2\x9F")) return 2;
  // Separators of lines, and overrides of the direction of writing.
  // NOLINTNEXTLINE(misc-misleading-bidirectional)
  if (is_between("\xE2\x80\xA8", "\xE2\x80\xAE") || is_between("\xE2\x81\xA6", "\xE2\x81\xA9"))
    return 3;
  return 0;
}

unsigned code_point_of(std::string_view character) {
  const auto first = static_cast<unsigned char>(character.front());
  unsigned point = character.size() == 1 ? first : first & (0x7FU >> character.size());
  for (const unsigned char c : character.substr(1)) point = (point << 6U) | (c & 0x3FU);
  return point;
}

}  // namespace

std::string printable(std::string_view text) {
  const std::string valid = valid_utf8(text);
  std::string plain;
  for (std::string_view rest = valid; !rest.empty();) {
    const std::size_t control = control_length(rest);
    plain += control > 0 ? ' ' : rest.front();
    rest.remove_prefix(std::max<std::size_t>(control, 1));
  }
  return plain;
}

std::string printable_lines(std::string_view text) {
  std::string plain;
  for (const auto line : std::views::split(text, '\n'))
    plain += printable(std::string_view(line)) + '\n';
  if (!plain.empty()) plain.pop_back();
  return plain;
}

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (auto&& [width, cell] : std::views::zip(widths, row))
      width = std::max(width, characters_in(printable(cell)));
  }
  std::string table;
  for (const auto& row : rows) {
    std::string line;
    for (const auto& [width, cell] : std::views::zip(widths, row)) {
      const std::string plain = printable(cell);
      line += plain + std::string(width - characters_in(plain) + 2, ' ');
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return table;
}

std::string printable_json(std::string_view json) {
  const std::string valid = valid_utf8(json);
  std::string plain;
  for (std::string_view rest = valid; !rest.empty();) {
    // JSON has those below the space only between its tokens.
    const std::size_t control =
        static_cast<unsigned char>(rest.front()) < ' ' ? 0 : control_length(rest);
    if (control > 0) {
      plain += fmt::format("\\u{:04x}", code_point_of(rest.substr(0, control)));
    } else {
      plain += rest.front();
    }
    rest.remove_prefix(std::max<std::size_t>(control, 1));
  }
  return plain;
}

bool has_control_characters(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c == 0x7F; });
}

std::string age_text(Duration age) {
  if (age < 2min) return fmt::format("{}s", std::max<std::int64_t>(age / 1s, 0));
  if (age < 2h) return fmt::format("{}m", age / 1min);
  return age < 48h ? fmt::format("{}h", age / 1h) : fmt::format("{}d", age / 24h);
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::size_t characters_in(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

std::string shortened(std::string_view text, std::size_t width) {
  if (characters_in(text) <= width) return std::string(text);
  const std::size_t dots = std::min<std::size_t>(width, 3);
  std::size_t end = 0;
  for (std::size_t kept = 0; !starts_character(text[end]) || kept++ < width - dots;) ++end;
  return std::string(text.substr(0, end)) + std::string(dots, '.');
}

}  // namespace drover
