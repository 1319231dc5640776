"""The installed binary needs nothing of the environment that built it."""

import re
import subprocess
from pathlib import Path

import pytest
from harness.cluster import run
from harness.gateway import chat, route
from harness.programs import BUILD_DIR, ROOT, SANITIZED
from harness.sim import Sim

pytestmark = pytest.mark.skipif(SANITIZED, reason="only releases are installed")

GLIBC = re.compile(r"(ld-linux.*|lib(c|dl|m|pthread|resolv|rt|util|nss_\w+))[.-]")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    first = tmp_path_factory.mktemp("install") / "first"
    run("cmake", "--install", BUILD_DIR, "--prefix", first, "--strip")
    return first.rename(first.with_name("moved"))


def test_it_loads_only_its_own_libraries_and_glibc(installed, tmp_path):
    # An image may have libraries of the same names on its search path.
    for library in (installed / "lib").iterdir():
        (tmp_path / library.name).write_text("not ours")
    environment = {"LD_LIBRARY_PATH": str(tmp_path)}
    with (
        Sim() as sim,
        route(sim.endpoints, program=installed / "bin/drover", env=environment) as gateway,
    ):
        assert gateway.request(chat()).status == 200
        mapped = re.findall(
            r" (/\S+\.so\S*)$", Path(f"/proc/{gateway.process.pid}/maps").read_text(), re.MULTILINE
        )
    foreign = {path for path in map(Path, mapped) if path.parent != installed / "lib"}
    assert len(foreign) < len(set(mapped))
    assert [
        path for path in foreign if not GLIBC.match(path.name) or path.is_relative_to(ROOT)
    ] == []


def test_it_runs_with_the_build_environment_hidden(installed, tmp_path):
    hide = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    script = 'mount -t tmpfs none "$1"; test ! -e "$1/dev"; exec env -i "$2" crds'
    if subprocess.run([*hide, "mount -t tmpfs none /mnt"], capture_output=True).returncode != 0:
        pytest.skip("this machine allows no mount namespace")
    assert "InferencePool" in run(*hide, script, "-", ROOT, installed / "bin/drover", cwd=tmp_path)


def test_it_needs_no_glibc_after_2_28(installed):
    files = [installed / "bin/drover", *(installed / "lib").iterdir()]
    needs = run("x86_64-conda-linux-gnu-readelf", "--version-info", *files)
    assert max(int(minor) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", needs)) <= 28
