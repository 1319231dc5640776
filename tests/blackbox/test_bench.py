"""The benchmark harness works and is not fooled. Nothing here judges a timing."""

import json
import os
import subprocess
import sys

import pytest
from harness.programs import ROOT

from bench.gateway.run import TARGETS
from bench.routing.run import targets_at
from bench.targets import judge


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


def suite_report(*words, **variables):
    argv = [sys.executable, "-m", "bench", *map(str, words), "-o", "json"]
    env = {**os.environ, "DROVER_BENCH_LLMD_EPP": "", **variables}
    done = subprocess.run(argv, cwd=ROOT, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.interop
def test_the_picker_suite_runs_without_its_peer_or_the_captured_page(tmp_path):
    flags = [
        "--rounds",
        1,
        "--seconds",
        0.1,
        "--idle-seconds",
        0.1,
        "--workloads",
        "4kb,streams,idle",
    ]
    report = suite_report("picker", *flags, DROVER_SHARED_DIR=str(tmp_path))
    assert list(report["skipped"]) == ["llm-d"]
    assert report["settings"]["idle page"].startswith("simulated")
    assert report["rounds"]["streams"]["drover"][0]["count"] == 200 * 10
    assert {target["outcome"] for target in report["targets"]} == {"skipped"}


@pytest.mark.interop
def test_the_routing_suite_counts_hits_beside_a_pooled_cache(tmp_path):
    line = {"input_length": 1024, "output_length": 1, "hash_ids": [1, 2]}
    trace = tmp_path / "trace.jsonl"
    trace.write_text("".join(json.dumps({"timestamp": n, **line}) + "\n" for n in range(20)))
    report = suite_report("routing", "--trace", trace, "--loads", 10)
    runs = report["rounds"]["10"]
    assert list(runs) == ["drover", "drover-x3"]
    for [run] in runs.values():
        assert 0 < run["hit_percent"] <= run["pooled_hit_percent"] == pytest.approx(95)


def test_a_share_of_hits_must_reach_its_limit():
    hits = {"drover": 20, "drover-x3": 17}
    results = {"95": {peer: [{"hit_percent": hits[peer], "pooled": 0.95}] for peer in hits}}
    outcomes = [judge(target, results).outcome for target in targets_at("95")[1:]]
    assert outcomes == ["met", "missed"]
