#include <array>
#include <limits>

#include "discovery/router_config_parts.h"

namespace drover::discovery {
namespace {

using routing::BandOptions;

bool read_flow_gate(const Settings& root) {
  bool on = false;
  for (const std::string& gate : root.texts("featureGates")) {
    const auto [name, word] = cut(gate, "=").value_or({gate, "true"});
    const auto is_word = [given = trim(word)](std::string_view each) {
      return equals_ignoring_case(each, given);
    };
    const bool value = std::ranges::any_of(std::array{"true", "t", "1"}, is_word);
    if (!value && std::ranges::none_of(std::array{"false", "f", "0"}, is_word))
      root.refuse("featureGates", fmt::format("{:?} must end in =true or =false", gate));
    if (name == "flowControl") {
      on = value;
    } else if (name != "haPopulateNonLeaderDatastore") {
      root.refuse("featureGates", fmt::format("unknown gate {:?}", name));
    }
  }
  return on;
}

// The plugins of types that take no parameters, by name. The first type needs no declaring.
template <class T>
StringMap<T> claim_policies(Catalog& catalog,
                            std::initializer_list<std::pair<std::string_view, T>> types) {
  StringMap<T> policies;
  policies.emplace(*types.begin());
  for (const auto& [type, value] : types) {
    for (const Declared& plugin : catalog.claim(type)) policies[plugin.name] = value;
  }
  return policies;
}

// Zero means the default.
void read_limits(const Settings& settings, std::size_t& requests, std::size_t& bytes) {
  if (const std::uint64_t given = settings.quantity("maxRequests")) requests = given;
  if (const std::uint64_t given = settings.quantity("maxBytes")) bytes = given;
}

void read_bands(const Settings& section, Catalog& catalog, routing::FlowOptions& flow) {
  using enum BandOptions::Fairness;
  using enum BandOptions::Ordering;
  const auto fairness = claim_policies<BandOptions::Fairness>(
      catalog, {{"global-strict-fairness-policy", global_strict},
                {"round-robin-fairness-policy", round_robin}});
  const auto ordering = claim_policies<BandOptions::Ordering>(
      catalog, {{"fcfs-ordering-policy", arrival},
                {"edf-ordering-policy", deadline},
                {"slo-deadline-ordering-policy", ttft_target}});

  const auto band_in = [&](const Settings& entry) {
    BandOptions band{.fairness = global_strict, .ordering = arrival};
    entry.ignore({"priority"});
    read_limits(entry, band.max_requests, band.max_bytes);
    if (const auto* named =
            catalog.resolve(entry, "fairnessPolicyRef", fairness, "a fairness policy"))
      band.fairness = *named;
    if (const auto* named =
            catalog.resolve(entry, "orderingPolicyRef", ordering, "an ordering policy"))
      band.ordering = *named;
    return band;
  };

  flow.default_band = band_in(section.section("defaultPriorityBand"));
  if (const Settings negative = section.section("defaultNegativePriorityBand"); negative.present())
    flow.default_negative_band = band_in(negative);
  for (const Settings& entry : section.sections("priorityBands")) {
    using Limits = std::numeric_limits<std::int32_t>;
    const auto priority =
        static_cast<std::int32_t>(entry.integer("priority", 0, {Limits::min(), Limits::max()}));
    if (!flow.bands.emplace(priority, band_in(entry)).second)
      entry.refuse("priority", "another band has this priority");
  }
}

double read_ceiling(const Settings& section, Catalog& catalog) {
  StringMap<double> ceilings{{"static-usage-limit-policy", 1}};
  for (const Declared& plugin : catalog.claim("static-usage-limit-policy"))
    ceilings[plugin.name] = plugin.parameters.number("threshold", 1);
  const double* named =
      catalog.resolve(section, "usageLimitPolicyPluginRef", ceilings, "a usage limit policy");
  return named != nullptr ? *named : ceilings.at("static-usage-limit-policy");
}

}  // namespace

routing::FlowOptions read_flow(const Settings& root, Catalog& catalog,
                               const StringMap<routing::plugins::DetectorPlugin>& detectors) {
  const Settings section = root.section("flowControl");
  routing::FlowOptions flow;
  flow.queueing = read_flow_gate(root);
  flow.ceiling = read_ceiling(section, catalog);
  read_limits(section, flow.max_requests, flow.max_bytes);
  flow.ttl = section.duration("defaultRequestTTL").value_or(flow.ttl);
  flow.no_endpoint_ttl = section.duration("noEndpointRequestTTL");
  read_bands(section, catalog, flow);

  flow.eviction = section.flag("enableEviction", false);
  // These two describe what eviction does anyway.
  catalog.claim("sheddable-eviction-filter");
  catalog.claim("priority-then-time-eviction-order-policy");

  auto choices = detectors;
  flow.detector = choices["utilization-detector"].detector;
  for (const Settings& holder : {root, section}) {
    const Settings use = holder.section("saturationDetector");
    if (const auto* named = catalog.resolve(use, "pluginRef", choices, "a saturation detector"))
      flow.detector = named->detector;
  }
  return flow;
}

}  // namespace drover::discovery
