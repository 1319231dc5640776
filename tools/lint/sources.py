"""Finds the files to check and sorts them by language."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SKIPPED_AT_ROOT = {".dev", ".git", "build", "dist"}
SKIPPED_ANYWHERE = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".venv"}
SHELL_SHEBANG = re.compile(rb"#!.*\b(ba)?sh\b")


@dataclass(frozen=True)
class Sources:
    cpp: list[Path]
    python: list[Path]
    shell: list[Path]


def find_sources(root: Path, paths: list[Path]) -> Sources:
    files = sorted({file for path in paths for file in _walk(root, path)})
    return Sources(
        cpp=[file for file in files if file.suffix in (".cpp", ".h", ".hpp")],
        python=[file for file in files if file.suffix == ".py"],
        shell=[file for file in files if _is_shell(file)],
    )


def _walk(root: Path, path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, subfolders, names in path.walk():
        skipped = SKIPPED_ANYWHERE | SKIPPED_AT_ROOT if folder == root else SKIPPED_ANYWHERE
        subfolders[:] = [name for name in subfolders if name not in skipped]
        yield from (folder / name for name in names if (folder / name).is_file())


def _is_shell(path: Path) -> bool:
    if path.suffix:
        return path.suffix == ".sh"
    with path.open("rb") as file:
        return SHELL_SHEBANG.match(file.readline(100)) is not None
