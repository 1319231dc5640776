#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <string>
#include <string_view>

#include "base/clock.h"

// A container's log is a file of records, one to a line: "TIME F text" ends a line of output, and
// "TIME P text" is a part of one. Parts are written at once, so a progress bar shows as it moves.
namespace drover::local {

std::string to_records(std::string_view output, WallTime time);

// Turns records back into output, wherever the pieces that it is fed end.
class LogDecoder {
 public:
  static constexpr std::uint64_t no_limit = std::numeric_limits<std::uint64_t>::max();

  struct Options {
    std::uint64_t skipped_lines = 0;
    WallTime since;
    bool timestamps = false;
    std::uint64_t byte_limit = no_limit;
  };

  explicit LogDecoder(const Options& options);

  std::string feed(std::string_view records);

  std::uint64_t lines_begun() const { return lines_begun_; }
  bool exhausted() const { return options_.byte_limit == 0; }

 private:
  void decode(std::string_view record, std::string& output);

  Options options_;
  std::string since_;
  std::string unfinished_;  // At most one record, which is one read of a pipe.
  std::uint64_t lines_begun_ = 0;
  bool inside_line_ = false;
  bool shows_line_ = false;
};

// One run of one container.
struct LogSource {
  std::filesystem::path path;
  std::weak_ptr<const void> writer;  // Expires when nothing more will be written.
};

}  // namespace drover::local
