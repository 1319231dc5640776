"""./dev bench faults: the fault tests of tests/harness, many times over."""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.suite import BenchError, Report, Suite, add_choices, between, table

METHOD = """\
Each scenario creates, edits and deletes things under one controller. It is played undisturbed, and
then through a proxy that misbehaves: once for each seed, and once with a kill after each write in
turn. When the faults stop, its objects and what its simulated engines hold must come to equal those
of the undisturbed run, no more pods or machines may have been made, and writes must cease.

A seed fixes which requests and watch events are struck, and how. It does not fix the timing, so a
failure may need a few replays. Each trial has a namespace and a Drover of its own."""

SCENARIOS = (
    *("pools", "models", "scaler", "capacity", "moves", "adapters", "actuation"),
    *("evaluation", "queue", "gate"),
)
TESTS = Path(__file__).resolve().parents[2] / "tests"


@dataclass(frozen=True)
class Trial:
    family: str  # undisturbed, seed or kill.
    scenario: str
    failure: str
    writes: int
    injected: dict[str, int]


def add_options(parser: argparse.ArgumentParser) -> None:
    count = between(int, 0, 10**9)
    add_choices(parser, "--scenarios", SCENARIOS)
    parser.add_argument("--seeds", type=count, default=1000, help="dealt to the scenarios in turn")
    parser.add_argument("--first-seed", type=count, default=0)
    parser.add_argument("--no-sweep", dest="sweep", action="store_false", help="of kills")
    parser.add_argument("--seed", type=count, help="replay only this one")
    parser.add_argument(
        "--kill-after", type=between(int, 1, 10**9), metavar="WRITE", help="replay only this kill"
    )
    parser.add_argument("--side-by-side", type=between(int, 1, 256), default=24, metavar="TRIALS")


def run_trials(arguments: argparse.Namespace, logs: Path) -> Iterator[Trial]:
    options = json.dumps({**vars(arguments), "logs": str(logs)})
    argv = [sys.executable, "-m", "harness.faults_run", options]
    with subprocess.Popen(argv, cwd=TESTS, stdout=subprocess.PIPE, text=True) as runner:
        assert runner.stdout
        try:
            for line in runner.stdout:
                yield Trial(**json.loads(line))
        except Exception:
            runner.send_signal(signal.SIGINT)  # So that it stops its cluster.
            raise
    if runner.returncode != 0:
        raise BenchError(f"the trials' runner exited with {runner.returncode}")


def row_of(name: str, trials: list[Trial]) -> dict[str, object]:
    families = Counter(trial.family for trial in trials)
    return {
        "scenario": name,
        "writes": sum(trial.writes for trial in trials if trial.family == "undisturbed"),
        "seeds": families["seed"],
        "kills in turn": families["kill"],
        "faults": sum(sum(trial.injected.values()) for trial in trials),
        "failed": sum(bool(trial.failure) for trial in trials),
    }


def run(arguments: argparse.Namespace) -> Report:
    began, trials = time.monotonic(), []
    logs = Path(tempfile.mkdtemp(prefix="drover-faults-"))
    try:
        for trial in run_trials(arguments, logs):
            trials.append(trial)
            if trial.failure or len(trials) % 50 == 0:
                print(trial.failure or f"{len(trials)} trials", file=sys.stderr)
    finally:
        with suppress(OSError):  # It is kept if a trial failed.
            logs.rmdir()
    rows = [
        row_of(name, [trial for trial in trials if trial.scenario == name])
        for name in arguments.scenarios
    ]
    rows.append(row_of("all", trials))
    faults = sum((Counter(trial.injected) for trial in trials), Counter[str]())
    seconds = time.monotonic() - began
    markdown = (
        f"{table([key.capitalize() for key in rows[0]], [[*row.values()] for row in rows])}\n\n"
        f"It took {seconds:.0f} s. Faults: "
        f"{', '.join(f'{count} {fault}' for fault, count in faults.most_common()) or 'none'}."
    )
    if rows[-1]["failed"]:
        raise BenchError(f"{rows[-1]['failed']} trials failed\n\n{markdown}")
    return Report(markdown, {"scenarios": rows, "faults": dict(faults), "seconds": seconds})


SUITE = Suite("faults", METHOD, add_options, run)
