"""Under CRDs that other projects install: the older shapes, and llm-d's own."""

import json
import os
from pathlib import Path

import pytest
from harness.cluster import Cluster
from harness.gateway import Client, chat
from harness.picker import Picker
from harness.sim import Sim
from harness.tenant import Tenant, port_of, rule
from harness.waiting import eventually

SHARED = Path(os.environ.get("DROVER_SHARED_DIR", Path(__file__).parents[3] / "shared"))
ALPHA = "inference.networking.x-k8s.io"
PROTOTYPE = "gateway.inference.networking.x-k8s.io"


def crd(group, kind, *versions):
    """One that takes any fields."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    common = {"served": True, "schema": schema, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": v, "storage": v == versions[0], **common} for v in versions],
        },
    }


def install(cluster, *crds):
    cluster.apply(*crds)
    names = [f"crd/{each['metadata']['name']}" for each in crds]
    eventually(lambda: cluster.kubectl("wait", "--for=condition=Established", *names))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Drover is running already when the CRDs come."""
    with Cluster(tmp_path_factory.mktemp("others") / "cluster") as started:
        install(
            started,
            crd(ALPHA, "InferencePool", "v1alpha2", "v1alpha1"),
            crd(ALPHA, "InferenceModel", "v1alpha2", "v1alpha1"),
            crd(PROTOTYPE, "LLMServerPool", "v1alpha1"),
            crd(PROTOTYPE, "LLMService", "v1alpha1"),
        )
        yield started


@pytest.fixture
def gateway(cluster):
    return Client(cluster.gateway, cluster.metrics)


def picker_of(tenant, group, *flags):
    pool = ("--pool-name", "pool", "--pool-namespace", tenant.name, "--pool-group", group)
    return Picker(*pool, *flags, env={**os.environ, "KUBECONFIG": tenant.cluster.kubeconfig})


def alpha_pool(tenant, version, sim, **extension):
    spec = {
        "selector": {"app": "pool"},
        "targetPortNumber": port_of(sim.endpoints[0]),
        "extensionRef": {"name": "epp", **extension},
    }
    tenant.apply(f"{ALPHA}/{version}", "InferencePool", "pool", spec=spec)
    tenant.pod("pool", "pool")


def inference_model(tenant, name, version="v1alpha2"):
    spec = {"poolRef": {"name": "pool"}, "modelName": "alias", "targetModels": [{"name": "sim"}]}
    return tenant.apply(f"{ALPHA}/{version}", "InferenceModel", name, spec=spec)


def test_an_alpha_pool_with_inference_models(cluster, gateway):
    tenant = Tenant(cluster, "alpha")
    with Sim() as sim, Sim() as successor:
        alpha_pool(tenant, "v1alpha2", sim, portNumber=9005)
        first, second = inference_model(tenant, "a"), inference_model(tenant, "b")
        tenant.await_verdict(first, "Accepted")
        tenant.await_verdict(second, "ModelNameInUse")
        answer = eventually(lambda: gateway.request(chat(model="alpha::alias")).served_by)
        assert answer == sim.endpoints[0]
        assert eventually(lambda: tenant.get("service/epp"))["spec"]["ports"][0]["port"] == 9005

        # A namesake in the present group takes over, except for a picker that is told otherwise.
        tenant.pool("pool", successor.endpoints)
        tenant.await_verdict(first, "WrongPoolGroup")
        assert "takes its place" in tenant.await_event("pool", "NameInUse")
        eventually(
            lambda: gateway.request(chat(model="alpha::sim")).served_by == successor.endpoints[0]
        )
        with picker_of(tenant, ALPHA) as picker:
            reply = picker.pick(chat(model="alias"))
            assert (reply.destination, json.loads(reply.body)["model"]) == (sim.endpoints[0], "sim")


def test_an_llm_server_pool_selects_by_expression_and_sets_target_pod(cluster):
    tenant = Tenant(cluster, "prototype")
    terms = [{"key": "app", "operator": "In", "values": ["a", "b"]}]
    selector = {"modelServerSelector": {"matchExpressions": terms}}
    tenant.apply(f"{PROTOTYPE}/v1alpha1", "LLMServerPool", "pool", spec=selector)
    models = [{"name": "alias", "targetModels": [{"name": "sim", "weight": 100}]}]
    spec = {"poolRef": [{"name": "pool"}], "models": models}
    tenant.apply(f"{PROTOTYPE}/v1alpha1", "LLMService", "service", spec=spec)
    tenant.pod("outsider", "c")
    with Sim() as sim:
        port = ("--llm-server-port", port_of(sim.endpoints[0]))
        with picker_of(tenant, PROTOTYPE, *port, "--hold-timeout", "10ms") as picker:
            assert picker.pick(chat()).status == 503
            tenant.pod("member", "b")
            eventually(lambda: picker.pick(chat()).destination)
            reply = picker.pick(chat(model="alias"))
            assert reply.headers["target-pod"] == reply.destination == sim.endpoints[0]
            assert json.loads(reply.body)["model"] == "sim"


def test_llm_ds_own_crds_keep_no_placeholder_condition(cluster):
    files = sorted(SHARED.glob("upstream/crds/llm-d.ai_*.yaml"))
    if not files:
        pytest.skip("set DROVER_SHARED_DIR to test under upstream's CRDs")
    for file in files:
        cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f", file)
    tenant = Tenant(cluster, "upstream")
    names = tenant.objective("urgent", 1), tenant.rewrite("alias", rule(["alias"], sim=1))
    for name in names:
        tenant.await_verdict(name, "PoolNotFound")
        reset = ("--subresource=status", "--type=merge", "-p", '{"status":{"conditions":null}}')
        assert "Pending" in tenant.kubectl("patch", name, *reset, "-o", "json")
    tenant.pool("pool", ["127.0.0.1:1"])
    for name in names:
        assert len(tenant.await_verdict(name, "Accepted")) == 1


def test_up_brings_a_folder_of_an_earlier_version_up_to_date(tmp_path):
    with Cluster(tmp_path / "cluster", "--components", "none") as cluster, Sim() as sim:
        cluster.kubectl("delete", "crd/inferenceobjectives.llm-d.ai")
        rules = json.dumps({"rules": []})
        cluster.kubectl("patch", "clusterrole/drover", "--type=merge", "-p", rules)
        install(cluster, crd(ALPHA, "InferencePool", "v1alpha1"))
        install(cluster, crd(ALPHA, "InferenceModel", "v1alpha1"))
        cluster.down()
        cluster = Cluster(cluster.dir).up()

        tenant = Tenant(cluster, "first-version")
        alpha_pool(tenant, "v1alpha1", sim, targetPortNumber=9006)
        tenant.await_verdict(tenant.objective("urgent", 1, group=ALPHA), "Accepted")
        tenant.await_verdict(inference_model(tenant, "a", "v1alpha1"), "Accepted")
        eventually(lambda: Client(cluster.gateway).request(chat(model="alias")).served_by)
        assert eventually(lambda: tenant.get("service/epp"))["spec"]["ports"][0]["port"] == 9006
