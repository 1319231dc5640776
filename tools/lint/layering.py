"""Checks that a folder under src/ includes only from rows below its own."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tools.lint.includes import read_includes

ROWS = [
    ["cli"],
    ["gateway", "picker", "console", "local", "serve", "eval"],
    ["agents", "replay", "overview", "uninstall"],
    ["pools", "models", "capacity", "adapters", "actuation", "evaluation"],
    ["discovery"],
    ["routing", "workload", "artifacts"],
    ["engine"],
    ["api"],
    ["kube"],
    ["net"],
    ["base"],
]
ROW_OF = {folder: row for row, folders in enumerate(ROWS) for folder in folders}


def layering_violations(root: Path, files: Iterable[Path]) -> Iterator[str]:
    for file in files:
        if not file.is_relative_to(root / "src"):
            continue
        shown = file.relative_to(root)
        own = shown.parts[1]
        if own not in ROW_OF:
            yield f"{shown}: its folder has no row in tools/lint/layering.py"
            continue
        for line, name in read_includes(file):
            target = _resolve(root, file, name)
            if target and not _may_include(own, target):
                yield f"{shown}:{line}: {own}/ may include only from rows below its own: {target}"


def _resolve(root: Path, file: Path, name: str) -> Path | None:
    """The included file's path in the checkout, or None for a library's header."""
    for folder in (file.parent, root / "src", root):
        target = (folder / name).resolve()
        if target.is_file() and target.is_relative_to(root):
            return target.relative_to(root)
    return None


def _may_include(own: str, target: Path) -> bool:
    if target.parts[0] != "src":
        return False
    other = target.parts[1]
    return other == own or ROW_OF.get(other, -1) > ROW_OF[own]
