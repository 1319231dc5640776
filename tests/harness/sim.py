"""Simulated engines. docs/simulator.md describes the flags, the faults and the statistics."""

import base64
import http.client
import json
import select
import subprocess

from harness.programs import DROVER_SIM

TIMEOUT = 60


class Sim:
    """One drover-sim process on free loopback ports, serving the model "sim" unless told otherwise.

    with Sim("--decode-time", "10ms", endpoints=2) as sim:
        sim.endpoints                                    # ["127.0.0.1:N", "127.0.0.1:M"]
        sim.fault(0, status=503, count=2)                # Its next two inference requests.
        sim.fault(0, status=500, on="health")            # Until cleared.
        sim.fault(0, action="close")                     # Or "reset" or "hang"; before the head.
        sim.fault(0, action="reset", after_tokens=3)     # 0 is right after the head.
        sim.fault(1, action="refuse")                    # Also drops its open connections.
        sim.fault(0, on="load", action="slow", delay="2s", adapter="sql")
        sim.fault(0)                                     # Clears all; hung requests go on.
        sim.stats(0)["in_flight"]

    Like vLLM, it refuses inference requests that lack `Content-Type: application/json`.
    """

    def __init__(self, *flags, endpoints=1, listen="127.0.0.1:0", hosts=None):
        """With `hosts`, there is an endpoint on each of them, at the port of `listen`."""
        self._argv = [DROVER_SIM, "--listen", listen]
        self._argv += ["--hosts", ",".join(hosts)] if hosts else ["--endpoints", str(endpoints)]
        self._argv += ["--control-listen", "127.0.0.1:0", *map(str, flags)]

    def __enter__(self):
        self.process = subprocess.Popen(self._argv, stdout=subprocess.PIPE)
        try:
            waiter = select.poll()  # `select` itself takes no descriptor above 1023.
            waiter.register(self.process.stdout)
            line = self.process.stdout.readline() if waiter.poll(TIMEOUT * 1000) else b""
            assert line, f"{self._argv} did not become ready"
            ready = json.loads(line)
        except BaseException:
            self.kill()
            raise
        self.endpoints = ready["endpoints"]
        self.kv_events = ready.get("kv_events")  # ZeroMQ addresses, with --kv-events-port.
        self.kv_replay = ready.get("kv_replay")
        self._control = ready["control"]
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        """SIGKILL, as when a node is lost. For SIGTERM, call `process.terminate()`."""
        self.process.kill()
        self.process.wait(TIMEOUT)
        self.process.stdout.close()

    def stats(self, index=0):
        """With --record, "last_request" has the exact "body" in bytes, and "headers" by lower-case
        name beside the "header_list" as it was sent."""
        stats = self._ask("GET", "stats", index)
        if last := stats["last_request"]:
            last["body"] = base64.b64decode(last.pop("body_base64"))
            last["header_list"] = [tuple(header) for header in last["headers"]]
            last["headers"] = {name.lower(): value for name, value in last["header_list"]}
        return stats

    def fault(self, index=0, **fields):
        """Adds a fault, or clears them all if no field is given. It holds when this returns."""
        self._ask("POST", "faults", index, json.dumps(fields))

    def calls(self, index=0):
        """Its loads and unloads, in order of arrival."""
        return self._ask("GET", "calls", index)

    def timeline(self, index=0):
        """Its sleeps, wakes and inference requests, with their times."""
        return self._ask("GET", "timeline", index)

    def restart(self, index=0):
        """Drops one endpoint's connections, adapters and cache."""
        self._ask("POST", "restart", index)

    def _ask(self, method, route, index, body=None):
        connection = http.client.HTTPConnection(self._control, timeout=TIMEOUT)
        try:
            connection.request(method, f"/sim/{route}?endpoint={index}", body)
            response = connection.getresponse()
            answer = json.load(response)
        finally:
            connection.close()
        if response.status != 200:
            raise ValueError(answer["error"]["message"])
        return answer
