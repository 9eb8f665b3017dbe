"""One gRPC channel to an address, and its settings."""

import ipaddress
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from gpureduce._errors import invalid

File = str | os.PathLike[str]

_CHANNEL_OPTIONS = [
    ("grpc.use_local_subchannel_pool", 1),  # Or all channels to a replica share one socket.
    ("grpc.lb_policy_name", "round_robin"),  # Uses every address of a name.
    ("grpc.enable_retries", 0),  # Call.run retries, streams included.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.min_reconnect_backoff_ms", 4000),  # Despite its name, the limit on connecting.
    ("grpc.keepalive_time_ms", 30_000),  # A call notices a host that has vanished.
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
]


def tls_credentials(ca: File | None, cert: File | None, key: File | None) -> Any:
    if (cert is None) != (key is None):
        raise invalid("tls_cert and tls_key must be given together")
    return grpc.ssl_channel_credentials(
        _pem("tls_ca", ca), _pem("tls_key", key), _pem("tls_cert", cert)
    )


def _pem(name: str, file: File | None) -> bytes | None:
    if file is None:
        return None
    try:
        content = Path(file).read_bytes()
    except OSError as error:
        raise invalid(f"cannot read {name}: {error}") from error
    if b"-----BEGIN " not in content:
        raise invalid(f"{name} {file} is not a PEM file")
    return content


def is_local(address: str) -> bool:
    """Whether a gRPC target is on this machine, where no HTTP proxy could find it."""
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    endpoints = re.sub(r"^(dns|ipv4|ipv6):(//[^/]*/|/)?(?!\d+$)", "", address)
    return all(map(_is_local_endpoint, endpoints.split(",")))


def _is_local_endpoint(endpoint: str) -> bool:
    match = re.fullmatch(r"\[(.*)\](?::\w+)?|([^:]*):\w+", endpoint)
    host = (match[1] or match[2] or "" if match else endpoint).lower().removesuffix(".")
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_loopback or ip.is_unspecified


@dataclass(frozen=True)
class Method:
    """Takes and gives bytes. A call holds it, and so keeps a channel that has been replaced."""

    channel: Any
    start: Any


class Connection:
    """A channel and its methods. It connects on first use."""

    def __init__(self, address: str, credentials: Any, known_as: str | None = None) -> None:
        """The server's certificate must be for `known_as`, if that address is given."""
        self.address = address
        self._credentials = credentials
        self._options: list[tuple[str, Any]] = list(_CHANNEL_OPTIONS)
        if is_local(address):  # gRPC exempts only what $no_proxy names.
            self._options.append(("grpc.enable_http_proxy", 0))
        if credentials is not None and known_as:
            self._options.append(("grpc.default_authority", known_as.rpartition("/")[2]))
        self.open()

    def open(self) -> None:
        """Makes the channel, in place of any earlier one."""
        channel = self._new_channel()
        self.channel, self.opened = channel, time.monotonic()

        def unary(name: str) -> Method:
            return Method(channel, channel.unary_unary(f"/gpureduce.v1.{name}"))

        def stream(name: str) -> Method:
            return Method(channel, channel.stream_stream(f"/gpureduce.v1.{name}"))

        self.reduce = unary("ReduceService/Reduce")
        self.reduce_stream = stream("ReduceService/ReduceStream")
        self.merge = stream("ReduceService/Merge")
        self.get_server_info = unary("ReduceService/GetServerInfo")
        self.put_dataset = stream("DatasetService/Put")  # With just one reply
        self.get_dataset = unary("DatasetService/Get")
        self.list_datasets = unary("DatasetService/List")
        self.delete_dataset = unary("DatasetService/Delete")
        self.list_files = unary("DatasetService/ListFiles")
        self.get_group = unary("DatasetService/GetGroup")
        self.fetch = unary("DatasetService/Fetch")
        self.open_accumulator = unary("AccumulatorService/Open")
        self.add_part = stream("AccumulatorService/Add")
        self.add_small_part = unary("AccumulatorService/Add")  # A stream would take a thread.
        self.read_accumulator = stream("AccumulatorService/Read")
        self.list_ids = unary("AccumulatorService/ListIds")
        self.list_accumulators = unary("AccumulatorService/ListAccumulators")
        self.drop_accumulator = unary("AccumulatorService/Drop")

    def _new_channel(self) -> Any:
        if self._credentials is None:
            return grpc.insecure_channel(self.address, self._options)
        return grpc.secure_channel(self.address, self._credentials, self._options)
