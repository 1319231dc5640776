"""Several `drover run` processes, seen through their Leases as a controller sees them."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.cluster import Cluster
from harness.gateway import Drover, chat
from harness.rights import kubeconfig_for
from harness.sim import Sim
from harness.tenant import Tenant, rule
from harness.waiting import eventually


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leases") / "cluster"
    with Cluster(folder, "--components", "none") as started:
        yield started


def router(tenant, *flags):
    where = (
        "--kubeconfig",
        kubeconfig_for(tenant.cluster, home=tenant.name),
        "--namespace",
        tenant.name,
    )
    return Drover("run", *where, "--picker-listen", "127.0.0.1:0", *flags)


def reports(tenant):
    """By the picker's address."""
    leases = tenant.cluster.list("leases", "-l", "drover.dev/router", ns=tenant.name)
    parsed = [json.loads(each["metadata"]["annotations"]["drover.dev/router"]) for each in leases]
    return {report.get("picker"): report for report in parsed}


def picker_address(replica):
    return replica.logged("listening")[0]["picker"]


def test_a_drain_waits_for_the_last_request_and_a_lease_goes_with_its_router(cluster):
    with Sim() as sim, ThreadPoolExecutor(1) as background:
        tenant = Tenant(cluster, "drain").serve(sim)
        # With no heartbeat during the test, whatever is written was news.
        flags = ("--lease-duration", "30m", "--hold-timeout", "10ms")
        with router(tenant, *flags) as busy, router(tenant, *flags) as idle:
            eventually(lambda: set(reports(tenant)) == {picker_address(busy), picker_address(idle)})

            def report(replica):
                return reports(tenant)[picker_address(replica)]

            sim.fault(action="hang")
            answer = background.submit(busy.request, chat(model="drain::sim"))
            demand = {"drain::sim": {"waiting": 0, "running": 1}}
            eventually(lambda: report(busy).get("demand") == demand)
            tenant.kubectl("annotate", "pod/pool", "drover.dev/drain.t1=")
            eventually(lambda: report(idle).get("drained") == ["drain/pool/t1"])
            assert idle.request(chat(model="drain::sim")).status == 503
            assert "drained" not in report(busy)

            sim.fault()
            assert answer.result().status == 200
            eventually(lambda: report(busy).get("drained") == ["drain/pool/t1"])
            tenant.kubectl("annotate", "pod/pool", "drover.dev/drain.t1-")
            eventually(lambda: idle.request(chat(model="drain::sim")).status == 200)
        assert not reports(tenant)


def test_the_lease_of_a_router_that_is_killed_or_frozen_is_collected(cluster):
    with Sim() as sim:
        tenant = Tenant(cluster, "deaths").serve(sim)
        tenant.kubectl("label", "pod/pool", "drover.dev/may-sleep=true")
        flags = ("--lease-duration", "3s", "--hold-timeout", "10ms")
        with (
            router(tenant, *flags) as survivor,
            router(tenant, *flags) as killed,
            router(tenant, *flags) as frozen,
        ):
            eventually(lambda: len(reports(tenant)) == 3)
            eventually(lambda: frozen.request(chat(model="deaths::sim")).status == 200)
            killed.process.kill()
            killed.process.wait()
            frozen.process.send_signal(signal.SIGSTOP)
            eventually(lambda: set(reports(tenant)) == {picker_address(survivor)})
            tenant.kubectl("annotate", "pod/pool", "drover.dev/drain.t2=")

            # It wakes with this request waiting, and before it has heard of the drain.
            waiting = frozen.send(chat(model="deaths::sim"))
            frozen.process.send_signal(signal.SIGCONT)
            assert waiting.getresponse().status == 503
            waiting.close()
            eventually(lambda: reports(tenant).get(picker_address(frozen), {}).get("drained"))


def test_replicas_write_each_status_once(cluster):
    tenant = Tenant(cluster, "agree")
    with router(tenant), router(tenant), router(tenant):
        name = tenant.rewrite("alias", rule(["alias"], sim=1))
        tenant.await_verdict(name, "PoolNotFound")
        tenant.await_event("alias", "PoolNotFound")
        tenant.pool("pool", ["127.0.0.1:1"], endpointPickerRef={"name": "e", "port": {"number": 1}})
        tenant.await_verdict(name, "Accepted")
        eventually(lambda: tenant.get("service/e"))
        settled = tenant.get(name), tenant.get("service/e")
        tenant.await_verdict(tenant.objective("later", 1), "Accepted")
        assert (tenant.get(name), tenant.get("service/e")) == settled
    assert [event["reason"] for event in tenant.list("events")].count("PoolNotFound") == 1
