"""Whether memory and open files stay flat under load, while pods come and go."""

import argparse
import contextlib
import json
import random
import statistics
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from bench.network import enter_private_network
from bench.processes import ask, raise_open_file_limit
from bench.scale.estate import ADDRESSES, Estate
from bench.suite import Figures, Report, Suite, between
from bench.targets import Layout, Target, summarize

CLIENTS = 4
PAUSE_SECONDS = 0.02  # Between a client's requests.
CHURN_SECONDS = 5
MIDDLE, END = "second quarter", "last quarter"


def keep_asking(estate: Estate, seed: int, stop: threading.Event) -> Counter[bool]:
    """Each request has a new connection and a new prompt, and every other one is streamed."""
    draw, outcomes = random.Random(seed), Counter[bool]()
    while not stop.wait(PAUSE_SECONDS):
        body = {
            "model": draw.choice(draw.choice(estate.models).names()),
            "prompt": draw.randbytes(draw.randint(100, 8000)).hex(),
            "stream": draw.random() < 0.5,
        }
        outcomes[ask(estate.gateway, "/v1/completions", json.dumps(body).encode()) is not None] += 1
    return outcomes


def medians(samples: list[Figures]) -> Figures:
    return {name: statistics.median(each[name] for each in samples) for name in samples[0]}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--minutes", type=between(int, 1, 1440), default=30)
    parser.add_argument("--models", type=between(int, 1, 1000), default=20)


def run(options: argparse.Namespace) -> Report:
    raise_open_file_limit()
    enter_private_network(ADDRESSES)
    samples: list[Figures] = []
    with contextlib.ExitStack() as stack:
        estate = Estate(stack, options.models, 10)
        drover, stop = estate.populate(), threading.Event()
        threads = stack.enter_context(ThreadPoolExecutor(CLIENTS))
        stack.callback(stop.set)
        clients = [threads.submit(keep_asking, estate, seed, stop) for seed in range(CLIENTS)]
        for number in range(options.minutes * 60 // CHURN_SECONDS):
            estate.delete_a_pod(estate.models[number % len(estate.models)])
            time.sleep(CHURN_SECONDS)
            estate.start_new_pods()
            samples.append(
                {"memory_mb": drover.resident_bytes() / 1e6, "files": drover.open_files()}
            )
            if number % 12 == 0:
                print(samples[-1], file=sys.stderr)
        stop.set()
        outcomes = sum((client.result() for client in clients), Counter[bool]())
    quarter = len(samples) // 4
    parts = {MIDDLE: samples[quarter : 2 * quarter], END: samples[-quarter:]}
    results = {"soak": {name: [medians(part)] for name, part in parts.items()}}
    columns = {"memory_mb": "Memory, MB", "files": "Open files"}
    targets = [Target(title, "soak", name, 1.05, (MIDDLE,), END) for name, title in columns.items()]
    settings = {
        "minutes": options.minutes,
        "models": options.models,
        "requests": outcomes.total(),
        "failed": outcomes[False],
    }
    return summarize(results, {"soak": Layout("Simulated engines", columns)}, targets, {}, settings)


SUITE = Suite(
    "soak",
    f"""{__doc__}

{CLIENTS} clients ask random models and adapters, and a pod is deleted every {CHURN_SECONDS} s.""",
    add_options,
    run,
)
