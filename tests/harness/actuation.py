"""Dual pods on simulated nodes, with real requesters and launchers and simulated engines.

with Operator(cluster) as operator, Stage(operator, tmp_path) as stage:
    node = stage.node(gpus=1)
    provider = stage.serve(stage.direct("chat-0", "chat", node))
    stage.release("chat-0")

A controller watches every namespace, so a cluster has one Operator at a time.
"""

import contextlib
import itertools
import json
from base64 import b64decode

from harness import fma
from harness.adapters import api_of, drover, new_namespace
from harness.fma import D
from harness.gateway import Client, chat
from harness.models import gpu_node
from harness.models_team import collection, denials, name_of, new_home
from harness.pods import is_ready
from harness.waiting import eventually

PORT = 8005
HOSTNAME = "kubernetes.io/hostname"
_numbers = itertools.count()


def labels(pod):
    return pod["metadata"].get("labels", {})


def notes(pod):
    return pod["metadata"].get("annotations", {})


def uid_of(pod):
    return pod["metadata"]["uid"]


def errors_of(requester):
    return json.loads(notes(requester).get(D + "status", "{}")).get("Errors") or []


def engine_of(provider, port=None):
    port = port or notes(provider).get(D + "server-port", PORT)
    return Client(f"http://{provider['status']['podIP']}:{port}")


def stats_of(provider, port=None):
    return engine_of(provider, port).request(path="/sim/stats").json


def inject(provider, **fault):
    assert engine_of(provider).request(fault, path="/sim/faults").status == 200


class Operator:
    """The controller, with only its own rights, and a gateway that outlives it."""

    def __init__(self, cluster, *flags):
        self.cluster = cluster
        self.flags = flags
        self._who = new_home(cluster)
        self._exits = contextlib.ExitStack()

    def __enter__(self):
        quick = ("--drain-delay", "0s")
        gateway = drover(self.cluster, *quick, components="gateway", home=self._who["home"])
        self.gateway = self._exits.enter_context(gateway)
        self._exits.callback(self.stop)
        self.start()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def start(self, *flags):
        flags = (*self.flags, *flags, "--drain-delay", "0s")
        self.controller = drover(self.cluster, *flags, components="actuation", **self._who)
        self.controller.__enter__()

    def stop(self):
        if self.controller:
            stopping, self.controller = self.controller, None
            refused = denials(stopping)
            stopping.__exit__(None)
            assert not refused

    def kill(self):
        """With SIGKILL. Its Lease is deleted, as if it had run out."""
        self.controller.process.kill()
        self.controller.process.wait()
        self.stop()
        leases = api_of(self.cluster).of("leases", self._who["home"])
        if leases.find("drover-actuation"):
            leases.delete("drover-actuation")

    def restart(self, *flags):
        self.stop()
        self.start(*flags)


class Stage:
    """A namespace. Leaving its `with` block empties it, which needs every finalizer to go, and
    checks that no two engines were ever awake on one GPU."""

    def __init__(self, operator, folder, name=None):
        self.operator, self.cluster, self.folder = operator, operator.cluster, folder
        self.name = name or new_namespace(self.cluster, "stage")
        self.pods = self.of("pods")
        self._nodes = []

    def __enter__(self):
        self.history = self.pods.watch()
        return self

    def __exit__(self, failure, *_):
        if not self.operator.controller:
            self.operator.start()
        if failure:
            print(self.cluster.kubectl("-n", self.name, "get", "pods", "-o", "yaml")[-12000:])
        try:
            for kind in ("rs", "pool", "resourcequotas", *reversed(fma.PLURALS)):
                self.of(kind).delete()
            eventually(lambda: not self.pods.delete()["items"], what="every pod to go")
        finally:
            self.history.close()
            for node in self._nodes:
                api_of(self.cluster).call("DELETE", f"{self.of('nodes').path}/{node}")
        conflicts = self.folder / "conflicts"
        assert not conflicts.exists(), conflicts.read_text()

    def of(self, kind):
        if kind in fma.PLURALS:
            return fma.collection(self.cluster, kind, self.name)
        return collection(self.cluster, kind, self.name)

    def create(self, *objects):
        for each in objects:
            self.of("pods" if each["kind"] == "Pod" else each["kind"]).create(each)

    def node(self, gpus=1, taints=None, annotations=None, **more_labels):
        """Its hostname label differs from its name, as on some clouds."""
        name = f"{self.name}-{next(_numbers)}"
        node = gpu_node(name, gpus, stage=self.name, **{HOSTNAME: f"host-{name}"}, **more_labels)
        node["metadata"]["labels"]["name"] = name
        node["metadata"]["annotations"] |= annotations or {}
        self.of("nodes").create({**node, "spec": {"taints": taints}})
        self._nodes.append(name)

        def is_open():
            stored = self.of("nodes").get(name)
            return is_ready(stored["status"]) and stored["spec"].get("taints") == taints

        eventually(is_open)
        return name

    def sim_flags(self, model):
        return ["--model", model, "--enable-sleep-mode", "--gpu-dir", str(self.folder)]

    def pool(self, model, port=PORT):
        spec = {"selector": {"matchLabels": {"model": model}}, "targetPorts": [{"number": port}]}
        kind = {"apiVersion": "inference.networking.k8s.io/v1", "kind": "InferencePool"}
        self.of("pool").create({**kind, "metadata": {"name": model}, "spec": spec}, exist_ok=True)

    def _requester(self, name, model, node, annotations, gpus, gpu, **spec):
        pinned = {"drover.dev/simulated-gpus": gpu} if gpu else {}
        spec["nodeSelector"] = {"name": node} if node else {"stage": self.name}
        pod = fma.requester(name, annotations | pinned, gpus, {"asks-for": model}, **spec)
        memory = {"name": "DROVER_SIMULATED_GPU_MEMORY", "value": str(self.folder / "memory")}
        pod["spec"]["containers"][0]["env"].append(memory)
        return pod

    def patch(self, model, *flags, metadata=None, **container):
        """A server patch that turns a requester into a simulated engine."""
        command = ["drover-sim", "--listen", f"$(POD_IP):{PORT}", *self.sim_flags(model), *flags]
        probe = {"httpGet": {"path": "/health", "port": PORT}}
        main = {"name": "inference-server", "command": command, "readinessProbe": probe}
        metadata = metadata or {"labels": {"asks-for": None, "model": model}}
        return {"metadata": metadata, "spec": {"containers": [{**main, **container}]}}

    def direct(self, name, model, node, *flags, gpus=1, gpu=None, patch=None, more=None, **spec):
        """A requester, not yet created. It needs the gpu-map only if `more` is {}."""
        self.pool(model)
        patch = patch or self.patch(model, *flags)
        text = patch if isinstance(patch, str) else json.dumps(patch, indent=1)
        more = {} if more == {} else {"drover.dev/gpus-by-uuid": "true", **(more or {})}
        return self._requester(
            name, model, node, {D + "server-patch": text, **more}, gpus, gpu, **spec
        )

    def config(self, model, *flags, port=PORT, annotations=None, **server):
        """Creates an InferenceServerConfig and its pool."""
        self.pool(model, port)
        options = " ".join([*self.sim_flags(model), *flags])
        server = {"labels": {"model": model}, **server}
        made = fma.isc(model, options, port, metadata={"annotations": annotations or {}}, **server)
        made["spec"]["modelServerConfig"]["annotations"] = {"example.com/serves": model}
        self.create(made)

    def launched(self, name, model, node, gpus=1, gpu=None, **spec):
        """A requester, not yet created."""
        annotations = {D + "inference-server-config": model}
        return self._requester(name, model, node, annotations, gpus, gpu, **spec)

    def replicate(self, requester, replicas=1):
        metadata = dict(requester["metadata"])
        name = metadata.pop("name")
        template = {"metadata": metadata, "spec": requester["spec"]}
        selector = {"matchLabels": metadata["labels"]}
        spec = {"replicas": replicas, "selector": selector, "template": template}
        self.of("rs").create({"metadata": {"name": name}, "spec": spec})

    def scale(self, name, replicas):
        self.of("rs").patch(name, spec={"replicas": replicas})

    def replica_of(self, model, but=None):
        """The name of its one requester."""

        def look():
            found = [name_of(pod) for pod in self.pods.list(labelSelector=f"asks-for={model}")]
            assert len(found) == 1 and found != [but], found
            return found[0]

        return eventually(look)

    def await_pod(self, name, holds):
        def look():
            pod = self.pods.get(name)
            assert holds(pod), json.dumps([pod["metadata"].get("annotations"), pod["status"]])
            return pod

        return eventually(look, what=f"the pod {name}")

    def await_gone(self, name):
        eventually(lambda: not self.pods.find(name), what=f"the pod {name} to go")

    def await_served(self, name):
        """The requester's provider, once both are Ready and it has answered through the gateway."""
        requester = self.await_pod(name, lambda pod: is_ready(pod["status"]))
        provider = self.pods.get(labels(requester)[D + "dual"])
        assert notes(provider)[D + "requester"] == f"{uid_of(requester)} {name}"
        assert labels(provider)[D + "dual"] == name and labels(provider)[D + "sleeping"] == "false"
        assert notes(requester)[D + "status"] == '{"Errors":null}'
        model, address = labels(requester)["asks-for"], engine_of(provider).url
        eventually(lambda: f"http://{self.ask(model).served_by}" == address)
        stats = stats_of(provider)
        assert not stats["weights_lost"] and stats["requests_while_asleep"] == 0
        return provider

    def serve(self, requester):
        self.create(requester)
        return self.await_served(name_of(requester))

    def release(self, name):
        """Deletes a requester. It goes only once its provider is unbound."""
        self.pods.delete(name)
        self.await_gone(name)

    def use(self, requester):
        """Leaves a sleeper, and returns its provider as it was while it served."""
        provider = self.serve(requester)
        self.release(name_of(requester))
        return provider

    def model(self, name):
        return f"{self.name}::{name}"

    def ask(self, model):
        """With a new prompt, so that the gateway favours no replica."""
        return self.operator.gateway.request(chat(str(next(_numbers)), self.model(model)))

    def providers(self):
        """The names of those that are not being deleted."""
        found = self.pods.list(labelSelector="drover.dev/may-sleep")
        return {name_of(pod) for pod in found if "deletionTimestamp" not in pod["metadata"]}

    def launchers(self, count):
        """Once so many are Ready."""

        def look():
            found = self.pods.list(labelSelector=D + "launcher-config-name")
            assert [is_ready(pod["status"]) for pod in found] == [True] * count
            return found

        return eventually(look)

    def call(self, pod, port, path, **options):
        """With the namespace's token."""
        token = b64decode(self.of("secrets").get("drover-actuation")["data"]["token"]).decode()
        client = Client(f"http://{pod['status']['podIP']}:{port}")
        return client.request(path=path, headers={"Authorization": f"Bearer {token}"}, **options)

    def call_launcher(self, launcher, path="", **options):
        return self.call(launcher, 8001, f"/v2/vllm/instances{path}", **options)

    def instances(self, launcher):
        """By the name of their InferenceServerConfig."""
        listed = self.call_launcher(launcher).json["instances"]
        return {each["annotations"]["isc-name"]: each for each in listed}

    def await_errors(self, name, *saying):
        """The requester's errors, once some version of it has had those words among them."""

        def look():
            versions = [pod for pod in self.history.versions if name_of(pod) == name]
            texts = ["\n".join(errors_of(pod)) for pod in versions]
            found = [text for text in texts if text and all(words in text for words in saying)]
            assert found, set(texts)
            return found[0]

        return eventually(look, what=f"the status of {name}")

    def await_warning(self, name, reason):
        selector = f"involvedObject.name={name},reason={reason},type=Warning"
        events = api_of(self.cluster).of("events")

        def ours():  # Other tests use the same names.
            found = events.list(fieldSelector=selector)
            return [
                it for it in found if it["involvedObject"].get("namespace") in (self.name, None)
            ]

        return eventually(ours, what=reason)[-1]["message"]

    def use_memory(self, **mebibytes):
        """What requesters report from now on: `use_memory(**{"GPU-0": 900})`."""
        (self.folder / "memory.new").write_text(json.dumps(mebibytes))
        (self.folder / "memory.new").rename(self.folder / "memory")
