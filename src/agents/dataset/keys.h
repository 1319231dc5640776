#pragma once

#include <map>
#include <string>
#include <vector>

#include "agents/dataset/dataset.h"

// Datasets as the keys of ConfigMaps:
//
//   TASK.csv, .tsv, .jsonl, .ndjson or .json, with or without .gz   a file as it was saved
//   any of those and .part-2-of-3                                   a piece of that file
//   TASK.options                                                    its Options, in YAML
namespace drover::dataset {

using Keys = std::map<std::string, std::string, std::less<>>;

// A ConfigMap holds 1 MiB, and a request for one, in base64, 1.5 MiB.
inline constexpr std::size_t part_bytes = 900U << 10U;
inline constexpr std::size_t most_parts = 16;

// The keys for each of as many ConfigMaps as it takes.
Result<std::vector<Keys>> pack(const Dataset& dataset);

// Other keys are ignored, but there must be a dataset.
Result<std::vector<Dataset>> unpack(const Keys& keys);

}  // namespace drover::dataset
