"""Replicas of Drover, clients that balance over them, and the blows that both must outlast."""

import contextlib
import http.client
import itertools
import json
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness.adapters import api_of
from harness.gateway import Drover, chat
from harness.models_team import name_of
from harness.rights import kubeconfig_for
from harness.waiting import eventually

HOME = "drover-system"
PATIENCE = 240  # For one request, which may wait for a machine while the API server is down.


class Replicas:
    """Two of `drover run`, with the chart's rights for those components."""

    def __init__(self, cluster, components, *flags):
        kubeconfig = kubeconfig_for(cluster, components, HOME)
        self._argv = ("run", "--kubeconfig", kubeconfig, "--components", components, *flags)
        self._leases = api_of(cluster).of("leases", HOME)
        self._exits = contextlib.ExitStack()
        self.living = []

    def __enter__(self):
        self.living = [self._start() for _ in range(2)]
        return self

    def __exit__(self, *failure):
        self._exits.__exit__(*failure)

    def _start(self, listen=""):
        replica = self._exits.enter_context(Drover(*self._argv, listen=listen or "127.0.0.1:0"))
        replica.killed_at = None
        return replica

    def leader(self, lease):
        """The living replica that holds it."""

        def look():
            holder = self._leases.get(lease)["spec"].get("holderIdentity")
            led = (
                it for it in self.living for t in it.logged("leading") if t["identity"] == holder
            )
            return next(led, None)

        return eventually(look, what=f"a leader of {lease}")

    def kill(self, replica):
        """With SIGKILL. Its Leases are left to run out, and a new replica takes its address."""
        replica.killed_at = time.monotonic()
        self.living = [each for each in self.living if each is not replica]
        replica.process.kill()
        replica.process.wait()
        self.living = [*self.living, self._start(replica.url.removeprefix("http://"))]


@dataclass
class Stream:
    model: str
    router: Drover
    sent: float
    ended: float = 0
    engine: str = ""
    body: bytes = b""
    failure: str = ""


class Callers:
    """They stream answers from any router. One that refuses the connection is passed over, as a
    load balancer would, but a request that was sent is never sent again."""

    def __init__(self, routers):
        self.streams = []
        self.killed_engines = []  # Pairs of an address and a time.
        self.routers = routers
        self._numbers = itertools.count()

    def _connect(self):
        router = random.choice(self.routers.living)
        connection = http.client.HTTPConnection(*router.address, timeout=PATIENCE)
        try:
            connection.connect()
        except ConnectionError as error:
            raise AssertionError(error) from error
        return router, connection

    def ask(self, model):
        router, connection = eventually(self._connect)
        stream = Stream(model, router, time.monotonic())
        body = chat(f"question {next(self._numbers)}", model, stream=True, max_tokens=20)
        try:
            response = router.send(body, connection=connection).getresponse()
            stream.engine = response.headers.get("x-sim-endpoint", "")
            stream.body = response.read()
            whole = b'"finish_reason":"length"' in stream.body and stream.body.endswith(
                b"[DONE]\n\n"
            )
            if response.status != 200 or not whole:
                stream.failure = f"{response.status} {stream.body[-300:]}"
        except (OSError, http.client.HTTPException) as error:
            stream.failure = repr(error)
        finally:
            connection.close()
        stream.ended = time.monotonic()
        self.streams.append(stream)
        return stream

    def answer(self, model):
        """A whole one. A request that its router's death cut short is followed by another."""
        while (stream := self.ask(model)).failure:
            self.check()
        return stream

    @contextlib.contextmanager
    def steady(self, model, clients=2):
        def call():
            while not stop.wait(0.02):
                self.ask(model)

        stop = threading.Event()
        with ThreadPoolExecutor(clients) as pool:
            calls = [pool.submit(call) for _ in range(clients)]
            try:
                yield
            finally:
                stop.set()
            for each in calls:
                each.result()

    def is_excused(self, stream):
        """Whether its own router or engine was killed while it ran."""
        deaths = [time for engine, time in self.killed_engines if engine == stream.engine]
        deaths += [stream.router.killed_at] if stream.router.killed_at else []
        return any(stream.sent - 1 < death < stream.ended for death in deaths)

    def check(self):
        failed = [it for it in [*self.streams] if it.failure and not self.is_excused(it)]
        if failed:  # Not an AssertionError, which a wait would outlast.
            told = [
                (it.model, it.engine, round(it.ended - it.sent, 1), it.failure) for it in failed
            ]
            raise RuntimeError(f"{len(failed)} requests failed, such as {told[:3]}")


class Blows:
    """`with blows.strike(blows.delete_pod, blows.restart_api_server):` deals them in the order that
    the seed gives. The first lands just before the block, which a quick step would otherwise
    outrun, and the others while it runs."""

    def __init__(self, team, controllers, callers, seed):
        self.team, self.controllers, self.callers = team, controllers, callers
        self.chance = random.Random(seed)
        self.dealt = []

    @contextlib.contextmanager
    def strike(self, *blows):
        def deal(order):
            for pause, blow in order:
                time.sleep(pause)
                self.dealt.append(blow())
                print(time.strftime("%T"), self.dealt[-1], flush=True)

        order = [(self.chance.uniform(0, 1), it) for it in self.chance.sample(blows, len(blows))]
        deal(order[:1])
        with ThreadPoolExecutor(1) as pool:
            dealing = pool.submit(deal, order[1:])
            yield
            dealing.result()
        self.callers.check()

    def _pod(self, selector, holds=bool):
        def look():
            found = self.team.of("pods").list(labelSelector=selector)
            return [it for it in found if "deletionTimestamp" not in it["metadata"] and holds(it)]

        return eventually(look, PATIENCE, f"a pod with {selector}")[0]

    def delete_pod(self, selector):
        def blow():
            name = name_of(self._pod(selector))
            self.team.of("pods").api.call("DELETE", f"{self.team.of('pods').path}/{name}")
            return f"deleted the pod {name}"

        return blow

    def kill_engine(self):
        stream = self.callers.answer(self.callers.streams[-1].model)
        engine = http.client.HTTPConnection(stream.engine, timeout=PATIENCE)
        with contextlib.closing(engine):
            engine.request("GET", "/sim/stats")
            pid = json.load(engine.getresponse())["pid"]
        self.callers.killed_engines.append((stream.engine, time.monotonic()))
        os.kill(pid, signal.SIGKILL)
        return f"killed the engine {stream.engine}"

    def kill_leader(self, component):
        def blow():
            self.controllers.kill(self.controllers.leader(f"drover-{component}"))
            return f"killed the leader of {component}"

        return blow

    def kill_router(self):
        self.callers.routers.kill(self.callers.routers.living[0])
        return "killed a router"

    def restart_api_server(self):
        cluster = self.team.cluster
        old = cluster.pid_of("kube-apiserver")
        os.kill(old, signal.SIGKILL)  # The cluster's supervisor starts another.
        eventually(lambda: cluster.pid_of("kube-apiserver") != old)
        eventually(lambda: api_of(cluster).call("GET", "/readyz")[0] == 200, PATIENCE)
        return "restarted the API server"
