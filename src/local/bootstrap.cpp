#include "local/bootstrap.h"

#include "api/crd_install.h"
#include "api/crds.h"
#include "api/karpenter.h"
#include "base/async.h"
#include "base/files.h"
#include "base/yaml.h"
#include "kube/json_text.h"
#include "local/api_access.h"
#include "local/node.h"
#include "local/provider/node_class.h"
#include "local/rights.h"

namespace drover::local {
namespace {

constexpr const char* field_manager = "drover-up";
constexpr std::string_view rbac = "rbac.authorization.k8s.io";

constexpr kube::Resource bootstrap_kinds[] = {
    {"", "v1", "Namespace", "namespaces", false},
    {"", "v1", "ServiceAccount", "serviceaccounts"},
    {rbac, "v1", "ClusterRole", "clusterroles", false},
    {rbac, "v1", "ClusterRoleBinding", "clusterrolebindings", false},
    {rbac, "v1", "Role", "roles"},
    {rbac, "v1", "RoleBinding", "rolebindings"},
    {"storage.k8s.io", "v1", "StorageClass", "storageclasses", false}};

constexpr std::string_view bootstrap_objects = R"(
kind: Namespace
metadata: {name: drover-system}
---
kind: ServiceAccount
metadata: {name: drover, namespace: drover-system}
---
kind: ClusterRoleBinding
metadata: {name: drover}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drover}
subjects: [{kind: ServiceAccount, name: drover, namespace: drover-system}]
---
kind: RoleBinding
metadata: {name: drover, namespace: drover-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover}
subjects: [{kind: ServiceAccount, name: drover, namespace: drover-system}]
---
kind: ClusterRole
metadata: {name: "drover:node-agent"}
rules:
- {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [karpenter.sh], resources: [nodeclaims/status], verbs: [patch]}
- {apiGroups: [drover.dev], resources: [simulatednodeclasses], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods/status, nodes/status], verbs: [patch]}
- {apiGroups: [""], resources: [secrets, configmaps], verbs: [get]}
- {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
kind: ClusterRoleBinding
metadata: {name: "drover:node-agent"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "drover:node-agent"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "drover:node-agent"}]
---
kind: StorageClass
metadata:
  name: local
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: drover.dev/local
)";

// One that exists already will do if a user's webhook or policy refuses to have it written again.
Task<Result<>> apply_object(kube::Client& client, const boost::json::value& object) {
  const auto* resource =
      std::ranges::find(bootstrap_kinds, kube::string_at(object, "/kind"), &kube::Resource::kind);
  ensure(resource != std::end(bootstrap_kinds), "every built-in object's kind is listed");
  const kube::Key key{std::string(kube::string_at(object, "/metadata/namespace")),
                      std::string(kube::string_at(object, "/metadata/name"))};
  auto stored = co_await client.apply(*resource, object);
  if (!stored) {
    auto existing = co_await client.get(*resource, key);
    if (!existing) co_return wrap(stored.error(), resource->kind);
    stored = std::move(existing);
  }
  if (kube::string_at(*stored, "/metadata/deletionTimestamp").empty()) co_return Result<>();
  co_return fail("{} {} is being deleted", resource->kind, key.name);
}

// Goes on after a failure, since the node agent may be needed to end it.
Task<Result<>> apply_objects(kube::Client& client) {
  auto objects = yaml::parse_all(bootstrap_objects);
  ensure(objects.has_value(), "the built-in objects are YAML");
  std::ranges::move(drover_roles(), std::back_inserter(*objects));
  Result<> outcome;
  for (const boost::json::value& object : *objects) {
    const Result<> applied = co_await apply_object(client, object);
    if (outcome) outcome = applied;
  }
  co_return outcome;
}

Task<Result<>> apply_simulated_nodes(kube::Client& client, const std::vector<std::string>& nodes) {
  const Machine machine = measure_machine();
  for (const std::string& text : nodes) {
    const auto node = parse_simulated_node(text, machine);
    if (!node) co_return wrap(node.error(), "--node");
    const auto applied = co_await client.apply(*node);
    if (!applied) co_return fail(Cause::malformed, "--node: {}", applied.error().message);
  }
  co_return Result<>();
}

std::vector<boost::json::value> cluster_crds() {
  std::vector<boost::json::value> crds = api::all_crds();
  std::ranges::move(api::karpenter_crds(), std::back_inserter(crds));
  crds.push_back(provider::NodeClass::crd());
  return crds;
}

Task<> install_into(Result<>& outcome, kube::Client& client, boost::json::value crd) {
  const auto fate = co_await api::install_unless_foreign(client, std::move(crd));
  if (!fate) outcome = wrap(fate.error(), "CustomResourceDefinition");
}

// Each start gets a new token, which need only outlast that run.
Task<Result<>> write_drover_kubeconfig(const ApiAccess& api, const Folder& folder) {
  const kube::Key account{"drover-system", "drover"};
  const boost::json::object spec{{"expirationSeconds", 10 * 365 * 24 * 3600}};
  const auto token = co_await api.request_token(account, spec);
  if (!token) co_return Failure(token.error());
  co_return write_file(folder.credential("drover.kubeconfig"),
                       api.kubeconfig_for({{"token", *token}}, account.ns));
}

}  // namespace

Task<Result<>> bootstrap(const Layout& layout) {
  const auto access = ApiAccess::open(layout.folder.kubeconfig(), field_manager);
  if (!access) co_return Failure(access.error());
  Result<> crds;
  TaskGroup installing;
  for (auto& crd : cluster_crds())
    installing.spawn(install_into(crds, access->client(), std::move(crd)));
  Result<> done = co_await apply_objects(access->client());
  if (done) done = co_await apply_simulated_nodes(access->client(), layout.options.nodes);
  if (done) done = co_await write_drover_kubeconfig(*access, layout.folder);
  co_await installing.join();
  co_return done ? crds : done;
}

}  // namespace drover::local
