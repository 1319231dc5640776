"""What users do to each controller. Every scenario creates, edits and deletes, and leaves some."""

import json

from harness import fma
from harness.actuation import Stage, labels, notes, stats_of
from harness.adapters import ON_DEMAND, Site
from harness.capacity_kinds import (
    GPU_NAME,
    SIMULATED,
    gpu_flavor,
    idle_pod,
    node_affinity,
    node_class,
    node_pool,
    one_of,
)
from harness.evaluation import Lab
from harness.faults_proxy import WORLD
from harness.faults_world import World
from harness.fma import D
from harness.kueue import QUEUED, SimulatedKueue, state_of
from harness.models import DEADLINE, flavor, gpu_node, open_model, playground, service, sim_runtime
from harness.models_life import ON_CPU
from harness.models_team import engine_of as runner_at
from harness.models_team import name_of, runner_of
from harness.pods import is_ready
from harness.tenant import LLM_D, rule
from harness.waiting import eventually

ISC, LC, LPP = fma.PLURALS
ON_THE_MACHINE = {"affinity": node_affinity(one_of("kubernetes.io/hostname", "local"))}
HELD = ("asleep", "weights_lost", "requests_while_asleep", "cut_by_sleep")
HOSTING = "drover.dev/hosts-adapters"


def manifest(version, kind, name, **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


class Pools(World):
    components = "pools"
    kinds = ("objectives", "rewrites", "pool", "services", "endpointslices")

    def pool(self, name, picker):
        ref = {"name": picker, "port": {"number": 9002}}
        spec = {"selector": {"matchLabels": {"app": name}}, "targetPorts": [{"number": 8000}]}
        version = "inference.networking.k8s.io/v1"
        self.put("pool", manifest(version, "InferencePool", name, endpointPickerRef=ref, **spec))

    def picker(self, name, address):
        """A router's Lease. Its address is only copied into slices."""
        report = json.dumps({"version": 1, "picker": f"{address}:9002"})
        marks = {"labels": {"drover.dev/router": "", "scripted": ""}}
        metadata = {"name": name, "annotations": {"drover.dev/router": report}, **marks}
        self.put("leases", {"metadata": metadata, "spec": {"leaseDurationSeconds": 3600}})

    def attach(self, kind, name, pool, **spec):
        title = {"objectives": "InferenceObjective", "rewrites": "InferenceModelRewrite"}[kind]
        self.put(kind, manifest(LLM_D, title, name, poolRef={"name": pool}, **spec))

    def await_slices(self, **counts):
        def look():
            found = {
                labels(each)["kubernetes.io/service-name"]: len(each["endpoints"] or [])
                for each in self.all("endpointslices")
            }
            assert found == counts, found
            return True

        eventually(look, what="the pickers' slices")

    def play(self):
        self.step("create")
        self.picker("one", "192.0.2.1")
        for name, picker in (("a", "shared"), ("b", "shared"), ("c", "lone")):
            self.pool(name, picker)
        self.attach("objectives", "urgent", "a", priority=5)
        self.attach("objectives", "early", "late", priority=1)
        self.attach("rewrites", "first", "a", rules=[rule(["chat"], old=1)])
        self.attach("rewrites", "second", "a", rules=[rule(["chat"], new=1)])
        if self.lingers():
            self.await_slices(shared=1, lone=1)
            self.await_condition("second", "Accepted", False, "Shadowed", "rewrites")

        self.step("edit")
        self.picker("two", "192.0.2.2")
        self.pool("late", "shared")
        self.edit("c", "pool", endpointPickerRef={"name": "moved"})
        self.edit("urgent", "objectives", poolRef={"name": "b"})
        if self.lingers():
            self.await_slices(shared=2, moved=2)
            self.await_condition("early", "Accepted", True, kind="objectives")

        self.step("delete, and make a namesake")
        for kind, name in (("leases", "one"), ("rewrites", "first"), ("pool", "b"), ("pool", "c")):
            self.of(kind).delete(name)
        self.pool("c", "moved")
        self.await_slices(shared=1, moved=1)
        self.await_condition("second", "Accepted", True, kind="rewrites")
        self.await_condition("urgent", "Accepted", False, "PoolNotFound", "objectives")


class Adapters(World):
    components = "adapters,gateway"
    kinds = ("modeladapters", "pods", "pool", "services", "endpointslices")
    # It appears with the first trouble, and stays as True once that has passed.
    masks = ((r'\n\.status\.conditions\.ResourceCreated\.(?!status = "False").*', ""),)

    def engines(self):
        return {
            name: {
                "adapters": engine.adapters(),
                "unloads under requests": [c for c in engine.calls("unload") if c["in_flight"]],
            }
            for name, engine in self.site.engines.items()
        }

    def play(self):
        site = self.site = self.enter(Site(self.cluster, name=self.name))
        self.step("create")
        site.engine("a", labels={"size": "large"})
        leaver = site.engine("b")
        site.adapter("sql", "/v1")
        site.adapter("once", replicas=1)
        site.adapter("brief")
        site.adapter("rare", annotations=ON_DEMAND, podSelector={"matchLabels": {"size": "large"}})
        site.await_running("sql", on="a b")
        if self.lingers():
            site.await_running("once", on=1)
            site.await_running("brief", on="a b")

        self.step("load on demand")
        self.answer("rare")

        self.step("swap the weights, move one and add a pod")
        site.edit("sql", artifactURL="/v2")
        site.edit("once", podSelector={"matchLabels": {"size": "small"}})
        site.engine("c", labels={"size": "small"})
        if self.lingers():
            site.await_condition("sql", "UpToDate", True)
            site.await_running("once", on="c")

        self.step("delete one, and take a pod away")
        site.adapters.delete("brief")
        leaver.edit(labels={"app": "other"})
        site.await_gone("brief")

        self.step("make a namesake")
        site.adapter("brief", "/again", podSelector={"matchLabels": {"size": "small"}})
        site.await_running("brief", on="c")
        site.await_running("sql", on="a c")

        def marked():  # Marks are seen to every 10 s, which is longer than the quiet at the end.
            return [name_of(pod) for pod in self.all("pods") if HOSTING in notes(pod)]

        eventually(lambda: marked() == ["a", "c"], what="the marks on the pods that have adapters")


class Served(World):
    """For scenarios with Playgrounds. Their models answer to the Playground's name."""

    kinds = ("pl", "isvc", "hpa", "deploy", "rs", "pods", "pool", "services", "pdb", "om", "br")

    def gpus(self, count, **labels):
        self.put("nodes", gpu_node(self.own("node"), count, **labels))
        self.await_object(
            "nodes", self.own("node"), lambda it: is_ready(it["status"]) and not it["spec"]
        )

    def flavor(self, name, gpus):
        return flavor(name, gpus, selector={WORLD: self.name, "gpu": name})

    def serve(self, name, model, annotations=(), **spec):
        annotations = {"drover.dev/served-name": name, **dict(annotations)}
        config = {"backendName": self.own("sim")}
        self.put("pl", playground(name, self.own(model), None, annotations, config=config, **spec))

    def engines(self):
        def held(pod):
            stats = runner_at(pod).request(path="/sim/stats").json
            return [labels(pod)["drover.dev/service"], *(stats[key] for key in HELD)]

        running = [pod for pod in self.all("pods") if "podIP" in pod["status"]]
        return sorted(
            held(pod) for pod in running if "drover-sim" in json.dumps(pod["spec"]["containers"])
        )


class Models(Served):
    components = "models"
    kinds = (*Served.kinds, "nodes")
    made_once = ("pods",)

    def play(self):
        self.gpus(8, gpu="a10")
        self.step("create, with the model last")
        budget = {"drover.dev/min-available": "1"}
        elastic = {"maxReplicas": 3, "scaleTrigger": ON_CPU}
        self.serve("chat", "qwen", budget, elasticConfig=elastic)
        self.serve("falls", "big", {DEADLINE: "1s"})
        self.serve("idle", "qwen", replicas=0)
        self.put("isvc", service("own", self.own("qwen"), replicas=0))
        self.put("br", sim_runtime(self.own("sim")))
        self.put("om", open_model(self.own("qwen"), self.flavor("a10", 1)))
        self.put("om", open_model(self.own("big"), self.flavor("h100", 1), self.flavor("a10", 2)))
        self.await_serving("chat")
        self.await_serving("falls")

        self.step("edit")
        config = {"args": ["--decode-time", "1ms"]}
        self.edit("chat", backendRuntimeConfig=config, elasticConfig=None)
        self.annotate("chat", dict.fromkeys(budget))
        self.of("pool").delete("chat")
        if self.lingers():
            self.await_serving("chat", each=lambda pod: "1ms" in runner_of(pod)["args"])

        self.step("delete, and make a namesake")
        self.of("isvc").delete("own")
        self.of("pl").delete("falls")
        self.of("pl").delete("idle")
        self.serve("idle", "qwen", budget, replicas=0)
        self.await_serving("chat", each=lambda pod: "1ms" in runner_of(pod)["args"])
        self.await_condition("idle", "Progressing", False, "Complete")


class Scaler(Served):
    """Two models take turns on one GPU. One sleeps, and the other stops."""

    components = "models,actuation,gateway"
    flags = ("--model-turn", "1s")
    kinds = (*Served.kinds, "nodes")

    def wake(self, name):
        """An engine that has yet to be put to sleep can answer, which wakes nothing."""
        return self.answer(name) and self.of("pl").get(name)["spec"]["replicas"] == 1

    def await_zero(self, name):
        self.await_object("pl", name, lambda it: it["spec"]["replicas"] == 0)

    def play(self):
        self.gpus(1, gpu="a10")
        self.step("create")
        self.put("br", sim_runtime(self.own("sim")))
        self.put("om", open_model(self.own("qwen"), self.flavor("a10", 1)))
        elastic = {"replicas": 0, "elasticConfig": {"minReplicas": 0, "maxReplicas": 1}}
        self.serve("sleeps", "qwen", {"drover.dev/sleep": "true"}, **elastic)
        self.serve("stops", "qwen", **elastic)
        for name in ("sleeps", "stops", "sleeps"):
            self.step(f"ask {name}")
            eventually(lambda name=name: self.wake(name), what=f"{name} to be scaled up")
            self.await_serving(name, pods=1 + (name == "sleeps"))

        self.step("let one idle, and delete the other")
        self.annotate("sleeps", {"drover.dev/idle-timeout": "1s"})
        self.of("pl").delete("stops")
        self.await_zero("sleeps")


class Buying(Served):
    """The first flavor is sold out."""

    def market(self, **pool):
        self.put(
            "classes", node_class({"instanceType": "h100.x1", "soldOut": True}, name=self.name)
        )
        machine = {"nodeClassRef": {**SIMULATED, "name": self.name}}
        self.put(
            "nodepools", node_pool(self.name, labels={WORLD: self.name}, machine=machine, **pool)
        )

    def await_types(self, *types):
        def look():
            found = [
                labels(it).get("node.kubernetes.io/instance-type") for it in self.all("claims")
            ]
            assert sorted(found, key=str) == [*types], found
            return True

        eventually(look, what="the claims")


class Capacity(Buying):
    components = "capacity"
    kinds = ("pods", "om", "nodepools", "claims", "classes", "nodes")
    made_once = ("nodes",)

    def await_running(self, *names):
        for name in names:
            self.await_object("pods", name, lambda pod: is_ready(pod["status"]))

    def play(self):
        self.step("create")
        self.market(disruption={"consolidateAfter": "0s"}, limits={"nvidia.com/gpu": 2})
        self.put("om", open_model(self.own("qwen"), gpu_flavor("h100"), gpu_flavor("a10")))
        self.put("pods", idle_pod("falls", self.own("qwen"), gpus=1))
        self.await_running("falls")
        self.put("pods", idle_pod("brief", gpus=1, nodeSelector={GPU_NAME: "l4"}))
        self.await_running("brief")

        self.step("pass the pool's limit, and raise it")
        self.put("pods", idle_pod("late", gpus=1, nodeSelector={GPU_NAME: "t4"}))
        if self.lingers():
            self.await_object("pods", "late", lambda pod: "no-capacity" in json.dumps(pod))
        self.edit(self.name, "nodepools", limits={"nvidia.com/gpu": 3})
        self.await_running("late")

        self.step("delete")
        self.of("pods").delete("brief")
        self.await_types("a10.x1", "t4.x1")


class Moves(Buying):
    """A replica falls back, and returns to its best flavor once that can be had."""

    components = "models,capacity"
    flags = ("--shortage-backoff=3s", "--max-shortage-backoff=3s", "--flavor-deadline=3s")
    kinds = (*Served.kinds, "nodepools", "claims", "classes", "nodes")
    made_once = ("nodes",)

    def made(self):
        """Only the fallback's: a return can be called off just as its shortage ends."""
        versions = [*self._histories["nodes"].versions]
        return {"nodes": len({name_of(it) for it in versions if labels(it).get(GPU_NAME) == "a10"})}

    def play(self):
        self.step("create")
        self.market(disruption={"consolidateAfter": "0s"})
        self.put("br", sim_runtime(self.own("sim")))
        self.put("om", open_model(self.own("qwen"), gpu_flavor("h100"), gpu_flavor("a10")))
        self.serve("chat", "qwen")
        self.await_condition("chat", "Available", True)
        self.await_condition("chat", "BestFlavor", False, "FellBack")

        self.step("end the shortage")
        self.edit(self.name, "classes", faults=[])
        self.await_condition("chat", "BestFlavor", True)
        self.await_types("h100.x1")


class Actuation(World):
    """Direct providers and launchers share one GPU, and a policy keeps launchers there."""

    components = "actuation"
    kinds = (LPP, "pods", ISC, LC, "pool", "secrets", "nodes")
    made_once = ("pods",)
    masks = ((r"token = .*", "token"),)

    def engines(self):
        held = {"conflicts": (self.logs / "conflicts").exists()}
        for pod in self.stage.pods.list(labelSelector="drover.dev/may-sleep"):
            if D + "launcher-config-name" not in labels(pod):
                held.setdefault("direct", []).append([stats_of(pod)[key] for key in HELD])
                continue
            for name, instance in self.stage.instances(pod).items():
                stats = stats_of(pod, instance["annotations"]["inference-port"])
                held.setdefault(name, []).append([stats[key] for key in HELD])
        return held

    def serve(self, requester):
        self.put("pods", requester)
        self.stage.await_pod(name_of(requester), lambda pod: is_ready(pod["status"]))

    def play(self):
        stage = self.stage = Stage(self, self.logs, name=self.name)
        node = stage.node(gpus=1)
        self.step("populate")
        stage.create(fma.lc(), fma.lpp("warm", {"launcher": 2}, {WORLD: self.name}))
        stage.config("x", port=8005)
        stage.config("y", port=8006)
        stage.launchers(2)
        self.of(LPP).patch("warm", spec=fma.lpp("", {"launcher": 1}, {WORLD: self.name})["spec"])
        stage.launchers(1)

        for title, requester in (
            ("start in a launcher", stage.launched("x-0", "x", node)),
            ("start a direct provider", stage.direct("d-0", "d", node)),
            ("start a second instance", stage.launched("y-0", "y", node)),
            ("wake the direct one", stage.direct("d-1", "d", node)),
        ):
            self.step(title)
            self.serve(requester)
            stage.pods.delete(name_of(requester))
            if self.lingers():
                stage.await_gone(name_of(requester))

        self.step("edit a sleeper's config, and wake the other")
        self.edit("y", ISC, modelServerConfig={"env_vars": {"EDITED": "1"}})
        self.serve(stage.launched("x-1", "x", node))


class Scoring(World, Lab):
    """A script stands in for lm_eval, which takes seconds to start."""

    flags = ("--evaluation-allow-code",)

    @property
    def masks(self):
        return (
            (str(self.folder), "FOLDER"),
            (r"-(baseline|candidate)-\w{8}", r"-\1"),
            (r'(evaluation-run = |\\"run\\":\\)"\d+', r'\1"RUN'),  # A resourceVersion.
            (r'(\\"seconds\\":)\d+', r"\1ELAPSED"),
            (r'(\\"counted\\":\\")[^\\]+', r"\1TIME"),
            (r"\n\.status\.accumulatedPastExecutionTimeSeconds = \d+", ""),
        )

    def job(self, name, **fields):
        self.scripted(name, pod=ON_THE_MACHINE, **fields)


class Evaluation(Scoring):
    components = "evaluation"
    kinds = ("jobs", "pods", "persistentvolumeclaims")
    made_once = ("pods",)

    def engines(self):
        return {"starts": {name: self.starts(name) for name in ("lost", "fails", "gone")}}

    def play(self):
        self.step("create")
        for name in ("lost", "fails", "gone"):
            self.job(name)
        self.job("held", suspend=True)
        for name in ("lost", "fails", "gone"):
            self.await_bar(name)

        self.step("lose a pod, fail, delete and cancel")
        old = self.of("pods").delete("lost")
        self.finish("fails", "fail")
        self.jobs.delete("gone")
        self.annotate("held", {"drover.dev/cancel": "true"}, "jobs")
        self.await_new_pod("lost", old)
        eventually(lambda: self.starts("lost") == 2)
        self.await_end("fails", "Failed")

        self.step("succeed, and edit the one that failed")
        self.finish("lost")
        self.finish("fails")
        self.edit("fails", "jobs", limit="5")
        eventually(lambda: self.status("fails").get("reason") == "Succeeded")
        self.await_end("lost")
        self.await_end("held", "Cancelled")


class Queue(Scoring):
    """The scenario is Kueue's scheduler."""

    components = "evaluation"
    kinds = ("jobs", "pods", "workloads", "persistentvolumeclaims")
    made_once = ("pods", "workloads")

    @property
    def masks(self):
        # A job that is admitted before Drover has seen it wait is suspended once less.
        generation = (r'(last-scheduled-generation = )"\d+"', r"\1ANY")
        return (*super().masks, (r"(lmevaljob-\w+)-\w{5}", r"\1"), generation)

    def engines(self):
        return {"starts": self.starts("job")}

    def play(self):
        kueue = SimulatedKueue(self.cluster)
        kueue.await_collector()
        self.step("create and admit")
        self.job("job", labels=QUEUED)
        self.job("gone", labels=QUEUED)
        kueue.admit(self, "job")
        self.await_bar("job")

        self.step("preempt, delete the other, and admit again")
        kueue.evict(self, "job")
        self.jobs.delete("gone")
        kueue.workload(self, "job", holds=lambda it: not it["status"].get("admission"))
        kueue.admit(self, "job")
        eventually(lambda: self.starts("job") == 2)
        kueue.workload(self, "job", holds=lambda it: state_of(it, "PodsReady")[0] == "True")

        self.step("succeed")
        self.finish("job")
        self.await_end("job")


class Gate(Scoring):
    components = "evaluation,gateway,pools"
    kinds = ("gates", "jobs", "rewrites", "pods", "pool", "persistentvolumeclaims")
    made_once = ("jobs",)

    def engines(self):
        return {}

    def await_phase(self, phase, candidate):
        def look():
            stored = self.of("gates").get("release")
            status = stored.get("status", {})
            self.answer("old")  # A step needs requests.
            assert status.get("observedGeneration") == stored["metadata"]["generation"], status
            assert (status["phase"], status.get("serving")) == (phase, candidate), status
            return True

        eventually(look, what=f"the gate to be {phase}")

    def play(self):
        site = self.enter(Site(self.cluster, name=self.name))
        site.engine("a", *(f"--model={name}" for name in ("old", "new", "newer")))
        self.answer("old")
        self.finish("any")
        pod = self.script("any", pod=ON_THE_MACHINE)["spec"]["pod"]
        spec = {
            "tasks": ["sums"],
            "evaluation": {"allowCodeExecution": True, "pod": pod},
            "rollout": {"steps": [50, 100], "stepDuration": "1s", "minRequests": 1},
        }
        self.step("create")
        version, names = "drover.dev/v1alpha1", {"model": "old", "candidate": "new"}
        self.put("gates", manifest(version, "QualityGate", "release", maxDrop=-1, **names, **spec))
        self.await_phase("Rejected", None)

        self.step("ask for less")
        self.edit("release", "gates", maxDrop=0.1)
        self.await_phase("Promoted", "new")

        self.step("try another candidate, which replaces the jobs")
        self.edit("release", "gates", candidate="newer", maxDrop=-1)
        self.await_phase("Rejected", "new")


_ALL = (Pools, Models, Scaler, Capacity, Moves, Adapters, Actuation, Evaluation, Queue, Gate)
SCENARIOS = {each.__name__.lower(): each for each in _ALL}
