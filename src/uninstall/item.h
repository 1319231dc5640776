#pragma once

#include <string>
#include <vector>

#include "kube/meta.h"

namespace drover::uninstall {

// As much of an object of any kind as tells what Drover has done to it.
struct Item {
  static Result<Item> read(const kube::Resource& resource, const boost::json::value& object);

  kube::Ref ref() const { return {resource, kube::key_of(metadata), metadata.uid}; }
  std::string_view label(std::string_view key) const {
    return kube::value_of(metadata.labels, key);
  }
  std::string_view annotation(std::string_view key) const {
    return kube::value_of(metadata.annotations, key);
  }

  // An entry of a list, by JSON Pointers to itself and to the text that identifies it.
  struct Entry {
    std::string path;
    std::string key_path;
    std::string key;
  };

  kube::Resource resource;
  kube::ObjectMeta metadata;
  bool touched = false;       // Drover has written to it; of a pod, has made or bound it.
  bool made = false;          // Of a pod: Drover created it.
  std::vector<Entry> gates;   // Ours, on a pod or in a workload's templates.
  std::vector<Entry> taints;  // Ours, on a node.
  std::string node;           // Of a pod or a claim.
  bool has_ended = false;     // Of a pod or an evaluation.
  bool is_shifting = false;   // Of a quality gate.
  bool paused = false;        // Of a Deployment.
};

}  // namespace drover::uninstall
