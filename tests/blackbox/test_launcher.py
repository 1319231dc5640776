"""The API of `drover launcher`, with simulated engines and with real llama.cpp."""

import os
import signal
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from harness.gateway import chat
from harness.launcher import (
    AUTHORIZED,
    INSTANCES,
    TOKEN,
    Launcher,
    failed_start,
    write_program,
)
from harness.llama import Speaker, is_running
from harness.waiting import eventually

from bench.processes import free_port
from tools.models.tiny import write_tiny_model

# An engine that runs the Python in its variable SCRIPT.
SCRIPTED = f"#!{sys.executable} -u\nimport os, signal, sys, time\nexec(os.environ['SCRIPT'])\n"
STUBBORN = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    print(os.getpid(), "is the worker")
time.sleep(999)
"""


@pytest.fixture
def launcher():
    with Launcher("--mock-gpus") as started:
        yield started


@pytest.fixture
def scripted(tmp_path):
    program = write_program(tmp_path / "engine", SCRIPTED)
    return lambda *flags: Launcher("--program", program, *flags)


def run_script(launcher, name, script, options=""):
    return launcher.create(name, options, env_vars={"SCRIPT": script})


def worker_of(launcher, name):
    return int(launcher.await_output(name, "is the worker").split()[0])


def is_gone(pid):
    """Reaped, too."""
    return not Path(f"/proc/{pid}").exists()


def test_an_instance_serves_on_its_gpus_until_it_is_deleted(launcher):
    config = {"gpu_uuids": ["GPU-5", "GPU-2"], "annotations": {"isc-name": "a"}}
    engine = launcher.start_engine("one", "--model org/m --served-model-name m", **config)
    assert engine.request(chat(model="m")).status == 200
    assert engine.request(path="/sim/stats").json["gpus"] == ["GPU-5", "GPU-2"]

    page = launcher.call("GET").json
    [state] = page["instances"]
    assert (page["revision"], page["total_instances"], page["running_instances"]) == (1, 1, 1)
    assert state["env_vars"] == {"CUDA_VISIBLE_DEVICES": "5,2"}
    assert state.items() >= {**config, "status": "running", "instance_id": "one"}.items()
    eventually(lambda: launcher.state("one")["resident_bytes"] > 1 << 20)
    assert launcher.call("GET", "?detail=false").json["instance_ids"] == ["one"]
    assert launcher.call("PUT", "/one", {"options": ""}).status == 409

    deleted = launcher.call("DELETE", "/one").json
    assert (deleted["status"], deleted["revision"], deleted["exit_code"]) == ("stopped", 2, 0)
    assert is_gone(launcher.pid_of("one"))
    for method, route in [("GET", "/one"), ("DELETE", "/one"), ("GET", "/one/log")]:
        assert launcher.call(method, route).status == 404


def test_a_post_makes_up_an_id_and_all_can_be_deleted_at_once(launcher):
    made = [launcher.call("POST", body={"options": "--port 0"}) for _ in range(2)]
    assert [uuid.UUID(answer.json["instance_id"]).version for answer in made] == [4, 4]
    assert launcher.call("DELETE").json["total_stopped"] == 2
    assert launcher.call("GET").json["instances"] == []


def test_a_watch_tells_of_a_crash_and_can_be_resumed(launcher):
    launcher.start_engine("old")
    with launcher.watch() as watch:
        assert watch.next()[0] == "CREATED"
        os.kill(launcher.pid_of("old"), signal.SIGKILL)
        kind, state = watch.next()
        assert (kind, state["status"], state["exit_code"]) == ("STOPPED", "stopped", -9)

        launcher.create("bad", "--fail-start 3")
        assert [watch.next()[1].get("exit_code") for _ in range(2)] == [None, 3]
        assert "failure to start" in launcher.output("bad")
        launcher.call("DELETE", "/old")
        assert watch.next()[0] == "DELETED"

    epoch = launcher.call("GET").json["epoch"]
    with launcher.watch(f"?since=3&epoch={epoch}&heartbeat=1") as watch:
        assert [watch.next()[1]["revision"] for _ in range(2)] == [4, 5]
        assert watch.response.readline() == b"\n"
    for query, status in [("since=3&epoch=other", 410), ("since=6", 410), ("since=x", 422)]:
        assert launcher.call("GET", f"/watch?{query}").status == status


def test_a_crash_takes_the_rest_of_the_group_with_it(scripted):
    with scripted() as launcher:
        run_script(launcher, "a", STUBBORN)
        worker = worker_of(launcher, "a")
        os.kill(launcher.pid_of("a"), signal.SIGKILL)
        eventually(lambda: is_gone(worker))


def test_a_slow_delete_blocks_nothing_and_outlives_its_caller(scripted):
    with scripted("--stop-grace", "3s") as launcher, ThreadPoolExecutor() as pool:
        script = STUBBORN.replace("signal.SIG_IGN", "lambda *_: print('told to stop')")
        for name in "ab":
            run_script(launcher, name, script)
        workers = [worker_of(launcher, name) for name in "ab"]
        deleting = pool.submit(launcher.call, "DELETE", "/a")
        impatient = launcher.send(None, f"{INSTANCES}/b", AUTHORIZED, "DELETE")
        for name in "ab":
            launcher.await_output(name, "told to stop")
        assert launcher.state("b").items() >= {"status": "running", "deleting": True}.items()
        impatient.close()
        assert deleting.result().json["exit_code"] == -9 and is_gone(workers[0])
        eventually(lambda: launcher.call("GET", "/b").status == 404)
        assert is_gone(workers[1])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_instances_end_with_their_launcher(launcher, number):
    launcher.start_engine("a")
    pid = launcher.pid_of("a")
    launcher.process.send_signal(number)
    assert launcher.process.wait(60) == (0 if number == signal.SIGTERM else -9)
    eventually(lambda: not is_running(pid))


def test_an_instance_gets_plain_words_and_neither_the_token_nor_a_socket(scripted):
    script = "print(sys.argv[1:], 'DROVER_ACTUATION_TOKEN' in os.environ, os.listdir('/dev/fd'))"
    with scripted() as launcher:
        run_script(launcher, "a", script, " $(id);\t'b c'\n*")
        assert launcher.await_exit("a") == 0
        words = ["--host", "127.0.0.1", "$(id);", "'b", "c'", "*"]
        assert launcher.output("a") == f"{words} False ['0', '1', '2', '3']\n"


def test_a_log_is_read_in_ranges_and_only_its_end_is_kept(scripted):
    def read(name, wanted=None):
        answer = launcher.call("GET", f"/{name}/log", headers={"Range": wanted} if wanted else {})
        return answer.status, answer.headers["content-range"], answer.body

    with scripted("--max-log-size", "64Ki") as launcher:
        scripts = {"none": "", "short": "print('0123456789')", "long": "print('x' * 10**6, 'end')"}
        for name, script in scripts.items():
            run_script(launcher, name, script)
            assert launcher.await_exit(name) == 0
        assert read("none") == (416, "bytes */0", b"")
        assert read("short") == (200, "bytes 0-10/11", b"0123456789\n")
        assert read("short", "bytes=2-4") == (206, "bytes 2-4/11", b"234")
        assert read("short", "bytes=9-") == (206, "bytes 9-10/11", b"9\n")
        assert read("short", "bytes=11-") == (416, "bytes */11", b"")
        assert read("short", "bytes=-3")[0] == 400
        _, span, kept = read("long")
        assert kept.endswith(b"x end\n") and len(kept) <= 65536
        assert span == f"bytes {1000005 - len(kept)}-1000004/1000005"


def test_bad_input_is_refused_with_its_cause():
    cases = [
        ("/a", b"{", 422, "JSON object"),
        ("/a", {}, 422, "options"),
        ("/a", {"options": "", "env_vars": {"A": 1}}, 422, "must be a string"),
        ("/a", {"options": "x" * 70000}, 413, "body"),
        ("/..%2F..%2Fa", {"options": ""}, 422, "slash"),
        ("/watch", {"options": ""}, 422, "route"),
        ("/a", {"options": "", "gpu_uuids": ["GPU-2"]}, 500, "only GPU-0, GPU-1"),
    ]
    with Launcher("--mock-gpus", "--mock-gpu-count", 2, "--max-instances", 1) as launcher:
        for route, body, status, cause in cases:
            answer = launcher.call("PUT", route, body)
            assert answer.status == status and cause in str(answer.json["detail"]), answer.body
        assert launcher.call("GET").json["revision"] == 0
        launcher.create("a", "--no-such-flag")
        assert launcher.await_exit("a") == 2 and "--no-such-flag" in launcher.output("a")
        assert "--max-instances" in launcher.call("PUT", "/b", {"options": ""}).json["detail"]


def test_without_the_token_only_probes_are_answered(launcher):
    launcher.create("a", "--port 0 --api-key hidden")
    assert launcher.request(path="/health").json == {"status": "OK"}
    counts = launcher.request(path=INSTANCES)
    assert counts.json == {"revision": 1, "total_instances": 1, "running_instances": 1}
    assert counts.headers["drover-launcher"] == "1"
    assert launcher.call("GET", headers={"Authorization": "Bearer wrong"}).status == 401
    for route in ("/a", "/a/log", "/watch"):
        assert launcher.request(path=INSTANCES + route).status == 401
    for method, route in [("POST", ""), ("PUT", "/b"), ("DELETE", ""), ("DELETE", "/a")]:
        assert launcher.request({"options": ""}, INSTANCES + route, method=method).status == 401
    assert "hidden" not in launcher.log_text()
    assert TOKEN.encode() not in Path(f"/proc/{launcher.process.pid}/environ").read_bytes()


def test_a_launcher_that_sees_no_gpu_says_how_to_fix_it(tmp_path):
    with Launcher(env={"PATH": str(tmp_path)}) as launcher:
        assert "runtimeClassName" in launcher.log_text()
        refusal = launcher.call("PUT", "/a", {"options": "", "gpu_uuids": ["GPU-0"]})
        assert refusal.status == 500 and "runtimeClassName" in refusal.json["detail"]
        assert launcher.start_engine("on-cpus").request(chat()).status == 200
    done = failed_start("launcher", "--engine", "llamacpp", "--program", tmp_path / "absent")
    assert done.returncode == 1 and "cannot find the program" in done.stderr


def test_a_launcher_whose_driver_fails_ends_so_that_it_is_tried_again(tmp_path):
    write_program(tmp_path / "nvidia-smi", f"#!{sys.executable}\nprint('no driver'); exit(9)")
    done = failed_start("launcher", "--engine", "sim", "--port", 0, PATH=str(tmp_path))
    assert done.returncode == 1 and "status 9: no driver" in done.stderr


def test_mock_gpus_come_from_the_gpu_map(bare_cluster):
    bare_cluster.kubectl("create", "namespace", "mock-gpus")
    bare_cluster.kubectl(
        "create", "configmap", "gpu-map", "-n", "mock-gpus", '--from-literal=n={"GPU-abc": 4}'
    )
    env = {"KUBECONFIG": bare_cluster.kubeconfig, "NODE_NAME": "n", "NAMESPACE": "mock-gpus"}
    with Launcher("--mock-gpus", env=env) as launcher:
        state = launcher.create("a", "--port 0", gpu_uuids=["GPU-abc"])
        assert state["env_vars"] == {"CUDA_VISIBLE_DEVICES": "4"}


def test_llama_cpp_sleeps_and_wakes_in_a_launcher(tmp_path):
    write_tiny_model(tmp_path / "tiny.gguf")
    with Launcher(engine="llamacpp") as launcher:
        options = f"--model {tmp_path} --alias tiny -t 1 -c 512 --enable-sleep-mode"
        engine = Speaker(launcher.start_engine("a", options).url)
        said = engine.say("tiny")
        awake = eventually(lambda: launcher.state("a")["resident_bytes"])
        assert engine.request(b"", "/sleep").status == 200
        eventually(lambda: launcher.state("a")["resident_bytes"] < awake)
        assert engine.request(b"", "/wake_up").status == 200
        assert engine.say("tiny") == said
        assert launcher.call("DELETE", "/a").json["exit_code"] == 0

        launcher.create("b", f"--model {tmp_path}/absent.gguf --port {free_port()}")
        assert launcher.await_exit("b") == 1 and "absent.gguf" in launcher.output("b")


def test_llama_server_is_gone_when_a_delete_that_had_to_kill_returns(tmp_path):
    write_tiny_model(tmp_path / "tiny.gguf")
    with Launcher("--stop-grace", "100ms", engine="llamacpp") as launcher:
        launcher.start_engine("a", f"--model {tmp_path} -t 1 -c 512")
        front = psutil.Process(launcher.pid_of("a"))
        [server] = front.children()
        assert os.getpgid(server.pid) == front.pid
        front.suspend()
        assert launcher.call("DELETE", "/a").json["exit_code"] == -9
        assert is_gone(server.pid)
