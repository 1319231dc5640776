"""The state machine of an LMEvalJob, with the real driver and a scripted stand-in for lm_eval."""

import json

import pytest
from harness.adapters import api_of
from harness.evaluation import FINALIZER, HOME, Lab, arguments, evaluator, score_of, uid_of
from harness.models_team import denials, env_of, named, owner_of
from harness.pods import pod, shell
from harness.waiting import eventually

FLAGS = ("--evaluation-start-deadline", "6s", "--evaluation-stuck-after", "1s")
ON_NO_NODE = {"key": "example.com/place", "operator": "Exists"}


def needing(*terms):
    required = {"nodeSelectorTerms": [{"matchExpressions": [*terms]}]}
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    }


@pytest.fixture(scope="module")
def router(bare_cluster):
    with evaluator(bare_cluster, *FLAGS, components="gateway,evaluation") as running:
        yield running
        assert not denials(running)


@pytest.fixture
def lab(bare_cluster, router):
    with Lab(bare_cluster, router) as made:
        yield made


def test_a_job_shows_its_progress_and_ends_with_results_or_with_the_cause(lab):
    sidecar = shell("exec sleep 600", name="helper")
    lab.scripted("good", pod={"sideCars": [sidecar]})
    lab.scripted("bad")
    status = lab.await_bar("good")
    assert (status["podName"], status["message"]) == ("good", "Requesting API")
    assert status["progressBars"][0]["percent"] == "50%" and status["lastScheduleTime"]
    assert lab.jobs.get("good")["metadata"]["finalizers"] == [FINALIZER]
    assert owner_of(lab.pod("good")) == ("LMEvalJob", "good")
    assert lab.job_condition("good", "Resumable") == ("True", "CacheOnClaim")

    lab.finish("good", 0.75)
    lab.finish("bad", "fail")
    lab.kubectl("wait", "--for=condition=Complete", "--timeout=120s", "lmevaljob/good")
    status = lab.await_end("good")
    assert (score_of(status), json.loads(status["results"])["lm_eval_version"]) == (
        0.75,
        "stand-in",
    )
    assert "results" not in lab.await_end("bad", "Failed", "the stand-in was told to fail")
    assert lab.job_condition("bad", "Succeeded") == ("False", "EvaluationFailed")
    eventually(lambda: lab.pod("good")["status"]["phase"] == "Succeeded")
    claims = lab.of("persistentvolumeclaims")
    eventually(lambda: claims.get("good-cache")["metadata"].get("deletionTimestamp"))

    events = lab.await_events("good", "AttachFinalizer", "PodCreation", "JobCompleted")
    assert "Ignored" not in events
    assert lab.router.metric("trustyai_eval", eval_job_namespace=lab.name, task="sums") == 2
    assert lab.router.metric("drover_evaluation_jobs", state="Complete") == 2

    lab.jobs.delete("good")
    eventually(lambda: not lab.jobs.find("good") and not lab.pod("good"))


def test_a_job_is_suspended_before_and_during_its_run_and_goes_on(lab):
    lab.scripted("job", suspend=True, outputs={"pvcManaged": {"size": "1Mi"}})
    lab.await_status("job", "Suspended")
    assert not lab.pod("job") and not lab.of("persistentvolumeclaims").list()

    lab.jobs.patch("job", spec={"suspend": False})
    lab.await_bar("job")
    first = lab.pod("job")
    lab.jobs.patch("job", spec={"suspend": True})
    lab.await_status("job", "Suspended")
    lab.await_gone("pods", "job")

    lab.jobs.patch("job", spec={"suspend": False})
    second = lab.await_new_pod("job", first)
    lab.finish("job")
    assert lab.await_end("job")["lastScheduleTime"] == second["metadata"]["creationTimestamp"]
    assert "PodMissing" not in lab.events("job")
    [claim] = lab.of("persistentvolumeclaims").list()
    assert (claim["metadata"]["name"], owner_of(claim)) == ("job-pvc", ("LMEvalJob", "job"))
    volume = lab.cluster.dir / "claims" / claim["spec"]["volumeName"]
    assert len([*volume.rglob("results_*.json")]) == 1


def test_a_job_is_cancelled_by_its_status_or_by_an_annotation(lab):
    for name in ("a", "b"):
        lab.scripted(name)
    lab.scripted("waiting", suspend=True)
    lab.await_bar("a")
    lab.await_bar("b")
    lab.jobs.patch("a/status", status={"state": "Cancelled"})
    lab.jobs.patch("waiting/status", status={"state": "Cancelled"})
    lab.kubectl("annotate", "lmevaljob/b", "drover.dev/cancel=true")
    for name in ("a", "b", "waiting"):
        lab.await_end(name, "Cancelled")
        lab.await_gone("pods", name)
        lab.await_events(name, "Cancelled")


def test_an_edit_runs_a_job_again_and_suspending_a_finished_one_does_not(lab):
    lab.finish("rerun", 0.25)
    lab.scripted("rerun")
    lab.await_end("rerun")
    first = lab.pod("rerun")
    lab.jobs.patch("rerun", spec={"suspend": True})
    lab.await_status("rerun", "Complete", holds=lambda it: it["observedGeneration"] == 2)
    assert score_of(lab.status("rerun")) == 0.25 and uid_of(lab.pod("rerun")) == uid_of(first)

    (lab.folder / "job-rerun").unlink()
    lab.jobs.patch("rerun", spec={"suspend": False, "limit": "3"})
    status = lab.await_bar("rerun")
    assert not {"results", "completeTime"} & {*status}
    second = lab.pod("rerun")
    lab.jobs.patch("rerun", spec={"limit": "4"})
    args = lab.await_new_pod("rerun", second)["spec"]["containers"][0]["args"]
    assert args[args.index("--limit") + 1] == "4"
    lab.finish("rerun", 1.0)
    assert score_of(lab.await_end("rerun")) == 1.0


def test_a_lost_pod_is_replaced_until_the_retries_run_out(lab):
    lab.scripted("drained")
    lab.scripted("frail", annotations={"drover.dev/retries": "1"})
    lab.await_bar("drained")
    first = lab.pod("drained")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "drained"}}
    assert lab.jobs.api.call("POST", f"{lab.of('pods').path}/drained/eviction", eviction)[0] == 201
    for starts in (1, 2):
        eventually(lambda wanted=starts: lab.starts("frail") == wanted)
        lab.await_status("frail", "Running")
        lab.kubectl("delete", "pod/frail", "--force", "--wait=false")
    lab.await_end("frail", "Failed", "has had its 1 retries")

    lab.await_new_pod("drained", first)
    lab.finish("drained")
    lab.await_end("drained")
    assert "EvictionByEvictionAPI" in lab.await_events("drained", "PodMissing")["PodMissing"]


def test_a_pod_on_a_dead_node_is_given_up_and_one_that_cannot_pull_is_waited_for(lab):
    """No agent answers for the node, so the test writes what a kubelet would."""
    nodes, pods = lab.of("nodes"), lab.of("pods")
    nodes.create({"metadata": {"name": lab.name}})
    lab.defer(nodes.delete, lab.name)
    for name in ("dead", "pull"):
        lab.scripted(name, pod=needing(ON_NO_NODE), annotations={"drover.dev/resume": "false"})
        lab.await_status(name, "Scheduled", "waits for a node")
        binding = {"metadata": {"name": name}, "target": {"name": lab.name}}
        assert pods.api.call("POST", f"{pods.path}/{name}/binding", binding)[0] == 201
    assert lab.job_condition("dead", "Resumable") == ("False", "NoClaim")

    waiting = {"waiting": {"reason": "ErrImagePull", "message": "no such image"}}
    pods.patch("pull/status", status={"containerStatuses": [{"name": "main", "state": waiting}]})
    first = lab.pod("dead")
    lab.kubectl("delete", "pod/dead", "--grace-period=1", "--wait=false")
    lab.await_new_pod("dead", first)
    lab.await_events("dead", "PodMissing", "PodAbandoned")
    lab.await_end("pull", "Failed", "ErrImagePull", "no such image")


def test_a_job_times_out(lab):
    lab.scripted("slow", annotations={"drover.dev/timeout": "2s"})
    lab.await_end("slow", "Failed", "timed out after 2s")
    lab.await_gone("pods", "slow")


def test_what_is_missing_or_in_the_way_is_named_and_waited_for(lab):
    lab.of("pods").create(pod("taken", shell("exec sleep 600")))
    stranger = lab.pod("taken")
    secret = {"volumes": [{"name": "key", "secret": {"secretName": "late"}}]}
    lab.scripted("taken")
    lab.scripted("claim", outputs={"pvcName": "nowhere"})
    lab.scripted("typo", annotations={"drover.dev/timeout": "soon"})
    lab.scripted("size", outputs={"pvcManaged": {"size": "big"}})
    lab.scripted("invalid", container={"resources": {"requests": {"cpu": "-1"}}})
    lab.finish("secret")
    lab.scripted("secret", pod=secret)
    lab.await_status("secret", "New", "there is no Secret late")
    lab.of("secrets").create({"metadata": {"name": "late"}})

    lab.await_end("size", "Failed", "size")
    lab.await_end("invalid", "Failed", "cpu")
    lab.await_end("secret")
    lab.await_end("claim", "Failed", "there is no PersistentVolumeClaim nowhere")
    lab.await_end("typo", "Failed", "drover.dev/timeout", '"soon"')
    lab.await_end("taken", "Failed", "pod taken that is not the job's")
    lab.await_events("claim", "Blocked", "CannotStart")
    lab.jobs.delete("taken")
    eventually(lambda: not lab.jobs.find("taken"))
    assert lab.pod("taken")["metadata"]["uid"] == uid_of(stranger)
    assert "deletionTimestamp" not in lab.pod("taken")["metadata"]


def test_a_refused_pod_is_tried_again_and_a_refused_cache_is_done_without(lab):
    quotas = lab.of("resourcequotas")
    hard = {"pods": "0", "persistentvolumeclaims": "0"}
    quotas.create({"metadata": {"name": "tight"}, "spec": {"hard": hard}})
    eventually(lambda: quotas.get("tight").get("status"))
    lab.finish("job")
    lab.scripted("job")
    lab.await_status("job", "New", 'pods "job" is forbidden: exceeded quota')
    quotas.delete("tight")
    lab.await_end("job")
    assert lab.job_condition("job", "Resumable") == ("False", "NoClaim")
    assert "exceeded quota" in lab.await_events("job", "CannotResume")["CannotResume"]


def test_a_permission_is_refused_aloud_until_a_config_map_grants_it(lab):
    lab.finish("refused")
    lab.scripted("refused", allowOnline=True)
    lab.await_end("refused", "Succeeded", "refuses allowOnline")
    assert lab.job_condition("refused", "Permitted") == ("False", "PermissionRefused")
    assert env_of(lab.pod("refused")["spec"]["containers"][0])["HF_HUB_OFFLINE"] == "1"

    maps, name = api_of(lab.cluster).of("configmaps", HOME), "trustyai-service-operator-config"
    data = {"lmes-allow-online": "true", "lmes-pod-image": "ours", "lmes-max-batch-size": "many"}
    maps.create({"metadata": {"name": name}, "data": data})
    lab.defer(maps.delete, name)
    eventually(lambda: lab.router.logged("a setting for evaluations is not used"))
    lab.scripted("granted", allowOnline=True)
    main = lab.await_new_pod("granted")["spec"]["containers"][0]
    assert "--allow-online" in main["command"] and main["image"] == "ours"


def test_the_authorities_of_an_https_server_are_merged_for_each_pod(lab):
    maps = lab.of("configmaps")
    maps.create({"metadata": {"name": "odh-trusted-ca-bundle"}, "data": {"ca-bundle.crt": "one"}})
    url = "https://127.0.0.1:1/secret-path/completions"
    fields = {"model": "local-completions", "modelArgs": arguments(model="m", base_url=url)}
    lab.scripted("tls", pod=needing(ON_NO_NODE), **fields)
    first = lab.await_new_pod("tls")
    assert maps.get("tls-ca-bundle")["data"] == {"merged-ca-bundle.crt": "one\n"}
    volumes = named(first["spec"]["volumes"]).values()
    assert "tls-ca-bundle" in [each.get("configMap", {}).get("name") for each in volumes]

    lab.await_status("tls", "Scheduled")
    service = {"metadata": {"name": "openshift-service-ca.crt"}, "data": {"service-ca.crt": "two"}}
    maps.create(service)
    lab.of("pods").delete("tls")
    lab.await_new_pod("tls", first)
    assert maps.get("tls-ca-bundle")["data"] == {"merged-ca-bundle.crt": "one\ntwo\n"}
    assert lab.router.metric("trustyai_eval", base_url="https://127.0.0.1:1") == 1
