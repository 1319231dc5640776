"""Tests wait on conditions, never for a time."""

import contextvars
import time

# The usual timeout. A thread that shares its cluster with dozens of others sets a longer one.
patience = contextvars.ContextVar("patience", default=60)


def eventually(condition, timeout=None, what=None):
    """Calls `condition` until it gives a true value without an AssertionError, and returns that."""
    timeout = patience.get() if timeout is None else timeout
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        try:
            last = condition()
            if last:
                return last
        except AssertionError as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or condition}; last saw {last!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
