#pragma once

#include <optional>
#include <string>

#include "base/clock.h"
#include "replay/answer.h"

namespace drover::replay {

struct Problem {
  std::string kind;     // Such as "timeout" or "HTTP 503".
  std::string message;  // One short line with no key in it.
};

// What has become of one request so far. Times count from when the trace wanted it sent.
struct Outcome {
  Duration sent{};
  bool was_held = false;  // By the bound on open requests.
  std::optional<Duration> first_token;
  std::optional<Duration> ended;
  std::optional<Usage> usage;
  std::optional<Problem> problem;

  // A failed request has none, however soon its first token came.
  std::optional<Duration> ttft() const { return problem ? std::nullopt : first_token; }
};

}  // namespace drover::replay
