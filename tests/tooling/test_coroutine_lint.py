"""The rule against loop conditions that GCC compiles wrongly."""

import pytest

from tools.lint.coroutines import miscompiled_loops


@pytest.mark.parametrize(
    ("code", "refused"),
    [
        ("while (!ready() &&\n co_await hold()) {}", True),
        ("do {} while (done || !(co_await more(')')));", True),
        ("for (int i = 0; i < 3 && co_await again(); ++i) {}", True),
        ("while (co_await more() && wanted) {}", False),
        ("while (a && b) co_await changed.wait();", False),
        ("if (a && co_await b()) break;", False),
        ("// while (a && co_await b())", False),
    ],
)
def test_loops(tmp_path, code, refused):
    (tmp_path / "a.cpp").write_text(f"// First line\n{code}\n")
    findings = [text[:7] for text in miscompiled_loops(tmp_path, [tmp_path / "a.cpp"])]
    assert findings == (["a.cpp:2"] if refused else [])
