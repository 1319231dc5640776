#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agents/dataset/dataset.h"
#include "api/config_map.h"
#include "api/lm_eval_job.h"

// From the flags of `drover eval` to a job and its ConfigMaps.
namespace drover::eval {

struct Wishes {
  std::string model;
  std::string url;  // Of another OpenAI server. Empty for a model that Drover serves.
  bool chat = false;
  std::vector<std::string> tasks;
  std::vector<std::string> data_files;
  dataset::Options data_options;

  std::string limit;
  std::optional<std::int64_t> few_shot;
  std::optional<std::int64_t> max_tokens;
  std::optional<std::int64_t> concurrency;
  std::string system_instruction;
  std::string tokenizer;
  std::vector<std::string> model_args;  // NAME=VALUE
  std::vector<std::string> gen_args;

  std::string name;
  std::string key_secret;  // NAME[/KEY]
  std::optional<bool> online;
  bool allow_code = false;
  std::string offline_claim;
  std::string output_claim;
  std::string queue;
  std::string priority_class;
  std::string cpu;
  std::string memory;
  Duration timeout{};  // None if 0.
};

struct Manifests {
  std::vector<api::ConfigMap> config_maps;
  api::LMEvalJob job;
};

// Reads `data_files`.
Result<std::vector<dataset::Dataset>> read_datasets(const Wishes& wishes);

// `token` is a few random letters, which keep this run's names apart from any other's.
Result<Manifests> manifests_for(const Wishes& wishes, const std::vector<dataset::Dataset>& datasets,
                                const std::string& ns, std::string_view token);

// As they would be applied.
boost::json::object manifest_of(const api::ConfigMap& config_map);
boost::json::object manifest_of(const api::LMEvalJob& job);

}  // namespace drover::eval
