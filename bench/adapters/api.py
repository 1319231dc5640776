"""A client of the API server: connections that stay open, watches, and its count of writes."""

import contextlib
import http.client
import json
import re
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from bench.processes import PATIENCE
from bench.suite import BenchError

type Object = dict[str, Any]

LONGEST_IDLE = 60  # Seconds. The server closes a connection after 90.

_WRITING_VERBS = {"POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"}
_HEARTBEATS = {"leases", "nodes"}


def writes_in(page: str) -> Counter[str]:
    """By verb and resource, from the API server's metrics. Those that failed or changed nothing
    count too; heartbeats do not."""
    writes: Counter[str] = Counter()
    for text, count in re.findall(r"^apiserver_request_total\{(.*)\} (\S+)$", page, re.MULTILINE):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', text))
        if labels["verb"] in _WRITING_VERBS and labels["resource"] not in _HEARTBEATS:
            resource = f"{labels['resource']}/{labels['subresource']}".rstrip("/")
            writes[f"{labels['verb']} {resource}"] += int(float(count))
    return writes


class Api:
    """The administrator of a one-machine cluster. Each thread gets a connection of its own."""

    def __init__(self, folder: Path) -> None:
        self._port = json.loads((folder / "drover-cluster.json").read_text())["apiPort"]
        keys = folder / "credentials"
        self._tls = ssl.create_default_context(cafile=keys / "api-ca.crt")
        self._tls.load_cert_chain(keys / "admin.crt", keys / "admin.key")
        self._own = threading.local()

    def connect(self, timeout: float | None = PATIENCE) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(
            "127.0.0.1", self._port, timeout=timeout, context=self._tls
        )

    def find(self, path: str) -> Object | None:
        body = self._call("GET", path, tolerated=404)
        return dict(json.loads(body)) if body else None

    def create(self, path: str, manifest: Object) -> Object:
        return dict(json.loads(self._call("POST", path, manifest)))

    def patch(self, path: str, change: Object) -> None:
        self._call("PATCH", path, change, "application/merge-patch+json")

    def delete(self, path: str) -> None:
        self._call("DELETE", path, tolerated=404)

    def writes(self) -> Counter[str]:
        return writes_in(self._call("GET", "/metrics").decode())

    def _call(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        content_type: str = "application/json",
        tolerated: int | None = None,
    ) -> bytes:
        if not hasattr(self._own, "connection"):
            self._own.connection = self.connect()
        elif time.monotonic() > self._own.used + LONGEST_IDLE:
            self._own.connection.close()  # The next request opens it again.
        self._own.used = time.monotonic()
        try:
            data = json.dumps(body).encode() if body else None
            self._own.connection.request(method, path, data, {"Content-Type": content_type})
            response = self._own.connection.getresponse()
            answer = bytes(response.read())
        except (OSError, http.client.HTTPException) as error:
            raise BenchError(f"{method} {path}: {error!r}") from error
        if response.status == tolerated:
            return b""
        if response.status >= 300:
            raise BenchError(f"{method} {path}: {response.status} {answer[:500]!r}")
        return answer


@dataclass(frozen=True)
class Change:
    at: float  # When it arrived, by time.monotonic().
    object: Object

    @property
    def name(self) -> str:
        return str(self.object["metadata"]["name"])

    @property
    def phase(self) -> str:
        return str(self.object.get("status", {}).get("phase", ""))

    @property
    def instances(self) -> list[str]:
        return list(self.object.get("status", {}).get("instances", []))


class Watch:
    """Keeps every change to a collection from the start of the `with` block, with its time."""

    def __init__(self, api: Api, path: str) -> None:
        self.changes: list[Change] = []
        self._path = path
        self._connection = api.connect(timeout=None)
        self._version = (api.find(f"{path}?limit=1") or {})["metadata"]["resourceVersion"]
        self._news = threading.Condition()
        self._failure: str | None = None
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        self._connection.connect()
        self._socket = self._connection.sock
        self._connection.auto_open = 0  # Once shut down, it stays so.
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # Beneath TLS, which is in use.
        self._thread.join(PATIENCE)
        self._connection.close()

    def first(self, what: str, holds: Callable[[Change], bool], since: float = 0) -> Change:
        """Waits for the first such change that arrives after `since`."""

        def look() -> Change | None:
            return next((c for c in self.so_far() if c.at >= since and holds(c)), None)

        with self._news:
            if found := self._news.wait_for(look, PATIENCE):
                return found
        raise BenchError(f"waited {PATIENCE} s for {what}; last saw {self.changes[-1:]}")

    def so_far(self) -> list[Change]:
        with self._news:
            if self._failure:
                raise BenchError(f"the watch of {self._path} broke: {self._failure}")
            return self.changes.copy()

    def _follow(self) -> None:
        try:
            while True:  # The server ends a watch that falls behind.
                self._read_one_response()
        except (OSError, ValueError, http.client.HTTPException) as error:
            with self._news:
                self._failure = repr(error)
                self._news.notify_all()

    def _read_one_response(self) -> None:
        self._connection.request("GET", f"{self._path}?watch=1&resourceVersion={self._version}")
        for line in self._connection.getresponse():
            at, event = time.monotonic(), json.loads(line)
            if event.get("type", "ERROR") == "ERROR":
                raise ValueError(line)
            self._version = event["object"]["metadata"]["resourceVersion"]
            with self._news:
                self.changes.append(Change(at, event["object"]))
                self._news.notify_all()
