"""drover-sim as a process: its ports, faults, statistics, metrics and control routes."""

import json
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from harness.programs import DROVER_SIM
from harness.sim import Sim
from harness.waiting import eventually

COMPLETIONS = "/v1/completions"


def ask(sim, path, body=None, index=0, **options):
    method = "GET" if body is None else "POST"
    url = f"http://{sim.endpoints[index]}{path}"
    return httpx.request(
        method, url, json=body, trust_env=False, verify=False, timeout=60, **options
    )


def complete(sim, index=0, **fields):
    return ask(sim, COMPLETIONS, {"prompt": "Hello"} | fields, index)


def connect(address):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), timeout=60)


def start_stream(sim, **fields):
    body = json.dumps({"prompt": "Hello", "stream": True} | fields)
    head = f"POST {COMPLETIONS} HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
    stream = connect(sim.endpoints[0])
    stream.sendall(f"{head}Connection: close\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    return stream


def read_to_end(stream):
    """What arrived, and whether it ended with a close or a reset."""
    received = b""
    try:
        while piece := stream.recv(65536):
            received += piece
    except ConnectionResetError:
        return received, "reset"
    return received, "close"


def refuses(address):
    try:
        connect(address).close()
    except (ConnectionRefusedError, ConnectionResetError):
        return True
    return False


def metric(sim, name):
    return float(re.search(rf"^{name}{{.*}} (\S+)$", ask(sim, "/metrics").text, re.M)[1])


@pytest.fixture
def sim():
    with Sim("--record", endpoints=2) as running:
        yield running


def test_one_process_plays_hundreds_of_endpoints():
    with Sim(endpoints=300) as sim:
        assert len(set(sim.endpoints)) == 300
        assert complete(sim, 299).headers["x-sim-endpoint"] == sim.endpoints[299]
        assert (sim.stats(0)["requests"], sim.stats(299)["requests"]) == (0, 1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--decode-time fast", "--decode-time"),
        ("--endpoints 0", "--endpoints"),
        ("--listen 127.0.0.1:65535 --endpoints 2", "past 65535"),
        ("--kv-blocks 4 --max-model-len 100", "--kv-blocks of at least 7"),
        ("--fault action=explode", "not one of status, close"),
        ("--fault status=500,endpoint=1", "from 0 to 0"),
    ],
)
def test_bad_flags_name_the_cause(flags, cause):
    done = subprocess.run([DROVER_SIM, *flags.split()], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert cause in done.stderr


def test_start_up_refuses_connections_and_heeds_sigterm():
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        argv = [DROVER_SIM, "--listen", address, "--startup-time", "1h"]
        with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert "simulated" in process.stderr.readline()
                assert refuses(address)
            finally:
                process.terminate()
        assert process.returncode == 0
        with Sim("--startup-time", "10ms", listen=address) as sim:
            assert complete(sim).headers["x-sim-endpoint"] == address


def test_sigterm_closes_the_port_and_finishes_open_requests():
    with Sim("--fault", "action=hang,after_tokens=1") as sim, start_stream(sim) as stream:
        eventually(lambda: sim.stats()["bytes_written"])
        sim.process.terminate()
        eventually(lambda: refuses(sim.endpoints[0]))
        sim.fault()
        assert b"[DONE]" in read_to_end(stream)[0]
        stream.close()
        assert sim.process.wait(60) == 0


def test_idle_connections_are_closed():
    with Sim("--keep-alive", "500ms") as sim, connect(sim.endpoints[0]) as idle:
        idle.sendall(b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n")
        received, _ = read_to_end(idle)
        assert received.startswith(b"HTTP/1.1 200")
        assert b"close" not in received


def test_the_key_guards_only_v1():
    with Sim("--api-key", "secret") as sim:
        assert ask(sim, "/v1/models").status_code == 401
        assert ask(sim, "/v1/models", headers={"authorization": "Bearer secret"}).status_code == 200
        assert ask(sim, "/is_sleeping").status_code == 200


def test_a_full_batch_queues_and_a_client_that_leaves_is_aborted():
    with Sim("--decode-time", "1h", "--max-batch", 1) as sim, start_stream(sim) as first:
        eventually(lambda: sim.stats()["running"] == 1)
        with start_stream(sim) as second:
            assert second.recv(65536).startswith(b"HTTP/1.1 200"), "the head does not wait"
            eventually(lambda: metric(sim, "vllm:num_requests_waiting") == 1)
            assert metric(sim, "vllm:kv_cache_usage_perc") > 0
            first.close()
            assert b"data: " in second.recv(65536)
        eventually(lambda: sim.stats()["aborted"] == 2)
        assert (sim.stats()["in_flight"], sim.stats()["peak_in_flight"]) == (0, 2)
        assert metric(sim, "vllm:kv_cache_usage_perc") == 0


def test_stats_record_the_last_request_exactly(sim):
    answer = ask(sim, COMPLETIONS + "?a=1", {"prompt": "é" * 8}, headers={"X-Mine": "yes"})
    ask(sim, "/metrics")
    stats = sim.stats()
    assert stats["last_request"]["body"] == answer.request.content
    assert stats["last_request"]["target"] == COMPLETIONS + "?a=1"
    assert stats["last_request"]["headers"]["x-mine"] == "yes"
    assert stats["paths"] == {COMPLETIONS: 1, "/metrics": 1}
    assert (stats["connections"], stats["prompt_tokens"]) == (2, 4)
    assert stats["bytes_written"] == len(answer.content)
    assert ask(sim, "/sim/stats").json()["requests"] == 1


def test_metrics_have_the_shape_and_size_of_the_real_page(sim):
    complete(sim, max_tokens=3)
    page = ask(sim, "/metrics").text
    assert 45_000 < len(page) < 70_000
    for line in page.splitlines():
        assert re.fullmatch(r'# (HELP|TYPE) .+|[\w:]+({(\w+="[^"]*",?)+})? [\d.e+-]+', line)
    assert 'vllm:generation_tokens_total{engine="0",model_name="sim"} 3.0\n' in page
    for bound, count in (("2.0", "0.0"), ("5.0", "1.0"), ("+Inf", "1.0")):
        labels = f'engine="0",le="{bound}",model_name="sim"'
        assert f"vllm:request_generation_tokens_bucket{{{labels}}} {count}\n" in page
    assert re.search(r'cache_config_info{.*,block_size="16".*num_gpu_blocks="32768"', page)


def test_a_fault_keeps_to_its_endpoint_route_and_count(sim):
    sim.fault(0, status=503, count=2)
    sim.fault(0, status=500, on="health")
    assert complete(sim, 1).status_code == ask(sim, "/metrics").status_code == 200
    assert [complete(sim).status_code for _ in range(3)] == [503, 503, 200]
    assert ask(sim, "/health").status_code == 500
    sim.fault(0)
    assert ask(sim, "/health").status_code == 200
    with pytest.raises(ValueError, match="after_tokens does not apply"):
        sim.fault(0, status=500, after_tokens=1)


@pytest.mark.parametrize("action", ["close", "reset"])
@pytest.mark.parametrize("tokens", [None, 0, 3])
def test_a_stream_is_cut_where_asked(sim, action, tokens):
    sim.fault(0, action=action, **({} if tokens is None else {"after_tokens": tokens}))
    with start_stream(sim) as stream:
        received, ending = read_to_end(stream)
    assert (ending, received.count(b"data: ")) == (action, tokens or 0)
    assert received.startswith(b"HTTP/1.1 200") == (tokens is not None)
    with pytest.raises(httpx.TransportError):
        complete(sim)
    assert sim.stats()["aborted"] == 0


def test_refusing_drops_connections_until_cleared_or_expired(sim):
    sim.fault(0, action="hang")
    with start_stream(sim) as stream:
        eventually(lambda: sim.stats()["in_flight"] == 1)
        sim.fault(0, action="refuse")
        assert refuses(sim.endpoints[0])
        assert read_to_end(stream)[0] == b""
    sim.fault(0)
    assert complete(sim).status_code == 200
    assert ask(sim, "/sim/faults", {"action": "refuse", "duration": "50ms"}).status_code == 200
    eventually(lambda: not refuses(sim.endpoints[0]))


def test_a_seed_replays_its_faults():
    def statuses(seed):
        with Sim("--fault", "status=500,probability=0.5", "--seed", seed) as sim:
            return [complete(sim).status_code for _ in range(20)]

    assert statuses(1) == statuses(1) != statuses(2)


def test_sleep_aborts_what_runs_and_holds_what_comes():
    with Sim("--decode-time", "1h") as sim, ThreadPoolExecutor() as pool:
        running = pool.submit(complete, sim)
        eventually(lambda: sim.stats()["running"] == 1)
        ask(sim, "/sleep", {})
        assert running.result().json()["choices"][0]["finish_reason"] == "abort"
        held = pool.submit(complete, sim, max_tokens=1)
        eventually(lambda: sim.stats()["in_flight"] == 1)
        assert ask(sim, "/health").status_code == 200
        assert metric(sim, "vllm:num_requests_waiting") == 0
        ask(sim, "/wake_up?tags=weights", {})
        assert ask(sim, "/is_sleeping").json() == {"is_sleeping": True}
        assert not held.done()
        ask(sim, "/wake_up?tags=kv_cache", {})
        assert held.result().json()["choices"][0]["finish_reason"] == "length"


def test_level_two_sleep_garbles_answers_until_the_weights_are_reloaded(sim):
    ask(sim, "/sleep?level=2", {})
    ask(sim, "/wake_up", {})
    assert complete(sim, max_tokens=2).json()["choices"][0]["text"] == "!!"
    ask(sim, "/collective_rpc", {"method": "reload_weights"})
    assert complete(sim, max_tokens=2).json()["choices"][0]["text"] == " This text"


def test_the_prefix_cache_can_be_reset_or_left_out(sim):
    def cached(server):
        usage = complete(server, prompt="a" * 65).json()["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert [cached(sim), cached(sim)] == [0, 16]
    ask(sim, "/reset_prefix_cache", {})
    assert cached(sim) == 0
    with Sim("--no-prefix-cache") as without:
        assert [cached(without), cached(without)] == [0, 0]


def test_adapters_come_and_go(tmp_path):
    with Sim("--check-adapter-files", "--decode-time", "1h") as sim:

        def load(name="a", **fields):
            body = {"lora_name": name, "lora_path": str(tmp_path)} | fields
            return ask(sim, "/v1/load_lora_adapter", body).status_code

        assert load() == 404
        (tmp_path / "adapter_model.safetensors").touch()
        (tmp_path / "adapter_config.json").write_text('{"r": 64}')
        assert load() == 500
        (tmp_path / "adapter_config.json").write_text('{"r": 8}')
        assert [load(), load(), load(load_inplace=True)] == [200, 400, 200]
        assert load("sim") == load("") == 400
        assert ask(sim, "/v1/models").json()["data"][1]["parent"] == "sim"
        with start_stream(sim, model="a"):
            eventually(lambda: 'running_lora_adapters="a"' in ask(sim, "/metrics").text)
        unloads = [ask(sim, "/v1/unload_lora_adapter", {"lora_name": "a"}) for _ in range(2)]
        assert [answer.status_code for answer in unloads] == [200, 404]
        assert complete(sim, model="a").status_code == 404
