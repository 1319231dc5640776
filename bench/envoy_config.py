"""Envoy's configuration for consulting an endpoint picker, for benchmarks and tests alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

type Json = dict[str, Any]

DESTINATION = "x-gateway-destination-endpoint"
SERVED_BY = "x-envoy-served-by"  # A response header of ours, with the address that Envoy used.

_LOAD_BALANCER = "envoy.lb"
_SUBSET_HINT = "envoy.lb.subset_hint"
_BUFFERED_BODY_BYTES = 64 << 20

# Every open request holds a stream to the picker, and Envoy's default allows 1,024.
_LIMITS = ("max_connections", "max_pending_requests", "max_requests", "max_retries")
_CIRCUIT_BREAKERS = {"thresholds": [dict.fromkeys(_LIMITS, 1_000_000)]}


@dataclass(frozen=True)
class EnvoyConfig:
    """One loopback listener for each picker.

    Without a `pool`, Envoy connects to whatever the destination header names. With one, it reads
    the picker's list from metadata, retries once along it, reports which endpoint served, and goes
    round the pool when it has no list, which is what failing open needs.
    """

    pickers: Sequence[str]
    buffered: bool = False  # Otherwise bodies stream in full duplex.
    tls: bool = False  # To the picker, whose certificate is not checked.
    fail_open: bool = False
    pool: Sequence[str] = ()
    subset: Sequence[str] | None = None  # A hint that goes with every request.

    def bootstrap(self) -> Json:
        pickers = {f"picker-{index}": address for index, address in enumerate(self.pickers)}
        clusters = [self._picker_cluster(name, address) for name, address in pickers.items()]
        return {
            "admin": {"address": _address("127.0.0.1:0")},
            "static_resources": {
                "listeners": [self._listener(name) for name in pickers],
                "clusters": [*clusters, self._engine_cluster()],
            },
        }

    def _listener(self, picker: str) -> Json:
        action: Json = {"cluster": "engines", "timeout": "0s"}
        if self.pool:
            action["retry_policy"] = {"retry_on": "gateway-error", "num_retries": 1}
        route = {
            "match": {"prefix": "/"},
            "route": action,
            "response_headers_to_add": [
                {"header": {"key": SERVED_BY, "value": "%UPSTREAM_REMOTE_ADDRESS%"}}
            ],
        }
        manager = _extension(
            "filters.network.http_connection_manager.v3.HttpConnectionManager",
            stat_prefix=picker,
            http_protocol_options={"enable_trailers": True},
            route_config={"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [route]}]},
            http_filters=[
                *self._subset_filters(),
                self._ext_proc_filter(picker),
                _extension("filters.http.router.v3.Router"),
            ],
        )
        listener = {
            "name": picker,
            "address": _address("127.0.0.1:0"),
            "filter_chains": [{"filters": [manager]}],
        }
        if self.buffered:
            return listener | {"per_connection_buffer_limit_bytes": _BUFFERED_BODY_BYTES}
        return listener

    def _subset_filters(self) -> list[Json]:
        if self.subset is None:
            return []
        hint = {"metadata_namespace": _SUBSET_HINT, "value": {f"{DESTINATION}-subset": self.subset}}
        return [_extension("filters.http.set_metadata.v3.Config", metadata=[hint])]

    def _ext_proc_filter(self, picker: str) -> Json:
        return _extension(
            "filters.http.ext_proc.v3.ExternalProcessor",
            grpc_service={"envoy_grpc": {"cluster_name": picker}},
            failure_mode_allow=self.fail_open,
            message_timeout="600s",  # A request may wait in the picker's queue.
            processing_mode={
                "request_header_mode": "SEND",
                "request_body_mode": "BUFFERED" if self.buffered else "FULL_DUPLEX_STREAMED",
                "request_trailer_mode": "SEND",
                "response_header_mode": "SEND",
                # A buffered response would reach the client only once it had ended.
                "response_body_mode": "STREAMED" if self.buffered else "FULL_DUPLEX_STREAMED",
                "response_trailer_mode": "SEND",
            },
            metadata_options={
                "forwarding_namespaces": {"untyped": [_LOAD_BALANCER, _SUBSET_HINT]},
                "receiving_namespaces": {"untyped": [_LOAD_BALANCER]},
            },
        )

    def _picker_cluster(self, name: str, address: str) -> Json:
        cluster = _cluster(name, {"http2_protocol_options": {}}) | _members(name, [address])
        if self.tls:
            cluster["transport_socket"] = _extension(
                "transport_sockets.tls.v3.UpstreamTlsContext",
                common_tls_context={"alpn_protocols": ["h2"]},
            )
        return cluster

    def _engine_cluster(self) -> Json:
        # Engines close idle connections after 5 s, and a request that crosses that close is lost.
        cluster = _cluster(
            "engines",
            {"http_protocol_options": {"enable_trailers": True}},
            common_http_protocol_options={"idle_timeout": "4s"},
        )
        if not self.pool:
            return cluster | {
                "type": "ORIGINAL_DST",
                "lb_policy": "CLUSTER_PROVIDED",
                "original_dst_lb_config": {
                    "use_http_header": True,
                    "http_header_name": DESTINATION,
                },
            }
        policy = _policy(
            "override_host.v3.OverrideHost",
            override_host_sources=[{"metadata": _metadata_key(DESTINATION)}],
            selected_host_key=_metadata_key(f"{DESTINATION}-served"),
            fallback_policy=_policy("round_robin.v3.RoundRobin"),
        )
        return cluster | _members("engines", self.pool) | {"load_balancing_policy": policy}


def _typed(kind: str, **fields: object) -> Json:
    return {"@type": f"type.googleapis.com/envoy.extensions.{kind}", **fields}


def _extension(kind: str, **fields: object) -> Json:
    return {"name": f"envoy.{kind.partition('.v3.')[0]}", "typed_config": _typed(kind, **fields)}


def _policy(kind: str, **fields: object) -> Json:
    extension = _extension(f"load_balancing_policies.{kind}", **fields)
    return {"policies": [{"typed_extension_config": extension}]}


def _metadata_key(name: str) -> Json:
    return {"key": _LOAD_BALANCER, "path": [{"key": name}]}


def _address(address: str) -> Json:
    host, _, port = address.rpartition(":")
    return {"socket_address": {"address": host, "port_value": int(port)}}


def _cluster(name: str, protocol: Json, **options: object) -> Json:
    kind = "upstreams.http.v3.HttpProtocolOptions"
    return {
        "name": name,
        "connect_timeout": "30s",
        "circuit_breakers": _CIRCUIT_BREAKERS,
        "typed_extension_protocol_options": {
            f"envoy.extensions.{kind}": _typed(kind, explicit_http_config=protocol, **options)
        },
    }


def _members(name: str, addresses: Sequence[str]) -> Json:
    endpoints = [{"endpoint": {"address": _address(address)}} for address in addresses]
    return {"load_assignment": {"cluster_name": name, "endpoints": [{"lb_endpoints": endpoints}]}}
