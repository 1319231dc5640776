"""The answers that the picker gives in an engine's place, with and without flow control."""

import json

import grpc
import pytest
from harness.ext_proc import STREAMED, request_body, request_headers, request_trailers
from harness.gateway import TIMEOUT, chat
from harness.picker import epp, one_at_a_time_flags
from harness.sim import Sim
from harness.waiting import eventually

NO_ENDPOINTS = (503, "ServiceUnavailable", "rejected-no-endpoints")
QUEUED = "inference_extension_flow_control_queue_size"


@pytest.fixture(scope="module")
def sim():
    with Sim(endpoints=2) as running:
        yield running


@pytest.fixture(scope="module")
def picker(sim):
    with epp(sim.endpoints) as running:
        yield running


def one_at_a_time(sim, *flags, ttl="60s"):
    config = one_at_a_time_flags(maxRequests="1", defaultRequestTTL=ttl)
    return epp(sim.endpoints[:1], *config, *flags)


def left_queue(picker, outcome):
    return picker.metric("llm_d_epp_flow_control_requests_total", outcome=outcome)


@pytest.mark.parametrize(
    ("body", "path", "words"),
    [
        (b"", "/v1/completions", "not valid JSON"),
        (b'{"model": "sim", "prompt": ', "/v1/completions", "not valid JSON"),
        (b'{"model": "\xff"}', "/v1/completions", "not UTF-8"),
        (b"[" * 3_000_000, "/v1/completions", "JSON"),
        ({"prompt": "hello"}, "/v1/completions", "no `model`"),
        ({"model": "sim"}, "/v1/chat/completions", "no `messages`"),
        (chat(), "/v2/other", 'no parser knows the path "/v2/other"'),
    ],
    ids=range(7),
)
def test_a_bad_request_gets_400_and_the_cause(picker, body, path, words):
    reply = picker.pick(body, path=path)
    assert reply.refusal == (400, "BadRequest", None)
    assert words in reply.body.decode() and "retry-after" not in reply.headers


@pytest.mark.parametrize("subset", [[], "", ["127.0.0.1:1"], ["127.0.0.2"]])
def test_a_subset_with_none_of_our_endpoints_gets_503(picker, subset):
    reply = picker.pick(chat(), subset=subset)
    assert reply.refusal == NO_ENDPOINTS and reply.headers["retry-after"] == "1"
    with picker.call() as call:
        assert call.ask(request_headers(end=True, subset=subset)).refusal == NO_ENDPOINTS


def test_if_available_needs_a_cached_prefix(picker):
    body, prefer = chat("a long prompt " * 200), {"prefer": "if-available"}
    assert picker.pick(body, prefer).refusal == (412, "PreconditionFailed", None)
    assert picker.pick(body).destination == picker.pick(body, prefer).destination


def test_an_endpoint_whose_answers_are_gateway_errors_is_avoided(sim):
    bad, good = sim.endpoints
    with epp(sim.endpoints) as picker:
        try:
            for route in ("health", "models", "metrics"):  # So that no probe brings it back.
                sim.fault(0, status=503, on=route)
            for _ in range(3):
                with picker.open(chat(), subset=[bad]) as call:
                    call.decision()
                    call.respond(status=503)
            assert {picker.pick(chat(str(n))).destination for n in range(20)} == {good}
        finally:
            sim.fault(0)
        errors = "inference_objective_request_error_total"
        assert picker.metric(errors, error_code="ModelServerError", model_name="sim") == 3


def test_envoys_own_timeouts_and_circuit_breakers_eject_nobody():
    with Sim(endpoints=2) as sim, epp(sim.endpoints) as picker:
        sim.fault(0, status=503, on="health")  # So that no probe would bring it back.
        for head in ({"status": 504}, {"status": 503, "headers": {"x-envoy-overloaded": "true"}}):
            for _ in range(3):
                with picker.open(chat(), subset=sim.endpoints[:1]) as call:
                    call.decision()
                    call.respond(**head)
        assert {picker.pick(chat(str(n))).destination for n in range(40)} == set(sim.endpoints)


def test_a_request_waits_its_turn_and_a_full_queue_refuses(sim):
    with one_at_a_time(sim) as picker, picker.open(chat()) as first:
        first.decision()
        with picker.open(chat(), {"x-llm-d-inference-fairness-id": "team"}) as second:
            eventually(lambda: picker.metric(QUEUED, fairness_id="team", model_name="sim") == 1)
            assert picker.metric("llm_d_epp_flow_control_queue_bytes") == len(json.dumps(chat()))
            assert picker.metric("inference_extension_flow_control_pool_saturation") >= 1
            third = picker.pick(chat(), {"x-llm-d-inference-fairness-id": "team"})
            assert third.refusal == (429, "ResourceExhausted", "rejected-saturated")
            assert third.headers["retry-after"] == "1"
            with picker.call() as listing:  # No inference, so it does not wait.
                assert listing.ask(request_headers(path="/v1/models", end=True)).destination
            first.respond()
            assert second.decision().destination == sim.endpoints[0]
        assert (left_queue(picker, "Dispatched"), left_queue(picker, "RejectedCapacity")) == (2, 1)
        assert picker.metric(QUEUED) == 0


def test_a_wait_has_a_deadline(sim):
    with one_at_a_time(sim, ttl="50ms") as picker, picker.open(chat()) as first:
        first.decision()
        assert picker.pick(chat()).refusal == (429, "ResourceExhausted", "rejected-ttl-expired")
        assert left_queue(picker, "EvictedTTL") == 1


def test_a_client_that_leaves_the_queue_frees_its_place(sim):
    with one_at_a_time(sim) as picker, picker.open(chat()) as first:
        first.decision()
        for count in (1, 2):
            with picker.open(chat()):
                eventually(lambda: picker.metric(QUEUED) == 1)
            eventually(lambda count=count: left_queue(picker, "EvictedContextCancelled") == count)
        assert (picker.metric(QUEUED), picker.in_flight()) == (0, 1)


def test_what_comes_during_a_wait_is_answered_in_order(sim):
    with one_at_a_time(sim) as picker, picker.open(chat()) as first, picker.call() as second:
        first.decision()
        second.send(request_headers(modes=(STREAMED, STREAMED)), request_body("{}", end=False))
        second.send(request_trailers()).half_close()
        eventually(lambda: picker.metric(QUEUED) == 1)
        first.cancel()
        kinds = [reply.kind for reply in second.rpc]
        assert kinds == ["request_headers", "request_body", "request_trailers"]


def test_shutting_down_refuses_those_that_wait_and_finishes_those_that_run(sim):
    with one_at_a_time(sim, "--drain-timeout", "0s") as picker, picker.open(chat()) as first:
        first.decision()
        with picker.open(chat()) as second:
            eventually(lambda: picker.metric(QUEUED) == 1)
            picker.process.terminate()
            assert second.read().refusal == (503, "ServiceUnavailable", "rejected-shutting-down")
        assert first.respond(b"the whole answer").body == b"the whole answer"
        assert first.outcome()[0] == grpc.StatusCode.OK
        assert picker.process.wait(TIMEOUT) == 0
