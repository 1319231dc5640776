"""LMEvalJobs that run the real lm_eval, against simulated models."""

import json

import pytest
from harness.adapters import ON_DEMAND, peft_folder
from harness.evaluation import Lab, evaluator, score_of
from harness.models import GPU, flavor, open_model, playground, preset, sim_runtime
from harness.models_team import denials, named

from bench.evaluation.adder import Adder, expected_score, sums

# The simulator always says the same, but an adapter puts its mark in place of the first word.
ROWS = [
    {"prompt": f"Say {n}", "answer": f"{word} text is simulated, not real."}
    for n, word in enumerate(["[sql]", "This", "This", "This"])
]


@pytest.fixture(scope="module")
def router(bare_cluster):
    with evaluator(bare_cluster) as running:
        yield running
        assert not denials(running)


@pytest.fixture
def lab(bare_cluster, router):
    with Lab(bare_cluster, router) as made:
        yield made


def adapter(lab, url):
    head = {"apiVersion": "model.aibrix.ai/v1alpha1", "kind": "ModelAdapter"}
    spec = {"baseModel": "base", "artifactURL": url}
    metadata = {"name": "sql", "annotations": ON_DEMAND}
    lab.of("modeladapters").create({**head, "metadata": metadata, "spec": spec})


def cache_key(pod):
    command = named(pod["spec"]["containers"])["main"]["command"]
    return next(word for word in command if word.startswith("--cache-key="))


def test_a_job_wakes_its_model_or_loads_its_adapter_through_the_gateway(lab, tmp_path):
    lab.add("sleepy", gpus=0)
    lab.declare(
        sim_runtime("vllm", preset("default", "--check-adapter-files")),
        open_model("base", flavor("any")),
    )
    lora = {"drover.dev/lora": "true"}
    lab.create(playground("base", "base", annotations=lora, config={"backendName": "vllm"}))
    lab.await_serving("base")
    adapter(lab, peft_folder(tmp_path / "sql", simulated_mark="sql"))
    lab.defer(lab.of("modeladapters").delete)
    lab.await_listed("sql")
    assert lab.replicas("sleepy") == 0
    assert not lab.of("modeladapters").get("sql").get("status", {}).get("instances")

    lab.dataset("sums", "".join(json.dumps(row) + "\n" for row in ROWS))
    length = [{"name": "max_gen_toks", "value": "8"}]
    lab.real("wake", "sleepy", genArgs=length)
    lab.real("load", "sql", genArgs=length)
    assert [score_of(lab.await_end(name)) for name in ("wake", "load")] == [0.75, 0.25]
    assert lab.replicas("sleepy") == 1
    assert lab.of("modeladapters").get("sql")["status"]["instances"]

    # A pod that waits for a node stands for one in mid-run.
    parked = {"container": {"resources": {"limits": {GPU: 1000}}}}
    lab.real("parked", "sql", pod=parked, annotations={"drover.dev/retries": "0"})
    pods = [lab.await_new_pod("parked")]
    for folder in ("other", "sql"):
        lab.await_status("parked", "Scheduled")
        url = peft_folder(tmp_path / folder)
        lab.of("modeladapters").patch("sql", spec={"artifactURL": url})
        pods.append(lab.await_new_pod("parked", pods[-1]))
    assert len({*map(cache_key, pods)}) == 3


def test_a_suspended_job_asks_again_only_for_what_was_in_flight(lab):
    lab.dataset("sums", sums(40))
    adder = lab.enter(Adder(allowance=20))
    lab.against("job", adder, concurrency=4)
    lab.against("unknown", adder, taskList={"taskNames": ["no-such-task"]})
    lab.await_asked("job", adder, 24)
    lab.jobs.patch("job", spec={"suspend": True})
    lab.await_gone("pods", "job")
    adder.go_on()
    lab.jobs.patch("job", spec={"suspend": False})
    assert score_of(lab.await_end("job")) == expected_score(40)
    assert (len(adder.asked), adder.repeats) == (40, 4)
    lab.await_end("unknown", "Failed", "no-such-task")


def test_a_job_does_not_start_while_old_and_new_replicas_could_both_answer(lab):
    lab.declare(sim_runtime(), open_model("base", flavor("any")))
    lab.create(playground("base", "base"))
    lab.await_serving("base")
    lab.edit("base", backendRuntimeConfig={"args": ["--startup-time", "1h"]})
    lab.await_condition("base", "Outdated", True, kind="isvc")
    lab.dataset("sums", sums(2))
    lab.real("job", "base")
    lab.await_status("job", "New", "the replicas of base are being replaced")
    assert lab.pod("job") is None
