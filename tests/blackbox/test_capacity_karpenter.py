"""Beside a real Karpenter with its KWOK provider, under its own CRDs."""

import pytest
from harness import karpenter
from harness.capacity import Fleet, annotations_of, is_gated, labels_of
from harness.capacity_kinds import (
    CATALOG,
    GPU_NAME,
    TYPE,
    ZONE,
    gpu_flavor,
    idle_pod,
    write_catalog,
)
from harness.karpenter import Karpenter, kwok_pool
from harness.models import flavor, open_model, playground, sim_runtime
from harness.models_team import controller, gpus_of
from harness.pods import is_ready
from harness.private_network import private_network
from harness.waiting import eventually

pytestmark = [
    pytest.mark.interop,
    pytest.mark.skipif(not karpenter.AVAILABLE, reason=karpenter.NEEDS),
]
SOLD_OUT = "h100.x1"


@pytest.fixture(scope="module")
def stock(bare_cluster, tmp_path_factory):
    """It has none of the best machines. Drover's catalogue still lists them."""
    types = [{**each, "offerings": []} if each["name"] == SOLD_OUT else each for each in CATALOG]
    catalog = write_catalog(tmp_path_factory.mktemp("kwok"), types)
    with Karpenter(bare_cluster, catalog) as running:
        yield running


@pytest.fixture
def fleet(bare_cluster, stock):
    with Fleet(bare_cluster) as made:
        made.add(kwok_pool(disruption={"consolidateAfter": "0s"}), sim_runtime())
        stock.await_pool()
        yield made


def is_ours(claim):
    return "drover.dev/claim" in labels_of(claim)


def see_karpenter_buy(fleet, name):
    """By then it has also looked at every pod that was pending before."""
    fleet.add(idle_pod(name, gated=False, nodeSelector={TYPE: "cpu.small"}, size={"cpu": "3"}))
    fleet.await_node(name)


@private_network
def test_it_launches_our_claims_and_ends_them(fleet):
    fleet.add(open_model("qwen", gpu_flavor("l4", 2)), playground("chat", "qwen", replicas=2))
    fleet.start(models=True)
    pods = fleet.await_serving("chat", 2)
    assert fleet.ask("qwen") in [pod["status"]["podIP"] for pod in pods]
    for pod in pods:
        assert fleet.of("nodes").get(pod["spec"]["nodeName"])["spec"]["providerID"][:5] == "kwok:"
    assert fleet.types() == ["l4.x4"]

    fleet.of("pl").delete("chat")
    eventually(lambda: not fleet.of("claims").list())
    fleet.await_gone("nodes", pods[0]["spec"]["nodeName"])
    assert all(map(is_ours, fleet.bought()))


@private_network
def test_we_never_both_buy(fleet):
    fleet.add(open_model("m", gpu_flavor("a10")), idle_pod("gated", "m", gpus=1))
    see_karpenter_buy(fleet, "first")
    assert fleet.types() == ["cpu.small"] and is_gated(fleet.of("pods").get("gated"))

    fleet.start()
    ours = fleet.await_node("gated")
    fleet.add(idle_pod("ungated", "m", gpus=1, gated=False))
    fleet.await_event("ungated", "NotGated")
    assert not is_ours(fleet.await_node("ungated"))

    # It provides for the pods of a node that is being drained, but cannot for ours.
    fleet.await_object("pods", "gated", lambda it: is_ready(it["status"]))
    fleet.annotate("gated", {"karpenter.sh/do-not-disrupt": "true"}, "pods")
    fleet.of("claims").delete(labels_of(ours)["drover.dev/claim"])
    see_karpenter_buy(fleet, "second")
    assert sorted(map(is_ours, fleet.bought())) == [False, False, False, True]


@private_network
def test_a_claim_that_it_cannot_launch_falls_back(fleet):
    fleet.add(open_model("m", gpu_flavor("h100"), gpu_flavor("a10")), idle_pod("p", "m", gpus=1))
    fleet.start("--launch-deadline", "5s")
    assert fleet.await_type("p") == "a10.x1"
    assert SOLD_OUT in annotations_of(fleet.of("pods").get("p"))["drover.dev/better-flavors"]
    see_karpenter_buy(fleet, "unhindered")


def served_by_karpenter_alone(fleet, *flavors):
    """The replica's pod. In every list the cheapest flavor is the last."""
    with controller(fleet.cluster, "--flavor-deadline", "5s") as fleet.router:
        fleet.add(open_model("qwen", *flavors), playground("chat", "qwen"))
        [pod] = fleet.await_serving("chat")
        assert fleet.ask("qwen") == pod["status"]["podIP"]
    assert not any(map(is_ours, fleet.bought()))
    return pod


def by_type(name, **more):
    return flavor(name.partition(".")[0], 1, selector={TYPE: name, **more})


@private_network
def test_it_buys_the_first_flavor(fleet):
    pod = served_by_karpenter_alone(fleet, *map(by_type, ("a10.x1", "l4.x1", "t4.x1")))
    assert fleet.type_under(pod) == "a10.x1"


@private_network
def test_it_buys_the_second_flavor_if_the_first_is_sold_out(fleet):
    pod = served_by_karpenter_alone(fleet, *map(by_type, (SOLD_OUT, "a10.x1", "l4.x1", "t4.x1")))
    assert fleet.type_under(pod) == "a10.x1"


@private_network
def test_it_keeps_the_order_of_flavors_that_select_on_different_keys(fleet):
    second = flavor("a10", 1, selector={GPU_NAME: "a10", ZONE: "a"})
    pod = served_by_karpenter_alone(fleet, by_type(SOLD_OUT), second, by_type("t4.x1"))
    assert fleet.type_under(pod) == "a10.x1"


@private_network
def test_it_buys_for_the_next_tier_after_the_deadline(fleet):
    pod = served_by_karpenter_alone(fleet, by_type(SOLD_OUT), gpu_flavor("a10", 2))
    assert (fleet.type_under(pod), gpus_of(pod)) == ("a10.x4", 2)
