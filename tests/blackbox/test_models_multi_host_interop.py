"""Models on several hosts, with LeaderWorkerSet's real controller. The GPUs are simulated."""

import pytest
from harness.capacity import Fleet
from harness.capacity_kinds import TYPE, gpu_flavor, node_pool, one_of
from harness.lws import (
    GROUP_INDEX,
    WORKER_INDEX,
    leave_as_llmaz_does,
    lws_controller,
    needs_lws,
    take_over_from_llmaz,
)
from harness.models import DEADLINE, GPU, flavor, open_model, service, sim_template
from harness.models_team import Team, controller, gpus_of, name_of
from harness.pods import is_ready
from harness.private_network import private_network
from harness.traffic import Traffic
from harness.waiting import eventually

pytestmark = [pytest.mark.interop, needs_lws]
H100, A10 = flavor("h100", 1, gpu="h100"), flavor("a10", 2, gpu="a10")


@pytest.fixture(scope="module")
def cluster(bare_cluster, tmp_path_factory):
    with lws_controller(bare_cluster, tmp_path_factory.mktemp("lws")):
        yield bare_cluster


@pytest.fixture
def team(cluster):
    with controller(cluster) as router, Team(cluster, router) as made:
        yield made


def leaders(pods):
    return [pod for pod in pods if pod["metadata"]["labels"][WORKER_INDEX] == "0"]


def placements(pods):
    """For each replica, its pods' numbers of GPUs."""
    groups = {}
    for pod in pods:
        labels = pod["metadata"]["labels"]
        groups.setdefault((labels["drover.dev/workload"], labels[GROUP_INDEX]), []).append(
            gpus_of(pod)
        )
    return sorted(groups.values())


def serving(team):
    return placements(pod for pod in team.pods("big") if is_ready(pod["status"]))


@private_network
def test_it_serves_through_its_leaders_and_is_updated_without_a_loss(team):
    team.declare(open_model("qwen"))
    team.create(service("big", "qwen", hosts=2, replicas=2))
    old = team.await_serving("big", 4, "isvc")
    assert team.ask("qwen") in [pod["status"]["podIP"] for pod in leaders(old)]
    eventually(lambda: team.router.metric("drover_model_endpoints", model=team.model("qwen")) == 2)
    assert team.model("worker") not in team.router.models()
    scale = team.of("isvc").get("big/scale")["status"]
    measured = team.of("pods").list(labelSelector=scale["selector"])
    assert scale["replicas"] == 2 and [*map(name_of, measured)] == [*map(name_of, leaders(old))]

    before = team.uids("big")
    with Traffic(team.router, team.model("qwen"), clients=2) as traffic:
        slower = sim_template("qwen", "--decode-time", "10ms")
        team.edit("big", "isvc", workloadTemplate={"leaderTemplate": slower})
        team.await_serving("big", 4, "isvc", each=lambda pod: pod["metadata"]["uid"] not in before)
        traffic.wait_for_more()

    team.of("isvc").delete("big")
    eventually(lambda: not team.of("lws").list() and not team.of("pods").list())


@private_network
def test_a_replica_falls_back_as_a_whole_and_returns_as_a_whole(team):
    team.declare(open_model("qwen", H100, A10))
    team.node(3, gpu="h100")  # Room for a replica, and for the leader of another.
    team.node(4, gpu="a10")
    team.create(service("big", "qwen", annotations={DEADLINE: "3s"}, hosts=2, replicas=2))
    assert placements(team.await_serving("big", 4, "isvc")) == [[1, 1], [2, 2]]
    team.await_condition("big", "BestFlavor", False, "FellBack", "isvc", ["h100", "a10"])

    team.node(1, gpu="h100")
    team.annotate("big", {"drover.dev/return-to-better-flavor": "true"}, "isvc")
    team.await_serving("big", 4, "isvc", each=lambda pod: gpus_of(pod) == 1)
    team.await_condition("big", "BestFlavor", True, kind="isvc")


@private_network
def test_an_earlier_replica_that_loses_its_machines_gets_a_stand_in(team):
    team.declare(open_model("qwen", H100, A10))
    team.node(2, gpu="h100")
    team.node(4, gpu="a10")
    team.create(service("big", "qwen", annotations={DEADLINE: "3s"}, hosts=2))
    [lost] = {pod["spec"]["nodeName"] for pod in team.await_serving("big", 2, "isvc")}
    team.edit(lost, "nodes", unschedulable=True)
    team.node(2, gpu="h100")
    team.edit("big", "isvc", replicas=2)
    team.await_serving("big", 4, "isvc")

    team.of("pods").delete("big-0")
    eventually(lambda: serving(team) == [[1, 1], [2, 2]])
    team.await_condition("big", "Available", True, kind="isvc")
    team.edit(lost, "nodes", unschedulable=None)
    team.await_serving("big", 4, "isvc", each=lambda pod: gpus_of(pod) == 1)


@private_network
def test_a_service_that_gains_hosts_loses_no_request(team):
    team.declare(open_model("qwen"))
    team.create(service("big", "qwen"))
    team.await_serving("big", kind="isvc")
    team.ask("qwen")
    with Traffic(team.router, team.model("qwen"), clients=2) as traffic:
        team.edit("big", "isvc", **service("big", "qwen", hosts=2)["spec"])
        team.await_gone("deploy", "big")
        team.await_serving("big", 2, "isvc")
        traffic.wait_for_more()


@private_network
def test_the_single_host_set_that_llmaz_made_is_replaced_without_a_gap(cluster):
    with Team(cluster) as team:
        leave_as_llmaz_does(team)
        take_over_from_llmaz(team)


@private_network
def test_managed_capacity_buys_all_of_a_replicas_machines_or_none(cluster):
    with Fleet(cluster) as fleet:
        # The pool allows two GPUs of the first kind, and a replica needs three.
        dear = node_pool("dear", one_of(TYPE, "h100.x1"), limits={GPU: 2})
        fleet.add(dear, node_pool("cheap", one_of(TYPE, "a10.x1", "l4.x1")))
        fleet.faults({"instanceType": "a10.x1", "soldOut": True})
        fleet.start(models=True)
        fleet.declare(open_model("qwen", *map(gpu_flavor, ("h100", "a10", "l4"))))
        fleet.create(service("big", "qwen", hosts=3))

        pods = fleet.await_serving("big", 3, "isvc")
        assert [*map(fleet.type_under, pods)] == ["l4.x1"] * 3
        assert fleet.ask("qwen") == leaders(pods)[0]["status"]["podIP"]
        fleet.await_condition("big", "BestFlavor", False, "FellBack", "isvc", ["h100", "a10", "l4"])
        eventually(lambda: fleet.types() == ["l4.x1"] * 3)
        assert not [claim for claim in fleet.bought() if name_of(claim).startswith("dear")]
