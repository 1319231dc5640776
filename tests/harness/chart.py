"""The chart, installed by the real Helm, with its pods running on a one-machine cluster.

with Cluster(folder, "--components", "none") as cluster, Release(cluster) as release:
    release.install("components.console=false")
    release.request(chat(model="team::chat"))
"""

import contextlib
import json
import random
import select
import socket
import socketserver
import subprocess
import threading
import time

import yaml

from harness.cluster import run
from harness.gateway import Client
from harness.pods import is_ready
from harness.rights import CHART, api_of
from harness.waiting import eventually

IMAGE = "registry.example/drover"
COMPONENT = "app.kubernetes.io/component"


def _settings(settings, values):
    """Helm's arguments, and its input."""
    flags = [f"--set={each}" for each in (f"image.repository={IMAGE}", *settings)]
    return ["--values=-", *flags], json.dumps(values)


def render(*settings, name="drover", ns="drover-system", **values):
    """The objects of `helm template`, by "Kind/name". `settings` are as for --set."""
    flags, given = _settings(settings, values)
    text = run("helm", "template", name, CHART, "--namespace", ns, *flags, input=given)
    objects = [each for each in yaml.safe_load_all(text) if each]
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


class SimulatedService(socketserver.ThreadingTCPServer):
    """Does kube-proxy's work for one Service. Like it, it learns late that a pod is leaving, and
    tries no second pod for a connection."""

    daemon_threads = True
    LAG = 0.3

    def __init__(self, find_backends):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.backends = []
        self._find_backends = find_backends
        self._next_look = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def service_actions(self):
        if time.monotonic() >= self._next_look:
            self.backends = self._find_backends()
            self._next_look = time.monotonic() + self.LAG

    def finish_request(self, client, _):
        with (
            contextlib.suppress(OSError, IndexError),
            socket.create_connection(random.choice(self.backends)) as backend,
        ):
            other = {client: backend, backend: client}
            while True:
                for side in select.select([*other], [], [])[0]:
                    if not (data := side.recv(65536)):
                        return
                    other[side].sendall(data)


class Release(Client):
    """It is a client of the gateway's Service too."""

    def __init__(self, cluster, name="drover", home="serving"):
        self.cluster, self.name, self.home = cluster, name, home
        self.service = SimulatedService(self._backends)
        super().__init__(self.service.url)

    def __enter__(self):
        self.service.__enter__()
        return self

    def __exit__(self, failure, *_):
        self.service.__exit__()
        if failure:
            print(self.log_text()[-10000:])

    def of(self, resource):
        return api_of(self.cluster).of(resource, self.home)

    def helm(self, *args, **options):
        where = ("--kubeconfig", self.cluster.kubeconfig, "--namespace", self.home)
        return run("helm", *args, *where, **options)

    def install(self, *settings, wait=True, **values):
        """Or upgrades. Returns Helm's output, with `wait` once only the new pods are left."""
        usual = (f"gateway.url={self.url}", "models.cacheDir=", "router.drainDelaySeconds=2")
        flags, given = _settings((*usual, *settings), values)
        command = ("upgrade", self.name, CHART, "--install", "--create-namespace", *flags)
        printed = self.helm(*command, input=given)
        if wait:
            self.await_rollout()
        return printed

    def rollback(self):
        self.helm("rollback", self.name)
        self.await_rollout()

    def uninstall(self):
        self.helm("uninstall", self.name, "--wait", "--cascade", "foreground")
        eventually(lambda: not self.pods(), what="Drover's pods to go")

    def pods(self, component=None, leaving=True):
        selector = f"app.kubernetes.io/instance={self.name},{COMPONENT} in (router,controller)"
        found = self.of("pods").list(labelSelector=selector)
        found = [pod for pod in found if leaving or "deletionTimestamp" not in pod["metadata"]]
        return [pod for pod in found if component in (None, pod["metadata"]["labels"][COMPONENT])]

    def await_rollout(self):
        deployments = self.cluster.list("deployments", ns=self.home)
        wanted = {
            each["spec"]["selector"]["matchLabels"][COMPONENT]: each["spec"] for each in deployments
        }

        def look():
            for component, spec in wanted.items():
                [container], pods = spec["template"]["spec"]["containers"], self.pods(component)
                assert len(pods) == spec["replicas"], (component, len(pods))
                for pod in pods:
                    [own] = pod["spec"]["containers"]
                    assert (own["image"], own["args"]) == (container["image"], container["args"])
                    assert is_ready(pod["status"]) and "deletionTimestamp" not in pod["metadata"]
            return self.service.backends or "router" not in wanted

        eventually(look, timeout=120, what="the rollout")

    def metrics_of(self, pod):
        return Client(None, f"http://{pod['status']['podIP']}:9090")

    def log_text(self):
        paths = [f"{self.of('pods').path}/{pod['metadata']['name']}/log" for pod in self.pods()]
        return "".join(api_of(self.cluster).call("GET", path)[1].decode() for path in paths)

    def _backends(self):
        service = self.of("services").find(self.name)
        if not service:
            return []
        selector = ",".join(map("=".join, service["spec"]["selector"].items()))
        [port] = service["spec"]["ports"]
        return [
            (pod["status"]["podIP"], each["containerPort"])
            for pod in self.of("pods").list(labelSelector=selector)
            if is_ready(pod["status"]) and "deletionTimestamp" not in pod["metadata"]
            for each in pod["spec"]["containers"][0]["ports"]
            if each["name"] == port["targetPort"]
        ]


def refusal(*settings, **values):
    """Why Helm will not render that."""
    flags, given = _settings(settings, values)
    done = subprocess.run(
        ["helm", "template", CHART, *flags], input=given, capture_output=True, text=True
    )
    assert done.returncode != 0
    return done.stderr
