#include "evaluation/pods/settings.h"

#include "base/text.h"

namespace drover::evaluation {
namespace {

// Reads one ConfigMap's values, and collects what is wrong with them.
class ConfigReader {
 public:
  ConfigReader(std::string_view name, const kube::Labels& data, std::vector<std::string>& wrong)
      : name_(name), data_(&data), wrong_(&wrong) {}

  std::string_view text(std::string_view key) const { return trim(kube::value_of(*data_, key)); }

  // Go's spellings, as TrustyAI's users have written them.
  void flag(std::string_view key, bool& to, bool if_unreadable) {
    const std::string_view given = text(key);
    if (given.empty()) return;
    const auto is_any = [&](std::initializer_list<std::string_view> words) {
      return std::ranges::any_of(
          words, [&](std::string_view each) { return equals_ignoring_case(given, each); });
    };
    to = is_any({"true", "t", "1"});
    if (to || is_any({"false", "f", "0"})) return;
    to = if_unreadable;
    complain(key, "true or false");
  }

  void count(std::string_view key, std::int64_t& to) {
    if (text(key).empty()) return;
    const std::int64_t given = parse_number<std::int64_t>(text(key)).value_or(0);
    if (given > 0) {
      to = given;
    } else {
      complain(key, "a whole number above 0");
    }
  }

  void pull_policy(std::string_view key, std::string& to) {
    const std::string_view given = text(key);
    if (given == "Always" || given == "IfNotPresent" || given == "Never") {
      to = given;
    } else if (!given.empty()) {
      complain(key, "Always, IfNotPresent or Never");
    }
  }

 private:
  void complain(std::string_view key, std::string_view wanted) {
    wrong_->push_back(fmt::format("the ConfigMap {} has {:?} for {}, which must be {}", name_,
                                  truncate(text(key), 64), key, wanted));
  }

  std::string_view name_;
  const kube::Labels* data_;
  std::vector<std::string>* wrong_;
};

}  // namespace

std::vector<std::string> Settings::apply(const Sources& sources) {
  std::vector<std::string> wrong;
  if (sources.operator_config != nullptr) {
    ConfigReader read(operator_config_name, *sources.operator_config, wrong);
    if (!read.text("lmes-pod-image").empty()) image = read.text("lmes-pod-image");
    read.pull_policy("lmes-image-pull-policy", pull_policy);
    read.count("lmes-default-batch-size", default_batch_size);
    read.count("lmes-max-batch-size", max_batch_size);
    read.flag("lmes-detect-device", detect_device, detect_device);
    read.flag("lmes-allow-online", allow_online, false);
    read.flag("lmes-allow-code-execution", allow_code, false);
  }
  if (sources.dsc_config != nullptr) {
    ConfigReader read(dsc_config_name, *sources.dsc_config, wrong);
    allow_online = allow_code = false;
    read.flag("eval.lmeval.permitOnline", allow_online, false);
    read.flag("eval.lmeval.permitCodeExecution", allow_code, false);
  }
  if (!sources.related_image.empty()) image = sources.related_image;
  return wrong;
}

}  // namespace drover::evaluation
