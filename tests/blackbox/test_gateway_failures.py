"""Engines that fail, clients that leave or dawdle, and the gateway's own shutdown."""

import contextlib
import http.client
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from harness.gateway import chat, route
from harness.scripted import OK, Scripted, replying
from harness.sim import Sim
from harness.traffic import Traffic
from harness.waiting import eventually

LONG = "a long shared prompt " * 200


def ejected(gateway, endpoint):
    return gateway.metric("drover_endpoint_ejected", endpoint=endpoint) == 1


def home_of(gateway, sim, text=LONG):
    """The index of the endpoint that this prompt prefers from now on."""
    return sim.endpoints.index(gateway.request(chat(text)).served_by)


@pytest.mark.parametrize(
    "fault",
    [
        {"action": "close"},
        {"action": "reset"},
        {"action": "refuse"},
        {"action": "hang"},
        {"action": "close", "after_tokens": 0},
        {"status": 404},
        {"status": 429},
        {"status": 500},
        {"status": 503},
    ],
    ids=str,
)
def test_a_failure_before_the_first_byte_is_retried_elsewhere(fault):
    with Sim(endpoints=2) as sim, route(sim.endpoints, "--engine-timeout", "2s") as gateway:
        home = home_of(gateway, sim)
        sim.fault(home, **fault)
        answer = gateway.request(chat(LONG, stream=True))
        assert answer.served_by == sim.endpoints[1 - home]
        assert answer.body.endswith(b"data: [DONE]\n\n")
        assert gateway.metric("drover_retries_total") == 1
        eventually(lambda: gateway.metric("drover_endpoint_in_flight") == 0)


def test_an_engines_verdict_on_the_request_is_final():
    with Sim("--max-model-len", 100, endpoints=2) as sim, route(sim.endpoints) as gateway:
        answer = gateway.request(chat(LONG))
        assert (answer.status, "x-sim-endpoint" in answer.headers) == (400, True)
        assert gateway.metric("drover_endpoint_requests_total") == 1


def test_a_request_that_fails_everywhere_reaches_three_engines_and_ejects_none():
    with Sim("--fault", "status=500", endpoints=4) as sim, route(sim.endpoints) as gateway:
        for _ in range(10):
            answer = gateway.request(chat())
            assert (answer.status, "x-sim-endpoint" in answer.headers) == (500, True)
        assert gateway.metric("drover_endpoint_requests_total") == 30
        assert gateway.metric("drover_endpoint_ejected") == 0


def test_dead_endpoints_do_not_use_up_a_requests_retries():
    with (
        Sim(endpoints=5) as dead,
        Sim() as alive,
        route(dead.endpoints + alive.endpoints) as gateway,
    ):
        dead.kill()
        assert {gateway.request(chat(str(n))).served_by for n in range(6)} == set(alive.endpoints)
        alive.kill()
        assert gateway.request(chat()).refusal == (502, "engine_unavailable")


@pytest.mark.parametrize("fault", [{"action": "refuse"}, {"status": 503}, {"status": 500}], ids=str)
def test_a_failing_endpoint_is_ejected_until_a_probe_succeeds(fault):
    with Sim(endpoints=2) as sim, route(sim.endpoints) as gateway:
        sick, well = sim.endpoints
        sim.fault(0, status=500, on="health")
        sim.fault(0, **fault)
        for number in range(20):
            assert gateway.request(chat(str(number))).served_by == well
        assert ejected(gateway, sick)
        assert gateway.metric("drover_endpoint_requests_total", endpoint=sick) <= 3

        sim.fault(0)
        eventually(lambda: not ejected(gateway, sick))
        assert sick in {gateway.request(chat(f"again {n}")).served_by for n in range(4)}


def test_the_last_endpoint_is_used_even_when_ejected():
    with Sim() as sim, route(sim.endpoints) as gateway:
        sim.fault(0, status=500, on="health")
        sim.fault(0, status=503, count=3)
        assert [gateway.request(chat()).status for _ in range(4)] == [503, 503, 503, 200]
        assert ejected(gateway, sim.endpoints[0])


def test_a_connection_that_the_engine_closed_is_no_failure():
    # llama.cpp closes after a stream although its headers promise otherwise.
    reply = replying(b"HTTP/1.1 200 OK\r\nKeep-Alive: timeout=5\r\nContent-Length: 2\r\n\r\n{}")
    with Scripted(reply) as backend, route([backend.address], "--threads", 1) as gateway:
        assert {gateway.request(chat()).status for _ in range(200)} == {200}
        assert backend.posts == 200


@pytest.mark.parametrize(
    ("script", "refusal"),
    [
        (replying(b"SSH-2.0\r\n\r\n"), (502, "engine_unavailable")),
        (
            replying(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab"),
            (502, "engine_unavailable"),
        ),
        (replying(b"", keep_alive=True), (504, "engine_timeout")),
    ],
)
def test_an_engine_that_makes_no_sense_or_no_sound(script, refusal):
    with Scripted(script) as backend, route([backend.address], "--engine-timeout", "1s") as gateway:
        assert gateway.request(chat()).refusal == refusal


def test_a_stream_that_breaks_is_not_retried_and_looks_broken():
    with (
        Sim("--decode-time", "5ms", "--fault", "action=close,after_tokens=3", endpoints=2) as sim,
        route(sim.endpoints) as gateway,
        gateway.openai() as client,
    ):
        with pytest.raises(openai.APIError, match="broke off"):
            list(client.chat.completions.create(**chat(), stream=True))
        with pytest.raises(http.client.IncompleteRead):
            gateway.request(chat(stream=True))
        assert gateway.metric("drover_endpoint_requests_total") == 2
        assert gateway.metric("drover_broken_responses_total") == 2


def test_an_endpoint_that_breaks_every_stream_is_ejected():
    with Sim("--decode-time", "5ms", endpoints=2) as sim, route(sim.endpoints) as gateway:
        sim.fault(0, status=500, on="health")
        sim.fault(0, action="close", after_tokens=3)
        for number in range(12):
            with contextlib.suppress(http.client.IncompleteRead):
                gateway.request(chat(str(number), stream=True))
        assert ejected(gateway, sim.endpoints[0])
        assert gateway.metric("drover_broken_responses_total") <= 3


def test_a_frozen_endpoint_is_ejected_although_no_request_fails():
    with Sim() as frozen, Sim() as well, route(frozen.endpoints + well.endpoints) as gateway:
        frozen.process.send_signal(signal.SIGSTOP)
        eventually(lambda: ejected(gateway, frozen.endpoints[0]))
        assert {gateway.request(chat(str(n))).served_by for n in range(4)} == set(well.endpoints)
        frozen.process.send_signal(signal.SIGCONT)
        eventually(lambda: not ejected(gateway, frozen.endpoints[0]))


def test_a_request_that_crashes_engines_gets_to_three_over_kept_connections():
    with contextlib.ExitStack() as stack:
        poisoned = threading.Event()

        def crashing_backend():
            def script(sock):
                if not poisoned.is_set():
                    return OK(sock)
                backend.stop()
                return False

            backend = stack.enter_context(Scripted(script))
            return backend

        backends = [crashing_backend() for _ in range(6)]
        gateway = stack.enter_context(route([each.address for each in backends], "--threads", 1))
        for number in range(6):
            gateway.request(chat(str(number)))
        poisoned.set()
        assert gateway.request(chat()).refusal == (502, "engine_unavailable")
        assert sum(backend.posts for backend in backends) == 6 + 3


def test_endpoints_may_start_after_the_gateway():
    with Sim() as sim:
        sim.fault(0, action="refuse")
        with route(sim.endpoints) as gateway:
            assert gateway.request(chat()).refusal == (503, "not_ready")
            sim.fault(0)
            eventually(lambda: gateway.request(chat()).status == 200)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_cancels_its_request(stream):
    with Sim("--decode-time", "1h") as sim, route(sim.endpoints) as gateway:
        connection = gateway.send(chat(stream=stream))
        if stream:
            connection.getresponse().close()
        else:
            eventually(lambda: sim.stats()["in_flight"] == 1)
        connection.close()
        eventually(lambda: sim.stats()["aborted"] == 1)
        eventually(lambda: gateway.metric("drover_requests_total", code=499) == 1)
        assert gateway.metric("drover_endpoint_in_flight") == 0


def test_a_slow_client_slows_the_engine_and_loses_nothing():
    block, total = b"x" * 65536, 4096
    blocked = threading.Event()
    sent = [0]

    def script(sock):
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (len(block) * total))
        sock.settimeout(0.5)
        while sent[0] < len(block) * total:
            try:
                sent[0] += sock.send(block[: len(block) * total - sent[0]])
            except TimeoutError:
                blocked.set()

    with Scripted(script) as backend, route([backend.address]) as gateway:
        response = gateway.send(chat()).getresponse()
        assert blocked.wait(60)
        assert sent[0] < len(block) * total / 4, "only the kernel's buffers hold anything"
        assert (
            sum(len(piece) for piece in iter(lambda: response.read(1 << 20), b""))
            == len(block) * total
        )


def test_a_client_that_stops_reading_is_dropped():
    cut = threading.Event()

    def script(sock):
        try:
            sock.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            for _ in range(10_000):
                sock.sendall(b"x" * 65536)
        except OSError:
            cut.set()

    with (
        Scripted(script) as backend,
        route([backend.address], "--send-timeout", "200ms") as gateway,
    ):
        connection = gateway.send(chat())
        assert cut.wait(60)
        connection.close()


def refuses_connections(gateway):
    try:
        socket.create_connection(gateway.address).close()
    except (ConnectionRefusedError, ConnectionResetError):
        return True
    return False


def test_sigterm_finishes_what_is_in_flight():
    with (
        Sim() as sim,
        route(sim.endpoints, "--threads", 3) as gateway,
        ThreadPoolExecutor(6) as pool,
    ):
        sim.fault(0, action="hang")
        answers = [pool.submit(gateway.request, chat(stream=n % 2 == 0)) for n in range(6)]
        eventually(lambda: gateway.metric("drover_endpoint_in_flight") == 6)
        with gateway.raw() as idle:
            gateway.process.terminate()
            eventually(lambda: refuses_connections(gateway))
            assert idle.recv(1) == b""
        assert gateway.status_page("/readyz").status == 503
        sim.fault(0)
        assert [answer.result().status for answer in answers] == [200] * 6
        assert gateway.process.wait(60) == 0


def test_during_the_drain_delay_clients_are_served_and_sent_elsewhere():
    with Sim() as sim, route(sim.endpoints, "--drain-delay", "1h") as gateway:
        with Traffic(gateway, "sim") as traffic:
            traffic.wait_for_more()
            gateway.process.terminate()
            eventually(lambda: gateway.request(path="/readyz").status == 503)
            traffic.wait_for_more(50)
        assert gateway.request(chat()).headers["Connection"] == "close"
        gateway.process.terminate()
        assert gateway.process.wait(60) == 1


def test_the_drain_has_a_deadline():
    with (
        Sim("--fault", "action=hang") as sim,
        route(sim.endpoints, "--drain-timeout", "100ms") as gateway,
    ):
        connection = gateway.send(chat())
        eventually(lambda: gateway.metric("drover_endpoint_in_flight") == 1)
        gateway.process.terminate()
        assert gateway.process.wait(60) == 1
        connection.close()
