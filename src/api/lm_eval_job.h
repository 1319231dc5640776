#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kube/conditions.h"
#include "kube/meta.h"

// A run of lm-evaluation-harness, as TrustyAI defines it. Its CRD prunes what it does not know, so
// all that we add to the spec is in annotations.
namespace drover::api {

namespace eval_marks {
// Annotations of ours on a job.
inline constexpr std::string_view cancel = "drover.dev/cancel";
inline constexpr std::string_view timeout = "drover.dev/timeout";
inline constexpr std::string_view retries = "drover.dev/retries";
inline constexpr std::string_view resume = "drover.dev/resume";
inline constexpr std::string_view datasets = "drover.dev/datasets";

// TrustyAI's finalizer and annotation.
inline constexpr std::string_view finalizer = "trustyai.opendatahub.io/lmes-finalizer";
inline constexpr std::string_view scheduled_generation =
    "trustyai.opendatahub.io/last-scheduled-generation";

// Kueue's labels.
inline constexpr std::string_view queue = "kueue.x-k8s.io/queue-name";
inline constexpr std::string_view priority_class = "kueue.x-k8s.io/priority-class";
}  // namespace eval_marks

namespace eval_state {
inline constexpr std::string_view fresh = "New";
inline constexpr std::string_view scheduled = "Scheduled";
inline constexpr std::string_view running = "Running";
inline constexpr std::string_view complete = "Complete";
inline constexpr std::string_view cancelled = "Cancelled";
inline constexpr std::string_view suspended = "Suspended";
}  // namespace eval_state

namespace eval_reason {
inline constexpr std::string_view none = "NoReason";
inline constexpr std::string_view succeeded = "Succeeded";
inline constexpr std::string_view failed = "Failed";
inline constexpr std::string_view cancelled = "Cancelled";
}  // namespace eval_reason

struct EvalArg {
  std::string name;
  std::string value;

  static void describe(kube::Fields<EvalArg>& field);
  bool operator==(const EvalArg&) const = default;
};
BOOST_DESCRIBE_STRUCT(EvalArg, (), (name, value))

struct SecretKey {
  std::string name;
  std::string key;
  std::optional<bool> optional;

  static void describe(kube::Fields<SecretKey>& field);
};
BOOST_DESCRIBE_STRUCT(SecretKey, (), (name, key, optional))

struct RecipeCard {
  std::string name;
  std::string custom;

  static void describe(kube::Fields<RecipeCard>& field);
};
BOOST_DESCRIBE_STRUCT(RecipeCard, (), (name, custom))

struct RecipePart {
  std::string name;
  std::string ref;

  static void describe(kube::Fields<RecipePart>& field);
};
BOOST_DESCRIBE_STRUCT(RecipePart, (), (name, ref))

struct TaskRecipe {
  RecipeCard card;
  std::optional<RecipePart> prompt_template;
  std::optional<RecipePart> system_prompt;
  std::optional<RecipePart> task;
  std::vector<RecipePart> metrics;
  std::string format;
  std::optional<std::int64_t> loader_limit;
  std::optional<std::int64_t> num_demos;
  std::optional<std::int64_t> demos_pool_size;

  static void describe(kube::Fields<TaskRecipe>& field);
};
BOOST_DESCRIBE_STRUCT(TaskRecipe, (),
                      (card, prompt_template, system_prompt, task, metrics, format, loader_limit,
                       num_demos, demos_pool_size))

struct CustomArtifact {
  std::string name;
  std::string value;

  static void describe(kube::Fields<CustomArtifact>& field);
};
BOOST_DESCRIBE_STRUCT(CustomArtifact, (), (name, value))

struct CustomArtifacts {
  std::vector<CustomArtifact> templates;
  std::vector<CustomArtifact> system_prompts;
  std::vector<CustomArtifact> metrics;
  std::vector<CustomArtifact> tasks;

  static void describe(kube::Fields<CustomArtifacts>& field);
};
BOOST_DESCRIBE_STRUCT(CustomArtifacts, (), (templates, system_prompts, metrics, tasks))

struct TaskRepository {
  std::string url;
  std::string branch;
  std::string commit;
  std::string path;

  static void describe(kube::Fields<TaskRepository>& field);
};
BOOST_DESCRIBE_STRUCT(TaskRepository, (), (url, branch, commit, path))

struct TaskSource {
  TaskRepository git;

  static void describe(kube::Fields<TaskSource>& field);
};
BOOST_DESCRIBE_STRUCT(TaskSource, (), (git))

struct CustomTasks {
  TaskSource source;

  static void describe(kube::Fields<CustomTasks>& field);
};
BOOST_DESCRIBE_STRUCT(CustomTasks, (), (source))

struct TaskList {
  std::vector<std::string> task_names;
  std::vector<TaskRecipe> task_recipes;
  CustomArtifacts custom;
  CustomTasks custom_tasks;

  // Null unless task files come from git, which takes a URL and at least one name.
  const TaskRepository* repository() const;

  static void describe(kube::Fields<TaskList>& field);
};
BOOST_DESCRIBE_STRUCT(TaskList, (), (task_names, task_recipes, custom, custom_tasks))

struct ChatTemplate {
  bool enabled = false;
  std::string name;

  static void describe(kube::Fields<ChatTemplate>& field);
};
BOOST_DESCRIBE_STRUCT(ChatTemplate, (), (enabled, name))

struct EvalContainer {
  std::vector<boost::json::object> env;
  std::vector<boost::json::object> volume_mounts;
  std::optional<boost::json::object> resources;
  std::optional<boost::json::object> security_context;

  static void describe(kube::Fields<EvalContainer>& field);
};
BOOST_DESCRIBE_STRUCT(EvalContainer, (), (env, volume_mounts, resources, security_context))

struct EvalPod {
  EvalContainer container;
  std::vector<boost::json::object> volumes;
  std::vector<boost::json::object> side_cars;
  std::optional<boost::json::object> affinity;
  std::optional<boost::json::object> security_context;

  static void describe(kube::Fields<EvalPod>& field);
};
BOOST_DESCRIBE_STRUCT(EvalPod, (), (container, volumes, side_cars, affinity, security_context))

struct ManagedClaim {
  std::string size;

  static void describe(kube::Fields<ManagedClaim>& field);
};
BOOST_DESCRIBE_STRUCT(ManagedClaim, (), (size))

struct OciOutput {
  SecretKey registry;
  std::string repository;
  std::string tag;
  std::string subject;
  std::optional<SecretKey> username;
  std::optional<SecretKey> password;
  std::optional<SecretKey> docker_config_json;
  std::optional<bool> verify_ssl;

  static void describe(kube::Fields<OciOutput>& field);
};
BOOST_DESCRIBE_STRUCT(OciOutput, (),
                      (registry, repository, tag, subject, username, password, docker_config_json,
                       verify_ssl))

struct EvalOutputs {
  std::string pvc_name;
  std::optional<ManagedClaim> pvc_managed;
  std::optional<OciOutput> oci;

  bool has_claim() const { return pvc_managed || !pvc_name.empty(); }

  static void describe(kube::Fields<EvalOutputs>& field);
};
BOOST_DESCRIBE_STRUCT(EvalOutputs, (), (pvc_name, pvc_managed, oci))

struct OfflineBucket {
  SecretKey access_key_id;
  SecretKey secret_access_key;
  SecretKey bucket;
  SecretKey region;
  SecretKey endpoint;
  std::string path;
  std::optional<bool> verify_ssl;
  std::optional<SecretKey> ca_bundle;

  static void describe(kube::Fields<OfflineBucket>& field);
};
BOOST_DESCRIBE_STRUCT(OfflineBucket, (),
                      (access_key_id, secret_access_key, bucket, region, endpoint, path, verify_ssl,
                       ca_bundle))

struct OfflineStorage {
  std::string pvc_name;
  std::optional<OfflineBucket> s3;

  static void describe(kube::Fields<OfflineStorage>& field);
};
BOOST_DESCRIBE_STRUCT(OfflineStorage, (), (pvc_name, s3))

struct EvalOffline {
  OfflineStorage storage;

  static void describe(kube::Fields<EvalOffline>& field);
};
BOOST_DESCRIBE_STRUCT(EvalOffline, (), (storage))

struct EvalSpec {
  std::string model;
  std::vector<EvalArg> model_args;
  TaskList task_list;
  std::optional<std::int64_t> num_few_shot;
  std::string limit;
  std::vector<EvalArg> gen_args;
  std::optional<bool> log_samples;
  std::string batch_size;
  std::string system_instruction;
  std::optional<ChatTemplate> chat_template;
  bool allow_online = false;
  bool allow_code_execution = false;
  bool suspend = false;
  EvalPod pod;
  EvalOutputs outputs;
  std::optional<EvalOffline> offline;

  // The last value of that name, which is the one that the harness uses, or "".
  std::string_view model_arg(std::string_view name) const;

  static void describe(kube::Fields<EvalSpec>& field);
};
BOOST_DESCRIBE_STRUCT(EvalSpec, (),
                      (model, model_args, task_list, num_few_shot, limit, gen_args, log_samples,
                       batch_size, system_instruction, chat_template, allow_online,
                       allow_code_execution, suspend, pod, outputs, offline))

struct ProgressBar {
  std::string message;
  std::string percent;                  // "42%"
  std::string count;                    // "21/50"
  std::string elapsed_time;             // "0:01:05"
  std::string remaining_time_estimate;  // The same.

  static void describe(kube::Fields<ProgressBar>& field);
  bool operator==(const ProgressBar&) const = default;
};
BOOST_DESCRIBE_STRUCT(ProgressBar, (),
                      (message, percent, count, elapsed_time, remaining_time_estimate))

struct EvalStatus {
  std::string state;   // Of eval_state, or empty.
  std::string reason;  // Of eval_reason, or empty.
  std::string message;
  std::string pod_name;
  std::optional<WallTime> last_schedule_time;
  std::optional<WallTime> complete_time;
  std::vector<ProgressBar> progress_bars;
  std::string results;  // Always empty in an informer's copy.

  // Ours, which TrustyAI's CRD prunes.
  kube::Conditions conditions;
  std::int64_t observed_generation = 0;

  bool has_succeeded() const {
    return state == eval_state::complete && reason == eval_reason::succeeded;
  }

  static void describe(kube::Fields<EvalStatus>& field);
  bool operator==(const EvalStatus&) const = default;
};
BOOST_DESCRIBE_STRUCT(EvalStatus, (),
                      (state, reason, message, pod_name, last_schedule_time, complete_time,
                       progress_bars, results, conditions, observed_generation))

struct LMEvalJob {
  static constexpr kube::Resource resource{"trustyai.opendatahub.io", "v1alpha1", "LMEvalJob",
                                           "lmevaljobs"};

  kube::ObjectMeta metadata;
  EvalSpec spec;
  EvalStatus status;

  // The ConfigMaps that the annotation `datasets` names.
  std::vector<std::string> dataset_names() const;

  // Drops the results, which are then read with a GET. A status that is written whole from such a
  // copy would erase them.
  void slim();
  static void describe(kube::Fields<LMEvalJob>& field);
  static boost::json::value crd();
};
BOOST_DESCRIBE_STRUCT(LMEvalJob, (), (metadata, spec, status))

}  // namespace drover::api

namespace drover::kube {
extern template const Codec& codec_of<api::EvalSpec>();
extern template const Codec& codec_of<api::EvalStatus>();
extern template const Codec& codec_of<api::LMEvalJob>();
}  // namespace drover::kube
