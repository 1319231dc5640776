"""A real Envoy in front of a picker. Only tests marked `interop` may use it: it is downloaded."""

import contextlib
import os

from bench.envoy import run_envoy
from bench.envoy_config import EnvoyConfig
from harness.gateway import Client


@contextlib.contextmanager
def envoy_before(picker_address, **options):
    """A client of the Envoy. The options are those of EnvoyConfig."""
    with run_envoy(EnvoyConfig([picker_address], **options), os.sched_getaffinity(0)) as envoy:
        yield Client(f"http://{envoy.addresses[0]}")
