#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "api/node.h"
#include "local/pod_spec.h"
#include "local/simulated.h"

// The machine's own Node, and simulated ones. Nothing here does anything but `measure_machine`.
namespace drover::local {

using api::Node;
using api::NodeStatus;

inline constexpr std::string_view own_node = "local";

struct Machine {
  ResourceList capacity;
  std::string kernel;
  std::string architecture;  // As Go spells it.
};

Machine measure_machine();

// Whether the agent answers for it.
bool is_served(const Node& node);

// Whether the control plane, too, has taken note that it is ready.
bool takes_pods(const Node& node);

// A node with the labels that every node has.
Node new_node(std::string_view name, const Machine& machine);

// NAME, then any of gpus=N, cpu=N, memory=N, label=KEY=VALUE and taint=KEY[=VALUE]:EFFECT, with
// commas between them.
Result<Node> parse_simulated_node(std::string_view text, const Machine& machine);

// A simulated node has what its annotation says, or else what it was created with, and the
// machine's amount of everything else.
Result<NodeStatus> node_status(const Node& node, const Machine& machine, WallTime time);

}  // namespace drover::local
