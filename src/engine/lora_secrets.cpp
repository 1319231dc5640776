#include "engine/lora_secrets.h"

#include <algorithm>
#include <array>

#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "net/url.h"

namespace drover::engine {
namespace {

constexpr std::size_t shortest_within_words = 4;
constexpr std::size_t shortest_part = 8;

std::string json_escaped(std::string_view text) {
  const std::string quoted = boost::json::serialize(text);
  return quoted.substr(1, quoted.size() - 2);
}

bool is_word_at(std::string_view text, std::size_t at) {
  if (at >= text.size()) return false;
  return is_alphanumeric(text[at]);
}

}  // namespace

void Secrets::add(std::string_view value) {
  value = trim(value);
  if (value.empty()) return;
  for (std::string spelling :
       {std::string(value), json_escaped(value), net::percent_encode(value)}) {
    if (!std::ranges::contains(spellings_, spelling)) spellings_.push_back(std::move(spelling));
  }
  if (!value.contains('\n')) return;
  for (const std::string_view line : split(value, '\n')) {
    if (line.size() >= shortest_part) spellings_.emplace_back(line);
  }
}

void Secrets::add_url(std::string_view url) {
  if (const auto query = cut(url, "?")) {
    add(query->second);
    for (const std::string_view parameter : split(query->second, '&')) {
      const auto parts = cut(parameter, "=");
      if (parts && parts->second.size() >= shortest_part) add(parts->second);
    }
  }
  const auto after_scheme = cut(url, "://");
  if (!after_scheme) return;
  const std::string_view authority = after_scheme->second.substr(0, after_scheme->second.find('/'));
  const std::size_t at = authority.rfind('@');
  if (at == std::string_view::npos) return;
  const auto login = cut(authority.substr(0, at), ":");
  const std::string_view password = login ? login->second : authority.substr(0, at);
  add(password);
  add(net::percent_decode(password).value_or(""));
}

void Secrets::add_setting(std::string_view name, std::string_view value) {
  constexpr std::array signs{"key", "token", "secret", "password", "auth", "account", "header"};
  std::string lower(name);
  std::ranges::transform(lower, lower.begin(), to_lower);
  if (std::ranges::any_of(signs, [&](const char* sign) { return lower.contains(sign); }))
    add(value);
}

std::string Secrets::removed_from(std::string_view text) const {
  // Marked first and cut afterwards, so that secrets which overlap both go.
  std::vector<bool> hidden(text.size());
  for (const std::string& secret : spellings_) {
    for (std::size_t at = text.find(secret); at != std::string_view::npos;
         at = text.find(secret, at + secret.size())) {
      const bool within_word = is_word_at(text, at - 1) || is_word_at(text, at + secret.size());
      if (within_word && secret.size() < shortest_within_words) continue;
      std::fill_n(hidden.begin() + static_cast<std::ptrdiff_t>(at), secret.size(), true);
    }
  }
  std::string shown;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!hidden[at]) {
      shown += text[at];
    } else if (at == 0 || !hidden[at - 1]) {
      shown += "***";
    }
  }
  return shown;
}

}  // namespace drover::engine
