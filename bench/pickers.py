"""The two endpoint pickers, each in its default configuration, alone or behind Envoy."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.envoy import Envoy, find_envoy, run_envoy
from bench.envoy_config import EnvoyConfig
from bench.network import enter_private_network
from bench.processes import BUILD_DIR, Program, ask, free_ports

OURS, THEIRS = "drover", "llm-d"
SETTING = "DROVER_BENCH_LLMD_EPP"

_LLMD_DEFAULT_WEIGHTS = {
    "queue-scorer": 2,
    "kv-cache-utilization-scorer": 2,
    "prefix-cache-scorer": 3,
}
_PROBE = b'{"model":"sim","prompt":"ready?","max_tokens":1}'


def prepare(names: Sequence[str]) -> dict[str, str]:
    """Call once, before anything is started. Gives the reason for each name that is skipped."""
    find_envoy()  # While the network can still be reached.
    if THEIRS not in names:
        return {}
    if not os.environ.get(SETTING):
        return {THEIRS: f"{SETTING} is unset"}
    enter_private_network()
    return {}


def _llmd_command(endpoints: Sequence[str], folder: Path) -> list[object]:
    """Without Kubernetes it needs a configuration file, so this one spells out its defaults."""
    listing, config = folder / "endpoints.json", folder / "config.json"
    entries = [
        {"name": f"engine-{index}", "address": host, "port": port}
        for index, (host, port) in enumerate(endpoint.split(":") for endpoint in endpoints)
    ]
    listing.write_text(json.dumps({"endpoints": entries}))
    scorers = [{"pluginRef": name, "weight": w} for name, w in _LLMD_DEFAULT_WEIGHTS.items()]
    document = {
        "apiVersion": "llm-d.ai/v1alpha1",
        "kind": "EndpointPickerConfig",
        "plugins": [
            {"type": "file-discovery", "parameters": {"path": str(listing)}},
            *({"type": name} for name in _LLMD_DEFAULT_WEIGHTS),
        ],
        "schedulingProfiles": [{"name": "default", "plugins": scorers}],
        "dataLayer": {"discovery": {"pluginRef": "file-discovery"}},
    }
    config.write_text(json.dumps(document))
    return [os.environ[SETTING], "--pool-name", "bench", "--tracing=false", "--config-file", config]


@contextlib.contextmanager
def run_picker(
    name: str, endpoints: Sequence[str], cores: set[int], llmd_flags: Sequence[str] = ()
) -> Iterator[tuple[Program, str]]:
    """The program, and where it will serve ext_proc without TLS. It has a thread for each core."""
    port, health_port, metrics_port = free_ports(3)
    with tempfile.TemporaryDirectory(prefix="drover-bench-") as folder:
        if name == THEIRS:
            argv = [*_llmd_command(endpoints, Path(folder)), *llmd_flags]
        else:
            argv = [BUILD_DIR / "drover", "epp", "--endpoints", ",".join(endpoints)]
            argv += ["--threads", len(cores)]
        argv += ["--secure-serving=false", "--grpc-port", port]
        argv += ["--grpc-health-port", health_port, "--metrics-port", metrics_port]
        with Program(argv, cores) as program:
            yield program, f"127.0.0.1:{port}"


@contextlib.contextmanager
def run_behind_envoy(
    names: Sequence[str],
    endpoints: Sequence[str],
    picker_cores: set[int],
    envoy_cores: set[int],
    llmd_flags: Sequence[str] = (),
) -> Iterator[tuple[list[Program], Envoy]]:
    """Enters once a request has been answered through each picker."""
    with contextlib.ExitStack() as stack:
        pickers = [
            stack.enter_context(run_picker(name, endpoints, picker_cores, llmd_flags))
            for name in names
        ]
        config = EnvoyConfig([address for _, address in pickers])
        envoy = stack.enter_context(run_envoy(config, envoy_cores))
        for (program, _), address in zip(pickers, envoy.addresses, strict=True):
            _wait_for_an_answer(program, address)
        yield [program for program, _ in pickers], envoy


def _wait_for_an_answer(picker: Program, address: str) -> None:
    picker.wait_until(lambda: ask(address, "/v1/completions", _PROBE) is not None)
