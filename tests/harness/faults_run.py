"""Runs many trials side by side on a cluster of its own, for `./dev bench faults`. It takes that
command's options as JSON, and prints a line of JSON for each trial."""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from harness.capacity_kinds import write_catalog
from harness.cluster import Cluster
from harness.faults_proxy import Proxy
from harness.faults_scenarios import SCENARIOS
from harness.faults_trial import Trials
from harness.faults_weather import Storm, Weather
from harness.kueue import SimulatedKueue


def disturbances(options, references):
    """Triples of a family, a scenario and its weather. Seeds are dealt to the scenarios in turn."""
    names = [*references]
    if options["seed"] is not None or options["kill_after"]:
        for name in names:
            if options["seed"] is not None:
                yield "seed", name, Storm(options["seed"], references[name].writes)
            if options["kill_after"]:
                yield "kill", name, Weather(options["kill_after"])
        return
    first = options["first_seed"]
    for seed in range(first, first + options["seeds"]):
        name = names[seed % len(names)]
        yield "seed", name, Storm(seed, references[name].writes)
    for name in names if options["sweep"] else ():
        for write in range(1, references[name].writes + 1):
            yield "kill", name, Weather(write)


def report(family, outcome):
    told = {key: getattr(outcome, key) for key in ("scenario", "failure", "writes", "injected")}
    print(json.dumps({"family": family, **told}), flush=True)


def run(trials, options):
    pool = ThreadPoolExecutor(options["side_by_side"])
    try:
        calm = [*pool.map(trials.undisturbed, [SCENARIOS[name] for name in options["scenarios"]])]
        for outcome in calm:
            report("undisturbed", outcome)
        references = {outcome.scenario: outcome for outcome in calm if not outcome.failure}
        running = {
            pool.submit(trials.run, SCENARIOS[name], weather, references[name]): family
            for family, name, weather in (disturbances(options, references) if references else ())
        }
        for done in as_completed(running):
            report(running.pop(done), done.result())
    finally:
        pool.shutdown(cancel_futures=True)


def main(options):
    with tempfile.TemporaryDirectory(prefix="drover-") as name:
        flags = ("--components", "none", "--catalog", write_catalog(Path(name)))
        with (
            Cluster(Path(name) / "cluster", *flags) as cluster,
            SimulatedKueue(cluster),
            Proxy(cluster) as proxy,
        ):
            run(Trials(cluster, proxy, Path(options["logs"])), options)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
