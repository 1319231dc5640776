"""gRPC at the level of HTTP/2 frames, for what a well-made client would never send."""

import collections
import socket
import struct
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events

from harness.gateway import TIMEOUT
from harness.picker import PROCESS, Reply


def framed(message):
    data = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack(">BI", 0, len(data)) + data


@dataclass
class Stream:
    headers: dict = field(default_factory=dict)  # With the trailers.
    data: bytearray = field(default_factory=bytearray)
    reset: int | None = None
    ended: bool = False

    def replies(self):
        found, start = [], 0
        while len(self.data) >= start + 5:
            end = start + 5 + struct.unpack_from(">I", self.data, start + 1)[0]
            if end > len(self.data):
                break
            found.append(Reply.parse(bytes(self.data[start + 5 : end])))
            start = end
        return found


class RawGrpc:
    """One connection. It gives no stream more window until `grant` is called."""

    def __init__(self, address, tls=None):
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)), timeout=TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket)
        config = h2.config.H2Configuration(header_encoding="utf-8", validate_outbound_headers=False)
        self.h2 = h2.connection.H2Connection(config)
        self.streams = collections.defaultdict(Stream)
        self.goaway = None
        self.pongs = 0
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.sync()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def open(self, *messages, headers=None):
        number = self.h2.get_next_available_stream_id()
        usual = {":method": "POST", ":scheme": "http", ":authority": "picker", ":path": PROCESS}
        every = {**usual, "content-type": "application/grpc", **(headers or {})}
        self.h2.send_headers(number, [pair for pair in every.items() if pair[1] is not None])
        self.send(number, b"".join(map(framed, messages)))
        return number

    def send(self, number, data, end=False):
        step = self.h2.max_outbound_frame_size
        for start in range(0, len(data), step):
            self.h2.send_data(number, data[start : start + step])
        if end:
            self.h2.end_stream(number)
        self.flush()

    def grant(self, number, count):
        self.h2.increment_flow_control_window(count, number)
        self.flush()

    def until(self, condition):
        while not condition():
            self.flush()
            data = self.socket.recv(1 << 20)
            assert data, "the connection was closed"
            for event in self.h2.receive_data(data):
                self._note(event)

    def sync(self):
        """Returns once the server has dealt with everything sent so far."""
        for _ in range(2):  # The answer to a PING can overtake data.
            before = self.pongs
            self.h2.ping(b"12345678")
            self.until(lambda before=before: self.pongs > before)

    def replies(self, number, count):
        self.until(lambda: len(self.streams[number].replies()) >= count)
        return self.streams[number].replies()

    def status(self, number):
        """The gRPC code and message."""
        stream = self.streams[number]
        self.until(lambda: stream.ended or stream.reset is not None)
        return int(stream.headers["grpc-status"]), stream.headers.get("grpc-message")

    def _note(self, event):
        if isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
            self.streams[event.stream_id].headers.update(event.headers)
        elif isinstance(event, h2.events.DataReceived):
            self.streams[event.stream_id].data += event.data
        elif isinstance(event, h2.events.StreamEnded):
            self.streams[event.stream_id].ended = True
        elif isinstance(event, h2.events.StreamReset):
            self.streams[event.stream_id].reset = event.error_code
        elif isinstance(event, h2.events.PingAckReceived):
            self.pongs += 1
        elif isinstance(event, h2.events.ConnectionTerminated):
            self.goaway = event.error_code
