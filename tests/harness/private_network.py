"""Tests in a network namespace of their own, for addresses that EndpointSlices take and for
programs that listen on every interface.

A process with threads cannot enter one unprivileged, so `private_network` has a second pytest run
the file there, once, and reports each test's result as its own.
"""

import fcntl
import functools
import os
import socket
import struct
import subprocess
import sys
import tempfile
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench.network import enter_private_network
from bench.suite import BenchError
from harness.programs import ROOT

# Set aside for documentation.
IPV4, IPV6 = IPv4Network("192.0.2.0/24"), IPv6Network("2001:db8::/64")
_INSIDE = "DROVER_IN_PRIVATE_NETWORK"
_NO_NAMESPACES = 77
_SIOCSIFADDR = 0x8916


def private_network(test):
    """Put it below any marks, on every test of a file. It takes no parametrized test."""
    if _INSIDE in os.environ:
        return test

    def report(request):
        case = _run_inside(request.path).find(f".//testcase[@name='{test.__name__}']")
        if (skipped := case.find("skipped")) is not None:
            pytest.skip(skipped.get("message"))
        troubles = [each.text for each in case if each.tag in ("failure", "error")]
        assert not troubles, "\n".join(troubles)

    return report


def ipv6_address(number):
    """Gives the private network that address."""
    assert _INSIDE in os.environ
    request = struct.pack("16sII", IPV6[number].packed, 128, socket.if_nametoindex("lo"))
    try:
        with socket.socket(socket.AF_INET6) as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFADDR, request)
    except OSError as error:
        pytest.skip(f"there is no IPv6 here: {error.strerror}")
    return str(IPV6[number])


@functools.cache
def _run_inside(file):
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.xml"
        options = [f"--junit-xml={results}", f"--basetemp={folder}/tmp", "-pno:cacheprovider"]
        done = subprocess.run(
            [sys.executable, "-m", __name__, file, *options],
            cwd=ROOT,
            env={**os.environ, _INSIDE: "1", "PYTHONPATH": str(ROOT / "tests")},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode == _NO_NAMESPACES:
            pytest.skip(done.stderr.strip())
        assert results.exists(), done.stdout + done.stderr
        return ElementTree.parse(results)


if __name__ == "__main__":
    try:
        enter_private_network(IPV4)
    except BenchError as error:
        print(error, file=sys.stderr)
        sys.exit(_NO_NAMESPACES)
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *sys.argv[1:]])
