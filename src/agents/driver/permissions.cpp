#include "agents/driver/permissions.h"

#include <algorithm>

#include "agents/driver/folders.h"
#include "agents/driver/secrets.h"
#include "agents/driver/trust.h"
#include "agents/driver/unitxt.h"
#include "api/eval_switches.h"
#include "base/files.h"
#include "base/text.h"
#include "base/yaml.h"

namespace drover::driver {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view needs_code_permission = "which needs allowCodeExecution";

constexpr std::string_view template_sandbox = R"(import importlib.machinery
import importlib.util
import os
import sys

if importlib.util.find_spec("jinja2"):
    import jinja2.sandbox

    jinja2.Environment = jinja2.sandbox.SandboxedEnvironment

# This module hides any of the same name that the image has.
others = [path for path in sys.path if path != os.path.dirname(__file__)]
if hidden := importlib.machinery.PathFinder.find_spec(__name__, others):
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
)";

// Looks at the text, since YAML parsers differ: a tag can also be spelt with escapes, in angle
// brackets, through a directive, or in UTF-16.
bool may_name_function(std::string_view text) {
  if (text.contains("%TAG") || text.contains('\0')) return true;
  constexpr std::string_view tag_letters = "!abcdefghijklmnopqrstuvwxyz";
  for (auto at = text.find('!'); at != std::string_view::npos; at = text.find('!', at + 1)) {
    const std::string_view rest = text.substr(at, 16);
    const std::size_t end = std::min(rest.find_first_not_of(tag_letters), rest.size());
    if (rest.starts_with("!function") || rest.starts_with("!!python") || rest.starts_with("!<!") ||
        rest.starts_with("!<%") || rest.starts_with("!<tag") || rest.substr(end).starts_with('%')) {
      return true;
    }
  }
  return false;
}

// Reads task files, and those that they include, for anything that runs code.
class TaskInspector {
 public:
  explicit TaskInspector(fs::path folder) : folder_(std::move(folder)) {}

  Result<> inspect_folder() {
    const auto files = files_under(folder_);
    if (!files) return Failure(files.error());
    for (const fs::path& file : *files) {
      if (file.extension() == ".py") return refusal(file, "is Python");
      if (file.extension() == ".yaml") add(file);
    }
    while (!pending_.empty()) {
      const fs::path file = std::move(pending_.back());
      pending_.pop_back();
      if (auto clean = inspect_file(file); !clean) return clean;
    }
    return {};
  }

 private:
  Failure refusal(const fs::path& file, std::string_view what) const {
    return fail("the task file {} {}, {}", file.lexically_proximate(folder_).string(), what,
                needs_code_permission);
  }

  // lm_eval looks for what a file includes beside the file's real place.
  void add(const fs::path& file) {
    std::error_code missing;
    fs::path real = fs::canonical(file, missing);
    if (!missing && seen_.insert(real).second) pending_.push_back(std::move(real));
  }

  Result<> inspect_file(const fs::path& file) {
    const auto text = read_file(file);
    if (!text) return Failure(text.error());
    if (*text == unitxt_include) return {};
    if (may_name_function(*text)) return refusal(file, "names a Python function");
    const auto task = yaml::parse(without_bom(*text));
    if (!task) return wrap(task.error(), fmt::format("the task file {}", file.filename().string()));
    return inspect_value(file, "", *task);
  }

  // An item of a list has the list's key.
  Result<> inspect_value(const fs::path& file, std::string_view key,
                         const boost::json::value& value) {
    if (key == "trust_remote_code" && value != false) {
      return refusal(file, "sets trust_remote_code");
    }
    Result<> clean;
    if (const auto* text = value.if_string()) {
      const std::string_view name = *text;
      if (key == "include") add(file.parent_path() / name);
      if (key == "metric" && (name.contains('/') || name.ends_with(".py"))) {
        return refusal(file, "loads a metric's script");
      }
    } else if (const auto* items = value.if_array()) {
      for (const auto& item : *items) {
        if (clean) clean = inspect_value(file, key, item);
      }
    } else if (const auto* fields = value.if_object()) {
      for (const auto& field : *fields) {
        if (clean) clean = inspect_value(file, field.key(), field.value());
      }
    }
    return clean;
  }

  fs::path folder_;
  FileSet seen_;
  std::vector<fs::path> pending_;
};

}  // namespace

Environment harness_environment(Environment environment, const Options& options) {
  for (const char* name : api::offline_switches) {
    if (!options.allow_online) environment[name] = "1";
  }
  if (!options.allow_online) environment["UNITXT_USE_ONLY_LOCAL_CATALOGS"] = "True";
  for (const char* name : api::code_switches) {
    environment[name] = options.allow_code ? "1" : "0";
  }
  environment["UNITXT_ALLOW_UNVERIFIED_CODE"] = options.allow_code ? "True" : "False";
  std::erase_if(environment, [&](const auto& entry) {
    const std::string& name = entry.first;
    return (options.upload_results && name.starts_with("OCI_")) ||
           (options.download_assets && name.starts_with("AWS_") && names_secret(name));
  });
  // Python would send the relay's requests to a proxy.
  const std::string direct = variable(environment, {"no_proxy", "NO_PROXY"});
  if (direct != "*") {
    environment["no_proxy"] = environment["NO_PROXY"] =
        direct.empty() ? "127.0.0.1" : direct + ",127.0.0.1";
  }
  environment["PYTHONUNBUFFERED"] = "1";
  return environment;
}

Result<> forbid_code(HarnessCommand& command, const fs::path& tasks) {
  command.drop_switch("--confirm_run_unsafe_code");
  command.drop_switch("--trust_remote_code");
  for (const auto& [name, value] : command.model_args()) {
    if (name == "trust_remote_code" && !is_off(value)) {
      return fail("the model argument trust_remote_code is set, {}", needs_code_permission);
    }
  }
  std::vector<fs::path> folders{tasks};
  // lm_eval also takes a task's name for a path.
  const std::string names = command.option("--tasks").value_or("");
  for (const std::string_view name : split(names, ',')) {
    if (name.ends_with(".yaml")) {
      return fail("the task {} is named by its file, {}", name, needs_code_permission);
    }
    folders.emplace_back(name);
  }
  for (const fs::path& folder : folders) {
    std::error_code missing;
    if (!fs::is_directory(folder, missing)) continue;
    if (auto clean = TaskInspector(fs::canonical(folder, missing)).inspect_folder(); !clean) {
      return clean;
    }
  }
  return {};
}

Result<> sandbox_templates(const fs::path& folder, Environment& environment) {
  if (folder.string().contains(':')) return fail("the output path must have no colon in it");
  std::string& path = environment["PYTHONPATH"];
  path = path.empty() ? folder.string() : fmt::format("{}:{}", folder.string(), path);
  return save_file(folder / "sitecustomize.py", template_sandbox);
}

}  // namespace drover::driver
