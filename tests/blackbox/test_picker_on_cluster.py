"""One `drover run` as the picker of several namespaces' pools."""

import pytest
from harness.cluster import Cluster
from harness.gateway import Drover, chat
from harness.picker import PickerClient
from harness.picker_config import config, plugin
from harness.rights import kubeconfig_for
from harness.sim import Sim
from harness.tenant import Tenant
from harness.waiting import eventually

RENDER = "/v1/chat/completions/render"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("shared") / "cluster", "--components", "none") as started:
        yield started


def run(cluster, *flags):
    picker = ("--picker-listen", "127.0.0.1:0", "--secure-serving=false")
    return Drover("run", "--kubeconfig", kubeconfig_for(cluster), *picker, *flags)


def gateway_of(tenant, sim, router):
    """Gives the tenant a pool, and calls its picker's Service as Istio would."""
    tenant.pool("pool", sim.endpoints, endpointPickerRef={"name": "epp", "port": {"number": 9002}})
    tenant.pod("pool", "pool")
    [line] = router.logged("listening")
    client = PickerClient(line["picker"], f"outbound|9002||epp.{tenant.name}.svc.cluster.local")
    eventually(lambda: client.pick(chat()).destination in sim.endpoints)
    return client


def test_each_namespace_gets_its_own_pool_and_sessions(cluster):
    flags = config(plugin("session-affinity-filter", strategy="session_id"))
    with Sim(endpoints=4) as one, Sim(endpoints=4) as other, run(cluster, *flags) as router:
        a, b = Tenant(cluster, "a"), Tenant(cluster, "b")
        of_a, of_b = gateway_of(a, one, router), gateway_of(b, other, router)
        session = {"x-session-id": "the same"}
        picks = {each.pick(chat(), session).destination for _ in range(10) for each in (of_a, of_b)}
        assert len(picks & set(one.endpoints)) == len(picks & set(other.endpoints)) == 1

        a.kubectl("delete", "inferencepool", "pool")
        eventually(lambda: of_a.pick(chat()).status == 500)
        assert of_b.pick(chat()).destination in other.endpoints


def test_a_drained_pod_renders_no_prompt(cluster):
    flags = ("--kv-events", "--kv-events-bind", "tcp://127.0.0.1:*")
    with Sim("--enable-scale-out") as sim, run(cluster, *flags) as router:
        tenant = Tenant(cluster, "drained")
        client = gateway_of(tenant, sim, router)
        tenant.kubectl("annotate", "pod", "pool", "drover.dev/drain.test=")
        eventually(lambda: client.pick(chat()).status == 503)
        before = sim.stats()["paths"][RENDER]
        assert client.pick(chat()).status == 503
        assert sim.stats()["paths"][RENDER] == before
