"""What managed capacity buys, for which pods, and that it buys it once."""

import collections
import json

import pytest
from harness.adapters import api_of
from harness.capacity import annotations_of, asked_of, is_gated, labels_of
from harness.capacity_kinds import (
    CAPACITY_TYPE,
    CATALOG,
    GPU_NAME,
    SIMULATED,
    TYPE,
    ZONE,
    gpu_flavor,
    idle_pod,
    node_pool,
    one_of,
    workload,
    write_catalog,
)
from harness.models import open_model
from harness.models_team import name_of
from harness.pods import is_ready
from harness.programs import ROOT
from harness.waiting import eventually

HOSTNAME = "kubernetes.io/hostname"
RESERVED = {"key": "drover.dev/reserved", "effect": "NoSchedule"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def gpu_pods(count, gpu, **fields):
    return [
        idle_pod(f"{gpu}-{i}", gpus=1, nodeSelector={GPU_NAME: gpu}, **fields) for i in range(count)
    ]


def nodes_of(fleet, pods):
    return [fleet.await_node(name_of(pod)) for pod in pods]


def test_a_claim_carries_its_pool_and_the_pod_is_tied_to_it(fleet):
    own, starting = ({"key": key, "effect": "NoSchedule"} for key in ("own", "starting"))
    machine = {"taints": [own], "startupTaints": [starting], "expireAfter": "9h"}
    fleet.add(node_pool("gpus", labels={"team": "a"}, machine=machine))
    fleet.add(idle_pod("intolerant", gpus=1), idle_pod("p", gpus=1, tolerations=[own]))
    router = fleet.start()
    node = fleet.await_node("p")
    pod = fleet.await_object("pods", "p", lambda it: is_ready(it["status"]))
    fleet.await_event("intolerant", "NoCapacity", "own")

    [claim] = fleet.bought()
    spec, labels = claim["spec"], labels_of(claim)
    assert (spec["nodeClassRef"], spec["expireAfter"]) == (SIMULATED, "9h")
    assert (spec["taints"], spec["startupTaints"]) == ([own, RESERVED], [starting])
    assert (labels["team"], labels["drover.dev/nodepool"]) == ("a", "gpus")
    assert (labels[TYPE], asked_of(claim, CAPACITY_TYPE)) == ("t4.x1", {"spot"})
    assert annotations_of(claim)["drover.dev/pods"] == pod["metadata"]["uid"]
    assert pod["spec"]["nodeSelector"] == {"drover.dev/claim": name_of(claim)}
    assert annotations_of(pod)["drover.dev/node"] == name_of(node)
    assert "FailedScheduling" not in dict(fleet.events("p"))
    eventually(lambda: router.metric("drover_capacity_price_per_hour", pool="gpus") == 0.25)


def test_pods_are_packed_by_price(fleet):
    pods = gpu_pods(2, "a10", size={"cpu": "2", "memory": "13Gi"}) + gpu_pods(4, "l4")
    fleet.add(node_pool(), *pods)
    fleet.start()
    nodes_of(fleet, pods)
    assert fleet.types() == ["a10.x1", "a10.x1", "l4.x4"]


def test_room_on_a_node_is_used_before_anything_is_bought(fleet):
    theirs = fleet.node(1, **{GPU_NAME: "t4"})
    fleet.add(node_pool(), *gpu_pods(1, "t4"), idle_pod("large", gpus=3))
    fleet.start()
    assert name_of(fleet.await_node("t4-0")) == theirs
    ours = name_of(fleet.await_node("large"))
    fleet.add(idle_pod("small", gpus=1))
    assert name_of(fleet.await_node("small")) == ours
    assert len(fleet.bought()) == 1


def test_requirements_and_min_values_reach_the_claim(fleet):
    several = {"key": TYPE, "operator": "Exists", "minValues": 3}
    fleet.add(node_pool("pool", one_of(CAPACITY_TYPE, "on-demand"), several))
    fleet.add(idle_pod("p", gpus=1), *gpu_pods(1, "h100"))
    fleet.start()
    assert labels_of(fleet.await_node("p"))[CAPACITY_TYPE] == "on-demand"
    fleet.await_event("h100-0", "NoCapacity", "minValues")
    [claim] = fleet.bought()
    assert len(asked_of(claim, TYPE)) >= 3


def test_a_daemon_set_takes_its_room(fleet):
    daemon = idle_pod("", gated=False, size={"cpu": "2"}, nodeSelector={GPU_NAME: "l4"})
    fleet.add(workload("DaemonSet", "shy", daemon))
    daemon["spec"]["tolerations"] = [{"operator": "Exists"}]
    fleet.add(workload("DaemonSet", "agent", daemon), node_pool())
    fleet.add(*gpu_pods(1, "l4", size={"cpu": "3"}))
    fleet.start()
    assert fleet.await_type("l4-0") == "l4.x4"
    fleet.await_object("ds", "agent", lambda it: it["status"]["numberReady"] == 1)
    fleet.await_object("ds", "shy", lambda it: it["status"]["numberReady"] == 1)
    fleet.await_event(fleet.of("ds").get("shy"), "ReservedTaintNotTolerated")


def test_limits_hold_until_they_are_raised(fleet):
    pods = gpu_pods(3, "h100")
    fleet.add(node_pool(limits={"nvidia.com/gpu": "2"}), *pods)
    router = fleet.start()
    eventually(lambda: sum("nodeName" in pod["spec"] for pod in fleet.of("pods").list()) == 2)
    [left] = filter(is_gated, fleet.of("pods").list())
    fleet.await_event(left, "NoCapacity", "limit")
    assert len(fleet.bought()) == 2 and router.metric("drover_capacity_unplaced_pods") == 1

    fleet.of("nodepools").patch("pool", spec={"limits": None})
    nodes_of(fleet, pods)
    assert "drover.dev/no-capacity" not in annotations_of(fleet.of("pods").get(name_of(left)))


def test_the_scheduler_agrees_with_the_plans_topology(fleet):
    def group(name, count, **spec):
        return [idle_pod(f"{name}-{i}", labels={"app": name}, **spec) for i in range(count)]

    def term(name, key):
        return {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": key}

    evenly = {**term("spread", ZONE), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread = group("spread", 4, topologySpreadConstraints=[evenly])
    apart = group("apart", 3, affinity={"podAntiAffinity": {REQUIRED: [term("apart", HOSTNAME)]}})
    near = group(
        "near", 2, size={"cpu": "3"}, affinity={"podAffinity": {REQUIRED: [term("near", ZONE)]}}
    )
    fleet.add(node_pool(), *spread, *apart, *near)
    fleet.start()

    def counts(pods, key):
        domains = collections.Counter(labels_of(node)[key] for node in nodes_of(fleet, pods))
        return [*domains.values()]

    assert counts(spread, ZONE) == [2, 2]
    assert counts(apart, HOSTNAME) == [1, 1, 1]
    assert (counts(near, ZONE), counts(near, HOSTNAME)) == ([2], [1, 1])
    assert len(fleet.bought()) == 3


def test_an_ungated_pod_is_bought_for_only_where_no_karpenter_would(fleet):
    real = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    fleet.add(node_pool("real", machine={"nodeClassRef": real}), node_pool())
    ready = {"type": "Ready", "status": "True", "reason": "Ready", "message": "-"}
    ready["lastTransitionTime"] = "2020-01-01T00:00:00Z"
    fleet.of("nodepools").patch("real/status", status={"conditions": [ready]})
    fleet.add(open_model("m", gpu_flavor("a10")), idle_pod("plain", gpus=4, gated=False))
    fleet.add(idle_pod("p", "m", gpus=1, gated=False))
    fleet.start()
    fleet.await_event("p", "NotGated")
    assert not fleet.bought()

    fleet.of("nodepools").delete("real")
    assert fleet.await_type("p") == "a10.x1"
    assert len(fleet.bought()) == 1


def test_the_example_policy_gates_the_pods_of_models(fleet):
    def gates_of(pod):
        path = f"{fleet.of('pods').path}?dryRun=All"
        status, body = api_of(fleet.cluster).call("POST", path, pod)
        assert status == 201, body
        return sorted(gate["name"] for gate in json.loads(body)["spec"].get("schedulingGates", []))

    example = str(ROOT / "examples" / "gate-policy.yaml")
    labelled = idle_pod("p", "m", gated=False)
    fleet.cluster.kubectl("apply", "-f", example)
    try:
        eventually(lambda: gates_of(labelled) == ["drover.dev/capacity"])
        assert gates_of(idle_pod("p", "m")) == ["drover.dev/capacity"]
        other = idle_pod("p", "m", schedulingGates=[{"name": "other"}])
        assert gates_of(other) == ["drover.dev/capacity", "other"]
        assert gates_of(idle_pod("p", gated=False)) == []
        assert gates_of(idle_pod("p", "m", gated=False, nodeName="local")) == []
    finally:
        fleet.cluster.kubectl("delete", "-f", example)
        eventually(lambda: not gates_of(labelled))


def test_the_example_pool_buys_from_the_example_catalogue(fleet):
    pools = fleet.cluster.kubectl("apply", "-f", str(ROOT / "examples" / "capacity.yaml"))
    assert "nodepool" in pools
    fleet.add(idle_pod("p", gpus=1, tolerations=[{"operator": "Exists"}]))
    fleet.faults({"launchHangs": True})
    fleet.start(catalog=ROOT / "examples" / "catalog.json")
    fleet.await_event("p", "Buying")


@pytest.mark.parametrize(
    "fault", ["launchHangs", pytest.param("neverRegisters", marks=pytest.mark.interop), None]
)
def test_a_killed_controller_never_buys_twice(fleet, fault):
    """With no fault to hold the machines, it is killed in the midst of its writes."""
    fleet.faults({fault or "soldOut": bool(fault)})
    pods = gpu_pods(3, "h100") + gpu_pods(4, "l4")
    fleet.add(node_pool(), *pods)
    fleet.start()
    eventually(lambda: len(fleet.bought()) >= (4 if fault else 1))
    fleet.kill()

    fleet.add(*gpu_pods(1, "a10"))
    fleet.start()
    fleet.await_event("a10-0", "Buying")
    fleet.kill()
    fleet.faults()
    fleet.start()
    nodes_of(fleet, pods + gpu_pods(1, "a10"))
    assert fleet.types() == ["a10.x1", "h100.x1", "h100.x1", "h100.x1", "l4.x4"]
    assert len(fleet.bought()) == 5


def test_it_writes_nothing_while_nothing_changes(fleet):
    fleet.add(node_pool(), idle_pod("p", gpus=1), idle_pod("vast", gpus=99), idle_pod("lost", "m"))
    router = fleet.start()
    fleet.await_object("pods", "p", lambda it: is_ready(it["status"]))
    for pod, reason in (("p", "Released"), ("vast", "NoCapacity"), ("lost", "ModelNotFound")):
        fleet.await_event(pod, reason)

    def provoke_passes(count):
        for _ in range(count):
            passes = router.metric("drover_capacity_pass_seconds_count")
            fleet.of("nodepools").patch("pool", metadata={"labels": {"pass": str(int(passes))}})
            eventually(lambda: router.metric("drover_capacity_pass_seconds_count") > passes)  # noqa: B023
        return api_of(fleet.cluster).writes("nodeclaims", "pods", "configmaps", "events")

    eventually(lambda: provoke_passes(1) == provoke_passes(5), timeout=20)


def test_a_bad_catalogue_is_ignored_and_a_better_one_is_read(fleet, tmp_path):
    fleet.add(node_pool(), *gpu_pods(1, "h100"))
    without = [each for each in CATALOG if each["name"] != "h100.x1"]
    router = fleet.start(catalog=write_catalog(tmp_path, without))
    fleet.await_event("h100-0", "NoCapacity")

    (tmp_path / "catalog.json").write_text("[{")
    eventually(lambda: router.metric("drover_capacity_catalog_errors_total"))
    fleet.add(*gpu_pods(1, "a10"))
    assert fleet.await_type("a10-0") == "a10.x1"
    assert router.metric("drover_capacity_catalog_invalid") == 1
    write_catalog(tmp_path)
    assert fleet.await_type("h100-0") == "h100.x1"
    assert router.metric("drover_capacity_catalog_invalid") == 0


def test_without_a_catalogue_one_machine_shows_how_many_are_needed(fleet):
    pods = [idle_pod(f"p{i}", "m", gpus=2) for i in range(4)]
    fleet.add(node_pool(), open_model("m", gpu_flavor("l4")), *pods)
    fleet.start(catalog=None)
    nodes_of(fleet, pods)
    assert fleet.types() == ["l4.x4", "l4.x4"] and len(fleet.bought()) == 2
