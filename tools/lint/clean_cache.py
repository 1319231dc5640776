"""Remembers which translation units clang-tidy found clean, for every checkout on the machine."""

import hashlib
import json
from pathlib import Path

from tools.lint.units import Unit


class CleanCache:
    def __init__(self, folder: Path, root: Path, tool: str) -> None:
        """`tool` identifies clang-tidy's version and options."""
        self._folder = folder
        self._root = root
        self._tool = tool

    def key(self, unit: Unit) -> str:
        configs = {
            config
            for file in unit.project_files
            for folder in file.parents
            if folder.is_relative_to(self._root) and (config := folder / ".clang-tidy").exists()
        }
        # environment.yml stands for the libraries' headers.
        files = sorted({self._root / "environment.yml", *configs, *unit.project_files})
        contents = [(str(file), hashlib.sha256(file.read_bytes()).hexdigest()) for file in files]
        inputs = json.dumps(
            [self._tool, str(unit.source), unit.flags, contents], ensure_ascii=False
        )
        return hashlib.sha256(inputs.replace(str(self._root), "<root>").encode()).hexdigest()

    def has(self, key: str) -> bool:
        return (self._folder / key).exists()

    def add(self, key: str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / key).touch()
