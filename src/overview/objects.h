#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/attachments.h"
#include "api/inference_pool.h"
#include "api/karpenter.h"
#include "api/model_adapter.h"
#include "api/node.h"
#include "api/open_model.h"
#include "api/playground.h"
#include "api/quality_gate.h"
#include "api/scores.h"
#include "kube/lease.h"
#include "overview/overview.h"
#include "overview/pod.h"

namespace drover::overview {

struct Deployment {
  static constexpr kube::Resource resource{"apps", "v1", "Deployment", "deployments"};

  kube::ObjectMeta metadata;
  kube::Labels pod_labels;
  std::int64_t wanted = 0;
  std::int64_t ready = 0;
  std::string refusal;  // Of its pods, by the API server.
};

struct Warning {
  static constexpr kube::Resource resource{"", "v1", "Event", "events"};

  std::string about;  // A UID.
  std::string reason;
  std::string message;
  WallTime time;
};

// With its scores in place of its results.
struct Job : api::LMEvalJob {
  std::vector<api::Score> scores;
};

// What was read from a cluster.
struct Objects {
  // Adds an object of the kind that its own `apiVersion` and `kind` name.
  Result<> add(const boost::json::value& object);

  // Whether none can be missing. A kind that is not installed has none.
  bool knows(const kube::Resource& resource) const;

  // Fails if every kind that lives in a namespace, and is installed, was refused.
  Result<> check_sight() const;

  WallTime now;
  std::string ns;  // Empty for all. Pods and Leases may be of others too.
  std::vector<Gap> gaps;

  std::vector<api::Playground> playgrounds;
  std::vector<api::InferenceService> services;
  std::vector<api::InferencePool> pools;
  std::vector<api::ModelAdapter> adapters;
  std::vector<Job> jobs;
  std::vector<api::QualityGate> gates;
  std::vector<Pod> pods;
  std::vector<api::Node> nodes;
  std::vector<api::NodeClaim> claims;
  std::vector<kube::Lease> leases;

  // Only for explanations.
  std::vector<api::OpenModel> models;
  std::vector<api::InferenceModelRewrite> rewrites;
  std::vector<Deployment> deployments;
  std::vector<Warning> warnings;
};

// How one kind gets into Objects.
struct Shelf {
  enum class Use : std::uint8_t { always, names, explanations };

  kube::Resource resource;
  Use use;
  Result<> (*add)(Objects& to, const boost::json::value& object);
  void (*clear)(Objects& of);
};

std::span<const Shelf> shelves();

// "nodes", "playgrounds.inference.llmaz.io"
std::string resource_name(const kube::Resource& resource);

}  // namespace drover::overview
