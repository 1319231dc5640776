"""The ext_proc exchange in each of Envoy's modes, with a gRPC client in Envoy's place."""

import json
import uuid

import grpc
import pytest
from harness.ext_proc import (
    BUFFERED,
    BUFFERED_PARTIAL,
    DESTINATION,
    DUPLEX,
    NONE,
    STREAMED,
    request_body,
    request_headers,
    request_trailers,
    response_body,
    response_headers,
    response_trailers,
)
from harness.gateway import chat
from harness.picker import epp
from harness.sim import Sim
from harness.waiting import eventually

OK = grpc.StatusCode.OK
REWRITE = {"x-llm-d-model-name-rewrite": "sim"}
SSE = {"content-type": "text/event-stream"}
FORGED = {
    DESTINATION: ["127.0.0.1:1", "127.0.0.1:2"],
    "x-prefiller-host-port": "127.0.0.1:1",
    "x-encoder-hosts-ports": "127.0.0.1:1",
    "x-data-parallel-host-port": "127.0.0.1:1",
    "x-kv-cache-source-host-port": "127.0.0.1:1",
    "target-pod": "127.0.0.1:1",
}


@pytest.fixture(scope="module")
def sim():
    with Sim(endpoints=3) as running:
        yield running


@pytest.fixture(scope="module")
def picker(sim):
    with epp(sim.endpoints, "--threads", 2) as running:
        yield running


@pytest.fixture(autouse=True)
def nothing_is_left_in_flight(picker):
    yield
    eventually(lambda: picker.in_flight() == 0)
    eventually(lambda: picker.metric("drover_picker_buffered_bytes") == 0)


def test_full_duplex_names_an_endpoint_and_hands_both_bodies_back(picker, sim):
    body = json.dumps(chat()).encode()
    with picker.call() as call:
        call.send(request_headers(modes=(DUPLEX, DUPLEX)), request_body(body[:9], end=False))
        reply = call.send(request_body(body[9:])).decision()
        assert reply.destination in sim.endpoints
        assert reply.clears_route and reply.body == body and reply.removed == []
        assert set(reply.headers) == {DESTINATION, "content-length", "x-request-id"}
        assert reply.headers["content-length"] == str(len(body))
        assert uuid.UUID(reply.headers["x-request-id"]).version == 4
        assert picker.in_flight(endpoint_name=reply.destination) == 1

        assert call.ask(response_headers(200, SSE)).headers == {"x-went-into-resp-headers": "true"}
        for piece, end in ((b"data: {}\n\n", False), (b"data: [DONE]\n\n", False), (b"", True)):
            echo = call.ask(response_body(piece, end))
            assert (echo.kind, echo.streamed, echo.body, echo.end) == (
                "response_body",
                True,
                piece,
                end,
            )
        assert call.outcome()[0] == OK


def test_a_clients_request_id_is_kept(picker):
    assert "x-request-id" not in picker.pick(chat(), {"x-request-id": "mine"}).headers


@pytest.mark.parametrize("size", [62_000, 124_001, 3_000_000, 9_000_000])
def test_a_large_body_comes_back_whole_in_pieces_that_envoy_accepts(picker, size):
    body = json.dumps(chat("x" * (size - len(json.dumps(chat("")))))).encode()
    with picker.call() as call:
        call.send(request_headers())
        for start in range(0, size, 1_000_000):
            call.send(request_body(body[start : start + 1_000_000], start + 1_000_000 >= size))
        assert call.read().headers["content-length"] == str(size)
        pieces = [call.read() for _ in range(-(-size // 62_000))]
        assert max(len(piece.body) for piece in pieces) == 62_000
        assert [piece.end for piece in pieces] == [False] * (len(pieces) - 1) + [True]
        assert b"".join(piece.body for piece in pieces) == body


def test_a_request_without_a_body_is_answered_at_its_headers(picker, sim):
    with picker.call() as call:
        reply = call.ask(request_headers(path="/v1/models", end=True))
        assert reply.destination in sim.endpoints and "content-length" not in reply.headers
        assert call.ask(response_headers(204, end=True)).kind == "response_headers"
        assert call.outcome()[0] == OK


def test_trailers_end_a_body_and_are_answered_after_it(picker, sim):
    with picker.call() as call:
        call.send(request_headers(), request_body(chat(), end=False), request_trailers())
        head, body, trailers = call.read(), call.read(), call.read()
        assert head.destination in sim.endpoints
        assert (json.loads(body.body), body.end) == (chat(), False)
        assert trailers.kind == "request_trailers"

        call.ask(response_headers())
        assert not call.ask(response_body(b"{}", end=False)).end
        assert call.ask(response_trailers()).kind == "response_trailers"
        assert call.outcome()[0] == OK


def test_a_rewrite_changes_the_model_and_no_other_byte(picker):
    body = (
        b'{"z": 9007199254740993,\r\n "model" : "al\\u0069as", "a":1.0e0,"messages":[{"model":1}]}'
    )
    reply = picker.pick(body, REWRITE)
    assert reply.body == body.replace(b'"al\\u0069as"', b'"sim"')
    assert reply.headers["content-length"] == str(len(reply.body))


def test_the_client_gets_its_model_name_back_wherever_the_answer_is_cut(picker):
    answer = b'data: {"n":9007199254740993, "model":"sim","text":"sim"}\n\ndata: [DONE]\n\n'
    for cut in range(1, len(answer)):
        with picker.open(chat(model="alias", stream=True), REWRITE) as call:
            call.decision()
            reply = call.respond(answer[:cut], answer[cut:], headers=SSE)
            assert reply.body == answer.replace(b'"model":"sim"', b'"model":"alias"')
            assert reply.removed == ["content-length"]


def test_bytes_held_for_a_rewrite_are_released_by_trailers(picker):
    with picker.open(chat(model="alias"), REWRITE) as call:
        call.decision()
        call.ask(response_headers())
        first = call.ask(response_body(b'{"model":"si', end=False))
        rest = call.ask(response_trailers())
        assert first.body + rest.body == b'{"model":"si' and not rest.end
        assert call.read().kind == "response_trailers"


def test_a_compressed_answer_passes_untouched(picker):
    with picker.open(chat(model="alias"), REWRITE) as call:
        call.decision()
        reply = call.respond(b'{"model":"sim"}', headers={"content-encoding": "gzip"})
        assert (reply.body, reply.removed) == (b'{"model":"sim"}', [])


def test_clients_routing_headers_are_removed_or_replaced(picker, sim):
    reply = picker.pick(chat(), FORGED)
    assert reply.destination in sim.endpoints
    assert set(reply.removed) == set(FORGED) - {DESTINATION}


@pytest.mark.parametrize("mode", [BUFFERED, BUFFERED_PARTIAL])
def test_buffered_mode_answers_every_message_once(picker, sim, mode):
    with picker.call() as call:
        head = call.ask(request_headers(FORGED, modes=(mode, STREAMED)))
        assert (head.kind, head.headers, head.clears_route) == ("request_headers", {}, True)
        assert set(head.removed) == set(FORGED)
        reply = call.ask(request_body(chat()))
        assert (reply.kind, reply.body) == ("request_body", None)
        assert reply.destination in sim.endpoints
        call.ask(response_headers())
        for end in (False, True):
            piece = call.ask(response_body(b"{}", end))
            assert (piece.kind, piece.body) == ("response_body", None)
        assert call.outcome()[0] == OK


def test_buffered_mode_rewrites_in_both_directions(picker):
    with picker.call() as call:
        call.ask(request_headers(REWRITE, modes=(BUFFERED, BUFFERED)))
        reply = call.ask(request_body(chat(model="alias"), end=False))
        assert json.loads(reply.body) == chat() and not reply.streamed
        assert reply.headers["content-length"] == str(len(reply.body))
        assert call.ask(request_trailers()).kind == "request_trailers"
        assert call.ask(response_headers()).removed == ["content-length"]
        assert call.ask(response_body(b'{"model":"sim"}')).body == b'{"model":"alias"}'


def test_the_start_of_a_partly_buffered_body_is_routed_unread(picker, sim):
    with picker.call() as call:
        call.ask(request_headers(modes=(BUFFERED_PARTIAL, NONE)))
        assert call.ask(request_body(b'{"model":"si', end=False)).destination in sim.endpoints


@pytest.mark.parametrize("mode", [NONE, STREAMED])
def test_modes_that_hide_the_body_get_an_endpoint_at_the_headers(picker, sim, mode):
    with picker.call() as call:
        assert call.ask(request_headers(modes=(mode, NONE))).destination in sim.endpoints
        if mode == STREAMED:
            piece = call.ask(request_body(chat()))
            assert (piece.kind, piece.body) == ("request_body", None)
        call.ask(response_headers())
        assert picker.in_flight() == 1
        call.half_close()
        assert call.outcome()[0] == OK


def test_the_flag_gives_the_mode_only_when_envoy_does_not(sim):
    with epp(sim.endpoints, "--body-mode", "buffered") as picker:
        with picker.call() as call:
            assert call.ask(request_headers()).headers == {}
            assert call.ask(request_body(chat())).destination in sim.endpoints
        assert picker.pick(chat(), modes=(DUPLEX, DUPLEX)).destination in sim.endpoints


def test_an_observer_is_sent_nothing(picker):
    with picker.call() as call:
        call.send(request_headers(end=True, observability_mode=True))
        call.send(response_headers(observability_mode=True)).half_close()
        assert call.outcome()[0] == OK


def test_a_response_that_envoy_makes_before_the_pick_passes_through(picker):
    with picker.call() as call:
        call.send(request_headers(), request_body(b"{", end=False))
        assert call.respond(b"request timeout", status=408).body == b"request timeout"


@pytest.mark.parametrize("in_body", [False, True])
@pytest.mark.parametrize("form", [list, " , ".join])
def test_a_subset_hint_is_obeyed_in_either_message_and_form(picker, sim, in_body, form):
    for endpoint in sim.endpoints:
        hint = {"subset": form([endpoint, "127.0.0.1:1"])}
        with picker.call() as call:
            call.send(request_headers(**({} if in_body else hint)))
            call.send(request_body(chat(), **(hint if in_body else {})))
            assert call.decision().destination == endpoint


def test_a_subset_holds_for_a_request_without_a_body(picker, sim):
    for endpoint in sim.endpoints:
        with picker.call() as call:
            assert call.ask(request_headers(end=True, subset=[endpoint])).destination == endpoint


def test_load_moves_to_the_endpoint_that_really_served(picker, sim):
    with picker.open(chat(), subset=sim.endpoints[:1]) as call:
        call.decision()
        call.ask(response_headers(served=sim.endpoints[1]))
        assert [picker.in_flight(endpoint_name=each) for each in sim.endpoints] == [0, 1, 0]


def test_fallbacks_and_scores(sim):
    with epp(sim.endpoints, "--fallbacks", 2, "--emit-endpoint-scores") as picker:
        reply = picker.pick(chat())
        assert sorted(reply.destination.split(",")) == sorted(sim.endpoints)
        assert set(reply.metadata[f"{DESTINATION}-scores"]) == set(sim.endpoints)


def test_the_conformance_headers_work_only_when_asked_for(picker, sim):
    def exchange(through, endpoint):
        with through.open(chat(), {"test-epp-endpoint-selection": endpoint}) as call:
            destination = call.decision().destination
            headers = call.respond(served=destination).headers
            return destination, headers.get("x-conformance-test-served-endpoint")

    assert exchange(picker, "127.0.0.1:1")[1] is None
    with epp(sim.endpoints, "--conformance") as tested:
        for endpoint in sim.endpoints:
            assert exchange(tested, endpoint) == (endpoint, endpoint)


def test_passthrough_and_an_ignored_subset(sim):
    with epp(sim.endpoints, "--passthrough", "--disable-endpoint-subset-filter") as picker:
        reply = picker.pick(b"\xff\x00sound", path="/v1/audio/transcriptions", subset=[])
        assert reply.destination in sim.endpoints and reply.body == b"\xff\x00sound"


def test_the_path_may_have_a_query_or_come_in_another_header(picker):
    assert picker.pick(chat(), path="/team/v1/chat/completions/?a=b").status is None
    assert (
        picker.pick(chat(), {"x-original-path": "/v1/chat/completions"}, path=None).status is None
    )
    assert picker.pick({"model": "sim", "prompt": "hello"}, path=None).status is None
