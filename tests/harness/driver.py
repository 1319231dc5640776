"""Runs `drover driver` as a pod would, and the small servers that it talks to."""

import json
import os
import ssl
import subprocess
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness.lm_eval import LM_EVAL
from harness.programs import DROVER
from harness.waiting import eventually

MARK = "@drover-report "

# For tests of the driver alone, a script stands in for lm_eval. It begins with this.
STAND_IN = """
import json, os, pathlib, sys, urllib.request
options = dict(word.partition("=")[::2] for word in sys.argv[1:])
args = dict(arg.partition("=")[::2] for arg in options.get("--model_args", "").split(","))

def ask(**body):
    request = urllib.request.Request(args["base_url"], json.dumps(body).encode())
    return json.load(urllib.request.urlopen(request))

def save(**fields):
    path = pathlib.Path(options["--output_path"], "m", f"results_{os.getpid()}.json")
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"results": {"t": {"acc,none": 0.5}}, **fields}))
"""


def stand_in(script="save()", url=None, args=""):
    model = ["--model", "hf"]
    if url:
        model = ["--model", "local-completions", "--model_args", f"model=sim,base_url={url}{args}"]
    return [sys.executable, "-c", STAND_IN + script, *model]


def real(url, tasks, *words, model="sim", args="", kind="local-completions"):
    args = f"model={model},base_url={url},tokenizer_backend=none{args}"
    command = ["python", "-m", "lm_eval", "--output_path", "unused", "--model", kind]
    return [*command, "--model_args", args, "--tasks", tasks, *words]


class Driver:
    """One pod. `folder` stands for its volumes, which the next pod of the job gets too."""

    def __init__(self, folder, command, *flags, env=None):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.output = self.folder / "output/run"
        number = len(list(self.folder.glob("pod-*.log")))
        self._log = self.folder / f"pod-{number}.log"
        self._ending = self.folder / f"ending-{number}.json"
        argv = [DROVER, "driver", "--output-path=output", "--run=run", "--tasks-path=tasks"]
        argv += [f"--termination-log={self._ending}", *flags, "--", *command]
        variables = {
            "PATH": f"{LM_EVAL.parent}:{os.environ['PATH']}",
            "HOME": self.folder,
            "HF_HOME": self.folder / "hf_home",
            "UNITXT_CATALOGS": self.folder / "catalogs",
            **{name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")},
            **(env or {}),
        }
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                argv, cwd=self.folder, env=variables, stdout=log, stderr=log
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    def reports(self, kind):
        lines = [line for line in self.log.split("\n")[:-1] if line.startswith(MARK)]
        found = [json.loads(line.removeprefix(MARK)) for line in lines]
        return [report for report in found if report["kind"] == kind]

    def said(self, reason):
        reports = self.reports("notice") + self.reports("warning")
        return [report["text"] for report in reports if report["reason"] == reason]

    def until(self, condition):
        def holds():
            if self.process.poll() is not None:
                raise RuntimeError(f"the driver has ended:\n{self.log}")
            return condition()

        return eventually(holds, timeout=240)

    def ending(self, code):
        with self:
            assert self.process.wait(600) == code, self.log
        assert self._ending.stat().st_size <= 4096
        ending = json.loads(self._ending.read_text())
        assert ending["succeeded"] == (code == 0)
        return ending

    def results(self):
        self.ending(0)
        [report] = self.reports("results")
        return json.loads(report["text"])

    def failure(self):
        message = self.ending(1)["message"]
        assert not self.reports("results")
        return message


@dataclass
class Asked:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    """`answer(asked)` gives a status, a body and perhaps headers, or None to hang up."""

    def __init__(self, answer, certificate=None):
        self.asked = asked = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def respond(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                asked.append(request := Asked(self.command, self.path, headers, body))
                if (reply := answer(request)) is None:
                    self.close_connection = True
                    return
                status, content, headers = (*reply, {})[:3]
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(content)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PUT = do_DELETE = respond  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(*certificate)
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if certificate else 'http'}://{self.address}"
        self.completions = f"{self.url}/v1/completions"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def completion(*texts):
    return 200, {"choices": [{"index": i, "text": text} for i, text in enumerate(texts)]}


def refusal(status, code, message="no"):
    return status, {"error": {"code": code, "message": message}}
