"""The proxies, each set up to be as cheap as we know how to make it."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench.processes import BUILD_DIR, free_port


@dataclass(frozen=True)
class Site:
    """Where a proxy runs, and for how many clients."""

    port: int
    backends: list[str]
    connections: int
    folder: Path


@dataclass(frozen=True)
class Peer:
    name: str
    program: str
    arguments: Callable[[Site], list[object]]
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def setting(self) -> str:
        return "DROVER_BENCH_" + self.program.upper().replace("-", "_")

    def find(self) -> str | None:
        if named := os.environ.get(self.setting):
            return named
        if self.program == "drover":
            return str(BUILD_DIR / "drover")
        return shutil.which(self.program) or shutil.which(self.program, path="/usr/sbin")


def _drover(site: Site) -> list[object]:
    return [
        *("route", "--endpoints", ",".join(site.backends), "--threads", 1),
        *("--listen", f"127.0.0.1:{site.port}", "--metrics-listen", "127.0.0.1:0"),
    ]


def _nginx(site: Site, request_buffering: str) -> list[object]:
    servers = " ".join(f"server {backend};" for backend in site.backends)
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    config = site.folder / "nginx.conf"
    # nginx starts to close idle connections when under a sixteenth of its slots are free.
    config.write_text(f"""
        daemon off;
        master_process off;
        pid nginx.pid;
        error_log stderr error;
        events {{ worker_connections {site.connections * 9 // 4 + 512}; }}
        http {{
            access_log off;
            {" ".join(f"{kind}_temp_path {kind};" for kind in temporary)}
            keepalive_requests 1000000000;
            client_header_buffer_size 8k;  # A small request takes one read.
            client_body_buffer_size 1m;  # No body goes to disk.
            upstream backends {{
                {servers}
                keepalive 256;
                keepalive_requests 1000000000;
                keepalive_timeout 4s;
            }}
            server {{
                listen 127.0.0.1:{site.port} backlog=4096;
                location / {{
                    proxy_pass http://backends;
                    proxy_http_version 1.1;
                    proxy_set_header Connection "";
                    proxy_buffering off;
                    proxy_request_buffering {request_buffering};
                    proxy_read_timeout 1h;
                }}
            }}
        }}
    """)
    return ["-p", site.folder, "-c", config, "-e", "stderr"]


def _haproxy(site: Site) -> list[object]:
    lines = [
        "global",
        "nbthread 1",
        f"maxconn {site.connections + 16}",
        "tune.bufsize 262144",  # A large request takes few reads.
        "defaults",
        "mode http",
        "option http-no-delay",
        "timeout connect 10s",
        "timeout client 1h",
        "timeout server 1h",
        "listen proxy",
        f"bind 127.0.0.1:{site.port}",
        "balance roundrobin",
        "http-reuse always",
        *(f"server s{index} {backend}" for index, backend in enumerate(site.backends)),
    ]
    config = site.folder / "haproxy.cfg"
    config.write_text("\n".join(lines) + "\n")
    return ["-db", "-f", config]


def _vllm_router(site: Site) -> list[object]:
    return [
        *("--host", "127.0.0.1", "--port", site.port),
        *("--prometheus-host", "127.0.0.1", "--prometheus-port", free_port()),
        *("--policy", "cache_aware", "--log-level", "error"),
        *("--worker-urls", *(f"http://{backend}" for backend in site.backends)),
    ]


# Otherwise glibc returns each large body's buffer to the kernel, and nginx faults it in again.
_KEEP_HEAP = {"MALLOC_TRIM_THRESHOLD_": "67108864", "MALLOC_MMAP_THRESHOLD_": "4194304"}

PEERS = {
    peer.name: peer
    for peer in [
        Peer("drover", "drover", _drover),
        Peer("nginx", "nginx", partial(_nginx, request_buffering="on"), _KEEP_HEAP),
        Peer("nginx-unbuffered", "nginx", partial(_nginx, request_buffering="off"), _KEEP_HEAP),
        Peer("haproxy", "haproxy", _haproxy, _KEEP_HEAP),
        Peer("vllm-router", "vllm-router", _vllm_router, {"TOKIO_WORKER_THREADS": "1"}),
    ]
}
