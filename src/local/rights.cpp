#include "local/rights.h"

#include <algorithm>

#include "base/yaml.h"
#include "chart_rights.h"

namespace drover::local {
namespace {

boost::json::array rules_for(const std::vector<boost::json::value>& components, const char* scope) {
  boost::json::array rules;
  for (const boost::json::value& component : components) {
    for (const boost::json::value& rule : component.at(scope).as_array()) {
      if (!std::ranges::contains(rules, rule)) rules.push_back(rule);
    }
  }
  return rules;
}

}  // namespace

std::vector<boost::json::value> drover_roles() {
  const auto components = yaml::parse_all(chart_rights);
  ensure(components.has_value(), "the chart's rights are YAML");
  std::vector<boost::json::value> roles;
  roles.push_back({{"kind", "ClusterRole"},
                   {"metadata", {{"name", "drover"}}},
                   {"rules", rules_for(*components, "cluster")}});
  roles.push_back({{"kind", "Role"},
                   {"metadata", {{"name", "drover"}, {"namespace", "drover-system"}}},
                   {"rules", rules_for(*components, "home")}});
  return roles;
}

}  // namespace drover::local
