"""Runs `drover launcher` and `drover requester` on loopback, and calls them with their token."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from bench.processes import free_port
from harness.gateway import TIMEOUT, Client, Drover
from harness.programs import DROVER
from harness.waiting import eventually

INSTANCES = "/v2/vllm/instances"
TOKEN = "a-test-token"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


def agent_environment(**more):
    return {**os.environ, "DROVER_ACTUATION_TOKEN": TOKEN, **more}


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def failed_start(*argv, **env):
    return subprocess.run(
        [DROVER, *map(str, argv)],
        env=agent_environment(**env),
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )


def healthy_engine(port, timeout=60):
    """A client of the engine on that port, once it serves."""
    engine = Client(f"http://127.0.0.1:{port}")

    def serves():
        try:
            return engine.request(path="/is_sleeping").status == 200
        except OSError:
            return False

    eventually(serves, timeout)
    return engine


class Watch:
    def __init__(self, response):
        self.response = response

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.response.close()

    def next(self):
        """The type of the next event, and its state."""
        event = json.loads(self.response.readline())
        return event["type"], event["object"]


class LauncherClient(Client):
    def call(self, method, route="", body=None, headers=None):
        headers = {**AUTHORIZED, **(headers or {})}
        return self.request(body, INSTANCES + route, headers, method)

    def create(self, name, options, **config):
        answer = self.call("PUT", f"/{name}", {"options": options, **config})
        assert answer.status == 201, answer.body
        return answer.json

    def start_engine(self, name, options="", timeout=60, **config):
        port = free_port()
        self.create(name, f"{options} --port {port}", **config)
        return healthy_engine(port, timeout)

    def state(self, name):
        return self.call("GET", f"/{name}").json

    def output(self, name):
        return self.call("GET", f"/{name}/log").body.decode()

    def await_output(self, name, text):
        def look():
            output = self.output(name)
            assert text in output
            return output

        return eventually(look)

    def await_exit(self, name):
        eventually(lambda: self.state(name)["status"] == "stopped")
        return self.state(name)["exit_code"]

    def watch(self, query=""):
        response = self.send(path=f"{INSTANCES}/watch{query}", headers=AUTHORIZED).getresponse()
        assert response.status == 200, response.read()
        return Watch(response)


class Agent(Drover):
    def __init__(self, argv, env):
        super().__init__(ready=False, env=agent_environment(**(env or {})))
        self.argv = [DROVER, *map(str, argv)]

    def _listening(self):
        return [
            {"gateway": f"http://{line['address']}", "metrics": f"http://{line.get('probes')}"}
            for line in super()._listening()
        ]


class Launcher(Agent, LauncherClient):
    def __init__(self, *flags, engine="sim", env=None):
        super().__init__(["launcher", "--engine", engine, "--port", 0, *flags], env)

    def pid_of(self, name):
        def started():
            return [line for line in self.logged("started an instance") if line["instance"] == name]

        return eventually(started)[-1]["pid"]


class Requester(Agent):
    def __init__(self, *flags, env=None):
        super().__init__(
            ["requester", *flags], {"PROBES_PORT": "0", "SPI_PORT": "0", **(env or {})}
        )

    def __enter__(self):
        self.stdout = tempfile.NamedTemporaryFile()
        return super().__enter__()

    def __exit__(self, *failure):
        with self.stdout:
            super().__exit__(*failure)

    def call(self, route, body=None):
        return self.request(body, f"/v1/{route}", AUTHORIZED)

    def readiness(self):
        return self.status_page("/ready").status

    def printed(self):
        return Path(self.stdout.name).read_bytes()
