"""Queued LMEvalJobs. Kueue is simulated by the tests, and lm_eval by a scripted stand-in."""

import pytest
from harness.evaluation import Lab, evaluator, uid_of
from harness.kueue import PRIORITY, QUEUED, SimulatedKueue, state_of
from harness.models_team import denials, name_of, owner_of
from harness.pods import shell
from harness.waiting import eventually

from bench.evaluation.queueing import QUEUE, with_conditions

WAITS = ("False", "WaitForStart")


def drover(cluster):
    return evaluator(cluster, components="gateway,evaluation")


@pytest.fixture(scope="class")
def kueue(bare_cluster):
    with SimulatedKueue(bare_cluster) as made:
        yield made


@pytest.fixture
def lab(bare_cluster, kueue):
    with drover(bare_cluster) as router, Lab(bare_cluster, router) as made:
        yield made
        assert not denials(router)


def finished(kueue, lab, name, reason):
    def is_let_go(workload):
        return not workload["metadata"].get("finalizers")

    return kueue.workload(lab, name, is_let_go, Finished=("True", reason))


def test_kueue_is_noticed_when_it_is_installed_in_its_older_version(bare_cluster):
    with drover(bare_cluster) as router, Lab(bare_cluster, router) as lab:
        lab.scripted("job", labels=QUEUED | {PRIORITY: "high"})
        lab.await_status("job", "Suspended", "Kueue is not installed")
        with SimulatedKueue(bare_cluster, "v1beta1") as kueue:
            lab.await_status("job", "Suspended", "no WorkloadPriorityClass high")
            kueue.add("WorkloadPriorityClass", "high", value=7)
            spec = kueue.workload(lab, "job")["spec"]
            assert (spec["priority"], spec["priorityClassName"]) == (7, "high")
            assert spec["priorityClassSource"] == "kueue.x-k8s.io/workloadpriorityclass"
            kueue.admit(lab, "job")
            lab.await_bar("job")
            kueue.evict(lab, "job")
            status = kueue.workload(lab, "job", QuotaReserved=("False", "Pending"))["status"]
            assert "accumulatedPastExexcutionTimeSeconds" in status
        lab.await_status("job", "Suspended", "Kueue is not installed")


class TestWithKueue:
    def test_a_job_waits_is_placed_is_evicted_and_reports_its_outcome(self, lab, kueue):
        taint = {"key": "gpu", "effect": "NoSchedule"}
        node = lab.node(1, [taint], kind="a10")
        toleration = {"key": "gpu", "operator": "Exists"}
        flavor = {"nodeLabels": {"kind": "a10"}, "tolerations": [toleration]}
        kueue.add("ResourceFlavor", "a10", spec=flavor)
        hold = lab.folder / "hold"
        hold.touch()
        lingering = shell(
            f"trap 'while [ -e {hold} ]; do sleep 0.1; done; exit' TERM; sleep 600 & wait",
            name="slow",
        )
        lab.scripted("job", labels=QUEUED, pod={"sideCars": [lingering]})
        workload = kueue.workload(lab, "job", PodsReady=WAITS)
        assert owner_of(workload) == ("LMEvalJob", "job")
        assert (workload["spec"]["queueName"], workload["spec"]["priority"]) == ("evals", 0)
        pending = ("QuotaReserved", False, "Pending", "there is no GPU")
        kueue.write(lab, "job", lambda stored: with_conditions(stored, pending))
        lab.await_status("job", "Suspended", "there is no GPU")
        eventually(lambda: lab.jobs.get("job")["spec"]["suspend"])
        assert not lab.pod("job")

        update = {"name": "main", "labels": {"checked": "yes"}, "tolerations": [toleration]}
        checks = [{"name": "check", "podSetUpdates": [update]}]
        kueue.admit(lab, "job", "a10", admissionChecks=checks, unknownField="kept")
        lab.await_bar("job")
        pod = lab.pod("job")
        assert pod["spec"]["nodeName"] == node and pod["spec"]["tolerations"].count(toleration) == 1
        assert (
            pod["metadata"]["labels"]["checked"] == "yes" and QUEUE not in pod["metadata"]["labels"]
        )
        kueue.workload(lab, "job", PodsReady=("True", "Started"))
        assert not lab.jobs.get("job")["spec"]["suspend"]

        kueue.evict(lab, "job")
        lab.await_status("job", "Suspended", "another needs the quota")
        lab.settle()
        assert lab.pod("job")["metadata"]["deletionTimestamp"]
        assert state_of(kueue.workload(lab, "job"), "QuotaReserved")[0] == "True"
        hold.unlink()
        released = {"Admitted": ("False", "NoReservation"), "Requeued": ("True", "Preempted")}
        status = kueue.workload(lab, "job", PodsReady=WAITS, **released)["status"]
        assert "admission" not in status and status["unknownField"] == "kept"

        lab.finish("job")
        kueue.admit(lab, "job", "a10")
        lab.await_end("job")
        first = finished(kueue, lab, "job", "Succeeded")
        assert "PodMissing" not in lab.events("job")

        lab.finish("job", "fail")
        lab.jobs.patch("job", spec={"limit": "2"})
        kueue.workload(lab, "job", lambda stored: uid_of(stored) != uid_of(first))
        kueue.admit(lab, "job")
        finished(kueue, lab, "job", "Failed")

    def test_bad_jobs_take_no_quota_and_ended_ones_give_it_back(self, lab, kueue):
        lab.scripted("invalid", labels=QUEUED, pod={"sideCars": [shell("true", name="Bad_Name")]})
        lab.scripted("no-claim", labels=QUEUED, outputs={"pvcName": "nowhere"})
        long_name = "a." + "b" * 200
        for name in ("cancelled", "deleted", "torn", long_name):
            lab.scripted(name, labels=QUEUED)
        lab.await_end("invalid", "Failed", "Bad_Name")
        lab.await_status("no-claim", "New", "nowhere")
        assert not kueue.workloads(lab, "invalid") + kueue.workloads(lab, "no-claim")
        kueue.workload(lab, long_name)

        def selecting(zone):
            return {"podSetUpdates": [{"name": "main", "nodeSelector": {"zone": zone}}]}

        kueue.admit(lab, "torn", admissionChecks=[selecting("a"), selecting("b")])
        lab.await_end("torn", "Failed", "zone")
        finished(kueue, lab, "torn", "FailedToStart")

        watch = kueue.of("workloads", lab).watch()
        lab.defer(watch.close)
        for name in ("cancelled", "deleted"):
            kueue.admit(lab, name)
            lab.await_new_pod(name)
        lab.kubectl("annotate", "lmevaljob/cancelled", "drover.dev/cancel=true")
        lab.kubectl("delete", "lmevaljob/deleted")
        finished(kueue, lab, "cancelled", "Failed")
        gone = ("True", "OwnerNotFound")
        eventually(lambda: gone in [state_of(each, "Finished") for each in watch.versions])

    def test_a_waiting_workload_follows_its_job(self, lab, kueue):
        kueue.add("WorkloadPriorityClass", "high", value=7)
        lab.scripted("job", labels=QUEUED)
        first = kueue.workload(lab, "job")
        lab.jobs.patch("job", metadata={"labels": {QUEUE: "other", PRIORITY: "high"}})
        lab.jobs.patch("job", spec={"pod": {"container": {"resources": {"limits": {"cpu": "2m"}}}}})

        def has_followed(workload):
            spec = workload["spec"]
            main = spec["podSets"][0]["template"]["spec"]["containers"][0]
            return (spec["queueName"], spec["priority"]) == ("other", 7) and "resources" in main

        assert uid_of(kueue.workload(lab, "job", has_followed)) == uid_of(first)

        # One of TrustyAI's operator has neither of our marks.
        theirs = {"labels": {"drover.dev/evaluation": None}, "annotations": None}
        kueue.of("workloads", lab).patch(name_of(first), metadata=theirs)
        adopted = kueue.workload(lab, "job", lambda stored: stored["metadata"].get("annotations"))
        assert uid_of(adopted) == uid_of(first)

        kueue.admit(lab, "job")
        pod = lab.await_new_pod("job")
        kueue.of("workloads", lab).delete(name_of(first))
        kueue.workload(lab, "job", lambda stored: uid_of(stored) != uid_of(first))
        left = lab.pod("job")
        assert not left or (uid_of(left) == uid_of(pod) and left["status"]["phase"] == "Failed")

    def test_a_workload_whose_job_went_while_drover_was_down_is_let_go(self, lab, kueue):
        lab.scripted("job", labels=QUEUED)
        kueue.workload(lab, "job", PodsReady=WAITS)
        lab.router.process.terminate()
        lab.router.process.wait()
        lab.jobs.patch("job", metadata={"finalizers": None})
        lab.jobs.delete("job")
        with drover(lab.cluster):
            eventually(
                lambda: (
                    not any(w["metadata"].get("finalizers") for w in kueue.workloads(lab, "job"))
                )
            )
