"""Requests for adapters, through the gateway and the picker."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.adapters import drover, peft_folder
from harness.adapters_traffic import HeldStream, picker_of, reached, routable
from harness.gateway import chat
from harness.traffic import Traffic
from harness.waiting import eventually


@pytest.fixture(scope="module", autouse=True)
def router(bare_cluster):
    with drover(bare_cluster, components="adapters,gateway,picker") as running:
        yield running


def replica_of(router, site, *flags):
    return drover(site.cluster, *flags, home=router.home, components="gateway")


def test_only_instances_get_an_adapters_requests(site, router):
    a, b, c = map(site.engine, "abc")
    site.await_pods_known()
    site.adapter("sql", replicas=2)
    site.await_running("sql", on="a b")
    model = site.model("sql")
    eventually(lambda: reached(router, model) == {a.address, b.address})
    assert model in router.models()
    assert c.sim.stats()["requests"] == 0

    with picker_of(router, site) as picker:
        picks = {picker.pick(chat(f"question {n}", "sql")).destination for n in range(12)}
    assert picks == {a.address, b.address}
    site.delete("sql")
    eventually(lambda: router.request(chat(model=model)).refusal == (404, "model_not_found"))


def test_an_update_of_a_pod_loses_none_of_its_adapters(site, router):
    engine = site.engine("a", "--decode-time", "1ms")
    model = routable(router, site, "sql")
    with Traffic(router, model) as traffic:
        for number in range(3):
            engine.edit(labels={"revision": str(number)})
            traffic.wait_for_more(4)
    assert router.metric("drover_retries_total", model=model) == 0


def test_an_instance_where_the_adapter_is_running_is_preferred(site, router):
    a, b = (site.engine(name, "--decode-time", "50ms", "--max-loras", 2) for name in "ab")
    model = routable(router, site, "sql")
    routable(router, site, "other")
    # Equal loads, which the router did not send.
    for engine, name in ((a, "other"), (b, "sql")):
        stream = engine.client.send(chat(model=name, stream=True, max_tokens=10_000))
        site.defer(stream.close)
    for engine in (a, b):
        eventually(lambda e=engine: router.metric("drover_endpoint_running", endpoint=e.address))
    assert reached(router, model) == {b.address}
    assert reached(router, site.model("other")) == {a.address}


def test_a_request_waits_for_an_adapter_that_is_being_loaded(site, router):
    engine = site.engine("a")
    engine.fault_loads(action="hang")
    site.adapter("sql")
    eventually(lambda: site.model("sql") in router.models())
    with ThreadPoolExecutor(1) as background:
        answer = background.submit(router.request, chat(model=site.model("sql")))
        eventually(lambda: router.metric("drover_held_requests") == 1)
        with replica_of(router, site, "--adapter-timeout", "50ms") as impatient:
            assert impatient.request(chat(model=site.model("sql"))).refusal == (503, "no_endpoints")
        engine.heal()
        assert answer.result().served_by == engine.address


def test_a_request_for_an_adapter_that_has_failed_is_told_why(site, router, tmp_path):
    site.engine("a", "--check-adapter-files")
    site.adapter("sql", peft_folder(tmp_path, weights=False))
    site.await_unready("sql", "InvalidArtifact")
    eventually(lambda: b"InvalidArtifact" in router.request(chat(model=site.model("sql"))).body)


def test_a_deleted_adapter_is_unloaded_only_after_its_last_stream(site, router):
    engine = site.engine("a")
    model = routable(router, site, "sql")
    stream = HeldStream(router, model, engine)
    site.adapters.delete("sql")
    eventually(lambda: engine.drains() == ["sql"])
    eventually(lambda: router.request(chat(model=model)).status != 200)
    engine.await_polls()
    assert engine.unloads() == 0
    assert router.request(chat(model=site.model("sim"))).status == 200

    stream.finish()
    site.await_gone("sql")
    eventually(lambda: not engine.adapters() and not engine.drains())


def test_a_surplus_instance_is_unloaded_only_after_its_last_stream(site, router):
    engines = site.engine("a"), site.engine("b")
    model = routable(router, site, "sql", replicas=2)
    streams = []
    for engine, other in (engines, engines[::-1]):
        other.edit(annotations={"drover.dev/drain.test": ""})
        streams.append(HeldStream(router, model, engine))
        other.edit(annotations={"drover.dev/drain.test": None})
    site.edit("sql", replicas=1)
    [kept] = site.await_running("sql", on=1)
    [leaver] = (engine for engine in engines if engine.name != kept)
    eventually(lambda: leaver.drains() == ["sql"])
    leaver.await_polls()
    assert leaver.unloads() == 0
    assert reached(router, model) == {site.engines[kept].address}

    for stream in streams:
        stream.finish()
    eventually(lambda: not leaver.adapters())


def test_an_unload_waits_for_a_stream_that_the_picker_placed(site, router):
    engine = site.engine("a")
    routable(router, site, "sql")
    with picker_of(router, site) as picker, picker.open(chat(model="sql")) as call:
        assert call.decision().destination == engine.address
        site.adapters.delete("sql")
        eventually(engine.drains)
        engine.await_polls()
        assert engine.unloads() == 0
        call.respond(b"{}")
    site.await_gone("sql")
    assert not engine.adapters()


def test_an_unload_waits_for_the_stream_of_another_router(site, router):
    engine = site.engine("a")
    model = routable(router, site, "sql")
    with replica_of(router, site) as other:
        assert other.request(chat(model=model)).served_by == engine.address
        stream = HeldStream(other, model, engine)
        site.adapters.delete("sql")
        eventually(engine.drains)
        engine.await_polls()
        assert engine.unloads() == 0
        stream.finish()
        site.await_gone("sql")
        assert not engine.adapters()


def test_scaling_under_the_traffic_of_two_routers_fails_no_request(site, router):
    engines = [site.engine(name, "--decode-time", "1ms") for name in "abc"]
    model = routable(router, site, "sql", replicas=3)
    with (
        replica_of(router, site) as other,
        Traffic(router, model, clients=2) as first,
        Traffic(other, model, clients=2) as second,
    ):
        for replicas in (1, 3, 2):
            site.edit("sql", replicas=replicas)
            eventually(lambda n=replicas: sum(bool(e.adapters()) for e in engines) == n)
            first.wait_for_more(4)
            second.wait_for_more(4)
        assert sum(r.metric("drover_retries_total", model=model) for r in (router, other)) == 0


def test_an_engine_restart_under_traffic_fails_no_request(site, router):
    engine = site.engine("a")
    with Traffic(router, routable(router, site, "sql")) as traffic:
        traffic.wait_for_more()
        # An answer that has begun cannot be saved, so none may have.
        engine.sim.fault(action="hang")
        eventually(lambda: engine.sim.stats()["in_flight"] == 4)
        engine.restart()
        traffic.wait_for_more()


def test_the_only_instance_moves_off_a_terminating_pod_with_no_failed_request(site, router):
    old, new = (site.engine(name, "--decode-time", "1ms") for name in "ab")
    site.await_pods_known()
    model = routable(router, site, "sql", replicas=1)
    with Traffic(router, model) as traffic:
        traffic.wait_for_more()
        old.begin_terminating()
        eventually(lambda: new.sim.stats()["requests"] and not old.sim.stats()["in_flight"])
        sent = old.sim.stats()["requests"]
        traffic.wait_for_more()
        assert old.sim.stats()["requests"] == sent
        old.sim.kill()
        traffic.wait_for_more()


def test_sglang_is_asked_for_base_and_adapter_and_the_client_sees_its_own_name(site, router):
    engine = site.engine("a", "--engine=sglang", "--record")
    model = routable(router, site, "sql")
    answer = router.request(chat(model=model))
    assert json.loads(engine.sim.stats()["last_request"]["body"])["model"] == "sim:sql"
    assert answer.json["model"] == model
    chunks = router.openai().chat.completions.create(**chat(model=model), stream=True)
    assert {chunk.model for chunk in chunks} == {model}

    with picker_of(router, site) as picker, picker.open(chat(model="sql")) as call:
        assert json.loads(call.decision().body)["model"] == "sim:sql"
        assert json.loads(call.respond(b'{"model":"sim:sql"}').body) == {"model": "sql"}
    site.delete("sql")
    assert not engine.adapters()


def test_each_engine_of_a_mixed_pool_gets_the_name_that_it_knows(site, router):
    vllm, sglang = site.engine("a", "--record"), site.engine("b", "--engine=sglang", "--record")
    model = routable(router, site, "sql")
    eventually(lambda: reached(router, model) == {vllm.address, sglang.address})
    sent = [json.loads(e.sim.stats()["last_request"]["body"])["model"] for e in (vllm, sglang)]
    assert sent == ["sql", "sim:sql"]


def test_a_drain_that_a_former_leader_wrote_late_is_lifted(site, router):
    site.engine("a")
    model = routable(router, site, "sql")
    stray = "drover.dev/drain.lora-0123456789abcdef"
    site.of("pods").patch("a", metadata={"annotations": {stray: "sql"}})
    eventually(lambda: stray not in site.of("pods").get("a")["metadata"]["annotations"])
    eventually(lambda: router.request(chat(model=model)).status == 200)
