"""A namespace's pools, rules and pods, written as their users write them."""

import json
from pathlib import Path

from harness.pods import condition
from harness.waiting import eventually

LLM_D = "llm-d.ai/v1alpha2"
EXPERIMENTAL = "inference.networking.x-k8s.io/v1alpha2"


def rule(models, **weights):
    matches = [{"model": {"value": model}} for model in models]
    targets = [{"modelRewrite": name, "weight": weight} for name, weight in weights.items()]
    return {"matches": matches, "targets": targets}


def port_of(endpoint):
    return int(endpoint.rpartition(":")[2])


def _spell(group, resources, verbs):
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


class Tenant:
    """A namespace whose pods no node runs: the test writes their status, and points it at a Sim."""

    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name
        account = {
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": self._metadata("default"),
        }
        cluster.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, account
        )

    def _metadata(self, name, **more):
        return {"name": name, "namespace": self.name, **more}

    def kubectl(self, *args):
        return self.cluster.kubectl("-n", self.name, *args)

    def pool(self, name, endpoints, **spec):
        ports = [{"number": port_of(endpoint)} for endpoint in endpoints]
        self.cluster.apply(
            {
                "apiVersion": "inference.networking.k8s.io/v1",
                "kind": "InferencePool",
                "metadata": self._metadata(name),
                "spec": {"selector": {"matchLabels": {"app": name}}, "targetPorts": ports, **spec},
            }
        )

    def pod(self, name, app, ready=True, **metadata):
        spec = {"schedulerName": "nobody", "containers": [{"name": "engine", "image": "none"}]}
        metadata = self._metadata(name, labels={"app": app}, **metadata)
        self.cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        self.set_ready(name, ready)

    def set_ready(self, name, ready):
        status = {"podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": str(ready)}]}
        self.kubectl(
            "patch", "pod", name, "--subresource=status", "-p", json.dumps({"status": status})
        )

    def serve(self, sim, name="pool"):
        self.pool(name, sim.endpoints)
        self.pod(name, name)
        return self

    def apply(self, version, kind, name, **fields):
        """Returns the object's name as kubectl takes it."""
        metadata = self._metadata(name, **fields.pop("metadata", {}))
        self.cluster.apply({"apiVersion": version, "kind": kind, "metadata": metadata, **fields})
        return f"{kind}.{version.partition('/')[0]}/{name}"

    def objective(self, name, priority, version=LLM_D, pool="pool", **ref):
        spec = {"poolRef": {"name": pool, **ref}, "priority": priority}
        return self.apply(version, "InferenceObjective", name, spec=spec)

    def rewrite(self, name, *rules, version=LLM_D):
        spec = {"poolRef": {"name": "pool"}, "rules": rules}
        return self.apply(version, "InferenceModelRewrite", name, spec=spec)

    def get(self, name):
        return json.loads(self.kubectl("get", name, "-o", "json"))

    def list(self, kind):
        return self.cluster.list(kind, ns=self.name)

    def await_verdict(self, name, reason):
        """The object's conditions, once Accepted has that reason for its present generation."""

        def look():
            stored = self.get(name)
            accepted = condition(stored.get("status", {}), "Accepted")
            assert accepted.get("reason") == reason, accepted
            assert accepted["status"] == str(reason == "Accepted")
            assert accepted["observedGeneration"] == stored["metadata"]["generation"]
            return stored["status"]["conditions"]

        return eventually(look)

    def await_event(self, name, reason):
        selector = f"--field-selector=involvedObject.name={name},reason={reason}"
        return eventually(lambda: self.cluster.list("events", selector, ns=self.name))[0]["message"]

    def account(self, *rules, everywhere=()):
        """The kubeconfig of an account with these rights here, and those of `everywhere` in all
        namespaces. A rule is (group, "resource resource", "verb verb"), or as Kubernetes has it."""
        rbac = "rbac.authorization.k8s.io"
        subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": self.name}]
        for kind, granted in (("Role", rules), ("ClusterRole", everywhere)):
            spelled = [rule if isinstance(rule, dict) else _spell(*rule) for rule in granted]
            role = {"apiGroup": rbac, "kind": kind, "name": self.name}
            self.apply(f"{rbac}/v1", kind, self.name, rules=spelled)
            self.apply(f"{rbac}/v1", f"{kind}Binding", self.name, roleRef=role, subjects=subjects)
        config = json.loads(self.kubectl("config", "view", "--raw", "--flatten", "-o", "json"))
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", "default").strip()}
        config["contexts"][0]["context"]["namespace"] = self.name
        path = Path(self.cluster.dir).parent / f"{self.name}.kubeconfig"
        path.write_text(json.dumps(config))
        return str(path)
