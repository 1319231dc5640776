#include "local/node_tender.h"

#include <set>

#include "base/log.h"
#include "kube/lease.h"

namespace drover::local {
namespace {

constexpr Duration heartbeat_period = 10s;
constexpr std::int32_t lease_seconds = 40;
constexpr std::size_t max_label_size = 63;

bool says_the_same(const NodeStatus& ours, const NodeStatus& stored) {
  return ours.capacity == stored.capacity && ours.allocatable == stored.allocatable &&
         std::ranges::all_of(ours.conditions, [&](const kube::Condition& condition) {
           return std::ranges::contains(stored.conditions, condition);
         });
}

boost::json::value with_contact(const NodeStatus& status, const Machine& machine,
                                std::uint16_t port) {
  boost::json::value encoded = kube::encode(status);
  boost::json::object& fields = encoded.as_object();
  // A node's conditions lack this field, and an apply refuses what the schema lacks.
  for (auto& condition : fields["conditions"].as_array())
    condition.as_object().erase("observedGeneration");
  fields["addresses"].emplace_array().emplace_back(
      boost::json::object{{"type", "InternalIP"}, {"address", node_ip}});
  fields["daemonEndpoints"] = {{"kubeletEndpoint", {{"Port", port}}}};
  fields["nodeInfo"] = {{"operatingSystem", "linux"},
                        {"architecture", machine.architecture},
                        {"kernelVersion", machine.kernel},
                        {"containerRuntimeVersion", "drover://processes"}};
  return encoded;
}

}  // namespace

NodeTender::NodeTender(Host& host, kube::Informer<Node>& nodes, std::uint16_t port)
    : host_(&host),
      nodes_(&nodes),
      port_(port),
      subscription_(nodes.on_change([this](const auto& /*before*/, const auto& /*after*/) {
        dirty_ = true;
        changed_.notify_all();
      })) {}

Task<> NodeTender::run() {
  co_await nodes_->wait_synced();
  while (true) {
    dirty_ = false;
    const Result<> tended = co_await tend_all();
    if (!tended) {
      log::warn("cannot update a node", {{"error", tended.error().message}});
      co_await sleep_for(1s);
    } else if (!dirty_) {
      co_await wait_until(changed_, now() + heartbeat_period / 2);
    }
  }
}

Task<Result<>> NodeTender::tend_all() {
  Result<> outcome;
  if (!nodes_->get({"", std::string(own_node)})) {
    const auto made = co_await host_->api.client().apply(new_node(own_node, machine_));
    if (!made) outcome = Failure(made.error());
  }
  std::set<std::string> present;
  for (const auto& node : nodes_->list()) {
    if (!is_served(*node)) continue;
    present.insert(node->metadata.uid);
    Tended& tended = tended_[node->metadata.uid];
    Result<> done = co_await add_usual_labels(*node);
    if (done) done = co_await store_status(*node, tended);
    if (done) done = co_await send_heartbeat(*node, tended);
    // A machine may be ended at any moment.
    if (!done && nodes_->get(kube::key_of(*node)))
      outcome = wrap(done.error(), node->metadata.name);
  }
  std::erase_if(tended_, [&](const auto& entry) { return !present.contains(entry.first); });
  co_return outcome;
}

// Those that a kubelet sets, and that pods therefore select on.
Task<Result<>> NodeTender::add_usual_labels(const Node& node) {
  kube::ObjectMeta missing{.resource_version = node.metadata.resource_version,
                           .labels = new_node(node.metadata.name, machine_).metadata.labels};
  missing.labels.erase_if([&](const auto& label) {
    return node.metadata.labels.contains(label.first) || label.second.size() > max_label_size;
  });
  if (missing.labels.empty()) co_return Result<>();
  kube::Patch change;
  change.body.emplace_object()["metadata"] = kube::encode(missing);
  const auto patched = co_await host_->api.client().patch(kube::ref(node), std::move(change));
  if (!patched && !patched.error().conflict()) co_return Failure(patched.error());
  co_return Result<>();
}

// Each agent writes at least once, because its port may be new.
Task<Result<>> NodeTender::store_status(const Node& node, Tended& tended) {
  if (tended.stored_version == node.metadata.resource_version) co_return Result<>();
  const auto status = node_status(node, machine_, status_time());
  if (!status) {
    host_->events.record(kube::ref(node), {kube::Notice::Type::warning, "InvalidCapacity",
                                           "Register", status.error().message});
  } else if (tended.stored_version.empty() || !says_the_same(*status, node.status)) {
    const auto stored = co_await host_->api.client().apply_status(
        kube::ref(node), with_contact(*status, machine_, port_));
    if (!stored) co_return Failure(stored.error());
  }
  tended.stored_version = node.metadata.resource_version;
  co_return Result<>();
}

Task<Result<>> NodeTender::send_heartbeat(const Node& node, Tended& tended) {
  if (now() < tended.next_heartbeat) co_return Result<>();
  const kube::ObjectMeta& owner = node.metadata;
  const kube::Lease lease{.metadata = {.name = owner.name,
                                       .ns = "kube-node-lease",
                                       .owner_references = {{"v1", "Node", owner.name, owner.uid}}},
                          .spec = {.holder_identity = owner.name,
                                   .lease_duration_seconds = lease_seconds,
                                   .renew_time = kube::MicroTime{wall_now()}}};
  const auto renewed = co_await host_->api.client().apply(lease);
  if (!renewed) co_return Failure(renewed.error());
  tended.next_heartbeat = now() + heartbeat_period;
  co_return Result<>();
}

std::optional<std::string> NodeTender::obstacle() const {
  if (!nodes_->get({"", std::string(own_node)})) return "the machine's node is not registered";
  for (const auto& node : nodes_->list()) {
    // One that is declared wrongly has an Event that says so, and must not hold up the cluster.
    if (!is_served(*node) || !node_status(*node, machine_, {})) continue;
    const auto tended = tended_.find(node->metadata.uid);
    if (tended == tended_.end() || tended->second.stored_version.empty() || !takes_pods(*node)) {
      return fmt::format("node {} is not ready", node->metadata.name);
    }
  }
  return std::nullopt;
}

}  // namespace drover::local
