"""A release's life under the real Helm: its pods run, serve, are upgraded, rolled back and removed.

The tests follow one another on one cluster."""

import contextlib
import itertools
import json
import re
import subprocess
from pathlib import Path

import pytest
from harness.adapters import ON_DEMAND, peft_folder
from harness.capacity_kinds import gpu_flavor, node_pool, write_catalog
from harness.chart import IMAGE, Release
from harness.cluster import Cluster, run
from harness.console import Console
from harness.evaluation import Lab, score_of
from harness.gateway import Client, chat
from harness.models import flavor, open_model, playground, preset, sim_runtime
from harness.models_team import denials, engine_of, name_of
from harness.monitoring import (
    alerts,
    dashboard_queries,
    labels_by_metric,
    prometheus,
    reads_the_picker,
    series_in,
)
from harness.programs import DROVER
from harness.rights import api_of
from harness.traffic import PickerTraffic, Traffic
from harness.waiting import eventually

THEIRS = "inferenceobjectives.llm-d.ai"
MISSING = "qualitygates.drover.dev", "lmevaljobs.trustyai.opendatahub.io"


def install(release, tag, wait=True):
    settings = ("components.capacity=true", "evaluation.allowCode=true", f"image.tag={tag}")
    return release.install(
        *settings,
        wait=wait,
        capacity={"catalog": Path(release.cluster.catalog).read_text()},
        networkPolicies={"namespaces": ["default"]},
        router={"extraArgs": ["--secure-serving=false"]},
    )


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    flags = ("--components", "none", "--catalog", write_catalog(folder))
    with Cluster(folder / "cluster", *flags) as cluster, Release(cluster) as made:
        cluster.kubectl("delete", "crd", *MISSING)
        theirs = cluster.get("crd", THEIRS)
        theirs["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "Theirs."
        cluster.apply({**theirs, "metadata": {"name": THEIRS}})
        made.notes = install(made, "one")
        yield made


@pytest.fixture(scope="module")
def lab(release, tmp_path_factory):
    """`chat` serves from a machine that was bought, and has an adapter. `napper` sleeps."""
    lab = Lab(release.cluster, release)
    lab.sleeps = True
    release.cluster.apply(node_pool())
    lab.declare(sim_runtime("vllm", preset("default", "--decode-time", "5ms")))
    lab.declare(open_model("chat", gpu_flavor("l4")))
    lora = {"drover.dev/lora": "true"}
    lab.create(playground("chat", "chat", None, lora, config={"backendName": "vllm"}))
    lab.add("napper", gpus=0, managed_capacity="false")
    lab.declare(open_model("late", flavor("unsold", rack="late")))
    unmanaged, elastic = (
        {"drover.dev/managed-capacity": "false"},
        {"minReplicas": 0, "maxReplicas": 1},
    )
    lab.create(playground("late", "late", None, unmanaged, replicas=0, elasticConfig=elastic))
    spec = {"baseModel": "chat", "artifactURL": peft_folder(tmp_path_factory.mktemp("sql"))}
    head = {"apiVersion": "model.aibrix.ai/v1alpha1", "kind": "ModelAdapter"}
    metadata = {"name": "sql", "annotations": ON_DEMAND}
    lab.of("modeladapters").create({**head, "metadata": metadata, "spec": spec})
    lab.await_serving("chat")
    for pod in release.pods("router"):
        for name in ("chat", "napper", "late", "sql"):
            lab.await_listed(name, Client(f"http://{pod['status']['podIP']}:8080"))
    return lab


def rest(lab):
    """Puts `napper` to sleep by its idle timeout, and returns the sleeper."""
    lab.annotate("napper", {"drover.dev/idle-timeout": "1s"})
    [sleeper] = lab.await_zero("napper")
    lab.annotate("napper", {"drover.dev/idle-timeout": None})
    return sleeper


def lives_in(lab):
    """What would differ after any restart."""
    return {
        pod["metadata"]["uid"]: [it["restartCount"] for it in pod["status"]["containerStatuses"]]
        for pod in lab.of("pods").list(labelSelector="drover.dev/service!=late")
        if pod["status"]["phase"] == "Running"
    }


def images_of(lab, name):
    template = lab.of("deploy").get(name)["spec"]["template"]
    return {*re.findall(rf"{IMAGE}:(\w+)", json.dumps(template))}


def test_it_installs_the_crds_that_are_missing_and_its_replicas_start(release, lab):
    assert "drover uninstall" in release.notes
    assert all(release.cluster.get("crd", name) for name in MISSING)
    assert "Theirs." in json.dumps(release.cluster.get("crd", THEIRS))
    assert not release.cluster.list("jobs", ns=release.home)
    assert release.of("leases").get("drover-models")["spec"]["holderIdentity"]
    assert len(release.of("leases").list(labelSelector="drover.dev/router")) == 2


def test_it_serves_a_model_an_adapter_a_sleeper_and_an_evaluation(release, lab):
    lab.dataset("sums", json.dumps({"prompt": "1 + 1 =", "answer": "2"}))
    lab.real("job", "sql")
    assert lab.answer("chat") == lab.answer("sql")
    lab.answer("napper")
    assert lab.of("services").get("chat-picker")
    assert score_of(lab.await_end("job")) == 0, "the simulator cannot add"
    assert not denials(release) and "forbidden" not in release.log_text()


def test_each_controllers_console_sees_the_cluster_and_both_routers(release, lab):
    lines = [
        json.loads(it) for it in release.log_text().splitlines() if "serving the console" in it
    ]
    assert len(lines) == 2
    for console in (Console(line["url"]) for line in lines):
        overview = console.get("/api/overview").body
        assert b"napper" in overview and b"Forbidden" not in overview
        eventually(lambda console=console: console.routers() == [None, None])
        assert console.chat(chat(model=lab.model("chat"))).status == 200


def test_the_network_policies_cover_pods_with_control_routes_and_admit_drover(release, lab):
    def chosen(pods, selector):
        terms = [*map("=".join, selector.get("matchLabels", {}).items())]
        terms += [each["key"] for each in selector.get("matchExpressions", [])]
        return {name_of(pod) for pod in pods.list(labelSelector=",".join(terms))}

    policies = [each["spec"] for each in release.cluster.list("networkpolicies")]
    covered = set().union(*(chosen(lab.of("pods"), each["podSelector"]) for each in policies))
    assert covered == {name_of(pod) for pod in lab.pods("chat") + lab.pods("napper")}
    for policy in (each for each in policies if "leaderworkerset" not in str(each["podSelector"])):
        peer = policy["ingress"][0]["from"][0]
        assert chosen(api_of(release.cluster).of("namespaces"), peer["namespaceSelector"]) == {
            release.home
        }
        assert chosen(release.of("pods"), peer["podSelector"]) == {*map(name_of, release.pods())}


@contextlib.contextmanager
def a_request_waiting(release, lab):
    """For the model `late`, which no node suits. Gives the metrics that are then served."""

    def look():
        pages = [release.metrics_of(pod).status_page("/metrics").body for pod in release.pods()]
        served = labels_by_metric(b"".join(pages).decode())
        return "drover_queued_requests" in served and served

    with contextlib.closing(release.send(chat(model=lab.model("late")))) as connection:
        yield connection, eventually(look)


def test_every_metric_of_the_dashboard_and_the_alerts_is_served(release, lab):
    with a_request_waiting(release, lab) as (_, served):
        queries = dashboard_queries() + [alert["expr"] for alert in alerts()]
        for query in itertools.filterfalse(reads_the_picker, queries):
            metrics, labels = series_in(query)
            assert metrics <= served.keys(), query
            assert labels <= set().union(*(served[name] for name in metrics)), query


@pytest.mark.interop
def test_a_real_prometheus_draws_every_panel(release, lab, tmp_path):
    jobs = {
        f"drover-{role}": [f"{pod['status']['podIP']}:9090" for pod in release.pods(role)]
        for role in ("router", "controller")
    }
    lab.scripted("shown")
    lab.answer("napper")
    with prometheus(tmp_path, jobs) as ask, Traffic(release, lab.model("chat"), 1):
        with a_request_waiting(release, lab):
            eventually(lambda: ask("query", query="drover_queued_requests")["result"])
            queued = ask("query", query="drover_queued_requests")["result"][0]["value"][0]
        for query in itertools.filterfalse(reads_the_picker, dashboard_queries()):
            at = {"time": queued} if "queued" in query else {}
            eventually(lambda: ask("query", query=query, **at)["result"], what=query)  # noqa: B023
        rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
        assert [(it["health"], it["state"]) for it in rules if "Down" in it["name"]] == [
            ("ok", "inactive")
        ] * 2
        assert [it["health"] for it in rules] == ["ok"] * len(alerts())


def test_an_upgrade_and_a_rollback_fail_no_request_and_restart_nothing(release, lab):
    sleeper = rest(lab)
    lab.scripted("long")
    lab.await_bar("long")
    before, logs = lives_in(lab), release.log_text()

    with (
        Traffic(release, lab.model("chat"), 2) as base,
        Traffic(release, lab.model("sql"), 2),
        PickerTraffic(release, f"chat-picker.{lab.name}", "chat") as picks,
    ):
        with a_request_waiting(release, lab) as (held, _):
            old = {*map(name_of, release.pods())}
            install(release, "two", wait=False)
            eventually(lambda: not old & {*map(name_of, release.pods(leaving=False))}, 120)
            lab.node(1, rack="late")
            assert held.getresponse().status == 200, "an old router and a new leader served it"
        release.await_rollout()
        lab.create(playground("fresh", "chat", config={"backendName": "vllm"}, replicas=0))
        assert eventually(lambda: images_of(lab, "fresh")) == {"two"}
        lab.advance("long")
        lab.await_bar("long", "7/10")
        base.wait_for_more()
        logs += release.log_text()

        release.rollback()
        eventually(lambda: images_of(lab, "fresh") == {"one"}, what="one with no pods to follow")
        base.wait_for_more()
        picks.wait_for_more()

    assert before.items() <= lives_in(lab).items()
    assert images_of(lab, "chat") == images_of(lab, "napper") == {"one"}
    assert len(lab.of("rs").list(labelSelector="drover.dev/service in (chat,napper)")) == 2
    assert lab.answer("napper").startswith(f"{sleeper['status']['podIP']}:")
    lab.finish("long")
    lab.await_end("long")
    assert lab.starts("long") == 1
    assert "forbidden" not in logs + release.log_text()


def test_once_it_is_removed_the_model_still_runs_and_nothing_is_stuck(release, lab):
    [engine] = lab.pods("chat")
    uninstall = (DROVER, "uninstall", "--kubeconfig", release.cluster.kubeconfig)
    refused = subprocess.run(uninstall, capture_output=True, text=True)
    assert refused.returncode == 1 and "serving/drover-router-" in refused.stderr

    release.uninstall()
    # Helm takes their rights away while they stop, so they may have left their Leases held.
    release.of("leases").delete()
    print(run(*uninstall))
    assert all(release.cluster.get("crd", name) for name in MISSING)
    assert engine_of(engine).request(chat(model="chat")).status == 200
    lab.of("modeladapters").delete()
    lab.jobs.delete()
    eventually(lambda: not lab.of("modeladapters").list() and not lab.jobs.list())
