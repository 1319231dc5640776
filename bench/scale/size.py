"""What Drover costs with a thousand models, beside a tenth of that."""

import argparse
import contextlib
import random
import sys
import time

from bench.network import enter_private_network
from bench.processes import Program, raise_open_file_limit
from bench.scale.estate import ADDRESSES, EACH, Estate
from bench.suite import BenchError, Figures, Report, Suite, between
from bench.targets import Layout, Target, summarize

FULL, TENTH = "full size", "a tenth"
SETTLING_SECONDS = 45  # Start-up's work ends, and engines that nobody uses are read less often.
COLUMNS = {
    "start_s": "Start to every name served, s",
    "start_cpu_s": "CPU until settled, s",
    "memory_mb": "Memory, MB",
    "peak_mb": "At most",
    "idle_percent": "Idle CPU, % of a core",
    "writes": "Writes since the start",
}


def measure_restart(estate: Estate, idle_seconds: int) -> tuple[Program, Figures]:
    writes, began = estate.writes(), time.monotonic()
    drover = estate.start_drover()
    drover.wait_until(lambda: estate.answers(estate.models[-1].names()[-1]))
    drover.wait_until(estate.lists_everything)
    figures = {"start_s": time.monotonic() - began}
    time.sleep(SETTLING_SECONDS)
    figures["start_cpu_s"] = drover.cpu_seconds()
    time.sleep(idle_seconds)
    figures["idle_percent"] = (drover.cpu_seconds() - figures["start_cpu_s"]) / idle_seconds * 100
    figures["memory_mb"] = drover.resident_bytes() / 1e6
    figures["peak_mb"] = drover.peak_resident_bytes() / 1e6
    written = estate.writes() - writes
    print(f"  writes: {dict(written) or 'none'}", file=sys.stderr)
    for model in random.sample(estate.models, min(len(estate.models), 50)):
        if silent := [name for name in model.names() if not estate.answers(name)]:
            raise BenchError(f"{silent[0]} does not answer")
    return drover, figures | {"writes": written.total()}


def measure(models: int, options: argparse.Namespace) -> Figures:
    print(f"{models} models", file=sys.stderr)
    with contextlib.ExitStack() as stack:
        estate = Estate(stack, models, options.per_namespace)
        estate.populate().stop()
        return measure_restart(estate, options.idle_seconds)[1]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", type=between(int, 10, 5000), default=1000)
    parser.add_argument("--per-namespace", type=between(int, 1, 5000), default=10)
    parser.add_argument("--idle-seconds", type=between(int, 1, 3600), default=60)


def run(options: argparse.Namespace) -> Report:
    raise_open_file_limit()
    enter_private_network(ADDRESSES)
    sizes = {TENTH: options.models // 10, FULL: options.models}
    results = {"size": {name: [measure(models, options)] for name, models in sizes.items()}}
    targets = [
        Target("Memory, MB", "size", "memory_mb", 150, subject=FULL),
        Target("Idle CPU, % of a core", "size", "idle_percent", 2, subject=FULL),
        Target("Start-up time", "size", "start_s", 10, (TENTH,), FULL),
        Target("Memory", "size", "memory_mb", 10, (TENTH,), FULL),
    ]
    title = f"{options.models:,} models with {EACH} simulated pods and {EACH} adapters each"
    settings = {"models in a namespace": options.per_namespace}
    return summarize(results, {"size": Layout(title, COLUMNS)}, targets, {}, settings)


SUITE = Suite(
    "scale",
    f"""{__doc__}

Drover makes the Playgrounds' Deployments and loads the adapters. Then a new process, with the
default components, is timed as it starts on that cluster, and watched while it is idle.""",
    add_options,
    run,
)
