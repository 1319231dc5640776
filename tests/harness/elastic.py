"""Playgrounds that scale to zero, in either way.

with elastic_router(cluster) as router, Flock(cluster, router, sleeps=True) as flock:
    flock.node(1)
    flock.add("a", "b")
    flock.answer("a")
"""

import json
from concurrent.futures import ThreadPoolExecutor

from harness.adapters import api_of
from harness.gateway import chat
from harness.models import flavor, open_model, playground, sim_runtime
from harness.models_team import Team, controller, engine_of, name_of, new_home
from harness.waiting import eventually

EVERYTHING = "gateway,picker,adapters,models,actuation"
SLEEPING = "dual-pods.llm-d.ai/sleeping"


def elastic_router(cluster, *flags, components=EVERYTHING, **who):
    """Replicas of one another are given the same `new_home(cluster)`."""
    return controller(cluster, *flags, components=components, **who or new_home(cluster))


class Flock(Team):
    """Each of its Playgrounds has a model of the same name."""

    def __init__(self, cluster, router, sleeps):
        super().__init__(cluster, router)
        self.sleeps = sleeps
        self._has_runtime = False
        self._clients = self.enter(ThreadPoolExecutor(64))

    def __exit__(self, *failure):
        for kind in ("pl", "isvc", "deploy", "rs"):
            api_of(self.cluster).call("DELETE", self.of(kind).path)
        if not any(failure) and self.router.process.poll() is None:
            eventually(lambda: not self.of("pods").list(), what="every pod to go with its owner")
        super().__exit__(*failure)

    def runtime(self, **spec):
        self.declare(sim_runtime(**spec))
        self._has_runtime = True

    def add(self, *names, gpus=1, most=1, args=(), elastic=(), model=(), config=(), **wishes):
        """They start at zero. `idle_timeout="1s"` is the annotation drover.dev/idle-timeout."""
        if not self._has_runtime:
            self.runtime()
        wishes = {"sleep": str(self.sleeps).lower(), **wishes}
        annotations = {f"drover.dev/{key.replace('_', '-')}": text for key, text in wishes.items()}
        for name in names:
            self.declare(open_model(name, *[flavor("gpu", gpus)] if gpus else [], **dict(model)))
            self.create(
                playground(
                    name,
                    name,
                    annotations=annotations,
                    config={"args": [*args], **dict(config)},
                    replicas=0,
                    elasticConfig={"minReplicas": 0, "maxReplicas": most, **dict(elastic)},
                )
            )
        for name in names:
            self.await_listed(name)

    def await_listed(self, name, router=None):
        eventually(lambda: self.model(name) in (router or self.router).models(), what=name)

    def request(self, name, router=None, **fields):
        return (router or self.router).request(chat(model=self.model(name), **fields))

    def answer(self, name, router=None, **fields):
        """The address of the engine that answers. It is asked once, and must answer whole."""
        answer = self.request(name, router, **fields)
        served_by = answer.served_by
        assert answer.json["choices"][0]["finish_reason"] in ("stop", "length"), answer
        assert "This" in answer.json["choices"][0]["message"]["content"], answer
        return served_by

    def soon(self, action, *args, **options):
        return self._clients.submit(action, *args, **options)

    def replicas(self, name):
        return self.of("pl").get(name)["spec"]["replicas"]

    def engines(self, name):
        """The pods that run an engine, awake or not."""
        return [p for p in self.pods(name) if not self.sleeps or "drover.dev/engine" in labels(p)]

    def await_zero(self, name):
        """Returns its sleepers."""

        def look():
            found = self.of("pods").list(labelSelector=f"drover.dev/service={name}")
            assert self.replicas(name) == 0
            assert all(labels(pod).get(SLEEPING) == "true" for pod in found), [*map(name_of, found)]
            return [found]

        return eventually(look, what=f"{name} to be at zero")[0]

    def rest(self, name):
        """Scales it to zero once no router reports a wait, and returns its sleepers."""
        leases = api_of(self.cluster).of("leases", self.router.home)

        def reports():
            found = leases.list(labelSelector="drover.dev/router")
            return [json.loads(it["metadata"]["annotations"]["drover.dev/router"]) for it in found]

        def uses():
            return [each.get("elastic", {}).get(self.model(name), {}) for each in reports()]

        eventually(lambda: not any(use.get("waiting") for use in uses()))
        self.edit(name, replicas=0)
        return self.await_zero(name)

    def awake(self):
        return {name_of(each) for each in self.of("pl").list() if each["spec"]["replicas"] > 0}

    def reasons(self, name):
        uid = self.of("pl").get(name)["metadata"]["uid"]
        events = api_of(self.cluster).of("events").list(fieldSelector=f"involvedObject.uid={uid}")
        return {each["reason"] for each in events}


def labels(pod):
    return pod["metadata"]["labels"]


def ask_engine(pod, path):
    return json.loads(engine_of(pod).request(path=path).body)
