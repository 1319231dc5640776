"""LMEvalJobs, and the `drover run` that looks after them.

with evaluator(cluster) as router, Lab(cluster, router) as lab:
    lab.dataset("sums", sums(8))
    lab.real("job", "qwen")         # The real lm_eval, against a model that Drover serves.
    lab.scripted("other")           # A stand-in, which runs until `lab.finish("other")`.
    lab.await_end("job")
"""

import json
import os
import tempfile
from pathlib import Path

import harness.lm_eval  # noqa: F401  (Puts it on the PATH that pods get.)
from harness.adapters import api_of
from harness.elastic import Flock
from harness.kube_api import Collection
from harness.models_team import controller, name_of
from harness.pods import condition
from harness.waiting import eventually

VERSION = "trustyai.opendatahub.io/v1alpha1"
FINALIZER = "trustyai.opendatahub.io/lmes-finalizer"
HOME = "drover-system"
COMPONENTS = "gateway,picker,adapters,models,evaluation"

# It shows a bar, and then waits for a file that tells it how to end.
STAND_IN = r"""#!/bin/sh
for word; do case $word in --output_path=*) out=${word#*=} ;; esac; done
echo started >>"$SCRIPT.starts"
bar() { printf 'Requesting API:  %s%%|#| %s/10 [00:01<00:01,  5.00it/s]\n' "$1"0 "$1" >&2; }
bar 5
while [ ! -e "$SCRIPT" ]; do
  [ -e "$SCRIPT.further" ] && [ -z "$further" ] && further=1 && bar 7
  sleep 0.1
done
read -r score <"$SCRIPT"
[ "$score" = fail ] && echo "ValueError: the stand-in was told to fail" >&2 && exit 1
mkdir -p "$out/model"
printf '{"results": {"sums": {"exact_match,none": %s}}, "lm_eval_version": "stand-in"}' "$score" \
  >"$out/model/results_$$.json"
"""


def evaluator(cluster, *flags, components=COMPONENTS, **who):
    """`drover run`, to be entered, with the rights that the chart gives it. Jobs may run code,
    which is how the stand-in gets on their PATH."""
    usual = {"home": HOME}
    return controller(
        cluster, "--evaluation-allow-code", *flags, components=components, **who or usual
    )


def arguments(**pairs):
    return [{"name": name, "value": str(value)} for name, value in pairs.items()]


def job(name, labels=None, annotations=None, **spec):
    usual = {"model": "local-completions", "taskList": {"taskNames": ["sums"]}}
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": VERSION, "kind": "LMEvalJob", "metadata": metadata, "spec": usual | spec}


def score_of(status, task="sums"):
    scores = json.loads(status["results"])["results"][task]
    return next(value for key, value in scores.items() if key.startswith("exact_match,"))


def uid_of(stored):
    return stored["metadata"]["uid"]


class Lab(Flock):
    """A namespace for jobs, and for Playgrounds at zero that they may ask."""

    def __init__(self, cluster, router):
        super().__init__(cluster, router, sleeps=False)
        self.jobs = Collection(
            api_of(cluster), f"/apis/{VERSION}/namespaces/{self.name}/lmevaljobs"
        )
        self.folder = Path(self.enter(tempfile.TemporaryDirectory()))
        (self.folder / "lm_eval").write_text(STAND_IN)
        (self.folder / "lm_eval").chmod(0o755)

    def __exit__(self, *failure):
        for each in self.jobs.list():
            if any(failure):
                print(name_of(each), each.get("status"))
        self.jobs.delete()
        api_of(self.cluster).call("DELETE", f"{self.of('pods').path}?gracePeriodSeconds=0")
        for each in self.jobs.list():
            self.jobs.patch(name_of(each), missing_ok=True, metadata={"finalizers": None})
        super().__exit__(*failure)

    def dataset(self, name, lines):
        self.of("configmaps").create({"metadata": {"name": name}, "data": {f"{name}.jsonl": lines}})

    def real(self, name, model, args=(), annotations=(), **fields):
        """It runs the dataset `sums`."""
        annotations = {"drover.dev/datasets": "sums", **dict(annotations)}
        given = arguments(model=model, **dict(args))
        return self.jobs.create(job(name, annotations=annotations, modelArgs=given, **fields))

    def against(self, name, server, concurrency=4, **fields):
        """The real lm_eval, against a server with a `url`."""
        args = {"base_url": server.url, "num_concurrent": concurrency, "tokenizer_backend": "none"}
        return self.real(name, "adder", args, **fields)

    def script(self, name, pod=(), container=(), **fields):
        """The manifest of a job that runs the stand-in."""
        env = arguments(PATH=f"{self.folder}:{os.defpath}", SCRIPT=self.folder / f"job-{name}"[:99])
        pod = {"container": {"env": env, **dict(container)}, **dict(pod)}
        usual = {"model": "hf", "modelArgs": arguments(pretrained="none"), "pod": pod}
        return job(name, allowCodeExecution=True, **usual | fields)

    def scripted(self, name, **fields):
        return self.jobs.create(self.script(name, **fields))

    def finish(self, name, score=0.5):
        """Ends the stand-in, now and in later pods. The score "fail" makes it fail."""
        (self.folder / "order").write_text(f"{score}\n")
        (self.folder / "order").rename(self.folder / f"job-{name}"[:99])

    def advance(self, name):
        """Moves the stand-in's bar from 5/10 to 7/10."""
        (self.folder / f"job-{name}.further").touch()

    def starts(self, name):
        """How often the stand-in has started."""
        file = self.folder / f"job-{name}.starts"
        return len(file.read_text().split()) if file.exists() else 0

    def status(self, name):
        return self.jobs.get(name).get("status", {})

    def await_status(self, name, state, *saying, holds=bool, timeout=120):
        def look():
            status = self.status(name)
            if status.get("state") == "Complete" != state and "rerun" not in name:
                raise RuntimeError(f"{name} has ended: {status}")
            assert status.get("state") == state and holds(status), status
            assert all(words in status.get("message", "") for words in saying), status
            return status

        return eventually(look, timeout, what=f"the job {name} to be {state}")

    def await_asked(self, name, adder, prompts):
        def look():
            if (status := self.status(name)).get("state") == "Complete":
                raise RuntimeError(f"{name} has ended: {status}")
            return len(adder.asked) == prompts

        eventually(look, 180, what=f"{prompts} prompts of {name}")

    def await_bar(self, name, count="5/10"):
        def shows(status):
            return [bar["count"] for bar in status.get("progressBars", [])][-1:] == [count]

        return self.await_status(name, "Running", holds=shows)

    def await_end(self, name, reason="Succeeded", *saying):
        status = self.await_status(name, "Complete", timeout=180)
        assert status["reason"] == reason and status["completeTime"], status
        assert all(words in status["message"] for words in saying), status
        return status

    def job_condition(self, name, type):
        found = condition(self.status(name), type)
        return found.get("status"), found.get("reason")

    def pod(self, name):
        return self.of("pods").find(name)

    def await_new_pod(self, name, old=None):
        def look():
            pod = self.pod(name)
            return pod and (old is None or uid_of(pod) != uid_of(old)) and pod

        return eventually(look, what=f"a new pod for {name}")

    def events(self, name):
        """Their messages, by reason."""
        selector = f"involvedObject.kind=LMEvalJob,involvedObject.name={name}"
        return {e["reason"]: e["message"] for e in self.of("events").list(fieldSelector=selector)}

    def await_events(self, name, *reasons):
        eventually(lambda: {*reasons} <= {*self.events(name)}, what=f"the Events {reasons}")
        return self.events(name)

    def settle(self):
        """Returns once the controller has ended a job that came after all others."""
        name = f"marker-{len(self.jobs.list())}"
        self.scripted(name, annotations={"drover.dev/cancel": "true"})
        self.await_end(name, "Cancelled")
