#include "actuation/pods/instance.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include <boost/json/serialize.hpp>
#include <fmt/ranges.h>

#include "actuation/pods/digest.h"
#include "actuation/pods/go_yaml.h"
#include "actuation/pods/marks.h"
#include "base/text.h"
#include "kube/codec.h"
#include "kube/selector.h"

namespace drover::actuation {
namespace {

// All of it is recorded in the launcher's annotations, which hold 256 KiB.
constexpr std::size_t max_config_bytes = 64U << 10U;

bool is_reserved_key(std::string_view key) {
  constexpr std::string_view prefixes[] = {
      protocol_prefix,     "kubernetes.io/",      "k8s.io/",
      label::may_sleep,    label::sleeper_prefix, annotation::serving_port,
      "drover.dev/slept-", "drover.dev/drain.",   "drover.dev/failed"};
  return std::ranges::any_of(prefixes, [&](auto prefix) { return key.starts_with(prefix); });
}

std::optional<std::string_view> key_problem(std::string_view key, const kube::Labels& present) {
  if (!kube::is_label_key(key)) return "is not a valid key";
  if (is_reserved_key(key)) return "is reserved";
  if (present.contains(key)) return "is already on the launcher";
  return std::nullopt;
}

// Words are named by their place, since one may be a key.
std::optional<std::string> options_problem(const api::ModelServerConfig& config) {
  std::string options = config.options;
  std::ranges::replace_if(options, [](char c) { return c >= '\t' && c <= '\r'; }, ' ');
  const std::vector<std::string_view> words = split(options, ' ');
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const auto flag = word.starts_with("--") ? cut(word, "=") : std::nullopt;
    const std::string_view value = flag ? flag->second : word;
    if (std::ranges::any_of(word, [](unsigned char c) { return c < ' '; }))
      return fmt::format("word {} has a control character", i + 1);
    if (value.starts_with('"') || value.starts_with('\'') || word == "\\")
      return fmt::format(
          "word {} is quoted or escaped as for a shell, but options are only split at white space",
          i + 1);
    if ((flag ? flag->first : word) != "--port") continue;
    const std::string_view port = flag || i + 1 == words.size() ? value : words[i + 1];
    if (port != std::to_string(config.port))
      return "--port differs from modelServerConfig.port; leave it out";
  }
  return std::nullopt;
}

}  // namespace

std::string instance_id(const api::ModelServerConfig& config, std::span<const std::string> gpus) {
  std::string digest = digest_of(fmt::format("{};gpus={}", go_yaml(config), fmt::join(gpus, ",")));
  std::ranges::replace(digest, '+', '-');
  std::ranges::replace(digest, '/', '_');
  return "I" + digest + "i";  // A label's value starts and ends with a letter or a digit.
}

boost::json::object create_body(const api::InferenceServerConfig& config,
                                std::span<const std::string> gpus, std::int32_t port) {
  const api::ModelServerConfig& server = config.spec.model_server_config;
  boost::json::object body;
  body["options"] = fmt::format("{} --port {}", server.options, port);
  if (!gpus.empty()) body["gpu_uuids"] = boost::json::array(gpus.begin(), gpus.end());
  if (!server.env_vars.empty()) body["env_vars"] = kube::encode(server.env_vars);
  body["annotations"] = boost::json::object{{instance_note::port, std::to_string(port)},
                                            {instance_note::server_config, config.metadata.name}};
  return body;
}

std::vector<std::string> problems_of(const api::InferenceServerConfig& config) {
  const api::ModelServerConfig& server = config.spec.model_server_config;
  if (boost::json::serialize(kube::encode(server)).size() > max_config_bytes)
    return {"modelServerConfig is larger than 64 KiB"};
  std::vector<std::string> problems = routing_problems(server.labels, server.annotations);
  if (std::cmp_equal(server.port, launcher_port))
    problems.push_back(fmt::format("port {} is the launcher's own", launcher_port));
  if (const auto problem = options_problem(server)) problems.push_back("options: " + *problem);
  for (const auto& [name, value] : server.env_vars) {
    if (name.empty() || name.contains('=') || name.contains('\0') || value.contains('\0'))
      problems.push_back(fmt::format("env_vars: {:?} cannot be a variable", truncate(name, 100)));
  }
  const auto level = kube::value_of(config.metadata.annotations, annotation::sleep_level);
  if (!level.empty() && level != "1" && level != "2")
    problems.push_back(fmt::format("{} must be 1 or 2", annotation::sleep_level));
  return problems;
}

std::vector<std::string> routing_problems(const kube::Labels& labels,
                                          const kube::Labels& annotations,
                                          const kube::ObjectMeta& launcher) {
  std::vector<std::string> problems;
  for (const auto& [key, value] : labels) {
    auto problem = key_problem(key, launcher.labels);
    if (!problem && !kube::is_label_value(value)) problem = "has a value that no label can have";
    if (problem) problems.push_back(fmt::format("label {:?} {}", truncate(key, 320), *problem));
  }
  for (const auto& [key, value] : annotations) {
    if (const auto problem = key_problem(key, launcher.annotations))
      problems.push_back(fmt::format("annotation {:?} {}", truncate(key, 320), *problem));
  }
  return problems;
}

}  // namespace drover::actuation
