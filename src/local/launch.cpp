#include "local/launch.h"

#include "local/process_table.h"

namespace drover::local {
namespace {

constexpr std::string_view account_mount = "/var/run/secrets/kubernetes.io/serviceaccount";

struct Variables {
  Environment values;
  // Those that a person wrote as configuration. A password that looks like a path is left alone.
  std::set<std::string> may_hold_paths;

  void set(const std::string& name, std::string value, bool is_configuration) {
    values[name] = std::move(value);
    if (is_configuration) {
      may_hold_paths.insert(name);
    } else {
      may_hold_paths.erase(name);
    }
  }
};

std::optional<SourceName> source_named(const std::optional<SourceRef>& config_map,
                                       const std::optional<SourceRef>& secret) {
  if (config_map) return SourceName{SourceName::Kind::config_map, config_map->name};
  if (secret) return SourceName{SourceName::Kind::secret, secret->name};
  return std::nullopt;
}

Result<> import_all(const Surroundings& around, const EnvFrom& from, Variables& variables) {
  const auto source = source_named(from.config_map_ref, from.secret_ref);
  if (!source) return fail("this kind of envFrom is not supported");
  const bool optional = (from.config_map_ref ? from.config_map_ref : from.secret_ref)->optional;
  const auto keys = find_source(around, *source, optional);
  if (!keys) return Failure(keys.error());
  if (*keys == nullptr) return {};
  for (const auto& [key, value] : **keys) {
    variables.set(from.prefix + key, value, from.config_map_ref.has_value());
  }
  return {};
}

Result<Variables> declared_variables(const Surroundings& around, const Container& container) {
  Variables variables;
  for (const EnvFrom& from : container.env_from) {
    if (auto done = import_all(around, from, variables); !done) return Failure(done.error());
  }
  for (const EnvVar& variable : container.env) {
    if (!variable.value_from) {
      variables.set(variable.name, expand(variable.value, variables.values), true);
      continue;
    }
    auto value = resolve_value(around, *variable.value_from, container.name);
    if (!value) return wrap(value.error(), "variable " + variable.name);
    if (*value) {
      variables.set(variable.name, std::move(**value), !variable.value_from->secret_key_ref);
    }
  }
  for (const auto& [name, value] : variables.values) {
    if (value.contains('\0')) return fail("variable {} holds a NUL byte", name);
  }
  return variables;
}

std::string mount_point(std::string_view written) {
  std::string path = (std::filesystem::path("/") / written).lexically_normal();
  if (path.ends_with('/')) path.pop_back();
  return path;
}

Result<> add_mounts(const Container& container, const Placement& placement, Launch& launch) {
  for (const VolumeMount& mount : container.volume_mounts) {
    const auto volume = placement.volumes.find(mount.name);
    if (volume == placement.volumes.end()) return fail("the pod has no volume {:?}", mount.name);
    const std::string inside =
        mount.sub_path_expr.empty() ? mount.sub_path : expand(mount.sub_path_expr, launch.declared);
    if (!stays_inside(inside)) return fail("the subPath of {} leaves its volume", mount.mount_path);
    const auto source = inside.empty() ? volume->second : volume->second / inside;
    const auto root = placement.shown(volume->second);
    if (!inside.empty()) launch.sub_paths.push_back({volume->second, source});
    launch.mounts.push_back({mount_point(mount.mount_path), inside.empty() ? root : root / inside});
    if (launch.mounts.back().path == account_mount) launch.token_file = source / "token";
  }
  launch.mounts.push_back({mount_point(container.termination_message_path),
                           placement.shown(placement.termination_log())});
  return {};
}

Environment full_environment(const Pod& pod, const Placement& placement, const Launch& launch,
                             const std::set<std::string>& may_hold_paths) {
  Environment all = placement.inherited;
  const std::string search_path = all["PATH"];
  all["HOME"] = placement.shown(placement.home());
  all["TMPDIR"] = placement.shown(placement.temporary());
  all["HOSTNAME"] = pod.spec.hostname.empty() ? pod.metadata.name : pod.spec.hostname;
  if (!launch.token_file.empty()) all["KUBECONFIG"] = placement.shown(placement.kubeconfig());
  for (const auto& [name, value] : launch.declared) {
    all[name] = may_hold_paths.contains(name) ? replace_mounts(value, launch.mounts) : value;
  }
  // A pod's own PATH was written for its image, and this machine's programs are elsewhere.
  if (launch.declared.contains("PATH")) all["PATH"] += ":" + search_path;
  all[container_marker] = placement.folder;
  return all;
}

}  // namespace

Command Launch::beside(const std::vector<std::string>& argv) const {
  Command other{.environment = command.environment, .directory = command.directory};
  for (const std::string& word : argv) other.argv.push_back(replace_mounts(word, mounts));
  return other;
}

std::set<SourceName> sources_of(const Container& container) {
  std::set<SourceName> names;
  for (const EnvFrom& from : container.env_from) {
    if (const auto name = source_named(from.config_map_ref, from.secret_ref)) names.insert(*name);
  }
  for (const EnvVar& variable : container.env) {
    const ValueSource from = variable.value_from.value_or(ValueSource());
    if (const auto name = source_named(from.config_map_key_ref, from.secret_key_ref)) {
      names.insert(*name);
    }
  }
  return names;
}

Result<Launch> plan_launch(const Surroundings& around, const Container& container,
                           const Placement& placement) {
  if (container.command.empty()) {
    return fail(
        "the one-machine cluster ignores images, so {:?} does not say what to run: give "
        "the container a command",
        container.image);
  }
  auto variables = declared_variables(around, container);
  if (!variables) return Failure(variables.error());
  Launch launch{.declared = std::move(variables->values)};
  if (auto added = add_mounts(container, placement, launch); !added) return Failure(added.error());

  launch.command.environment =
      full_environment(*around.pod, placement, launch, variables->may_hold_paths);
  launch.command.directory =
      placement.home() / replace_mounts(container.working_dir, launch.mounts);
  for (const auto* words : {&container.command, &container.args}) {
    for (const std::string& word : *words) {
      if (word.contains('\0')) return fail("the command holds a NUL byte");
      launch.command.argv.push_back(replace_mounts(expand(word, launch.declared), launch.mounts));
    }
  }
  return launch;
}

}  // namespace drover::local
