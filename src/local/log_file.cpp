#include "local/log_file.h"

#include <fcntl.h>

#include <array>
#include <cstdio>

#include "base/async.h"
#include "base/files.h"

namespace drover::local {

LogFile::LogFile(std::filesystem::path path, std::size_t limit)
    : path_(std::move(path)), limit_(limit) {
  open();
}

void LogFile::open() {
  file_ = Fd(::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  size_ = static_cast<std::size_t>(std::max<off_t>(::lseek(file_.get(), 0, SEEK_END), 0));
}

void LogFile::append(std::string_view bytes) {
  if (size_ > 0 && size_ + bytes.size() > limit_) {
    std::ignore = std::rename(path_.c_str(), older(path_).c_str());
    open();
  }
  if (write_all(file_.get(), bytes)) size_ += bytes.size();
}

std::string_view last_lines(std::string_view text, std::size_t count) {
  std::size_t start = text.size();
  for (; count > 0 && start > 0; --count) {
    const std::size_t newline = text.substr(0, start - 1).rfind('\n');
    start = newline == std::string_view::npos ? 0 : newline + 1;
  }
  return text.substr(start);
}

Task<> pump(Fd read_end, std::function<void(std::string_view)> take) {
  Pollable pipe(std::move(read_end));
  std::array<char, 16384> block{};
  while (true) {
    const ssize_t count = ::read(pipe.fd(), block.data(), block.size());
    if (count > 0) {
      take({block.data(), static_cast<std::size_t>(count)});
      co_await Yield();  // A program that never stops printing must not own the loop.
    } else if (count < 0 && errno == EAGAIN) {
      co_await pipe.changed.wait();
    } else {
      co_return;
    }
  }
}

}  // namespace drover::local
