#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace drover::net {

struct Header {
  std::string_view name;
  std::string_view value;
};

// Headers to send.
using Headers = std::vector<std::pair<std::string, std::string>>;

// Appends "name: value\r\n". Control characters become spaces, so a value cannot start a new line.
void append_header(std::string& lines, std::string_view name, std::string_view value);

std::string_view reason_phrase(int status);

// The start line and headers of an HTTP/1.x message. Its views point into its own copy of the text.
class Head {
 public:
  enum class Kind : std::uint8_t { request, response };
  enum class Framing : std::uint8_t { length, chunked, until_close };

  Head() = default;
  Head(Head&&) = default;
  Head& operator=(Head&&) = default;

  // `text` runs through the blank line. Parsing again reuses the memory.
  Result<> parse(Kind kind, std::string_view text);

  Head copy() const;

  // The first header of that name in any letter case, or "".
  std::string_view get(std::string_view name) const;

  // Whether a header describes this one connection, so that a proxy must not pass it on.
  bool is_hop_by_hop(std::string_view name) const;

  std::string_view path() const { return target.substr(0, target.find('?')); }

  // A query parameter, percent-decoded.
  std::optional<std::string> query(std::string_view name) const;

  std::string_view method;
  std::string_view target;
  int status = 0;
  bool is_http_1_0 = false;
  bool keep_alive = false;
  Framing framing = Framing::length;
  std::uint64_t content_length = 0;
  std::vector<Header> headers;

 private:
  Result<> settle_framing(Kind kind, std::optional<std::uint64_t> length);

  std::vector<char> text_;
  bool names_own_hops_ = false;  // `Connection` lists more than the usual words.
};

}  // namespace drover::net
