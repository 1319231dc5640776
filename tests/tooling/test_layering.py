"""The rule that a folder under src/ includes only from rows below its own."""

import pytest

from tools.lint.layering import layering_violations


def violations(root, file, text):
    headers = ["src/base/a.h", "src/net/a.h", "src/gateway/a.h", "src/picker/a.h", "tests/a.h"]
    for name in (*headers, file):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / file).write_text(f"// First line\n{text}\n")
    return list(layering_violations(root, [root / file]))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("src/net/b.cpp", '#include "net/a.h"'),
        ("src/net/b.cpp", '#include "base/a.h"'),
        ("src/gateway/deep/b.h", '#include "base/a.h"'),
        ("src/base/b.cpp", "#include <net/if.h>"),
        ("src/base/b.cpp", '// #include "net/a.h"'),
        ("tests/b.cpp", '#include "gateway/a.h"'),
    ],
)
def test_allows(tmp_path, file, text):
    assert violations(tmp_path, file, text) == []


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("src/base/b.cpp", '#include "net/a.h"'),
        ("src/base/b.h", "#  include <net/a.h>"),
        ("src/base/b.cpp", '#include "../net/a.h"'),
        ("src/gateway/b.cpp", '#include "picker/a.h"'),
        ("src/cli/b.cpp", '#include "tests/a.h"'),
    ],
)
def test_refuses(tmp_path, file, text):
    [violation] = violations(tmp_path, file, text)
    assert violation.startswith(f"{file}:2: ")


def test_a_new_folder_needs_a_row(tmp_path):
    [violation] = violations(tmp_path, "src/utils/b.cpp", "")
    assert "has no row" in violation
