"""Requests of the lowest priority, which use only what live ones leave."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.gateway import chat, route
from harness.sim import Sim
from harness.waiting import eventually

LOWEST = {"x-drover-priority": "lowest"}
ENDLESS = chat(stream=True, max_tokens=100)


@pytest.fixture
def one_slot():
    """A request gets its first token at once, and then holds the engine until its client leaves."""
    with Sim("--decode-time", "1h", "--max-batch", 1) as sim, route(sim.endpoints) as gateway:
        yield sim, gateway


def test_it_waits_in_the_gateway_while_the_engine_is_full(one_slot):
    _, gateway = one_slot
    live = gateway.send(ENDLESS)
    assert live.getresponse().status == 200
    spare = gateway.send(chat(max_tokens=1), headers=LOWEST)
    # It is tried, to find out whether the engine has a second slot.
    eventually(lambda: gateway.metric("drover_spare_evictions_total") > 0)
    eventually(lambda: gateway.metric("drover_queued_requests", priority="low") == 1)
    live.close()
    assert spare.getresponse().status == 200
    assert gateway.metric("drover_first_byte_seconds_count") == 1


def test_a_live_request_takes_its_place_and_its_client_notices_nothing(one_slot):
    sim, gateway = one_slot
    sim.fault(action="hang", count=1)
    spare = gateway.send(chat(max_tokens=1), headers=LOWEST)
    eventually(lambda: sim.stats()["in_flight"] == 1)
    assert gateway.request(chat(max_tokens=1)).status == 200
    assert spare.getresponse().status == 200
    assert (sim.stats()["aborted"], sim.stats()["requests"]) == (1, 3)


def test_a_stream_that_has_begun_is_cut_off(one_slot):
    _, gateway = one_slot
    spare = gateway.send(ENDLESS, headers=LOWEST)
    assert spare.getresponse().status == 200
    assert gateway.request(chat(max_tokens=1)).status == 200
    eventually(lambda: gateway.metric("drover_requests_total", code="429") == 1)


def test_it_is_told_to_come_back_when_the_pool_stays_full():
    with (
        Sim("--decode-time", "1h", "--max-batch", 1) as sim,
        route(sim.endpoints, "--flow-control", "--queue-timeout", "200ms") as gateway,
    ):
        live = gateway.send(ENDLESS)
        assert live.getresponse().status == 200
        answer = gateway.request(chat(max_tokens=1), headers=LOWEST)
        live.close()
        assert answer.refusal == (429, "queue_timeout")
        assert answer.headers["Retry-After"]


def test_every_request_of_both_kinds_is_answered_under_load():
    engine = ("--decode-time", "2ms", "--max-batch", 4, "--prefill-rate", 50_000)
    with Sim(*engine, endpoints=2) as sim, route(sim.endpoints, "--threads", 2) as gateway:

        def ask(number):
            is_spare = number % 4 > 0
            body = chat(f"{number} " * 200, max_tokens=8, stream=not is_spare)
            return gateway.request(body, headers=LOWEST if is_spare else {}).status

        with ThreadPoolExecutor(24) as clients:
            assert set(clients.map(ask, range(300))) == {200}
        eventually(lambda: gateway.metric("drover_endpoint_in_flight") == 0)
