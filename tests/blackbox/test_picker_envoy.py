"""`drover epp` with its default TLS, behind a real Envoy."""

import contextlib
import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.envoy import envoy_before
from harness.gateway import CHAT, chat, read_answer
from harness.picker import epp
from harness.scripted import Scripted, replying
from harness.sim import Sim
from harness.waiting import eventually

from bench.envoy_config import DESTINATION, SERVED_BY
from bench.processes import ask
from tools.models.tiny import write_tiny_model

pytestmark = pytest.mark.interop

RUNNING = "inference_objective_running_requests"
IN_BOTH_MODES = pytest.mark.parametrize("buffered", [False, True], ids=["duplex", "buffered"])


@contextlib.contextmanager
def behind_envoy(endpoints, *flags, **options):
    with (
        epp(endpoints, *flags, secure=True) as picker,
        envoy_before(picker.grpc_address, tls=True, **options) as envoy,
    ):
        yield envoy, picker


@pytest.fixture
def sim():
    with Sim("--record", "--max-model-len", 4_000_000, endpoints=3) as running:
        yield running


@pytest.fixture(scope="module")
def llama_cpp(tmp_path_factory):
    model = tmp_path_factory.mktemp("model") / "tiny.gguf"
    write_tiny_model(model)
    # The port is ours on 127.0.0.1, and so free on another loopback address.
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        host, port = "127.0.0.5", str(reserved.getsockname()[1])
        argv = ["llama-server", "--model", model, "--alias", "tiny", "--metrics", "--threads", "1"]
        with subprocess.Popen([*argv, "--host", host, "--port", port]) as engine:
            try:
                eventually(lambda: ask(f"{host}:{port}", "/health"))
                yield f"{host}:{port}"
            finally:
                engine.kill()


@IN_BOTH_MODES
def test_the_openai_client_streams_from_llama_cpp(llama_cpp, buffered):
    question = chat(model="tiny", max_tokens=30, temperature=0)
    usage = {"include_usage": True}
    with behind_envoy([llama_cpp], buffered=buffered) as (envoy, picker), envoy.openai() as client:
        assert [model.id for model in client.models.list()] == ["tiny"]
        whole = client.chat.completions.create(**question)
        *chunks, last = client.chat.completions.create(
            **question, stream=True, stream_options=usage
        )
        eventually(lambda: picker.metric("inference_objective_output_tokens_sum") == 60)
    pieces = [chunk.choices[0].delta.content or "" for chunk in chunks]
    assert len(pieces) > 10 and "".join(pieces) == whole.choices[0].message.content
    assert last.usage.completion_tokens == 30


@IN_BOTH_MODES
def test_a_token_arrives_at_once_and_a_client_that_leaves_frees_everything(buffered):
    with (
        Sim("--decode-time", "1h") as sim,
        behind_envoy(sim.endpoints, buffered=buffered) as (envoy, picker),
    ):
        connection = envoy.send(chat(stream=True))
        response = connection.getresponse()
        assert any(b'"content":" Thi' in line for line in response)
        assert picker.metric(RUNNING) == 1
        response.close()
        connection.close()
        eventually(lambda: sim.stats()["aborted"] == 1 and picker.metric(RUNNING) == 0)


@IN_BOTH_MODES
def test_large_bodies_pass_byte_for_byte(sim, buffered):
    # Once Envoy may buffer large bodies, one message can hold a whole request or response.
    flags = ["--grpc-max-recv-msg-size", "65Mi"] if buffered else []
    text = "".join(f"{n} é東🙂\\u00e9\\n" for n in range(200_000))
    body = f'{{ "seed":9007199254740993,\r\n"prompt":"{text}", "model" : "sim" }} '.encode()
    with behind_envoy(sim.endpoints[:1], *flags, buffered=buffered) as (envoy, _):
        assert envoy.request(body, "/v1/completions").status == 200
    assert len(body) > 4 << 20 and sim.stats()["last_request"]["body"] == body

    answer = json.dumps({"model": "sim", "data": list(range(700_000))}).encode()
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    with (
        Scripted(replying(head % len(answer) + answer)) as engine,
        behind_envoy([engine.address], *flags, buffered=buffered) as (envoy, _),
    ):
        assert envoy.request(chat()).body == answer


@IN_BOTH_MODES
def test_many_streams_at_once_each_get_their_own_answer(sim, buffered):
    def tokens_of(count):
        body = envoy.request(chat(f"question {count}", stream=True, max_tokens=count)).body
        assert body.endswith(b"data: [DONE]\n\n")
        return body.count(b'"delta":{"content":"')

    with behind_envoy(sim.endpoints, buffered=buffered) as (envoy, picker):
        with ThreadPoolExecutor(32) as clients:
            assert list(clients.map(tokens_of, range(1, 200))) == list(range(1, 200))
        eventually(lambda: picker.metric(RUNNING) == 0)


def chunked(body, trailer):
    return b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n%b\r\n\r\n" % (
        len(body),
        body,
        trailer,
    )


@IN_BOTH_MODES
def test_trailers_end_a_request(sim, buffered):
    body = json.dumps(chat()).encode()
    head = f"POST {CHAT} HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n".encode()
    with (
        behind_envoy(sim.endpoints[:1], buffered=buffered) as (envoy, _),
        envoy.raw(head + chunked(body, b"x-checksum: 1")) as sock,
    ):
        assert read_answer(sock).status == 200
    assert sim.stats()["last_request"]["body"] == body


@IN_BOTH_MODES
def test_trailers_end_a_response(buffered):
    script = replying(b"HTTP/1.1 200 OK\r\n" + chunked(b'{"id":"whole"}', b"x-checksum: 2"))
    with (
        Scripted(script) as engine,
        behind_envoy([engine.address], buffered=buffered) as (envoy, picker),
        contextlib.closing(envoy.send(chat(), headers={"Connection": "close"})) as connection,
    ):
        received = b"".join(iter(lambda: connection.sock.recv(65536), b""))
        eventually(lambda: picker.metric(RUNNING) == 0)
    assert received.endswith(b'{"id":"whole"}\r\n0\r\nx-checksum: 2\r\n\r\n')


@IN_BOTH_MODES
def test_errors_reach_the_client_and_leave_the_picker_serving(sim, buffered):
    with behind_envoy(sim.endpoints[:1], buffered=buffered) as (envoy, picker):
        for body in (b'{"model": ', {"messages": []}, {"model": "sim"}):
            answer = envoy.request(body)
            assert (answer.status, answer.body[:27]) == (400, b"inference error: BadRequest")
        assert sim.stats()["requests"] == 0
        sim.fault(status=429, count=1)
        assert envoy.request(chat()).status == 429
        sim.fault(action="reset", count=1)
        assert envoy.request(chat()).status == 503
        assert envoy.request(chat()).status == 200
        eventually(lambda: picker.metric(RUNNING) == 0)


@IN_BOTH_MODES
def test_a_client_cannot_choose_where_its_request_goes(sim, buffered):
    member, outsider, _ = sim.endpoints
    forged = {DESTINATION: outsider, "x-prefiller-host-port": outsider}
    with behind_envoy([member], buffered=buffered) as (envoy, _):
        assert envoy.request(chat(), headers=forged).served_by == member
        assert outsider not in sim.stats(0)["last_request"]["headers"].values()
        assert envoy.request(path="/v1/models", headers=forged).headers[SERVED_BY] == member
        assert envoy.request(b"", headers=forged).headers.get(SERVED_BY) != outsider
    assert sim.stats(1)["connections"] == 0


@IN_BOTH_MODES
def test_a_subset_hint_narrows_the_pick(sim, buffered):
    with behind_envoy(sim.endpoints, buffered=buffered, subset=sim.endpoints[2:]) as (envoy, _):
        assert {envoy.request(chat(f"{n}")).served_by for n in range(12)} == {sim.endpoints[2]}
    with behind_envoy(sim.endpoints[:2], buffered=buffered, subset=sim.endpoints[2:]) as (envoy, _):
        assert envoy.request(chat()).status == 503


@IN_BOTH_MODES
def test_envoy_retries_on_the_fallback_and_says_who_served(sim, buffered):
    config = {
        "apiVersion": "llm-d.ai/v1alpha1",
        "kind": "EndpointPickerConfig",
        "plugins": [{"type": "random-picker", "parameters": {"maxNumOfEndpoints": 2}}],
    }
    flags = ["--config-text", json.dumps(config), "--conformance"]
    failing, working, _ = sim.endpoints
    sim.fault(0, status=503)
    with behind_envoy([failing, working], *flags, buffered=buffered, pool=sim.endpoints) as (
        envoy,
        _,
    ):

        def failed_over_thrice():
            answer = envoy.request(chat())
            served = answer.headers["x-conformance-test-served-endpoint"]
            if (answer.status, served) != (200, working):
                pytest.fail(f"{answer.status} from {served}")
            return sim.stats(0)["requests"] >= 3

        eventually(failed_over_thrice)
    assert sim.stats(2)["requests"] == 0


@IN_BOTH_MODES
@pytest.mark.parametrize(("fail_open", "status"), [(True, 200), (False, 500)])
def test_without_its_picker_envoy_follows_the_failure_mode(sim, buffered, fail_open, status):
    options = {"buffered": buffered, "fail_open": fail_open, "pool": sim.endpoints}
    with behind_envoy(sim.endpoints[:1], **options) as (envoy, picker):
        assert {envoy.request(chat()).served_by for _ in range(3)} == {sim.endpoints[0]}
        picker.process.kill()
        picker.process.wait()
        # In full duplex, Envoy cannot go on once it has handed over a part of the body.
        request = {"body": chat()} if buffered else {"path": "/v1/models"}
        assert [envoy.request(**request).status for _ in range(3)] == [status] * 3
