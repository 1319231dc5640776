#include <ranges>
#include <set>

#include "api/scheduling.h"
#include "base/text.h"
#include "evaluation/pods/parts.h"
#include "kube/json_text.h"
#include "net/url.h"

namespace drover::evaluation {
namespace {

using pods::is_made_of;
using pods::Recipe;

constexpr std::size_t most_dataset_maps = 64;
// Linux starts no program with an argument of 128 KiB.
constexpr std::size_t longest_argument = 120U << 10U;

// Keeps the first rule that is broken.
class Rules {
 public:
  template <class... Args>
  void require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
    if (verdict && !holds)
      verdict = workload::object("InvalidSpec", format, std::forward<Args>(args)...);
  }

  void include(Checked<> other) {
    if (verdict) verdict = std::move(other);
  }

  Checked<> verdict;
};

std::string quoted_start(std::string_view text) { return fmt::format("{:?}", truncate(text, 80)); }

bool is_object_name(std::string_view name) {
  const auto is_part = [](const auto& range) {
    const std::string_view part(range);
    return !part.empty() && !part.starts_with('-') && !part.ends_with('-');
  };
  return !name.empty() && name.size() <= 253 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") == std::string::npos &&
         std::ranges::all_of(std::views::split(name, '.'), is_part);
}

bool has_segment(std::string_view path, std::string_view segment) {
  return std::ranges::contains(split(path, '/'), segment);
}

// Values are not repeated, since people put keys there.
void check_args(Rules& rules, const std::vector<api::EvalArg>& args, std::string_view where) {
  for (const auto& [name, value] : args) {
    rules.require(!name.empty() && is_made_of(name, "._-") && !name.starts_with('-'),
                  "{}: {} is not a name", where, quoted_start(name));
    rules.require(!trim(value).empty(), "{}: {} has no value", where, quoted_start(name));
    rules.require(is_made_of(value, "._/:- "),
                  "{}: the value of {} may have only letters, digits, spaces and any of ._/:-",
                  where, quoted_start(name));
  }
}

void check_target(Rules& rules, const Recipe& recipe) {
  const api::EvalSpec& spec = recipe.job.spec;
  rules.require(!spec.model.empty() && is_made_of(spec.model, "_-") && !spec.model.starts_with('-'),
                "model: it must name one of the harness's back ends, such as local-completions");
  if (const std::string_view given = spec.model_arg("base_url"); !given.empty()) {
    const auto url = net::Url::parse(given);
    rules.require(url && (url->scheme == "http" || url->scheme == "https"),
                  "modelArgs: base_url must be an http:// or https:// address");
    return;
  }
  if (!pods::is_local_backend(spec)) return;
  const std::string_view model = spec.model_arg("model");
  rules.require(!model.empty(),
                "modelArgs: give `model`, for one that Drover serves, or else `base_url`");
  rules.require(!model.starts_with("::") && !model.ends_with("::"),
                "modelArgs: the model {} must be NAME or NAMESPACE::NAME", quoted_start(model));
  if (recipe.settings.gateway_url.empty()) {
    rules.include(workload::object("NoGateway",
                                   "the job has no base_url, and the controller knows no gateway "
                                   "to reach {} through: start it with --gateway-url",
                                   quoted_start(model)));
  }
}

// The harness reads a task that is a file or a folder from there.
bool could_be_a_path(std::string_view task) {
  constexpr std::array folders{pods::output_dir, pods::tasks_dir,    pods::catalogs_dir,
                               pods::hub_home,   pods::datasets_dir, pods::resume_dir};
  return task.starts_with('.') || task.ends_with(".yaml") || task.ends_with(".yml") ||
         std::ranges::contains(folders, fmt::format("/opt/app-root/src/{}", task));
}

void check_tasks(Rules& rules, const api::TaskList& tasks) {
  rules.require(!tasks.task_names.empty() || !tasks.task_recipes.empty(),
                "taskList: give taskNames or taskRecipes");
  for (const std::string& name : tasks.task_names) {
    rules.require(!name.empty() && is_made_of(name, "._-") && !name.starts_with('-'),
                  "taskList.taskNames: {} is not a task's name", quoted_start(name));
    rules.require(!could_be_a_path(name),
                  "taskList.taskNames: the harness would take {} for a file or a folder",
                  quoted_start(name));
  }
  rules.include(pods::check_recipes(tasks));
  if (tasks.task_names.empty()) return;

  constexpr std::string_view where = "taskList.customTasks.source.git";
  const auto& [url, branch, commit, path] = tasks.custom_tasks.source.git;
  if (url.empty() && branch.empty() && commit.empty() && path.empty()) return;
  rules.require(url.starts_with("https://") && url.size() > 8 && is_made_of(url.substr(8), "._/-"),
                "{}.url: it must be an https:// address", where);
  rules.require(is_made_of(branch, "._/-") && !branch.starts_with('-') && !branch.contains(".."),
                "{}.branch: {} is not a branch's name", where, quoted_start(branch));
  const bool is_hex = std::ranges::all_of(commit, [](char c) { return hex_value(c) >= 0; });
  rules.require(commit.empty() || (is_hex && commit.size() >= 7 && commit.size() <= 40),
                "{}.commit: {} is not 7 to 40 hexadecimal digits", where, quoted_start(commit));
  rules.require(is_made_of(path, "._/-") && !has_segment(path, ".."),
                "{}.path: {} is not a path inside the repository", where, quoted_start(path));
}

void check_options(Rules& rules, const Recipe& recipe) {
  const api::EvalSpec& spec = recipe.job.spec;
  rules.require(spec.num_few_shot.value_or(0) >= 0, "numFewShot: it cannot be negative");
  const bool is_decimal = spec.limit.find_first_not_of("0123456789.") == std::string::npos;
  rules.require(
      spec.limit.empty() || (is_decimal && parse_number<double>(spec.limit).value_or(0) > 0),
      "limit: {} is not a number above 0", quoted_start(spec.limit));
  rules.require(pods::batch_size_for(spec.batch_size, recipe.settings).has_value(),
                "batchSize: {} is not a number, auto or auto:N", quoted_start(spec.batch_size));
  rules.require(!spec.chat_template || !spec.chat_template->name.starts_with('-'),
                "chatTemplate.name: it cannot begin with a dash");
}

void check_annotations(Rules& rules, const api::LMEvalJob& job) {
  namespace marks = api::eval_marks;
  const std::string_view resume = kube::value_of(job.metadata.annotations, marks::resume);
  rules.require(resume.empty() || resume == "true" || resume == "false",
                "the annotation {} must be true or false", marks::resume);
  const std::vector<std::string> datasets = job.dataset_names();
  rules.require(datasets.size() <= most_dataset_maps,
                "the annotation {} names more than {} ConfigMaps", marks::datasets,
                most_dataset_maps);
  for (const std::string& name : datasets) {
    rules.require(is_object_name(name), "the annotation {}: {} is not a ConfigMap's name",
                  marks::datasets, quoted_start(name));
  }
}

void check_secret(Rules& rules, const std::optional<api::SecretKey>& secret,
                  std::string_view where) {
  if (!secret) return;
  rules.require(is_object_name(secret->name), "{}.name: {} is not a Secret's name", where,
                quoted_start(secret->name));
  const std::string& key = secret->key;
  rules.require(!key.empty() && is_made_of(key, "._-") && key != "." && !key.starts_with(".."),
                "{}.key: {} is not a key", where, quoted_start(key));
}

void check_claim_name(Rules& rules, std::string_view name, std::string_view where) {
  rules.require(name.empty() || is_object_name(name), "{}: {} is not a claim's name", where,
                quoted_start(name));
}

void check_outputs(Rules& rules, const api::EvalOutputs& outputs) {
  if (outputs.pvc_managed) {
    const std::string& size = outputs.pvc_managed->size;
    rules.require(Quantity::parse(size).value_or(Quantity()) >= Quantity(1),
                  "outputs.pvcManaged.size: {} is not a size such as 1Gi", quoted_start(size));
  } else {
    check_claim_name(rules, outputs.pvc_name, "outputs.pvcName");
  }
  if (!outputs.oci) return;
  const api::OciOutput& oci = *outputs.oci;
  rules.require(oci.username.has_value() == oci.password.has_value() &&
                    oci.username.has_value() != oci.docker_config_json.has_value(),
                "outputs.oci: give either username with password, or dockerConfigJson");
  rules.require(!has_segment(oci.repository, "..") && !has_segment(oci.repository, "."),
                "outputs.oci.repository: {} is not a repository", quoted_start(oci.repository));
  check_secret(rules, oci.registry, "outputs.oci.registry");
  check_secret(rules, oci.username, "outputs.oci.username");
  check_secret(rules, oci.password, "outputs.oci.password");
  check_secret(rules, oci.docker_config_json, "outputs.oci.dockerConfigJson");
}

void check_offline(Rules& rules, const api::OfflineStorage& storage) {
  check_claim_name(rules, storage.pvc_name, "offline.storage.pvcName");
  if (!storage.s3) return;
  const api::OfflineBucket& s3 = *storage.s3;
  rules.require(
      is_made_of(s3.path, "._/-") && !has_segment(s3.path, "..") && !has_segment(s3.path, "."),
      "offline.storage.s3.path: {} is not a folder in a bucket", quoted_start(s3.path));
  check_secret(rules, s3.access_key_id, "offline.storage.s3.accessKeyId");
  check_secret(rules, s3.secret_access_key, "offline.storage.s3.secretAccessKey");
  check_secret(rules, s3.bucket, "offline.storage.s3.bucket");
  check_secret(rules, s3.region, "offline.storage.s3.region");
  check_secret(rules, s3.endpoint, "offline.storage.s3.endpoint");
  check_secret(rules, s3.ca_bundle, "offline.storage.s3.caBundle");
}

// Our CRD keeps these parts as they are. What is not checked here, the API server checks in the
// pod.
void check_pod(Rules& rules, const api::EvalPod& pod) {
  for (const boost::json::value each : pod.container.env) {
    const std::string_view name = kube::string_at(each, "/name");
    rules.require(!name.empty() && !name.contains('=') && !name.contains('\0'),
                  "pod.container.env: {} is not a variable's name", quoted_start(name));
    const boost::json::value* value = each.get_object().if_contains("value");
    rules.require(value == nullptr || value->is_null() || value->is_string(),
                  "pod.container.env: the value of {} must be a string, so put it in quotes",
                  quoted_start(name));
  }
  if (pod.container.resources) {
    const auto read = kube::decode<api::Resources>(*pod.container.resources);
    rules.require(read.has_value(), "pod.container.resources: {}",
                  read ? "" : read.error().message);
  }
  std::set<std::string, std::less<>> names{std::string(main_container),
                                           std::string(install_container)};
  for (const boost::json::value each : pod.side_cars) {
    const std::string_view name = kube::string_at(each, "/name");
    rules.require(!name.empty() && !kube::string_at(each, "/image").empty(),
                  "pod.sideCars: each needs a name and an image");
    rules.require(names.emplace(name).second, "pod.sideCars: the name {} is taken",
                  quoted_start(name));
  }
}

void check_words(Rules& rules, const boost::json::array& words) {
  for (const boost::json::value& each : words) {
    const std::string_view word = each.get_string();
    const std::string start = quoted_start(word.substr(0, word.find_first_of("=|")));
    rules.require(word.size() <= longest_argument, "the text for {} is longer than {} KiB", start,
                  longest_argument >> 10U);
    rules.require(!word.contains('\0'), "the text for {} has a zero byte", start);
  }
}

Checked<> needs(bool asked, bool granted, std::string_view permission, std::string_view what) {
  if (asked && granted) return {};
  return workload::object("PermissionRefused", "{} takes {}, which {}", what, permission,
                          granted ? "the job does not set" : "this cluster refuses");
}

bool trusts_remote_code(const api::EvalArg& arg) {
  const std::string_view value = trim(arg.value);
  return arg.name.contains("trust_remote_code") && value != "0" &&
         !equals_ignoring_case(value, "false");
}

void check_permissions(Rules& rules, const Recipe& recipe) {
  const api::EvalSpec& spec = recipe.job.spec;
  const auto needs_code = [&](std::string_view what) {
    rules.include(
        needs(spec.allow_code_execution, recipe.settings.allow_code, "allowCodeExecution", what));
  };
  if (std::ranges::any_of(spec.model_args, trusts_remote_code) ||
      std::ranges::any_of(spec.gen_args, trusts_remote_code)) {
    needs_code("the argument trust_remote_code");
  }
  if (spec.task_list.repository() != nullptr) {
    rules.include(
        needs(spec.allow_online, recipe.settings.allow_online, "allowOnline", "a task from git"));
    needs_code("a task from git can hold Python, so it");
  }
}

}  // namespace

Checked<> check(const api::LMEvalJob& job, const Settings& settings) {
  const Surroundings nothing;
  const Recipe recipe{job, settings, nothing};
  Rules rules;
  check_args(rules, job.spec.model_args, "modelArgs");
  check_args(rules, job.spec.gen_args, "genArgs");
  check_tasks(rules, job.spec.task_list);
  check_options(rules, recipe);
  check_annotations(rules, job);
  check_outputs(rules, job.spec.outputs);
  if (job.spec.offline) check_offline(rules, job.spec.offline->storage);
  check_pod(rules, job.spec.pod);
  rules.include(pods::storage_for(recipe).transform([](const auto&) {}));
  check_words(rules, pods::driver_command(recipe));
  check_words(rules, pods::harness_args(recipe));
  check_target(rules, recipe);
  check_permissions(rules, recipe);
  return rules.verdict;
}

std::vector<std::string> refused_permissions(const api::LMEvalJob& job, const Settings& settings) {
  std::vector<std::string> refused;
  if (job.spec.allow_online && !settings.allow_online) refused.emplace_back("allowOnline");
  if (job.spec.allow_code_execution && !settings.allow_code)
    refused.emplace_back("allowCodeExecution");
  return refused;
}

}  // namespace drover::evaluation
