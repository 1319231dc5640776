#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <boost/describe.hpp>

#include "base/error.h"

// A user's own prompts and expected answers, from JSON or CSV.
namespace drover::dataset {

inline constexpr std::size_t most_bytes = 64U << 20U;  // Of one file, unpacked.
inline constexpr std::size_t most_answers = 26;        // For one prompt.

struct Options {
  std::string prompt;              // The column, by name or from 1. Empty means a usual name.
  std::string answer;              // The same.
  std::string match = "exact";     // Or "contains" or "number".
  std::optional<bool> first_line;  // Whether the rest of a reply is ignored.
};
BOOST_DESCRIBE_STRUCT(Options, (), (prompt, answer, match, first_line))

struct Row {
  std::string prompt;
  std::vector<std::string> answers;  // Any of them is right. They are trimmed, and none is empty.

  bool operator==(const Row&) const = default;
};

struct Dataset {
  std::string task;
  Options options;
  std::vector<Row> rows;  // Never empty.
};

// The file's name only tells the format where its content does not. Errors give the line.
Result<std::vector<Row>> read_rows(std::string_view file_name, std::string_view bytes,
                                   const Options& options);

}  // namespace drover::dataset
