"""The manifests of llm-d's picker, with only the image changed."""

import contextlib
import os
import subprocess

import pytest
from harness.cluster import Cluster
from harness.gateway import Client, chat
from harness.picker import NOT_SERVING, SERVING, Picker
from harness.programs import DROVER
from harness.sim import Sim
from harness.tenant import Tenant
from harness.waiting import eventually

FREE_PORTS = ("--grpc-port", 0, "--grpc-health-port", 0, "--metrics-port", 0)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("drop-in") / "cluster", "--components", "none") as started:
        yield started


@pytest.fixture(scope="module")
def sim():
    with Sim() as started:
        yield started


def in_pod_of(tenant):
    return {**os.environ, "KUBECONFIG": tenant.cluster.kubeconfig, "NAMESPACE": tenant.name}


def test_llm_ds_arguments_work_with_no_command_and_with_single_dashes(cluster, sim):
    tenant = Tenant(cluster, "arguments").serve(sim)
    arguments = (
        "pool --pool-group inference.networking.k8s.io -zap-encoder json -v=4 --v 2 "
        "--tracing=false --enable-pprof=false --metrics-endpoint-auth=false -secure-serving=false "
        "--refresh-metrics-interval=100ms --refresh-prometheus-metrics-interval 5s "
        "--metrics-staleness-threshold=2s --grpc-max-recv-msg-size 25MB --enable-cert-reload "
        "--allow-experimental-plugins --zap-log-level=info --zap-time-encoding=iso8601 "
        "--total-queued-requests-metric vllm:num_requests_waiting"
    )
    flags = (*arguments.split(), "--lora-info-metric=", *FREE_PORTS)
    with Picker(*flags, command="-pool-name", env=in_pod_of(tenant)) as picker:
        assert picker.pick(chat()).destination == sim.endpoints[0]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ((), "give --pool-name"),
        (("--pool-name", "p", "--pool-group", "example.com"), "--pool-group"),
        (("--endpoint-selector", "a=b"), "--endpoint-target-ports"),
        (("--endpoint-selector", "a in", "--endpoint-target-ports", "1"), "--endpoint-selector"),
        (("--endpoints", "127.0.0.1:1", "--ha-enable-leader-election"), "needs a pool"),
        (("--endpoints", "127.0.0.1:1", "--max-queued", "5"), "without --flow-control"),
        (("--endpoints", "127.0.0.1:1", "--config-file", "/absent.yaml"), "/absent.yaml"),
    ],
)
def test_a_wrong_command_line_names_the_cause(flags, words):
    done = subprocess.run(
        [DROVER, "epp", *flags], capture_output=True, text=True, timeout=60, check=False
    )
    assert done.returncode != 0
    assert words in done.stderr


def test_only_the_leader_is_ready_and_it_hands_over_when_it_stops(cluster, sim):
    tenant = Tenant(cluster, "leader").serve(sim)
    flags = ("--pool-name", "pool", "--ha-enable-leader-election")
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(Picker(*flags, env=in_pod_of(tenant)))
        second = stack.enter_context(Picker(*flags, env=in_pod_of(tenant), ready=False))
        eventually(lambda: second.pick(chat()).destination)
        assert first.health.check_health("readiness") == SERVING
        assert second.health.check_health("readiness") == NOT_SERVING
        assert second.health.check_health("liveness") == SERVING
        assert cluster.get("lease", "epp-leader-pool.llm-d.ai", "leader")["spec"]["holderIdentity"]
        first.process.terminate()
        eventually(lambda: second.health.check_health("readiness") == SERVING)
        assert first.process.wait(60) == 0


def test_kubernetes_says_who_may_read_the_metrics(cluster, sim):
    tenant = Tenant(cluster, "guarded").serve(sim)
    for name in ("prometheus", "stranger"):
        tenant.kubectl("create", "serviceaccount", name)
    cluster.kubectl("create", "clusterrole", "scrape", "--verb=get", "--non-resource-url=/metrics")
    binding = ("--clusterrole=scrape", "--serviceaccount=guarded:prometheus")
    cluster.kubectl("create", "clusterrolebinding", "scrape", *binding)
    tokens = {n: tenant.kubectl("create", "token", n).strip() for n in ("prometheus", "stranger")}

    flags = ("--pool-name", "pool", "--metrics-endpoint-auth")
    with Picker(*flags, env=in_pod_of(tenant)) as picker:

        def read_as(token):
            headers = {"Authorization": f"Bearer {token}"}
            return Client(picker.metrics_url).request(path="/metrics", headers=headers)

        assert picker.status_page("/metrics").status == 401
        assert read_as("made-up").status == 401
        assert read_as(tokens["stranger"]).status == 403
        eventually(lambda: b"llm_d_epp_info" in read_as(tokens["prometheus"]).body)
        assert not any(token in picker.log_text() for token in tokens.values())


def test_failed_scrapes_are_counted_and_the_index_has_a_size():
    with Sim() as sim, Picker("--endpoints", sim.endpoints[0]) as picker:
        picker.pick(chat("word" * 6400))
        assert 90 <= picker.metric("llm_d_epp_prefix_indexer_size") <= 110
        assert picker.metric("inference_extension_prefix_indexer_size") > 0
        assert picker.metric("llm_d_epp_datalayer_poll_errors_total") == 0
        sim.fault(status=500, on="metrics")
        eventually(lambda: picker.metric("llm_d_epp_datalayer_poll_errors_total") > 0)
