#include "local/projection.h"

#include <ranges>

#include "base/backoff.h"
#include "base/files.h"
#include "local/folder.h"
#include "local/substitution.h"

namespace drover::local {
namespace {

class Projector {
 public:
  Projector(const Surroundings& around, std::int32_t default_mode)
      : around_(&around), default_mode_(default_mode) {}

  Result<> add(std::string_view path, std::string content, std::optional<std::int32_t> mode = {}) {
    const Path normal = Path(path).lexically_normal();
    if (!stays_inside(path) || normal.native().starts_with("..") || !normal.has_filename() ||
        normal == ".") {
      return fail("{:?} is not a file name inside the volume", path);
    }
    files[normal] = {std::move(content), static_cast<mode_t>(mode.value_or(default_mode_)) & 0777U};
    return {};
  }

  Result<> add_keys(SourceName::Kind kind, const FileSource& from) {
    const SourceName source{kind, from.name};
    const auto keys = find_source(*around_, source, from.optional);
    if (!keys || *keys == nullptr) return keys.transform([](const SourceKeys*) {});
    std::vector<VolumeItem> items = from.items;
    if (items.empty()) {
      for (const auto& key : std::views::keys(**keys)) items.push_back({.key = key, .path = key});
    }
    for (const VolumeItem& item : items) {
      const auto found = (*keys)->find(item.key);
      if (found == (*keys)->end() && from.optional) continue;
      if (found == (*keys)->end()) return fail("{} has no key {:?}", source.text(), item.key);
      if (auto added = add(item.path, found->second, item.mode); !added) return added;
    }
    return {};
  }

  Result<> add_fields(const FileSource& from) {
    for (const VolumeItem& item : from.items) {
      const auto value = resolve_value(*around_, item, "");
      if (!value) return Failure(value.error());
      if (auto added = add(item.path, value->value_or(""), item.mode); !added) return added;
    }
    return {};
  }

  ProjectedFiles files;

 private:
  const Surroundings* around_;
  std::int32_t default_mode_;
};

Result<> point_link(const Path& link, const Path& target) {
  const Path draft = link.parent_path() / "..link";
  ::unlink(draft.c_str());
  if (::symlink(target.c_str(), draft.c_str()) == 0 && ::rename(draft.c_str(), link.c_str()) == 0) {
    return {};
  }
  return system_failure(link.native());
}

}  // namespace

std::optional<ProjectedVolume> as_projected(const Volume& volume) {
  if (volume.projected) return volume.projected;
  Projection only{volume.config_map, volume.secret, volume.downward_api};
  if (only.secret) only.secret->name = only.secret->secret_name;
  for (const auto* source : {&only.config_map, &only.secret, &only.downward_api}) {
    if (*source) return ProjectedVolume{.sources = {only}, .default_mode = (*source)->default_mode};
  }
  return std::nullopt;
}

std::set<SourceName> sources_of(const ProjectedVolume& volume) {
  std::set<SourceName> names;
  for (const Projection& from : volume.sources) {
    if (from.config_map) names.insert({SourceName::Kind::config_map, from.config_map->name});
    if (from.secret) names.insert({SourceName::Kind::secret, from.secret->name});
  }
  return names;
}

Result<ProjectedFiles> project(const Surroundings& around, const ProjectedVolume& volume,
                               const std::map<std::string, std::string>& tokens) {
  Projector projector(around, volume.default_mode);
  for (const Projection& from : volume.sources) {
    const auto& token = from.service_account_token;
    const Result<> added =
        from.config_map     ? projector.add_keys(SourceName::Kind::config_map, *from.config_map)
        : from.secret       ? projector.add_keys(SourceName::Kind::secret, *from.secret)
        : from.downward_api ? projector.add_fields(*from.downward_api)
        : token             ? projector.add(token->path, tokens.at(token->path), 0600)
                            : fail("this kind of projected source is not supported");
    if (!added) return Failure(added.error());
  }
  return std::move(projector.files);
}

Result<> write_projection(const Path& folder, const ProjectedFiles& files) {
  const Path version = fmt::format("..{:016x}", fresh_random()());
  std::set<Path> names;
  Result<> done = make_private_folder(folder / version);
  for (const auto& [path, file] : files) {
    const Path full = folder / version / path;
    if (done) done = make_private_folder(full.parent_path());
    if (done) done = write_file(full, file.content, file.mode);
    names.insert(*path.begin());
  }
  if (done) done = point_link(folder / "..data", version);
  if (!done) {
    remove_tree(folder / version);
    return done;
  }

  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const Path name = entry.path().filename();
    const bool is_link_in_use =
        entry.is_symlink(ignored) && (name == "..data" || names.contains(name));
    if (name != version && !is_link_in_use) remove_tree(entry.path());
  }
  for (const Path& name : names) {
    if (done) done = point_link(folder / name, "..data" / name);
  }
  return done;
}

}  // namespace drover::local
