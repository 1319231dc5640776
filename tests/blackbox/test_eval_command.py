"""`drover eval`, through the controller, the driver and the real lm_eval."""

import contextlib
import json
import os
import pty
import random
import re
import select
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import harness.lm_eval  # noqa: F401
import pytest
import yaml
from harness.cluster import Cluster, run
from harness.programs import DROVER
from harness.waiting import eventually

from tools.models.tiny import write_tiny_model

HELD = "wait for me"

# By way of matching: a prompt's expected answer, the model's reply, and whether that is right.
CASES = {
    "exact": [
        ("Paris", "\n\n paris. \nQ: What else?", 1),
        ("Rome", "<think>\nParis?\n</think>\n\n**Rome**", 1),
        (["no", "ÉTÉ"], "été", 1),
        ("{{ 7 * 7 }}", "{{ 7 * 7 }}", 1),
        ("[1,2]", "[1,2]", 1),
        ("007", "7", 0),
        ("Paris", "Paris or Rome", 0),
        ("5", "", 0),
    ],
    "dates": [("2024-01-02", "2024-01-02", 1), ("2024-01-03", "2024-01-03 00:00:00", 0)],
    "contains": [
        ("Paris", "Well.\n\nIt is PARIS, I think", 1),
        (["a.c", "(b)"], "so (B) it is", 1),
        ("a.c", "abc", 0),
        ("Rome", "Answer: Athens (A)", 0),
        ("Rome", "<think>Rome?</think>Milan", 0),
    ],
    "number": [
        (1200.5, "First 3, then\n\n$1,200.50.", 1),
        (100, "**100.00**", 1),
        (-0.5, "it is -.5", 1),
        (3, "pages 2-3", 1),
        (0, "0.0", 1),
        (10, "100", 0),
        (5, "5, no, -5", 0),
        (5, "five", 0),
    ],
}


def prompt_of(task, index):
    return f"2024-02-0{index + 1}" if task == "dates" else f" {task} {{{{ {index} }}}} $(HOME)\n"


class Oracle(BaseHTTPRequestHandler):
    """A simulated model that gives each prompt its scripted reply. "dunce" knows none."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body["messages"][-1]["content"] if "messages" in body else body["prompt"]
        self.server.asked.append((body, self.headers["Authorization"]))
        if prompt == HELD:
            self.server.release.wait(240)
        text = "?" if body["model"] == "dunce" else self.server.replies.get(prompt, "?")
        choice = {"index": 0, "text": text, "message": {"role": "assistant", "content": text}}
        reply = json.dumps({"choices": [choice]}).encode()
        with contextlib.suppress(OSError):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def oracle():
    with ThreadingHTTPServer(("127.0.0.1", 0), Oracle) as server:
        server.replies, server.asked, server.release = {}, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.release.set()
        server.shutdown()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("eval") / "cluster") as started:
        yield started


def command(cluster, *args):
    return [DROVER, "eval", *map(str, args), "--dir", str(cluster.dir)]


def evaluate(cluster, *args):
    argv = command(cluster, *args)
    return subprocess.run(argv, capture_output=True, text=True, timeout=240, check=False)


def succeed(cluster, *args):
    return run(*command(cluster, *args))


def write_rows(path, rows):
    path.write_text("".join(json.dumps({"prompt": q, "answer": a}) + "\n" for q, a in rows))
    return path


def test_a_served_model_is_scored_on_a_sheet_from_excel(cluster, tmp_path):
    write_tiny_model(tmp_path / "tiny.gguf")
    run(DROVER, "serve", tmp_path / "tiny.gguf", "--dir", cluster.dir)
    sheet = tmp_path / "My Sums.csv"
    sheet.write_text("Question;Expected answer\r\n1+1=;2\r\n2+2=;4\r\n3+3=;6\r\n", "utf-16")

    done = evaluate(cluster, "tiny", "--data", sheet, "--few-shot", 1, "--name", "served")
    assert done.returncode == 0, done.stderr
    header, row = (line.split() for line in done.stdout.splitlines())
    assert header == ["TASK", "METRIC", "SCORE", "STDERR", "SAMPLES"]
    assert (row[:2], row[4]) == (["my_sums", "exact_match"], "3")
    assert "\x1b" not in done.stderr and "\r" not in done.stderr
    assert succeed(cluster, "show", "served") == done.stdout
    assert re.search(r"served +tiny +my_sums +Succeeded .* exact_match", succeed(cluster, "list"))
    listed = cluster.kubectl("get", "lmevaljob", "served")
    assert re.search(r"served +Complete +Succeeded +100% +tiny", listed)


def test_replies_are_matched_as_the_manual_says(cluster, oracle, tmp_path):
    """One job for all, from a ConfigMap as kubectl makes it and the command's own manifest."""
    for task, cases in CASES.items():
        prompts = [prompt_of(task, index) for index in range(len(cases))]
        oracle.replies |= {q: case[1] for q, case in zip(prompts, cases, strict=True)}
        rows = [(q, case[0]) for q, case in zip(prompts, cases, strict=True)]
        write_rows(tmp_path / f"{task}.jsonl", rows)
        if task in ("contains", "number"):
            (tmp_path / f"{task}.options").write_text(f"match: {task}\n")
    cluster.kubectl("create", "configmap", "cases", "--from-file", tmp_path)
    cluster.kubectl("create", "secret", "generic", "key", "--from-literal=mine=sesame")
    flags = ("--url", oracle.url, "--chat", "--key-secret", "key/mine", "--no-online")
    job = yaml.safe_load(succeed(cluster, "m", *flags, "--tasks", ",".join(CASES), "--dry-run"))
    job["metadata"] |= {"name": "cases", "annotations": {"drover.dev/datasets": "cases"}}
    job["spec"] |= {"logSamples": True, "outputs": {"pvcManaged": {"size": "1Gi"}}}
    cluster.apply(job)

    report = json.loads(succeed(cluster, "show", "cases", "-o", "json"))
    for task, cases in CASES.items():
        (samples,) = cluster.dir.glob(f"claims/**/samples_{task}_*.jsonl")
        marks = [json.loads(line)["exact_match"] for line in samples.read_text().splitlines()]
        assert marks == [case[2] for case in cases], task
        (score,) = (each for each in report["scores"] if each["task"] == task)
        assert (score["value"], score["samples"]) == (sum(marks) / len(marks), len(marks))
    assert {key for _, key in oracle.asked} == {"Bearer sesame"}


def test_two_jobs_on_a_large_file_are_compared_and_take_their_data_along(cluster, oracle, tmp_path):
    noise = random.Random(1)
    rows = [(noise.randbytes(500).hex(), index) for index in range(2000)]
    oracle.replies = {prompt: f" {answer}" for prompt, answer in rows}
    flags = ("--url", oracle.url, "--data", write_rows(tmp_path / "big.jsonl", rows), "--detach")
    cluster.kubectl("create", "namespace", "big")
    first = succeed(cluster, "sage", *flags, "--limit", 20, "-n", "big").strip()
    second = succeed(cluster, "dunce", *flags, "--limit", 10, "-n", "big").strip()

    done = evaluate(cluster, "compare", first, second, "-n", "big")
    assert re.search(r"big +exact_match +1.0000 +0.0000 +-1.0000 +0.0\d+ +worse", done.stdout), done
    assert 'Warning: they differ in the limit: "20" and "10"' in done.stderr
    same = json.loads(succeed(cluster, "compare", first, first, "-n", "big", "-o", "json"))
    assert (same["differences"][0]["verdict"], same["warnings"]) == ("within noise", [])

    def data():
        names = (each["metadata"]["name"] for each in cluster.list("configmaps", ns="big"))
        return [name for name in names if "-data-" in name]

    assert len(data()) == 4
    taken = evaluate(cluster, "sage", *flags, "--name", first, "-n", "big")
    assert taken.returncode == 1 and "give another --name" in taken.stderr
    assert len(data()) == 4
    cluster.kubectl("delete", "lmevaljobs", "--all", "-n", "big")
    eventually(lambda: not data(), timeout=120)


def read_until(descriptor, pattern):
    seen = b""
    while not re.search(pattern, seen):
        assert select.select([descriptor], [], [], 240)[0], seen
        piece = os.read(descriptor, 4096)
        assert piece, seen
        seen += piece
    return seen


def test_a_failure_is_told_and_cannot_steer_the_terminal(cluster, oracle):
    done = evaluate(cluster, "m", "--url", oracle.url, "--tasks", "no_such", "--no-online")
    assert (done.returncode, done.stdout) == (1, "")
    assert re.search(r"failed: .*no_such", done.stderr, re.DOTALL)

    (job,) = re.findall(r"Created the LMEvalJob (\S+)", done.stderr)
    forged = json.dumps({"status": {"message": "a\x1b]0;title\x07\u009b2Jb"}})
    cluster.kubectl("patch", "lmevaljob", job, "--subresource=status", "--type=merge", "-p", forged)
    for args in (("show", job), ("list",)):
        shown = evaluate(cluster, *args)
        assert "a ]0;title  2Jb" in shown.stdout + shown.stderr
    assert "\x9b" not in evaluate(cluster, "show", job, "-o", "json").stdout


def test_a_queued_job_says_why_it_waits(cluster, tmp_path):
    data = write_rows(tmp_path / "sums.jsonl", [("1+1=", 2)])
    argv = command(cluster, "m", "--data", data, "--queue", "team", "--name", "queued")
    with subprocess.Popen(argv, stderr=subprocess.PIPE) as watching:
        try:
            read_until(watching.stderr.fileno(), rb"Suspended: .*Kueue")
            cluster.kubectl("delete", "lmevaljob", "queued")
            assert watching.wait(120) == 1
            assert b"the job queued was deleted" in watching.stderr.read()
        finally:
            watching.kill()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((), "give a model"),
        (("m",), "--tasks or --data"),
        (("m", "--data", "absent.csv"), "absent.csv"),
        (("m", "--tasks", "t", "-n", "absent"), '"absent" not found'),
        (("m", "--tasks", "t", "--match", "number"), "--match requires --data"),
        (("show", "absent"), "there is no job absent"),
        (("compare", "one"), "JOB"),
    ],
)
def test_a_mistake_is_named(cluster, args, message):
    done = evaluate(cluster, *args)
    assert done.returncode != 0 and message in done.stderr, done.stderr


def test_a_terminal_gets_a_bar_and_the_job_outlasts_ctrl_c_and_an_outage(cluster, oracle, tmp_path):
    data = write_rows(tmp_path / "slow.jsonl", [("quick", 1), (HELD, 2)])
    argv = command(cluster, "m", "--url", oracle.url, "--data", data, "--name", "slow")
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(argv, stderr=theirs, env=environment) as watching:
        os.close(theirs)
        try:
            read_until(ours, rb"\rRequesting API \[[#-]{20}\] \d+% [01]/2")
        finally:
            watching.send_signal(signal.SIGINT)
        advice = read_until(ours, rb"drover eval cancel .*\n").decode()
        assert watching.wait() == 1
    os.close(ours)
    assert f"drover eval show slow --dir {cluster.dir}" in advice

    argv = command(cluster, "show", "slow")
    with subprocess.Popen(argv, stderr=subprocess.PIPE) as watching:
        try:
            read_until(watching.stderr.fileno(), rb"Requesting API \d+% [01]/2")
            os.kill(cluster.pid_of("kube-apiserver"), signal.SIGKILL)
            read_until(watching.stderr.fileno(), rb"The cluster does not answer")
            eventually(lambda: evaluate(cluster, "cancel", "slow").returncode == 0, timeout=180)
            assert watching.wait(120) == 1
            assert b"the job slow was cancelled" in watching.stderr.read()
        finally:
            watching.kill()
