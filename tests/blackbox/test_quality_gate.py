"""QualityGates, with the real lm_eval and simulated models."""

import json
import threading

import pytest
from harness.adapters import api_of, peft_folder
from harness.evaluation import Lab, evaluator
from harness.gateway import chat
from harness.kube_api import Collection
from harness.models import flavor, open_model, playground, sim_runtime
from harness.models_team import denials, engine_of, name_of
from harness.waiting import eventually

# A simulated model always says this. An adapter's answer begins otherwise.
SAYING = "This text is simulated, not real."
ROWS = [{"prompt": f"Say {n}", "answer": SAYING if n else "no"} for n in range(4)]


@pytest.fixture(scope="module")
def router(bare_cluster):
    with evaluator(bare_cluster, "--lease-duration", "3s") as running:
        yield running
        assert not denials(running)


class Rollout(Lab):
    def __init__(self, cluster, router):
        super().__init__(cluster, router)
        api, here = api_of(cluster), f"namespaces/{self.name}"
        self.gates = Collection(api, f"/apis/drover.dev/v1alpha1/{here}/qualitygates")
        self.rewrites = Collection(api, f"/apis/llm-d.ai/v1alpha2/{here}/inferencemodelrewrites")
        self.answers = []

    def __exit__(self, *failure):
        for each in self.gates.list() if any(failure) else []:
            print(each.get("status"))
        self.gates.delete()
        super().__exit__(*failure)

    def add_gate(self, name="gate", **spec):
        usual = {"model": "chat", "tasks": ["sums"], "datasets": ["sums"], "maxDrop": 0.1}
        head = {"apiVersion": "drover.dev/v1alpha1", "kind": "QualityGate"}
        self.gates.create({**head, "metadata": {"name": name}, "spec": usual | spec})

    def await_gate(self, phase, saying="", name="gate"):
        def look():
            gate = self.gates.get(name)
            status = gate.get("status", {})
            if status.get("phase") == "Failed" and phase not in ("Failed", "Pending"):
                raise RuntimeError(status)
            assert status.get("observedGeneration") == gate["metadata"]["generation"], status
            assert status["phase"] == phase and saying in status["message"], status
            return status

        return eventually(look, 180, what=f"the gate to be {phase}")

    def keep_asking(self):
        stop = threading.Event()

        def ask():
            while not stop.wait(0.01):
                self.answers.append(self.router.request(chat(model=self.model("chat"))))

        self.soon(ask)
        self.defer(stop.set)

    def engines_now(self):
        """The addresses that answer the next 40 requests."""
        start = len(self.answers) + 1
        eventually(lambda: len(self.answers) >= start + 40)
        return {each.served_by.partition(":")[0] for each in self.answers[start : start + 40]}


@pytest.fixture
def lab(bare_cluster, router):
    with Rollout(bare_cluster, router) as made:
        yield made


def test_a_candidate_gets_traffic_only_while_its_scores_and_its_answers_hold(lab, tmp_path):
    lab.declare(sim_runtime("vllm"), open_model("chat", flavor("any")))
    lora = {"drover.dev/lora": "true"}
    lab.create(playground("chat", "chat", annotations=lora, config={"backendName": "vllm"}))
    lab.add("v2", gpus=0)
    lab.await_serving("chat")
    old = lab.ask("chat")
    head = {"apiVersion": "model.aibrix.ai/v1alpha1", "kind": "ModelAdapter"}
    spec = {"baseModel": "chat", "artifactURL": peft_folder(tmp_path / "worse")}
    lab.of("modeladapters").create({**head, "metadata": {"name": "worse"}, "spec": spec})
    lab.defer(lab.of("modeladapters").delete)
    lab.await_listed("worse")
    lab.dataset("sums", "".join(json.dumps(row) + "\n" for row in ROWS))
    lab.keep_asking()

    length = {"genArgs": [{"name": "max_gen_toks", "value": "8"}]}
    rollout = {"steps": [50], "stepDuration": "1s", "minRequests": 5}
    lab.add_gate(candidate="worse", evaluation=length, rollout=rollout)
    [score] = lab.await_gate("Rejected", "beyond the allowed drop")["scores"]
    assert score["baseline"] == {"value": 0.75, "standardError": 0.25}
    assert score["candidate"] == {"value": 0, "standardError": 0}
    assert not lab.rewrites.list()

    lab.gates.patch("gate", spec={"candidate": "v2"})
    status = lab.await_gate("Shifting", "stays there")
    jobs = {status["baselineJob"], status["candidateJob"]}
    eventually(lambda: set(map(name_of, lab.jobs.list())) == jobs, what="the first jobs to go")
    [engine] = lab.engines("v2")
    new = engine["status"]["podIP"]
    eventually(lambda: lab.engines_now() == {old, new})
    assert all(each.status == 200 for each in lab.answers)

    engine_of(engine).request({"status": 400}, path="/sim/faults")
    assert lab.await_gate("RolledBack", "at 50% of the traffic")["weight"] == 0
    eventually(lambda: lab.engines_now() == {old})
    assert not lab.rewrites.list()

    engine_of(engine).request({}, path="/sim/faults")
    mended = len(lab.answers)
    lab.gates.patch("gate", spec={"rollout": {"steps": [50, 100]}})
    lab.kubectl("wait", "qualitygate/gate", "--for=condition=Promoted", "--timeout=100s")
    assert set(map(name_of, lab.jobs.list())) == jobs
    assert lab.engines_now() == {new}
    assert all(each.status == 200 for each in lab.answers[mended:])
    assert lab.answers[-1].json["model"] == lab.model("chat")
    reasons = {each["reason"] for each in lab.of("events").list()}
    assert {"ScoreDropped", "Shifting", "RolledBack", "Promoted"} <= reasons

    lab.of("modeladapters").delete()
    lab.of("pl").delete("chat")
    eventually(lambda: lab.rewrites.get("gate")["spec"]["poolRef"]["name"] == "v2")
    eventually(lambda: lab.engines_now() == {new})


def test_a_gate_says_what_is_in_its_way(lab):
    lab.add_gate(candidate="v2")
    lab.await_gate("Pending", "set spec.pool")
    lab.add_gate("later", candidate="v3")
    lab.await_gate("Pending", "guards chat already", name="later")
    assert not lab.jobs.list()
    lab.add("chat", gpus=0)
    lab.gates.patch("gate", spec={"evaluation": {"genArgs": [{"name": "empty"}]}})
    lab.await_gate("Failed", "to try again")

    rules = [{"matches": [{"model": {"value": "v2"}}], "targets": [{"modelRewrite": "chat"}]}]
    head = {"apiVersion": "llm-d.ai/v1alpha2", "kind": "InferenceModelRewrite"}
    spec = {"poolRef": {"name": "chat"}, "rules": rules}
    lab.rewrites.create({**head, "metadata": {"name": "theirs"}, "spec": spec})
    lab.await_gate("Pending", "sends requests for v2 elsewhere")
    eventually(lambda: not lab.jobs.list(), what="the jobs, which would score another model, to go")


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"candidate": "chat"}, "must differ from the model"),
        ({"candidate": "other::chat"}, "spec.candidate"),
        ({"candidate": "v2", "rollout": {"steps": [50, 10]}}, "the steps must rise"),
        ({"candidate": "v2", "rollout": {"steps": [101]}}, "less than or equal to 100"),
        ({"candidate": "v2", "rollout": {"stepDuration": "soon"}}, "stepDuration"),
        ({"candidate": "v2", "evaluation": {"modelArgs": [{"name": "base_url"}]}}, "the gate sets"),
    ],
)
def test_a_mistake_is_refused_when_it_is_written(lab, spec, complaint):
    with pytest.raises(Exception, match=complaint):
        lab.add_gate(**spec)
