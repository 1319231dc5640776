"""A Playground with `minReplicas: 0` stops or sleeps when idle, and wakes for a request."""

import pytest
from harness.elastic import Flock, ask_engine, elastic_router, labels
from harness.gateway import chat
from harness.models import PROBE
from harness.models_team import denials, name_of, new_home
from harness.picker import PickerClient
from harness.pods import is_ready
from harness.traffic import Traffic
from harness.waiting import eventually

SLOW = ("--decode-time", "20ms")


@pytest.fixture(scope="module")
def who(bare_cluster):
    return new_home(bare_cluster)


@pytest.fixture(scope="module")
def router(bare_cluster, who):
    with elastic_router(bare_cluster, "--lease-duration", "10s", **who) as started:
        yield started
        assert not denials(started)


@pytest.fixture(params=[False, True], ids=["stops", "sleeps"])
def flock(request, bare_cluster, router):
    with Flock(bare_cluster, router, request.param) as made:
        made.node(4)
        yield made


def picker_of(flock, name):
    [line] = flock.router.logged("listening")
    return PickerClient(line["picker"], f"outbound|9002||{name}-picker.{flock.name}.svc")


def test_it_is_listed_at_zero_wakes_for_a_request_and_goes_back(flock):
    flock.add("a", idle_timeout="1s")
    flock.await_condition("a", "Available", True, saying=["next request wakes it"])
    assert not flock.pods("a")

    first = flock.answer("a")
    sleepers = flock.await_zero("a")
    assert flock.model("a") in flock.router.models()
    assert [ask_engine(pod, "/is_sleeping")["is_sleeping"] for pod in sleepers] == (
        [True] if flock.sleeps else []
    )
    second = flock.answer("a")
    assert second == first or not flock.sleeps
    eventually(lambda: {"Waking", "Idle"} <= flock.reasons("a"))
    assert flock.router.metric("drover_scaling_changes_total", reason="wake") >= 2


def test_a_request_does_not_wait_for_the_kubelets_probe(flock):
    flock.runtime(readinessProbe={**PROBE, "initialDelaySeconds": 3600})
    flock.add("a", args=["--startup-time", "300ms"])
    flock.answer("a")
    assert not any(is_ready(pod["status"]) for pod in flock.engines("a"))


def test_the_picker_holds_a_request_too_and_keeps_the_sleep_routes_to_itself(flock):
    flock.add("a")
    picker = picker_of(flock, "a")
    assert picker.pick(b"", path="/sleep").status == 403
    destination = picker.pick(chat(model="a")).destination
    assert [pod["status"]["podIP"] for pod in flock.engines("a")] == [destination.split(":")[0]]
    for path in ("/sleep", "/%73leep?level=2", "/v1/../collective_rpc") if flock.sleeps else ():
        assert picker.pick(b"", path=path).status == 403


def test_a_wait_ends_at_its_deadline_with_the_cause_in_the_status(flock):
    flock.add("a", gpus=64, wake_timeout="1s", flavor_deadline="1s")
    answer = flock.request("a")
    assert answer.refusal == (503, "no_endpoints")
    assert "did not wake in time" in answer.json["error"]["message"]
    assert picker_of(flock, "a").pick(chat(model="a")).status == 503
    flock.await_trouble("a", "NoCapacity", "nvidia.com/gpu")


def test_an_engine_that_cannot_start_is_named_in_the_status(flock):
    flock.add("a", args=["--no-such-flag"], wake_timeout="1s")
    assert flock.request("a").status == 503
    eventually(lambda: "exit" in flock.condition("a", "Progressing")["message"])
    flock.edit("a", backendRuntimeConfig={"args": None})
    flock.annotate("a", {"drover.dev/wake-timeout": "1m"})
    flock.ask("a")


def test_only_so_many_requests_are_held(bare_cluster, flock, who):
    flock.add("a", gpus=64, wake_timeout="5s")
    flags = ("--flow-control", "--max-queued", "3")
    with elastic_router(bare_cluster, *flags, components="gateway", **who) as small:
        flock.await_listed("a", small)
        answers = [flock.soon(flock.request, "a", small) for _ in range(5)]
        messages = [each.result().json["error"]["message"] for each in answers]
    assert sum("too many requests waiting" in each for each in messages) == 2


def test_it_grows_with_its_queue_to_its_maximum_and_shrinks_with_no_loss(flock):
    flock.add("a", most=3, args=SLOW, requests_per_replica="2", idle_timeout="2s")
    with Traffic(flock.router, flock.model("a"), clients=1) as steady:
        with Traffic(flock.router, flock.model("a"), clients=10):
            eventually(lambda: sum(is_ready(pod["status"]) for pod in flock.engines("a")) == 3)
            assert flock.replicas("a") == 3
        eventually(lambda: flock.replicas("a") == 1)
        steady.wait_for_more(3)
    flock.await_zero("a")


def test_scaling_to_zero_by_hand_is_no_pause_and_cuts_no_answer(flock):
    flock.add("a", args=SLOW)
    with Traffic(flock.router, flock.model("a")) as traffic:
        for _ in range(3):
            traffic.wait_for_more()
            flock.edit("a", replicas=0)
            eventually(lambda: flock.replicas("a") == 1)
        traffic.wait_for_more()


def test_beside_an_autoscaler_only_the_first_step_is_ours(flock):
    target = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}
    trigger = {"scaleTrigger": {"hpa": {"metrics": [{"type": "Resource", "resource": target}]}}}
    flock.add("a", most=3, elastic=trigger, requests_per_replica="1", idle_timeout="1s")
    flock.add("clock", idle_timeout="2s")
    assert flock.await_object("hpa", "a")["spec"]["minReplicas"] == 1
    with Traffic(flock.router, flock.model("a"), clients=6) as traffic:
        traffic.wait_for_more(30)
        assert flock.replicas("a") == 1
        flock.edit("a", replicas=2)
    flock.answer("clock")
    flock.await_zero("clock")
    assert flock.replicas("a") == 2
    flock.edit("a", replicas=1)
    flock.await_zero("a")


def test_any_router_replica_wakes_it_and_keeps_it_awake(bare_cluster, flock, who):
    flock.add("a", args=SLOW, idle_timeout="1s")
    flock.add("clock", idle_timeout="2s")
    with elastic_router(bare_cluster, components="gateway", **who) as other:
        flock.await_listed("a", other)
        with Traffic(other, flock.model("a"), clients=1, max_tokens=3) as traffic:
            traffic.wait_for_more(2)
            pods = flock.uids("a")
            flock.answer("clock")
            flock.await_zero("clock")
            assert flock.uids("a") == pods
        flock.await_zero("a")


def test_an_adapters_request_wakes_its_base_model(flock):
    flock.runtime(name="vllm")
    lora = {"lora": "true", "config": {"backendName": "vllm"}}
    flock.add("a", idle_timeout="2s", **lora)
    spec = {"baseModel": "a", "artifactURL": "/usr/share"}
    adapter = {"apiVersion": "model.aibrix.ai/v1alpha1", "kind": "ModelAdapter", "spec": spec}
    flock.of("modeladapters").create({**adapter, "metadata": {"name": "tuned"}})
    flock.await_listed("tuned")
    for _ in range(2):
        answer = flock.request("tuned")
        assert answer.status == 200 and b"/usr/share" in answer.body, answer
        flock.await_zero("a")
    flock.of("modeladapters").delete("tuned")


def test_a_paused_playground_stays_paused(flock):
    flock.add("a")
    flock.edit("a", elasticConfig=None)
    eventually(lambda: flock.model("a") not in flock.router.models())
    assert flock.request("a").status in (404, 503)
    assert flock.replicas("a") == 0


def test_an_update_loses_no_request_and_leaves_no_outdated_sleeper(flock):
    flock.add("a", args=SLOW)
    with Traffic(flock.router, flock.model("a")) as traffic:
        traffic.wait_for_more()
        [before] = map(name_of, flock.engines("a"))
        flock.annotate("a", {"drover.dev/restarted-at": "now"})
        eventually(lambda: not flock.of("pods").find(before))
        traffic.wait_for_more()
    [after] = flock.engines("a")
    assert "drover.dev/serves" in labels(after)


def test_a_mistake_in_an_edit_does_not_keep_it_asleep(flock):
    flock.add("a")
    flock.edit("a", backendRuntimeConfig={"backendName": "missing"})
    flock.await_trouble("a", "RuntimeNotFound")
    flock.answer("a")


def test_it_rests_and_wakes_as_it_was_while_its_model_is_missing(flock):
    flock.add("a", idle_timeout="1s")
    flock.of("om").delete("a")
    flock.await_trouble("a", "ModelNotFound", kind="isvc")
    flock.answer("a")
    flock.await_zero("a")


def test_an_engine_that_lists_another_name_is_named_as_the_cause(flock):
    flock.add("a", args=["--served-model-name", "other"])
    answer = flock.request("a")
    # A pod that is Ready gets the request before it has listed anything, and refuses it itself.
    assert answer.status == 404 or "lists another name" in answer.json["error"]["message"]
    flock.await_listed("other")
    flock.answer("other")
