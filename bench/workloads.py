"""The kinds of load, and how one proxy or picker is measured under each."""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench.processes import BUILD_DIR, Program
from bench.suite import Figures, between
from bench.targets import Layout

TOKENS_PER_SECOND = 100

# The backends never queue, spend nothing on a prefix cache, and do not tokenize for a proxy.
BACKEND_FLAGS = (
    *("--listen", "127.0.0.1:0", "--endpoints", "8", "--no-prefix-cache"),
    *("--max-batch", "1000000"),
    *("--fault", "status=404,on=other"),
)


def add_trial_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=between(int, 1, 100), default=5, help="default: 5")
    parser.add_argument(
        "--seconds", type=between(float, 0.05, 600), default=3, help="of each trial; default: 3"
    )
    parser.add_argument("--no-pin", action="store_true", help="let everything run on any core")


@dataclass(frozen=True)
class Trial:
    """A proxy that is ready, and how to load it."""

    proxy: Program
    address: str
    connections: int
    seconds: float
    load_cores: set[int]
    front: Program | None = None  # What the load reaches first, if not the proxy.

    def start_load(self, *flags: object) -> Program:
        argv = [BUILD_DIR / "drover-load", self.address, "--connections", self.connections, *flags]
        return Program(argv, self.load_cores)


@dataclass(frozen=True)
class Workload(Layout):
    name: str
    connections: int
    backend_flags: tuple[str, ...]
    measure: Callable[[Trial], Figures]


def _measure_cpu(trial: Trial, flags_for: Callable[[float], list[object]]) -> Figures:
    def load_for(seconds: float) -> Figures:
        with trial.start_load(*flags_for(seconds)) as load:
            return dict(json.loads(load.read_line(seconds)))

    def cpu_and_time() -> tuple[float, float]:
        return trial.proxy.cpu_seconds(), time.monotonic()

    # Short enough that the proxy's connections to the backends outlive the idle period.
    pause = min(trial.seconds / 2, 1)
    load_for(pause)
    time.sleep(pause / 10)  # The warm-up's connections are being closed.
    idle_cpu, idle_time = cpu_and_time()
    time.sleep(pause)
    front_cpu = trial.front.cpu_seconds() if trial.front else 0
    start_cpu, start_time = cpu_and_time()
    figures = load_for(trial.seconds)
    end_cpu, end_time = cpu_and_time()
    if trial.front:
        figures["front_cpu_us"] = (trial.front.cpu_seconds() - front_cpu) / figures["count"] * 1e6

    idle_share = (start_cpu - idle_cpu) / (start_time - idle_time)
    busy = end_cpu - start_cpu - idle_share * (end_time - start_time)
    return figures | {
        "cpu_us": busy / figures["count"] * 1e6,
        "per_second": figures["count"] / (end_time - start_time),
        "idle_cpu_percent": idle_share * 100,
        "memory_mb": trial.proxy.resident_bytes() / 1e6,
    }


def _measure_requests(trial: Trial, size: int) -> Figures:
    return _measure_cpu(trial, lambda seconds: ["--bytes", size, "--seconds", seconds])


def _measure_streams(trial: Trial) -> Figures:
    def flags_for(seconds: float) -> list[object]:
        return ["--mode", "streams", "--tokens", max(2, round(seconds * TOKENS_PER_SECOND))]

    return _measure_cpu(trial, flags_for)


def _measure_open_streams(trial: Trial) -> Figures:
    time.sleep(min(trial.seconds, 1))  # Background work, such as scraping, takes its memory.
    idle = trial.proxy.resident_bytes()
    with trial.start_load("--mode", "hold") as load:
        count = json.loads(load.read_line())["count"]
        held = trial.proxy.resident_bytes()
        load.stop()
    return {
        "count": count,
        "idle_mb": idle / 1e6,
        "memory_mb": held / 1e6,
        "stream_kb": (held - idle) / count / 1e3,
    }


def _cpu_columns(unit: str) -> dict[str, str]:
    return {
        "cpu_us": f"CPU per {unit}, µs",
        "p50_us": "p50, µs",
        "p99_us": "p99, µs",
        "per_second": f"{unit.capitalize()}s a second",
        "idle_cpu_percent": "Idle CPU, %",
        "memory_mb": "Memory, MB",
    }


def _requests(name: str, size: int) -> Workload:
    title = f"{size // 1000} KB chat requests"
    measure = partial(_measure_requests, size=size)
    return Workload(title, _cpu_columns("request"), name, 16, (), measure)


WORKLOADS = {
    workload.name: workload
    for workload in [
        _requests("4kb", 4_000),
        _requests("200kb", 200_000),
        Workload(
            name="streams",
            title="Streamed tokens",
            connections=200,
            backend_flags=("--decode-time", f"{1000 // TOKENS_PER_SECOND}ms"),
            measure=_measure_streams,
            columns=_cpu_columns("chunk"),
        ),
        Workload(
            name="open-streams",
            title="Open streams",
            connections=10_000,
            backend_flags=("--decode-time", "1h", "--kv-blocks", "200000"),
            measure=_measure_open_streams,
            columns={
                "count": "Streams",
                "stream_kb": "Per stream, KB",
                "idle_mb": "Idle, MB",
                "memory_mb": "With all open, MB",
            },
        ),
    ]
}
