"""Several models that scale to zero, on too few GPUs."""

import dataclasses
import json

import pytest
import yaml
from harness.cluster import Cluster
from harness.elastic import Flock, ask_engine, elastic_router, labels
from harness.gateway import Client, chat
from harness.llama import Speaker
from harness.models import open_model, playground
from harness.models_team import denials, name_of, new_home
from harness.programs import ROOT
from harness.traffic import Traffic
from harness.waiting import eventually

from tools.models.tiny import SHAPE, write_tiny_model

SLOW = ("--decode-time", "20ms")


@pytest.fixture(scope="module")
def who(bare_cluster):
    return new_home(bare_cluster)


@pytest.fixture(scope="module")
def router(bare_cluster, who):
    with elastic_router(bare_cluster, **who) as started:
        yield started
        assert not denials(started)


@pytest.fixture(params=[False, True], ids=["stops", "sleeps"])
def flock(request, bare_cluster, router):
    with Flock(bare_cluster, router, request.param) as made:
        yield made


@pytest.fixture
def sleepers(bare_cluster, router):
    with Flock(bare_cluster, router, sleeps=True) as made:
        yield made


def test_the_least_recently_used_idle_model_yields(flock):
    flock.node(1), flock.node(2)
    flock.add("a", "b", "c", "d")
    for name in "abcad":
        flock.answer(name)
    assert flock.awake() == {"a", "c", "d"}
    eventually(lambda: "Yielded" in flock.reasons("b"))


def test_a_model_of_two_gpus_gets_both_of_one_node(flock):
    flock.node(2)
    flock.add("a", "b")
    flock.add("wide", gpus=2)
    for name in ("a", "b", "wide", "a"):
        flock.answer(name)
    assert flock.awake() == {"a"}


def test_busy_models_take_turns_through_two_routers_and_lose_nothing(bare_cluster, flock, who):
    flock.node(1)
    flock.add("a", "b", "c", args=SLOW, turn="1s")
    with elastic_router(bare_cluster, components="gateway", **who) as other:
        flock.await_listed("c", other)
        doors = {"a": flock.router, "b": other, "c": other}
        with (
            Traffic(doors["a"], flock.model("a"), clients=3) as a,
            Traffic(doors["b"], flock.model("b"), clients=3) as b,
            Traffic(doors["c"], flock.model("c"), clients=3) as c,
        ):
            for traffic in (a, b, c) * 2:
                traffic.wait_for_more(3)
    for pod in (each for name in "abc" for each in flock.engines(name) if flock.sleeps):
        assert ask_engine(pod, "/sim/stats")["requests_while_asleep"] == 0


def test_an_idle_model_yields_its_namespaces_quota(flock):
    flock.node(4)
    quotas, hard = flock.of("resourcequotas"), {"requests.nvidia.com/gpu": "1"}
    quotas.create({"metadata": {"name": "gpus"}, "spec": {"hard": hard}})
    eventually(lambda: quotas.get("gpus").get("status"))
    flock.add("a", "b")
    for name in "ab":
        flock.answer(name)
    eventually(lambda: "Yielded" in flock.reasons("a"))


def test_a_sleeping_vllm_gets_its_switches_and_room_for_its_weights(sleepers):
    sleepers.forbid_pods()
    sleepers.add("a", config={"backendName": "vllm"})
    requester = sleepers.template("a")
    patch = json.loads(requester["metadata"]["annotations"]["dual-pods.llm-d.ai/server-patch"])
    [engine], [holder] = patch["spec"]["containers"], requester["spec"]["containers"]
    assert engine["args"][-1] == "--enable-sleep-mode"
    assert {"name": "VLLM_SERVER_DEV_MODE", "value": "1"} in engine["env"]
    assert engine["resources"] == {
        "limits": {"cpu": "4"},
        "requests": {"cpu": "10m", "memory": "8Gi"},
    }
    assert holder["resources"]["requests"] == {"cpu": "4", "memory": "16Mi", "nvidia.com/gpu": "1"}


def test_a_model_that_does_not_scale_to_zero_never_yields(flock):
    flock.node(1)
    flock.add("a", wake_timeout="2s")
    flock.declare(open_model("fixed", {"name": "gpu", "limits": {"nvidia.com/gpu": 1}}))
    flock.create(playground("fixed", "fixed"))
    flock.await_serving("fixed")
    pods = flock.uids("fixed")
    assert flock.request("a").status == 503
    assert flock.uids("fixed") == pods


def test_a_requester_is_steered_to_its_sleeper(sleepers):
    for _ in range(5):
        sleepers.node(1)
    sleepers.add("a")
    engines = set()
    for _ in range(5):
        engines.add(sleepers.answer("a"))
        sleepers.rest("a")
    assert len(engines) == 1


@pytest.mark.parametrize("wishes", [{"gpus": 0}, {"sleep_level": "2"}], ids=["cpu", "level 2"])
def test_a_sleeper_answers_as_before(sleepers, wishes):
    sleepers.node(1)
    sleepers.add("a", **wishes)
    first = sleepers.answer("a")
    [sleeper] = sleepers.rest("a")
    assert "drover.dev/serves" not in labels(sleeper)
    assert sleepers.answer("a") == first


def test_a_sleeper_is_removed_after_its_timeout(sleepers):
    sleepers.add("a", gpus=0, idle_timeout="1s", sleep_timeout="1s")
    sleepers.answer("a")
    eventually(lambda: not sleepers.pods("a"))
    sleepers.answer("a")


def test_braces_and_dollars_reach_a_sleeping_engine_as_they_are(sleepers):
    text = '{{ .NodeName }}{{{"a": "$$(HOME)"}}}'
    sleepers.add("a", gpus=0, config={"envs": [{"name": "TEMPLATE", "value": text}]})
    sleepers.answer("a")
    [engine] = sleepers.engines("a")
    assert {"name": "TEMPLATE", "value": text} in engine["spec"]["containers"][0]["env"]


@pytest.mark.parametrize(
    ("wishes", "backend", "words"),
    [
        ({"sleep": "true"}, "sglang", "sglang cannot sleep"),
        ({"sleep": "deep"}, "vllm", "neither true nor false"),
        ({"sleep-level": "3"}, "vllm", "1 or 2"),
        ({"wake-timeout": "2h"}, "vllm", "at most 1h"),
        ({"idle-timeout": "soon"}, "vllm", "such as 5m"),
        ({"requests-per-replica": "0"}, "vllm", "above 0"),
    ],
)
def test_a_bad_wish_is_named(sleepers, wishes, backend, words):
    annotations = {f"drover.dev/{key}": text for key, text in wishes.items()}
    sleepers.declare(open_model("a"))
    sleepers.create(playground("a", "a", annotations=annotations, config={"backendName": backend}))
    sleepers.await_trouble("a", "InvalidAnnotation", *annotations, words)


def test_the_example_shares_one_slot_between_three_real_models(tmp_path):
    objects = list(yaml.safe_load_all((ROOT / "examples/three-models-one-gpu.yaml").read_text()))
    models = [each for each in objects if each["kind"] == "OpenModel"]
    for layers, model in enumerate(models, 1):
        write_tiny_model(tmp_path / f"{layers}.gguf", dataclasses.replace(SHAPE, layers=layers))
        model["spec"]["source"] = {"uri": f"host://{tmp_path}/{layers}.gguf"}
    names = [name_of(each) for each in models]
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.apply(*objects)
        eventually(lambda: set(Client(cluster.gateway).models()) == set(names))
        gateway = Speaker(cluster.gateway)
        first = [gateway.say(name) for name in names]
        assert len(set(first)) == 3
        engines = {name_of(pod) for pod in cluster.list("pods", "-l", "drover.dev/engine")}
        for _ in range(3):
            assert [gateway.say(name) for name in names] == first
        assert {name_of(pod) for pod in cluster.list("pods", "-l", "drover.dev/engine")} == engines
        awake = cluster.list("pods", "-l", "drover.dev/serves")
        assert [labels(pod)["drover.dev/serves"] for pod in awake] == names[-1:]
        assert gateway.request(chat(model="unknown")).status == 404
