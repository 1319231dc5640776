"""The console as the chart runs it: beside the controllers, with the routers elsewhere."""

import json

import pytest
from harness.adapters import ON_DEMAND, drover
from harness.adapters_traffic import picker_of
from harness.console import ANY_PORT, EXPLANATION, Console, explanation_in
from harness.elastic import Flock
from harness.gateway import chat
from harness.models_team import controller, denials, new_home
from harness.tenant import LLM_D, rule
from harness.waiting import eventually

DOORS = "gateway,picker"
STORY = "Once upon a time. " * 200


@pytest.fixture(scope="module")
def router(bare_cluster):
    with controller(bare_cluster, components=DOORS, **new_home(bare_cluster)) as running:
        yield running


@pytest.fixture(scope="module")
def console(bare_cluster, router):
    flags = (*ANY_PORT, "--gateway-url", router.url)
    components = "adapters,models,console"
    with controller(bare_cluster, *flags, components=components, home=router.home) as running:
        console = Console.of(running)
        eventually(lambda: console.routers() == [None])
        yield console
        assert not denials(running)


def await_model(router, name):
    eventually(lambda: name in router.models())


def test_traffic_is_summed_over_replicas_and_doors(site, router, console):
    site.engine("a")
    model = site.model("sim")
    flags = (*ANY_PORT, "--lease-duration", "1h")
    with drover(site.cluster, *flags, home=router.home, components=f"{DOORS},console") as other:
        beside = Console.of(other)  # It has its own figures, and its own Lease too.
        for each in (console, beside):
            eventually(lambda each=each: each.routers() == [None, None])
        for each in (router, other):
            await_model(each, model)
            assert each.request(chat(STORY, model)).status == 200
        with picker_of(other, site) as picker:  # Which sends one request.
            for _ in range(3):
                assert picker.pick(chat(STORY)).destination
        for each in (console, beside):
            totals = each.await_totals(model, requests=6, failed=0, timed=6)
            assert 0.5 < totals["cached"] / totals["prompt"] < 0.61

        other.process.kill()
        other.process.wait()
        eventually(lambda: any(console.routers()))
        assert router.request(chat(model=model)).status == 200
        console.await_totals(model, requests=7)
    leases = site.api.of("leases", router.home)
    for lease in leases.list(labelSelector="drover.dev/router"):
        if lease["spec"]["leaseDurationSeconds"] == 3600:
            leases.delete(lease["metadata"]["name"])
    eventually(lambda: console.routers() == [None])


def test_a_chat_tells_of_a_rewrite_and_of_the_wait_for_an_adapter(site, router, console):
    engine = site.engine("a")
    site.adapter("sql", annotations=ON_DEMAND)
    spec = {"poolRef": {"name": "chat"}, "rules": [rule(["latest"], sql=1)]}
    metadata = {"name": "canary", "namespace": site.name}
    kind = {"apiVersion": LLM_D, "kind": "InferenceModelRewrite"}
    site.cluster.apply({**kind, "metadata": metadata, "spec": spec})
    site.await_status("sql", lambda seen: seen.get("candidates") == 1)
    for name in ("sim", "sql", "latest"):
        await_model(router, site.model(name))

    answer = console.chat(chat(model=site.model("latest")))
    why = explanation_in(answer)
    assert (answer.status, why["model"]) == (200, site.model("sql"))
    assert why["rewrite"] == {"rule": "canary", "from": site.model("latest")}
    assert why["wait"]["for"] == "adapter" and why["wait"]["ms"] > 0
    [chosen] = why["endpoints"]
    assert (chosen["address"], chosen["pod"]) == (engine.address, f"{site.name}/a")
    assert "wait" not in explanation_in(console.chat(chat(model=site.model("sql"))))


def test_a_chat_tells_of_a_wake_and_the_map_shows_where(bare_cluster, router, console):
    with Flock(bare_cluster, router, sleeps=False) as flock:
        name = flock.node(2)
        flock.add("a")
        assert explanation_in(console.chat(chat(model=flock.model("a"))))["wait"]["for"] == "wake"

        def occupants():
            [node] = [
                each for each in console.read("/api/overview")["nodes"] if each["name"] == name
            ]
            assert node["simulated"] and len(node["gpus"]) == 2
            return [(each["model"], each.get("slots")) for each in node.get("occupants", [])]

        eventually(lambda: occupants() == [("a", [0])])


def test_the_key_to_explanations_is_in_the_lease_alone(site, router, console):
    site.engine("a")
    await_model(router, site.model("sim"))
    [lease] = site.api.of("leases", router.home).list(labelSelector="drover.dev/router")
    key = json.loads(lease["metadata"]["annotations"]["drover.dev/router"])["explainKey"]
    for shown, explained in ((f"other, {key}", True), (key[:-1], False), (key + "0", False)):
        answer = router.request(chat(model=site.model("sim")), headers={"X-Drover-Explain": shown})
        assert (EXPLANATION in answer.headers) == explained
    pages = [router.status_page(path).body for path in ("/metrics", "/traffic")]
    pages += [console.get(path).body for path in ("/api/overview", "/api/traffic")]
    assert key not in str(pages) + router.log_text()


def test_without_a_gateway_the_chat_says_what_it_needs(bare_cluster):
    with drover(bare_cluster, *ANY_PORT, components="console") as alone:
        console = Console.of(alone)
        assert console.read("/api/about")["gateway"] is False
        assert "--gateway-url" in console.chat(chat()).json["error"]["message"]
        eventually(lambda: console.routers() == [])
