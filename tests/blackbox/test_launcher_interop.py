"""`drover launcher` with a real vLLM, and beside llm-d's launcher.

DROVER_VLLM_PYTHON names a Python with vLLM. The comparison also needs DROVER_FMA_SOURCE, the folder
of llm-d-fast-model-actuation, and the packages kubernetes and nvidia-ml-py in that Python.
"""

import contextlib
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness.gateway import chat
from harness.launcher import Launcher, LauncherClient, healthy_engine
from harness.real_vllm import MODEL, PYTHON
from harness.waiting import eventually

from bench.processes import free_port

pytestmark = [
    pytest.mark.interop,
    pytest.mark.skipif(not PYTHON, reason="DROVER_VLLM_PYTHON is not set"),
]
SOURCE = os.environ.get("DROVER_FMA_SOURCE", "")
PATIENCE = 1800


@pytest.fixture(scope="module")
def engine():
    options = f"--model {MODEL} --served-model-name smol --max-model-len 1024 --enforce-eager"
    settings = {
        "VLLM_CPU_KVCACHE_SPACE": "1",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
    }
    with Launcher("--program", PYTHON, engine="vllm", env=settings) as launcher:
        [imported] = eventually(lambda: launcher.logged("vLLM is imported"), PATIENCE)
        began, port = time.monotonic(), free_port()
        launcher.create("smol", f"{options} --port {port}")

        def has_started():
            if launcher.state("smol")["status"] == "stopped":
                raise RuntimeError(launcher.output("smol"))
            return "Application startup complete" in launcher.output("smol")

        eventually(has_started, PATIENCE)
        started = healthy_engine(port)
        print(f"import {imported['seconds']:.1f} s, then start {time.monotonic() - began:.1f} s")
        yield started
        group = launcher.pid_of("smol")
        assert launcher.call("DELETE", "/smol").status == 200
        with pytest.raises(ProcessLookupError):
            os.killpg(group, 0)


def post(engine, path, body=b""):
    answer = engine.request(body, path)
    assert answer.status == 200, answer.body


def is_sleeping(engine):
    return engine.request(path="/is_sleeping").json["is_sleeping"]


def say(engine, max_tokens=8, **fields):
    body = chat("Name a colour.", "smol", temperature=0, max_tokens=max_tokens, **fields)
    return engine.request(body).json["choices"][0]


def test_it_answers_alike_after_level_1(engine):
    said = say(engine)
    post(engine, "/sleep?level=1")
    assert is_sleeping(engine) and engine.request(path="/health").status == 200
    post(engine, "/wake_up")
    assert not is_sleeping(engine) and say(engine) == said


def test_it_answers_alike_after_level_2_and_a_reload(engine):
    said = say(engine)
    post(engine, "/sleep?level=2")
    assert is_sleeping(engine)
    post(engine, "/wake_up?tags=weights")
    post(engine, "/collective_rpc", {"method": "reload_weights"})
    post(engine, "/wake_up?tags=kv_cache")
    post(engine, "/reset_prefix_cache")
    assert not is_sleeping(engine) and say(engine) == said


@pytest.mark.parametrize(("mode", "reason"), [("wait", "length"), ("abort", "abort")])
def test_the_mode_decides_what_becomes_of_a_running_request(engine, mode, reason):
    def is_running():
        page = engine.request(path="/metrics").body.decode().splitlines()
        return any(
            line.startswith("vllm:num_requests_running") and line.endswith(" 1.0") for line in page
        )

    eventually(lambda: not is_running())
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(say, engine, 40 if mode == "wait" else 900, ignore_eos=True)
        eventually(is_running)
        post(engine, f"/sleep?mode={mode}")
        assert answer.result()["finish_reason"] == reason
    post(engine, "/wake_up")


# Both launchers run this in place of vLLM, so that their logs and exit codes can be compared.
STAND_IN = """
import argparse, os, sys, time
FlexibleArgumentParser = argparse.ArgumentParser
def cli_env_setup(): pass
def validate_parsed_serve_args(args): pass
def make_arg_parser(parser):
    parser.add_argument("--host")
    parser.add_argument("--exit", type=int)
    return parser
def serve(args):
    os.write(1, b"0123456789 up\\n")
    time.sleep(999) if args.exit is None else os._exit(args.exit)
async def run_server(args): serve(args)
if __name__ == "__main__":
    serve(make_arg_parser(FlexibleArgumentParser()).parse_args())
"""
MODULES = ["entrypoints/openai/api_server", "entrypoints/openai/cli_args"]
MODULES += ["entrypoints/serve/utils/api_utils", "utils/argparse_utils", "__init__"]
OURS = {"resident_bytes", "epoch", "exit_code", "name"}


def shared_part(value):
    """Without our additions and the wording of errors."""
    if isinstance(value, list):
        return [shared_part(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: type(item) if key == "detail" else shared_part(item)
        for key, item in value.items()
        if key not in OURS
    }


def conversation(launcher):
    said = []

    def note(answer):
        said.append((answer.status, answer.headers["content-type"], shared_part(answer.json)))

    note(launcher.request(path="/health"))
    note(launcher.request(path="/"))
    note(launcher.request(path="/absent"))
    note(launcher.call("GET"))
    with launcher.watch("?since=0") as watch:
        said.append([watch.response.headers[h] for h in ("content-type", "x-content-type-options")])
        full = {"gpu_uuids": ["GPU-3", "GPU-1"], "env_vars": {"A": "é"}, "annotations": {"k": "v"}}
        note(launcher.call("PUT", "/a", {"options": "", **full, "unknown": 1}))
        note(launcher.call("PUT", "/a", {"options": ""}))
        note(launcher.call("PUT", "/b", {"options": "--exit 3", "env_vars": None, "gpu_uuids": []}))
        said += [shared_part(list(watch.next())) for _ in range(2)]
        kind, state = watch.next()
        del state["status"]  # Upstream's may still say "running".
        said.append((kind, shared_part(state)))
        eventually(lambda: launcher.state("b")["status"] == "stopped")
        for body in ({}, {"options": 1}, {"options": "", "gpu_uuids": ["GPU-99"]}):
            note(launcher.call("POST", body=body))
        for route in ("", "?detail=false", "?detail=x", "/a", "/b", "/c", "/c/log"):
            note(launcher.call("GET", route))
        for route in ("/watch?since=-1", "/watch?since=x"):
            note(launcher.call("GET", route))
        note(launcher.call("PATCH", "/a"))
        with launcher.watch() as replay:
            said += [shared_part(list(replay.next())) for _ in range(2)]
        said += log_reads(launcher)
        for route in ("/a", "/a", ""):
            note(launcher.call("DELETE", route))
        said += [shared_part(list(watch.next())) for _ in range(2)]
    return said


def log_reads(launcher):
    """Upstream's log starts with a line of its own, so offsets count from the stand-in's text."""
    start = launcher.await_output("a", "up\n").index("0123456789")
    reads = []
    for wanted in (f"{start + 2}-{start + 4}", f"{start + 9}-", f"{start + 14}-", "-3", "5-2"):
        answer = launcher.call("GET", "/a/log", headers={"Range": f"bytes={wanted}"})
        total = answer.headers.get("content-range", f"/{start}").rpartition("/")[2]
        names = ["accept-ranges", "content-type"] if answer.body else ["accept-ranges"]
        headers = [answer.headers[name] for name in names]
        reads.append(
            (answer.status, headers, int(total) - start, answer.status != 400 and answer.body)
        )
    return reads


@contextlib.contextmanager
def upstream_launcher(env):
    port = free_port()
    script = Path(SOURCE, "inference_server/launcher/launcher.py")
    argv = [PYTHON, "-B", script, "--mock-gpus", "--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen(argv, env=os.environ | env)
    client = LauncherClient(f"http://127.0.0.1:{port}")

    def healthy():
        if process.poll() is not None:
            raise RuntimeError("llm-d's launcher has ended")
        with contextlib.suppress(OSError):
            return client.request(path="/health").status == 200

    try:
        eventually(healthy, PATIENCE)
        yield client
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(60)


@pytest.mark.skipif(not SOURCE, reason="DROVER_FMA_SOURCE is not set")
def test_it_answers_as_llm_ds_launcher_does(tmp_path):
    for module in MODULES:
        file = tmp_path / "vllm" / f"{module}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(STAND_IN)
    env = {"PYTHONPATH": str(tmp_path)}
    with upstream_launcher(env) as theirs:
        expected = conversation(theirs)
    with Launcher("--program", PYTHON, "--mock-gpus", "--no-token", engine="vllm", env=env) as ours:
        assert conversation(ours) == expected
