"""./dev's set-up, in a copy of the script with stand-ins for the package managers."""

import hashlib
import os
import shutil
import signal
import subprocess
import threading
from dataclasses import dataclass
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_TOOLS = "bash cat chmod dirname env flock mkdir mv readlink rm sha256sum sleep touch uname"
MANAGER = """#!/bin/bash
echo "${0##*/} $*" >>"$HOME/calls"
eval "${DURING_INSTALL:-}"
"""


def write_program(path, text):
    path.unlink(missing_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@dataclass
class Machine:
    """A home folder, a PATH with no package manager on it, and a checkout."""

    home: Path
    checkout: Path

    def install(self, name, text=MANAGER):
        write_program(self.home / "bin" / name, text)

    def start(self, *args, **variables):
        return subprocess.Popen(
            [self.checkout / "dev", *args],
            cwd=self.home,
            env={"HOME": str(self.home), "PATH": str(self.home / "bin"), **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def dev(self, *args, **variables):
        process = self.start(*args, **variables)
        stdout, stderr = process.communicate(timeout=30)
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def set_up(self, **variables):
        return self.dev("exec", "env", **variables)

    def calls(self):
        log = self.home / "calls"
        return log.read_text().splitlines() if log.exists() else []


@pytest.fixture
def machine(tmp_path):
    checkout = tmp_path / "checkout"
    (checkout / "tools").mkdir(parents=True)
    for name in ("dev", "tools/environment.sh", "environment.yml", "CMakePresets.json"):
        shutil.copy(ROOT / name, checkout / name)
    (tmp_path / "bin").mkdir()
    for tool in (*SYSTEM_TOOLS.split(), "nproc"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    return Machine(tmp_path, checkout)


@pytest.fixture(params=["curl", "wget"])
def release_url(request, machine):
    """Serves a micromamba release from the folder ~/release."""
    if not (downloader := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not installed")
    (machine.home / "bin" / request.param).symlink_to(downloader)
    folder = machine.home / "release"
    folder.mkdir()
    (folder / "micromamba-linux-64").write_text(MANAGER)
    (folder / "micromamba-linux-64.sha256").write_text(hashlib.sha256(MANAGER.encode()).hexdigest())
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "verb"), [("micromamba", "install"), ("mamba", "env update"), ("conda", "env update")]
)
def test_installs_once_with_the_manager_at_hand(machine, name, verb):
    machine.install(name)
    assert machine.set_up().returncode == 0
    assert machine.set_up().returncode == 0
    root = machine.checkout
    assert machine.calls() == [
        f"{name} {verb} --prefix {root}/.dev/env --file {root}/environment.yml"
    ]


def test_updates_in_place_when_the_list_changes(machine):
    machine.install("micromamba")
    machine.set_up()
    installed = machine.checkout / ".dev/env/installed-file"
    installed.touch()
    with (machine.checkout / "environment.yml").open("a") as file:
        file.write("  - zlib\n")
    assert machine.set_up().returncode == 0
    assert len(machine.calls()) == 2
    assert installed.exists()


@pytest.mark.parametrize("mishap", ["exit 1", "kill -KILL 0"])
def test_resumes_an_unfinished_install(machine, mishap):
    machine.install("micromamba")
    unfinished = machine.set_up(DURING_INSTALL=mishap)
    assert unfinished.returncode != 0
    assert unfinished.stdout == ""
    assert machine.set_up().returncode == 0
    assert len(machine.calls()) == 2


def test_commands_that_start_together_install_once(machine):
    machine.install("micromamba")
    processes = [machine.start("exec", "env", DURING_INSTALL="sleep 0.3") for _ in range(3)]
    for process in processes:
        process.communicate(timeout=30)
        assert process.returncode == 0
    assert len(machine.calls()) == 1


def test_downloads_micromamba_when_there_is_no_manager(machine, release_url):
    assert machine.set_up(DROVER_MICROMAMBA_URL=release_url).returncode == 0
    assert machine.calls()[0].startswith("micromamba install")


def test_never_runs_a_download_with_a_bad_checksum(machine, release_url):
    (machine.home / "release/micromamba-linux-64").write_text(MANAGER + "# damaged\n")
    for _ in range(2):
        result = machine.set_up(DROVER_MICROMAMBA_URL=release_url)
        assert result.returncode == 1
        assert "does not match its published checksum" in result.stderr
    assert machine.calls() == []


def test_names_a_download_that_fails(machine, release_url):
    result = machine.set_up(DROVER_MICROMAMBA_URL=f"{release_url}/missing")
    assert result.returncode == 1
    assert f"cannot download {release_url}/missing" in result.stderr


def test_keeps_the_callers_flags_out(machine):
    machine.install("micromamba")
    names = ["CFLAGS", "CXXFLAGS", "LDFLAGS", "PYTHONPATH", "PYTHONHOME", "CONDA_PREFIX"]
    seen = machine.set_up(**dict.fromkeys(names, "/leaked")).stdout
    assert "/leaked" not in seen
    assert f"CONDA_PREFIX={machine.checkout}/.dev/env\n" in seen


def test_refuses_other_platforms(machine):
    machine.install("uname", "#!/bin/bash\necho Darwin arm64\n")
    result = machine.set_up()
    assert result.returncode == 1
    assert "only on Linux x86-64, and this is Darwin arm64" in result.stderr


def test_refuses_a_path_with_spaces(machine):
    machine.checkout = machine.checkout.rename(machine.home / "my checkout")
    result = machine.set_up()
    assert result.returncode == 1
    assert "path with spaces" in result.stderr


CMAKE = """#!/bin/bash
echo "cmake $1" >>"$HOME/calls"
if [[ $1 == -S ]]; then
  mkdir -p "$2/build/release" && touch "$2/build/release/build.ninja"
  eval "${DURING_CONFIGURE:-}"
else
  eval "${DURING_BUILD:-}"
fi
"""


def test_configures_again_only_after_an_unfinished_configure(machine):
    machine.install("micromamba")
    machine.install("cmake", CMAKE)
    assert machine.dev("build", DURING_CONFIGURE="exit 1").returncode == 1
    assert machine.dev("build").returncode == 0
    assert machine.dev("build", DURING_BUILD="exit 3").returncode == 3
    assert machine.calls()[1:] == ["cmake -S", "cmake -S", "cmake --build", "cmake --build"]


def test_a_child_that_outlives_a_build_does_not_hold_the_lock(machine):
    machine.install("micromamba")
    machine.install("cmake", CMAKE)
    first = machine.start("build", DURING_BUILD="sleep 60 >/dev/null 2>&1 &")
    try:
        first.communicate(timeout=30)
        assert "Waiting" not in machine.dev("build").stderr
    finally:
        os.killpg(first.pid, signal.SIGKILL)
