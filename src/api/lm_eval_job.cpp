#include "api/lm_eval_job.h"

#include <ranges>

#include "base/text.h"
#include "kube/crd.h"

namespace drover::kube {
template const Codec& codec_of<api::EvalSpec>();
template const Codec& codec_of<api::EvalStatus>();
template const Codec& codec_of<api::LMEvalJob>();
}  // namespace drover::kube

namespace drover::api {
namespace {

constexpr std::string_view eval_word_pattern = "^[a-zA-Z0-9._-]+$";
constexpr std::string_view eval_path_pattern = "^[a-zA-Z0-9._/-]*$";

}  // namespace

void EvalArg::describe(kube::Fields<EvalArg>& field) {
  field(&EvalArg::name, "The harness's name for it.").required().pattern(eval_word_pattern);
  field(&EvalArg::value, "Letters, digits, spaces and any of ._/:-")
      .pattern("^[a-zA-Z0-9._/: -]*$");
}

void SecretKey::describe(kube::Fields<SecretKey>& field) {
  field(&SecretKey::name, "A Secret in this namespace.");
  field(&SecretKey::key, "One of its keys.").required();
  field(&SecretKey::optional, "Whether the pod starts without it.");
}

void RecipeCard::describe(kube::Fields<RecipeCard>& field) {
  field(&RecipeCard::name, "A card in Unitxt's catalog.").pattern(eval_word_pattern);
  field(&RecipeCard::custom, "A card as JSON, with a `loader`. It beats `name`.");
}

void RecipePart::describe(kube::Fields<RecipePart>& field) {
  field(&RecipePart::name, "An entry of Unitxt's catalog.");
  field(&RecipePart::ref, "An entry of `taskList.custom`. Used if there is no name.");
}

void TaskRecipe::describe(kube::Fields<TaskRecipe>& field) {
  field(&TaskRecipe::card, "The data, and how it is prepared.").required();
  field(&TaskRecipe::prompt_template, "How a record becomes a prompt.").named("template");
  field(&TaskRecipe::system_prompt, "What comes before each prompt.");
  field(&TaskRecipe::task, "A task in place of the card's.");
  field(&TaskRecipe::metrics, "Metrics in place of the task's.");
  field(&TaskRecipe::format, "A format in Unitxt's catalog.");
  field(&TaskRecipe::loader_limit, "The most records to load.");
  field(&TaskRecipe::num_demos, "How many examples each prompt shows.");
  field(&TaskRecipe::demos_pool_size, "How many records are set aside for examples.");
}

void CustomArtifact::describe(kube::Fields<CustomArtifact>& field) {
  field(&CustomArtifact::name, "What a recipe's `ref` calls it.").required();
  field(&CustomArtifact::value, "Unitxt's JSON for it; plain text for a system prompt.").required();
}

void CustomArtifacts::describe(kube::Fields<CustomArtifacts>& field) {
  field(&CustomArtifacts::templates, "Each needs `input_format` and `output_format`.");
  field(&CustomArtifacts::system_prompts, "Each is plain text.");
  field(&CustomArtifacts::metrics, "Each needs `__type__`.");
  field(&CustomArtifacts::tasks, "Each needs `__type__: task` and `input_fields`.");
}

void TaskRepository::describe(kube::Fields<TaskRepository>& field) {
  field(&TaskRepository::url, "Its https address.").pattern("^https://[a-zA-Z0-9._/-]+$");
  field(&TaskRepository::branch, "The branch to check out.");
  field(&TaskRepository::commit, "The commit to check out: 7 to 40 hexadecimal digits.");
  field(&TaskRepository::path, "The folder of task files in it.").pattern(eval_path_pattern);
}

void TaskSource::describe(kube::Fields<TaskSource>& field) {
  field(&TaskSource::git, "A repository. It takes allowOnline and allowCodeExecution.");
}

void CustomTasks::describe(kube::Fields<CustomTasks>& field) {
  field(&CustomTasks::source, "Where they are.");
}

const TaskRepository* TaskList::repository() const {
  return task_names.empty() || custom_tasks.source.git.url.empty() ? nullptr
                                                                   : &custom_tasks.source.git;
}

void TaskList::describe(kube::Fields<TaskList>& field) {
  field(&TaskList::task_names,
        "Tasks of the harness, of `customTasks`, or of the ConfigMaps in drover.dev/datasets.")
      .pattern(eval_word_pattern);
  field(&TaskList::task_recipes, "Unitxt recipes, which become the tasks tr_0, tr_1 and so on.");
  field(&TaskList::custom, "Parts that recipes refer to.");
  field(&TaskList::custom_tasks, "Task files that define some of `taskNames`.");
}

void ChatTemplate::describe(kube::Fields<ChatTemplate>& field) {
  field(&ChatTemplate::enabled, "Whether prompts are sent as a chat.").required();
  field(&ChatTemplate::name, "Which of the tokenizer's templates, if it has several.");
}

void EvalContainer::describe(kube::Fields<EvalContainer>& field) {
  field(&EvalContainer::env, "Its variables, less those that the two permissions decide.");
  field(&EvalContainer::volume_mounts, "Where it sees `pod.volumes`.");
  field(&EvalContainer::resources, "Its requests and limits.");
  field(&EvalContainer::security_context, "Replaces the default, which drops every capability.");
}

void EvalPod::describe(kube::Fields<EvalPod>& field) {
  field(&EvalPod::container, "The container that runs the harness.");
  field(&EvalPod::volumes, "More volumes.");
  field(&EvalPod::side_cars, "Containers that start before the harness and stop after it.");
  field(&EvalPod::affinity, "Where the pod may run.");
  field(&EvalPod::security_context, "Replaces the default, which refuses to run as root.");
}

void ManagedClaim::describe(kube::Fields<ManagedClaim>& field) {
  field(&ManagedClaim::size, "An amount such as 1Gi.");
}

void OciOutput::describe(kube::Fields<OciOutput>& field) {
  field(&OciOutput::registry, "The registry's address.").required();
  field(&OciOutput::repository, "The repository in it.").required().pattern(eval_path_pattern);
  field(&OciOutput::tag, "The tag; by default the job's name.")
      .length(0, 128)
      .pattern("^[a-zA-Z0-9_][a-zA-Z0-9._-]*$");
  field(&OciOutput::subject, "An artifact that this one is about.")
      .length(0, 255)
      .pattern("^[a-zA-Z0-9._:/@-]*$");
  field(&OciOutput::username, "Who signs in, with `password`.");
  field(&OciOutput::password, "The password of `username`.");
  field(&OciOutput::docker_config_json, "A Docker config, in place of those two.");
  field(&OciOutput::verify_ssl, "Whether its certificate is checked; by default it is.")
      .named("verifySSL");
}

void EvalOutputs::describe(kube::Fields<EvalOutputs>& field) {
  field(&EvalOutputs::pvc_name, "A claim that exists.");
  field(&EvalOutputs::pvc_managed, "A claim, NAME-pvc, that goes with the job. It beats pvcName.");
  field(&EvalOutputs::oci, "A registry that gets the files after a success.");
}

void OfflineBucket::describe(kube::Fields<OfflineBucket>& field) {
  field(&OfflineBucket::access_key_id, "The access key's id.").required();
  field(&OfflineBucket::secret_access_key, "The access key.").required();
  field(&OfflineBucket::bucket, "The bucket's name.").required();
  field(&OfflineBucket::region, "Its region.").required();
  field(&OfflineBucket::endpoint, "The service's address.").required();
  field(&OfflineBucket::path, "The folder to download.").required().pattern(eval_path_pattern);
  field(&OfflineBucket::verify_ssl, "Whether its certificate is checked; by default it is.")
      .named("verifySSL");
  field(&OfflineBucket::ca_bundle, "Authorities to trust, in a ConfigMap or a Secret.");
}

void OfflineStorage::describe(kube::Fields<OfflineStorage>& field) {
  field(&OfflineStorage::pvc_name, "A claim that becomes HF_HOME.");
  field(&OfflineStorage::s3, "A bucket that is downloaded into HF_HOME first.");
}

void EvalOffline::describe(kube::Fields<EvalOffline>& field) {
  field(&EvalOffline::storage, "Where they are.").required();
}

std::string_view EvalSpec::model_arg(std::string_view name) const {
  for (const EvalArg& each : std::views::reverse(model_args)) {
    if (each.name == name) return each.value;
  }
  return {};
}

void EvalSpec::describe(kube::Fields<EvalSpec>& field) {
  field(&EvalSpec::model,
        "The harness's back end. With local-completions or local-chat-completions and no base_url, "
        "the arg `model` names one that Drover serves.")
      .required()
      .one_of({"hf", "openai-completions", "openai-chat-completions", "local-completions",
               "local-chat-completions", "watsonx_llm", "textsynth"});
  field(&EvalSpec::model_args, "The back end's arguments.");
  field(&EvalSpec::task_list, "What is evaluated.").required();
  field(&EvalSpec::num_few_shot, "How many examples each prompt shows.");
  field(&EvalSpec::limit, "How many documents of each task are used; below 1, what fraction.")
      .pattern("^([0-9]+[.]?[0-9]*|[.][0-9]+)$");
  field(&EvalSpec::gen_args, "Generation settings that replace the tasks' own.");
  field(&EvalSpec::log_samples, "Whether every prompt and answer is saved in the outputs.");
  field(&EvalSpec::batch_size, "A number, `auto` or `auto:N`.");
  field(&EvalSpec::system_instruction, "What comes before each prompt.");
  field(&EvalSpec::chat_template, "Whether prompts are a chat.");
  field(&EvalSpec::allow_online, "Lets it download models and data, if the cluster does too.")
      .defaulted();
  field(&EvalSpec::allow_code_execution,
        "Lets it run code from models, data and tasks, if the cluster does too.")
      .defaulted();
  field(&EvalSpec::suspend,
        "Stops its pod until this is false. Kueue's jobs have it set for them.");
  field(&EvalSpec::pod, "Additions to its pod.");
  field(&EvalSpec::outputs, "Where its files are kept.");
  field(&EvalSpec::offline, "Models and data that were downloaded beforehand.");
}

void ProgressBar::describe(kube::Fields<ProgressBar>& field) {
  field(&ProgressBar::message, "The step.").required();
  field(&ProgressBar::percent, "How much of it is done, as 42%.").required();
  field(&ProgressBar::count, "The same, as 21/50.").required();
  field(&ProgressBar::elapsed_time, "How long it has taken, as h:mm:ss.").required();
  field(&ProgressBar::remaining_time_estimate, "How much longer it may take.").required();
}

void EvalStatus::describe(kube::Fields<EvalStatus>& field) {
  field(&EvalStatus::state, "Where it is. A job that failed is Complete too.")
      .one_of({eval_state::fresh, eval_state::scheduled, eval_state::running, eval_state::complete,
               eval_state::cancelled, eval_state::suspended});
  field(&EvalStatus::reason, "How it ended.")
      .one_of(
          {eval_reason::none, eval_reason::succeeded, eval_reason::failed, eval_reason::cancelled});
  field(&EvalStatus::message, "What it does, what it waits for, or why it failed.");
  field(&EvalStatus::pod_name, "Its pod.");
  field(&EvalStatus::last_schedule_time, "When its latest pod was made.");
  field(&EvalStatus::complete_time, "When it ended.");
  field(&EvalStatus::progress_bars, "The harness's latest steps, oldest first.");
  field(&EvalStatus::results, "The harness's results as JSON, shortened if they are large.");
  field(&EvalStatus::conditions, "Complete is true once it has ended, however it ended.");
  field(&EvalStatus::observed_generation, "The generation that this describes.").omit_zero();
}

std::vector<std::string> LMEvalJob::dataset_names() const {
  std::vector<std::string> names;
  for (const std::string_view name :
       split(kube::value_of(metadata.annotations, eval_marks::datasets), ',')) {
    if (!std::ranges::contains(names, name)) names.emplace_back(name);
  }
  return names;
}

void LMEvalJob::slim() {
  metadata.annotations.erase("kubectl.kubernetes.io/last-applied-configuration");
  metadata.annotations.share();
  std::string().swap(status.results);
}

void LMEvalJob::describe(kube::Fields<LMEvalJob>& field) {
  field.whole().doc("One run of lm-evaluation-harness. Editing a finished one runs it again.");
  field(&LMEvalJob::spec, "The model and the tasks.");
  field(&LMEvalJob::status, "Its progress and its results.");
}

boost::json::value LMEvalJob::crd() {
  constexpr std::string_view model = R"(.spec.modelArgs[?(@.name=="model")].value)";
  constexpr std::string_view queue = R"(.metadata.labels.kueue\.x-k8s\.io/queue-name)";
  return kube::make_crd<LMEvalJob>(
      {.columns = {{"State", "string", ".status.state", "Where it is."},
                   {"Reason", "string", ".status.reason", "How it ended."},
                   {"Progress", "string", ".status.progressBars[-1:].percent", "Of its last step."},
                   {"Model", "string", std::string(model), "The served model."},
                   {"Tasks", "string", ".spec.taskList.taskNames", "What is evaluated.", 1},
                   {"Queue", "string", std::string(queue), "Kueue's LocalQueue.", 1},
                   {"Message", "string", ".status.message", "What it does or waits for.", 1}}});
}

}  // namespace drover::api
