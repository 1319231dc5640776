"""Sleeping Playgrounds with the rest: bought machines, the loader, and a change of leader."""

import pytest
from harness.capacity import Fleet
from harness.capacity_kinds import gpu_flavor, node_pool
from harness.elastic import Flock, elastic_router
from harness.gateway import chat
from harness.models import open_model, playground, sim_runtime
from harness.models_team import new_home
from harness.stores import Store
from harness.waiting import eventually


def test_a_request_buys_a_machine_and_the_sleepers_end_gives_it_back(bare_cluster):
    wishes = {"drover.dev/sleep": "true", "drover.dev/idle-timeout": "1s"}
    elastic = {"replicas": 0, "elasticConfig": {"minReplicas": 0, "maxReplicas": 1}}
    flags = ("--catalog", bare_cluster.catalog)
    with Fleet(bare_cluster) as fleet, elastic_router(bare_cluster, *flags) as router:
        fleet.add(node_pool(disruption={"consolidateAfter": "0s"}), sim_runtime())
        fleet.add(open_model("a", gpu_flavor("l4")), playground("a", "a", None, wishes, **elastic))
        eventually(lambda: fleet.model("a") in router.models())
        first = router.request(chat(model=fleet.model("a"))).served_by
        eventually(lambda: len(fleet.pods("a")) == 1)
        assert router.request(chat(model=fleet.model("a"))).served_by == first
        assert len(fleet.bought()) == 1

        fleet.annotate("a", {"drover.dev/sleep-timeout": "1s"})
        eventually(lambda: not fleet.of("claims").list())


def test_a_sleepers_loader_says_what_it_needs(bare_cluster):
    with (
        Store() as hub,
        elastic_router(bare_cluster) as router,
        Flock(bare_cluster, router, sleeps=True) as flock,
    ):
        hub.publish("org/gated", {"config.json": b"{}"}, token="hf_good", gated=True)
        model = {"source": {"modelHub": {"modelID": "org/gated"}}}
        flock.add(
            "a", gpus=0, model=model, config={"envs": [{"name": "HF_ENDPOINT", "value": hub.url}]}
        )
        answer = flock.soon(flock.answer, "a")

        def outlasts_its_provider():
            notes = [pod["metadata"]["annotations"] for pod in flock.pods("a")]
            assert len(notes) == 1 and "drover.dev/replace-at" in notes[0]
            return "modelhub-secret" in flock.condition("a", "Progressing")["message"]

        eventually(outlasts_its_provider)
        secret = {"metadata": {"name": "modelhub-secret"}, "stringData": {"HF_TOKEN": "hf_good"}}
        flock.of("secrets").create(secret)
        answer.result()


@pytest.mark.parametrize("sleeps", [False, True], ids=["stops", "sleeps"])
def test_held_requests_outlast_the_leader(bare_cluster, sleeps):
    who, brief = new_home(bare_cluster), ("--lease-duration", "4s")

    def controllers():
        return elastic_router(bare_cluster, *brief, components="gateway,models,actuation", **who)

    with (
        elastic_router(bare_cluster, components="gateway", **who) as door,
        controllers() as leader,
        Flock(bare_cluster, door, sleeps) as flock,
    ):
        flock.node(1)
        flock.add("a", "b")
        flock.answer("a")
        answer = flock.soon(flock.answer, "b")
        eventually(lambda: "a" not in flock.awake())
        leader.process.kill()
        leader.process.wait()
        again = flock.soon(flock.answer, "a")
        flock.enter(controllers())
        assert answer.result() != again.result()
