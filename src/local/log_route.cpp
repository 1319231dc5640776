#include "local/log_route.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <deque>

#include "base/text.h"
#include "local/log_file.h"
#include "local/pod_spec.h"

namespace drover::local {
namespace {

// Reads a LogFile from its oldest byte on, across rotations.
class LogCursor {
 public:
  explicit LogCursor(std::filesystem::path path) : path_(std::move(path)) {
    open(LogFile::older(path_));
    open(path_);
  }

  // Empty if that is all for now. Valid until the next call.
  std::string_view read() {
    while (!files_.empty()) {
      const ssize_t count = ::read(files_.front().get(), block_.data(), block_.size());
      if (count > 0) return {block_.data(), static_cast<std::size_t>(count)};
      if (files_.size() == 1) {
        if (is_open(path_)) break;
        if (!is_open(LogFile::older(path_))) open(LogFile::older(path_));  // We fell far behind.
        open(path_);
      }
      files_.pop_front();
    }
    return {};
  }

 private:
  void open(const std::filesystem::path& path) {
    Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (file) files_.push_back(std::move(file));
  }

  bool is_open(const std::filesystem::path& path) const {
    struct stat named{};
    struct stat opened{};
    return ::stat(path.c_str(), &named) == 0 && ::fstat(files_.front().get(), &opened) == 0 &&
           named.st_ino == opened.st_ino;
  }

  std::filesystem::path path_;
  std::deque<Fd> files_;
  std::array<char, 65536> block_{};
};

Task<std::uint64_t> count_lines(const std::filesystem::path& path) {
  LogCursor cursor(path);
  LogDecoder decoder({.skipped_lines = LogDecoder::no_limit});
  for (std::string_view piece = cursor.read(); !piece.empty(); piece = cursor.read()) {
    decoder.feed(piece);
    co_await Yield();
  }
  co_return decoder.lines_begun();
}

// The API server has checked these, and is the only client.
std::optional<std::uint64_t> count_in(const net::Head& request, std::string_view name) {
  return parse_number<std::uint64_t>(request.query(name).value_or(""));
}

LogDecoder::Options log_options(const net::Head& request) {
  LogDecoder::Options options{
      .since = parse_timestamp(request.query("sinceTime").value_or("")).value_or(WallTime()),
      .timestamps = request.query("timestamps") == "true",
      .byte_limit = count_in(request, "limitBytes").value_or(LogDecoder::no_limit)};
  if (const auto seconds = count_in(request, "sinceSeconds")) {
    options.since = wall_now() - spec_seconds(static_cast<std::int64_t>(*seconds));
  }
  return options;
}

}  // namespace

Task<> serve_log(net::Exchange& exchange, LogSource source, Event& written) {
  const bool follows = exchange.request().query("follow") == "true";
  LogDecoder::Options options = log_options(exchange.request());
  if (const auto tail = count_in(exchange.request(), "tailLines")) {
    const std::uint64_t lines = co_await count_lines(source.path);
    options.skipped_lines = lines - std::min(lines, *tail);
  }
  LogCursor cursor(source.path);
  LogDecoder decoder(options);
  exchange.begin(200, "Content-Type: text/plain\r\n");
  if (!co_await exchange.write("")) co_return;
  while (!decoder.exhausted()) {
    const std::string_view piece = cursor.read();
    if (piece.empty() && (!follows || source.writer.expired())) break;
    if (piece.empty()) {
      co_await written.wait();
      continue;
    }
    const std::string output = decoder.feed(piece);
    if (!co_await exchange.write(output)) co_return;
    co_await Yield();
  }
  co_await exchange.finish();
}

}  // namespace drover::local
