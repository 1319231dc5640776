#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kube/conditions.h"
#include "kube/meta.h"

// The kinds that attach to a pool: InferenceObjective and InferenceModelRewrite, each in two API
// groups. attachments.cpp says what each field means.
namespace drover::api {

inline constexpr std::string_view experimental_group = "inference.networking.x-k8s.io";

// On a rewrite: routers count how its targets' requests end, afresh for each new value.
inline constexpr std::string_view watch_key = "drover.dev/watch";

struct PoolRef {
  std::string group = "inference.networking.k8s.io";
  std::string kind = "InferencePool";
  std::string name;

  static void describe(kube::Fields<PoolRef>& field);
  bool operator==(const PoolRef&) const = default;
};
BOOST_DESCRIBE_STRUCT(PoolRef, (), (group, kind, name))

struct AttachmentStatus {
  kube::Conditions conditions;

  static void describe(kube::Fields<AttachmentStatus>& field);
};
BOOST_DESCRIBE_STRUCT(AttachmentStatus, (), (conditions))

struct ObjectiveSpec {
  PoolRef pool_ref;
  std::optional<std::int32_t> priority;

  static void describe(kube::Fields<ObjectiveSpec>& field);
};
BOOST_DESCRIBE_STRUCT(ObjectiveSpec, (), (pool_ref, priority))

struct InferenceObjective {
  static constexpr kube::Resource resource{"llm-d.ai", "v1alpha2", "InferenceObjective",
                                           "inferenceobjectives"};

  kube::ObjectMeta metadata;
  ObjectiveSpec spec;
  AttachmentStatus status;

  static void describe(kube::Fields<InferenceObjective>& field);
  static boost::json::value crd(const kube::Resource& served_as);
};
BOOST_DESCRIBE_STRUCT(InferenceObjective, (), (metadata, spec, status))

struct ExperimentalObjective : InferenceObjective {
  static constexpr kube::Resource resource{experimental_group, "v1alpha2", "InferenceObjective",
                                           "inferenceobjectives"};
};
BOOST_DESCRIBE_STRUCT(ExperimentalObjective, (InferenceObjective), ())

struct ModelMatch {
  std::string type = "Exact";
  std::string value;

  static void describe(kube::Fields<ModelMatch>& field);
};
BOOST_DESCRIBE_STRUCT(ModelMatch, (), (type, value))

struct RewriteMatch {
  ModelMatch model;

  static void describe(kube::Fields<RewriteMatch>& field);
};
BOOST_DESCRIBE_STRUCT(RewriteMatch, (), (model))

struct RewriteTarget {
  std::string model_rewrite;
  std::optional<std::int32_t> weight;

  static void describe(kube::Fields<RewriteTarget>& field);
};
BOOST_DESCRIBE_STRUCT(RewriteTarget, (), (model_rewrite, weight))

struct RewriteRule {
  std::vector<RewriteMatch> matches;
  std::vector<RewriteTarget> targets;

  static void describe(kube::Fields<RewriteRule>& field);
};
BOOST_DESCRIBE_STRUCT(RewriteRule, (), (matches, targets))

struct RewriteSpec {
  PoolRef pool_ref;
  std::vector<RewriteRule> rules;

  static void describe(kube::Fields<RewriteSpec>& field);
};
BOOST_DESCRIBE_STRUCT(RewriteSpec, (), (pool_ref, rules))

struct InferenceModelRewrite {
  static constexpr kube::Resource resource{"llm-d.ai", "v1alpha2", "InferenceModelRewrite",
                                           "inferencemodelrewrites"};

  kube::ObjectMeta metadata;
  RewriteSpec spec;
  AttachmentStatus status;

  static void describe(kube::Fields<InferenceModelRewrite>& field);
  static boost::json::value crd(const kube::Resource& served_as);
};
BOOST_DESCRIBE_STRUCT(InferenceModelRewrite, (), (metadata, spec, status))

struct ExperimentalRewrite : InferenceModelRewrite {
  static constexpr kube::Resource resource{experimental_group, "v1alpha2", "InferenceModelRewrite",
                                           "inferencemodelrewrites"};
};
BOOST_DESCRIBE_STRUCT(ExperimentalRewrite, (InferenceModelRewrite), ())

}  // namespace drover::api

namespace drover::kube {
extern template const Codec& codec_of<api::InferenceObjective>();
extern template const Codec& codec_of<api::InferenceModelRewrite>();
}  // namespace drover::kube
