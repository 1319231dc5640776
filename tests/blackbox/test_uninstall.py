"""`drover uninstall`, on what a real Drover left when it was killed."""

import json
import subprocess

import pytest
from harness.adapters import FINALIZER, ON_DEMAND, api_of
from harness.capacity import is_gated
from harness.capacity_kinds import GATE, gpu_flavor, node_pool, write_catalog
from harness.cluster import Cluster
from harness.evaluation import Lab
from harness.gateway import chat
from harness.models import open_model, playground
from harness.models_team import account, controller, engine_of, name_of
from harness.pods import is_ready
from harness.programs import DROVER
from harness.waiting import eventually

EVERYTHING = "gateway,picker,adapters,models,actuation,evaluation"
DRAIN, OWN_DRAIN = "drover.dev/drain.lora-1", "drover.dev/drain.repair-1"


def uninstall(cluster, *flags, kubeconfig=None):
    argv = [DROVER, "uninstall", "--kubeconfig", kubeconfig or cluster.kubeconfig, *flags]
    return subprocess.run(argv, capture_output=True, text=True, timeout=120)


def report_of(cluster, *flags):
    done = uninstall(cluster, "-o", "json", *flags)
    assert done.returncode == 0, done
    return json.loads(done.stdout)


def adapter(name, **metadata):
    head = {"apiVersion": "model.aibrix.ai/v1alpha1", "kind": "ModelAdapter"}
    spec = {"baseModel": "chat", "artifactURL": "/adapters/none"}
    return {**head, "metadata": {"name": name, **metadata}, "spec": spec}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uninstall")
    flags = ("--components", "none", "--catalog", write_catalog(folder))
    with Cluster(folder / "cluster", *flags) as started:
        yield started


@pytest.fixture(scope="module")
def lab(cluster):
    flags = ("--catalog", cluster.catalog, "--lease-duration", "4s", "--evaluation-allow-code")
    with controller(cluster, *flags, components=EVERYTHING) as router:
        lab = Lab(cluster, router)
        lab.sleeps = True
        cluster.apply(node_pool())
        lab.add("asleep", "awake", "leaving", gpus=0, managed_capacity="false")
        lab.declare(open_model("chat", gpu_flavor("l4", 1)))
        lab.create(playground("chat", "chat"))
        lab.of("modeladapters").create(adapter("sql", annotations=ON_DEMAND, finalizers=["a.b/c"]))
        lab.scripted("job")
        for answer in [lab.soon(lab.answer, name) for name in ("asleep", "awake", "leaving")]:
            answer.result()
        lab.rest("asleep")
        [engine] = lab.await_serving("chat")
        lab.await_bar("job")
        eventually(
            lambda: FINALIZER in lab.of("modeladapters").get("sql")["metadata"]["finalizers"]
        )
        lab.while_running = uninstall(cluster), report_of(cluster, "--dry-run")
        router.process.kill()
        router.process.wait()

    lab.of("pods").patch(name_of(engine), metadata={"annotations": {DRAIN: "sql", OWN_DRAIN: ""}})
    lab.of("modeladapters").create(adapter("theirs", finalizers=[FINALIZER]))
    lab.edit("leaving", "deploy", replicas=0)
    gates = [{"name": "example.com/first"}, {"name": GATE}]
    spec = {"schedulingGates": gates, "containers": [{"name": "idle", "image": "none"}]}
    lab.of("pods").create({"metadata": {"name": "gated"}, "spec": spec})
    eventually(lambda: len(lab.pods("leaving")) == 1)
    return lab


def test_while_drover_runs_it_refuses_or_in_a_dry_run_warns(lab):
    refused, report = lab.while_running
    assert refused.returncode == 1 and "still runs" in refused.stderr and not refused.stdout
    assert report["running"][0].startswith(f"Lease {lab.router.home}/drover-")


def test_a_dry_run_changes_nothing(cluster, lab):
    text = uninstall(cluster, "--dry-run", "--release-machines").stdout
    assert f"Pod {lab.name}/gated: remove scheduling gate {GATE}\n" in text
    assert "l4.x1, 0.9 an hour, 1 pod): to be released" in text and "still runs" not in text
    assert is_gated(lab.of("pods").get("gated")) and lab.pods("asleep")
    assert "deletionTimestamp" not in cluster.list("nodeclaims")[0]["metadata"]


def test_what_it_may_not_do_is_an_error(cluster, lab):
    nobody = uninstall(cluster, kubeconfig=account(cluster, ())["kubeconfig"])
    assert nobody.returncode == 1 and "cannot list pods" in nobody.stderr

    # It may pause a Deployment, and do no more.
    rights = [("*", "*", "list"), ("apps", "deployments", "patch")]
    kubeconfig = account(cluster, rights)["kubeconfig"]
    done = uninstall(cluster, "-o", "json", kubeconfig=kubeconfig)
    assert done.returncode == 1 and "run this again" in done.stderr
    made = [each for each in json.loads(done.stdout)["changes"] if "error" not in each]
    assert [(each["name"], each["action"][:5]) for each in made] == [("chat", "pause")]


def test_it_finishes_the_job_and_keeps_what_is_the_users(cluster, lab):
    [engine], awake = lab.pods("chat"), lab.uids("awake")
    report = report_of(cluster)
    [machine] = report["machines"]
    assert (machine["node"], machine["released"]) == (engine["spec"]["nodeName"], False)
    assert f"never served them: {lab.name}/theirs" in "".join(report["notes"])

    def finalizers(collection):
        return {name_of(it): it["metadata"].get("finalizers") for it in collection.list()}

    assert finalizers(lab.of("modeladapters")) == {"sql": ["a.b/c"], "theirs": [FINALIZER]}
    assert finalizers(lab.jobs) == {"job": None}
    assert lab.of("pods").get("gated")["spec"]["schedulingGates"] == [{"name": "example.com/first"}]
    assert {DRAIN, OWN_DRAIN} & {*lab.pods("chat")[0]["metadata"]["annotations"]} == {OWN_DRAIN}
    assert not api_of(cluster).of("leases", lab.router.home).list()
    assert not lab.of("services").find("chat-picker") and lab.of("services").get("chat-lb")
    left = {name_of(pod) for pod in lab.pods("chat") + lab.pods("awake")} | {"job", "gated"}
    eventually(lambda: finalizers(lab.of("pods")) == dict.fromkeys(left))
    assert len(lab.of("pl").list()) == 4

    def is_observed(stored):
        return stored["status"]["observedGeneration"] == stored["metadata"]["generation"]

    assert "paused" not in lab.await_object("deploy", "chat", is_observed)["spec"]
    assert len(lab.of("rs").list(labelSelector="drover.dev/service=chat")) == 1
    assert lab.uids("awake") == awake and engine_of(engine).request(chat(model="chat")).served_by
    assert report_of(cluster)["changes"] == []


def test_a_pod_that_is_lost_later_comes_back_on_the_machine_that_was_kept(lab):
    [old] = lab.pods("chat")
    lab.of("pods").delete(name_of(old))
    [new] = eventually(lambda: [pod for pod in lab.pods("chat") if is_ready(pod["status"])])
    assert new["spec"]["nodeName"] == old["spec"]["nodeName"]


def test_machines_are_released_on_request(cluster, lab):
    assert [it["released"] for it in report_of(cluster, "--release-machines")["machines"]] == [True]
    eventually(lambda: not cluster.list("nodeclaims"))
