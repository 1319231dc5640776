"""Runs `drover epp`, and talks to a picker as Envoy would.

with epp(sim.endpoints, "--config-text", text) as picker:   # Or Picker("--pool-name", "p", ...).
    with picker.open(chat(), {"x-llm-d-inference-objective": "batch"}) as call:
        reply = call.decision()          # .destination, .headers, .body; or .status if refused.
        call.respond(b"{}")              # Until then, or the end of the block, it is in flight.
    picker.pick(chat()).destination      # All of that at once.
"""

import contextlib
import json
import queue
from dataclasses import dataclass

import grpc
from google.protobuf import json_format

from harness import ext_proc
from harness.ext_proc import DESTINATION, MESSAGES, ProcessingResponse
from harness.gateway import TIMEOUT, Drover
from harness.programs import DROVER

PROCESS = "/envoy.service.ext_proc.v3.ExternalProcessor/Process"
SERVING, NOT_SERVING, SERVICE_UNKNOWN = 1, 2, 3


@dataclass
class Reply:
    """A ProcessingResponse, flattened."""

    kind: str
    headers: dict  # Those that it sets, by lower-case name.
    removed: list
    metadata: dict  # Its namespace envoy.lb.
    body: bytes | None = None
    streamed: bool = False
    end: bool = False
    clears_route: bool = False
    status: int | None = None  # Of an immediate response.

    @staticmethod
    def parse(data):
        message = ProcessingResponse.FromString(data)
        kind = message.WhichOneof("kind")
        part = getattr(message, kind)
        metadata = json_format.MessageToDict(message.dynamic_metadata).get("envoy.lb", {})
        reply = Reply(kind, {}, [], metadata)
        if kind == "immediate_response":
            reply.status, reply.body = part.status.code, part.body
            reply._take_headers(part.headers)
        elif not kind.endswith("trailers"):
            reply.clears_route = part.response.clear_route_cache
            reply._take_headers(part.response.header_mutation)
            reply._take_body(part.response.body_mutation)
        return reply

    def _take_headers(self, mutation):
        for option in mutation.set_headers:
            self.headers[option.header.key.lower()] = option.header.raw_value.decode()
        self.removed = list(mutation.remove_headers)

    def _take_body(self, mutation):
        self.streamed = mutation.HasField("streamed_response")
        if self.streamed:
            self.body = mutation.streamed_response.body
            self.end = mutation.streamed_response.end_of_stream
        elif mutation.HasField("body"):
            self.body = mutation.body

    @property
    def destination(self):
        assert self.status is None, self.body
        assert self.headers[DESTINATION] == self.metadata[DESTINATION]
        return self.headers[DESTINATION]

    @property
    def refusal(self):
        """The status, the error's code and the reason for the drop."""
        assert self.kind == "immediate_response", self
        code = self.body.decode().removeprefix("inference error: ").split(" - ")[0]
        return self.status, code, self.headers.get("x-llm-d-request-dropped-reason")


class Call:
    """One ext_proc stream. Leaving its `with` block cancels it."""

    def __init__(self, channel, metadata=None):
        self._outbox = queue.SimpleQueue()
        process = channel.stream_stream(PROCESS, response_deserializer=Reply.parse)
        self.rpc = process(iter(self._outbox.get, None), timeout=TIMEOUT, metadata=metadata)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cancel()

    def send(self, *messages):
        for message in messages:
            self._outbox.put(message if isinstance(message, bytes) else message.SerializeToString())
        return self

    def half_close(self):
        self._outbox.put(None)

    def cancel(self):
        self.rpc.cancel()
        self.half_close()

    def read(self):
        return next(self.rpc)

    def ask(self, message):
        return self.send(message).read()

    def read_body(self, kind):
        """Full-duplex pieces, up to the one that ends the stream."""
        pieces = [self.read()]
        while pieces[-1].streamed and not pieces[-1].end:
            pieces.append(self.read())
        assert all(piece.kind == kind and piece.streamed for piece in pieces), pieces
        return b"".join(piece.body for piece in pieces)

    def decision(self):
        """The full-duplex reply to a request, with the body that goes to the engine."""
        reply = self.read()
        if reply.kind != "immediate_response":
            assert reply.kind == "request_headers"
            reply.body = self.read_body("request_body")
        return reply

    def respond(self, *pieces, **head):
        """Plays an engine's answer. Gives the reply to its headers, with the client's body."""
        reply = self.ask(ext_proc.response_headers(**head))
        assert reply.kind == "response_headers", reply
        self.send(*(ext_proc.response_body(piece, end=False) for piece in pieces[:-1]))
        self.send(ext_proc.response_body(pieces[-1] if pieces else b""))
        reply.body = self.read_body("response_body")
        return reply

    def outcome(self):
        """The gRPC code and message. No reply may be left unread."""
        with contextlib.suppress(grpc.RpcError):
            assert list(self.rpc) == []
        return self.rpc.code(), self.rpc.details()


class PickerClient:
    def __init__(self, address, authority=None, credentials=None):
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        if authority:
            options.append(("grpc.default_authority", authority))
        self.channel = (
            grpc.secure_channel(address, credentials, options)
            if credentials
            else grpc.insecure_channel(address, options)
        )

    def call(self, metadata=None):
        return Call(self.channel, metadata)

    def open(self, body, headers=None, metadata=None, **head):
        """Sends a whole request in full-duplex mode, and reads nothing."""
        messages = ext_proc.request_headers(headers, **head), ext_proc.request_body(body)
        return self.call(metadata).send(*messages)

    def pick(self, *args, **options):
        with self.open(*args, **options) as call:
            reply = call.decision()
            if reply.status is None:
                call.respond(b"{}")
            assert call.outcome()[0] == grpc.StatusCode.OK
            return reply

    def check_health(self, service=""):
        check = self.channel.unary_unary("/grpc.health.v1.Health/Check")
        request = MESSAGES["HealthRequest"](service=service).SerializeToString()
        return MESSAGES["HealthResponse"].FromString(check(request, timeout=TIMEOUT)).status


class Picker(Drover, PickerClient):
    """`drover epp` on free loopback ports, in plaintext unless `secure`. Given `command`, that is
    run instead, with the flags as they are."""

    def __init__(self, *flags, secure=False, ready=True, env=None, command=None):
        Drover.__init__(self, ready=ready, env=env)
        ports = ["--grpc-port", "0", "--grpc-health-port", "0", "--metrics-port", "0"]
        plain = [] if secure else ["--secure-serving=false"]
        self.argv = [DROVER, *([command] if command else ["epp", *ports, *plain]), *map(str, flags)]

    def __enter__(self):
        Drover.__enter__(self)
        [line] = self.logged("listening")
        self.grpc_address = line["picker"]
        self.health = PickerClient(line["health"]) if line["health"] else None
        PickerClient.__init__(self, self.grpc_address)
        return self

    def __exit__(self, *failure):
        self.channel.close()
        if self.health:
            self.health.channel.close()
        Drover.__exit__(self, *failure)

    def in_flight(self, **labels):
        return self.metric("llm_d_epp_inflight_requests", **labels)


def one_at_a_time_flags(**flow_control):
    """They make a picker queue an endpoint's second request."""
    config = {
        "apiVersion": "llm-d.ai/v1alpha1",
        "kind": "EndpointPickerConfig",
        "featureGates": ["flowControl"],
        "plugins": [
            {"type": "random-picker"},
            {"type": "concurrency-detector", "parameters": {"maxConcurrency": 1}},
        ],
        "schedulingProfiles": [{"name": "default", "plugins": [{"pluginRef": "random-picker"}]}],
        "flowControl": flow_control | {"saturationDetector": {"pluginRef": "concurrency-detector"}},
    }
    return "--config-text", json.dumps(config)


def epp(endpoints, *flags, **options):
    return Picker("--endpoints", ",".join(endpoints), *flags, **options)
