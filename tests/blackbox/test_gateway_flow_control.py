"""Priorities, fairness and shedding in the gateway."""

import contextlib
import http.client
import select

import pytest
from harness.gateway import Answer, Client, chat, route
from harness.sim import Sim
from harness.waiting import eventually

ENDLESS = chat(stream=True, max_tokens=100)
ONE_AT_A_TIME = ("--flow-control", "--max-concurrency", 1, "--threads", 2)


@pytest.fixture
def sim():
    """A request gets its first token at once, and runs until its client leaves."""
    with Sim("--decode-time", "1h") as started:
        yield started


@contextlib.contextmanager
def line_at(gateway):
    """Gives a function that sends a request and returns once the gateway has taken it."""
    connections = {}

    def taken():
        return gateway.metric("drover_queued_requests") + gateway.metric(
            "drover_endpoint_in_flight"
        )

    def join(name, **headers):
        before = taken()
        headers = {key.replace("_", "-"): value for key, value in headers.items()}
        connections[name] = gateway.send(ENDLESS, headers=headers)
        eventually(lambda: taken() > before)
        return connections[name]

    def serve_all():
        order = []
        while connections:
            sockets = {each.sock: name for name, each in connections.items()}
            [answered], _, _ = select.select(sockets, [], [], 60)
            order.append(sockets[answered])
            connections.pop(order[-1]).close()
        return order

    join.serve_all = serve_all
    try:
        yield join
    finally:
        for connection in connections.values():
            connection.close()


def answer_on(connection):
    response = connection.getresponse()
    return Answer(response.status, response.headers, response.read())


def test_priorities_go_first_and_tenants_take_turns(sim):
    with route(sim.endpoints, *ONE_AT_A_TIME) as gateway, line_at(gateway) as join:
        join("running")
        join("low", x_drover_priority="-1")
        for name in ("a1", "a2", "a3", "b1"):
            join(name, x_llm_d_inference_fairness_id=name[0])
        join("b2", x_gateway_inference_fairness_id="b", x_drover_priority="9")
        assert gateway.metric("drover_queued_requests", priority="low") == 1
        assert gateway.metric("drover_model_saturation") == 1
        assert join.serve_all() == ["running", "a1", "b1", "a2", "b2", "a3", "low"]
        assert sim.stats()["peak_in_flight"] <= 2
        assert gateway.metric("drover_queue_seconds_count") == 6
        eventually(lambda: gateway.metric("drover_held_requests") == 0)


def test_a_key_is_a_tenant_and_bounds_its_priority(sim, tmp_path):
    for name, highest in (("vip", 5), ("batch", -1)):
        (tmp_path / name).write_text(f'key: {name}\nnamespaces: "*"\nmaxPriority: {highest}\n')
    for name in ("a", "b"):
        (tmp_path / name).write_text(name)
    flags = (*ONE_AT_A_TIME, "--api-keys", tmp_path)
    with route(sim.endpoints, *flags) as gateway, line_at(gateway) as join:
        join("running", x_api_key="a")
        join("batch", x_api_key="batch", x_drover_priority="99")
        join("a1", x_api_key="a", x_llm_d_inference_fairness_id="a1")
        join("a2", x_api_key="a", x_llm_d_inference_fairness_id="a2", x_drover_priority="99")
        join("b1", x_api_key="b")
        join("vip", x_api_key="vip", x_drover_priority="99")
        assert join.serve_all() == ["running", "vip", "a1", "b1", "a2", "batch"]


def test_a_full_queue_refuses_the_tenant_with_most_waiting(sim):
    flags = (*ONE_AT_A_TIME, "--max-queued", 2)
    with route(sim.endpoints, *flags) as gateway, line_at(gateway) as join:
        join("running")
        join("first")
        second = join("second")
        refused = gateway.request(chat())
        assert (refused.refusal, refused.headers["retry-after"]) == ((429, "queue_full"), "1")
        other = gateway.send(ENDLESS, headers={"x-llm-d-inference-fairness-id": "other"})
        assert answer_on(second).refusal == (429, "queue_full")
        other.close()
        eventually(lambda: gateway.metric("drover_queued_requests") == 1)


def test_one_tenants_waiting_bodies_leave_room_for_anothers(sim):
    flags = (*ONE_AT_A_TIME, "--max-body", "1Mi", "--max-buffered", "1Mi")
    with route(sim.endpoints, *flags) as gateway, line_at(gateway) as join:
        join("running")
        hogs = []
        for count in range(1, 6):
            hogs.append(gateway.send(chat("x" * 100_000)))
            eventually(lambda n=count: gateway.metric("drover_queued_requests") == n)
        assert gateway.request(chat("x" * 100_000)).refusal == (429, "queue_full")
        join("other", x_llm_d_inference_fairness_id="other")
        for connection in hogs:
            connection.close()


def test_a_wait_has_a_deadline(sim):
    flags = (*ONE_AT_A_TIME, "--queue-timeout", "50ms")
    with route(sim.endpoints, *flags) as gateway, line_at(gateway) as join:
        join("running")
        assert gateway.request(chat()).refusal == (429, "queue_timeout")
        assert sim.stats()["requests"] <= 1


def test_without_a_queue_only_negative_priorities_are_shed_and_stale_metrics_shed_none():
    with Sim("--decode-time", "1h", "--max-batch", 1) as sim, route(sim.endpoints) as gateway:
        others = [Client(f"http://{sim.endpoints[0]}").send(ENDLESS) for _ in range(7)]
        eventually(lambda: gateway.metric("drover_model_saturation") > 1)
        low = {"x-drover-priority": "-1"}
        assert gateway.request(chat(), headers=low).refusal == (429, "saturated")
        others.append(gateway.send(ENDLESS))
        eventually(lambda: gateway.metric("drover_endpoint_in_flight") == 1)

        sim.fault(status=500, on="metrics")
        eventually(lambda: gateway.metric("drover_model_saturation") < 1)
        others.append(gateway.send(ENDLESS, headers=low))
        eventually(lambda: gateway.metric("drover_endpoint_in_flight") == 2)
        for connection in others:
            connection.close()


def test_eviction_cuts_a_running_answer_or_refuses_one_not_begun(sim):
    with route(sim.endpoints, *ONE_AT_A_TIME, "--evict") as gateway:
        low = {"x-drover-priority": "-1"}
        streaming = gateway.send(ENDLESS, headers=low).getresponse()
        assert gateway.request(chat(max_tokens=1)).status == 200
        with pytest.raises(http.client.IncompleteRead):
            streaming.read()

        eventually(lambda: gateway.metric("drover_endpoint_in_flight") == 0)
        whole = gateway.send(chat(max_tokens=100), headers=low)
        eventually(lambda: gateway.metric("drover_endpoint_in_flight") == 1)
        assert gateway.request(chat(max_tokens=1)).status == 200
        assert answer_on(whole).refusal == (429, "evicted")
        eventually(lambda: sim.stats()["in_flight"] == 0)


def test_controls_that_cannot_be_met(sim):
    with route(sim.endpoints) as gateway:
        body = chat("a long question " * 100, max_tokens=1)
        urgent = gateway.request(body, headers={"x-drover-priority": "urgent"})
        assert urgent.refusal == (400, "invalid_priority")
        cached_only = {"Prefer": "wait=1, if-available"}
        assert gateway.request(body, headers=cached_only).refusal == (412, "not_cached")
        assert gateway.request(body).status == 200
        assert gateway.request(body, headers=cached_only).status == 200
