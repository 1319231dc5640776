#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/attachments.h"
#include "api/inference_pool.h"
#include "kube/selector.h"
#include "routing/rules.h"

namespace drover::api {
struct Alpha2Pool;
struct InferenceModel;
struct LlmServerPool;
struct LlmService;
}  // namespace drover::api

// Pools and their rules have had many shapes. Everything past this file knows one of each.
namespace drover::discovery {

struct PoolShape {
  kube::Ref ref;
  WallTime created;
  bool being_deleted = false;
  kube::LabelSelector selector;  // An empty one picks no pod.
  std::vector<std::int32_t> ports;
  std::optional<api::EndpointPickerRef> picker;
  bool h2c = false;
  bool target_pod_header = false;
  std::optional<routing::Standby> standby;

  bool selects(const kube::ObjectMeta& pod) const;
  bool operator==(const PoolShape&) const = default;
};

// What an InferenceObjective, InferenceModelRewrite, InferenceModel or LLMService asks of one pool.
struct Attachment {
  kube::Ref ref;
  WallTime created;
  std::int64_t generation = 0;
  api::PoolRef pool;
  std::optional<kube::Conditions> conditions;  // As stored. None for a kind that gets no status.

  std::vector<routing::Rewrite> rewrites;
  std::optional<std::int32_t> priority;  // Of `model` if there is one, else of the objective.
  std::string model;                     // An InferenceModel's.
  std::string mistake;                   // Why it cannot be used, if it cannot.
};

// `as` is the kind that the object was read as, where two share a struct.
PoolShape shape_of(const api::InferencePool& pool);
PoolShape shape_of(const api::Alpha2Pool& pool, const kube::Resource& as);
PoolShape shape_of(const api::LlmServerPool& pool, std::int32_t port);

std::vector<Attachment> attachments_of(const api::InferenceObjective& objective,
                                       const kube::Resource& as);
std::vector<Attachment> attachments_of(const api::InferenceModelRewrite& rewrite,
                                       const kube::Resource& as);
std::vector<Attachment> attachments_of(const api::InferenceModel& model, const kube::Resource& as);
std::vector<Attachment> attachments_of(const api::LlmService& service, const kube::Resource& as);

}  // namespace drover::discovery
