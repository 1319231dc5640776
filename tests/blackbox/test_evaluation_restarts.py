"""LMEvalJobs across Drover's death, and in clusters that TrustyAI's operator has or had."""

import json
import os
import subprocess
import threading
from datetime import UTC, datetime

import pytest
from harness.adapters import api_of
from harness.cluster import Cluster
from harness.evaluation import FINALIZER, VERSION, Lab, evaluator, score_of, uid_of
from harness.models_team import EARLIER_RIGHTS, account, denials
from harness.pods import pod, shell
from harness.programs import DROVER
from harness.waiting import eventually

CRD = "lmevaljobs.trustyai.opendatahub.io"
THEIR_CRD = os.environ.get("DROVER_TRUSTYAI_CRD")
THEIR_LEASE = "b7e9931f.trustyai.opendatahub.io"
LONG_AGO = "2026-01-01T00:00:00Z"


def drover(cluster, *flags, **who):
    return evaluator(
        cluster, "--lease-duration", "3s", *flags, components="gateway,evaluation", **who
    )


def writes(cluster):
    return api_of(cluster).writes("lmevaljobs", "persistentvolumeclaims")


def assert_rests(lab):
    """A new leader looks at every job, and writes only the record and status of the marker."""
    before = writes(lab.cluster)
    with drover(lab.cluster):
        lab.settle()
    assert writes(lab.cluster) - before == 3


def test_jobs_outlive_a_drover_that_is_killed(bare_cluster):
    with drover(bare_cluster) as first, Lab(bare_cluster, first) as lab:
        names = ("ends", "runs", "loses")
        for name in names:
            lab.scripted(name)
        for name in names:
            lab.await_bar(name)
        first.process.kill()
        first.process.wait()
        lab.finish("ends", 0.25)
        lab.advance("runs")
        lab.kubectl("delete", "pod/loses")
        eventually(lambda: lab.pod("ends")["status"]["phase"] == "Succeeded")

        with drover(bare_cluster) as second:
            assert "stand-in" in lab.await_end("ends")["results"]
            lab.await_bar("runs", "7/10")
            for name in ("runs", "loses"):
                lab.finish(name)
                assert score_of(lab.await_end(name)) == 0.5
            assert not denials(second)
        assert [*map(lab.starts, names)] == [1, 1, 2]
        assert_rests(lab)


def left_by_trustyai(lab, name, **status):
    manifest = lab.script(name)
    manifest["metadata"]["finalizers"] = [FINALIZER]
    manifest["metadata"]["annotations"] = {"trustyai.opendatahub.io/last-scheduled-generation": "1"}
    uid = uid_of(lab.jobs.create(manifest))
    owner = {"apiVersion": VERSION, "kind": "LMEvalJob", "name": name, "uid": uid}
    theirs = {
        "labels": {"app.kubernetes.io/name": "ta-lmes"},
        "ownerReferences": [{**owner, "controller": True}],
    }
    status = {"podName": name, "lastScheduleTime": LONG_AGO, **status}
    lab.jobs.patch(f"{name}/status", status=status)
    return lab.of("pods").create(pod(name, shell("exec sleep 600"), metadata=theirs))


def take_over_and_rest(cluster):
    with drover(cluster) as stopped:
        pass
    with Lab(cluster, stopped) as lab:
        done = {"state": "Complete", "reason": "Succeeded", "completeTime": LONG_AGO}
        kept = left_by_trustyai(lab, "done", **done, results="theirs")
        left_by_trustyai(lab, "rerun", **done, results="theirs")
        left_by_trustyai(lab, "running", state="Running", reason="NoReason")
        untouched = lab.jobs.get("done")
        for name in ("running", "rerun", "fresh"):
            lab.finish(name)
        with drover(cluster):
            lab.scripted("fresh", allowOnline=True)
            lab.jobs.patch("rerun", spec={"limit": "2"})
            assert score_of(lab.await_end("running")) == 0.5
            assert "conditions" not in lab.await_end("fresh", "Succeeded", "refuses allowOnline")
            lab.await_status("rerun", "Complete", holds=lambda it: "stand-in" in it["results"])
            assert "PodMissing" not in lab.events("running")
        assert lab.jobs.get("done") == untouched and uid_of(lab.pod("done")) == uid_of(kept)
        assert_rests(lab)


def test_it_takes_over_jobs_under_a_crd_that_prunes_what_we_add(bare_cluster):
    crds = api_of(bare_cluster).of("customresourcedefinitions")
    ours = crds.get(CRD)["spec"]["versions"]
    pruning = json.loads(json.dumps(ours))
    status = pruning[0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]
    del status["conditions"], status["observedGeneration"]
    crds.patch(CRD, spec={"versions": pruning})
    try:
        take_over_and_rest(bare_cluster)
    finally:
        crds.patch(CRD, spec={"versions": ours})


@pytest.mark.interop
@pytest.mark.skipif(not THEIR_CRD, reason="set DROVER_TRUSTYAI_CRD")
def test_it_takes_over_jobs_under_the_crd_of_trustyai(tmp_path):
    with Cluster(tmp_path / "cluster", "--components", "none") as cluster:
        cluster.kubectl("replace", "-f", THEIR_CRD)
        take_over_and_rest(cluster)


def test_it_leaves_jobs_alone_while_the_operator_of_trustyai_runs(bare_cluster):
    with drover(bare_cluster) as router, Lab(bare_cluster, router) as lab:
        leases, stop = lab.of("leases"), threading.Event()

        def renew():
            while not stop.wait(0.2):
                time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
                leases.patch(THEIR_LEASE, spec={"renewTime": time})

        lab.settle()
        spec = {"holderIdentity": "theirs", "leaseDurationSeconds": 1}
        leases.create({"metadata": {"name": THEIR_LEASE}, "spec": spec})
        lab.defer(leases.delete, THEIR_LEASE)
        renewing = lab.soon(renew)
        try:
            eventually(lambda: router.logged("leaving LMEvalJobs alone"))
            lab.finish("job")
            created = lab.scripted("job")
            eventually(lambda: router.metric("drover_evaluation_jobs", state="New"))
            assert lab.jobs.get("job") == created
        finally:
            stop.set()
            renewing.result()
        lab.await_end("job")
        assert router.logged("TrustyAI's operator has stopped")


def test_it_leaves_jobs_alone_that_it_may_only_read(bare_cluster):
    reader = ("trustyai.opendatahub.io", "lmevaljobs", "list watch")
    who = account(bare_cluster, (*EARLIER_RIGHTS, reader, ("", "pods", "create")))
    with drover(bare_cluster, **who) as router, Lab(bare_cluster, router) as lab:
        created = lab.scripted("job")
        [line] = eventually(lambda: router.logged("leaving LMEvalJobs alone"))
        assert "patch lmevaljobs/status" in line["reason"]
        assert lab.jobs.get("job") == created and not lab.pod("job")


@pytest.mark.parametrize(
    "flag",
    [
        "--gateway-url=gateway:8080/v1",
        "--evaluation-batch-size=99",
        "--evaluation-fs-group=-2",
        "--evaluation-start-deadline=0s",
    ],
)
def test_a_bad_flag_is_named(flag, tmp_path):
    argv = [DROVER, "run", "--kubeconfig", tmp_path / "none", flag]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode != 0 and flag.partition("=")[0] in done.stderr
