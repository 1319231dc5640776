"""Where the built programs are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ.get("DROVER_BUILD_DIR", ROOT / "build" / "release"))
DROVER = str(BUILD_DIR / "drover")
DROVER_SIM = str(BUILD_DIR / "drover-sim")

# Sanitizers bring their own libraries and allocator, which change sizes and linking.
SANITIZED = BUILD_DIR.name != "release"
