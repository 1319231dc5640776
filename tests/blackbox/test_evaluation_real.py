"""LMEvalJobs that run the real lm_eval, against simulated models."""

import json

import pytest
from harness.adapters import ON_DEMAND, peft_folder
from harness.evaluation import Lab, evaluator, score_of
from harness.models import flavor, open_model, playground, sim_runtime
from harness.models_team import denials, named

from bench.evaluation.adder import Adder, expected_score, sums

# The simulator always says the same, which is right for three of these four.
SAYING = "This text is simulated, not real."
ROWS = [{"prompt": f"Say {n}", "answer": SAYING if n else "no"} for n in range(4)]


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
    lab.declare(sim_runtime("vllm"), open_model("base", flavor("any")))
    lora = {"drover.dev/lora": "true"}
    lab.create(playground("base", "base", annotations=lora, config={"backendName": "vllm"}))
    lab.await_serving("base")
    adapter(lab, peft_folder(tmp_path / "sql"))
    lab.defer(lab.of("modeladapters").delete)
    lab.await_listed("sql")
    assert lab.replicas("sleepy") == 0
    assert not lab.of("modeladapters").get("sql").get("status", {}).get("instances")

    lab.dataset("sums", "".join(json.dumps(row) + "\n" for row in ROWS))
    length = [{"name": "max_gen_toks", "value": "8"}]
    lab.real("wake", "sleepy", genArgs=length)
    lab.real("load", "sql", genArgs=length)
    assert score_of(lab.await_end("wake")) == score_of(lab.await_end("load")) == 0.75
    assert lab.replicas("sleepy") == 1
    assert lab.of("modeladapters").get("sql")["status"]["instances"]

    before = lab.pod("load")
    lab.of("modeladapters").patch("sql", spec={"artifactURL": peft_folder(tmp_path / "other")})
    lab.jobs.patch("load", spec={"limit": "2"})
    assert cache_key(lab.await_new_pod("load", before)) != cache_key(before)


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
