"""`drover drain`, the preStop hook."""

import subprocess

from harness.gateway import Client, chat
from harness.programs import DROVER
from harness.sim import Sim
from harness.waiting import eventually


def drain(address, *flags, env=None):
    argv = [DROVER, "drain", "--engine", address, "--quiet", "50ms", *flags]
    return subprocess.run(argv, capture_output=True, text=True, timeout=60, env=env)


def test_it_returns_only_once_the_engine_is_idle():
    with Sim("--decode-time", "1h") as sim:
        [address] = sim.endpoints
        connection = Client(f"http://{address}").send(chat())
        eventually(lambda: sim.stats()["running"] == 1)
        assert "timed out" in drain(address, "--timeout", "500ms").stderr
        connection.close()
        assert drain(address).returncode == 0


def test_it_finds_the_engine_at_pod_ip_and_says_when_there_is_none():
    with Sim(listen="127.0.0.2:0") as sim:
        port = ":" + sim.endpoints[0].rpartition(":")[2]
        assert drain(port, env={"POD_IP": "127.0.0.2"}).returncode == 0
        missed = drain(port, env={"POD_IP": "127.0.0.3"})
        assert (missed.returncode, "no engine at 127.0.0.3" in missed.stderr) == (1, True)


def test_it_fails_when_it_cannot_tell():
    with Sim("--fault", "status=401,on=metrics") as sim:
        done = drain(sim.endpoints[0])
        assert (done.returncode, "401 Unauthorized" in done.stderr) == (1, True)
