"""ModelAdapters on pods that no node runs, each pod with a simulated engine of its own.

with drover(cluster) as router, Site(cluster) as site:
    a, b = site.engine("a"), site.engine("b", args=["--max-loras", "4"])
    site.adapter("sql", replicas=1)
    site.await_running("sql", on="a")
    router.request(chat(model=site.model("sql")))

A controller watches every namespace, so run one at a time on a cluster, or replicas of one.
"""

import contextlib
import itertools
import os
import random

from harness.adapters_engine import Engine
from harness.adapters_status import check_agreement
from harness.gateway import Drover
from harness.pods import condition
from harness.rights import api_of, kubeconfig_for
from harness.sidecar import peft_files
from harness.waiting import eventually

FINALIZER = "adapter.model.aibrix.ai/finalizer"
LEADER_LEASE = "drover-adapters"
ON_DEMAND = {"drover.dev/on-demand": "true"}
PORT = 18000  # Of every engine. It is below the range from which free ports are taken.

_numbers = itertools.count()
_network = random.SystemRandom().randrange(1 << 22)


def loopback_address():
    """One that no other engine has had, so that nothing meant for a past test reaches it."""
    number = (_network + next(_numbers)) % (1 << 22)
    return f"127.{128 + number // 250**2}.{number // 250 % 250}.{1 + number % 250}"


def new_namespace(cluster, prefix):
    api, name = api_of(cluster), f"{prefix}-{os.getpid()}-{next(_numbers)}"
    api.of("namespaces").create({"metadata": {"name": name}})
    api.of("serviceaccounts", name).create({"metadata": {"name": "default"}}, exist_ok=True)
    return name


def drover(cluster, *flags, home=None, components="adapters,gateway", kubeconfig=None):
    """`drover run`, to be entered, by default with the chart's rights for those components.
    Replicas of one another share the `home` of their Leases."""
    home = home or new_namespace(cluster, "home")
    buys = "--catalog" in flags
    kubeconfig = kubeconfig or kubeconfig_for(cluster, components + ",capacity" * buys, home)
    where = ("--kubeconfig", kubeconfig, "--namespace", home)
    picker = ("--picker-listen", "127.0.0.1:0", "--secure-serving=false")
    replica = Drover("run", *where, "--components", components, *picker, *flags)
    replica.home = home
    return replica


def reconciles(controller, site, name):
    """The result of each pass so far, of a controller with `--log-level debug`."""
    lines = controller.logged("reconciled an adapter")
    return [line["result"] for line in lines if line["adapter"] == f"{site.name}/{name}"]


def peft_folder(path, rank=8, weights=True, **config):
    """What the simulator's --check-adapter-files takes for an adapter. Returns its path."""
    path.mkdir(parents=True, exist_ok=True)
    files = peft_files(rank, **config)
    if weights:
        (path / "adapter_model.safetensors").write_bytes(files["adapter_model.safetensors"])
    (path / "upload").write_bytes(files["adapter_config.json"])
    (path / "upload").rename(path / "adapter_config.json")  # Last and whole, for a load may look.
    return str(path)


class Site:
    """A new namespace with the pool "chat". Leaving its `with` block empties it. If `checked`, it
    then checks that every status that its adapters ever had agrees with itself, and that nothing
    was unloaded with a request in flight."""

    def __init__(self, cluster, port=PORT, checked=True, name=None):
        self.cluster, self.api, self.port, self.checked = cluster, api_of(cluster), port, checked
        self.name = name or new_namespace(cluster, "site")
        self.pods, self.adapters = self.of("pods"), self.of("modeladapters")
        self.engines = {}
        self._exits = contextlib.ExitStack()

    def __enter__(self):
        self.watch = eventually(self.adapters.watch)  # Refused for a moment after a CRD is written.
        self._exits.callback(self.watch.close)
        spec = {
            "selector": {"matchLabels": {"pool": "chat"}},
            "targetPorts": [{"number": self.port}],
            "endpointPickerRef": {"name": "picker", "port": {"number": 9002}},
        }
        kind = {"apiVersion": "inference.networking.k8s.io/v1", "kind": "InferencePool"}
        self.of("inferencepools").create({**kind, "metadata": {"name": "chat"}, "spec": spec})
        return self

    def __exit__(self, *_):
        living = [each for each in self.engines.values() if each.sim.process.poll() is None]
        with self._exits:
            unloads = [call for engine in living for call in engine.calls("unload")]
            for collection in (self.pods, self.adapters, self.of("inferencepools")):
                collection.delete()
                for each in collection.list():
                    name = each["metadata"]["name"]
                    collection.patch(name, missing_ok=True, metadata={"finalizers": None})
            eventually(lambda: not self.watch.present)
        if self.checked:
            assert not [call for call in unloads if call["in_flight"]]
            for version in self.watch.versions:
                check_agreement(version)

    def of(self, resource):
        return self.api.of(resource, self.name)

    def enter(self, context):
        """Keeps it until the site has been emptied."""
        return self._exits.enter_context(context)

    def defer(self, action):
        self._exits.callback(action)

    def model(self, name):
        return f"{self.name}::{name}"

    def engine(self, name, *flags, ip=None, port=None, **pod):
        """Starts a simulator with these flags, and makes its pod."""
        engine = Engine(self, name, flags, ip or loopback_address(), port or self.port)
        self.engines[name] = engine
        self.pod(name, engine.ip, port=port, **pod)
        return engine

    def pod(self, name, ip, port=None, ready=True, args=(), sidecar=None, labels=(), **metadata):
        """`args` are its engine's, and `sidecar` names a second container. A label that is None is
        left out."""
        usual = {"app": "chat", "pool": "chat", "model.aibrix.ai/port": str(port or self.port)}
        labels = {key: value for key, value in {**usual, **dict(labels)}.items() if value}
        containers = [{"name": "engine", "image": "none", "args": [*map(str, args)]}]
        containers += [{"name": sidecar, "image": "none"}] * bool(sidecar)
        spec = {"schedulerName": "nobody", "containers": containers}
        self.pods.create({"metadata": {"name": name, "labels": labels, **metadata}, "spec": spec})
        self.set_status(name, ip, ready)

    def set_status(self, name, ip, ready):
        since = "2020-01-01T00:00:00Z"
        status = {
            "phase": "Running",
            "podIP": ip,
            "podIPs": ip and [{"ip": ip}],
            "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": since}],
        }
        self.pods.patch(f"{name}/status", status=status)

    def adapter(self, name, url=None, annotations=None, **spec):
        """By default it is at /adapters/NAME, and selects every pod with the label app=chat."""
        usual = {
            "artifactURL": f"/adapters/{name}" if url is None else url,
            "podSelector": {"matchLabels": {"app": "chat"}},
        }
        kind = {"apiVersion": "model.aibrix.ai/v1alpha1", "kind": "ModelAdapter"}
        metadata = {"name": name, "annotations": annotations}
        return self.adapters.create({**kind, "metadata": metadata, "spec": {**usual, **spec}})

    def edit(self, name, **spec):
        self.adapters.patch(name, spec=spec)

    def annotate(self, name, annotations):
        self.adapters.patch(name, metadata={"annotations": annotations})

    def delete(self, name):
        """Waits until it is gone."""
        self.adapters.delete(name)
        self.await_gone(name)

    def await_gone(self, name):
        eventually(lambda: self.adapters.find(name) is None, what=f"{name} to go")

    def status(self, name):
        return self.adapters.get(name).get("status", {})

    def instances(self, name):
        return sorted(self.status(name).get("instances", []))

    def history(self, name):
        """Every status that it has had, as far as the watch has come."""
        versions = [each for each in self.watch.versions if each["metadata"]["name"] == name]
        return [each["status"] for each in versions if each.get("status")]

    def await_status(self, name, holds):
        """Its status, once that is of its present generation and `holds` is true of it."""

        def look():
            stored = self.adapters.get(name)
            status = stored.get("status", {})
            seen = condition(status, "Ready").get("observedGeneration")
            assert seen == stored["metadata"]["generation"] and holds(status), status
            return status

        return eventually(look, what=f"the status of {name}")

    def await_pods_known(self):
        """For tests of which pod is chosen, since the controller may hear of a new adapter before
        it hears of older pods. An idle adapter, "scout", tells when it has."""
        if not self.adapters.find("scout"):
            self.adapter("scout", annotations=ON_DEMAND)
        self.await_status("scout", lambda status: status.get("candidates") == len(self.engines))

    def await_running(self, name, on=None):
        """`on` is the pods' names with spaces between, or their number. By default it is as many
        as are desired. Returns their names."""

        def holds(status):
            instances = sorted(status.get("instances", []))
            if isinstance(on, str):
                return instances == sorted(on.split())
            return instances and len(instances) == (on or status.get("desiredReplicas"))

        return sorted(self.await_status(name, holds)["instances"])

    def await_condition(self, name, kind, status, reason=None):
        def holds(seen):
            found = condition(seen, kind)
            return found.get("status") == str(status) and reason in (None, found["reason"])

        return condition(self.await_status(name, holds), kind)

    def await_unready(self, name, reason):
        """The message of its Ready condition, once that is False for this reason."""
        return self.await_condition(name, "Ready", False, reason)["message"]

    def events(self, name):
        return self.of("events").list(fieldSelector=f"involvedObject.name={name}")

    def await_event(self, name, reason, kind):
        """The message of its first Event with that reason, which is Normal or a Warning."""
        found = eventually(
            lambda: [each for each in self.events(name) if each["reason"] == reason],
            what=f"the Event {reason} of {name}",
        )
        assert found[0]["type"] == kind, found
        return found[0]["message"]
