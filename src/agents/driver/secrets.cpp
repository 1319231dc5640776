#include "agents/driver/secrets.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace drover::driver {
namespace {

// Shorter ones, such as "test", are also ordinary words.
constexpr std::size_t shortest_distinct_secret = 8;

}  // namespace

bool names_secret(std::string_view name) {
  static constexpr std::array<std::string_view, 5> endings{"key", "token", "secret", "password",
                                                           "key_id"};
  // A tokenizer's tokens.
  static constexpr std::array<std::string_view, 5> harmless{"bos_token", "eos_token", "end_token",
                                                            "pad_token", "start_token"};
  std::string lower(name);
  std::ranges::transform(lower, lower.begin(), to_lower);
  const auto ends_it = [&](std::string_view ending) { return lower.ends_with(ending); };
  return std::ranges::any_of(endings, ends_it) && std::ranges::none_of(harmless, ends_it);
}

Censor::Censor(const HarnessCommand& command, const Environment& environment) {
  const auto hide = [this](std::string_view value) {
    if (value.size() >= shortest_distinct_secret) {
      replace(std::string(value), std::string(hidden_text));
    }
  };
  for (const auto& [name, value] : environment) {
    if (names_secret(name)) hide(trim(value));
  }
  for (const auto& [name, value] : command.model_args()) {
    if (!names_secret(name)) continue;
    hide(value);
    for (const std::string_view between : {"=", "': '", "': "}) {
      replace(fmt::format("{}{}{}", name, between, value),
              fmt::format("{}{}{}", name, between, hidden_text));
    }
  }
}

void Censor::replace(std::string from, std::string to) {
  const auto shorter = std::ranges::find_if(
      replacements_, [&](const auto& other) { return other.first.size() < from.size(); });
  replacements_.emplace(shorter, std::move(from), std::move(to));
}

std::string Censor::clean(std::string_view text) const {
  std::string cleaned(text);
  for (const auto& [from, to] : replacements_) {
    for (auto at = cleaned.find(from); at != std::string::npos;
         at = cleaned.find(from, at + to.size())) {
      cleaned.replace(at, from.size(), to);
    }
  }
  return cleaned;
}

}  // namespace drover::driver
