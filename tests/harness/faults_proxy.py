"""A proxy in front of the real API server, which misbehaves as a `Weather` tells it to.

Each door is a loopback port for one Drover, and shows it one world: a namespace, and the
cluster-wide objects whose label `stage` names it. So many can share a cluster, each to be killed.
"""

import asyncio
import contextlib
import json
import threading
import time
import urllib.parse
from dataclasses import dataclass
from datetime import UTC, datetime

from harness.adapters import api_of

WORLD = "stage"
LABELLED = {"nodes", "namespaces", "openmodels", "backendruntimes", "nodepools", "nodeclaims"}
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_REASONS = {409: "Conflict", 410: "Expired", 429: "TooManyRequests", 500: "InternalError"}
_BROKEN = (OSError, EOFError)
_MAX_IDLE = 64


@dataclass
class Request:
    method: str
    path: str
    query: dict
    content_type: str
    body: bytes

    def __post_init__(self):
        parts = self.path.strip("/").split("/")
        start = 2 if parts[0] == "api" else 3
        self.root, self.group = "/".join(parts[:start]), parts[1] if start == 3 else ""
        rest = parts[start:]
        self.is_namespaced = rest[:1] == ["namespaces"] and len(rest) > 2
        self.resource, self.name, self.part = [*rest[2 * self.is_namespaced :], "", "", ""][:3]
        self.is_write = self.method in _VERBS
        self.is_stream = "watch" in self.query or self.query.get("follow") == "true"
        read = "watch" if self.is_stream else "get" if self.name or not self.resource else "list"
        self.verb = _VERBS.get(self.method, read)
        self.kind = f"{self.resource}.{self.group}".rstrip(".") + f"/{self.part}".rstrip("/")

    def __str__(self):
        return f"{self.verb} {self.kind} {self.name}".rstrip()

    def encode(self):
        head = (
            f"{self.method} {self.path}?{urllib.parse.urlencode(self.query)} HTTP/1.1\r\n"
            "Host: localhost\r\nUser-Agent: drover\r\nAccept: application/json\r\n"
            f"Content-Type: {self.content_type}\r\nContent-Length: {len(self.body)}\r\n\r\n"
        )
        return head.encode() + self.body


async def _read_head(reader):
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    fields = (line.partition(":") for line in lines)
    return first.split(), {name.lower(): value.strip() for name, _, value in fields}


async def _read_pieces(reader, headers):
    if "content-length" in headers:
        yield await reader.readexactly(int(headers["content-length"]))
        return
    while size := int(await reader.readuntil(b"\r\n"), 16):
        yield (await reader.readexactly(size + 2))[:-2]
    await reader.readexactly(2)


async def _read_lines(reader, headers):
    rest = b""
    async for piece in _read_pieces(reader, headers):
        *lines, rest = (rest + piece).split(b"\n")
        for line in lines:
            yield line + b"\n"
    if rest:
        yield rest


def _status(code):
    fields = {"status": "Failure", "code": code, "reason": _REASONS[code], "message": "injected"}
    return {"kind": "Status", "apiVersion": "v1", **fields}


def _response(code, body, retry_after=None):
    wait = f"Retry-After: {retry_after}\r\n" if retry_after else ""
    return f"HTTP/1.1 {code} -\r\n{wait}Content-Length: {len(body)}\r\n\r\n".encode() + body


def _refusal(code, retry_after=None):
    return _response(code, json.dumps(_status(code)).encode(), retry_after)


def _chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


class Proxy:
    """`with Proxy(cluster) as proxy, proxy.door(world, weather, kill) as door:`. It acts as the
    cluster's administrator, on one thread of its own."""

    def __init__(self, cluster):
        self.api = api_of(cluster)
        self.namespaced = {*cluster.kubectl("api-resources", "--namespaced", "-o", "name").split()}
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._idle = []

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.call(self._disconnect())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    async def _disconnect(self):
        for _, writer in self._idle:
            writer.transport.abort()
        await asyncio.sleep(0)

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    @contextlib.contextmanager
    def door(self, world, weather, kill):
        door = Door(self, world, weather, kill)
        self.call(door.open())
        try:
            yield door
        finally:
            self.call(door.close())

    @contextlib.asynccontextmanager
    async def send(self, request):
        """The status, the headers, and a reader of the body, which must be read to its end."""
        while self._idle and self._idle[-1][0].at_eof():
            self._idle.pop()[1].transport.abort()
        host, port = self.api.host.split(":")
        reader, writer = (
            self._idle.pop()
            if self._idle
            else await asyncio.open_connection(host, port, ssl=self.api.tls)
        )
        reusable = False
        try:
            writer.write(request.encode())
            first, headers = await _read_head(reader)
            yield int(first[1]), headers, reader
            reusable = not request.is_stream and headers.get("connection") != "close"
        finally:
            if reusable and len(self._idle) < _MAX_IDLE:
                self._idle.append((reader, writer))
            else:
                writer.transport.abort()


class Door:
    """`trace` has a line for each write and each fault. `last_write` leaves out Leases, which are
    renewed for ever."""

    def __init__(self, proxy, world, weather, kill):
        self.proxy, self.world, self.weather, self.kill = proxy, world, weather, kill
        self.trace = []
        self.last_write = time.monotonic()
        self._connections = set()

    async def open(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=256)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def close(self):
        self._server.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def note(self, text):
        self.trace.append(f"{datetime.now(UTC):%T.%f} {text}")

    def _confine(self, request):
        if request.name or request.is_write or request.is_namespaced:
            return
        if request.resource in LABELLED:
            selectors = [request.query.get("labelSelector"), f"{WORLD}={self.world}"]
            request.query["labelSelector"] = ",".join(filter(None, selectors))
        elif request.kind in self.proxy.namespaced:
            request.path = f"/{request.root}/namespaces/{self.world}/{request.resource}"

    async def _serve(self, reader, writer):
        self._connections.add(task := asyncio.current_task())
        try:
            with contextlib.suppress(*_BROKEN, asyncio.CancelledError):
                while await self._exchange(reader, writer):
                    pass
        finally:
            writer.close()
            self._connections.discard(task)

    async def _exchange(self, reader, writer):
        """Whether the connection may carry another request."""
        (method, target, _), headers = await _read_head(reader)
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        path, _, query = target.partition("?")
        kind = headers.get("content-type", "application/json")
        request = Request(method, path, dict(urllib.parse.parse_qsl(query)), kind, body)
        self._confine(request)
        if request.is_write and request.resource != "leases":
            self.last_write = time.monotonic()
        fault, delay = self.weather.for_request(request)
        if fault:
            self.note(f"FAULT {fault}: {request}")
        if fault == "reset":
            return False
        if fault in ("409", "410", "429", "429 retry-after", "500"):
            writer.write(_refusal(int(fault[:3]), retry_after=1 if "retry" in fault else None))
            return True
        if fault == "slow request":
            await asyncio.sleep(delay)
        if request.is_stream:
            return await self._stream(request, reader, writer)
        return await self._answer(request, writer, fault, delay)

    async def _answer(self, request, writer, fault, delay):
        async with self.proxy.send(request) as (code, headers, upstream):
            body = b"".join([piece async for piece in _read_pieces(upstream, headers)])
        if request.is_write and (request.resource not in ("leases", "events") or fault):
            said = f"{request.body[:600].decode(errors='replace')}"
            self.note(f"{code} {request} {said}{body[:400] if code >= 400 else ''}")
        if self.weather.kills_after(request, code):
            self.note(f"FAULT kill after: {request}")
            self.kill()
            return False
        response = _response(code, body, headers.get("retry-after"))
        if fault == "slow reply":
            await asyncio.sleep(delay)
        elif fault == "500 after landing":
            response = _refusal(500)
        elif fault in ("lost reply", "cut reply"):
            writer.write(response[: -len(body) // 2] if fault == "cut reply" else b"")
            return False
        writer.write(response)
        return True

    async def _stream(self, request, reader, writer):
        """Until either side leaves."""
        sides = [
            asyncio.ensure_future(side) for side in (self._relay(request, writer), reader.read(1))
        ]
        try:
            await asyncio.wait(sides, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for side in sides:
                side.cancel()
            ends = await asyncio.gather(*sides, return_exceptions=True)
        for end in ends:
            if isinstance(end, Exception):
                raise end
        return False

    async def _relay(self, request, writer):
        async with self.proxy.send(request) as (code, headers, upstream):
            head = f"HTTP/1.1 {code} -\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
            writer.write(head.encode())
            async with contextlib.aclosing(_read_lines(upstream, headers)) as lines:
                async for line in lines:
                    fault, delay = self.weather.for_event(request)
                    if fault:
                        self.note(f"FAULT {fault}: {request}")
                    if fault == "cut watch":
                        writer.write(_chunk(line[: len(line) // 2]))
                        return
                    if fault == "410 in watch":
                        expiry = json.dumps({"type": "ERROR", "object": _status(410)})
                        writer.write(_chunk(expiry.encode() + b"\n"))
                        break
                    if fault == "late event":
                        await asyncio.sleep(delay)
                    writer.write(_chunk(line))
            writer.write(_chunk(b""))
