"""What an evaluation that wants the whole pool does to the first tokens of live traffic."""

import argparse
import contextlib
import json
import os
import random
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench.actuation.stand import ask_simulator
from bench.processes import BUILD_DIR, Program, ask, free_port
from bench.suite import BenchError, Figures, Report, Suite, between
from bench.targets import Layout, Target, run_rounds, summarize

ENGINES = 4
CONCURRENCY = 96  # More than the pool has slots.
DOCUMENTS = 6000
LIVE_RATE = 8  # Requests a second.
ANSWER_TOKENS = 32
ALONE, SPARE, UNMARKED = "no evaluation", "drover", "lm_eval by itself"


@dataclass(frozen=True)
class Case:
    title: str
    slots: int
    prompt_tokens: int  # Of the evaluation.


CASES = {
    "prefill": Case("Long prompts, which fill the engines' prefill", 16, 1500),
    "slots": Case("Short prompts, which fill the engines' slots", 8, 100),
}
COLUMNS = {
    "p50": "Live TTFT p50, ms",
    "p90": "p90",
    "p99": "p99",
    "rate": "Evaluation's answers a second",
}


def write_trace(path: Path, seconds: int) -> int:
    """The same for every run: Poisson arrivals, and prompts that share nothing."""
    draw = random.Random(1)
    lines, at = [], 0.0
    while (at := at + draw.expovariate(LIVE_RATE)) < seconds:
        request = {"input_length": draw.randint(500, 1500), "output_length": 48, "hash_ids": []}
        lines.append(json.dumps({"timestamp": round(at * 1000), **request}))
    path.write_text("\n".join(lines))
    return len(lines)


def write_task(folder: Path, case: Case) -> None:
    rows = ({"q": f"{n:07} " * (case.prompt_tokens // 2), "a": ""} for n in range(DOCUMENTS))
    data = folder / "load.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    task = {
        "task": "load",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(data)}},
        "test_split": "test",
        "doc_to_text": "q",
        "doc_to_target": "a",
        "generation_kwargs": {"until": ["\n"], "max_gen_toks": ANSWER_TOKENS},
        "metric_list": [{"metric": "exact_match"}],
    }
    (folder / "load.yaml").write_text(json.dumps(task))


def evaluation_command(peer: str, gateway: str, folder: Path) -> list[str | Path]:
    model = f"model=sim,base_url=http://{gateway}/v1/completions,tokenizer_backend=none"
    harness = ["--output_path", str(folder / "out"), "--model", "local-completions"]
    harness += ["--model_args", f"{model},num_concurrent={CONCURRENCY}", "--tasks", "load"]
    harness += ["--include_path", str(folder)]
    offline = ["env", f"HF_HOME={folder / 'home'}", "HF_HUB_OFFLINE=1", "HF_DATASETS_OFFLINE=1"]
    if peer == UNMARKED:
        return [*offline, "lm_eval", *harness]
    driver = [f"--output-path={folder / 'out'}", f"--tasks-path={folder}", "--run=bench"]
    driver += [f"--termination-log={folder / 'ending'}"]
    return [
        *offline,
        BUILD_DIR / "drover",
        "driver",
        *driver,
        "--",
        "python",
        "-m",
        "lm_eval",
        *harness,
    ]


def answered(engines: list[str]) -> int:
    total = 0
    for engine in engines:
        stats = ask_simulator(engine, "/sim/stats")
        assert isinstance(stats, dict)
        total += stats["requests"] - stats["aborted"] - stats["in_flight"]
    return total


def measure(case: Case, peer: str, seconds: int) -> Figures:
    cores = os.sched_getaffinity(0)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="drover-")))
        flags = f"--listen 127.0.0.1:0 --endpoints {ENGINES} --max-batch {case.slots}"
        flags += " --prefill-rate 8000 --decode-time 15ms --decode-growth 300us"
        sim = stack.enter_context(Program([BUILD_DIR / "drover-sim", *flags.split()], cores))
        engines = json.loads(sim.read_line())["endpoints"]
        gateway = f"127.0.0.1:{free_port()}"
        flags = f"route --listen {gateway} --endpoints {','.join(engines)} --threads 1"
        router = stack.enter_context(Program([BUILD_DIR / "drover", *flags.split()], cores))
        router.wait_until(lambda: ask(gateway, "/v1/models/sim") is not None)
        if peer != ALONE:
            write_task(folder, case)
            harness = stack.enter_context(Program(evaluation_command(peer, gateway, folder), cores))
            harness.wait_until(lambda: answered(engines) > CONCURRENCY)

        live = write_trace(folder / "trace", seconds)
        before, began = answered(engines), time.monotonic()
        replay: list[str | Path] = [
            BUILD_DIR / "drover",
            "replay",
            folder / "trace",
            "--url",
            f"http://{gateway}",
        ]
        played = subprocess.run(
            [*replay, "-o", "json"], capture_output=True, text=True, check=False
        )
        after, took = answered(engines), time.monotonic() - began
        if played.returncode != 0:
            raise BenchError(f"live requests failed: {played.stdout[-500:]}{played.stderr[-500:]}")
        if after - live >= DOCUMENTS - CONCURRENCY:
            raise BenchError("the evaluation ended before the live traffic did")
        times = json.loads(played.stdout)["ttft_seconds"]
        return {
            **{key: 1000 * times[key] for key in ("p50", "p90", "p99")},
            "rate": (after - before - live) / took,
        }


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=between(int, 1, 20), default=3)
    parser.add_argument("--seconds", type=between(int, 2, 60), default=30, help="of live traffic")


def run(options: argparse.Namespace) -> Report:
    results = run_rounds(
        options.rounds,
        list(CASES),
        [ALONE, SPARE, UNMARKED],
        lambda name, peer: measure(CASES[name], peer, options.seconds),
    )
    targets = [
        Target(f"p90 TTFT beside an evaluation, {name}", name, "p90", 1.1, (ALONE,))
        for name in CASES
    ]
    layouts = {name: Layout(case.title, COLUMNS) for name, case in CASES.items()}
    settings = {"simulated engines": ENGINES, "rounds": options.rounds, "seconds": options.seconds}
    return summarize(results, layouts, targets, {}, settings)


SUITE = Suite(
    "spare",
    f"""{__doc__}

{LIVE_RATE} streamed requests a second go through the gateway to {ENGINES} simulated engines, while
the real lm_eval keeps {CONCURRENCY} requests open: under `drover driver`, or by itself.""",
    add_options,
    run,
)
