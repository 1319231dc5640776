#pragma once

#include <string>
#include <string_view>

#include "api/dual_pods.h"
#include "base/error.h"
#include "net/head.h"

// Who may reach a requester or a launcher.
namespace drover::agents {

inline constexpr const char* token_variable = api::dual::token_variable;

struct TokenOptions {
  std::string file;
  bool none = false;
};

class Token {
 public:
  // From the file, or else the variable. Having neither is an error, unless none is wanted.
  // The variable is wiped, since children could read it in /proc.
  static Result<Token> load(const TokenOptions& options);

  bool admits(const net::Head& request) const;

 private:
  std::string secret_;  // Empty admits everyone.
};

// Pods of the one-machine cluster share a network, and each has its own address on loopback. Any
// other pod listens on every address, which is "". Outside a pod it is loopback.
std::string own_host();

}  // namespace drover::agents
