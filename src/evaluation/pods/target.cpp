// Which server a job asks.

#include "base/text.h"
#include "evaluation/pods/parts.h"
#include "net/url.h"

namespace drover::evaluation {
namespace {

constexpr std::string_view default_concurrency = "8";

bool is_https_url(std::string_view url) {
  return equals_ignoring_case(url.substr(0, 8), "https://");
}

bool has_entry_with(const std::vector<boost::json::object>& list, std::string_view key,
                    std::string_view text) {
  return std::ranges::any_of(list, [&](const boost::json::object& each) {
    const boost::json::value* given = each.if_contains(key);
    return given != nullptr && given->is_string() && given->get_string() == text;
  });
}

}  // namespace

bool pods::is_local_backend(const api::EvalSpec& spec) { return spec.model.starts_with("local-"); }

std::string playground_named(const api::LMEvalJob& job) {
  const auto url = net::Url::parse(job.spec.model_arg("base_url"));
  if (!url || url->scheme != "http") return {};
  std::string host = url->address.host;
  std::ranges::transform(host, host.begin(), to_lower);
  const std::vector<std::string_view> parts = split(host, '.');
  if (parts.empty() || !parts[0].ends_with("-lb")) return {};
  if (parts.size() > 1 && parts[1] != job.metadata.ns) return {};
  if (parts.size() > 2 && parts[2] != "svc") return {};
  return std::string(parts[0].substr(0, parts[0].size() - 3));
}

std::optional<kube::Key> served_model(const api::LMEvalJob& job, const Settings& settings,
                                      const std::vector<std::string>& playgrounds) {
  const std::string_view model = job.spec.model_arg("model");
  if (!pods::is_local_backend(job.spec) || model.empty() || settings.gateway_url.empty()) return {};
  if (!job.spec.model_arg("base_url").empty()) {
    if (!std::ranges::contains(playgrounds, playground_named(job))) return {};
  } else if (const auto full = cut(model, "::")) {
    return kube::Key{std::string(full->first), std::string(full->second)};
  }
  return kube::Key{job.metadata.ns, std::string(model)};
}

std::vector<api::EvalArg> pods::model_args_for(const Recipe& recipe) {
  const api::EvalSpec& spec = recipe.job.spec;
  std::vector<api::EvalArg> args = spec.model_args;
  const auto served = served_model(recipe.job, recipe.settings, recipe.seen.playgrounds);
  if (!served) return args;

  std::erase_if(args,
                [](const auto& arg) { return arg.name == "model" || arg.name == "base_url"; });
  std::string_view gateway = recipe.settings.gateway_url;
  while (gateway.ends_with('/')) gateway.remove_suffix(1);
  const std::string_view route = spec.model.contains("chat") ? "chat/completions" : "completions";
  args.insert(args.begin(), {{"model", fmt::format("{}::{}", served->ns, served->name)},
                             {"base_url", fmt::format("{}/v1/{}", gateway, route)}});
  if (spec.model_arg("num_concurrent").empty())
    args.emplace_back("num_concurrent", std::string(default_concurrency));
  if (spec.model_arg("tokenizer").empty()) {
    const std::string_view backend = spec.model_arg("tokenizer_backend");
    if (backend.empty()) args.emplace_back("tokenizer_backend", "none");
    // The harness would look for a tokenizer of the full name.
    if (backend == "huggingface" || backend == "auto") args.emplace_back("tokenizer", served->name);
  }
  return args;
}

bool wants_ca_bundle(const api::LMEvalJob& job, const Settings& settings) {
  const api::EvalPod& pod = job.spec.pod;
  if (!job.spec.model_arg("verify_certificate").empty() ||
      has_entry_with(pod.container.env, "name", "REQUESTS_CA_BUNDLE") ||
      has_entry_with(pod.container.volume_mounts, "mountPath", pods::ca_file) ||
      has_entry_with(pod.volumes, "name", pods::ca_volume)) {
    return false;
  }
  const bool is_served = !playground_named(job).empty() || served_model(job, settings, {});
  return is_https_url(is_served ? settings.gateway_url : job.spec.model_arg("base_url"));
}

}  // namespace drover::evaluation
