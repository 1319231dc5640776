"""Measures each picker under each workload."""

import argparse
import json
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench import picker
from bench.picker import pages
from bench.pickers import OURS, THEIRS, prepare, run_behind_envoy, run_picker
from bench.processes import BUILD_DIR, SHARED_DIR, Program, ask, raise_open_file_limit, split_cores
from bench.suite import BenchError, Figures, Report, Suite, add_choices, between
from bench.targets import Layout, Target, run_rounds, summarize
from bench.workloads import BACKEND_FLAGS, WORKLOADS, Trial, Workload, add_trial_options

IDLE_ENDPOINTS = 100
CAPTURED_PAGE = SHARED_DIR / "upstream/vllm-metrics.txt"

# At its default, scraping takes much of llm-d's core, and less of it the busier that core is. The
# idle use that is taken off its CPU under load would then be far from the truth.
RARE_SCRAPES = ["--refresh-metrics-interval=1s"]

LAYOUTS = {
    **{
        name: Layout(load.title, {**load.columns, "front_cpu_us": "Envoy's CPU for each, µs"})
        for name, load in WORKLOADS.items()
        if name != "open-streams"
    },
    "idle": Layout(
        f"{IDLE_ENDPOINTS} idle endpoints",
        {
            "cpu_percent": "CPU, % of a core",
            "scrapes_per_second": "Scrapes a second",
            "memory_mb": "Memory, MB",
        },
    ),
    "pick": Layout("One pick among 1,000 endpoints", {"cpu_us": "CPU, µs"}),
}

TARGETS = [
    Target("4 KB request, CPU over llm-d's", "4kb", "cpu_us", 1 / 15, (THEIRS,)),
    Target("200 KB request, CPU over llm-d's", "200kb", "cpu_us", 1 / 30, (THEIRS,)),
    Target("Streamed chunk, CPU over llm-d's", "streams", "cpu_us", 1 / 4, (THEIRS,)),
    Target("Idle CPU over llm-d's", "idle", "cpu_percent", 1 / 50, (THEIRS,)),
    Target("One pick among 1,000 endpoints, µs", "pick", "cpu_us", 20),
]


def add_options(parser: argparse.ArgumentParser) -> None:
    add_choices(parser, "--workloads", LAYOUTS)
    add_choices(parser, "--peers", (OURS, THEIRS))
    add_trial_options(parser)
    parser.add_argument(
        "--idle-seconds",
        type=between(float, 0.05, 600),
        default=10,
        help="of the idle trial, after half as long to settle; default: 10",
    )
    parser.add_argument("--quick", action="store_true", help="one round of trials of one second")


def metrics_page() -> bytes:
    if CAPTURED_PAGE.exists():
        return CAPTURED_PAGE.read_bytes()
    argv = [BUILD_DIR / "drover-sim", "--listen", "127.0.0.1:0"]
    with Program(argv, os.sched_getaffinity(0)) as sim:
        if page := ask(json.loads(sim.read_line())["endpoints"][0], "/metrics"):
            return page
    raise BenchError("drover-sim gave no metrics page")


@dataclass(frozen=True)
class Rig:
    seconds: float
    idle_seconds: float
    page: bytes
    picker_cores: set[int]
    load_cores: set[int]

    def measure(self, workload: str, name: str) -> Figures:
        return self._idle(name) if workload == "idle" else self._loaded(WORKLOADS[workload], name)

    def _loaded(self, workload: Workload, name: str) -> Figures:
        argv = [BUILD_DIR / "drover-sim", *BACKEND_FLAGS, *workload.backend_flags]
        with Program(argv, self.load_cores) as backends:
            endpoints = json.loads(backends.read_line())["endpoints"]
            stand = run_behind_envoy(
                [name], endpoints, self.picker_cores, self.load_cores, RARE_SCRAPES
            )
            with stand as ([program], envoy):
                trial = Trial(
                    proxy=program,
                    address=envoy.addresses[0],
                    connections=workload.connections,
                    seconds=self.seconds,
                    load_cores=self.load_cores,
                    front=envoy.program,
                )
                return workload.measure(trial)

    def _idle(self, name: str) -> Figures:
        cores = self.picker_cores | self.load_cores
        with tempfile.NamedTemporaryFile() as page:
            Path(page.name).write_bytes(self.page)
            argv = [sys.executable, pages.__file__, page.name, IDLE_ENDPOINTS]
            with Program(argv, cores) as engines:
                endpoints = json.loads(engines.read_line())
                with run_picker(name, endpoints, cores) as (program, _):
                    return self._watch_idling(program, endpoints[0])

    def _watch_idling(self, program: Program, engine: str) -> Figures:
        def scrapes() -> list[int]:
            if counts := ask(engine, "/scrapes"):
                return list(json.loads(counts))
            raise BenchError("the idle engines do not answer")

        program.wait_until(lambda: all(scrapes()))
        time.sleep(self.idle_seconds / 2)
        scraped, cpu, start = sum(scrapes()), program.cpu_seconds(), time.monotonic()
        time.sleep(self.idle_seconds)
        cpu, seconds = program.cpu_seconds() - cpu, time.monotonic() - start
        return {
            "cpu_percent": cpu / seconds * 100,
            "scrapes_per_second": (sum(scrapes()) - scraped) / seconds,
            "memory_mb": program.resident_bytes() / 1e6,
        }

    def pick(self) -> Figures:
        with tempfile.NamedTemporaryFile() as results:
            argv = [
                *(BUILD_DIR / "drover-micro", "--benchmark_filter=^pick_among/1000$"),
                *(f"--benchmark_min_time={self.seconds / 3}s", f"--benchmark_out={results.name}"),
            ]
            with Program(argv, self.picker_cores) as micro:
                micro.read_to_end(self.seconds)
            [result] = json.load(results)["benchmarks"]
        return {
            "cpu_us": result["cpu_time"] * {"ns": 1e-3, "us": 1, "ms": 1e3}[result["time_unit"]]
        }


def run(options: argparse.Namespace) -> Report:
    if options.quick:
        options.rounds = options.seconds = options.idle_seconds = 1
    raise_open_file_limit()
    skipped = prepare(options.peers)
    peers = [name for name in options.peers if name not in skipped]
    cores = split_cores(not options.no_pin)
    rig = Rig(options.seconds, options.idle_seconds, metrics_page(), *cores)
    compared = [name for name in options.workloads if name != "pick"]
    results = run_rounds(options.rounds, compared, peers, rig.measure)
    if "pick" in options.workloads and OURS in peers:
        results |= run_rounds(options.rounds, ["pick"], [OURS], lambda *_: rig.pick())
    source = "captured from vLLM" if CAPTURED_PAGE.exists() else "simulated"
    settings = {
        "rounds": options.rounds,
        "seconds": options.seconds,
        "pinned": rig.picker_cores != rig.load_cores,
        "idle page": f"{source} ({len(rig.page):,} bytes)",
    }
    return summarize(results, LAYOUTS, TARGETS, skipped, settings)


SUITE = Suite("picker", picker.__doc__ or "", add_options, run)
