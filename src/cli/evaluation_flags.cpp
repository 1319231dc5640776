#include "cli/evaluation_flags.h"

#include <unistd.h>

#include <array>

#include <CLI/ExtraValidators.hpp>

#include "base/files.h"
#include "cli/flags.h"
#include "net/url.h"

namespace drover::cli {
namespace {

// A gateway that listens on every address is reached at this host's, which in a pod is the pod's.
std::string reachable_url(const std::string& listening) {
  auto url = net::Url::parse(listening);
  if (!url || (url->address.host != "0.0.0.0" && url->address.host != "::")) return listening;
  std::array<char, 256> host{};
  if (::gethostname(host.data(), host.size() - 1) != 0) return "";
  const auto found = net::resolve_blocking({host.data(), url->address.port});
  return found ? fmt::format("{}://{}", url->scheme, found->front().host_port().text()) : "";
}

}  // namespace

void EvaluationFlags::add_to(CLI::App& command) {
  evaluation::Settings& settings = options.settings;
  evaluation::Limits& limits = options.limits;
  const std::array added{
      command
          .add_option("--gateway-url", settings.gateway_url,
                      "Where pods reach the gateway; by default this process's own address")
          ->type_name("URL"),
      command.add_option("--evaluation-image", settings.image,
                         "An image with lm-evaluation-harness"),
      command
          .add_option("--evaluation-pull-policy", settings.pull_policy,
                      "For that image; by default Kubernetes decides")
          ->check(CLI::IsMember({"Always", "IfNotPresent", "Never"})),
      command.add_flag("--evaluation-allow-online", settings.allow_online,
                       "Let jobs that ask for it download models, data and tasks"),
      command.add_flag("--evaluation-allow-code", settings.allow_code,
                       "Let jobs that ask for it run code that comes with those"),
      command.add_option("--evaluation-batch-size", settings.default_batch_size,
                         "For a job that names none"),
      command.add_option("--evaluation-max-batch-size", settings.max_batch_size,
                         "The most that a job gets"),
      command.add_option("--evaluation-fs-group", fs_group,
                         "The fsGroup of pods that write to a claim; -1 for none"),
      add_duration(command, "--evaluation-timeout", limits.timeout,
                   "How long the pods of a job may take together; 0s for ever"),
      command.add_option("--evaluation-retries", limits.retries, "How many pods a job may lose")
          ->check(CLI::Range(0, 1000)),
      add_duration(command, "--evaluation-start-deadline", limits.start_deadline,
                   "How long a job waits for an image, a volume or a pod that is refused"),
      add_duration(command, "--evaluation-stuck-after", limits.stuck_after,
                   "How long a deleted pod may outlast its grace period"),
      command.add_flag("--evaluation-beside-trustyai", options.beside_trustyai,
                       "Serve LMEvalJobs even while TrustyAI's operator runs")};
  for (CLI::Option* option : added) option->group("EVALUATION");
}

Result<> EvaluationFlags::check() const {
  const evaluation::Settings& settings = options.settings;
  if (settings.image.empty()) return fail("--evaluation-image: it cannot be empty");
  if (settings.default_batch_size < 1 || settings.max_batch_size < settings.default_batch_size)
    return fail("--evaluation-batch-size: it must be from 1 to --evaluation-max-batch-size");
  if (fs_group < -1 || fs_group > std::numeric_limits<std::int32_t>::max())
    return fail("--evaluation-fs-group: it must be a group's number, or -1");
  if (options.limits.start_deadline < 1s)
    return fail("--evaluation-start-deadline: it must be at least 1s");
  if (options.limits.stuck_after < 1s)
    return fail("--evaluation-stuck-after: it must be at least 1s");
  if (settings.gateway_url.empty()) return {};
  const auto url = net::Url::parse(settings.gateway_url);
  if (!url) return wrap(url.error(), "--gateway-url");
  if ((url->scheme != "http" && url->scheme != "https") || url->path.size() > 1 ||
      !url->query.empty() || !url->user.empty())
    return fail("--gateway-url: it must be http://HOST:PORT or https://HOST:PORT");
  return {};
}

evaluation::Options EvaluationFlags::resolve(const Context& context) const {
  evaluation::Options chosen = options;
  evaluation::Settings& settings = chosen.settings;
  if (settings.gateway_url.empty()) settings.gateway_url = reachable_url(context.own_gateway);
  if (settings.gateway_url.ends_with('/')) settings.gateway_url.pop_back();
  settings.drover_image = context.drover_image;
  settings.fs_group = fs_group < 0 ? std::nullopt : std::optional(fs_group);
  chosen.related_image =
      environment_variable(evaluation::Settings::related_image_variable).value_or("");
  chosen.config_namespace = context.ns;
  return chosen;
}

}  // namespace drover::cli
