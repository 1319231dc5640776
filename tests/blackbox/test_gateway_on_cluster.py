"""`drover run` on the real API server, with only the rights that `drover up` gives it."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.cluster import Cluster
from harness.gateway import Client, Drover, chat
from harness.rights import kubeconfig_for
from harness.sim import Sim
from harness.tenant import Tenant, port_of
from harness.traffic import Traffic
from harness.waiting import eventually


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("gateway") / "cluster") as started:
        yield started


@pytest.fixture
def gateway(cluster):
    return Client(cluster.gateway, cluster.metrics)


def serving(gateway, model, **options):
    """The endpoints that a run of different prompts reaches."""
    return {
        gateway.request(chat(os.urandom(8).hex(), model), **options).served_by for _ in range(6)
    }


def test_a_pools_members_are_the_active_ports_of_its_ready_pods(cluster, gateway):
    tenant = Tenant(cluster, "members")
    with Sim("--model", "ranks", endpoints=3) as sim:
        first, second, _ = sim.endpoints
        tenant.pool("pool", sim.endpoints)
        Tenant(cluster, "neighbour").pod("same-labels", "pool")
        tenant.pod("other-labels", "other")
        tenant.pod("unready", "pool", ready=False)
        tenant.pod("engine", "pool", finalizers=["drover.dev/test"])
        eventually(lambda: serving(gateway, "ranks") == set(sim.endpoints))
        assert gateway.metric("drover_model_endpoints", model="members::ranks") == 3

        tenant.kubectl(
            "annotate", "pod/engine", f"llm-d.ai/active-ports={port_of(first)}, {port_of(second)}"
        )
        eventually(lambda: serving(gateway, "ranks") == {first, second})
        tenant.pool("pool", [second])
        eventually(lambda: serving(gateway, "ranks") == {second})

        # Still Ready, but on its way out.
        tenant.kubectl("delete", "pod", "engine", "unready", "--wait=false")
        eventually(lambda: "ranks" not in gateway.models())
        assert gateway.request(chat(model="ranks")).refusal == (503, "no_endpoints")
        tenant.kubectl("delete", "inferencepool/pool")
        eventually(lambda: gateway.request(chat(model="ranks")).status == 404)


def test_a_request_waits_for_a_pod_that_is_starting(cluster, gateway):
    with Sim("--model", "held") as sim, ThreadPoolExecutor(1) as background:
        tenant = Tenant(cluster, "held").serve(sim)
        eventually(lambda: serving(gateway, "held"))
        tenant.set_ready("pool", False)
        eventually(lambda: gateway.metric("drover_model_endpoints", model="held::held") == 0)
        answer = background.submit(gateway.request, chat(model="held"))
        eventually(lambda: gateway.metric("drover_held_requests") == 1)
        assert "held" in gateway.models()
        tenant.set_ready("pool", True)
        assert answer.result().status == 200


def test_a_pool_that_wants_http2_is_named_in_the_log(cluster, gateway):
    Tenant(cluster, "grpc").pool("pool", ["127.0.0.1:1"], appProtocol="kubernetes.io/h2c")
    eventually(lambda: "grpc/pool" in cluster.log_of("drover"))


def test_a_bare_name_stays_with_its_holder(cluster, gateway):
    with Sim("--model", "shared", "--record") as old_sim, Sim("--model", "shared") as new_sim:
        # The older pool serves the name second, so only a stored claim can keep it from it.
        older = Tenant(cluster, "older")
        older.pool("pool", old_sim.endpoints)
        holder = Tenant(cluster, "younger").serve(new_sim)
        eventually(lambda: serving(gateway, "shared"))
        older.pod("pool", "pool")
        eventually(lambda: {"shared", "older::shared"} <= set(gateway.models()))
        assert (
            serving(gateway, "shared")
            == serving(gateway, "younger::shared")
            == set(new_sim.endpoints)
        )

        body = b'{"x":{"model":"older::shared"}, "model" : "older\\u003a:shared" ,"prompt":"a"}'
        assert gateway.request(body, "/v1/completions").status == 200
        assert old_sim.stats()["last_request"]["body"] == body.replace(b"older\\u003a:", b"")

        holder.kubectl("delete", "pod/pool")
        eventually(
            lambda: (
                "younger" in json.dumps(cluster.get("lease", "drover-model-names", "drover-system"))
            )
        )
        flags = (
            "--kubeconfig",
            kubeconfig_for(cluster, home="drover-system"),
            "--namespace",
            "drover-system",
            "--bare-names",
            "*",
        )
        with Drover("run", *flags) as restarted:
            assert serving(restarted, "older::shared") == set(old_sim.endpoints)
            assert restarted.request(chat(model="shared")).refusal == (503, "no_endpoints")
            holder.kubectl("delete", "inferencepool/pool")
            for replica in (gateway, restarted):
                eventually(
                    lambda replica=replica: serving(replica, "shared") == set(old_sim.endpoints)
                )


def test_only_listed_namespaces_offer_bare_names(cluster):
    with Sim("--model", "listed") as listed, Sim("--model", "unlisted") as unlisted:
        Tenant(cluster, "listed").serve(listed)
        Tenant(cluster, "unlisted").serve(unlisted)
        with Drover(
            "run", "--kubeconfig", kubeconfig_for(cluster), "--bare-names", "a,listed"
        ) as gateway:
            assert {"listed", "unlisted::unlisted"} <= set(gateway.models())
            assert gateway.request(chat(model="unlisted")).refusal == (404, "model_not_found")


def test_keys_from_a_secret_are_tied_to_namespaces(cluster, gateway):
    mine, root = ({"Authorization": f"Bearer {key}"} for key in ("sk-mine", "sk-root"))
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "drover-api-keys", "namespace": "drover-system"},
        "stringData": {"admin": "sk-root\n", "team": "key: sk-mine\nnamespaces: [mine]\n"},
    }
    required = (
        "--kubeconfig",
        kubeconfig_for(cluster),
        "--api-keys-secret",
        "drover-system/drover-api-keys",
    )
    with (
        Sim("--model", "own") as own,
        Sim("--model", "foreign") as foreign,
        Drover("run", *required) as strict,
    ):
        Tenant(cluster, "mine").serve(own)
        Tenant(cluster, "theirs").serve(foreign)
        assert strict.request(path="/v1/models", headers=root).status == 401, (
            "no Secret admits nobody"
        )
        try:
            cluster.apply(secret)
            eventually(lambda: gateway.request(chat(model="own")).status == 401)
            eventually(lambda: serving(strict, "mine::own", headers=mine))
            assert gateway.models(headers=mine) == ["own"]
            assert serving(gateway, "foreign", headers=root)
            for name in ("foreign", "theirs::foreign"):
                assert gateway.request(chat(model=name), headers=mine).refusal == (
                    404,
                    "model_not_found",
                )
                assert gateway.request(path=f"/v1/models/{name}", headers=mine).status == 404
        finally:
            cluster.kubectl("-n", "drover-system", "delete", "secret/drover-api-keys")
            eventually(lambda: gateway.request(path="/v1/models").status == 200)
    assert "sk-" not in cluster.log_of("drover")


def test_it_serves_what_it_last_knew_while_the_api_server_is_down(cluster, gateway):
    with Sim("--model", "steady") as steady, Sim("--model", "later") as later:
        tenant = Tenant(cluster, "outage").serve(steady)
        eventually(lambda: serving(gateway, "steady"))
        supervisor = cluster.pid_of("supervisor")
        os.kill(supervisor, signal.SIGSTOP)  # Or it would restart the API server at once.
        try:
            with Traffic(gateway, "steady") as traffic:
                os.kill(cluster.pid_of("kube-apiserver"), signal.SIGKILL)
                with Drover(
                    "run",
                    "--kubeconfig",
                    kubeconfig_for(cluster),
                    "--hold-timeout",
                    "10ms",
                    ready=False,
                ) as new:
                    assert new.request(chat(model="steady")).refusal == (503, "not_ready")
                    assert new.status_page("/readyz").status == 503
                traffic.wait_for_more(2000)
                assert gateway.status_page("/readyz").status == 200
        finally:
            os.kill(supervisor, signal.SIGCONT)
        eventually(lambda: tenant.serve(later, "later"))
        eventually(lambda: serving(gateway, "later"), timeout=120)
