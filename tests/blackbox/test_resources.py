"""Objectives, rewrites and picker Services on the real API server, through both front doors."""

import json
import os
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness.cluster import Cluster
from harness.gateway import Client, Drover, chat
from harness.picker import Picker
from harness.scripted import Scripted, replying
from harness.sim import Sim
from harness.tenant import EXPERIMENTAL, Tenant, rule
from harness.waiting import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
READ = "get list watch"
# What llm-d's chart gives its picker.
PICKER_ROLE = (
    ("", "pods", READ),
    ("inference.networking.k8s.io", "inferencepools", READ),
    ("llm-d.ai", "inferenceobjectives inferencemodelrewrites", READ),
    ("inference.networking.x-k8s.io", "inferenceobjectives inferencemodelrewrites", READ),
)
SATURATED = (
    "vllm:num_requests_waiting 50\nvllm:num_requests_running 9\nvllm:kv_cache_usage_perc 1\n"
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("resources") / "cluster") as started:
        yield started


@pytest.fixture
def gateway(cluster):
    return Client(cluster.gateway, cluster.metrics)


def picker_of(tenant, kubeconfig=None):
    env = {**os.environ, "KUBECONFIG": kubeconfig or tenant.cluster.kubeconfig}
    return Picker("--pool-name", "pool", "--pool-namespace", tenant.name, env=env)


def naming(service, port=9002):
    return {"endpointPickerRef": {"name": service, "port": {"number": port}}}


def test_status_follows_the_pool_and_the_other_rules(cluster):
    tenant = Tenant(cluster, "status")
    objective = tenant.objective("urgent", 5)
    tenant.await_verdict(objective, "PoolNotFound")
    assert '"pool"' in tenant.await_event("urgent", "PoolNotFound")
    tenant.pool("pool", ["127.0.0.1:1"])
    tenant.await_verdict(objective, "Accepted")
    tenant.await_verdict(tenant.objective("urgent", 6), "Accepted")
    tenant.await_verdict(tenant.objective("urgent", 7, EXPERIMENTAL), "NameInUse")
    tenant.await_verdict(tenant.objective("lost", 1, kind="Service"), "UnknownPoolKind")
    older_group = "inference.networking.x-k8s.io"
    tenant.await_verdict(tenant.objective("lost", 1, group=older_group), "WrongPoolGroup")

    first = tenant.rewrite("a", rule(["m"], x=1), version=EXPERIMENTAL)
    second = tenant.rewrite("b", rule(["m"], y=1))
    tenant.await_verdict(first, "Accepted")
    tenant.await_verdict(second, "Shadowed")
    tenant.kubectl("delete", first)
    tenant.await_verdict(second, "Accepted")
    mixed = {"targets": [{"modelRewrite": "x", "weight": 1}, {"modelRewrite": "y"}]}
    [invalid] = tenant.await_verdict(tenant.rewrite("b", mixed), "Invalid")
    assert invalid["message"] == "spec.rules[0]: give a weight to every target or to none"


def test_the_examples_are_accepted(cluster):
    tenant = Tenant(cluster, "examples")
    tenant.pool("chat", ["127.0.0.1:1"])
    for example in ("objectives.yaml", "rewrite.yaml"):
        for name in tenant.kubectl("apply", "-f", EXAMPLES / example, "-o", "name").split():
            tenant.await_verdict(name, "Accepted")


def test_a_rewrite_changes_only_the_name_in_both_directions(cluster, gateway):
    sent = b'{"z":9007199254740993, "x":{"model":"alias"},\n "model" :"alias","prompt":"\\u00e9"}'
    forwarded = sent.replace(b':"alias","p', b':"sim","p')
    answer = b'{"n":1e999, "model": "sim","choices":[{"text":"sim"}]}'
    returned = answer.replace(b': "sim"', b': "alias"')
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    with Sim("--record") as sim, Scripted(replying(head % len(answer) + answer)) as scripted:
        tenant = Tenant(cluster, "splice").serve(sim)
        tenant.await_verdict(tenant.rewrite("alias", rule(["alias"], sim=1)), "Accepted")
        eventually(lambda: gateway.request(sent, "/v1/completions").status == 200)
        assert sim.stats()["last_request"]["body"] == forwarded
        assert "alias" in gateway.models()
        streamed = gateway.request(chat(model="splice::alias", stream=True, max_tokens=3)).body
        events = [line[6:] for line in streamed.splitlines() if line.startswith(b"data: {")]
        assert {json.loads(event)["model"] for event in events} == {"splice::alias"}

        with picker_of(tenant) as picker, picker.open(sent, path="/v1/completions") as call:
            assert call.decision().body == forwarded
            assert call.respond(answer[:15], answer[15:]).body == returned

        tenant.pool("pool", [scripted.address])
        eventually(lambda: gateway.request(sent, "/v1/completions").body == returned)


def test_rules_are_chosen_by_precedence_and_targets_by_weight(cluster, gateway):
    with ExitStack() as stack:
        sims = {name: stack.enter_context(Sim("--model", name)) for name in ("v1", "v2", "rest")}
        where = {sim.endpoints[0]: name for name, sim in sims.items()}
        tenant = Tenant(cluster, "weights")
        tenant.pool("pool", list(where))
        tenant.pod("pool", "pool")
        tenant.rewrite("a-catch-all", rule([], rest=1))
        tenant.rewrite("b-split", rule(["chat"], v1=4, v2=1), version=EXPERIMENTAL)
        tenant.rewrite("c-late", rule(["chat", "late"], v2=1))
        eventually(lambda: {"v1", "v2", "rest", "late"} <= set(gateway.models()))
        picker = stack.enter_context(picker_of(tenant))

        def through_gateway(model):
            return where[gateway.request(chat(model=model, max_tokens=1)).served_by]

        def through_picker(model):
            reply = picker.pick(chat(model=model))
            assert json.loads(reply.body)["model"] == where[reply.destination]
            return where[reply.destination]

        assert eventually(lambda: through_picker("anything")) == "rest"
        for ask in (through_gateway, through_picker):
            assert ask("late") == "v2"
            assert ask("v1") == "rest"
            shares = Counter(ask("chat") for _ in range(250))
            assert set(shares) == {"v1", "v2"}
            assert 15 <= shares["v2"] <= 90, "over 5 standard deviations from 50"


def test_a_negative_priority_is_shed_when_the_pool_is_saturated(cluster, gateway):
    ok = replying(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}", keep_alive=True)
    with Scripted(ok, metrics=SATURATED) as engine:
        tenant = Tenant(cluster, "shedding")
        tenant.objective("batch", -1, EXPERIMENTAL)
        tenant.objective("urgent", 1)
        tenant.pool("pool", [engine.address])
        tenant.pod("pool", "pool")
        with picker_of(tenant) as picker:
            doors = (
                lambda headers: (
                    gateway.request(chat(model="shedding::sim"), headers=headers).status
                ),
                lambda headers: picker.pick(chat(), headers).status or 200,
            )
            for door in doors:
                eventually(lambda door=door: door({"x-llm-d-inference-objective": "batch"}) == 429)
                assert door({"x-gateway-inference-objective": "batch"}) == 429
                assert door({"x-llm-d-inference-objective": "urgent"}) == 200
                assert door({"x-llm-d-inference-objective": "unknown"}) == door({}) == 200


def test_the_picker_works_under_a_role_for_one_namespace(tmp_path):
    with Cluster(tmp_path / "cluster", "--components", "none") as cluster, Sim(endpoints=2) as sim:
        tenant = Tenant(cluster, "confined").serve(sim)
        tenant.rewrite("alias", rule(["alias"], sim=1))
        with picker_of(tenant, tenant.account(*PICKER_ROLE)) as picker:
            assert json.loads(picker.pick(chat(model="alias")).body)["model"] == "sim"
            picks = (picker.pick(chat(os.urandom(8).hex())).destination for _ in range(50))
            assert set(picks) == set(sim.endpoints)
            rewrite = tenant.rewrite("late", rule(["late"], sim=1))
            eventually(lambda: json.loads(picker.pick(chat(model="late")).body)["model"] == "sim")
            assert picker.log_text().count("doing without writes") == 1
            assert "a pass failed" not in picker.log_text()
        assert "status" not in tenant.get(rewrite)

        # With the right, it speaks for its own pool and for no other.
        foreign = tenant.objective("foreign", 1, pool="other")
        with picker_of(tenant):
            tenant.await_verdict(rewrite, "Accepted")
        assert "status" not in tenant.get(foreign)

        selector = ("--endpoint-selector", "app in (pool)", "--pool-namespace", tenant.name)
        port = ("--endpoint-target-ports", sim.endpoints[1].rpartition(":")[2])
        env = {**os.environ, "KUBECONFIG": tenant.account(PICKER_ROLE[0])}
        with Picker(*selector, *port, env=env) as picker:
            assert picker.pick(chat()).destination == sim.endpoints[1]


def test_a_router_needs_only_pods_pools_and_leases(cluster):
    with Sim("--model", "plain") as sim:
        tenant = Tenant(cluster, "few-rights").serve(sim)
        kubeconfig = tenant.account(
            ("coordination.k8s.io", "leases", "get create update"),
            everywhere=[(group, kinds, "list watch") for group, kinds, _ in PICKER_ROLE[:2]],
        )
        with Drover("run", "--kubeconfig", kubeconfig) as router:
            assert router.request(chat(model="few-rights::plain")).status == 200
            refused = [
                line["error"] for line in router.logged("doing without a kind that we may not read")
            ]
            assert refused
            assert len(set(refused)) == len(refused)
            assert "cannot follow a kind" not in router.log_text()


def test_a_missing_picker_service_is_made_and_follows_the_replicas(cluster):
    """The replicas are Leases with documentation addresses, which get no traffic."""
    tenant, system = Tenant(cluster, "service"), Tenant(cluster, "drover-system")

    def replica(name, address, seconds=3600):
        report = {"drover.dev/router": json.dumps({"version": 1, "picker": address})}
        metadata = {"labels": {"drover.dev/router": "true"}, "annotations": report}
        spec = {"leaseDurationSeconds": seconds}
        return system.apply("coordination.k8s.io/v1", "Lease", name, metadata=metadata, spec=spec)

    def backends():
        return sorted(
            (each["metadata"]["labels"]["kubernetes.io/service-name"], address, port["port"])
            for each in tenant.list("endpointslices")
            for port in each["ports"] or []
            for endpoint in each["endpoints"] or []
            for address in endpoint["addresses"]
        )

    def ports():
        services = tenant.list("services")
        return {s["metadata"]["name"]: [p["port"] for p in s["spec"]["ports"]] for s in services}

    tenant.pool("pool", ["127.0.0.1:1"], **naming("epp", 443))
    parents = [{"parentRef": {"name": "gateway"}, "controllerName": "example.com/other"}]
    change = json.dumps({"status": {"parents": parents}})
    tenant.kubectl("patch", "infpool/pool", "--subresource=status", "--type=merge", "-p", change)
    status = tenant.get("infpool/pool")["status"]
    spec = eventually(lambda: tenant.get("service/epp"))["spec"]
    assert "selector" not in spec
    assert spec["ports"][0]["appProtocol"] == "http2"
    assert "loopback" in tenant.await_event("pool", "NoPickerAddress")

    leases = replica("one", "192.0.2.1:9002"), replica("two", "192.0.2.2:9002")
    eventually(lambda: backends() == [("epp", "192.0.2.1", 9002), ("epp", "192.0.2.2", 9002)])
    replica("two", "192.0.2.2:9002", seconds=1)
    eventually(lambda: backends() == [("epp", "192.0.2.1", 9002)])

    tenant.pool("second", ["127.0.0.1:1"], **naming("epp", 444))
    eventually(lambda: ports() == {"epp": [443, 444]})
    tenant.pool("pool", ["127.0.0.1:1"], **naming("moved"))
    eventually(lambda: ports() == {"epp": [444], "moved": [9002]})
    tenant.pool("second", ["127.0.0.1:1"])
    eventually(lambda: backends() == [("moved", "192.0.2.1", 9002)])
    assert ports() == {"moved": [9002]}
    assert tenant.get("infpool/pool")["status"] == status

    tenant.apply("v1", "Service", "moved", spec={"selector": {"app": "their-picker"}})
    eventually(lambda: not backends())
    assert not {"labels", "ownerReferences"} & set(tenant.get("service/moved")["metadata"])
    system.kubectl("delete", leases[0])


def test_a_service_that_is_not_ours_is_never_touched(cluster):
    tenant = Tenant(cluster, "foreign")
    tenant.apply("v1", "Service", "theirs", spec={"ports": [{"port": 1}]})
    tenant.apply("v1", "Service", "alias", spec={"type": "ExternalName", "externalName": "a.test"})
    before = tenant.list("services")
    tenant.pool("theirs", ["127.0.0.1:1"], **naming("theirs"))
    tenant.pool("alias", ["127.0.0.1:1"], **naming("alias"))
    tenant.pool("odd", ["127.0.0.1:1"], endpointPickerRef={"name": "odd", "kind": "Other"})
    assert "ExternalName" in tenant.await_event("alias", "InvalidExtensionRef")
    assert "Other" in tenant.await_event("odd", "InvalidExtensionRef")
    assert tenant.list("services") == before
    assert not tenant.list("endpointslices")
