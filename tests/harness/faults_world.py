"""A namespace with a Drover of its own behind the faulty proxy, which is restarted when killed."""

import http.client
import json
import subprocess
import threading
import time

from harness.adapters import PORT, api_of, loopback_address
from harness.faults_proxy import LABELLED, WORLD
from harness.faults_state import normalise
from harness.fma import PLURALS, collection
from harness.gateway import Client, chat
from harness.kube_api import Collection
from harness.models_team import Team
from harness.programs import DROVER
from harness.waiting import eventually

_PATHS = {
    "workloads": "/apis/kueue.x-k8s.io/v1beta2/namespaces/{}/workloads",
    "claims": "/apis/karpenter.sh/v1/nodeclaims",
    "nodepools": "/apis/karpenter.sh/v1/nodepools",
    "classes": "/apis/drover.dev/v1alpha1/simulatednodeclasses",
    "objectives": "/apis/llm-d.ai/v1alpha2/namespaces/{}/inferenceobjectives",
    "rewrites": "/apis/llm-d.ai/v1alpha2/namespaces/{}/inferencemodelrewrites",
    "jobs": "/apis/trustyai.opendatahub.io/v1alpha1/namespaces/{}/lmevaljobs",
    "gates": "/apis/drover.dev/v1alpha1/namespaces/{}/qualitygates",
}
_CLUSTER_WIDE = {"om", "br", "claims", "classes", *LABELLED}


class World(Team):
    """A scenario derives from it. Cluster-wide objects need `own` names, and get its label."""

    components = ""
    flags = ()
    kinds = ()  # What is compared at the end, and then deleted in this order.
    made_once = ()  # Kinds of which faults must cause no more to be made, even for a moment.
    masks = ()

    def __init__(self, cluster, proxy, weather, folder):
        super().__init__(cluster, None)
        self.weather, self.logs = weather, folder / self.name
        self.logs.mkdir(parents=True)
        self.gateway = Client(f"http://{loopback_address()}:{PORT}")  # It outlasts restarts.
        self.hurried = False
        self.crash = self.door = None
        self._proxy = proxy
        self._process = None
        self._killed = self._ending = False
        self._lock = threading.Lock()

    def play(self):
        raise NotImplementedError

    def engines(self):
        """What they hold at the end."""
        return {}

    def __enter__(self):
        self.of("namespaces").patch(self.name, metadata={"labels": {WORLD: self.name}})
        self._histories = {kind: self._watch(kind) for kind in self.made_once}
        self.door = self.enter(self._proxy.door(self.name, self.weather, self._kill))
        config = {
            "clusters": [{"name": "proxy", "cluster": {"server": self.door.url}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "current-context": "proxy",
        }
        (self.logs / "kubeconfig").write_text(json.dumps(config))
        self._start()
        self._supervisor = threading.Thread(target=self._supervise)
        self._supervisor.start()
        return self

    def __exit__(self, *_):
        with self._exits:
            with self._lock:
                self._ending = True
            self._kill()
            self._supervisor.join()
            (self.logs / "trace.log").write_text("\n".join(self.door.trace))
            for kind in self.kinds:
                for each in self._delete_all(kind):
                    if each["metadata"].get("finalizers") and kind not in _CLUSTER_WIDE:
                        bare = {"finalizers": None}
                        self.of(kind).patch(each["metadata"]["name"], True, metadata=bare)

    def _watch(self, kind):
        # It is refused for a moment after a CRD is written.
        history = eventually(lambda: self.of(kind).watch(**self._mine(kind)))
        self.defer(history.close)
        return history

    def _start(self):
        argv = [DROVER, "run", "--kubeconfig", self.logs / "kubeconfig", "--namespace", self.name]
        argv += ["--components", self.components, "--threads", "1", "--drain-delay", "0s"]
        argv += [
            "--listen",
            "{}:{}".format(*self.gateway.address),
            "--metrics-listen",
            "127.0.0.1:0",
        ]
        with (self.logs / "drover.log").open("ab") as log:
            argv += ["--model-cache-dir", "", *self.flags]
            argv += ["--catalog", self.cluster.catalog] * ("capacity" in self.components)
            self._process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=log)

    def _kill(self):
        self._killed = True
        self._process.kill()

    def _supervise(self):
        while True:
            code = self._process.wait()
            if not self._killed:
                self.crash = f"Drover exited by itself, with {code}"
            with self._lock:
                if self._ending or self.crash:
                    return
                self._killed = False
                # As if they had run out. Short ones would fill the API server with renewals.
                self.of("leases").delete(labelSelector="!scripted")
                self._start()

    def of(self, kind):
        if kind in PLURALS:
            return collection(self.cluster, kind, self.name)
        if kind in _PATHS:
            return Collection(api_of(self.cluster), _PATHS[kind].format(self.name))
        return super().of(kind)

    def _mine(self, kind):
        return {"labelSelector": f"{WORLD}={self.name}"} if kind in _CLUSTER_WIDE else {}

    def all(self, kind):
        return self.of(kind).list(**self._mine(kind))

    def own(self, name):
        return f"{name}-{self.name}"

    def put(self, kind, *objects):
        for each in objects:
            if kind in _CLUSTER_WIDE:
                each["metadata"].setdefault("labels", {})[WORLD] = self.name
            self.of(kind).create(each)

    def step(self, title):
        assert not self.crash, self.crash
        self.door.note(f"STEP {title}")
        if self.weather.begin_step():
            self.door.note("FAULT lost Lease")
            leases, seized = self.of("leases"), {"holderIdentity": "x", "leaseDurationSeconds": 1}
            for lease in leases.list(labelSelector="!drover.dev/router"):
                leases.patch(lease["metadata"]["name"], missing_ok=True, spec=seized)

    def lingers(self):
        """Asked before a wait that the next step does not need. Without it, states get skipped."""
        hurries = self.weather.hurries()
        self.hurried |= hurries
        return not hurries

    def answer(self, model):
        """It asks again until it has one, since the gateway dies with the controllers."""

        def ask():
            try:
                answer = self.gateway.request(chat(model=self.model(model)))
            except (OSError, http.client.HTTPException) as error:
                raise AssertionError(error) from error
            return answer.served_by and answer

        return eventually(ask, what=f"an answer from {model}")

    def state(self):
        objects = {kind: self.all(kind) for kind in self.kinds}
        return normalise(self.name, objects, self.engines(), self.masks)

    def made(self):
        """How many there have ever been, by kind. A pod counts once it has a node."""

        def count(kind, versions):
            real = (each for each in versions if kind != "pods" or "nodeName" in each["spec"])
            return len({each["metadata"]["uid"] for each in real})

        return {kind: count(kind, [*it.versions]) for kind, it in self._histories.items()}

    def await_quiet(self, seconds, deadline):
        """Whether Drover wrote nothing for so long, from now on."""
        start = time.monotonic()
        while (left := max(start, self.door.last_write) + seconds - time.monotonic()) > 0:
            if time.monotonic() > deadline:
                return False
            time.sleep(left)
        return True

    def _delete_all(self, kind):
        return self.of(kind).delete(**self._mine(kind))["items"] or []

    def clear(self):
        """Deletes everything while Drover runs, which must let it all go."""

        def look():
            left = [(kind, each["metadata"]) for kind in kinds for each in self._delete_all(kind)]
            kinds[:] = dict.fromkeys(kind for kind, _ in left)
            assert not left, [(kind, it["name"], it.get("finalizers")) for kind, it in left]
            return True

        kinds = [kind for kind in self.kinds if kind != "nodes"]  # Pods need those to end.
        eventually(look, what="everything to go")
        assert not self.crash, self.crash
