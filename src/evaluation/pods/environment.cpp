// The main container's variables.

#include "api/eval_switches.h"
#include "evaluation/pods/parts.h"
#include "workload/json_edit.h"

namespace drover::evaluation::pods {
namespace {

using workload::variable;

// Each can make the harness load a file of the job's choosing, which could then undo the others.
constexpr auto code_loaders = std::to_array<std::string_view>(
    {"PATH", "LD_PRELOAD", "LD_AUDIT", "PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP",
     "PYTHONUSERBASE", "PYTHONPLATLIBDIR", "PYTHONPYCACHEPREFIX", "PYTHONWARNINGS"});

json::object from_secret(std::string_view name, const api::SecretKey& key) {
  return {{"name", name}, {"valueFrom", json::object{{"secretKeyRef", kube::encode(key)}}}};
}

std::string_view verifies(std::optional<bool> asked) {
  return asked.value_or(true) ? "true" : "false";
}

void add_bucket_variables(json::array& env, const api::OfflineBucket& s3) {
  env.push_back(from_secret("AWS_ACCESS_KEY_ID", s3.access_key_id));
  env.push_back(from_secret("AWS_SECRET_ACCESS_KEY", s3.secret_access_key));
  env.push_back(from_secret("AWS_DEFAULT_REGION", s3.region));
  env.push_back(from_secret("AWS_S3_BUCKET", s3.bucket));
  env.push_back(from_secret("AWS_S3_ENDPOINT", s3.endpoint));
  env.push_back(variable("AWS_PATH", s3.path));
  env.push_back(variable("S3_VERIFY_SSL", verifies(s3.verify_ssl)));
  if (s3.ca_bundle)
    env.push_back(
        variable("AWS_CA_BUNDLE", fmt::format("{}/{}", bucket_ca_dir, s3.ca_bundle->key)));
}

void add_registry_variables(json::array& env, const api::OciOutput& oci, std::string_view job) {
  env.push_back(from_secret("OCI_REGISTRY", oci.registry));
  env.push_back(variable("OCI_REPOSITORY", oci.repository));
  env.push_back(variable("OCI_TAG", oci.tag.empty() ? shortened(job, 128) : oci.tag));
  if (!oci.subject.empty()) env.push_back(variable("OCI_SUBJECT", oci.subject));
  if (oci.username) env.push_back(from_secret("OCI_USERNAME", *oci.username));
  if (oci.password) env.push_back(from_secret("OCI_PASSWORD", *oci.password));
  if (oci.docker_config_json) {
    env.push_back(
        variable("OCI_DOCKER_CONFIG", fmt::format("{}/{}", docker_config_dir, docker_config_file)));
  }
  env.push_back(variable("OCI_VERIFY_SSL", verifies(oci.verify_ssl)));
}

// Those that the job cannot replace.
json::array fixed_variables(const Recipe& recipe) {
  const api::EvalSpec& spec = recipe.job.spec;
  json::array env{variable("HF_HUB_DISABLE_TELEMETRY", "1"), variable("DO_NOT_TRACK", "1")};
  for (const std::string_view name : api::code_switches)
    env.push_back(variable(name, recipe.runs_code() ? "1" : "0"));
  env.push_back(variable("UNITXT_ALLOW_UNVERIFIED_CODE", recipe.runs_code() ? "True" : "False"));
  if (!recipe.online()) {
    for (const std::string_view name : api::offline_switches) env.push_back(variable(name, "1"));
    env.push_back(variable("UNITXT_USE_ONLY_LOCAL_CATALOGS", "True"));
  }
  if (spec.offline && spec.offline->storage.s3)
    add_bucket_variables(env, *spec.offline->storage.s3);
  if (spec.outputs.oci) add_registry_variables(env, *spec.outputs.oci, recipe.job.metadata.name);
  if (recipe.has_ca_bundle) env.push_back(variable("REQUESTS_CA_BUNDLE", ca_file));
  return env;
}

}  // namespace

json::array environment_for(const Recipe& recipe, std::vector<std::string>& ignored) {
  json::array fixed = fixed_variables(recipe);
  json::array env{variable("HF_HOME", hub_home), variable("UNITXT_CATALOGS", catalogs_dir)};
  for (const json::value each : recipe.job.spec.pod.container.env) {
    const std::string_view name = kube::string_at(each, "/name");
    if (const json::object* ours = workload::find_entry(fixed, name);
        ours != nullptr || std::ranges::contains(api::offline_switches, name)) {
      if (ours == nullptr || each != *ours)
        ignored.push_back(fmt::format("the variable {} is not the job's to set", name));
    } else if (!recipe.runs_code() && std::ranges::contains(code_loaders, name)) {
      ignored.push_back(fmt::format("the variable {} takes allowCodeExecution", name));
    } else {
      // Kueue refuses a name that comes twice. The last keeps its place, as it may refer to others.
      const auto repeats = std::ranges::remove(
          env, name, [](const json::value& known) { return kube::string_at(known, "/name"); });
      env.erase(repeats.begin(), repeats.end());
      env.push_back(each);
    }
  }
  env.insert(env.end(), fixed.begin(), fixed.end());
  return env;
}

}  // namespace drover::evaluation::pods
