"""Whatever goes wrong with a stream ends that stream alone, and releases its counts once."""

import socket
import struct

import pytest
from h2.errors import ErrorCodes
from harness.ext_proc import request_body, request_headers, response_body, response_headers
from harness.gateway import TIMEOUT, chat
from harness.picker import epp
from harness.raw_grpc import RawGrpc, framed
from harness.sim import Sim
from harness.waiting import eventually

INVALID, DEADLINE, EXHAUSTED, UNIMPLEMENTED, INTERNAL = 3, 4, 8, 12, 13


@pytest.fixture(scope="module")
def sim():
    with Sim() as running:
        yield running


@pytest.fixture(scope="module")
def picker(sim):
    with epp(sim.endpoints, "--grpc-max-recv-msg-size", "1MiB") as running:
        yield running


def routed(raw):
    number = raw.open(request_headers(), request_body(chat()))
    assert raw.replies(number, 2)[0].destination
    return number


def counts(picker):
    return picker.in_flight(), picker.metric("inference_objective_running_requests")


@pytest.fixture
def raw(picker):
    """A connection with another request in flight, which must come to no harm."""
    with RawGrpc(picker.grpc_address) as connection:
        bystander = routed(connection)
        yield connection
        eventually(lambda: counts(picker) == (1, 1))
        connection.send(bystander, framed(response_headers()) + framed(response_body(b"{}")))
        assert connection.replies(bystander, 4)[3].body == b"{}"
        assert connection.status(bystander) == (0, None)
        assert counts(picker) == (0, 0)
        assert picker.metric("drover_picker_buffered_bytes") == 0


@pytest.mark.parametrize(
    ("data", "code", "words"),
    [
        (framed(b"\xff\xff\xff"), INVALID, "not a valid ProcessingRequest"),
        (framed(b"\x1a\x7f"), INVALID, "not a valid ProcessingRequest"),
        (framed(b"\x1a\x04\x0a\x02\x0a\x7f"), INVALID, "not a valid HeaderMap"),
        (framed(b""), INVALID, "no headers, body or trailers"),
        (framed(request_headers()), INVALID, "out of order"),
        (framed(request_body(b"more")), INVALID, "after the body's end"),
        (framed(response_headers(modes=(9, 0))), INVALID, "body mode"),
        (b"\x01" + framed(b"gzip")[1:], UNIMPLEMENTED, "compressed"),
        (b"POST / HTTP/1.1", INTERNAL, "prefix"),
        (struct.pack(">BI", 0, 2**20 + 1), EXHAUSTED, "the limit is 1048576"),
        (struct.pack(">BI", 0, 2**32 - 1), EXHAUSTED, "4294967295 bytes"),
        (framed(b"x" * 100)[:50], INTERNAL, "inside a message"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message(raw, data, code, words):
    number = routed(raw)
    raw.send(number, data, end=True)
    status = raw.status(number)
    assert status[0] == code and words in status[1]


@pytest.mark.parametrize(
    ("headers", "http", "code"),
    [
        ({":path": "/other.Service/Méthod"}, "200", UNIMPLEMENTED),
        ({":path": "/grpc.health.v1.Health/Check"}, "200", UNIMPLEMENTED),
        ({":path": None}, "200", UNIMPLEMENTED),
        ({":method": "GET"}, "415", INTERNAL),
        ({"content-type": "application/json"}, "415", INTERNAL),
        ({"padding": "x" * 20_000}, "431", EXHAUSTED),
    ],
)
def test_a_bad_call(raw, headers, http, code):
    number = raw.open(request_headers(end=True), headers=headers)
    assert raw.status(number)[0] == code
    assert raw.streams[number].headers[":status"] == http


def test_a_body_without_headers_names_the_setting(raw):
    assert "request_header_mode" in raw.status(raw.open(request_body(chat())))[1]


def test_unknown_fields_are_skipped_and_messages_may_be_cut_anywhere(raw):
    number = raw.open()
    unknown = b"\xa0\x06\x01" + b"\xaa\x06\x02hi" + b"\xad\x06abcd"
    for byte in framed(unknown + request_headers(end=True).SerializeToString()):
        raw.send(number, bytes([byte]))
    assert raw.replies(number, 1)[0].destination
    raw.send(number, b"", end=True)


def test_resets_at_every_stage_and_in_any_number(raw):
    stages = [request_headers(), request_body(chat()), response_headers(), response_body("", False)]
    for count in range(3000):  # HTTP/2 libraries tend to allow a thousand.
        number = raw.open(*stages[: count % 5])
        raw.send(number, b"\0\0\0\1\0part")
        raw.h2.reset_stream(number, ErrorCodes.CANCEL)
        if count % 200 == 0:
            raw.sync()
    raw.sync()
    assert raw.goaway is None


def test_a_connection_that_is_lost_or_broken_releases_its_streams(raw, picker):
    with RawGrpc(picker.grpc_address) as lost, RawGrpc(picker.grpc_address) as broken:
        routed(lost)
        routed(broken)
        assert counts(picker) == (3, 3)
        broken.socket.sendall(b"\0\0\1\0\0\0\0\0\0x")  # DATA, on no stream.
        broken.until(lambda: broken.goaway is not None)
        assert broken.goaway == ErrorCodes.PROTOCOL_ERROR
        eventually(lambda: counts(picker) == (2, 2))


def test_a_client_that_speaks_http_1_is_dropped(raw, picker):
    host, port = picker.grpc_address.rsplit(":", 1)
    with socket.create_connection((host, int(port)), timeout=TIMEOUT) as other:
        other.sendall(b"GET / HTTP/1.1\r\nHost: picker\r\n\r\n")
        assert other.recv(100) == b"" or other.recv(100) == b""
    eventually(lambda: "HTTP/2" in str(picker.logged("gRPC connection ended")))


def fill_window(raw, number):
    """Sends response pieces until the picker gives no more room. Returns how many."""
    piece = framed(response_body(b"x" * 50_000, end=False))
    for count in range(100):
        if raw.h2.local_flow_control_window(number) < len(piece):
            raw.sync()
        if raw.streams[number].reset or raw.h2.local_flow_control_window(number) < len(piece):
            return count
        raw.send(number, piece)
        raw.sync()
        if raw.streams[number].reset:
            return count
    raise AssertionError("the picker took 5 MB that it could not send back")


def test_a_client_that_does_not_read_is_slowed_and_loses_nothing(raw, picker):
    number = routed(raw)
    raw.send(number, framed(response_headers()))
    sent = fill_window(raw, number)
    assert 500_000 < picker.metric("drover_picker_buffered_bytes") < 2_000_000
    raw.grant(number, 1 << 24)
    assert (
        b"".join(reply.body for reply in raw.replies(number, 3 + sent)[3:]) == b"x" * 50_000 * sent
    )
    raw.until(lambda: raw.h2.local_flow_control_window(number) > 500_000)
    raw.send(number, b"", end=True)
    assert raw.status(number) == (0, None)


def test_abandoned_streams_time_out(sim):
    timeouts = ["--request-timeout", "1s", "--stream-timeout", "1500ms"]
    with epp(sim.endpoints, *timeouts) as picker, RawGrpc(picker.grpc_address) as raw:
        silent, unfinished = raw.open(), raw.open(request_headers(), request_body("{", False))
        unanswered = routed(raw)
        unread = raw.open(request_headers(), request_body(chat("x" * 200_000)))
        assert (
            raw.status(silent)
            == raw.status(unfinished)
            == (DEADLINE, "the stream was silent for 1s")
        )
        assert raw.status(unanswered) == (DEADLINE, "the stream was silent for 1.5s")
        raw.until(lambda: raw.streams[unread].reset == ErrorCodes.CANCEL)
        assert counts(picker) == (0, 0) and picker.metric("drover_picker_buffered_bytes") == 0
        routed(raw)


def test_bodies_and_unread_replies_share_one_budget(sim):
    limits = ["--max-body", "500000", "--max-buffered", "600000"]
    with epp(sim.endpoints, *limits) as picker, RawGrpc(picker.grpc_address) as raw:
        pieces = [request_body(b" " * 10_000, end=False)] * 45
        holder = raw.open(request_headers(), *pieces)
        raw.sync()
        with picker.call() as call:
            refused = call.send(request_headers(), *[request_body(b" " * 1000, False)] * 400)
            assert refused.read().refusal[:2] == (503, "ServiceUnavailable")
        assert picker.pick(chat()).status is None

        hoarder = routed(raw)
        raw.send(hoarder, framed(response_headers()))
        fill_window(raw, hoarder)
        assert raw.streams[hoarder].reset == ErrorCodes.ENHANCE_YOUR_CALM

        raw.send(holder, b"".join(map(framed, pieces[:6])))
        assert raw.replies(holder, 1)[0].refusal == (413, "BadRequest", None)
        eventually(lambda: picker.metric("drover_picker_buffered_bytes") == 0)


def test_replies_keep_to_the_largest_message_allowed(sim):
    with epp(sim.endpoints, "--grpc-max-send-msg-size", "1000") as picker:
        with picker.open(chat("x" * 5000)) as call:
            assert len(call.decision().body) > 5000
        with picker.call() as call:
            call.ask(request_headers({"x-llm-d-model-name-rewrite": "other"}, modes=(2, 0)))
            code, message = call.send(request_body(chat("x" * 5000))).outcome()
            assert code.value[0] == EXHAUSTED and "the limit is 1000" in message
