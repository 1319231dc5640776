"""The admin port of `drover route`: who may use it, its figures, and the chat's explanations."""

import base64
import re
import socket
import ssl
import subprocess

import pytest
from harness.certificates import make_certificate
from harness.console import ANY_PORT, EXPLANATION, Console, explanation_in
from harness.gateway import chat, route
from harness.picker_config import config, plugin
from harness.programs import DROVER
from harness.scripted import Scripted, replying
from harness.sim import Sim
from harness.waiting import eventually

TOKEN = "a-token-of-some-length"
ROUTES = [
    "/",
    "/main.js",
    "/api/about",
    "/api/traffic",
    "/api/overview",
    "/api/models",
    "/api/chat",
]
STORY = "Once upon a time. " * 200


@pytest.fixture(scope="module")
def sim():
    with Sim("--record", endpoints=3) as running:
        yield running


@pytest.fixture(scope="module")
def gateway(sim):
    with route(sim.endpoints, *ANY_PORT) as running:
        yield running


@pytest.fixture(scope="module")
def console(gateway):
    return Console.of(gateway)


def test_the_page_and_all_that_it_names_are_built_in(console):
    types = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml", "": "text/html"}
    waiting, seen = {""}, set()
    while waiting - seen:
        name = min(waiting - seen)
        seen.add(name)
        answer = console.get(f"/{name}")
        assert answer.status == 200, name
        assert answer.headers["Content-Type"].startswith(types[name.rpartition(".")[2]])
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        waiting |= {*re.findall(r'(?:src=|href=|from )"(?:\./)?([^"#]+)"', answer.body.decode())}
    assert {"style.css", "why.js"} < seen


@pytest.mark.parametrize("host", ["localhost:1234", "LOCALHOST", "127.0.0.1:80", "[::1]:55555"])
def test_a_tunnel_may_have_any_local_port(console, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert console.chat(chat(), headers).status == 200


@pytest.mark.parametrize(
    "host", ["site.example", "127.0.0.1.site.example:80", "localhost.example", "10.0.0.1", ""]
)
def test_any_other_host_is_refused_on_every_route(console, host):
    for path in ROUTES:
        answer = console.get(path, {"Host": host})
        assert (answer.status, answer.json["error"]["code"]) == (403, "forbidden_host")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://site.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_another_site_can_neither_read_nor_chat(console, gateway, headers):
    before = gateway.metric("drover_endpoint_requests_total")
    for answer in (console.get("/api/traffic", headers), console.chat(chat(), headers)):
        assert (answer.status, answer.json["error"]["code"]) == (403, "forbidden_origin")
    assert gateway.metric("drover_endpoint_requests_total") == before


def test_another_site_may_link_to_the_page(console):
    assert console.get("/", {"Sec-Fetch-Site": "cross-site"}).status == 200


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/../main.js", None, {}, 404),
        ("/metrics", None, {}, 404),
        ("/api/overview", None, {}, 404),
        ("/api/traffic?after=yesterday", None, {}, 400),
        ("/api/traffic", b"{}", {}, 405),
        ("/api/chat", None, {}, 405),
        ("/api/chat", b"{}", {"Content-Type": "text/plain"}, 415),
        ("/api/chat", b"{", {}, 400),
        ("/api/chat", b" " * (2 << 20), {}, 413),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why(console, path, body, headers, status):
    answer = console.request(body, path, headers)
    assert answer.status == status and answer.json["error"]["message"]


@pytest.mark.parametrize(
    ("listen", "token", "words"),
    [
        (":0", None, "needs --admin-token-file"),
        ("0.0.0.0:0", None, "needs --admin-token-file"),
        ("127.0.0.1:0", "short", "at least 16"),
        ("127.0.0.1:0", f"{TOKEN}\n{TOKEN}", "one line"),
    ],
)
def test_it_does_not_start_open_to_others(sim, tmp_path, listen, token, words):
    argv = [DROVER, "route", "--endpoints", sim.endpoints[0], "--admin-listen", listen]
    if token:
        (tmp_path / "token").write_text(token)
        argv += ["--admin-token-file", tmp_path / "token"]
    done = subprocess.run([*argv, "--listen", "127.0.0.1:0"], capture_output=True, timeout=60)
    assert done.returncode != 0 and words in done.stderr.decode()


def test_a_token_guards_every_route_and_follows_its_file(sim, tmp_path):
    file = tmp_path / "token"
    file.write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    with route(sim.endpoints, "--admin-listen", "0.0.0.0:0", "--admin-token-file", file) as gateway:
        console = Console.of(gateway)
        for path in ROUTES:
            for given in ("", "Bearer ", f"Bearer {TOKEN}x", "Basic !", TOKEN):
                answer = console.get(path, {"Authorization": given})
                assert answer.status == 401 and "Basic" in answer.headers["WWW-Authenticate"]
        bearer = {"Authorization": f"Bearer {TOKEN}", "Host": "drover.example"}
        basic = {"Authorization": "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()}
        assert console.get("/", basic).status == 200
        assert console.get("/", {**basic, "Origin": "http://site.example"}).status == 403

        answer = console.chat(chat(), {**bearer, "Origin": "https://drover.example"})
        assert answer.status == 200
        served = sim.endpoints.index(explanation_in(answer)["endpoints"][0]["address"])
        assert TOKEN not in str(sim.stats(served)["last_request"])

        file.unlink()
        eventually(lambda: console.get("/", bearer).status == 503)
        file.write_text(TOKEN.upper())
        eventually(lambda: console.get("/", bearer).status == 401)
        assert console.get("/", {"Authorization": f"Bearer {TOKEN.upper()}"}).status == 200
        assert TOKEN not in gateway.log_text()


def test_several_share_a_machine_unless_a_port_is_named(sim):
    with route(sim.endpoints) as one, route(sim.endpoints) as other:
        consoles = Console.of(one), Console.of(other)
        assert consoles[0].url != consoles[1].url
        assert all(each.address[0] == "127.0.0.1" and each.read("/api/about") for each in consoles)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        named = ("--admin-listen", f"127.0.0.1:{taken.getsockname()[1]}")
        argv = [DROVER, "route", "--endpoints", sim.endpoints[0], "--listen", "127.0.0.1:0", *named]
        done = subprocess.run(argv, capture_output=True, timeout=60)
        assert done.returncode != 0 and b"--admin-listen" in done.stderr
        with route(sim.endpoints, *named, "--no-console") as without:
            assert without.request(chat()).status == 200


def test_traffic_is_counted_from_the_first_look(sim):
    with route(sim.endpoints, *ANY_PORT) as gateway:
        console = Console.of(gateway)
        assert gateway.request(chat("before")).status == 200
        eventually(lambda: gateway.metric("drover_requests_total", code=200))
        assert console.routers() == [None]
        for _ in range(4):
            assert gateway.request(chat(STORY)).status == 200
        assert gateway.request(chat(model="unknown")).status == 404
        totals = console.await_totals("sim", requests=4, failed=0, timed=4)
        assert 0.6 < totals["cached"] / totals["prompt"] <= 0.75
        console.await_totals("", requests=1, failed=1)

        times = [sample["time"] for sample in console.read("/api/traffic")["samples"]]
        newer = console.read(f"/api/traffic?after={times[-1]}")["samples"]
        assert all(sample["time"] > times[-1] for sample in newer)


def test_a_chat_is_told_which_endpoint_had_its_prefix(console, gateway, sim):
    holder = gateway.request(chat(STORY)).served_by
    answer = console.chat(chat(STORY + "And then?", stream=True))
    assert answer.headers["Content-Type"] == "text/event-stream" and b"[DONE]" in answer.body
    why = explanation_in(answer)
    chosen, *others = why["endpoints"]
    assert (why["model"], why["candidates"], chosen["address"]) == ("sim", 3, holder)
    assert {each["address"] for each in why["endpoints"]} == {*sim.endpoints}
    assert 0.8 * why["promptTokens"] < chosen["cachedTokens"] <= why["promptTokens"]
    assert all(each["cachedTokens"] == 0 and each["score"] < chosen["score"] for each in others)
    seen = sim.stats(sim.endpoints.index(holder))["last_request"]
    assert b"And then?" in seen["body"] and "x-drover-explain" not in seen["headers"]


def test_a_chat_is_told_of_load_and_retries_and_ends_with_its_page():
    with Sim(endpoints=2) as sim, route(sim.endpoints, *ANY_PORT) as gateway:
        console = Console.of(gateway)
        for index in (0, 1):
            sim.fault(index, action="hang", after_tokens=1, count=1)
        held = console.send(chat("held", stream=True), "/api/chat")
        response = held.getresponse()
        assert response.readline().startswith(b"data:")  # While the engine has not finished.
        busy = explanation_in(response)["endpoints"][0]["address"]
        idle = 1 - sim.endpoints.index(busy)
        sim.fault(idle)
        ranked = explanation_in(console.chat(chat("second")))["endpoints"]
        loads = [(each["address"], each["running"] + each["waiting"]) for each in ranked]
        assert loads == [(sim.endpoints[idle], 0), (busy, 1)]

        sim.fault(idle, status=503, count=1)
        why = explanation_in(console.chat(chat("third")))
        assert why["retries"] == [{"address": sim.endpoints[idle], "error": "status 503"}]
        assert why["endpoints"][0]["address"] == busy
        response.close()
        held.close()
        eventually(lambda: sim.stats(1 - idle)["in_flight"] == 0)


def test_a_configured_policy_gives_its_own_scores_and_only_the_best_are_listed():
    flags = config(plugin("queue-scorer"))
    with Sim(endpoints=12) as sim, route(sim.endpoints, *ANY_PORT, *flags) as gateway:
        why = explanation_in(Console.of(gateway).chat(chat()))
        assert why["candidates"] == 12
        assert [each["score"] for each in why["endpoints"]] == [1] * 8


@pytest.mark.parametrize("key", [None, "", ",", "1", "0" * 32])
def test_an_ordinary_client_is_told_nothing(gateway, key):
    answer = gateway.request(chat(), headers={} if key is None else {"X-Drover-Explain": key})
    assert answer.status == 200 and EXPLANATION not in answer.headers


def test_an_engine_can_neither_explain_nor_serve_a_page():
    head = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n{EXPLANATION}: e30=\r\nSet-Cookie: a=b"
    script = replying(f"{head}\r\nContent-Length: 3\r\n\r\n<b>".encode())
    with Scripted(script) as engine, route([engine.address], *ANY_PORT) as gateway:
        answer = Console.of(gateway).chat(chat())
        assert explanation_in(answer)["endpoints"][0]["address"] == engine.address
        assert answer.headers["Content-Type"] == "application/json"
        assert "Set-Cookie" not in answer.headers


def test_the_chat_needs_an_api_key_like_any_client_also_over_tls(sim, tmp_path):
    (tmp_path / "keys").write_text("sk-right\n")
    certificate, key = make_certificate(tmp_path, "gateway")
    flags = ("--api-keys", tmp_path / "keys", "--tls-cert", certificate, "--tls-key", key)
    trust = ssl.create_default_context(cafile=certificate)
    with route(sim.endpoints, *ANY_PORT, *flags, tls=trust) as gateway:
        console = Console.of(gateway)
        for headers, code in (({}, "missing_api_key"), ({"X-Api-Key": "no"}, "invalid_api_key")):
            for answer in (console.chat(chat(), headers), console.get("/api/models", headers)):
                assert answer.refusal == (401, code) and EXPLANATION not in answer.headers
        right = {"X-Api-Key": "sk-right"}
        assert explanation_in(console.chat(chat(), right))["candidates"] == 3
        assert console.get("/api/models", right).json["data"][0]["id"] == "sim"
