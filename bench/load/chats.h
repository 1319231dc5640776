#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "base/backoff.h"

namespace drover::load {

struct ChatShape {
  std::string host;
  std::size_t bytes = 4096;  // Of the body, exactly.
  std::size_t tokens = 16;
  bool stream = false;
};

// A request in wire form, most of which is borrowed from the Chats that made it.
struct Chat {
  std::array<std::string_view, 4> parts() const { return {start, label, prose, end}; }

  std::string_view start;
  std::string label;
  std::string_view prose;
  std::string end;
};

// Makes chat requests: half a system prompt that all share, and half a user's message. That starts
// with a label that is never repeated, so no prefix cache has seen any of it.
class Chats {
 public:
  static constexpr std::size_t smallest = 1024;

  explicit Chats(const ChatShape& shape);

  Chat next();

 private:
  std::string corpus_;
  std::string start_;
  std::string end_;
  std::size_t message_bytes_;
  Random random_ = fresh_random();
};

}  // namespace drover::load
