"""`drover replay`, against simulated engines and servers that misbehave."""

import json
import os
import pty
import signal
import ssl
import subprocess
from xml.etree import ElementTree

import pytest
from harness.programs import DROVER
from harness.scripted import OK, Scripted, replying
from harness.sim import Sim
from harness.waiting import eventually

TOKEN = b'data: {"choices":[{"text":"a"}]}\n\n'
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"


def write_trace(path, *requests):
    """Each request is its time in milliseconds and its blocks."""
    lines = (
        {"timestamp": ms, "input_length": 512 * len(ids), "output_length": 8, "hash_ids": ids}
        for ms, ids in requests
    )
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.fixture
def trace(tmp_path):
    return write_trace(tmp_path / "t.jsonl", (0, [1, 2]), (1, [3]), (2, [1, 2, 4]), (3, [1, 5]))


def start(trace, url, *flags, key="", stderr=subprocess.PIPE):
    argv = [DROVER, "replay", trace, "--url", url, *map(str, flags)]
    env = {**os.environ, "OPENAI_API_KEY": key}
    return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=stderr, text=True, env=env)


def finish(process):
    stdout, stderr = process.communicate(timeout=60)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def replay(*args, **options):
    return finish(start(*args, **options))


def report(*args, status=0, **options):
    done = replay(*args, "-o", "json", **options)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def test_one_engines_hits_are_those_of_a_pooled_cache(trace):
    with Sim() as sim:
        seen = report(trace, sim.endpoints[0], "--api", "completions", "--max-open", 1)
    assert seen["requests"]["answered"] == 4
    assert seen["usage"] == {"prompt_tokens": 4096, "output_tokens": 32, "cached_tokens": 1536}
    assert seen["cache"]["hit_ratio"] == seen["cache"]["pooled_hit_ratio"] == 3 / 8


def test_flags_shape_the_requests_which_go_to_each_url_in_turn(trace):
    with Sim("--record", endpoints=2) as sim:
        urls = f"http://{sim.endpoints[0]}/v1/,http://{sim.endpoints[1]}/v1/chat/completions"
        flags = ["--limit", 3, "--prompt-scale", 0.25, "--max-output-tokens", 3, "--ignore-eos"]
        seen = report(trace, urls, *flags, "--prompt-rate", 7680, "-H", "X-Tenant: a b")
        assert [sim.stats(index)["requests"] for index in (0, 1)] == [2, 1]
        last = sim.stats(1)["last_request"]
    body = json.loads(last["body"])
    assert (body["model"], body["max_tokens"], body["ignore_eos"]) == ("sim", 3, True)
    assert len(body["messages"][0]["content"].split()) == 128
    assert last["headers"]["x-tenant"] == "a b"
    assert seen["offered_prompt_rate"] == pytest.approx(7680)
    assert seen["seconds"] >= 0.099


def test_the_first_token_is_not_the_streams_head(trace):
    with Sim("--prefill-rate", 5120) as sim:
        seen = report(trace, sim.endpoints[0], "--limit", 1)
    assert seen["ttft_seconds"]["p50"] >= 0.19


def test_sending_does_not_wait_for_answers_and_an_interrupt_gives_the_report(tmp_path):
    trace = write_trace(tmp_path / "t.jsonl", (0, [1]), (10, [2]), (20, [3]), (3_600_000, [4]))
    with Sim("--decode-time", "1h") as sim:
        process = start(trace, sim.endpoints[0])
        eventually(lambda: sim.stats()["in_flight"] == 3)
        process.send_signal(signal.SIGINT)
        done = finish(process)
    assert (done.returncode, done.stderr) == (1, "drover: interrupted\n")
    assert "0 answered, 3 unfinished, 1 not sent" in done.stdout


def test_requests_beyond_the_bound_wait_and_their_times_say_so(tmp_path):
    trace = write_trace(tmp_path / "t.jsonl", *[(0, [n]) for n in range(4)])
    with Sim("--decode-time", "10ms") as sim:
        seen = report(trace, sim.endpoints[0], "--max-open", 2)
        assert sim.stats()["peak_in_flight"] <= 2
    assert seen["requests"]["held"] == 2
    assert seen["ttft_seconds"]["max"] >= 0.06


@pytest.mark.parametrize(
    ("script", "kind", "message"),
    [
        (replying(b"HTTP/1.1 503 No\r\n\r\nfull\x1b[2J\xff"), "HTTP 503", "full [2J?"),
        (replying(STREAM + TOKEN), "cut off", "before its ending"),
        (replying(STREAM + TOKEN + b'data: {"error":"oom"}\n\n'), "error event", "oom"),
        (OK, "bad answer", "no token was streamed"),
        (replying(STREAM + TOKEN, keep_alive=True), "timeout", "within 300ms"),
    ],
)
def test_failures_are_counted_by_kind(trace, script, kind, message):
    timeout = "300ms" if kind == "timeout" else "1m"
    with Scripted(script) as server:
        seen = report(trace, server.address, "--model", "m", "--timeout", timeout, status=1)
    assert {name: error["count"] for name, error in seen["errors"].items()} == {kind: 4}
    assert message in seen["errors"][kind]["first_message"]
    assert seen["ttft_seconds"] is None


def test_a_server_that_is_down(trace):
    with Sim("--fault", "action=refuse") as sim:
        assert "no --model was given" in replay(trace, sim.endpoints[0]).stderr
        seen = report(trace, sim.endpoints[0], "--model", "sim", status=1)
    assert list(seen["errors"]) == ["unreachable"]


def test_the_key_comes_from_a_file_or_the_environment_and_is_never_shown(trace, tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    with Sim("--api-key", "s3cret") as sim:
        assert "HTTP 401" in replay(trace, sim.endpoints[0]).stderr
        report(trace, sim.endpoints[0], key="s3cret")
        report(trace, sim.endpoints[0], "--api-key-file", tmp_path / "key", key="other")
    with Scripted(replying(b"HTTP/1.1 401 No\r\n\r\ns3cret is wrong")) as server:
        assert "[key] is wrong" in replay(trace, server.address, key="s3cret").stdout


def test_https_is_verified_and_a_server_may_give_no_usage(trace, tmp_path):
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    argv = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
    argv += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(argv, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    body = TOKEN + b"data: [DONE]\n\n"
    answer = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    with Scripted(replying(answer, keep_alive=True), tls=tls) as server:
        assert "certificate" in replay(trace, f"https://{server.address}").stderr
        done = replay(trace, f"https://{server.address}", "--ca-file", certificate)
    assert (done.returncode, done.stderr) == (0, "")
    assert "not reported by the server" in done.stdout


def test_a_terminal_gets_a_progress_bar_and_the_plot_a_dot_for_each_request(trace, tmp_path):
    screen, terminal = pty.openpty()
    with Sim() as sim:
        done = replay(trace, sim.endpoints[0], "--plot", tmp_path / "p.svg", stderr=terminal)
    os.close(terminal)
    shown = os.read(screen, 65536).decode()
    os.close(screen)
    assert "/4, " in shown and shown.endswith("\r\x1b[K")
    assert "█" in done.stdout and "First token" in done.stdout
    circles = ElementTree.parse(tmp_path / "p.svg").findall(".//{*}circle[@r='2']")
    assert len(circles) == 4


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--speed", "nan"], "--speed"),
        (["--limit", "0"], "--limit"),
        (["--limit", "1", "--prompt-rate", "5"], "arrive at different times"),
        (["--url", "http://me:s3cret@127.0.0.1"], "must not hold a user or password"),
        (["--plot", "/nonexistent/p.svg"], "/nonexistent/p.svg"),
        (["--block-tokens", "4096"], "t.jsonl: line 3: 3 hash_ids are too many"),
    ],
)
def test_bad_input_stops_it_before_anything_is_sent(trace, flags, cause):
    with Sim() as sim:
        done = replay(trace, sim.endpoints[0], *flags)
        assert sim.stats()["requests"] == 0
    assert done.returncode != 0 and cause in done.stderr and "s3cret" not in done.stderr
