"""Starts programs, and reads what they cost."""

import contextlib
import ctypes
import http.client
import os
import platform
import resource
import select
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Self

import psutil

from bench.suite import BenchError

ROOT = Path(__file__).resolve().parents[1]
BUILD_DIR = Path(os.environ.get("DROVER_BUILD_DIR", ROOT / "build/release"))
SHARED_DIR = Path(os.environ.get("DROVER_SHARED_DIR", ROOT.parent / "shared"))
PATIENCE = 120  # Seconds to wait for a program, beyond the time that its work should take.

_libc = ctypes.CDLL(None)
_PR_SET_PDEATHSIG = 1


def raise_open_file_limit() -> int:
    """Programs started later inherit it."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return hard


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def free_port() -> int:
    return free_ports(1)[0]


def ask(address: str, path: str, body: bytes | None = None) -> bytes | None:
    """The response's body if its status is 200. With a `body`, the request is a POST of JSON."""
    try:
        with contextlib.closing(http.client.HTTPConnection(address, timeout=5)) as connection:
            method = "GET" if body is None else "POST"
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.read() if response.status == 200 else None
    except (OSError, http.client.HTTPException):
        return None


def split_cores(pin: bool) -> tuple[set[int], set[int]]:
    """A core for the program that is measured, and the rest; or all for both."""
    cores = os.sched_getaffinity(0)
    return ({max(cores)}, cores - {max(cores)}) if pin and len(cores) > 1 else (cores, cores)


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {next(models, platform.machine())}, Linux {platform.release()}"


def _prepare_child(cores: set[int]) -> None:
    os.sched_setaffinity(0, cores)
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Program:
    """A child process on the given cores. Leaving the `with` block kills it and its children."""

    def __init__(
        self, argv: Sequence[object], cores: set[int], environment: Mapping[str, str] | None = None
    ) -> None:
        self.name = Path(str(argv[0])).name
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                [str(word) for word in argv],
                env={**os.environ, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,
                preexec_fn=partial(_prepare_child, cores),
            )
        except OSError as error:
            self._errors.close()
            raise BenchError(f"cannot start {argv[0]}: {error.strerror}") from error
        assert self._process.stdout
        self._output = self._process.stdout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._output.close()
        self._errors.close()

    def kill(self) -> None:
        if self._process.returncode is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait(PATIENCE)

    def read_line(self, seconds: float = 0) -> bytes:
        ready = select.poll()  # Unlike `select`, it takes descriptors above 1,023.
        ready.register(self._output, select.POLLIN)
        if not ready.poll((seconds + PATIENCE) * 1000):
            raise self._failure(f"printed nothing for {seconds + PATIENCE:.0f} s")
        if line := self._output.readline():
            return line
        raise self._failure("failed")

    def read_to_end(self, seconds: float = 0) -> bytes:
        """Expects a clean exit."""
        try:
            output, _ = self._process.communicate(timeout=seconds + PATIENCE)
        except subprocess.TimeoutExpired as error:
            raise self._failure(f"did not end within {error.timeout:.0f} s") from error
        if self._process.returncode != 0:
            raise self._failure("failed")
        return output

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            self._expect_running()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready within {PATIENCE} s")
            time.sleep(0.02)

    def stop(self) -> None:
        """Sends SIGTERM, and expects a clean exit."""
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(PATIENCE)
        if self._process.returncode != 0:
            raise self._failure("did not stop cleanly")

    def cpu_seconds(self) -> float:
        """User and system time as the scheduler counts it, in nanoseconds, over all threads."""
        total = 0
        for process in self._tree():
            clock = ctypes.c_int()
            if _libc.clock_getcpuclockid(process.pid, ctypes.byref(clock)) != 0:
                raise self._failure("lost a process")
            total += time.clock_gettime_ns(clock.value)
        return total / 1e9

    def resident_bytes(self) -> int:
        return sum(process.memory_info().rss for process in self._tree())

    def open_files(self) -> int:
        return sum(process.num_fds() for process in self._tree())

    def peak_resident_bytes(self) -> int:
        """The kernel's high-water marks, so that no peak falls between two samples."""
        pages = (Path(f"/proc/{process.pid}/status").read_text() for process in self._tree())
        return sum(int(page.partition("VmHWM:")[2].split()[0]) * 1024 for page in pages)

    def _tree(self) -> list[psutil.Process]:
        self._expect_running()
        root = psutil.Process(self._process.pid)
        return [root, *root.children(recursive=True)]

    def _expect_running(self) -> None:
        if self._process.poll() is not None:
            raise self._failure(f"exited with status {self._process.returncode}")

    def _failure(self, what: str) -> BenchError:
        size = os.fstat(self._errors.fileno()).st_size
        tail = os.pread(self._errors.fileno(), 2000, max(0, size - 2000))
        return BenchError(f"{self.name} {what}\n{tail.decode(errors='replace')}".strip())
