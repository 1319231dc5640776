#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/object.hpp>

#include "api/lm_eval_job.h"
#include "evaluation/pods/settings.h"
#include "kube/selector.h"
#include "workload/objection.h"

// From an LMEvalJob to its pod. All of it is pure.
namespace drover::evaluation {

using workload::Checked;
using workload::Objection;

// Containers.
inline constexpr std::string_view main_container = "main";
inline constexpr std::string_view install_container = "driver";

// The label on every pod, claim and ConfigMap that `render` makes.
inline constexpr std::string_view app_label = "app.kubernetes.io/name";
inline constexpr std::string_view app_label_value = "ta-lmes";

// The annotation on a pod that holds the `spec_hash` it was made from.
inline constexpr std::string_view spec_hash_annotation = "drover.dev/job-spec-hash";

// The ConfigMaps of the job's namespace from which an https server's authorities are taken.
inline constexpr std::string_view trusted_ca_name = "odh-trusted-ca-bundle";
inline constexpr std::string_view service_ca_name = "openshift-service-ca.crt";

// On a Namespace, says that OpenShift gives its pods their fsGroup and refuses any other.
inline constexpr std::string_view assigned_groups_annotation = "openshift.io/sa.scc.uid-range";

// What the controller observes for one job.
struct Surroundings {
  std::string model_identity;            // Changes whenever `served_model` would answer otherwise.
  std::vector<std::string> playgrounds;  // Those of its namespace; `playground_named` is enough.
  std::map<std::string, kube::Labels, std::less<>> ca_config_maps;  // Their data, by name.
  std::string resume_claim;  // Holds the cache of a job whose outputs have no claim.
  bool namespace_assigns_groups = false;

  // Those of the namespace's InferencePools and ModelAdapters. None may take the pod for an engine.
  std::vector<kube::LabelSelector> engine_selectors;
};

struct Rendered {
  boost::json::object pod;                           // Each has its kind, name and owner.
  std::optional<boost::json::object> claim;          // For `outputs.pvcManaged`.
  std::optional<boost::json::object> ca_config_map;  // Must exist before the pod starts.
  std::vector<std::string> refused;                  // As `refused_permissions`.
  std::vector<std::string> ignored;                  // A sentence for each thing left off the pod.
  bool resumes = false;                              // Whether its answers outlast the pod.
};

// All that can be known from the job alone. Reasons: InvalidSpec, PermissionRefused (it cannot
// work without that permission) and NoGateway. The annotations `timeout`, `retries` and `cancel`
// are left to the controller.
Checked<> check(const api::LMEvalJob& job, const Settings& settings);

// "allowOnline" and "allowCodeExecution", if the job asks and the cluster refuses.
std::vector<std::string> refused_permissions(const api::LMEvalJob& job, const Settings& settings);

// 10 hexadecimal digits, over the spec without `suspend`, and the annotation `datasets`.
std::string spec_hash(const api::LMEvalJob& job);

// NAME, if `base_url` names a Service NAME-lb in the job's namespace. Otherwise empty.
std::string playground_named(const api::LMEvalJob& job);

// The model that it reaches through the gateway, if it does.
std::optional<kube::Key> served_model(const api::LMEvalJob& job, const Settings& settings,
                                      const std::vector<std::string>& playgrounds);

// Whether `render` reads `ca_config_maps`.
bool wants_ca_bundle(const api::LMEvalJob& job, const Settings& settings);

// Whether it would use a `resume_claim`: it has not opted out, and its outputs have no claim.
bool wants_resume_claim(const api::LMEvalJob& job);

// JOB-SUFFIX, shortened with a hash if that is too long for a name.
std::string child_name(const api::LMEvalJob& job, std::string_view suffix);

// A ReadWriteOnce claim of the default class, which the job owns.
boost::json::object owned_claim(const api::LMEvalJob& job, std::string_view name,
                                std::string_view size);

// Runs `check` first.
Checked<Rendered> render(const api::LMEvalJob& job, const Settings& settings,
                         const Surroundings& surroundings);

}  // namespace drover::evaluation
