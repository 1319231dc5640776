#pragma once

#include "evaluation/pods/render.h"

// The pieces that `render` puts together.
namespace drover::evaluation::pods {

namespace json = boost::json;

inline constexpr std::string_view program_volume = "shared";
inline constexpr std::string_view program_dir = "/drover";
inline constexpr std::string_view output_dir = "/opt/app-root/src/output";
inline constexpr std::string_view tasks_dir = "/opt/app-root/src/my_tasks";
inline constexpr std::string_view catalogs_dir = "/opt/app-root/src/my_catalogs";
inline constexpr std::string_view hub_home = "/opt/app-root/src/hf_home";
inline constexpr std::string_view datasets_dir = "/opt/app-root/src/datasets";
inline constexpr std::string_view resume_dir = "/opt/app-root/src/answers";
inline constexpr std::string_view bucket_ca_dir = "/etc/certificates/s3";
inline constexpr std::string_view docker_config_dir = "/etc/oci";
inline constexpr std::string_view docker_config_file = "config.json";
inline constexpr std::string_view ca_volume = "odh-ca-bundle";
inline constexpr std::string_view ca_file = "/etc/ssl/certs/odh-ca-bundle.crt";
inline constexpr std::string_view ca_key = "merged-ca-bundle.crt";

// One job, and what has been decided about it.
struct Recipe {
  const api::LMEvalJob& job;
  const Settings& settings;
  const Surroundings& seen;
  bool has_ca_bundle = false;

  bool online() const { return job.spec.allow_online && settings.allow_online; }
  bool runs_code() const { return job.spec.allow_code_execution && settings.allow_code; }
};

// Whether it has only letters, digits and characters of `others`.
bool is_made_of(std::string_view text, std::string_view others);

// The start of `name` and a hash of the whole, if it is longer than `limit`.
std::string shortened(std::string_view name, std::size_t limit);

// The first `digits` of the SHA-256 of its text.
std::string digest_of(const json::value& value, std::size_t digits);

bool is_local_backend(const api::EvalSpec& spec);

// The job's own, pointed at the gateway if Drover serves the model.
std::vector<api::EvalArg> model_args_for(const Recipe& recipe);

// Where answers are cached, or "" if they would not outlast the pod.
std::string cache_dir_for(const Recipe& recipe);

// What `--batch_size` gets, or nothing if the job's is not a batch size.
std::optional<std::string> batch_size_for(std::string_view asked, const Settings& settings);

Checked<> check_recipes(const api::TaskList& tasks);
std::vector<std::string> recipe_flags(const api::TaskList& tasks);

json::array driver_command(const Recipe& recipe);
json::array harness_args(const Recipe& recipe);

json::array environment_for(const Recipe& recipe, std::vector<std::string>& ignored);

struct Storage {
  json::array volumes;
  json::array mounts;  // Of the main container.
  bool has_claim = false;
};
Checked<Storage> storage_for(const Recipe& recipe);

kube::ObjectMeta child_metadata(const api::LMEvalJob& job, std::string_view name);
kube::ObjectMeta pod_metadata(const Recipe& recipe, std::vector<std::string>& ignored);

}  // namespace drover::evaluation::pods
