#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "eval/manifests.h"
#include "kube/config.h"

// `drover eval`: from a model's name to its scores.
namespace drover::eval {

struct Request {
  enum class Verb : std::uint8_t { run, show, list, cancel, compare };

  Verb verb = Verb::run;
  Wishes wishes;                  // For `run`.
  std::vector<std::string> jobs;  // For the others.
  std::string ns;                 // The kubeconfig's if empty.
  bool dry_run = false;
  bool detach = false;
  bool as_json = false;
  std::optional<kube::Config> cluster;  // Only a dry run does without.
  std::string cluster_words;            // What a later command needs to find the same cluster.
};

// Prints results on standard output, and progress on standard error. It needs a Loop.
Result<> carry_out(Request request);

}  // namespace drover::eval
