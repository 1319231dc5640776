#pragma once

#include <optional>
#include <string>
#include <vector>

#include "uninstall/survey.h"

namespace drover::uninstall {

struct Change {
  kube::Ref target;
  std::string action;
  boost::json::array patch;  // A JSON patch that tests what it removes. With none, a deletion.
};

struct Machine {
  std::string claim;
  std::string node;
  std::string pool;
  std::string instance_type;
  std::optional<double> price_per_hour;
  std::int32_t pods = 0;  // Daemons apart.
  bool released = false;
};
BOOST_DESCRIBE_STRUCT(Machine, (),
                      (claim, node, pool, instance_type, price_per_hour, pods, released))

struct Plan {
  std::vector<Change> changes;  // In the order in which they must be made.
  std::vector<Machine> machines;
  std::vector<std::string> notes;  // What is left for the user to do or to know.
};

// Pure. After its changes, or any first few of them, another plan has only what is left to do.
Plan plan(const Survey& seen, bool release_machines);

}  // namespace drover::uninstall
