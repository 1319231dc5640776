#pragma once

#include <filesystem>
#include <string>

#include "agents/driver/reporter.h"
#include "base/fd.h"

namespace drover::driver {

// The folder of lm_eval's answers to one job. One process at a time holds it.
class AnswerCache {
 public:
  // Waits up to `limit` for another holder.
  static Task<Result<AnswerCache>> take(std::filesystem::path folder, Duration limit,
                                        Reporter& reporter);

  // For `--use_cache`.
  std::string prefix() const { return folder_ / "answers"; }
  void clear() const;
  void remove() const;

 private:
  AnswerCache(std::filesystem::path folder, Fd lock)
      : folder_(std::move(folder)), lock_(std::move(lock)) {}

  std::filesystem::path folder_;
  Fd lock_;
};

}  // namespace drover::driver
