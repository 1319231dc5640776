#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/playground.h"
#include "workload/flavors.h"

// From a Playground to a Service, and from a Service to pods. All of it is pure.
namespace drover::workload {

// Where every pod finds Drover's own program.
inline constexpr std::string_view drover_program = "/drover/bin/drover";
inline constexpr std::int32_t engine_port = 8080;
inline constexpr std::int32_t most_replicas = 10'000;

// Containers.
inline constexpr std::string_view runner_name = "model-runner";
inline constexpr std::string_view installer_name = "drover-install";
inline constexpr std::string_view loader_name = "model-loader";
inline constexpr std::string_view sidecar_name = "drover-sidecar";

// The claimed models, main first.
using Models = std::vector<std::shared_ptr<const api::OpenModel>>;

// What the cluster's operator decides.
struct Site {
  std::string image = "drover";  // Holds Drover's package.
  std::string cache_dir;         // On each node. Empty means no cache.
  Quantity cache_size;
  std::optional<std::int64_t> cache_user;  // Of loaders that write there, unless their pod says.
  std::string scheduler_name;
  bool managed = false;  // Whether pods wait for `capacity`, unless their Service says.
};

// Gives null for a name that no model has.
using ModelFinder = std::function<std::shared_ptr<const api::OpenModel>(const std::string& name)>;

// Finds and checks them. Reasons: InvalidSpec, ModelNotFound and InvalidModel.
Checked<Models> find_models(const api::ModelClaims& claims, const ModelFinder& get);

// `runtime` is the BackendRuntime of the name that it asks for, or null to use the built-in one.
Checked<api::InferenceService> service_for(const api::Playground& playground, const Models& models,
                                           const api::BackendRuntime* runtime);

// What it scales by, if it is elastic and it or its preset says.
std::optional<api::HpaTrigger> trigger_for(const api::Playground& playground,
                                           const api::BackendRuntime* runtime);

// Where its serving pods listen. The Service must have passed `check`.
std::int32_t serving_port(const api::InferenceService& service);

// One way to run a replica. Its pod templates lack only the label of their workload.
struct Tier {
  Flavors flavors;  // Empty if the model has none.
  boost::json::object worker;
  std::optional<boost::json::object> leader;  // Set if it is multi-host.
};

// Best first, and never empty. Managed or multi-host, each flavor has a tier of its own.
Checked<std::vector<Tier>> tiers_for(const api::InferenceService& service, const Models& models,
                                     const Site& site);

// The `Site::image` with which a tier's pod template was made, or "" if it names none.
std::string_view site_image_in(const boost::json::value& pod);

}  // namespace drover::workload
