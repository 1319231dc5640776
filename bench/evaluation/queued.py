"""How quickly a queued evaluation takes and frees its quota, and what a preemption costs it.

The controller, the driver, lm_eval and the API server are real. Kueue's side and the model are
simulated. Times are between two changes as a watch of the API server delivers them. The jobs whose
times are taken end early, as their model's server refuses them.
"""

import argparse
import contextlib
import json
import statistics
import time
from collections.abc import Callable

from bench.actuation.stand import Stand
from bench.adapters.api import Change, Object, Watch
from bench.adapters.objects import PODS
from bench.capacity.objects import manifest
from bench.evaluation import queueing
from bench.evaluation.adder import Adder, expected_score, sums
from bench.suite import BenchError, Figures, Report, Suite, between
from bench.targets import Layout, Target, run_rounds, summarize

VERSION = "trustyai.opendatahub.io/v1alpha1"
JOBS = f"/apis/{VERSION}/namespaces/default/lmevaljobs"
WORKLOADS = f"/apis/{queueing.GROUP}/v1beta2/namespaces/default/workloads"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
DOCUMENTS = 200
IN_FLIGHT = 8
PAUSE_SECONDS = 0.5  # A job waits in its queue at least this long.
YOUNG_CRD_SECONDS = 6  # The API server delays creates until then.

LAYOUTS = {
    "quota": Layout(
        "Taking and freeing quota",
        {
            "start_ms": "Admission to pod created, p50 ms",
            "slowest_start_ms": "slowest",
            "end_ms": "Pod ended to quota released, p50 ms",
            "slowest_end_ms": "slowest",
        },
    ),
    "preemption": Layout(
        f"A preemption at 50% of {DOCUMENTS} requests, with {IN_FLIGHT} in flight",
        {"repeated": "Requests repeated", "release_ms": "Evicted pod ended to quota released, ms"},
    ),
}
TARGETS = [
    Target("Admission to pod created, ms", "quota", "start_ms", 100),
    Target("Pod ended to quota released, ms", "quota", "end_ms", 100),
    Target("Requests repeated after a preemption", "preemption", "repeated", IN_FLIGHT),
]


def _has(change: Change, kind: str, status: str) -> bool:
    conditions = change.object.get("status", {}).get("conditions", [])
    return any((each["type"], each["status"]) == (kind, status) for each in conditions)


class Queue:
    """A cluster in which the benchmark admits and evicts."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.stand = Stand(stack)
        self.api = self.stand.api
        for crd in queueing.crds():
            self.api.create(CRDS, crd)
        time.sleep(YOUNG_CRD_SECONDS)
        data = manifest("v1", "ConfigMap", "sums", data={"sums.jsonl": sums(DOCUMENTS)})
        self.api.create("/api/v1/namespaces/default/configmaps", data)
        self.pods, self.workloads, self.jobs = (
            stack.enter_context(Watch(self.api, path)) for path in (PODS, WORKLOADS, JOBS)
        )

    def submit(self, name: str, model: str, **args: object) -> None:
        spec = {
            "model": "local-completions",
            "modelArgs": [
                {"name": k, "value": str(v)} for k, v in {"model": model, **args}.items()
            ],
            "taskList": {"taskNames": ["sums"]},
        }
        job = manifest(VERSION, "LMEvalJob", name, spec=spec)
        job["metadata"]["labels"] = {queueing.QUEUE: "bench"}
        job["metadata"]["annotations"] = {"drover.dev/datasets": "sums"}
        self.api.create(JOBS, job)
        self.workload(name, "PodsReady", "False")

    def workload(self, job: str, kind: str, status: str, since: float = 0) -> Change:
        def holds(change: Change) -> bool:
            return change.name.startswith(f"lmevaljob-{job}-") and _has(change, kind, status)

        return self.workloads.first(f"{kind}={status} for {job}", holds, since)

    def decide(self, job: str, decision: Callable[[Object], Object]) -> float:
        time.sleep(PAUSE_SECONDS)
        path = f"{WORKLOADS}/{self.workload(job, 'PodsReady', 'False').name}"
        patch, sent = decision(self.api.find(path) or {}), time.monotonic()
        self.api.patch(f"{path}/status", patch)
        return sent

    def pod_ended(self, job: str) -> float:
        ends = ("Succeeded", "Failed")
        return self.pods.first(f"{job} to end", lambda c: c.name == job and c.phase in ends).at


def time_one_job(queue: Queue, name: str) -> tuple[float, float]:
    queue.submit(name, "adder", base_url=f"http://{queue.stand.gateway}/refused")
    queue.decide(name, queueing.admission)
    admitted = queue.workload(name, "Admitted", "True").at
    created = queue.pods.first(f"the pod {name}", lambda change: change.name == name).at
    return created - admitted, queue.workload(name, "Finished", "True").at - queue.pod_ended(name)


def measure_quota(queue: Queue, jobs: int) -> Figures:
    starts, ends = zip(*(time_one_job(queue, f"job{n}") for n in range(jobs)), strict=True)
    return {
        "start_ms": statistics.median(starts) * 1e3,
        "slowest_start_ms": max(starts) * 1e3,
        "end_ms": statistics.median(ends) * 1e3,
        "slowest_end_ms": max(ends) * 1e3,
    }


def measure_preemption(queue: Queue, adder: Adder) -> Figures:
    args = {"base_url": adder.url, "num_concurrent": IN_FLIGHT, "tokenizer_backend": "none"}
    queue.submit("job", "adder", **args)
    queue.decide("job", queueing.admission)
    queue.stand.cluster.wait_until(lambda: len(adder.asked) == DOCUMENTS // 2 + IN_FLIGHT)
    evicted = queue.decide("job", queueing.eviction)
    released = queue.workload("job", "QuotaReserved", "False", evicted).at
    ended = queue.pod_ended("job")
    adder.go_on()
    queue.decide("job", queueing.admission)
    status = queue.jobs.first("the job's end", lambda c: _has(c, "Complete", "True")).object[
        "status"
    ]
    scores = json.loads(status.get("results", "{}")).get("results", {}).get("sums", {})
    if expected_score(DOCUMENTS) not in scores.values():
        raise BenchError(f"the resumed job did not reach the score: {status}")
    return {"repeated": adder.repeats, "release_ms": (released - ended) * 1e3}


def measure(workload: str, jobs: int) -> Figures:
    with contextlib.ExitStack() as stack:
        queue = Queue(stack)
        if workload == "quota":
            return measure_quota(queue, jobs)
        return measure_preemption(queue, stack.enter_context(Adder(DOCUMENTS // 2)))


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=between(int, 1, 100), default=3)
    parser.add_argument("--jobs", type=between(int, 1, 1000), default=10, help="timed in a round")


def run(options: argparse.Namespace) -> Report:
    results = run_rounds(
        options.rounds, [*LAYOUTS], ["drover"], lambda w, _: measure(w, options.jobs)
    )
    settings = {"rounds": options.rounds, "jobs": options.jobs, "Kueue": "simulated"}
    return summarize(results, LAYOUTS, TARGETS, {}, settings)


SUITE = Suite("evaluation", __doc__, add_options, run)
