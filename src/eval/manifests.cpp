#include "eval/manifests.h"

#include <fmt/ranges.h>

#include "agents/dataset/keys.h"
#include "base/files.h"
#include "base/text.h"
#include "evaluation/pods/render.h"
#include "net/url.h"

namespace drover::eval {
namespace {

namespace json = boost::json;

// Lower-case words of letters and digits, joined by `joint`.
std::string slug(std::string_view text, char joint, std::string_view fallback) {
  std::string made;
  for (const char c : text) {
    if (is_alphanumeric(c)) {
      made += to_lower(c);
    } else if (!made.empty() && made.back() != joint) {
      made += joint;
    }
  }
  made.resize(std::min<std::size_t>(made.size(), 40));
  if (made.ends_with(joint)) made.pop_back();
  return made.empty() ? std::string(fallback) : made;
}

std::string task_name_for(const std::filesystem::path& file) {
  const std::filesystem::path plain = file.extension() == ".gz" ? file.stem() : file;
  const std::string name = slug(plain.stem().native(), '_', "data");
  // The harness would take these for the pod's folders, or for a number.
  constexpr auto folders = std::to_array<std::string_view>(
      {"output", "answers", "datasets", "hf_home", "my_tasks", "my_catalogs"});
  return std::ranges::contains(folders, name) || is_digit(name.front()) ? "data_" + name : name;
}

// From a server's root, its /v1, or either route.
Result<std::string> route_url(const Wishes& wishes) {
  const auto url = net::Url::parse(wishes.url);
  if (!url) return wrap(url.error(), "--url");
  if (!url->user.empty() || !url->query.empty())
    return fail("--url: it can have no user and no query; give a key with --key-secret");
  std::string_view base = wishes.url;
  while (base.ends_with('/')) base.remove_suffix(1);
  if (base.ends_with("/completions")) {
    if (base.ends_with("/chat/completions") == wishes.chat) return std::string(base);
    return fail("--url: --chat goes with /chat/completions, and only with that");
  }
  return fmt::format("{}{}/{}completions", base, url->path.size() <= 1 ? "/v1" : "",
                     wishes.chat ? "chat/" : "");
}

void put_arg(std::vector<api::EvalArg>& args, std::string_view name, std::string_view value) {
  std::erase_if(args, [&](const api::EvalArg& each) { return each.name == name; });
  args.emplace_back(std::string(name), std::string(value));
}

Result<> put_args(std::vector<api::EvalArg>& args, const std::vector<std::string>& given,
                  std::string_view flag) {
  for (const std::string& each : given) {
    const auto parts = cut(each, "=");
    if (!parts) return fail("{}: give NAME=VALUE", flag);
    put_arg(args, parts->first, parts->second);
  }
  return {};
}

Result<> set_model(api::EvalSpec& spec, const Wishes& wishes) {
  spec.model = wishes.chat ? "local-chat-completions" : "local-completions";
  if (wishes.chat) spec.chat_template = api::ChatTemplate{.enabled = true};
  put_arg(spec.model_args, "model", wishes.model);
  if (!wishes.url.empty()) {
    const auto url = route_url(wishes);
    if (!url) return Failure(url.error());
    put_arg(spec.model_args, "base_url", *url);
    put_arg(spec.model_args, "num_concurrent", "8");
    put_arg(spec.model_args, "tokenizer_backend", "none");
  }
  if (wishes.concurrency)
    put_arg(spec.model_args, "num_concurrent", std::to_string(*wishes.concurrency));
  if (!wishes.tokenizer.empty()) {
    put_arg(spec.model_args, "tokenizer", wishes.tokenizer);
    put_arg(spec.model_args, "tokenizer_backend", "huggingface");
  }
  if (wishes.max_tokens) put_arg(spec.gen_args, "max_gen_toks", std::to_string(*wishes.max_tokens));
  return put_args(spec.model_args, wishes.model_args, "--model-arg").and_then([&] {
    return put_args(spec.gen_args, wishes.gen_args, "--gen-arg");
  });
}

void set_pod(api::EvalSpec& spec, const Wishes& wishes) {
  if (const std::string_view given = wishes.key_secret; !given.empty()) {
    const auto [name, key] = cut(given, "/").value_or(std::pair(given, "OPENAI_API_KEY"));
    const json::object source{{"secretKeyRef", json::object{{"name", name}, {"key", key}}}};
    spec.pod.container.env.push_back(
        json::object{{"name", "OPENAI_API_KEY"}, {"valueFrom", source}});
  }
  json::object requests;
  // A job that asks for nothing takes no quota, and so would never wait its turn.
  if (!wishes.cpu.empty() || !wishes.queue.empty())
    requests["cpu"] = wishes.cpu.empty() ? "1" : wishes.cpu;
  if (!wishes.memory.empty()) requests["memory"] = wishes.memory;
  if (!requests.empty()) spec.pod.container.resources = json::object{{"requests", requests}};
  if (!wishes.offline_claim.empty())
    spec.offline = api::EvalOffline{.storage = {.pvc_name = wishes.offline_claim}};
  spec.outputs.pvc_name = wishes.output_claim;
  if (!wishes.output_claim.empty()) spec.log_samples = true;
}

Result<> set_metadata(kube::ObjectMeta& metadata, const Wishes& wishes, std::string_view token) {
  const std::string_view model = wishes.model;
  const std::string_view last = model.substr(model.find_last_of('/') + 1);
  metadata.name =
      wishes.name.empty() ? fmt::format("{}-{}", slug(last, '-', "eval"), token) : wishes.name;
  if (!wishes.priority_class.empty() && wishes.queue.empty())
    return fail("--priority-class orders the jobs of a queue, so give --queue too");
  if (!wishes.queue.empty()) metadata.labels.emplace(api::eval_marks::queue, wishes.queue);
  if (!wishes.priority_class.empty())
    metadata.labels.emplace(api::eval_marks::priority_class, wishes.priority_class);
  if (wishes.timeout > Duration())
    metadata.annotations.emplace(api::eval_marks::timeout, format_duration(wishes.timeout));
  return {};
}

Result<> add_dataset(Manifests& made, const dataset::Dataset& data, std::string_view token) {
  api::LMEvalJob& job = made.job;
  std::vector<std::string>& tasks = job.spec.task_list.task_names;
  if (std::ranges::contains(tasks, data.task))
    return fail("two tasks would be called {}: rename the file", data.task);
  if (const std::int64_t shots = job.spec.num_few_shot.value_or(0); shots >= std::ssize(data.rows))
    return fail("--few-shot {} takes more prompts than the {} of {}", shots, data.rows.size(),
                data.task);
  tasks.push_back(data.task);
  auto maps = dataset::pack(data);
  if (!maps) return wrap(maps.error(), data.task);
  for (dataset::Keys& keys : *maps) {
    const std::string suffix = fmt::format(
        "{}data-{}", job.metadata.name.ends_with(token) ? "" : fmt::format("{}-", token),
        made.config_maps.size() + 1);
    api::ConfigMap& map = made.config_maps.emplace_back();
    map.metadata = {.name = evaluation::child_name(job, suffix), .ns = job.metadata.ns};
    for (auto& [key, content] : keys) {
      if (key.contains(".gz")) {
        map.binary_data[key].content = std::move(content);
      } else {
        map.data[key] = std::move(content);
      }
    }
    std::string& names = job.metadata.annotations[api::eval_marks::datasets];
    names += (names.empty() ? "" : ",") + map.metadata.name;
  }
  return {};
}

template <class T>
json::object with_kind(const T& object) {
  json::object whole{{"apiVersion", T::resource.api_version()}, {"kind", T::resource.kind}};
  json::value encoded = kube::encode(object);
  for (auto& member : encoded.get_object()) whole[member.key()] = std::move(member.value());
  return whole;
}

}  // namespace

Result<std::vector<dataset::Dataset>> read_datasets(const Wishes& wishes) {
  dataset::Options options = wishes.data_options;
  // After its answer, a model that completes text goes on to invent the next question.
  if (!wishes.chat && !options.first_line) options.first_line = true;
  std::vector<dataset::Dataset> datasets;
  for (const std::string& file : wishes.data_files) {
    const auto bytes = read_file(file, dataset::most_bytes);
    if (!bytes) return wrap(bytes.error(), "--data");
    auto rows =
        dataset::read_rows(std::filesystem::path(file).filename().native(), *bytes, options);
    if (!rows) return Failure(rows.error());
    datasets.push_back({task_name_for(file), options, std::move(*rows)});
  }
  return datasets;
}

Result<Manifests> manifests_for(const Wishes& wishes, const std::vector<dataset::Dataset>& datasets,
                                const std::string& ns, std::string_view token) {
  if (wishes.tasks.empty() && datasets.empty())
    return fail("say what to evaluate it on, with --tasks or --data");
  Manifests made;
  made.job.metadata.ns = ns;
  api::EvalSpec& spec = made.job.spec;
  const auto set = set_metadata(made.job.metadata, wishes, token).and_then([&] {
    return set_model(spec, wishes);
  });
  if (!set) return Failure(set.error());
  set_pod(spec, wishes);
  for (const std::string& each : wishes.tasks) spec.task_list.task_names.emplace_back(trim(each));
  spec.limit = wishes.limit;
  spec.num_few_shot = wishes.few_shot;
  spec.system_instruction = wishes.system_instruction;
  // The harness's own tasks and a tokenizer must be downloaded, unless a claim has them.
  const bool downloads = !wishes.tasks.empty() || !wishes.tokenizer.empty();
  spec.allow_online = wishes.online.value_or(downloads && wishes.offline_claim.empty());
  spec.allow_code_execution = wishes.allow_code;
  for (const dataset::Dataset& each : datasets) {
    if (const auto added = add_dataset(made, each, token); !added) return Failure(added.error());
  }
  // Only the controller knows what the cluster allows.
  const evaluation::Settings lenient{
      .allow_online = true, .allow_code = true, .gateway_url = "http://gateway"};
  if (const auto fine = evaluation::check(made.job, lenient); !fine)
    return fail("the job would be refused: {}", fine.error().message);
  return made;
}

json::object manifest_of(const api::ConfigMap& config_map) { return with_kind(config_map); }

json::object manifest_of(const api::LMEvalJob& job) {
  json::object whole = with_kind(job);
  json::object& spec = whole["spec"].as_object();
  for (const char* flag : {"allowOnline", "allowCodeExecution", "suspend"}) {
    if (spec[flag] == false) spec.erase(flag);
  }
  return whole;
}

}  // namespace drover::eval
