"""Checks the given files and folders, or the whole checkout."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from tools.lint.coroutines import miscompiled_loops
from tools.lint.layering import layering_violations
from tools.lint.sources import Sources, find_sources
from tools.lint.tidy import tidy_findings
from tools.lint.units import configure_units

ROOT = Path(__file__).resolve().parents[2]

# A step's name, and what it finds. Findings are lazy, so a step runs as they are read.
type Step = tuple[str, Iterable[str]]


def run_tool(command: str, files: list[Path]) -> Iterator[str]:
    if not files:
        return
    arguments = [*command.split(), *(str(file.relative_to(ROOT)) for file in files)]
    result = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        yield result.stdout + result.stderr


def run_tidy(files: list[Path]) -> Iterator[str]:
    if not files:
        return
    try:
        units = configure_units(ROOT)
    except subprocess.CalledProcessError as error:
        yield f"{error}\n{error.stderr or ''}"
        return
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    yield from tidy_findings(ROOT, files, units, cache_home / "drover/clang-tidy")


def check_steps(sources: Sources) -> list[Step]:
    typed = [file for file in sources.python if not file.is_relative_to(ROOT / "tests")]
    return [
        ("layering", layering_violations(ROOT, sources.cpp)),
        ("coroutines", miscompiled_loops(ROOT, sources.cpp)),
        ("clang-format", run_tool("clang-format --dry-run --Werror", sources.cpp)),
        ("ruff check", run_tool("ruff check", sources.python)),
        ("ruff format", run_tool("ruff format --check", sources.python)),
        ("shellcheck", run_tool("shellcheck --external-sources", sources.shell)),
        ("mypy", run_tool("mypy --strict", typed)),
        ("clang-tidy", run_tidy(sources.cpp)),
    ]


def format_steps(sources: Sources) -> list[Step]:
    return [
        ("clang-format", run_tool("clang-format -i", sources.cpp)),
        ("import order", run_tool("ruff check --select I --fix", sources.python)),
        ("ruff format", run_tool("ruff format", sources.python)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--format", action="store_true", help="format in place; check nothing")
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], metavar="FILE|FOLDER")
    args = parser.parse_args()
    paths = [path.resolve() for path in args.paths]
    for path in paths:
        if not (path.exists() and path.is_relative_to(ROOT)):
            parser.error(f"{path} is not a file or folder of this checkout")

    sources = find_sources(ROOT, paths)
    failed: dict[str, None] = {}
    for name, findings in format_steps(sources) if args.format else check_steps(sources):
        print(f"==> {name}", file=sys.stderr)
        for finding in findings:
            print(finding.rstrip(), flush=True)
            failed[name] = None
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
