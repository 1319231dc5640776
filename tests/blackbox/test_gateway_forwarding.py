"""What passes through the gateway, in both directions."""

import json
import socket
import threading

import pytest
from harness.gateway import CHAT, chat, read_answer, route
from harness.scripted import Scripted, replying
from harness.sim import Sim
from harness.waiting import eventually


@pytest.fixture(scope="module")
def sim():
    with Sim("--record", "--max-model-len", 4_000_000, "--kv-blocks", 400_000) as started:
        yield started


@pytest.fixture(scope="module")
def gateway(sim):
    with (
        Sim("--model", "org/other") as other,
        # A request that is held for no reason then fails its test, instead of only being slow.
        route(sim.endpoints + other.endpoints, "--access-log", "--hold-timeout", "1h") as started,
    ):
        yield started


def test_the_openai_client_can_use_every_route(gateway):
    with gateway.openai() as client:
        assert [model.id for model in client.models.list()] == ["org/other", "sim"]
        assert client.models.retrieve("org/other").id == "org/other"
        answer = client.chat.completions.create(**chat(model="org/other"), max_tokens=3)
        assert (answer.model, answer.usage.completion_tokens) == ("org/other", 3)
        stream = client.chat.completions.create(**chat(), max_tokens=5, stream=True)
        assert list(stream)[-1].choices[0].finish_reason == "length"
        assert client.completions.create(model="sim", prompt=[1, 2, 3]).usage.prompt_tokens == 3
        assert len(client.embeddings.create(model="sim", input=["a", "b"]).data) == 2
        assert client.responses.create(model="sim", input="hello").output_text


def test_the_model_list_takes_any_prefix_as_inference_does(gateway):
    for path in ("/models", "/v1/models/", "/openai/v1/models?limit=1"):
        assert len(gateway.request(path=path).json["data"]) == 2


def test_anthropic_messages(gateway):
    assert gateway.request(chat(max_tokens=2), "/v1/messages").json["type"] == "message"
    assert gateway.request(chat(), "/v1/messages/count_tokens").json["input_tokens"] > 0
    refused = gateway.request(chat(model="absent"), "/v1/messages")
    assert (refused.json["type"], refused.refusal) == ("error", (404, "model_not_found"))


@pytest.mark.parametrize(
    "body",
    [
        b'\r\n{ "messages" : [{"content":"\\u00e9\\ud83d\\ude00\\/","role":"user"}],'
        b'\t"mod\\u0065l":"s\\u0069m" }\n',
        b'{"metadata":{"model":"org/other"},"model":"sim","messages":[{"role":"user","content":"\xc3\xa9"}]}',
        b'{"seed":9223372036854775807,"top_p":1.000,"model":"sim","messages":[{"role":"user","content":"a"}]}',
        b'{"model":"sim","x":[1e999,123456789012345678901234567890],"messages":[{"role":"user","content":"\\ud800"}]}',
        json.dumps(chat([{"type": "text", "text": "parts"}])).encode(),
        json.dumps(chat("long " * 1_000_000)).encode(),
    ],
    ids=["escapes", "nested-model", "numbers", "beyond-64-bits", "parts", "5MB"],
)
def test_a_body_arrives_byte_for_byte(gateway, sim, body):
    gateway.request(body)
    assert sim.stats()["last_request"]["body"] == body


def test_a_chunked_body_arrives_whole(gateway, sim):
    body = json.dumps(chat("chunks " * 20_000)).encode()
    pieces = (body[at : at + 999] for at in range(0, len(body), 999))
    assert gateway.request(pieces).status == 200
    assert sim.stats()["last_request"]["body"] == body


def test_expect_100_continue(gateway, sim):
    body = json.dumps(chat()).encode()
    head = f"POST {CHAT} HTTP/1.1\r\nContent-Type: application/json\r\nExpect: 100-continue\r\n"
    with gateway.raw(f"{head}Content-Length: {len(body)}\r\n\r\n".encode()) as sock:
        assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        sock.sendall(body)
        assert read_answer(sock).status == 200
    assert "expect" not in sim.stats()["last_request"]["headers"]


def test_only_end_to_end_headers_are_forwarded(gateway, sim):
    kept = {"authorization": "Bearer for-the-engine", "traceparent": "00-a-b-01", "x-custom": "é"}
    dropped = {
        "Connection": "x-hop",
        "X-Hop": "1",
        "X-Prefiller-Host-Port": "127.0.0.1:1",
        "TE": "x",
    }
    gateway.request(chat(), "/prefix/chat/completions/?a=%20", headers=kept | dropped)
    seen = sim.stats()["last_request"]
    assert seen["target"] == f"{CHAT}?a=%20"
    assert kept.keys() <= seen["headers"].keys()
    assert not {name.lower() for name in dropped} & seen["headers"].keys()
    assert seen["headers"]["host"] == sim.endpoints[0]


@pytest.mark.parametrize(
    "path",
    [
        "/sleep",
        "/wake_up",
        "/metrics",
        "/v1/load_lora_adapter",
        "/reset_prefix_cache",
        "/sleep?x=/v1/completions",
        "/v1/completions/../../sleep",
        "/v1/completions/%2e%2e/%2e%2e/sleep",
    ],
)
def test_control_routes_are_never_forwarded(gateway, sim, path):
    before = sim.stats()["last_request"]
    for body in (None, chat(prompt="a")):
        assert gateway.request(body, path).refusal == (404, "unknown_route")
    assert sim.stats()["last_request"] == before


def test_a_request_id_reaches_the_engine_the_client_and_the_log(gateway, sim):
    made = gateway.request(chat()).headers.get_all("X-Request-Id")
    assert made == [sim.stats()["last_request"]["headers"]["x-request-id"]]
    assert gateway.request(chat(), headers={"X-Request-Id": "x" * 200}).headers[
        "X-Request-Id"
    ] not in (
        made[0],
        "x" * 200,
    )
    given = 'mine"},{'
    assert gateway.request(chat(), headers={"X-Request-Id": given}).headers["X-Request-Id"] == given
    [line] = eventually(
        lambda: [line for line in gateway.logged("request") if line.get("id") == given]
    )
    assert (line["status"], line["model"], line["endpoint"]) == (200, "sim", sim.endpoints[0])


def test_connections_are_kept_alive_on_both_sides(gateway, sim):
    connection = gateway.connection()
    gateway.request(chat(), connection=connection)
    port, accepted = connection.sock.getsockname(), sim.stats()["connections"]
    for number in range(50):
        gateway.request(chat(stream=number % 2 == 0), connection=connection)
    assert connection.sock.getsockname() == port
    assert sim.stats()["connections"] - accepted <= 1
    connection.close()


def test_metrics_count_requests_under_known_names_only(gateway):
    served = gateway.metric("drover_requests_total", model="sim", code=200)
    gateway.request(chat())
    gateway.request(chat(model="made-up"))
    eventually(lambda: gateway.metric("drover_requests_total", model="sim", code=200) == served + 1)
    assert gateway.metric("drover_first_byte_seconds_count", model="sim") > 0
    assert gateway.metric("drover_model_endpoints", model="sim") == 1
    assert b"made-up" not in gateway.status_page("/metrics").body
    assert gateway.status_page("/healthz").status == gateway.request(path="/health").status == 200


def test_each_token_is_relayed_before_the_next_exists():
    seen = threading.Semaphore(0)

    def script(sock):
        sock.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for number in range(5):
            sock.sendall(b"9\r\ndata: %d\n\n\r\n" % number)
            seen.acquire(timeout=120)
        sock.sendall(b"0\r\n\r\n")

    with Scripted(script) as backend, route([backend.address]) as gateway:
        response = gateway.send(chat()).getresponse()
        for number in range(5):
            assert response.read(9) == b"data: %d\n\n" % number
            seen.release()
        assert response.read() == b""


@pytest.mark.parametrize(
    ("reply", "status", "body"),
    [
        (b"HTTP/1.0 200 OK\r\nX-Odd: 1\r\n\r\nuntil \xff close", 200, b"until \xff close"),
        (
            b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 418 Tea\r\nX-Odd: 1\r\nContent-Length: 1\r\n\r\nx",
            418,
            b"x",
        ),
        (b"HTTP/1.1 204 No Content\r\nX-Odd: 1\r\n\r\n", 204, b""),
        (
            b"HTTP/1.1 200 OK\r\nX-Odd: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: b\r\n\r\n",
            200,
            b"",
        ),
    ],
)
def test_every_framing_of_a_response_is_relayed(reply, status, body):
    with Scripted(replying(reply)) as backend, route([backend.address]) as gateway:
        for _ in range(2):
            answer = gateway.request(chat())
            assert (answer.status, answer.headers["X-Odd"], answer.body) == (status, "1", body)


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")
def test_ipv6_on_both_sides():
    with (
        Sim(listen="[::1]:0", endpoints=2) as sim,
        route(sim.endpoints, listen="[::1]:0") as gateway,
    ):
        assert gateway.url.startswith("http://[::1]:")
        assert {gateway.request(chat(str(n))).served_by for n in range(2)} == set(sim.endpoints)


def test_endpoints_may_be_names_and_urls(sim):
    port = sim.endpoints[0].rpartition(":")[2]
    with route([f"http://localhost:{port}/v1"]) as gateway:
        assert gateway.request(chat()).status == 200


def test_tokenize_is_routed_by_model_and_counts_as_no_prompt():
    with Sim() as sim, route(sim.endpoints) as gateway:
        answer = gateway.request({"model": "sim", "prompt": "abcdefgh"}, path="/tokenize")
        assert len(answer.json["tokens"]) == 2
        assert gateway.metric("drover_estimated_prompt_tokens_total") == 0
        assert gateway.request({"prompt": "a"}, path="/tokenize").refusal == (400, "missing_model")
