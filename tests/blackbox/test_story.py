"""The whole product at once, on simulated machines and engines, with the real lm_eval.

DROVER_SEED changes the order and timing of the blows.
"""

import json
import os
import time

import harness.lm_eval  # noqa: F401  (Puts it on the PATH that pods get.)
import pytest
from harness.actuation import labels, stats_of
from harness.adapters import ON_DEMAND, api_of, peft_folder
from harness.capacity import Fleet
from harness.capacity_kinds import gpu_flavor, node_pool, write_catalog
from harness.cluster import Cluster
from harness.elastic import SLEEPING
from harness.kube_api import Collection
from harness.models import PORT, open_model, playground, preset, sim_runtime
from harness.story import PATIENCE, Blows, Callers, Replicas
from harness.waiting import eventually

SEED = int(os.environ.get("DROVER_SEED", "1"))
ENGINE, REQUESTER = "drover.dev/may-sleep", "drover.dev/service,!drover.dev/may-sleep"
QUICK = ("--lease-duration", "6s", "--drain-delay", "0s")
TUNED = b"[tuned]"  # The simulator begins the adapter's answers so.


@pytest.fixture
def fleet(tmp_path):
    """On a cluster of its own, whose API server may be killed."""
    flags = ("--components", "none", "--catalog", write_catalog(tmp_path))
    with Cluster(tmp_path / "cluster", *flags) as cluster:
        yield Fleet(cluster)


@pytest.fixture
def routers(fleet):
    flags = ("--without-pools", "--picker-listen", "127.0.0.1:0", "--secure-serving=false")
    with Replicas(fleet.cluster, "gateway,picker", *flags, *QUICK) as running:
        yield running


@pytest.fixture
def controllers(fleet, routers):
    components = "pools,adapters,models,capacity,actuation,evaluation,console"
    flags = ("--catalog", fleet.cluster.catalog, "--gateway-url", routers.living[0].url)
    flags += ("--model-cache-dir", "", "--admin-listen", "127.0.0.1:0")
    with Replicas(fleet.cluster, components, *flags, *QUICK) as running:
        yield running


def declare_model(fleet):
    wishes = {"drover.dev/sleep": "true", "drover.dev/lora": "true"}
    wishes["drover.dev/return-to-better-flavor"] = "false"  # A slow run would begin to try.
    engine = preset(
        "default", "--enable-sleep-mode", "--decode-time", "5ms", "--check-adapter-files"
    )
    elastic = {"minReplicas": 0, "maxReplicas": 1}
    fleet.faults({"instanceType": "h100.x1", "soldOut": True})
    fleet.add(
        node_pool(disruption={"consolidateAfter": "3s"}),
        sim_runtime("vllm", engine),  # By that name it gets the switches for LoRA.
        open_model("qwen", gpu_flavor("h100"), gpu_flavor("a10")),
        playground(
            "chat",
            "qwen",
            None,
            wishes,
            config={"backendName": "vllm"},
            replicas=1,
            elasticConfig=elastic,
        ),
    )


def declare_adapter(fleet, folder):
    kind = {"apiVersion": "model.aibrix.ai/v1alpha1", "kind": "ModelAdapter"}
    spec = {"baseModel": "qwen", "artifactURL": peft_folder(folder, simulated_mark="tuned")}
    metadata = {"name": "tuned", "annotations": ON_DEMAND}
    fleet.of("modeladapters").create({**kind, "metadata": metadata, "spec": spec})


def declare_gate(fleet):
    """Only the adapter knows the answers, and it must do better to pass."""
    rows = "".join(f"Question {number}:,tuned\n" for number in range(8))
    data = {"quiz.csv": f"prompt,answer\n{rows}", "quiz.options": json.dumps({"match": "contains"})}
    fleet.of("configmaps").create({"metadata": {"name": "quiz"}, "data": data})
    rollout = {"steps": [50, 100], "stepDuration": "1s", "minRequests": 5}
    spec = {"model": "qwen", "candidate": "tuned", "tasks": ["quiz"], "datasets": ["quiz"]}
    version = "drover.dev/v1alpha1"
    gates = Collection(
        api_of(fleet.cluster), f"/apis/{version}/namespaces/{fleet.name}/qualitygates"
    )
    head = {"apiVersion": version, "kind": "QualityGate", "metadata": {"name": "release"}}
    gates.create({**head, "spec": {**spec, "maxDrop": -0.5, "rollout": rollout}})
    return gates


def test_the_whole_story(fleet, routers, controllers, tmp_path):
    print(f"Replay it with DROVER_SEED={SEED}")
    callers = Callers(routers)
    blows = Blows(fleet, controllers, callers, SEED)
    delete, kill, restart = blows.delete_pod, blows.kill_leader, blows.restart_api_server
    model, adapter = fleet.model("qwen"), fleet.model("tuned")
    claims = eventually(fleet.of("claims").watch)

    def wait(what, holds):
        print(time.strftime("%T"), "waiting for", what)
        return eventually(lambda: callers.check() or holds(), PATIENCE, what)

    def is_listed(name):
        return all(name in router.models() for router in routers.living)

    # The first flavor is sold out, and a node of the second comes up.
    declare_model(fleet)
    wait("a claim", lambda: claims.versions)
    with blows.strike(kill("capacity"), delete(REQUESTER), restart):
        wait("the model", lambda: is_listed(model))
        first = callers.answer(model)
    assert "h100.x1" in json.dumps(claims.versions[0]["spec"]) and TUNED not in first.body
    claims.close()
    fleet.await_condition("chat", "BestFlavor", False, "FellBack", saying=("a10", "h100.x1"))

    with callers.steady(model):
        # Requests flow.
        with blows.strike(kill("models"), delete(ENGINE), blows.kill_router):
            declare_adapter(fleet, tmp_path / "tuned")
        wait("another engine", lambda: callers.streams[-1].engine not in ("", first.engine))

        # The adapter is loaded by its first request.
        wait("the adapter", lambda: is_listed(adapter))
        assert not fleet.of("modeladapters").get("tuned").get("status", {}).get("instances")
        with blows.strike(kill("adapters")):
            assert TUNED in callers.answer(adapter).body

        # An evaluation passes it, and traffic shifts.
        assert not any(TUNED in it.body for it in [*callers.streams] if it.model == model)
        gates = declare_gate(fleet)
        with blows.strike(kill("evaluation"), delete("drover.dev/evaluation"), restart):
            pass

        def is_promoted():
            status = gates.get("release").get("status", {})
            if status.get("phase") in ("Failed", "Rejected", "RolledBack"):
                raise RuntimeError(status)
            assert status.get("phase") == "Promoted", status
            return status

        [score] = wait("the promotion", is_promoted)["scores"]
        assert (score["baseline"]["value"], score["candidate"]["value"]) == (0, 1)
        with blows.strike(blows.kill_engine):
            pass
        for _ in range(10):
            assert TUNED in callers.answer(model).body

    # The model sleeps.
    def sleeper():
        pods = fleet.of("pods").list(labelSelector="drover.dev/service")
        assert [labels(pod).get(SLEEPING) for pod in pods] == ["true"]
        return pods[0]

    with blows.strike(kill("actuation")):
        fleet.annotate("chat", {"drover.dev/idle-timeout": "1s"})
    engine = wait("the model to sleep", sleeper)
    asleep = stats_of(engine, PORT)
    assert asleep["asleep"]
    fleet.annotate("chat", {"drover.dev/idle-timeout": None})

    # A request wakes it.
    with blows.strike(kill("models"), restart):
        assert TUNED in callers.answer(model).body
    awake = stats_of(engine, PORT)
    assert (awake["pid"], awake["wakes"]) == (asleep["pid"], asleep["wakes"] + 1)
    assert awake["requests_while_asleep"] == awake["cut_by_sleep"] == 0

    # A pod that replaces one which still holds its GPU gets a machine, and the old one is released.
    def has_one_machine():
        assert fleet.types() == ["a10.x1"], fleet.types()
        return True

    wait("one machine", has_one_machine)
    callers.check()
    cut = [it for it in callers.streams if it.failure]
    print(f"{len(callers.streams)} requests, {len(cut)} cut by a kill, {len(blows.dealt)} blows")
