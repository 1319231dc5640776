"""Replays the trace through each picker at each load."""

import argparse
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from bench import routing
from bench.pickers import OURS, THEIRS, prepare, run_behind_envoy
from bench.processes import BUILD_DIR, SHARED_DIR, Program, raise_open_file_limit
from bench.suite import BenchError, Figures, Report, Suite, add_choices, between
from bench.targets import Layout, Results, Target, run_rounds, summarize

ENGINES = 8
PREFILL_RATE = 16_000
CACHE_TOKENS = 524_288
BLOCK_TOKENS = 16
DECODE_MS = 15
DECODE_GROWTH_MS = 0.25
TOKENS_PER_CHUNK = 16

REPLICATED = "drover-x3"
PEERS = {OURS: [OURS], THEIRS: [THEIRS], REPLICATED: [OURS] * 3}

SETTLING_SECONDS = 1  # For every picker to have read every engine's metrics.
BUSIEST_PERCENT = 90
LONGEST_RUN_SECONDS = 24 * 3600

COLUMNS = {
    "p50_ms": "TTFT p50, ms",
    "p90_ms": "p90, ms",
    "p99_ms": "p99, ms",
    "hit_percent": "Cache hits, %",
    "pooled_hit_percent": "One pooled cache, %",
    "picker_cpu_percent": "Picker's CPU, % of a core",
    "machine_cpu_percent": "Machine busy, %",
    "lag_ms": "Replayer's lag p99, ms",
}


def targets_at(load: str) -> list[Target]:
    p90_limit = 0.65 if float(load) >= 95 else 1.0
    replicas = f"{load}%: hits with 3 replicas over one's, at least"
    return [
        Target(f"{load}%: p90 TTFT over llm-d's, at most", load, "p90_ms", p90_limit, (THEIRS,)),
        Target(
            f"{load}%: hits over a pooled cache's, at least", load, "pooled", 0.9, at_least=True
        ),
        Target(replicas, load, "hit_percent", 0.9, (OURS,), subject=REPLICATED, at_least=True),
    ]


def percentages(text: str) -> list[str]:
    return list(dict.fromkeys(f"{between(float, 1, 1000)(part):g}" for part in text.split(",")))


def add_options(parser: argparse.ArgumentParser) -> None:
    add_choices(parser, "--peers", PEERS)
    parser.add_argument(
        "--trace", type=Path, default=SHARED_DIR / "traces/mooncake-conversation.jsonl"
    )
    for flag, kind, default, meaning in (
        ("--loads", percentages, "60,95,120", "in percent"),
        ("--requests", between(int, 2, 10**9), 2000, "from the trace's start"),
        ("--rounds", between(int, 1, 100), 1, "of all runs"),
        ("--compression", between(float, 0.1, 1000), 4, "of the engines' and the trace's time"),
        ("--cache-tokens", between(int, 2**17, 2**30), CACHE_TOKENS, "of each engine"),
    ):
        parser.add_argument(flag, type=kind, default=default, help=f"{meaning}; default: {default}")
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="keep each run's plot there")


@dataclass(frozen=True)
class Rig:
    trace: Path
    requests: int
    compression: float
    cache_tokens: int
    plots: Path | None

    def engine_flags(self) -> list[object]:
        chunk = TOKENS_PER_CHUNK / self.compression
        return [
            *("--endpoints", ENGINES, "--prefill-rate", f"{PREFILL_RATE * self.compression:.0f}"),
            *("--block-size", BLOCK_TOKENS, "--kv-blocks", self.cache_tokens // BLOCK_TOKENS),
            *("--decode-time", f"{DECODE_MS * chunk:g}ms"),
            *("--decode-growth", f"{DECODE_GROWTH_MS * chunk:g}ms"),
        ]

    def _replay_flags(self, load: str, peer: str) -> list[object]:
        capacity = ENGINES * PREFILL_RATE * self.compression
        return [
            *("--model", "sim", "--limit", self.requests, "-o", "json"),
            *("--prompt-rate", capacity * float(load) / 100),
            *("--output-scale", 1 / TOKENS_PER_CHUNK),
            *("--pooled-cache-tokens", ENGINES * self.cache_tokens),
            *(("--plot", self.plots / f"{peer}-{load}.svg") if self.plots else ()),
        ]

    def measure(self, load: str, peer: str) -> Figures:
        cores = os.sched_getaffinity(0)
        sim = [BUILD_DIR / "drover-sim", "--listen", "127.0.0.1:0", *self.engine_flags()]
        with Program(sim, cores) as engines:
            endpoints = json.loads(engines.read_line())["endpoints"]
            with run_behind_envoy(PEERS[peer], endpoints, cores, cores) as (pickers, envoy):
                time.sleep(SETTLING_SECONDS)
                argv: list[object] = [BUILD_DIR / "drover", "replay", self.trace]
                argv += ["--url", ",".join(envoy.addresses), *self._replay_flags(load, peer)]
                psutil.cpu_percent()  # Starts the period that the next call covers.
                cpu_before = sum(picker.cpu_seconds() for picker in pickers)
                with Program(argv, cores) as replay:
                    report = json.loads(replay.read_line(LONGEST_RUN_SECONDS))
                cpu = sum(picker.cpu_seconds() for picker in pickers) - cpu_before
                return figures_of(report) | {
                    "picker_cpu_percent": cpu / report["seconds"] * 100,
                    "machine_cpu_percent": psutil.cpu_percent(),
                }


def figures_of(report: dict[str, Any]) -> Figures:
    if report["requests"]["answered"] < report["requests"]["planned"]:
        raise BenchError(f"requests failed: {json.dumps(report['errors'])}")
    hits, pooled = report["cache"]["hit_ratio"] or 0, report["cache"]["pooled_hit_ratio"]
    return {
        **{f"{name}_ms": seconds * 1e3 for name, seconds in report["ttft_seconds"].items()},
        "hit_percent": hits * 100,
        "pooled_hit_percent": pooled * 100,
        "pooled": hits / pooled if pooled else 1,
        "lag_ms": report["send_lag_seconds"]["p99"] * 1e3,
    }


def with_warnings(report: Report, results: Results) -> Report:
    """llm-d's picks get far worse when it is short of CPU, which would flatter ours."""
    warnings = [
        f"Do not trust {peer} at {load}%: the machine was over {BUSIEST_PERCENT}% busy."
        for load, by_peer in results.items()
        for peer, rounds in by_peer.items()
        if any(figures["machine_cpu_percent"] > BUSIEST_PERCENT for figures in rounds)
    ]
    return Report("\n\n".join([report.markdown, *warnings]), report.data | {"warnings": warnings})


def run(options: argparse.Namespace) -> Report:
    if not options.trace.exists():
        raise BenchError(f"skipped: there is no trace at {options.trace}; name one with --trace")
    if options.plots:
        options.plots.mkdir(parents=True, exist_ok=True)
    raise_open_file_limit()
    skipped = prepare(options.peers)
    peers = [name for name in options.peers if name not in skipped]
    rig = Rig(
        options.trace, options.requests, options.compression, options.cache_tokens, options.plots
    )
    results = run_rounds(options.rounds, options.loads, peers, rig.measure)
    layouts = {load: Layout(f"{load}% load", COLUMNS) for load in options.loads}
    targets = [target for load in options.loads for target in targets_at(load)]
    settings = {
        "trace": options.trace.name,
        "requests": options.requests,
        "rounds": options.rounds,
        "compression": options.compression,
        "simulated engines": f"`{' '.join(map(str, rig.engine_flags()))}`",
    }
    return with_warnings(summarize(results, layouts, targets, skipped, settings), results)


SUITE = Suite("routing", routing.__doc__ or "", add_options, run)
