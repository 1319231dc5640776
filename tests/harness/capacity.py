"""A namespace whose pods get machines, and the `drover run` that buys them.

with Fleet(cluster) as fleet:
    fleet.add(node_pool(), open_model("qwen", gpu_flavor("h100"), gpu_flavor("a10")))
    fleet.faults({"instanceType": "h100.x1", "soldOut": True})
    fleet.start()
    fleet.add(idle_pod("p", "qwen", gpus=1))
    assert fleet.await_type("p") == "a10.x1"

The cluster must have been given `write_catalog`'s file, and has one Fleet at a time.
"""

import functools

from harness.adapters import api_of, drover, new_namespace
from harness.capacity_kinds import GATE, KARPENTER, TYPE, node_class
from harness.kube_api import Collection
from harness.models_team import SHORT_NAMES, Team, name_of
from harness.pods import condition
from harness.waiting import eventually

_PATHS = {
    "claims": f"/apis/{KARPENTER}/nodeclaims",
    "nodepools": f"/apis/{KARPENTER}/nodepools",
    "classes": "/apis/drover.dev/v1alpha1/simulatednodeclasses",
    "ds": "/apis/apps/v1/namespaces/{}/daemonsets",
}
_SHORT_NAMES = {
    **SHORT_NAMES,
    "NodeClaim": "claims",
    "NodePool": "nodepools",
    "Pod": "pods",
    "DaemonSet": "ds",
    "Deployment": "deploy",
    "PodDisruptionBudget": "pdb",
}


@functools.cache
def _home(cluster):
    return new_namespace(cluster, "buyer")


def is_gated(pod):
    return {"name": GATE} in pod["spec"].get("schedulingGates", [])


def labels_of(stored):
    return stored["metadata"].get("labels", {})


def annotations_of(stored):
    return stored["metadata"].get("annotations", {})


def is_deleted(stored):
    return "deletionTimestamp" in stored["metadata"]


def asked_of(claim, key):
    """The values that the claim's `In` requirements leave open."""
    lists = [r["values"] for r in claim["spec"]["requirements"] if r["key"] == key]
    return set.intersection(*map(set, lists))


class Fleet(Team):
    """The machine's own node is closed meanwhile. Leaving removes every claim, pool and class."""

    def __enter__(self):
        self.of("nodes").patch("local", spec={"unschedulable": True})
        self.defer(self._clear)
        self._history = eventually(self.of("claims").watch)
        self.defer(self._history.close)
        return self

    def _clear(self):
        self.of("nodes").patch("local", spec={"unschedulable": None})
        for kind in ("ds", "pdb", "nodepools", "claims"):
            self.of(kind).delete()
        api_of(self.cluster).call("DELETE", f"{self.of('pods').path}?gracePeriodSeconds=0")
        eventually(lambda: not self.of("claims").list(), what="the claims to go")
        self.of("classes").delete()

    def of(self, kind):
        if kind not in _PATHS:
            return super().of(kind)
        return Collection(api_of(self.cluster), _PATHS[kind].format(self.name))

    def add(self, *objects):
        for each in objects:
            self.of(_SHORT_NAMES[each["kind"]]).create(each)

    def faults(self, *faults):
        """Replaces those of the class that `node_pool` and `node_claim` name."""
        classes = self.of("classes")
        if not classes.create(node_class(*faults), exist_ok=True):
            classes.patch("default", spec={"faults": [*faults]})

    def start(self, *flags, models=False, catalog=True):
        """Starts `drover run` with the chart's rights. It is this Fleet's `router`."""
        who = {"home": _home(self.cluster)}
        home = functools.partial(api_of(self.cluster).of, namespace=who["home"])
        home("leases").delete()  # One that was killed would be waited for.
        if not self.router:
            self.defer(home("configmaps").delete)
        if catalog:
            flags += ("--catalog", self.cluster.catalog if catalog is True else catalog)
        patient = ("--hold-timeout", "60s", "--drain-delay", "0s")
        components = "capacity,gateway" + ",picker,models" * models
        router = drover(self.cluster, *patient, *flags, components=components, **who)
        self.router = self._exits.enter_context(router)
        self.defer(self._check_rights, router)
        return router

    @staticmethod
    def _check_rights(router):
        assert "forbidden" not in router.log_text()

    def kill(self):
        self.router.process.kill()
        self.router.process.wait()

    def claims(self):
        """Those that are not being deleted."""
        return [claim for claim in self.of("claims").list() if not is_deleted(claim)]

    def types(self):
        return sorted(labels_of(claim).get(TYPE, "") for claim in self.claims())

    def bought(self):
        """The last version of every claim that there has been, oldest first."""
        present = {claim["metadata"]["uid"]: claim for claim in self.of("claims").list()}
        past = {claim["metadata"]["uid"]: claim for claim in [*self._history.versions]}
        return [*(past | present).values()]

    def await_claim(self, name, type="Initialized", reason=None):
        """The claim, once that condition has the reason, or else is True."""

        def holds(claim):
            return condition(claim.get("status", {}), type).get("reason") == (reason or type)

        return self.await_object("claims", name, holds)

    def await_node(self, pod):
        """The node, once the pod of that name is bound to one."""

        def look():
            stored = self.of("pods").get(pod)
            assert "nodeName" in stored["spec"], (self.events(pod), self.claims())
            return self.of("nodes").get(stored["spec"]["nodeName"])

        return eventually(look, what=f"a node for {pod}")

    def await_type(self, pod):
        return labels_of(self.await_node(pod))[TYPE]

    def type_under(self, pod):
        return labels_of(self.of("nodes").get(pod["spec"]["nodeName"]))[TYPE]

    def events(self, about):
        """Pairs of a reason and a message, about an object or the pod of that name."""
        stored = self.of("pods").get(about) if isinstance(about, str) else about
        selector = f"involvedObject.uid={stored['metadata']['uid']}"
        found = api_of(self.cluster).of("events").list(fieldSelector=selector)
        return [(event["reason"], event["message"]) for event in found]

    def await_event(self, about, reason, *saying):
        def look():
            events = self.events(about)
            found = [m for r, m in events if r == reason and all(words in m for words in saying)]
            assert found, events
            return found[0]

        name = about if isinstance(about, str) else name_of(about)
        return eventually(look, what=f"the Event {reason} of {name}")
