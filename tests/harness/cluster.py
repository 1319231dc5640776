"""A one-machine cluster, driven as its users drive it: by `drover up` and kubectl."""

import itertools
import json
import subprocess
from pathlib import Path

from harness.programs import DROVER


def run(*argv, input=None, timeout=240, **options):
    """Standard output. A failure is an AssertionError, which `eventually` retries."""
    done = subprocess.run(
        argv, input=input, capture_output=True, text=True, timeout=timeout, check=False, **options
    )
    assert done.returncode == 0, f"{' '.join(map(str, argv))}: {done.stderr}"
    return done.stdout


class Cluster:
    """`with Cluster(folder, "--components", "none") as cluster:` starts it and stops it."""

    def __init__(self, dir, *up_args):
        self.dir = Path(dir)
        # Tests leave the usual gateway port to whoever else works on this machine.
        self.up_args = up_args if "--listen" in up_args else ("--listen", "127.0.0.1:0", *up_args)
        self.kubeconfig = str(self.dir / "kubeconfig")
        self.catalog = dict(itertools.pairwise(up_args)).get("--catalog")
        self.gateway = None
        self.metrics = None
        self.console = None

    def __enter__(self):
        return self.up()

    def __exit__(self, *exception):
        self.down()

    def up(self):
        report = json.loads(run(DROVER, "up", "--dir", self.dir, "-o", "json", *self.up_args))
        self.gateway = report["gateway"]
        self.metrics = report["metrics"]
        self.console = report.get("console")
        return self

    def down(self):
        run(DROVER, "down", "--dir", self.dir)

    def kubectl_command(self, *args):
        cache = f"--cache-dir={self.dir / 'kubectl-cache'}"
        return ["kubectl", f"--kubeconfig={self.kubeconfig}", cache, *args]

    def kubectl(self, *args, input=None):
        return run(*self.kubectl_command(*args), input=input)

    def apply(self, *objects):
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        return self.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", input=items)

    def get(self, kind, name, ns="default"):
        return json.loads(self.kubectl("get", kind, name, "-n", ns, "-o", "json"))

    def list(self, kind, *args, ns="default"):
        return json.loads(self.kubectl("get", kind, "-n", ns, "-o", "json", *args))["items"]

    def pids(self):
        """By part: supervisor, etcd, kube-apiserver, node-agent, drover and so on."""
        return json.loads((self.dir / "status.json").read_text())["pids"]

    def pid_of(self, part):
        pids = self.pids()
        assert part in pids, f"{part} is not running"
        return pids[part]

    def log_of(self, part):
        return (self.dir / "logs" / f"{part}.log").read_text()
