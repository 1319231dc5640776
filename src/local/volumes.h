#pragma once

#include <map>
#include <string>

#include "local/projection.h"
#include "local/sandbox.h"

namespace drover::local {

// Gives each volume of one pod a path on this machine, and keeps projected files current.
class Volumes {
 public:
  explicit Volumes(Sandbox& sandbox) : sandbox_(&sandbox) {}

  // Tries every second until all are there, and fills the sandbox's `volumes`.
  Task<> mount();

  // Looks for changes every 2 s until cancelled. A source that vanishes leaves its files in place.
  Task<> keep_current();

 private:
  struct Token {
    std::string value;
    WallTime renew_at;  // On the wall clock, which goes on while a laptop sleeps.
  };
  struct Projected {
    std::map<std::string, Token> tokens;  // By path.
    std::optional<ProjectedFiles> written;
  };

  Task<Result<>> mount_all();
  Task<Result<Path>> mount_one(const Volume& volume);
  Task<Result<>> refresh(const Volume& volume, Duration max_age);
  Task<Result<>> renew(Token& token, const TokenSource& source);
  Path own_folder(const Volume& volume) const {
    return sandbox_->folder() / "volumes" / volume.name;
  }

  Sandbox* sandbox_;
  std::map<std::string, Projected> projected_;  // By volume.
};

// Creates it as a folder if it is missing, and refuses one that links lead out of its volume.
Result<> prepare_sub_path(const SubPath& sub_path);

}  // namespace drover::local
