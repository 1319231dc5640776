#include "local/folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <boost/json.hpp>

#include "base/async.h"
#include "base/files.h"

namespace drover::local {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view manifest_name = "drover-cluster.json";
constexpr std::string_view status_name = "status.json";
constexpr std::string_view lock_name = "supervisor.lock";

std::optional<boost::json::object> parse_json_object(std::string_view text) {
  boost::system::error_code failed;
  boost::json::value parsed = boost::json::parse(text, failed);
  if (failed || !parsed.is_object()) return std::nullopt;
  return std::move(parsed.get_object());
}

// The default value if the key is missing or holds something else.
template <class T>
T stored(const boost::json::object& object, std::string_view key) {
  const boost::json::value* found = object.if_contains(key);
  if (found == nullptr) return T();
  auto converted = boost::json::try_value_to<T>(*found);
  return converted ? std::move(*converted) : T();
}

// The lock and the manifest's draft come before the manifest, so a first start may leave them.
bool holds_foreign_files(const Path& root) {
  std::error_code ignored;
  return std::ranges::any_of(fs::directory_iterator(root, ignored), [](const auto& entry) {
    const std::string name = entry.path().filename();
    return name != lock_name && name != "lost+found" && !name.starts_with(".draft-");
  });
}

}  // namespace

Result<> make_private_folder(const Path& path) {
  std::error_code failed;
  fs::create_directories(path, failed);
  if (!failed) fs::permissions(path, fs::perms::owner_all, failed);
  return failed ? system_failure(path.native(), failed.value()) : Result<>();
}

void remove_tree(const Path& path) {
  std::error_code failed;
  fs::remove_all(path, failed);
  if (!failed) return;
  // Each folder is opened up before the iterator enters it.
  std::error_code ignored;
  fs::permissions(path, fs::perms::owner_all, ignored);
  for (fs::recursive_directory_iterator entry(path, ignored), end; entry != end;
       entry.increment(ignored)) {
    if (fs::is_directory(entry->symlink_status(ignored))) {
      fs::permissions(entry->path(), fs::perms::owner_all, ignored);
    }
  }
  fs::remove_all(path, ignored);
}

Task<> remove_tree_in_thread(Path path) {
  auto work = [path] {
    remove_tree(path);
    return true;
  };
  co_await in_thread(std::move(work));
}

Result<Folder> Folder::at(const Path& path) {
  std::error_code failed;
  Path root = fs::absolute(path, failed);
  if (!failed) root = fs::weakly_canonical(root, failed);
  if (failed) return system_failure(fmt::format("folder {:?}", path.native()), failed.value());
  if (!root.has_filename()) root = root.parent_path();
  if (fs::exists(root, failed) && !fs::is_directory(root, failed)) {
    return fail("{} is not a folder", root.native());
  }

  Folder folder(root);
  // In this order, since another `up` may be filling the folder, and writes the manifest first.
  const bool occupied = holds_foreign_files(root);
  const Path manifest_path = root / manifest_name;
  const auto text = read_file(manifest_path);
  if (!text && text.error().cause != Cause::not_found) return Failure(text.error());
  if (!text && occupied) {
    return fail("{} is not empty and is not a Drover cluster: choose another --dir", root.native());
  }
  if (!text) return folder;

  const auto manifest = parse_json_object(*text);
  const int written = manifest ? stored<int>(*manifest, "format") : 0;
  if (written < 1) return fail("{} is damaged: it names no format", manifest_path.native());
  if (written > format) {
    return fail("{} has format {}, but this Drover reads up to {}: use a newer one", root.native(),
                written, format);
  }
  folder.preferences_ = {.api_port = stored<std::uint16_t>(*manifest, "apiPort"),
                         .gateway_port = stored<std::uint16_t>(*manifest, "gatewayPort"),
                         .metrics_port = stored<std::uint16_t>(*manifest, "metricsPort"),
                         .console_port = stored<std::uint16_t>(*manifest, "consolePort"),
                         .pod_network = stored<std::uint8_t>(*manifest, "podNetwork")};
  return folder;
}

Result<Fd> Folder::claim() const {
  if (auto made = make_private_folder(root_); !made) return Failure(made.error());
  const Path path = root_ / lock_name;
  Fd file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file) return system_failure(path.native());
  // A record lock, because the kernel then names its holder: no stored pid is ever trusted.
  struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (::fcntl(file.get(), F_SETLK, &whole) != 0) {
    if (errno != EAGAIN && errno != EACCES) return system_failure(path.native());
    return fail(Cause::busy, "the cluster in {} is running", root_.native());
  }
  Result<> laid_out = save(preferences_);
  for (const Path& part : {root_ / "credentials", root_ / "logs", etcd(), pods(), claims()}) {
    if (laid_out) laid_out = make_private_folder(part);
  }
  if (!laid_out) return Failure(laid_out.error());
  return file;
}

std::optional<pid_t> Folder::supervisor() const {
  const Fd file(::open((root_ / lock_name).c_str(), O_RDONLY | O_CLOEXEC));
  struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (!file || ::fcntl(file.get(), F_GETLK, &whole) != 0 || whole.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return whole.l_pid;
}

std::optional<ino_t> Folder::claim_identity() const {
  struct stat about{};
  if (::stat((root_ / lock_name).c_str(), &about) != 0) return std::nullopt;
  return about.st_ino;
}

Result<> Folder::save(const Preferences& preferences) const {
  const boost::json::object manifest{{"format", format},
                                     {"apiPort", preferences.api_port},
                                     {"gatewayPort", preferences.gateway_port},
                                     {"metricsPort", preferences.metrics_port},
                                     {"consolePort", preferences.console_port},
                                     {"podNetwork", preferences.pod_network}};
  const std::string text = boost::json::serialize(manifest) + '\n';
  if (read_file(root_ / manifest_name).value_or("") == text) return {};
  return write_file(root_ / manifest_name, text);
}

std::optional<ClusterStatus> Folder::status() const {
  const auto object = parse_json_object(read_file(root_ / status_name).value_or(""));
  if (!object) return std::nullopt;
  return ClusterStatus{.ready = stored<bool>(*object, "ready"),
                       .gateway = stored<std::string>(*object, "gateway"),
                       .metrics = stored<std::string>(*object, "metrics"),
                       .console = stored<std::string>(*object, "console"),
                       .pids = stored<std::map<std::string, pid_t>>(*object, "pids")};
}

Result<> Folder::publish(const ClusterStatus& status) const {
  const boost::json::object object{{"ready", status.ready},
                                   {"gateway", status.gateway},
                                   {"metrics", status.metrics},
                                   {"console", status.console},
                                   {"pids", boost::json::value_from(status.pids)}};
  return write_file(root_ / status_name, boost::json::serialize(object) + '\n');
}

void Folder::withdraw_status() const { ::unlink((root_ / status_name).c_str()); }

}  // namespace drover::local
