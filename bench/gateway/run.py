"""Runs the rounds."""

import argparse
import http.client
import json
import os
import shlex
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bench import gateway
from bench.gateway.peers import PEERS, Peer, Site
from bench.gateway.report import summarize
from bench.gateway.workloads import WORKLOADS, Figures, Trial, Workload
from bench.processes import BUILD_DIR, Program, free_port, raise_open_file_limit
from bench.suite import BenchError, Report, Suite, between, some_of

# A proxy needs two descriptors for each stream, and these for everything else.
SPARE_DESCRIPTORS = 128

# The backends never queue, spend nothing on a prefix cache, and do not tokenize for a proxy.
BACKEND_FLAGS = (
    *("--listen", "127.0.0.1:0", "--endpoints", "8", "--no-prefix-cache"),
    *("--max-batch", "1000000"),
    *("--fault", "status=404,on=other"),
)


def add_options(parser: argparse.ArgumentParser) -> None:
    for flag, known in (("--workloads", WORKLOADS), ("--peers", PEERS)):
        parser.add_argument(
            flag, type=some_of(known), default=list(known), help=f"default: {','.join(known)}"
        )
    parser.add_argument("--rounds", type=between(int, 1, 100), default=5, help="default: 5")
    parser.add_argument(
        "--seconds", type=between(float, 0.05, 600), default=3, help="of each trial; default: 3"
    )
    parser.add_argument(
        "--max-connections",
        type=between(int, 1, 1_000_000),
        default=1_000_000,
        help="use no more than this many in any workload",
    )
    parser.add_argument("--no-pin", action="store_true", help="let everything run on any core")
    parser.add_argument(
        "--backend-flags", type=shlex.split, default=[], help="more flags for drover-sim, quoted"
    )


def lists_model(address: str) -> bool:
    try:
        with closing(http.client.HTTPConnection(address, timeout=5)) as connection:
            connection.request("GET", "/v1/models")
            response = connection.getresponse()
            return response.status == 200 and b'"sim"' in response.read(1 << 20)
    except (OSError, http.client.HTTPException):
        return False


@dataclass(frozen=True)
class Rig:
    seconds: float
    max_connections: int
    backend_flags: list[str]
    proxy_cores: set[int]
    load_cores: set[int]

    def measure(self, workload: Workload, peer: Peer) -> Figures:
        connections = min(workload.connections, self.max_connections)
        flags = [*BACKEND_FLAGS, *workload.backend_flags, *self.backend_flags]
        with (
            tempfile.TemporaryDirectory(prefix="drover-bench-") as folder,
            Program([BUILD_DIR / "drover-sim", *flags], self.load_cores) as backends,
        ):
            endpoints = json.loads(backends.read_line())["endpoints"]
            site = Site(free_port(), endpoints, connections, Path(folder))
            address = f"127.0.0.1:{site.port}"
            argv = [peer.find(), *peer.arguments(site)]
            with Program(argv, self.proxy_cores, peer.environment) as proxy:
                proxy.wait_until(lambda: lists_model(address))
                trial = Trial(proxy, address, connections, self.seconds, self.load_cores)
                return workload.measure(trial)


def run(options: argparse.Namespace) -> Report:
    cores = os.sched_getaffinity(0)
    pinned = len(cores) > 1 and not options.no_pin
    rig = Rig(
        seconds=options.seconds,
        max_connections=min(
            options.max_connections, (raise_open_file_limit() - SPARE_DESCRIPTORS) // 2
        ),
        backend_flags=options.backend_flags,
        proxy_cores={max(cores)} if pinned else cores,
        load_cores=cores - {max(cores)} if pinned else cores,
    )
    chosen = [PEERS[name] for name in options.peers]
    peers = [peer for peer in chosen if peer.find()]
    skipped = {
        p.name: f"it is not on PATH, and {p.setting} is unset" for p in chosen if not p.find()
    }
    results: dict[str, dict[str, list[Figures]]] = {
        name: {peer.name: [] for peer in peers} for name in options.workloads
    }
    for number in range(1, options.rounds + 1):
        for name in options.workloads:
            for peer in peers:
                print(f"round {number} of {options.rounds}: {name}, {peer.name}", file=sys.stderr)
                try:
                    results[name][peer.name].append(rig.measure(WORKLOADS[name], peer))
                except BenchError as error:
                    raise BenchError(f"{name} through {peer.name}: {error}") from error
        peers = peers[1:] + peers[:1]
    settings = {"rounds": options.rounds, "seconds": options.seconds, "pinned": pinned}
    return summarize(results, skipped, settings)


SUITE = Suite("gateway", gateway.__doc__ or "", add_options, run)
