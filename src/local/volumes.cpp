#include "local/volumes.h"

#include <fcntl.h>

#include "local/claims.h"

namespace drover::local {
namespace {

constexpr Duration refresh_period = 2s;

Result<Path> prepare_host_path(const HostPath& wanted) {
  using std::filesystem::file_type;
  static const std::map<std::string_view, file_type> types{
      {"Directory", file_type::directory}, {"DirectoryOrCreate", file_type::directory},
      {"File", file_type::regular},        {"FileOrCreate", file_type::regular},
      {"Socket", file_type::socket},       {"CharDevice", file_type::character},
      {"BlockDevice", file_type::block}};
  Path path = wanted.path;
  std::error_code failed;
  if (!std::filesystem::exists(path, failed)) {
    if (wanted.type == "DirectoryOrCreate") std::filesystem::create_directories(path, failed);
    if (wanted.type == "FileOrCreate" &&
        !Fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644))) {
      failed.assign(errno, std::generic_category());
    }
    if (failed) return system_failure(wanted.path, failed.value());
  }
  const auto type = types.find(wanted.type);
  if (type != types.end() && std::filesystem::status(path, failed).type() != type->second) {
    return fail("{} is missing, or is not of type {}", wanted.path, wanted.type);
  }
  return path;
}

bool is_mounted(const PodSpec& spec, const Volume& volume) {
  const auto mounts_it = [&](const Container& container) {
    return std::ranges::contains(container.volume_mounts, volume.name, &VolumeMount::name);
  };
  return std::ranges::any_of(spec.init_containers, mounts_it) ||
         std::ranges::any_of(spec.containers, mounts_it);
}

}  // namespace

Task<> Volumes::mount() {
  std::string reported;
  while (true) {
    const Result<> mounted = co_await mount_all();
    if (mounted) co_return;
    if (mounted.error().message != reported) sandbox_->warn("FailedMount", mounted.error().message);
    reported = mounted.error().message;
    co_await sleep_for(1s);
  }
}

Task<Result<>> Volumes::mount_all() {
  const auto pod = sandbox_->pod;
  for (const Volume& volume : pod->spec.volumes) {
    if (sandbox_->volumes.contains(volume.name) || !is_mounted(pod->spec, volume)) continue;
    const auto path = co_await mount_one(volume);
    if (!path) co_return wrap(path.error(), fmt::format("volume {:?}", volume.name));
    sandbox_->volumes[volume.name] = *path;
  }
  co_return Result<>();
}

Task<Result<Path>> Volumes::mount_one(const Volume& volume) {
  const auto own = [&] { return own_folder(volume); };
  if (volume.empty_dir) co_return make_private_folder(own()).transform(own);
  if (volume.host_path) co_return prepare_host_path(*volume.host_path);
  if (as_projected(volume))
    co_return (co_await refresh(volume, sandbox_->source_age())).transform(own);
  if (!volume.persistent_volume_claim && !volume.ephemeral) {
    co_return fail("the one-machine cluster does not support this kind of volume");
  }
  const kube::ObjectMeta& pod = sandbox_->pod->metadata;
  const kube::Key claim{pod.ns, volume.ephemeral ? fmt::format("{}-{}", pod.name, volume.name)
                                                 : volume.persistent_volume_claim->claim_name};
  const Host& host = *sandbox_->host;
  co_return (co_await locate_claim(host.api.client(), host.folder, claim))
      .and_then(prepare_host_path);
}

Task<> Volumes::keep_current() {
  const auto pod = sandbox_->pod;
  std::map<std::string, std::string> problems;
  while (true) {
    co_await sleep_for(refresh_period);
    for (const Volume& volume : pod->spec.volumes) {
      if (!projected_.contains(volume.name)) continue;
      const Result<> refreshed = co_await refresh(volume, refresh_period);
      const std::string problem = refreshed ? "" : refreshed.error().message;
      if (std::exchange(problems[volume.name], problem) != problem && !refreshed) {
        sandbox_->warn("FailedMount",
                       fmt::format("volume {:?} is stale: {}", volume.name, problem));
      }
    }
  }
}

Task<Result<>> Volumes::refresh(const Volume& volume, Duration max_age) {
  const ProjectedVolume wanted = as_projected(volume).value_or(ProjectedVolume());
  Projected& state = projected_[volume.name];
  std::map<std::string, std::string> tokens;
  for (const Projection& from : wanted.sources) {
    if (!from.service_account_token) continue;
    Token& token = state.tokens[from.service_account_token->path];
    if (auto renewed = co_await renew(token, *from.service_account_token); !renewed)
      co_return renewed;
    tokens[from.service_account_token->path] = token.value;
  }
  auto sources = co_await sandbox_->host->sources.read(sandbox_->pod->metadata.ns,
                                                       sources_of(wanted), max_age);
  if (!sources) co_return Failure(sources.error());
  auto files = project(sandbox_->surroundings(std::move(*sources)), wanted, tokens);
  if (!files) co_return Failure(files.error());
  if (state.written == *files) co_return Result<>();
  co_return write_projection(own_folder(volume), *files).transform([&] {
    state.written = std::move(*files);
  });
}

Task<Result<>> Volumes::renew(Token& token, const TokenSource& source) {
  const WallTime time = wall_now();
  if (time < token.renew_at) co_return Result<>();
  const auto pod = sandbox_->pod;
  boost::json::object spec{{"expirationSeconds", source.expiration_seconds},
                           {"boundObjectRef",
                            {{"apiVersion", "v1"},
                             {"kind", "Pod"},
                             {"name", pod->metadata.name},
                             {"uid", pod->metadata.uid}}}};
  if (!source.audience.empty()) spec["audiences"].emplace_array().emplace_back(source.audience);
  const kube::Key account{pod->metadata.ns, pod->spec.service_account_name};
  auto issued = co_await sandbox_->host->api.request_token(account, spec);
  if (!issued) co_return Failure(issued.error());
  token = {std::move(*issued), time + spec_seconds(source.expiration_seconds) / 2};
  co_return Result<>();
}

Result<> prepare_sub_path(const SubPath& sub_path) {
  std::error_code failed;
  const Path volume = std::filesystem::canonical(sub_path.volume, failed);
  const Path real = failed ? Path() : std::filesystem::weakly_canonical(sub_path.path, failed);
  if (failed) return system_failure("subPath", failed.value());
  if (!stays_inside(real.lexically_relative(volume).native())) {
    return fail("a link leads the subPath out of its volume");
  }
  if (!std::filesystem::exists(real, failed)) std::filesystem::create_directories(real, failed);
  return failed ? system_failure("subPath", failed.value()) : Result<>();
}

}  // namespace drover::local
