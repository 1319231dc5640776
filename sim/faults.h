#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/async.h"
#include "base/backoff.h"

namespace drover::sim {

enum class Traffic : std::uint8_t { inference, health, metrics, models, other, all };

// One way to misbehave. docs/simulator.md describes the fields.
struct Fault {
  enum class Action : std::uint8_t { status, close, reset, hang, refuse };

  static Result<Fault> from_fields(const std::map<std::string, std::string>& fields);

  // "action=reset,after_tokens=3"
  static Result<Fault> from_flag(std::string_view text);

  Action action = Action::status;
  Traffic on = Traffic::inference;
  int status = 500;
  std::optional<std::size_t> after_tokens;  // Before the head if unset, and right after it if 0.
  std::optional<std::size_t> count;
  std::optional<Duration> duration;
  std::optional<std::size_t> endpoint;
  double probability = 1;
  Instant expiry = never;  // Set from `duration` when the fault takes effect.
};

// The faults that strike one endpoint's requests.
class Faults {
 public:
  static constexpr std::size_t limit = 64;

  explicit Faults(std::uint64_t seed) : random_(seed) {}

  Result<> add(Fault fault);

  // The oldest fault that strikes this request, if any does.
  std::optional<Fault> draw(Traffic traffic);

  // Also lets the requests that hang go on.
  void clear();
  Task<> hang(Instant expiry);

 private:
  std::vector<Fault> faults_;
  Random random_;
  Event cleared_;
};

}  // namespace drover::sim
