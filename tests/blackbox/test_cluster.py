"""`drover up` and `drover down`: the folder, the ports, the credentials, and every way to stop."""

import http.client
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from harness.cluster import Cluster, run
from harness.pods import await_log, await_phase, await_status, core, first, is_ready, pod, shell
from harness.programs import DROVER
from harness.waiting import eventually

BARE = ("--components", "none")
OTHERS_CRDS = ("nodeclaims.karpenter.sh", "openmodels.llmaz.io")
# One child leaves the session, and one also its parent and every variable.
ESCAPES = shell("setsid sleep 600 & (env -i setsid sleep 600 &); echo running; exec sleep 600")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("with space"), *BARE) as running:
        running.apply(pod("escapes", ESCAPES))
        yield running


@pytest.fixture
def cluster(shared):
    shared.up()
    await_status(shared, "escapes", is_ready)
    await_log(shared, "escapes", "running")
    return shared


def failure_of(*args, **options):
    done = subprocess.run(
        [DROVER, *args], capture_output=True, text=True, timeout=120, check=False, **options
    )
    assert done.returncode != 0, done.stdout
    return done.stderr


def tree_of(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def alive(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if lives(process)]


def naming(folder):
    return [
        p
        for p in psutil.process_iter(["cmdline"])
        if str(folder) in " ".join(p.info["cmdline"] or [])
    ]


def manifest_of(cluster):
    return json.loads((cluster.dir / "drover-cluster.json").read_text())


def test_missing_programs_are_named(tmp_path):
    message = failure_of("up", "--dir", tmp_path / "new", env={"PATH": str(tmp_path)})
    assert "not on PATH: etcd, kube-apiserver, kube-scheduler, kube-controller-manager" in message
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("command", ["up", "down"])
@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("thesis.txt", "mine", "is not empty and is not a Drover cluster"),
        ("drover-cluster.json", '{"format": 2}', "has format 2, but this Drover reads up to 1"),
        ("drover-cluster.json", "{", "is damaged"),
    ],
)
def test_other_folders_are_refused_and_left_alone(tmp_path, command, name, content, says):
    (tmp_path / name).write_text(content)
    assert says in failure_of(command, "--dir", tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, content)]


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--listen", "nonsense"], "--listen"),
        (["--components", "none,gateway"], "none cannot be combined"),
        (["--node", "a,gpus=many"], '--node: "gpus=many"'),
        (["--node", "a,gpus=0.5"], "not a whole number"),
        (["--catalog", "absent.json"], "absent.json: No such file"),
        (["-o", "xml"], "must be text or json"),
    ],
)
def test_bad_flags_are_named(tmp_path, flags, says):
    assert says in failure_of("up", "--dir", tmp_path, *flags)


def test_a_chosen_port_that_is_taken_is_an_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"cannot listen on {address}" in failure_of(
            "up", "--dir", tmp_path, "--listen", address
        )


def test_a_part_that_fails_shows_its_log_and_leaves_nothing(tmp_path):
    broken = tmp_path / "kube-apiserver"
    broken.write_text("#!/bin/sh\necho my last words >&2\nexit 9\n")
    broken.chmod(0o755)
    env = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    message = failure_of("up", "--dir", tmp_path / "cluster", *BARE, env=env)
    assert message.startswith("drover: kube-apiserver exited with status 9")
    assert message.endswith("\n  my last words\n")
    assert not naming(tmp_path)


def test_ctrl_c_while_up_waits_leaves_nothing(tmp_path):
    with subprocess.Popen(
        [DROVER, "up", "--dir", tmp_path, *BARE], stderr=subprocess.PIPE, text=True
    ) as up:
        eventually((tmp_path / "logs" / "kube-apiserver.log").exists)
        up.send_signal(signal.SIGINT)
        assert "stopped before the cluster was ready" in up.stderr.read()
    assert up.returncode == 1
    assert not naming(tmp_path)


def test_up_on_a_running_cluster_only_reports_it(cluster):
    before = cluster.pids()
    report = json.loads(run(DROVER, "up", "--dir", cluster.dir, "-o", "json"))
    assert report == {
        "gateway": None,
        "metrics": None,
        "console": None,
        "kubeconfig": cluster.kubeconfig,
        "dir": str(cluster.dir),
    }
    with_flags = [DROVER, "up", "--dir", cluster.dir, "--node", "late"]
    assert (
        "flags change nothing" in subprocess.run(with_flags, capture_output=True, text=True).stderr
    )
    assert cluster.pids() == before
    assert "inferencepools" in cluster.kubectl("api-resources")


def test_a_space_in_the_folder_does_not_split_a_pods_paths(cluster, tmp_path):
    (tmp_path / "my $files").mkdir()
    (tmp_path / "my $files" / "note").write_text("from the host")
    volumes = [
        {"name": "scratch", "emptyDir": {}},
        {"name": "host", "hostPath": {"path": str(tmp_path / "my $files")}},
    ]
    mounts = [{"name": each["name"], "mountPath": f"/{each['name']}"} for each in volumes]
    script = (
        "set -e; set -- /scratch /host $HOME $TMPDIR; test $# = 4; cd $3; cp /host/note /scratch"
    )
    container = shell(f"{script}; cat /scratch/note", volumeMounts=mounts)
    cluster.apply(pod("spaces", container, volumes=volumes, restartPolicy="Never"))
    await_phase(cluster, "spaces", "Succeeded")
    assert cluster.kubectl("logs", "spaces").strip() == "from the host"


def test_an_enormous_limit_does_not_strand_a_pod(cluster):
    resources = {"requests": {"memory": "1Mi"}, "limits": {"memory": "100E"}}
    cluster.apply(pod("enormous", shell("true", resources=resources), restartPolicy="Never"))
    await_phase(cluster, "enormous", "Succeeded")


def test_files_are_private_and_ports_want_the_right_certificate(cluster):
    credentials = cluster.dir / "credentials"
    for path in (cluster.dir, Path(cluster.kubeconfig), *credentials.iterdir()):
        assert path.stat().st_mode & 0o077 == 0, path

    def listeners(process):
        return [c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN]

    assert {a.ip for p in tree_of(cluster.pid_of("supervisor")) for a in listeners(p)} == {
        "127.0.0.1"
    }

    def status_of(part, authority, client, path):
        context = ssl.create_default_context(cafile=credentials / f"{authority}.crt")
        if client:
            context.load_cert_chain(credentials / f"{client}.crt", credentials / f"{client}.key")
        [address] = listeners(psutil.Process(cluster.pid_of(part)))
        connection = http.client.HTTPSConnection(*address, context=context, timeout=30)
        try:
            connection.request("GET", path)
            return connection.getresponse().status
        except OSError:
            return "refused"
        finally:
            connection.close()

    for part, name, path in (("etcd", "etcd", "/health"), ("node-agent", "node", "/readyz")):
        answers = [
            status_of(part, f"{name}-ca", client, path)
            for client in (f"{name}-client", "admin", None)
        ]
        assert answers == [200, "refused", "refused"], part
    assert status_of("kube-apiserver", "api-ca", None, "/api") == 401


def test_drovers_account_can_do_only_what_it_needs(cluster):
    def allowed(question):
        kubeconfig = cluster.dir / "credentials" / "drover.kubeconfig"
        command = cluster.kubectl_command(
            f"--kubeconfig={kubeconfig}", "auth", "can-i", *question.split()
        )
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    granted = [
        "watch pods -A",
        "list inferencepools -A",
        "update leases/drover-models",
        "get secrets -A",
        "patch pods -A",
        "create pods -A",  # Providers and launchers.
        "create secrets -A",  # Their token.
        "create nodeclaims",
        "patch configmaps/drover-capacity",
    ]
    denied = [
        "list secrets",
        "watch secrets",
        "create pods --subresource=exec",
        "patch secrets",
        "update leases -n default",
        "patch nodes",
        "patch nodepools",
        "delete configmaps/other",
    ]
    assert [question for question in granted + denied if allowed(question)] == granted


def test_a_killed_api_server_comes_back_and_pods_run_on(cluster):
    restarts = first(cluster.get("pod", "escapes")["status"])["restartCount"]
    killed = cluster.pid_of("kube-apiserver")
    os.kill(killed, signal.SIGKILL)
    eventually(lambda: cluster.pid_of("kube-apiserver") != killed)
    assert first(await_status(cluster, "escapes", is_ready))["restartCount"] == restarts


def test_a_killed_agent_takes_its_pods_along_and_the_next_runs_them(cluster):
    restarts = first(cluster.get("pod", "escapes")["status"])["restartCount"]
    processes = tree_of(cluster.pid_of("node-agent"))
    assert [p.name() for p in processes].count("sleep") == 3
    processes[0].kill()
    eventually(lambda: not alive(processes))
    status = await_status(cluster, "escapes", lambda s: first(s)["restartCount"] == restarts + 1)
    assert "the node stopped" in first(status)["lastState"]["terminated"]["message"]


def test_a_killed_keeper_does_not_free_its_container(cluster):
    cluster.apply(
        pod("kept", shell("setsid sleep 600 & echo child $!; wait"), restartPolicy="Never")
    )
    child = psutil.Process(int(await_log(cluster, "kept", "child").split()[1]))
    keeper = child.parent().parent()
    assert keeper.name() == "drover-keep"
    keeper.kill()
    assert first(await_phase(cluster, "kept", "Failed"))["state"]["terminated"]["exitCode"] == 137
    assert not alive([child])


def test_objects_ports_and_credentials_survive_down(cluster, tmp_path):
    once = pod("once", shell("exec sleep 600"), restartPolicy="Never")
    cluster.apply(core("ConfigMap", "kept", data={"a": "b"}), once)
    # As in a folder of an earlier version.
    cluster.kubectl("delete", "crd/nodepools.karpenter.sh")
    cluster.kubectl("patch", "clusterrole/drover", "-p", '{"rules": []}')
    await_phase(cluster, "once", "Running")
    before = cluster.get("pod", "escapes")["status"]
    old_kubeconfig = tmp_path / "kubeconfig"
    old_kubeconfig.write_text(Path(cluster.kubeconfig).read_text())
    processes = tree_of(cluster.pid_of("supervisor"))
    os.kill(cluster.pid_of("kube-apiserver"), signal.SIGSTOP)

    cluster.down()
    assert not alive(processes)
    assert "No cluster is running" in run(DROVER, "down", "--dir", cluster.dir)
    (cluster.dir / "credentials" / "etcd-ca.key").write_text("damaged")

    cluster.up()
    assert "kept" in cluster.kubectl(f"--kubeconfig={old_kubeconfig}", "get", "configmap/kept")
    after = await_status(cluster, "escapes", is_ready)
    assert (after["podIP"], first(after)["restartCount"]) == (
        before["podIP"],
        first(before)["restartCount"] + 1,
    )
    await_phase(cluster, "once", "Failed")
    cluster.kubectl("--as=system:serviceaccount:drover-system:drover", "get", "nodepools")


def test_karpenters_crds_are_printed_only_on_request():
    def groups(*flags):
        crds = json.loads(run(DROVER, "crds", "-o", "json", *flags))["items"]
        return {crd["spec"]["group"] for crd in crds}

    assert groups("--karpenter") == {"karpenter.sh"}
    assert "llmaz.io" in groups() and "karpenter.sh" not in groups()


def give_another_schema(cluster, name):
    crd = cluster.get("crd", name)
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "Its maker's own."
    cluster.apply({**crd, "metadata": {"name": name}})
    return crd["spec"]


def test_what_a_user_did_with_kubectl_does_not_stop_the_next_up(cluster):
    hook = {
        "name": "absent.drover.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": "https://127.0.0.1:1"},
        "rules": [
            {
                "apiGroups": ["*"],
                "apiVersions": ["*"],
                "operations": ["*"],
                "resources": ["clusterroles"],
            }
        ],
    }
    kind = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
    }
    cluster.apply({**kind, "metadata": {"name": "absent"}, "webhooks": [hook]})
    cluster.kubectl("delete", "namespace", "drover-system", "--wait=false")
    theirs = [give_another_schema(cluster, name) for name in OTHERS_CRDS]
    cluster.down()
    cluster.up()
    assert cluster.get("namespace", "drover-system")["status"]["phase"] == "Active"
    assert [cluster.get("crd", name)["spec"] for name in OTHERS_CRDS] == theirs
    cluster.kubectl("delete", "validatingwebhookconfiguration/absent")


def test_a_killed_supervisor_leaves_nothing_and_the_foreground_stops_on_ctrl_c(cluster):
    processes = tree_of(cluster.pid_of("supervisor"))
    processes[0].kill()
    eventually(lambda: not alive(processes))

    command = [DROVER, "up", "--foreground", "--dir", cluster.dir, *BARE]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as up:
        try:
            assert up.stdout.readline() == "The cluster is ready.\n"
            await_status(cluster, "escapes", is_ready)
            processes = tree_of(up.pid)
        finally:
            up.send_signal(signal.SIGINT)
    assert up.returncode == 0
    assert not alive(processes)


def test_clusters_that_start_together_share_nothing(tmp_path):
    a, b = Cluster(tmp_path / "a", *BARE), Cluster(tmp_path / "b", *BARE)
    with socket.create_server(("127.0.0.1", 0)) as free:
        wishes = {"format": 1, "apiPort": free.getsockname()[1], "podNetwork": 200}
    for cluster in (a, b):
        cluster.dir.mkdir()
        (cluster.dir / "drover-cluster.json").write_text(json.dumps(wishes))
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Cluster.up, (a, b, a)))
        for key in ("apiPort", "podNetwork"):
            assert manifest_of(a)[key] != manifest_of(b)[key]
        assert a.log_of("supervisor").count("etcd started") == 1
    finally:
        a.down()
        b.down()
    assert not naming(tmp_path)


def test_the_gateway_keeps_its_port_and_a_deleted_folder_stops_it(tmp_path):
    def models(cluster):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{cluster.gateway}/v1/models", timeout=30) as answer:
            return json.load(answer)["data"]

    with Cluster(tmp_path / "cluster") as cluster:
        addresses = (cluster.gateway, cluster.metrics)
        assert models(cluster) == []
        cluster.down()
        cluster.up_args = ()
        cluster.up()
        assert (cluster.gateway, cluster.metrics) == addresses
        assert models(cluster) == []

        processes = tree_of(cluster.pid_of("supervisor"))
        shutil.rmtree(cluster.dir)
        cluster.up_args = BARE
        cluster.up()  # A new cluster, which the old one must not take for its own.
        eventually(lambda: not alive(processes))
        assert alive(tree_of(cluster.pid_of("supervisor")))
