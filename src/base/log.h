#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include <boost/json/value.hpp>
#include <boost/json/value_from.hpp>

#include "base/error.h"

// Structured logs on standard error, one line each. Callable from any thread:
//   log::warn("endpoint ejected", {{"endpoint", address}, {"failures", 3}});
namespace drover::log {

enum class Level : std::uint8_t { debug, info, warn, error };
enum class Format : std::uint8_t { json, text };

struct Field {
  template <class T>
  Field(std::string_view name, const T& content)
      : key(name), value(boost::json::value_from(content)) {}

  std::string_view key;
  boost::json::value value;
};
using Fields = std::initializer_list<Field>;

Result<Level> parse_level(std::string_view name);

// Moves writing to a thread, so that a slow reader blocks no loop; once 1,024 lines wait, the
// oldest are dropped. Without one, lines are written at once, as text. Destroying it writes what
// waits.
class Writer {
 public:
  Writer(Level level, Format format);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();
};

void write(Level level, std::string_view message, Fields fields);

inline void debug(std::string_view message, Fields fields = {}) {
  write(Level::debug, message, fields);
}
inline void info(std::string_view message, Fields fields = {}) {
  write(Level::info, message, fields);
}
inline void warn(std::string_view message, Fields fields = {}) {
  write(Level::warn, message, fields);
}
inline void error(std::string_view message, Fields fields = {}) {
  write(Level::error, message, fields);
}

}  // namespace drover::log
