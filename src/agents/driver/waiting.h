#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agents/driver/options.h"
#include "base/backoff.h"
#include "base/error.h"
#include "net/client.h"

namespace drover::driver {

// What an OpenAI-style error says, or else the start of the body.
std::string complaint_in(std::string_view body);

// Decides, after each attempt at one request, whether to try again.
class Waiting {
 public:
  // What is known of the server, from any request.
  struct History {
    bool answered = false;
    bool succeeded = false;
    bool is_gateway = false;  // Drover's, which holds a request in silence while it waits.
  };

  struct Pause {
    Duration length{};
    std::string_view reason;  // Empty if it is not worth a notice.
    std::string text;
  };

  Waiting(const Patience& patience, Instant start) : patience_(patience), start_(start) {}

  // No pause if lm_eval is to have the answer, and an error if the evaluation cannot go on.
  Result<std::optional<Pause>> after(const Result<net::Fetched>& outcome, History history,
                                     Instant time);

 private:
  Result<std::optional<Pause>> after_silence(const Error& error, History history, Instant time);
  Result<std::optional<Pause>> after_timeout(History history, Instant time);
  Result<std::optional<Pause>> after_refusal(const net::Fetched& answer, Instant time);
  // Since the trouble began, not counting the time in a full pool.
  Duration troubled_for(Instant time);

  Patience patience_;
  Instant start_;
  std::optional<Instant> trouble_began_;
  std::optional<Instant> unknown_since_;
  int timeouts_ = 0;  // In a row.
  Backoff pauses_{100ms, 5s};
};

}  // namespace drover::driver
