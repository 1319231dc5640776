"""`drover status` and `drover explain`, and a terminal for commands that want one."""

import contextlib
import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import termios

from harness.programs import DROVER
from harness.waiting import eventually


def drover(*args, **options):
    command = [DROVER, *map(str, args)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=False, **options
    )


def flags_for(team):
    """Other tests' Drovers may have left Leases in other namespaces."""
    home = team.router.home if team.router else team.name
    return ("--kubeconfig", team.cluster.kubeconfig, "-n", team.name, "--drover-namespace", home)


def status(team):
    done = drover("status", *flags_for(team), "-o", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def await_explanation(team, name, reason):
    """The reason None is that of one that simply serves."""

    def look():
        done = drover("explain", name, *flags_for(team), "-o", "json")
        assert done.stdout, done.stderr
        told = json.loads(done.stdout)
        assert told.get("reason") == reason, told
        assert done.returncode == (0 if told["ok"] else 1)
        return told

    return eventually(look, what=f"{name} to be explained by {reason}")


def chain_of(told):
    return [link["kind"] for link in told["chain"]]


def add_adapter(team, name, base):
    spec = {"baseModel": base, "artifactURL": "/nowhere"}
    team.of("modeladapters").create(
        {
            "apiVersion": "model.aibrix.ai/v1alpha1",
            "kind": "ModelAdapter",
            "metadata": {"name": name},
            "spec": spec,
        }
    )
    team.defer(team.of("modeladapters").delete)


class Terminal(contextlib.AbstractContextManager):
    """A program on a pseudo-terminal of its own."""

    def __init__(self, *command, rows=24, columns=100, **options):
        self._fd, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=theirs, stdout=theirs, stderr=theirs, **options
        )
        os.close(theirs)
        self._shown = b""

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)

    def type(self, keys):
        os.write(self._fd, keys.encode())

    def read(self):
        """All that it has shown so far."""
        with contextlib.suppress(OSError):  # It has ended.
            while select.select([self._fd], [], [], 0)[0]:
                self._shown += os.read(self._fd, 65536)
        return self._shown.decode(errors="replace")

    def await_text(self, text):
        def look():
            assert text in self.read(), self.read()[-2000:]
            return self.read()

        return eventually(look, what=repr(text))
