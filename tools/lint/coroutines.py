"""Refuses what GCC 15 compiles wrongly without a warning.

In a loop's condition, it runs a `co_await` that `&&`, `||` or `?:` should have skipped.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_COMMENT_OR_TEXT = re.compile(r"""//.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
_LOOP = re.compile(r"\b(?:while|for) \(")
_CONDITIONAL_AWAIT = re.compile(r"(?:&&|\|\||\?)[^;]*\bco_await\b")


def miscompiled_loops(root: Path, files: Iterable[Path]) -> Iterator[str]:
    for file in files:
        code = _COMMENT_OR_TEXT.sub("", file.read_text())
        for loop in _LOOP.finditer(code):
            if _CONDITIONAL_AWAIT.search(_parenthesized(code, loop.end())):
                line = code.count("\n", 0, loop.start()) + 1
                yield (
                    f"{file.relative_to(root)}:{line}: GCC always runs this co_await; "
                    "move the condition into an `if` that breaks"
                )


def _parenthesized(code: str, start: int) -> str:
    depth = 1
    for end in range(start, len(code)):
        depth += {"(": 1, ")": -1}.get(code[end], 0)
        if depth == 0:
            return code[start:end]
    return code[start:]
