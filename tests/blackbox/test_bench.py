"""The benchmark harness works and is not fooled. Nothing here judges a timing."""

import json
import subprocess
import sys

import pytest
from harness.programs import ROOT

from bench.gateway.report import TARGETS, judge


def bench(*options):
    argv = [sys.executable, "-m", "bench", "--peers", "drover", "--rounds", "1"]
    argv += ["--seconds", "0.1", "--max-connections", "20", "--no-pin", *options]
    return subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, timeout=300)


def test_runs_every_workload_with_drover_alone():
    done = bench("-o", "json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    counts = {name: by_peer["drover"][0]["count"] for name, by_peer in report["rounds"].items()}
    assert counts["4kb"] >= 16 and counts["200kb"] >= 16
    assert (counts["streams"], counts["open-streams"]) == (20 * 10, 20)
    assert [target["outcome"] == "skipped" for target in report["targets"]] == [True] * 5 + [
        False
    ] * 2


@pytest.mark.parametrize(
    ("workload", "fault", "cause"),
    [
        ("4kb", "status=400", "status 400"),
        ("4kb", "status=200", "a wrong answer"),
        ("streams", "action=close,after_tokens=3", "drover-load failed"),
        ("open-streams", "status=200", "expected an event"),
    ],
)
def test_a_failed_response_voids_the_run(workload, fault, cause):
    done = bench("--workloads", workload, "--backend-flags", f"--fault {fault},count=1")
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{workload} through drover" in done.stderr
    assert cause in done.stderr


def test_a_target_is_judged_round_by_round_against_the_cheaper_nginx():
    costs = {"drover": [30, 60, 10], "nginx": [40, 80, 40], "nginx-unbuffered": [20, 50, 20]}
    results = {"4kb": {peer: [{"cpu_us": us} for us in costs[peer]] for peer in costs}}
    verdict = judge(TARGETS[0], results)
    assert (verdict.outcome, verdict.against) == ("missed", "nginx-unbuffered")
    assert str(verdict.measured) == "1.20 (0.500 to 1.50)"
