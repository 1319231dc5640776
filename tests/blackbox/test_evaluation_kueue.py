"""LMEvalJobs under the real Kueue. The models and the GPUs are simulated."""

import pytest
from harness import kueue as real
from harness.cluster import Cluster
from harness.evaluation import Lab, evaluator, score_of, uid_of
from harness.kueue import PRIORITY, QUEUED, RealKueue
from harness.models import GPU
from harness.models_team import denials, name_of
from harness.waiting import eventually

from bench.evaluation.adder import Adder, expected_score, sums

pytestmark = [pytest.mark.interop, pytest.mark.skipif(not real.AVAILABLE, reason=real.NEEDS)]
ONE_GPU = {"resources": {"limits": {GPU: 1}}}
TAINT = {"key": "reserved", "effect": "NoSchedule"}


@pytest.fixture(scope="module")
def kueue(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kueue") / "cluster"
    with Cluster(folder, "--components", "none") as cluster, RealKueue(cluster) as running:
        running.add("WorkloadPriorityClass", "low", value=1)
        running.add("WorkloadPriorityClass", "high", value=100)
        yield running


@pytest.fixture
def lab(kueue):
    """Its queue has one GPU, on a tainted node that has more. Another node has more still."""
    with evaluator(kueue.cluster) as router, Lab(kueue.cluster, router) as made:
        made.node(8)
        made.flavors_node = made.node(4, [TAINT], place=made.name)
        spec = {"nodeLabels": {"place": made.name}, "tolerations": [TAINT | {"operator": "Exists"}]}
        kueue.add("ResourceFlavor", made.name, spec=spec)
        kueue.queue(made, flavor=made.name)
        yield made
        assert not denials(router) and not router.logged("a write was refused")


def test_two_jobs_take_turns_under_a_quota_of_one_on_the_flavors_node(lab, kueue):
    lab.scripted("first", labels=QUEUED, container=ONE_GPU)
    lab.await_bar("first")
    lab.scripted("second", labels=QUEUED, container=ONE_GPU, suspend=True)
    lab.await_status("second", "Suspended", "insufficient unused quota")
    assert lab.pod("first")["spec"]["nodeName"] == lab.flavors_node and not lab.pod("second")
    kueue.workload(lab, "first", PodsReady=("True", "Started"))

    lab.finish("first", "fail")
    lab.await_bar("second")
    kueue.workload(lab, "first", Finished=("True", "Failed"))
    lab.jobs.patch("first", spec={"limit": "2"})
    lab.finish("first")
    eventually(lambda: "insufficient unused quota" in lab.status("first").get("message", ""))
    lab.jobs.delete("second")
    lab.await_end("first")
    kueue.workload(lab, "first", Finished=("True", "Succeeded"))


def test_a_preempted_job_resumes_and_reaches_the_same_scores(lab, kueue):
    lab.dataset("sums", sums(40))
    slow, quick = lab.enter(Adder(allowance=20)), lab.enter(Adder(allowance=0))
    lab.against("low", slow, labels=QUEUED | {PRIORITY: "low"}, pod={"container": ONE_GPU})
    lab.await_asked("low", slow, 24)
    lab.against("high", quick, labels=QUEUED | {PRIORITY: "high"}, pod={"container": ONE_GPU})
    lab.await_asked("high", quick, 4)
    kueue.workload(lab, "low", Requeued=("True", "Preempted"))
    assert lab.status("low")["state"] == "Suspended" and not lab.pod("low")

    slow.go_on()
    quick.go_on()
    assert score_of(lab.await_end("high")) == score_of(lab.await_end("low")) == expected_score(40)
    assert (slow.repeats, quick.repeats) == (4, 0)


def test_a_raised_priority_preempts(lab, kueue):
    lab.scripted("running", labels=QUEUED | {PRIORITY: "high"}, container=ONE_GPU)
    lab.await_bar("running")
    lab.scripted("waiting", labels=QUEUED, container=ONE_GPU)
    lab.await_status("waiting", "Suspended", "insufficient unused quota")
    lab.jobs.patch("running", metadata={"labels": {PRIORITY: "low"}})
    lab.jobs.patch("waiting", metadata={"labels": {PRIORITY: "high"}})
    lab.await_bar("waiting")
    assert lab.status("running")["state"] == "Suspended"


def test_a_deactivated_job_stays_suspended_until_it_is_reactivated(lab, kueue):
    lab.scripted("job", labels=QUEUED, container=ONE_GPU)
    lab.await_bar("job")
    workloads, name = kueue.of("workloads", lab), name_of(kueue.workload(lab, "job"))
    workloads.patch(name, spec={"active": False})
    kueue.workload(lab, "job", Requeued=("False", "Deactivated"))
    lab.await_status("job", "Suspended", "is deactivated")
    lab.finish("job")
    workloads.patch(name, spec={"active": True})
    lab.await_end("job")
    assert lab.starts("job") == 2


def test_a_job_past_its_time_limit_is_queued_anew_by_an_edit(lab, kueue):
    limited = QUEUED | {"kueue.x-k8s.io/max-exec-time-seconds": "3"}
    lab.scripted("job", labels=limited, container=ONE_GPU)
    first = kueue.workload(lab, "job", Requeued=("False", "Deactivated"))
    lab.await_status("job", "Suspended", "maximum execution time")
    lab.finish("job")
    lab.jobs.patch("job", metadata={"labels": dict.fromkeys(limited) | QUEUED}, spec={"limit": "2"})
    lab.await_end("job")
    assert uid_of(kueue.workload(lab, "job")) != uid_of(first)
