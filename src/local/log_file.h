#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/task.h"

namespace drover::local {

// A log that takes at most twice its limit: a full file becomes PATH.1, in place of the last.
// What cannot be written is dropped, since a full disk must not stop the program that logs.
class LogFile {
 public:
  static constexpr std::size_t default_limit = 10U << 20U;

  explicit LogFile(std::filesystem::path path, std::size_t limit = default_limit);

  // `bytes` stay together in one file.
  void append(std::string_view bytes);

  const std::filesystem::path& path() const { return path_; }
  static std::filesystem::path older(std::filesystem::path path) { return path.concat(".1"); }

 private:
  void open();

  std::filesystem::path path_;
  std::size_t limit_;
  Fd file_;
  std::size_t size_ = 0;
};

// The end of `text`: at most `count` lines.
std::string_view last_lines(std::string_view text, std::size_t count);

// Hands over what comes through a pipe, until every writer has closed it.
Task<> pump(Fd read_end, std::function<void(std::string_view)> take);

}  // namespace drover::local
