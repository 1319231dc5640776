#include "agents/driver/command.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"

namespace drover::driver {
namespace {

bool names_option(std::string_view word, std::string_view name) {
  return word.substr(0, word.find('=')) == name;
}

bool has_value_after(const std::vector<std::string>& words, std::size_t at) {
  return !words[at].contains('=') && at + 1 < words.size() && !words[at + 1].starts_with("--");
}

}  // namespace

std::optional<std::string> HarnessCommand::option(std::string_view name) const {
  for (std::size_t at = 1; at < words_.size(); ++at) {
    if (!names_option(words_[at], name)) continue;
    if (has_value_after(words_, at)) return words_[at + 1];
    return words_[at].substr(std::min(name.size() + 1, words_[at].size()));
  }
  return std::nullopt;
}

void HarnessCommand::set_option(std::string_view name, std::string_view value) {
  std::vector<std::string> kept;
  for (std::size_t at = 0; at < words_.size(); ++at) {
    if (!names_option(words_[at], name)) {
      kept.push_back(words_[at]);
    } else if (has_value_after(words_, at)) {
      ++at;
    }
  }
  kept.push_back(fmt::format("{}={}", name, value));
  words_ = std::move(kept);
}

void HarnessCommand::drop_switch(std::string_view name) {
  std::erase_if(words_,
                [&](const std::string& word) { return word.size() > 2 && name.starts_with(word); });
}

HarnessCommand::ModelArgs HarnessCommand::model_args() const {
  const std::string text = option("--model_args").value_or("");
  ModelArgs args;
  for (const std::string_view item : split(text, ',')) {
    if (const auto pair = cut(item, "=")) {
      args.emplace_back(trim(pair->first), trim(pair->second));
    } else if (!args.empty()) {
      args.back().second += fmt::format(",{}", item);  // A list or a dictionary goes on.
    }
  }
  return args;
}

std::optional<std::string> HarnessCommand::model_arg(std::string_view name) const {
  std::optional<std::string> last;
  for (auto& [key, value] : model_args()) {
    if (key == name) last = std::move(value);
  }
  return last;
}

void HarnessCommand::set_model_arg(std::string_view name, std::optional<std::string> value) {
  ModelArgs args = model_args();
  std::erase_if(args, [&](const auto& arg) { return arg.first == name; });
  if (value) args.emplace_back(name, std::move(*value));
  std::string text;
  for (const auto& [key, content] : args) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", key, content);
  }
  set_option("--model_args", text);
}

void HarnessCommand::run_as(const std::string& program) {
  if (words_.size() < 3 || words_[1] != "-m" || words_[2] != "lm_eval") return;
  words_.erase(words_.begin(), words_.begin() + 2);
  words_.front() = program;
}

bool is_off(std::string_view value) {
  return value.empty() || value == "0" || equals_ignoring_case(value, "false") ||
         equals_ignoring_case(value, "none");
}

}  // namespace drover::driver
