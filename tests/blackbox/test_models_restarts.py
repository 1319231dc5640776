"""The controller's own life: restarts, idleness, replicas, and what it needs of its cluster."""

import re

import pytest
from harness.adapters import Site, api_of
from harness.gateway import chat
from harness.models import DEADLINE, flavor, open_model, playground, service, sim_runtime
from harness.models_crds import no_llmaz_crds
from harness.models_life import ON_CPU
from harness.models_team import (
    EARLIER_RIGHTS,
    LEADER_LEASE,
    MODELS_RIGHTS,
    Team,
    account,
    collection,
    controller,
    denials,
    name_of,
)
from harness.waiting import eventually

EVERY_COMPONENT = "gateway,picker,pools,adapters,models"


@pytest.fixture
def team(bare_cluster):
    with Team(bare_cluster) as made:
        yield made


def count_writes(team, home):
    """Gives a function for how many writes that account has asked for, Leases and Events apart.
    The API server counts requests by the FlowSchema that they match."""
    subject = {"kind": "ServiceAccount", "serviceAccount": {"namespace": home, "name": "default"}}
    groups = {group for rule in MODELS_RIGHTS for group in rule["apiGroups"]} - {"events.k8s.io"}
    writes = {"verbs": ["create", "update", "patch", "delete"], "apiGroups": sorted(groups)}
    anywhere = {"resources": ["*"], "namespaces": ["*"], "clusterScope": True}
    spec = {
        "priorityLevelConfiguration": {"name": "workload-high"},
        "matchingPrecedence": 500,
        "rules": [{"subjects": [subject], "resourceRules": [{**writes, **anywhere}]}],
    }
    schemas = team.of("flowschemas")
    schemas.create({"metadata": {"name": home}, "spec": spec})
    team.defer(schemas.delete, home)
    eventually(lambda: schemas.get(home).get("status"))

    def count():
        page = api_of(team.cluster).call("GET", "/metrics")[1].decode()
        series = (
            rf'^apiserver_flowcontrol_dispatched_requests_total\{{flow_schema="{home}".* (\d+)$'
        )
        return sum(map(int, re.findall(series, page, re.M)))

    return count


def lease_of(replica, cluster):
    return collection(cluster, "leases", replica.home).get(LEADER_LEASE)["spec"]


def await_renewals(replica, cluster, count):
    """The controller's own measure of time."""
    seen = set()
    eventually(lambda: seen.add(lease_of(replica, cluster)["renewTime"]) or len(seen) > count)


def snapshot(team):
    """The version of each object, apart from those whose status Kubernetes keeps writing."""
    steady = ("om", "br", "pl", "isvc", "deploy", "pods", "pool", "services", "pdb")
    versions = {
        (kind, name_of(each)): each["metadata"]["resourceVersion"]
        for kind in steady
        for each in team.of(kind).list()
    }
    return versions, [each["spec"] for each in team.of("hpa").list()]


def test_a_restart_changes_nothing_and_an_idle_controller_writes_nothing(team):
    team.node(2, gpu="a10")
    flavors = flavor("h100", 1, gpu="h100"), flavor("a10", 2, {"B": "1", "A": "2"}, gpu="a10")
    envs = [{"name": f"V{n}", "value": "1"} for n in range(20)]
    # The API server spells these otherwise.
    config = {"envs": envs, "resources": {"requests": {"cpu": "0.5", "memory": "1024Ki"}}}
    annotations = {DEADLINE: "1s", "drover.dev/min-available": "1"}
    elastic = {"maxReplicas": 3, "scaleTrigger": ON_CPU}

    flags = ("--lease-duration", "4s")
    who = account(team.cluster, MODELS_RIGHTS)
    with controller(team.cluster, *flags, components="models", **who) as first:
        team.declare(sim_runtime(), open_model("qwen", *flavors), open_model("plain"))
        team.create(
            playground("chat", "qwen", None, annotations, config=config, elasticConfig=elastic),
            playground("lost", "nothing"),
            service("own", "plain"),
        )
        team.await_serving("chat")
        team.await_serving("own", kind="isvc")
        team.await_trouble("lost", "AbortProcessing")
        team.await_condition("chat", "BestFlavor", False, "FellBack")
        eventually(lambda: len(team.of("pods").list()) == 2)
        await_renewals(first, team.cluster, 2)
        before = snapshot(team)
        assert not denials(first)
        first.process.kill()
        first.process.wait()

    who = account(team.cluster, MODELS_RIGHTS)
    writes = count_writes(team, who["home"])
    with controller(team.cluster, *flags, components="models", **who) as second:
        await_renewals(second, team.cluster, 2)
        at_start = writes()  # It cannot know what changed while it was away, so it applies again.
        await_renewals(second, team.cluster, 4)
        assert (writes(), snapshot(team)) == (at_start, before)
        team.edit("own", "isvc", replicas=0)
        eventually(lambda: writes() > at_start)


def test_what_happened_while_it_was_down_is_caught_up_with(team):
    with controller(team.cluster, components="models"):
        team.declare(sim_runtime(), open_model("qwen"))
        elastic = {"maxReplicas": 3, "scaleTrigger": ON_CPU}
        budget = {"drover.dev/min-available": "1"}
        team.create(playground("chat", "qwen", None, budget, replicas=0, elasticConfig=elastic))
        team.await_condition("chat", "Progressing", False, "Complete")
        team.await_object("hpa", "chat")
        team.await_object("pdb", "chat")

    team.edit("chat", replicas=1, elasticConfig=None)
    team.annotate("chat", dict.fromkeys(budget))
    team.of("pool").delete("chat")
    team.edit("chat", "deploy", template={"spec": {"terminationGracePeriodSeconds": 1}})
    with controller(team.cluster) as team.router:
        team.await_serving("chat", each=lambda it: it["spec"]["terminationGracePeriodSeconds"] > 1)
        team.await_gone("hpa", "chat")
        team.await_gone("pdb", "chat")
        team.ask("qwen")


@pytest.mark.interop  # Slow.
def test_two_replicas_elect_one_and_the_other_takes_over(team):
    def identity():
        return lease_of(leader, team.cluster).get("holderIdentity")

    one, other = account(team.cluster), account(team.cluster)
    # The second has an account of its own, so that its writes can be told apart.
    rights = collection(team.cluster, "rolebindings", one["home"])
    subjects = [
        {"kind": "ServiceAccount", "name": "default", "namespace": w["home"]} for w in (one, other)
    ]
    rights.patch(one["home"], subjects=subjects)
    writes = count_writes(team, other["home"])
    flags, other = ("--lease-duration", "4s"), {**other, "home": one["home"]}

    with controller(team.cluster, "--lease-duration", "6s", components="models", **one) as leader:
        first = eventually(identity)
        with controller(team.cluster, *flags, components="models", **other):
            team.declare(sim_runtime(), open_model("qwen"))
            team.create(playground("chat", "qwen"))
            [pod] = team.await_serving("chat")
            assert (identity(), writes()) == (first, 0)
            leader.process.kill()
            leader.process.wait()
            team.edit("chat", replicas=2)
            team.await_serving("chat", 2)
            assert identity() != first and pod["metadata"]["uid"] in team.uids("chat")


def serves_a_pool(router, cluster):
    with Site(cluster) as site:
        engine = site.engine("a")
        site.adapter("sql")
        site.await_running("sql", on="a")
        answer = eventually(lambda: router.request(chat(model=site.model("sql"))).served_by)
        return answer == engine.address


def test_with_the_rights_of_the_earlier_version_all_else_works(team):
    team.create(sim_runtime(), open_model("qwen"), playground("chat", "qwen"))
    who = account(team.cluster, EARLIER_RIGHTS)
    with controller(team.cluster, components=EVERY_COMPONENT, **who) as router:
        assert serves_a_pool(router, team.cluster)
        assert "playgrounds" in router.log_text(), "it should say what it may not read"
    assert not team.of("isvc").list()


def test_it_starts_without_the_crds_and_sets_to_work_when_they_come(team):
    router = controller(team.cluster, components=EVERY_COMPONENT)
    with no_llmaz_crds(team.cluster):
        team.enter(router)
        assert serves_a_pool(router, team.cluster)
    team.declare(sim_runtime(), open_model("qwen"))
    team.create(playground("chat", "qwen"))
    team.await_serving("chat")
