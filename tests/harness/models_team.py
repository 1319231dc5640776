"""A namespace that serves models, and the `drover run` that looks after it.

with controller(cluster) as router, Team(cluster, router) as team:
    team.declare(sim_runtime(), open_model("qwen"))
    team.create(playground("chat", "qwen"))
    team.await_serving("chat")
    team.ask("qwen")

Models, runtimes and nodes belong to no namespace, so a cluster has one Team at a time.
"""

import contextlib
import functools
import json
import re

from harness.adapters import api_of, drover, new_namespace
from harness.gateway import Client, chat
from harness.kube_api import Collection
from harness.models import GPU, INFERENCE, MODELS, PORT, RUNNER, gpu_node
from harness.pods import condition, is_ready
from harness.rights import rules_of
from harness.tenant import Tenant
from harness.waiting import eventually

LEADER_LEASE = "drover-models"
LWS = "leaderworkerset.x-k8s.io"
# By the name that tests use: the API version and the resource.
KINDS = {
    "om": (MODELS, "openmodels"),
    "br": (INFERENCE, "backendruntimes"),
    "pl": (INFERENCE, "playgrounds"),
    "isvc": (INFERENCE, "services"),
    "deploy": ("apps/v1", "deployments"),
    "rs": ("apps/v1", "replicasets"),
    "sts": ("apps/v1", "statefulsets"),
    "lws": (f"{LWS}/v1", "leaderworkersets"),
    "hpa": ("autoscaling/v2", "horizontalpodautoscalers"),
    "pdb": ("policy/v1", "poddisruptionbudgets"),
    "pool": ("inference.networking.k8s.io/v1", "inferencepools"),
    "priority": ("scheduling.k8s.io/v1", "priorityclasses"),
    "rolebindings": ("rbac.authorization.k8s.io/v1", "rolebindings"),
    "flowschemas": ("flowcontrol.apiserver.k8s.io/v1", "flowschemas"),
}
CLUSTER_WIDE = {"om", "br", "priority", "flowschemas", "nodes", "namespaces"}
SHORT_NAMES = {"OpenModel": "om", "BackendRuntime": "br", "Playground": "pl", "Service": "isvc"}

_READ, _OWN = "list watch", "get list watch create patch delete"
EVENTS = ("events.k8s.io", "events", "create patch")
LEASES = ("coordination.k8s.io", "leases", "get list watch create update patch delete")
# What the version before the models controller was given.
EARLIER_RIGHTS = (
    ("", "pods", "list watch patch"),
    ("", "secrets", "get"),
    ("", "services", "list watch create patch delete"),
    ("model.aibrix.ai", "modeladapters modeladapters/status", "list watch patch"),
    ("model.aibrix.ai", "modeladapters/finalizers", "update"),
    ("inference.networking.k8s.io", "inferencepools", "get list watch"),
    ("llm-d.ai", "inferenceobjectives inferencemodelrewrites", _READ),
    ("inference.networking.x-k8s.io", "inferenceobjectives inferencemodelrewrites", _READ),
    ("inference.networking.x-k8s.io", "inferencepools inferencemodels", "get list watch"),
    ("gateway.inference.networking.x-k8s.io", "llmserverpools llmservices", _READ),
    ("discovery.k8s.io", "endpointslices", _OWN),
    EVENTS,
)
MODELS_RIGHTS = rules_of("models")


def account(cluster, rights=MODELS_RIGHTS):
    """The `home` and `kubeconfig` of a new account with rights of the test's choice."""
    home = Tenant(cluster, new_namespace(cluster, "account"))
    return {"home": home.name, "kubeconfig": home.account(LEASES, everywhere=rights)}


def new_home(cluster):
    """For `controller`s that are replicas of one another."""
    return {"home": new_namespace(cluster, "home")}


_usual_home = functools.cache(new_home)


def controller(cluster, *flags, components="gateway,picker,adapters,models", **who):
    """`drover run`, to be entered. It has the chart's rights, unless `who` is an `account`."""
    patient = ("--hold-timeout", "60s", "--drain-delay", "0s")
    cache = ("--model-cache-dir", cluster.dir.parent / "model-cache")
    return drover(
        cluster, *patient, *cache, *flags, components=components, **who or _usual_home(cluster)
    )


def denials(router):
    """What the API server did not let its account do."""
    return {*re.findall(r"cannot \w+ resource \S+", router.log_text())}


def collection(cluster, kind, ns=None):
    api, ns = api_of(cluster), None if kind in CLUSTER_WIDE else ns
    if kind not in KINDS:
        return api.of(kind, ns)
    version, resource = KINDS[kind]
    return Collection(api, f"/apis/{version}/{f'namespaces/{ns}/' if ns else ''}{resource}")


def name_of(stored):
    return stored["metadata"]["name"]


def named(items):
    return {each["name"]: each for each in items}


def runner_of(template):
    """Of a pod, or of the template of one."""
    return named(template["spec"]["containers"])[RUNNER]


def env_of(container):
    return {e["name"]: e.get("valueFrom", e.get("value", "")) for e in container.get("env", [])}


def gpus_of(template):
    resources = runner_of(template)["resources"]
    assert resources["requests"].get(GPU) == resources.get("limits", {}).get(GPU), resources
    return int(resources["requests"].get(GPU, 0))


def owner_of(stored):
    """The kind and name of its controller."""
    [owner] = stored["metadata"]["ownerReferences"]
    assert owner["controller"] and owner["blockOwnerDeletion"], owner
    return owner["kind"], owner["name"]


def engine_of(pod):
    return Client(f"http://{pod['status']['podIP']}:{PORT}")


def is_unschedulable(pod):
    return condition(pod["status"], "PodScheduled").get("reason") == "Unschedulable"


class Team:
    """Leaving its `with` block removes its workloads and nodes, and every model and runtime."""

    def __init__(self, cluster, router=None):
        self.cluster, self.router = cluster, router
        self.name = new_namespace(cluster, "team")
        self._exits = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._exits:
            for kind in ("pl", "isvc", "lws", "sts", "deploy", "rs", "pool", "om", "br"):
                api_of(self.cluster).call("DELETE", self.of(kind).path)  # Its CRD may be absent.
            api_of(self.cluster).call("DELETE", f"{self.of('pods').path}?gracePeriodSeconds=0")

    def of(self, kind):
        return collection(self.cluster, kind, self.name)

    def enter(self, context):
        """Keeps it until the namespace has been emptied."""
        return self._exits.enter_context(context)

    def defer(self, action, *args):
        self._exits.callback(action, *args)

    def kubectl(self, *args, **options):
        return self.cluster.kubectl("-n", self.name, *args, **options)

    def create(self, *objects):
        for each in objects:
            self.of(SHORT_NAMES[each["kind"]]).create(each)

    def declare(self, *objects):
        """Creates models and runtimes, and waits until the controller has accepted them."""
        self.create(*objects)
        for each in objects:
            self.await_condition(name_of(each), "Ready", True, kind=SHORT_NAMES[each["kind"]])

    def edit(self, name, kind="pl", **spec):
        self.of(kind).patch(name, spec=spec)

    def annotate(self, name, annotations, kind="pl"):
        self.of(kind).patch(name, metadata={"annotations": annotations})

    def node(self, gpus, taints=None, **labels):
        """Makes a simulated node, waits until it takes pods, and returns its name."""
        nodes = self.of("nodes")
        name = f"{self.name}-{len(nodes.list())}"
        nodes.create({**gpu_node(name, gpus, **labels), "spec": {"taints": taints}})
        self.defer(nodes.delete, name)

        def is_open():
            node = nodes.get(name)
            return is_ready(node["status"]) and node["spec"].get("taints") == taints

        eventually(is_open)
        return name

    def forbid_pods(self):
        """For workloads that must not run, as those that would download from a real hub."""
        quotas = self.of("resourcequotas")
        quotas.create({"metadata": {"name": "no-pods"}, "spec": {"hard": {"pods": "0"}}})
        eventually(lambda: quotas.get("no-pods").get("status"))

    def await_object(self, kind, name, holds=bool):
        def look():
            stored = self.of(kind).get(name)
            assert holds(stored), json.dumps([stored.get("status"), stored.get("spec")])
            return stored

        return eventually(look, what=f"{kind}/{name}")

    def await_gone(self, kind, name):
        eventually(lambda: not self.of(kind).find(name), what=f"{kind}/{name} to go")

    def template(self, name, holds=bool):
        """The pod template of that Deployment, once `holds` is true of it."""
        stored = self.await_object("deploy", name, lambda it: holds(it["spec"]["template"]))
        return stored["spec"]["template"]

    def condition(self, name, type, kind="pl"):
        return condition(self.of(kind).get(name).get("status", {}), type)

    def await_condition(self, name, type, status, reason=None, kind="pl", saying=()):
        """Its message, once the condition is of the present generation and has those words."""

        def look():
            stored = self.of(kind).get(name)
            found = condition(stored.get("status", {}), type)
            assert found.get("status") == str(status), stored.get("status")
            assert reason in (None, found["reason"]), found
            assert all(words in found["message"] for words in saying), found
            assert found["observedGeneration"] == stored["metadata"]["generation"], found
            return found

        return eventually(look, what=f"{type}={status} {reason} of {kind}/{name}")["message"]

    def await_warning(self, name, reason, kind="pl"):
        uid = self.of(kind).get(name)["metadata"]["uid"]
        events = api_of(self.cluster).of("events")
        selector = f"involvedObject.uid={uid},reason={reason},type=Warning"
        found = eventually(lambda: events.list(fieldSelector=selector), what=f"the Event {reason}")
        return found[-1]["message"]

    def await_trouble(self, name, reason, *saying, kind="pl"):
        """Waits for both the condition and the Event, and returns the condition's message."""
        message = self.await_condition(name, "Progressing", False, reason, kind, saying)
        assert self.await_warning(name, reason, kind)
        return message

    def pods(self, name):
        """Those that are not being deleted, workers included."""
        found = self.of("pods").list(labelSelector=f"drover.dev/service={name}")
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def uids(self, name):
        return {pod["metadata"]["uid"] for pod in self.pods(name)}

    def await_serving(self, name, pods=1, kind="pl", each=bool):
        """Its pods, once nothing is left to do and so many are Ready, with `each` true of them."""

        def look():
            found = self.pods(name)
            seen = [(name_of(pod), pod["spec"].get("nodeName"), pod["status"]) for pod in found]
            assert len(found) == pods, (seen, self.of(kind).get(name).get("status"))
            assert all(is_ready(pod["status"]) and each(pod) for pod in found), seen
            return found

        found = eventually(look, what=f"the pods of {name}")
        self.await_condition(name, "Available", True, kind=kind)
        self.await_condition(name, "Progressing", False, "Complete", kind)
        return found

    def model(self, name):
        """As the gateway knows it."""
        return f"{self.name}::{name}"

    def ask(self, name):
        """The address of the pod that answers, once the gateway knows the model."""
        endpoint = eventually(lambda: self.router.request(chat(model=self.model(name))).served_by)
        return endpoint.rpartition(":")[0]
