"""Turns CMake's GCC commands into translation units that clang understands."""

import fcntl
import json
import shlex
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tools.lint.includes import reachable_files

# Only flags that change what the code means are kept, which leaves out all that GCC alone knows.
PATH_FLAGS = ("-isystem", "-iquote", "-include", "-I")
PLAIN_FLAGS = ("-D", "-U", "-std=", "-march=", "-pthread")


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: tuple[str, ...]
    project_files: frozenset[Path]


def configure_units(root: Path) -> list[Unit]:
    """Configures afresh each time, because targets find their files by pattern."""
    (root / "build").mkdir(exist_ok=True)
    with (root / "build/lint.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = ["cmake", "-S", str(root), "--preset", "lint", "--fresh"]
        subprocess.run(command, check=True, capture_output=True, text=True)
        return read_units(root, root / "build/lint/compile_commands.json")


def read_units(root: Path, database: Path) -> list[Unit]:
    """Leaves out the sources that only a build would write."""
    entries = json.loads(database.read_text())
    return [_unit(root, each) for each in entries if Path(each["directory"], each["file"]).exists()]


def _unit(root: Path, entry: dict[str, str]) -> Unit:
    directory = Path(entry["directory"])
    source = (directory / entry["file"]).resolve()
    words = iter(shlex.split(entry["command"]))
    flags = list(_toolchain_flags(next(words)))
    start = [source]
    search_path: list[Path] = []
    for word in words:
        if word.startswith(PLAIN_FLAGS):
            flags.append(word)
        elif flag := next(filter(word.startswith, PATH_FLAGS), None):
            path = directory / (word.removeprefix(flag) or next(words))
            flags += [flag, str(path)]
            if path.is_relative_to(root) and not path.is_relative_to(root / ".dev"):
                (start if flag == "-include" else search_path).append(path)
    return Unit(source, tuple(flags), frozenset(reachable_files(start, search_path)))


@cache
def _toolchain_flags(compiler: str) -> tuple[str, ...]:
    """Points clang at this GCC's libstdc++ and sysroot rather than the system's."""

    def ask(option: str) -> str:
        return subprocess.check_output([compiler, option], text=True).strip()

    return (
        f"--target={ask('-dumpmachine')}",
        f"--sysroot={ask('-print-sysroot')}",
        f"--gcc-install-dir={Path(ask('-print-libgcc-file-name')).parent}",
    )
