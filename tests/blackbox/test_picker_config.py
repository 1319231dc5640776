"""An EndpointPickerConfig, as `drover epp` and `drover route` follow it."""

import base64
import json
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness.certificates import make_certificate
from harness.gateway import TIMEOUT, chat, route
from harness.picker import Picker, epp
from harness.picker_config import config, plugin
from harness.programs import DROVER
from harness.scripted import OK, Scripted
from harness.waiting import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "picker-config.yaml"


def file_config(path, *plugins, **sections):
    return config(
        plugin("file-discovery", path=str(path), watchFile=True),
        *plugins,
        dataLayer={"discovery": {"pluginRef": "file-discovery"}},
        **sections,
    )


def write_endpoints(path, **pods):
    """Each pod is an engine and its role."""
    entries = []
    for name, (engine, role) in pods.items():
        host, port = engine.address.split(":")
        labels = {"llm-d.ai/role": role}
        entries.append({"name": name, "address": host, "port": port, "labels": labels})
    path.write_text(json.dumps({"endpoints": entries}))


def addresses(engines):
    return [engine.address for engine in engines]


@pytest.fixture
def engines():
    with ExitStack() as stack:
        yield [stack.enter_context(Scripted(OK)) for _ in range(3)]


@pytest.mark.parametrize("command", ["epp", "route"])
def test_a_plugin_that_we_lack_stops_start_up_with_its_name(command, engines):
    flags = config(plugin("queue-scorer"), plugin("latency-scorer"))
    argv = [DROVER, command, "--endpoints", engines[0].address, *flags]
    ended = subprocess.run(argv, capture_output=True, text=True, timeout=TIMEOUT, check=False)
    assert ended.returncode != 0
    assert "latency-scorer" in ended.stderr and "plugins[1]" in ended.stderr


def test_the_example_gives_a_fallback_and_keeps_a_prompt_where_it_is_cached(engines):
    with epp(addresses(engines), "--config-file", EXAMPLE) as picker:
        picks = [picker.pick(chat("story " * 500)).destination.split(",") for _ in range(8)]
    assert len({first for first, _ in picks}) == 1
    assert all(first != second and second in addresses(engines) for first, second in picks)


def test_endpoints_follow_their_file_and_outlast_a_bad_one(engines, tmp_path):
    path = tmp_path / "endpoints.yaml"
    write_endpoints(path, old=(engines[0], "decode"))
    with Picker(*file_config(path, plugin("decode-filter"))) as picker:
        assert picker.pick(chat()).destination == engines[0].address

        def complaints():
            return [line["error"] for line in picker.logged("keeping the last good endpoints file")]

        for text, complaint in [("endpoints: [{address: 127.0.0.1}]", "port"), ("", "is empty")]:
            path.write_text(text)
            eventually(lambda complaint=complaint: complaint in "".join(complaints()))
            assert picker.pick(chat()).destination == engines[0].address

        write_endpoints(path, old=(engines[0], "prefill"), new=(engines[1], "decode"))
        eventually(lambda: picker.pick(chat()).destination == engines[1].address)
        assert {picker.pick(chat()).destination for _ in range(10)} == {engines[1].address}


def test_a_session_token_leads_back_to_its_endpoint(engines, tmp_path):
    path = tmp_path / "endpoints.yaml"
    pods = {engine.address: f"pod{i}" for i, engine in enumerate(engines)}
    write_endpoints(path, **{pods[engine.address]: (engine, "decode") for engine in engines})
    with Picker(*file_config(path, plugin("session-affinity-scorer"))) as picker:
        with picker.open(chat()) as call:
            home = call.decision().destination
            token = call.respond(b"{}").headers["x-session-token"]
        assert base64.b64decode(token).decode() == f"default/{pods[home]}"
        session = {"x-session-token": token}
        assert {picker.pick(chat(), session).destination for _ in range(12)} == {home}


def test_the_gateway_keeps_sessions_too(engines):
    with route(addresses(engines), *config(plugin("session-affinity-filter"))) as gateway:
        session = {"x-session-token": gateway.request(chat()).headers["x-session-token"]}
        for _ in range(11):
            assert gateway.request(chat(), headers=session).status == 200
    assert sorted(engine.posts for engine in engines) == [0, 0, 12]


def test_a_long_new_prompt_is_sent_to_a_prefiller(engines, tmp_path):
    path = tmp_path / "endpoints.yaml"
    decoder, prefiller, _ = engines
    write_endpoints(path, decoder=(decoder, "decode"), prefiller=(prefiller, "prefill"))
    flags = file_config(
        path,
        plugin("decode-filter"),
        plugin("prefill-filter"),
        plugin("prefix-based-pd-decider", nonCachedTokens=100),
        plugin("disagg-profile-handler", deciders={"prefill": "prefix-based-pd-decider"}),
        schedulingProfiles=[
            {"name": stage, "plugins": [{"pluginRef": f"{stage}-filter"}]}
            for stage in ("prefill", "decode")
        ],
    )
    long = "story " * 500
    with Picker(*flags) as picker:
        for text, expected in [("short", None), (long, prefiller.address), (long, None)]:
            reply = picker.pick(chat(text))
            assert reply.destination == decoder.address
            assert reply.headers.get("x-prefiller-host-port") == expected


def test_load_is_read_from_the_series_that_the_config_names(engines):
    def report(*queues):
        for engine, queued in zip(engines, queues, strict=True):
            engine.metrics = (
                f'jobs{{state="done"}} {900 - 9 * queued}\njobs{{state="queued"}} {queued}\n'
            )

    mine = {"name": "mine", "queuedRequestsSpec": "jobs{state=queued}"}
    flags = config(
        plugin("core-metrics-extractor", defaultEngine="mine", engineConfigs=[mine]),
        plugin("queue-scorer"),
        plugin("max-score-picker", maxNumOfEndpoints=3),
    )
    report(10, 20, 30)
    with epp(addresses(engines), *flags) as picker:
        eventually(lambda: picker.pick(chat()).destination.split(",") == addresses(engines))
        report(30, 20, 10)
        eventually(lambda: picker.pick(chat()).destination.split(",") == addresses(engines)[::-1])


def test_metrics_can_be_on_a_port_of_their_own_behind_mutual_tls(engines, tmp_path):
    certificate, key = map(str, make_certificate(tmp_path, "both-ends"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    with Scripted(OK, metrics="vllm:num_requests_waiting 7\n", tls=tls) as exporter:
        source = plugin(
            "metrics-data-source",
            scheme="https",
            port=exporter.server.server_port,
            insecureSkipVerify=False,
            caCertPath=certificate,
            clientCertPath=certificate,
            clientKeyPath=key,
        )
        with epp([engines[0].address], *config(source)) as picker:
            eventually(lambda: picker.metric("inference_pool_per_pod_queue_size") == 7)
