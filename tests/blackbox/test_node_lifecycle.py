"""A pod's life: start, probes, restarts, logs, the end, and the controllers that build on them."""

import json
import re
import subprocess

import psutil
import pytest
from harness.cluster import Cluster
from harness.pods import (
    POD_IP,
    await_event,
    await_log,
    await_phase,
    await_status,
    condition,
    first,
    is_ready,
    output_of,
    pod,
    shell,
)
from harness.waiting import eventually

FOREVER = "while :; do sleep 0.05; done"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("lifecycle"), "--components", "none") as running:
        yield running


def probe(**action):
    return {"periodSeconds": 1, "failureThreshold": 1, **action}


def run_sh(script):
    return {"exec": {"command": ["sh", "-c", script]}}


def web_server(folder, **fields):
    script = f"exec python -m http.server --bind $POD_IP --directory {folder} 8000"
    return shell(script, env=[POD_IP], ports=[{"name": "web", "containerPort": 8000}], **fields)


def test_containers_start_and_stop_in_order(cluster, tmp_path):
    order = tmp_path / "order"
    sidecar = shell(
        f"trap 'echo sidecar stops >> {order}; exit' TERM; echo sidecar >> {order}; {FOREVER}",
        name="sidecar",
        restartPolicy="Always",
        env=[{"name": "ORDER", "value": str(order)}],
        startupProbe={**run_sh("grep -q sidecar $(ORDER)"), "failureThreshold": 30},
    )
    before = [shell(f"echo init >> {order}", name="init"), sidecar]
    output_of(cluster, pod("order", shell(f"echo main >> {order}"), initContainers=before))
    assert order.read_text().splitlines() == ["init", "sidecar", "main", "sidecar stops"]


def test_a_failed_init_container_fails_a_pod_that_never_restarts(cluster):
    init = shell("echo no weights > /dev/termination-log; exit 3", name="init")
    cluster.apply(pod("bad-init", shell("true"), initContainers=[init], restartPolicy="Never"))
    status = await_phase(cluster, "bad-init", "Failed")
    ending = status["initContainerStatuses"][0]["state"]["terminated"]
    assert (ending["exitCode"], ending["message"]) == (3, "no weights\n")
    assert condition(status, "Initialized")["status"] == "False"


def test_an_unknown_program_is_named(cluster):
    container = {"name": "main", "image": "ignored", "command": ["no-such-program"]}
    cluster.apply(pod("unknown", container, restartPolicy="Never"))
    ending = first(await_phase(cluster, "unknown", "Failed"))["state"]["terminated"]
    assert (ending["reason"], ending["message"]) == (
        "StartError",
        '"no-such-program" is not on PATH',
    )


def test_a_crashing_container_backs_off_and_keeps_its_previous_log(cluster, tmp_path):
    script = f"echo x >> {tmp_path}/runs; n=`wc -l < {tmp_path}/runs`; echo run $n"
    script += f"; [ $n -ge 3 ] && [ -e {tmp_path}/mended ] && echo stays && exec sleep 600; exit 1"
    cluster.apply(pod("crashes", shell(script, terminationMessagePolicy="FallbackToLogsOnError")))
    await_status(cluster, "crashes", lambda s: "CrashLoopBackOff" in str(first(s)["state"]))
    (tmp_path / "mended").touch()
    eventually(lambda: cluster.kubectl("logs", "crashes").endswith("stays\n"))
    runs = len((tmp_path / "runs").read_text().split())
    status = await_status(
        cluster, "crashes", lambda s: is_ready(s) and first(s)["restartCount"] == runs - 1
    )
    assert first(status)["lastState"]["terminated"]["message"] == f"run {runs - 1}\n"
    assert cluster.kubectl("logs", "crashes") == f"run {runs}\nstays\n"
    assert cluster.kubectl("logs", "crashes", "--previous") == f"run {runs - 1}\n"


def test_readiness_follows_the_probe_and_the_gate(cluster, tmp_path):
    server = web_server(
        tmp_path,
        startupProbe={"tcpSocket": {"port": 8000}, "failureThreshold": 30},
        readinessProbe=probe(httpGet={"port": "web", "path": "/ready"}),
    )
    cluster.apply(pod("gated", server, readinessGates=[{"conditionType": "example.com/open"}]))
    assert not first(await_status(cluster, "gated", lambda s: first(s).get("started")))["ready"]

    (tmp_path / "ready").touch()
    status = await_status(cluster, "gated", lambda s: first(s)["ready"])
    assert condition(status, "Ready")["reason"] == "ReadinessGatesNotReady"
    gate = {"status": {"conditions": [{"type": "example.com/open", "status": "True"}]}}
    cluster.kubectl("patch", "pod", "gated", "--subresource=status", "-p", json.dumps(gate))
    await_status(cluster, "gated", is_ready)

    (tmp_path / "ready").unlink()
    assert first(await_status(cluster, "gated", lambda s: not is_ready(s)))["restartCount"] == 0
    cluster.kubectl("delete", "pod", "gated")


@pytest.mark.parametrize(
    ("name", "fields", "reason", "says"),
    [
        (
            "liveness",
            {"livenessProbe": probe(timeoutSeconds=30, **run_sh("echo sick; exit 1"))},
            "Unhealthy",
            "sick",
        ),
        ("startup", {"startupProbe": probe(**run_sh("sleep 600"))}, "Unhealthy", "timed out"),
        ("hook", {"lifecycle": {"postStart": run_sh("exit 7")}}, "FailedPostStartHook", "with 7"),
    ],
)
def test_a_failed_check_kills_the_container(cluster, name, fields, reason, says):
    cluster.apply(pod(name, shell("exec sleep 600", **fields), restartPolicy="Never"))
    assert first(await_phase(cluster, name, "Failed"))["state"]["terminated"]["exitCode"] == 143
    assert says in await_event(cluster, name, reason)


def test_deletion_runs_the_hook_then_signals_then_kills(cluster, tmp_path):
    steps = tmp_path / "steps"
    stubborn = shell(
        f"trap 'echo term >> {steps}' TERM; setsid sleep 600 & echo child $!; {FOREVER}",
        lifecycle={"preStop": run_sh(f"echo hook >> {steps}")},
    )
    cluster.apply(pod("stubborn", stubborn, terminationGracePeriodSeconds=600))
    child = int(await_log(cluster, "stubborn", "child").split()[1])
    folder = cluster.dir / "pods" / cluster.get("pod", "stubborn")["metadata"]["uid"]
    assert folder.is_dir()

    cluster.kubectl("delete", "pod", "stubborn", "--wait=false")
    eventually(lambda: steps.exists() and steps.read_text() == "hook\nterm\n")
    assert psutil.pid_exists(child)
    cluster.kubectl("delete", "pod", "stubborn", "--grace-period=1")
    assert not psutil.pid_exists(child)
    eventually(lambda: not folder.exists())


def test_http_and_sleep_hooks_run_before_the_signal(cluster, tmp_path):
    (tmp_path / "drain").touch()
    server = web_server(
        tmp_path,
        readinessProbe=probe(tcpSocket={"port": "web"}),
        lifecycle={
            "postStart": {"sleep": {"seconds": 1}},
            "preStop": {"httpGet": {"port": "web", "path": "drain"}},
        },
    )
    cluster.apply(pod("drains", server))
    await_status(cluster, "drains", is_ready)
    cluster.kubectl("patch", "pod", "drains", "-p", '{"spec": {"activeDeadlineSeconds": 1}}')
    assert await_phase(cluster, "drains", "Failed")["reason"] == "DeadlineExceeded"
    assert '"GET /drain HTTP/1.1" 200' in cluster.kubectl("logs", "drains")


def test_logs_can_be_cut_stamped_and_followed(cluster, tmp_path):
    script = f"seq 3; until [ -e {tmp_path}/go ]; do sleep 0.05; done; printf last"
    cluster.apply(
        pod("talks", shell(script), shell("echo other >&2", name="b"), restartPolicy="Never")
    )
    await_log(cluster, "talks", "3")

    def logs(*flags):
        return cluster.kubectl("logs", "talks", *flags)

    assert logs("--tail=2") == "2\n3\n"
    assert logs("--limit-bytes=3", "--since=1h") == "1\n2"
    assert logs("--since-time=2200-01-01T00:00:00Z") == ""
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z 3\n", logs("--timestamps", "--tail=1"))
    assert eventually(lambda: logs("-c", "b")) == "other\n"

    command = cluster.kubectl_command("logs", "-f", "--tail=1", "-c", "main", "talks")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "3\n"
        (tmp_path / "go").touch()
        assert follower.stdout.read() == "last"
    assert follower.returncode == 0


def test_logs_rotate(cluster):
    script = "seq -f %01000g 30000"
    lines = output_of(cluster, pod("floods", shell(script))).splitlines()
    assert 10_000 < len(lines) < 21_000
    assert [int(line) for line in lines[1:]] == list(range(30_002 - len(lines), 30_001))
    folder = cluster.dir / "pods" / cluster.get("pod", "floods")["metadata"]["uid"]
    assert sum(file.stat().st_size for file in folder.rglob("*.log*")) <= 20 << 20


def test_a_deployment_scales_rolls_out_and_is_collected(cluster, tmp_path):
    server = web_server(tmp_path, readinessProbe={"httpGet": {"port": "web"}})
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [server]}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    cluster.apply(
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}
    )

    def addresses():
        cluster.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
        pods = cluster.list("pods", "-l", "app=web")
        return {p["status"]["podIP"] for p in pods if "deletionTimestamp" not in p["metadata"]}

    cluster.kubectl("scale", "deployment/web", "--replicas=3")
    before = addresses()
    cluster.kubectl("rollout", "restart", "deployment/web")
    after = addresses()
    assert (len(before), len(after), before & after) == (3, 3, set())

    cluster.kubectl("delete", "deployment/web")
    eventually(lambda: not cluster.list("pods,replicasets", "-l", "app=web"))


def test_a_job_retries_and_completes(cluster, tmp_path):
    flaky = shell(f"[ -e {tmp_path}/tried ] || {{ touch {tmp_path}/tried; exit 1; }}")
    spec = {
        "completions": 2,
        "template": {"spec": {"restartPolicy": "OnFailure", "containers": [flaky]}},
    }
    cluster.apply(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": spec}
    )
    cluster.kubectl("wait", "job/job", "--for=condition=Complete", "--timeout=60s")
    restarts = [
        first(p["status"])["restartCount"] for p in cluster.list("pods", "-l", "job-name=job")
    ]
    assert sorted(restarts) == [0, 1]
