#include "base/log.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <memory>
#include <mutex>

#include <boost/json.hpp>
#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/clock.h"
#include "base/text.h"

namespace drover::log {
namespace {

constexpr std::array<std::string_view, 4> level_names{"debug", "info", "warn", "error"};
constexpr std::size_t queued_lines = 1024;

std::atomic<Level> threshold = Level::info;
std::atomic<Format> line_format = Format::text;

struct Background {
  std::mutex mutex;
  std::shared_ptr<spdlog::details::thread_pool> thread;
  std::shared_ptr<spdlog::logger> logger;
};

Background& background() {
  static Background instance;
  return instance;
}

std::string json_line(Level level, std::string_view message, Fields fields) {
  boost::json::object line{{"time", format_timestamp(wall_now(), 3)},
                           {"level", level_names.at(std::to_underlying(level))},
                           {"msg", message}};
  for (const Field& field : fields) line[field.key] = field.value;
  return boost::json::serialize(line);
}

std::string text_line(Level level, std::string_view message, Fields fields) {
  std::string line = fmt::format("{} {:5} {}", format_timestamp(wall_now(), 3),
                                 level_names.at(std::to_underlying(level)), message);
  // Values keep their JSON quoting, so that users' text cannot forge a line.
  for (const Field& field : fields) {
    line += fmt::format(" {}={}", field.key, boost::json::serialize(field.value));
  }
  return line;
}

}  // namespace

Result<Level> parse_level(std::string_view name) {
  const auto* found = std::ranges::find(level_names, name);
  if (found == level_names.end()) return fail("{:?} is not debug, info, warn or error", name);
  return static_cast<Level>(found - level_names.begin());
}

Writer::Writer(Level level, Format format) {
  threshold = level;
  line_format = format;
  Background& state = background();
  const std::scoped_lock lock(state.mutex);
  state.thread = std::make_shared<spdlog::details::thread_pool>(queued_lines, 1);
  state.logger = std::make_shared<spdlog::async_logger>(
      "", std::make_shared<spdlog::sinks::stderr_sink_mt>(), state.thread,
      spdlog::async_overflow_policy::overrun_oldest);
  state.logger->set_pattern("%v");
}

Writer::~Writer() {
  Background& state = background();
  const std::scoped_lock lock(state.mutex);
  state.thread.reset();  // First, since TSan cannot see how libspdlog lets go of the logger.
  state.logger.reset();
}

void write(Level level, std::string_view message, Fields fields) {
  if (level < threshold.load(std::memory_order_relaxed)) return;
  const std::string line =
      valid_utf8(line_format == Format::json ? json_line(level, message, fields)
                                             : text_line(level, message, fields));
  Background& state = background();
  const std::scoped_lock lock(state.mutex);
  if (state.logger) {
    state.logger->log(spdlog::level::info, line);
  } else {
    std::fputs((line + '\n').c_str(), stderr);
  }
}

}  // namespace drover::log
