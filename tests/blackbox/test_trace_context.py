"""W3C trace context crosses both front doors unchanged, and its id is in their logs."""

import pytest
from harness.gateway import chat, route
from harness.picker import epp
from harness.sim import Sim
from harness.waiting import eventually

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
CONTEXT = {"traceparent": f"00-{TRACE}-00f067aa0ba902b7-01", "tracestate": "a=1,b=2"}


def context_seen_by(sim, index=0):
    headers = sim.stats(index)["last_request"]["headers"]
    return {name: headers[name] for name in CONTEXT if name in headers}


def rendering_at(renderer):
    listen = ("--kv-events", "--kv-events-bind", "tcp://127.0.0.1:*")
    return (*listen, "--render-url", f"http://{renderer.endpoints[0]}")


@pytest.fixture(scope="module")
def renderer():
    with Sim("--enable-scale-out", "--record") as running:
        yield running


def test_the_gateway_passes_it_to_the_tokenizer_and_to_every_attempt(renderer):
    with (
        Sim("--record", endpoints=2) as sim,
        route(sim.endpoints, *rendering_at(renderer)) as gateway,
    ):
        for index in (0, 1):
            sim.fault(index, status=503, count=1)
        assert gateway.request(chat(), headers=CONTEXT).status == 503
        assert context_seen_by(sim, 0) == context_seen_by(sim, 1) == CONTEXT
        assert context_seen_by(renderer) == CONTEXT
        for message in ("retrying on another endpoint", "request"):
            [line] = eventually(lambda message=message: gateway.logged(message))
            assert line["trace_id"] == TRACE


def test_one_that_is_invalid_fails_no_request_and_is_not_logged(renderer):
    flags = (*rendering_at(renderer), "--access-log")
    with Sim() as sim, route(sim.endpoints, *flags) as gateway:
        headers = {**CONTEXT, "traceparent": CONTEXT["traceparent"].upper()}
        assert gateway.request(chat(), headers=headers).status == 200
        assert context_seen_by(renderer) == {}
        [line] = eventually(lambda: gateway.logged("request"))
        assert line["trace_id"] == ""


def test_the_picker_leaves_it_in_place_and_passes_it_to_the_tokenizer(renderer):
    with Sim() as sim, epp(sim.endpoints, *rendering_at(renderer)) as picker:
        reply = picker.pick(chat(), CONTEXT)
        assert reply.destination and not {*CONTEXT} & {*reply.headers, *reply.removed}
        assert context_seen_by(renderer) == CONTEXT
        assert picker.pick(b"{", CONTEXT).status == 400
        [line] = eventually(lambda: picker.logged("request refused"))
        assert line["trace_id"] == TRACE
