"""Runs the rounds."""

import argparse
import json
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench import gateway
from bench.gateway.peers import PEERS, Peer, Site
from bench.processes import BUILD_DIR, Program, ask, free_port, raise_open_file_limit, split_cores
from bench.suite import Figures, Report, Suite, add_choices, between
from bench.targets import Target, run_rounds, summarize
from bench.workloads import BACKEND_FLAGS, WORKLOADS, Trial, Workload, add_trial_options

# A proxy needs two descriptors for each stream, and these for everything else.
SPARE_DESCRIPTORS = 128

NGINX = ("nginx", "nginx-unbuffered")

TARGETS = [
    Target("4 KB request, CPU over nginx's", "4kb", "cpu_us", 1.0, NGINX),
    Target("200 KB request, CPU over nginx's", "200kb", "cpu_us", 1.5, NGINX),
    Target("Streamed chunk, CPU over nginx's", "streams", "cpu_us", 1.0, NGINX),
    Target("4 KB request, CPU over vllm-router's", "4kb", "cpu_us", 0.1, ("vllm-router",)),
    Target("200 KB request, CPU over vllm-router's", "200kb", "cpu_us", 0.1, ("vllm-router",)),
    Target("Memory per open stream, KB", "open-streams", "stream_kb", 32),
    Target("Memory when idle, MB", "open-streams", "idle_mb", 25),
]


def add_options(parser: argparse.ArgumentParser) -> None:
    add_choices(parser, "--workloads", WORKLOADS)
    add_choices(parser, "--peers", PEERS)
    add_trial_options(parser)
    parser.add_argument(
        "--max-connections",
        type=between(int, 1, 1_000_000),
        default=1_000_000,
        help="use no more than this many in any workload",
    )
    parser.add_argument(
        "--backend-flags", type=shlex.split, default=[], help="more flags for drover-sim, quoted"
    )


def lists_model(address: str) -> bool:
    return b'"sim"' in (ask(address, "/v1/models") or b"")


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
    proxy_cores, load_cores = split_cores(not options.no_pin)
    rig = Rig(
        seconds=options.seconds,
        max_connections=min(
            options.max_connections, (raise_open_file_limit() - SPARE_DESCRIPTORS) // 2
        ),
        backend_flags=options.backend_flags,
        proxy_cores=proxy_cores,
        load_cores=load_cores,
    )
    chosen = [PEERS[name] for name in options.peers]
    peers = [peer.name for peer in chosen if peer.find()]
    skipped = {
        p.name: f"it is not on PATH, and {p.setting} is unset" for p in chosen if not p.find()
    }
    results = run_rounds(
        options.rounds,
        options.workloads,
        peers,
        lambda workload, peer: rig.measure(WORKLOADS[workload], PEERS[peer]),
    )
    pinned = proxy_cores != load_cores
    settings = {"rounds": options.rounds, "seconds": options.seconds, "pinned": pinned}
    return summarize(results, WORKLOADS, TARGETS, skipped, settings)


SUITE = Suite("gateway", gateway.__doc__ or "", add_options, run)
