"""Each mistake gets an OpenAI-style error that names it, and harms nobody else."""

import json
import re
import select
import socket
import subprocess
from pathlib import Path

import pytest
from harness.gateway import CHAT, chat, read_answer, route
from harness.programs import DROVER, SANITIZED
from harness.sim import Sim
from harness.waiting import eventually

POST = f"POST {CHAT} HTTP/1.1\r\nContent-Type: application/json\r\n".encode()
MIB = 1 << 20


@pytest.fixture(scope="module")
def sim():
    with Sim() as started:
        yield started


@pytest.fixture(scope="module")
def gateway(sim):
    with route(sim.endpoints) as started:
        yield started


@pytest.fixture(autouse=True)
def still_serves(gateway):
    yield
    assert gateway.request(chat()).status == 200


@pytest.mark.parametrize(
    ("body", "status", "code", "words"),
    [
        (b"", 400, "invalid_json", "ends too soon"),
        (b'{"model":"sim","messages":[}', 400, "invalid_json", "at byte 27"),
        (b'{"model":"sim","messages":"\xff"}', 400, "invalid_json", "UTF-8"),
        (b'["sim"]', 400, "invalid_json", "must be a JSON object"),
        (b'{"messages":[]}', 400, "missing_model", "no `model`"),
        (b'{"model":7,"messages":[]}', 400, "invalid_model", "must be a string"),
        (b'{"model":"sim"}', 400, "missing_field", "no `messages`"),
        (b'{"model":"<b>\\n\\"","messages":[]}', 404, "model_not_found", '`<b>\n"`'),
        (b'{"model":"sim","messages":' + b"[" * MIB, 400, "json_too_deep", "128 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_never_reaches_an_engine(gateway, sim, body, status, code, words):
    before = sim.stats()["requests"]
    connection = gateway.connection()
    answer = gateway.request(body, connection=connection)
    assert answer.refusal == (status, code)
    assert words in answer.json["error"]["message"]
    assert answer.headers["X-Request-Id"]
    assert sim.stats()["requests"] == before
    assert connection.sock, "the connection stays usable"
    connection.close()


@pytest.mark.parametrize(
    ("data", "status", "code", "words"),
    [
        (
            POST + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n{} ",
            400,
            "invalid_http",
            "Content-Length",
        ),
        (
            POST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
            400,
            "invalid_http",
            "conflict",
        ),
        (POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400, "invalid_http", "chunked"),
        (POST + b"X: " + b"x" * 40_000, 431, "headers_too_large", "32768"),
        (
            POST + b"Content-Encoding: gzip\r\nContent-Length: 1\r\n\r\nx",
            415,
            "unsupported_encoding",
            "Encoding",
        ),
        (
            POST + b"Expect: 100-continue\r\nContent-Length: 67108865\r\n\r\n",
            413,
            "body_too_large",
            "67108864",
        ),
        (
            b"GET /v1/completions HTTP/1.1\r\nConnection: close\r\n\r\n",
            405,
            "method_not_allowed",
            "POST",
        ),
        (b"\x16\x03\x01\x02\x00", 400, "invalid_http", "TLS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_http_ends_the_connection(gateway, data, status, code, words):
    with gateway.raw(data) as sock:
        assert sock.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 %d" % status  # A 100 would show here.
        answer = read_answer(sock)
        assert answer.refusal == (status, code)
        assert words in answer.json["error"]["message"]
        assert sock.recv(1) == b""


def test_a_stalled_client_is_told_so(sim):
    with route(sim.endpoints, "--client-timeout", "200ms", "--idle-timeout", "2s") as gateway:
        for data in (POST, POST + b"Content-Length: 10\r\n\r\n{"):
            with gateway.raw(data) as sock:
                assert read_answer(sock).refusal == (408, "request_timeout")
        with gateway.raw() as silent:
            assert silent.recv(1) == b""


@pytest.mark.parametrize(
    ("timeout", "start", "step"),
    [("1s", MIB, 1), ("150ms", 0, 1000)],
    ids=["a fast start buys no time", "a steady pace has a deadline too"],
)
def test_a_body_cannot_trickle_for_ever(sim, timeout, start, step):
    head = POST + b"Content-Length: %d\r\n\r\n" % (start + 1000 * step)
    with (
        route(sim.endpoints, "--client-timeout", timeout) as gateway,
        gateway.raw(head + b" " * start) as sock,
    ):
        while not select.select([sock], [], [], 0.02)[0]:
            sock.sendall(b" " * step)
        assert read_answer(sock).refusal == (408, "request_timeout")


def test_a_body_over_the_limit_is_refused_however_it_is_sent(sim):
    with route(sim.endpoints, "--max-body", "1Mi") as gateway:
        fits = json.dumps(chat()).encode().ljust(MIB)
        for send in (bytes, lambda body: iter([body])):
            assert gateway.request(send(fits)).status == 200
            assert gateway.request(send(fits + b" ")).refusal == (413, "body_too_large")


def test_all_bodies_together_are_bounded_by_what_has_arrived(sim):
    with route(
        sim.endpoints, "--max-body", "1Mi", "--max-buffered", "1Mi", "--client-timeout", "2m"
    ) as gateway:
        head = POST + b"Content-Length: %d\r\n\r\n" % MIB
        body = json.dumps(chat()).encode().ljust(MIB // 2)
        with gateway.raw(head), gateway.raw(head):
            assert gateway.request(body).status == 200, "announcing a length takes nothing"

        with gateway.raw(head + b" " * (MIB - 1)):
            eventually(lambda: gateway.metric("drover_buffered_body_bytes") == MIB - 1)
            assert gateway.request(body).refusal == (503, "overloaded")
            assert gateway.request(chat()).status == 200, "a small one still fits"
        eventually(lambda: gateway.metric("drover_buffered_body_bytes") == 0)
        assert gateway.request(body).status == 200


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


@pytest.mark.skipif(SANITIZED, reason="sanitizers change what memory is used")
def test_hostile_bodies_cost_no_more_memory_than_their_size(sim):
    with route(sim.endpoints, "--threads", 1) as gateway:
        idle = peak_memory(gateway.process)
        assert gateway.request(b" " * (200 * MIB)).refusal == (413, "body_too_large")
        assert peak_memory(gateway.process) < idle + 16 * MIB
        tokens = b'{"model":"absent","messages":[' + b"0," * (30 * MIB) + b"0]}"
        assert gateway.request(tokens).refusal == (404, "model_not_found")
        assert peak_memory(gateway.process) < idle + len(tokens) + 24 * MIB


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "--endpoints is required"),
        (["--endpoints", "localhost"], "the port is missing"),
        (["--endpoints", ","], "names no endpoint"),
        (["--endpoints", "http://a:secret@localhost:1"], "no user"),
        (["--endpoints", "localhost:1", "--listen", "8080"], "--listen"),
        (["--endpoints", "localhost:1", "--max-body", "big"], "such as 64Mi"),
        (["--endpoints", "localhost:1", "--hold-timeout", "5"], "such as 250ms"),
        (["--endpoints", "localhost:1", "--api-keys", "/absent"], "/absent: No such file"),
        (
            ["--endpoints", "localhost:1", "--tls-cert", "/dev/null", "--tls-key", "/dev/null"],
            "PEM",
        ),
    ],
)
def test_a_bad_flag_stops_start_up(flags, words):
    done = subprocess.run([DROVER, "route", *flags], capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    assert words in done.stderr
    assert "secret" not in done.stderr


def test_a_port_in_use_stops_start_up(gateway, sim):
    argv = [
        DROVER,
        "route",
        "--endpoints",
        sim.endpoints[0],
        "--listen",
        gateway.url.removeprefix("http://"),
    ]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "Address already in use" in done.stderr) == (1, True)
