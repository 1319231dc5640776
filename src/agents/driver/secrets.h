#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agents/driver/command.h"
#include "base/process.h"

namespace drover::driver {

inline constexpr std::string_view hidden_text = "[hidden]";

// Of a variable or a model argument, such as OPENAI_API_KEY or auth_token.
bool names_secret(std::string_view name);

// Rewrites what lm_eval prints and saves, since it repeats its arguments.
class Censor {
 public:
  Censor(const HarnessCommand& command, const Environment& environment);

  void replace(std::string from, std::string to);
  std::string clean(std::string_view text) const;

 private:
  std::vector<std::pair<std::string, std::string>> replacements_;  // The longest first.
};

}  // namespace drover::driver
