#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/fd.h"
#include "base/task.h"

namespace drover::local {

using Path = std::filesystem::path;

// Makes the folder and its parents. Only the owner may enter the last one.
Result<> make_private_folder(const Path& path);

// Removes a tree, read-only folders included, without following links. A missing one is fine.
void remove_tree(const Path& path);
Task<> remove_tree_in_thread(Path path);  // For one that may be large.

// What a cluster had last time, and takes again if it is free. 0 means nothing yet.
struct Preferences {
  std::uint16_t api_port = 0;
  std::uint16_t gateway_port = 0;
  std::uint16_t metrics_port = 0;
  std::uint16_t console_port = 0;
  std::uint8_t pod_network = 0;  // The N of 127.N.0.0/16.
};

// What the supervisor publishes while it runs.
struct ClusterStatus {
  bool ready = false;
  std::string gateway;  // URLs; empty for what does not run.
  std::string metrics;
  std::string console;
  std::map<std::string, pid_t> pids;  // By part, and "supervisor".
};

// The folder that holds everything of one cluster. Its layout is a stored format, which
// docs/one-machine-cluster.md describes.
class Folder {
 public:
  static constexpr int format = 1;

  // Accepts a cluster's folder, an empty one or none, and changes nothing.
  static Result<Folder> at(const Path& path);

  const Path& root() const { return root_; }
  Path kubeconfig() const { return root_ / "kubeconfig"; }
  Path credential(std::string_view name) const { return root_ / "credentials" / name; }
  Path etcd() const { return root_ / "etcd"; }
  Path log(std::string_view part) const { return root_ / "logs" / fmt::format("{}.log", part); }
  Path pods() const { return root_ / "pods"; }
  Path claims() const { return root_ / "claims"; }
  Path models() const { return root_ / "models"; }

  // Creates what is missing, and makes this process the supervisor while the descriptor is open.
  // The cause is `busy` if there is one already.
  Result<Fd> claim() const;

  // The process that holds the claim. It must not ask this itself, which would release it.
  std::optional<pid_t> supervisor() const;

  // The lock file's inode, which no other file can have while the claim is open.
  std::optional<ino_t> claim_identity() const;

  const Preferences& preferences() const { return preferences_; }
  Result<> save(const Preferences& preferences) const;

  // A supervisor that was killed leaves its last status behind.
  std::optional<ClusterStatus> status() const;
  Result<> publish(const ClusterStatus& status) const;
  void withdraw_status() const;

 private:
  explicit Folder(Path root) : root_(std::move(root)) {}

  Path root_;
  Preferences preferences_;
};

}  // namespace drover::local
