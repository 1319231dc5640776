"""Many Playgrounds and adapters on a real control plane, with simulated engines for pods."""

import contextlib
import json
import os
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path

from bench.adapters.api import Api, Object, Watch
from bench.adapters.objects import GROUP, LONG_AGO
from bench.adapters.stand import models_at
from bench.capacity.objects import manifest
from bench.processes import BUILD_DIR, Program, ask, free_ports
from bench.suite import BenchError

ADDRESSES = IPv4Network("10.64.0.0/16")
PORT = 8080
EACH = 5  # Pods, and adapters, for each model.
INFERENCE = "inference.llmaz.io/v1alpha1"
LONGEST_SETTLING = 1800  # Seconds.


@dataclass(frozen=True)
class Model:
    number: int
    namespace: str
    name: str

    def host(self, place: int) -> str:
        return str(ADDRESSES[self.number * EACH + place + 1])

    def names(self) -> list[str]:
        """Its own full name, and its adapters'."""
        own = f"{self.namespace}::{self.name}"
        return [own, *(f"{own}-a{place}" for place in range(EACH))]


def running(pod: Object, host: str) -> Object:
    """All the status that a kubelet would write, since it takes memory."""
    steps = "PodReadyToStartContainers Initialized Ready ContainersReady PodScheduled"
    conditions = [
        {"type": step, "status": "True", "lastTransitionTime": LONG_AGO} for step in steps.split()
    ]
    state = {"ready": True, "restartCount": 0, "state": {"running": {"startedAt": LONG_AGO}}}
    containers = [
        {"name": each["name"], "image": each["image"], "imageID": "simulated", **state}
        for each in pod["spec"]["containers"]
    ]
    status = {"phase": "Running", "podIP": host, "conditions": conditions}
    return {"status": status | {"containerStatuses": containers}}


def running_adapters(watch: Watch) -> int:
    latest = {change.object["metadata"]["uid"]: change.object for change in watch.so_far()}
    return sum(each.get("status", {}).get("phase") == "Running" for each in latest.values())


class Estate:
    """No scheduler takes its pods, so it gives them addresses itself. It ends with `stack`."""

    def __init__(self, stack: contextlib.ExitStack, models: int, per_namespace: int) -> None:
        self._stack = stack
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="drover-")))
        argv = [BUILD_DIR / "drover", "up", "--foreground", "--components=none"]
        self.cluster = self._start([*argv, "--dir", self._folder])
        self.cluster.read_line()
        stack.callback(self.cluster.stop)
        self.api = Api(self._folder)
        self.gateway, self.metrics = (f"127.0.0.1:{port}" for port in free_ports(2))
        self.models = [
            Model(number, f"team-{number // per_namespace}", f"m{number % per_namespace}")
            for number in range(models)
        ]
        self._by_name = {(model.namespace, model.name): model for model in self.models}
        self._places: dict[Model, dict[str, int]] = {model: {} for model in self.models}
        self._pods = stack.enter_context(Watch(self.api, "/api/v1/pods"))
        self._pods_seen = 0
        self._threads = stack.enter_context(ThreadPoolExecutor(8))

    def start_drover(self) -> Program:
        """With the components that it runs by default."""
        argv = [BUILD_DIR / "drover", "run", "--kubeconfig", self._folder / "kubeconfig"]
        flags = ["--namespace=drover-system", "--threads=2", "--listen", self.gateway]
        return self._start([*argv, *flags, "--metrics-listen", self.metrics])

    def populate(self) -> Program:
        """Gives the Drover that did it, once it has nothing left to write."""
        self._add_common_objects()
        drover = self.start_drover()
        list(self._threads.map(self._add_playground, self.models))
        deadline = time.monotonic() + LONGEST_SETTLING
        while self.start_new_pods() < EACH * len(self.models):
            if time.monotonic() > deadline:
                raise BenchError("not every pod was made")
            time.sleep(0.5)
        with Watch(self.api, f"/apis/{GROUP}/v1alpha1/modeladapters") as adapters:
            list(self._threads.map(self._add_adapters, self.models))
            while running_adapters(adapters) < EACH * len(self.models):
                if time.monotonic() > deadline:
                    raise BenchError("not every adapter is Running")
                time.sleep(2)
        before = None  # The adapters' Services come last.
        while before != (before := self.writes()):
            if time.monotonic() > deadline:
                raise BenchError("writes do not cease")
            time.sleep(3)
        return drover

    def start_new_pods(self) -> int:
        """Gives how many have an address."""
        changes = self._pods.so_far()[self._pods_seen :]
        self._pods_seen += len(changes)
        starts = []
        for pod in (change.object for change in changes):
            metadata = pod["metadata"]
            model = self._by_name[metadata["namespace"], metadata["labels"]["drover.dev/service"]]
            places = self._places[model]
            if metadata.get("deletionTimestamp"):
                places.pop(metadata["name"], None)
            elif metadata["name"] not in places and "podIP" not in pod["status"]:
                place = places[metadata["name"]] = min(set(range(EACH + 1)) - set(places.values()))
                path = f"/api/v1/namespaces/{model.namespace}/pods/{metadata['name']}/status"
                starts.append(
                    self._threads.submit(self.api.patch, path, running(pod, model.host(place)))
                )
        for start in starts:
            start.result()
        return sum(map(len, self._places.values()))

    def delete_a_pod(self, model: Model) -> None:
        name = next(iter(self._places[model]))
        del self._places[model][name]
        self.api.delete(f"/api/v1/namespaces/{model.namespace}/pods/{name}")

    def writes(self) -> Counter[str]:
        """Less Kubernetes' own: it fails for minutes to make Endpoints of pods with no node."""
        counts = self.api.writes().items()
        return Counter({k: n for k, n in counts if not k.endswith((" endpoints", " events"))})

    def lists_everything(self) -> bool:
        return len(models_at(self.gateway)) == (1 + EACH) * len(self.models)

    def answers(self, name: str) -> bool:
        body = json.dumps({"model": name, "prompt": "Hello", "max_tokens": 1}).encode()
        return ask(self.gateway, "/v1/completions", body) is not None

    def _start(self, argv: list[object]) -> Program:
        return self._stack.enter_context(Program(argv, os.sched_getaffinity(0)))

    def _add_common_objects(self) -> None:
        namespaces = {model.namespace for model in self.models}
        for name in ("llmaz-system", *namespaces):
            self.api.create("/api/v1/namespaces", manifest("v1", "Namespace", name))
        data = {"config.data": "scheduler-name: nobody"}
        config = manifest("v1", "ConfigMap", "llmaz-global-config", data=data)
        self.api.create("/api/v1/namespaces/llmaz-system/configmaps", config)
        preset = {
            "name": "default",
            "args": ["--port", str(PORT), "--enable-lora", "--max-loras=8"],
        }
        spec: Object = {"image": "simulated", "version": "v1", "recommendedConfigs": [preset]}
        runtime = manifest(INFERENCE, "BackendRuntime", "sim", spec=spec | {"command": ["none"]})
        self.api.create(f"/apis/{INFERENCE}/backendruntimes", runtime)
        for name in {model.name for model in self.models}:
            spec = {"familyName": "bench", "source": {"uri": "host:///usr/share"}}
            model = manifest("llmaz.io/v1alpha1", "OpenModel", name, spec=spec)
            self.api.create("/apis/llmaz.io/v1alpha1/openmodels", model)
            hosts = [m.host(place) for m in self.models if m.name == name for place in range(EACH)]
            flags = ["--port", PORT, "--model", name, "--max-loras=8", "--no-prefix-cache"]
            self._start([BUILD_DIR / "drover-sim", "--hosts", ",".join(hosts), *flags]).read_line()

    def _add_playground(self, model: Model) -> None:
        spec = {
            "replicas": EACH,
            "modelClaim": {"modelName": model.name},
            "backendRuntimeConfig": {"backendName": "sim"},
        }
        path = f"/apis/{INFERENCE}/namespaces/{model.namespace}/playgrounds"
        self.api.create(path, manifest(INFERENCE, "Playground", model.name, spec=spec))

    def _add_adapters(self, model: Model) -> None:
        for name in (full.partition("::")[2] for full in model.names()[1:]):
            spec = {
                "podSelector": {"matchLabels": {"drover.dev/serves": model.name}},
                "artifactURL": f"/lora/{name}",
                "replicas": 1,
            }
            adapter = manifest(f"{GROUP}/v1alpha1", "ModelAdapter", name, spec=spec)
            path = f"/apis/{GROUP}/v1alpha1/namespaces/{model.namespace}/modeladapters"
            self.api.create(path, adapter)
