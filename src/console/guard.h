#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "net/exchange.h"

namespace drover::console {

// "localhost", or an address that only this machine can reach.
bool is_loopback(std::string_view host);

// The file's one line, which must be long enough not to be guessed.
Result<std::string> read_token(const std::filesystem::path& file);

// Decides who may use the admin port.
class Guard {
 public:
  // With no file, no token is asked for, which is safe only on loopback.
  Guard(bool on_loopback, std::filesystem::path token_file);

  // Nothing if the request may pass.
  std::optional<net::Response> refusal_for(const net::Head& request);

 private:
  std::optional<net::Response> check_token(const net::Head& request);

  bool on_loopback_;
  std::filesystem::path token_file_;
  Result<std::string> token_;
  Instant next_reading_;
};

}  // namespace drover::console
