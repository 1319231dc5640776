#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace drover::driver {

// lm_eval's command line. An option is read as `--name value` or as `--name=value`.
class HarnessCommand {
 public:
  using ModelArgs = std::vector<std::pair<std::string, std::string>>;

  explicit HarnessCommand(std::vector<std::string> words) : words_(std::move(words)) {}

  const std::vector<std::string>& words() const { return words_; }

  // Empty for an option that has no value.
  std::optional<std::string> option(std::string_view name) const;
  void set_option(std::string_view name, std::string_view value);
  // Also under the shorter names that Python's parser takes for it.
  void drop_switch(std::string_view name);

  ModelArgs model_args() const;
  std::optional<std::string> model_arg(std::string_view name) const;
  // Without a value, removes it.
  void set_model_arg(std::string_view name, std::optional<std::string> value);

  // Puts `program` in the place of `python -m lm_eval`.
  void run_as(const std::string& program);

 private:
  std::vector<std::string> words_;
};

// Whether lm_eval reads a model argument as false or None.
bool is_off(std::string_view value);

}  // namespace drover::driver
