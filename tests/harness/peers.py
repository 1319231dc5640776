"""Outside programs that check what we ship. A test is skipped without its program."""

import os
import shutil

import pytest


def peer(name):
    """The program that DROVER_NAME names, or else the one on PATH."""
    variable = f"DROVER_{name.upper().replace('-', '_')}"
    found = os.environ.get(variable) or shutil.which(name)
    if not found:
        pytest.skip(f"{name} is not on PATH, and {variable} is not set")
    return found
