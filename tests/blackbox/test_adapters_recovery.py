"""Engines that restart or refuse, and pods that go."""

import itertools
import os
import time

import pytest
from harness.adapters import drover, reconciles
from harness.sim import Sim
from harness.waiting import eventually


@pytest.fixture(scope="module", autouse=True)
def controller(bare_cluster):
    with drover(bare_cluster, "--log-level", "debug", components="adapters") as running:
        yield running


def test_an_engine_that_restarts_gets_its_adapters_back_though_its_pod_never_changes(site):
    engine = site.engine("a")
    site.adapter("sql", replicas=2)  # More than there can be, which must not stop the checks.
    site.await_running("sql", on="a")
    engine.restart()
    eventually(lambda: "sql" in engine.adapters())
    site.await_running("sql", on="a")

    engine.sim.kill()
    site.await_unready("sql", "EngineUnreachable")
    assert site.await_event("sql", "Lost", "Normal")
    engine.start()
    site.await_running("sql", on="a")
    assert engine.loads() == 1


def test_so_does_one_in_a_crowd_that_is_read_in_turns(site):
    hosts = [f"127.77.{os.getpid() % 250}.{number}" for number in range(1, 131)]
    sim = site.enter(Sim(hosts=hosts, listen=f"127.0.0.1:{site.port}"))
    for number, host in enumerate(hosts):
        site.pod(f"p{number}", host, labels={"app": "other"} if number else {})
    site.adapter("sql")
    site.await_running("sql", on="p0")
    sim.restart(0)
    eventually(lambda: "sql" in sim.stats(0)["adapters"])


def test_an_instance_survives_two_failed_listings_in_a_row_and_no_more(site):
    engine = site.engine("a")
    site.adapter("sql")
    site.await_running("sql", on="a")
    settled = site.adapters.get("sql")
    engine.sim.fault(on="models", status=503, count=2)
    engine.await_polls(3)
    assert site.adapters.get("sql") == settled
    engine.sim.fault(on="models", status=503)
    site.await_unready("sql", "EngineUnreachable")
    engine.heal()
    site.await_running("sql", on="a")
    assert engine.loads() == 1


def test_a_pod_whose_reload_fails_is_no_instance(site):
    a, _ = site.engine("a"), site.engine("b")
    site.adapter("sql")
    site.await_running("sql", on="a b")
    a.fault_loads(status=500)
    a.unload("sql")
    site.await_running("sql", on="b")
    site.await_condition("sql", "Scheduled", False, "ModelAdapterLoadingError")
    a.heal()
    site.await_running("sql", on="a b")


def test_a_failed_load_moves_on_to_the_next_pod(site):
    a, b = site.engine("a"), site.engine("b")
    a.fault_loads(status=500)
    site.await_pods_known()
    site.adapter("sql", replicas=1)
    site.await_running("sql", on="b")
    assert (a.loads(), b.loads()) == (1, 1)


def test_a_failing_load_backs_off_whatever_wakes_the_adapter(site, controller):
    engine = site.engine("a")
    engine.fault_loads(status=500, count=2)
    pokes = itertools.count()
    began = time.monotonic()
    site.adapter("sql")

    def running_despite_pokes():
        site.annotate("sql", {"poke": str(next(pokes))})
        return site.instances("sql")

    eventually(running_despite_pokes)
    assert time.monotonic() - began >= 1 + 2
    assert engine.loads() == 3
    assert site.await_event("sql", "ModelAdapterLoadingError", "Warning")
    results = reconciles(controller, site, "sql")
    assert "requeued" in results and "error" not in results


@pytest.mark.parametrize("replicas", [None, 1])
def test_with_its_pods_gone_it_stops_running_and_can_still_be_deleted(site, replicas):
    engines = site.engine("a"), site.engine("b")
    site.adapter("sql", replicas=replicas)
    site.await_running("sql", on=replicas or 2)
    for engine in engines:
        engine.delete()
    site.await_unready("sql", "NoCandidatePods")
    status = site.status("sql")
    assert not {"instances", "readyReplicas", "candidates"} & set(status)
    site.delete("sql")


@pytest.mark.parametrize("change", ["terminating", "no address", "unready"])
def test_an_instance_is_replaced_as_soon_as_its_pod_is_unfit(site, controller, change):
    a, _ = site.engine("a"), site.engine("b")
    site.await_pods_known()
    site.adapter("sql", replicas=1)
    site.await_running("sql", on="a")
    if change == "terminating":
        a.begin_terminating()
    else:
        site.set_status("a", None if change == "no address" else a.ip, change != "unready")
    site.await_running("sql", on="b")

    site.adapter("later")
    site.await_running("later", on="b")
    assert site.status("later")["candidates"] == 1 and a.loads() == 1
    site.pods.patch("a", metadata={"finalizers": None})
    site.delete("sql")
    assert "error" not in reconciles(controller, site, "sql")


def test_a_pod_that_is_replaced_under_its_name_is_loaded_afresh(site):
    old = site.engine("a")
    site.adapter("sql")
    site.await_running("sql", on="a")
    site.pods.delete("a")  # Its engine lingers.
    new = site.engine("a")
    eventually(lambda: new.adapters())
    site.await_running("sql", on="a")
    assert old.loads() == new.loads() == 1
