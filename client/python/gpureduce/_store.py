"""Uploads, finds, lists and deletes datasets, on whichever replica they are."""

import contextlib
import itertools
import re
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import grpc

from gpureduce import _wire
from gpureduce._carrier import Carrier
from gpureduce._connection import Connection
from gpureduce._dataset import TEMPORARY, Dataset, handle, home_of
from gpureduce._errors import Error, Failure, invalid
from gpureduce._proto import dataset_pb2 as pb
from gpureduce._proto import reduce_pb2
from gpureduce._route import Home
from gpureduce._source import Source
from gpureduce._transport import Call

# The seconds after which a server frees a temporary dataset whose client has died.
_TEMPORARY_TTL = 3600.0
# Each retry sends the whole array again, so an upload that is dropped this often is given up.
_MAX_DROPS = 3


def put(
    call: Call, source: Source, name: str | None, ttl: float | None, beside: Dataset | None
) -> Dataset:
    if ttl is not None and not 0 < ttl < 1e9:
        raise invalid(f"ttl is {ttl}, but must be a positive number of seconds, or None")
    if beside is not None and not isinstance(beside, Dataset):
        raise invalid(f"beside must be a gpureduce.Dataset, not {type(beside).__name__}")
    if not _wire.is_float(source.dtype) and source.has_gaps:
        raise invalid(
            f"a dataset of {source.dtype} cannot hold masked values or nulls: put the filled "
            "values and a mask of those that are present, and pass that as where="
        )
    # A name is to mean one array, so its new upload goes where the old is, or else deletes that.
    old = [] if name is None else uploads_named(call, name)
    upload = _Upload(source, name or f"upload-{uuid.uuid4().hex}", ttl or 0)
    dataset = upload.run(call, home_of(beside) or home_of(*old[:1]))
    for other in old:
        if _instance(other) != _instance(dataset):
            _delete(call, other.name, home_of(other))
    return replace(dataset, _own_types=source.own_types)


@contextlib.contextmanager
def temporary(call: Call, source: Source, home: Home | None) -> Iterator[Dataset]:
    upload = _Upload(source, f"{TEMPORARY}{uuid.uuid4().hex}", _TEMPORARY_TTL)
    try:
        yield upload.run(call, home)
    finally:
        # An upload can be whole though its call failed. That call may also be out of time.
        if upload.home:
            with contextlib.suppress(Error):
                _delete(Call(call.pool), upload.name, upload.home)


def find(call: Call, name: str) -> Dataset:
    request = pb.GetRequest(name=_checked(name)).SerializeToString()

    def attempt(connection: Connection) -> Dataset:
        reply = call.unary(connection.get_dataset, request)
        return handle(pb.Dataset.FromString(reply), connection.address)

    try:
        return call.run(attempt)
    except Error as error:
        if error.code != grpc.StatusCode.NOT_FOUND or not (found := uploads_named(call, name)):
            raise
        return found[0]


def drop(call: Call, dataset: str | Dataset) -> None:
    if isinstance(dataset, Dataset):
        _delete(call, dataset.name, home_of(dataset))
        return
    # If no replica has it, any of them can say why.
    for home in [home_of(upload) for upload in uploads_named(call, dataset)] or [None]:
        _delete(call, dataset, home)


def listing(call: Call) -> list[Dataset]:
    """The datasets of all the replicas that answer."""

    def attempt(first: Connection) -> list[Dataset]:
        found: dict[tuple[str, str], Dataset] = {}
        failures: dict[str, Failure] = {}
        listed: set[Home] = set()
        for connection in call.pool.connections:
            if connection.address in failures:
                continue
            try:
                found |= {
                    (x.name, _instance(x)): x for x in _list_through(call, connection, listed)
                }
            except Failure as failure:
                if failure.code != grpc.StatusCode.UNAVAILABLE:
                    raise
                failures[connection.address] = failure
        if failures.keys() == set(call.pool.addresses):
            raise failures[first.address]
        return [found[name] for name in sorted(found)]

    return call.run(attempt)


def _list_through(call: Call, connection: Connection, listed: set[Home]) -> Iterator[Dataset]:
    """Calls take turns among an address's replicas. This counts them, and goes round them twice."""
    met: list[Home] = []
    while len(met) <= 2 * len(set(met)):
        met.append(_meet(call, connection))
    if listed.issuperset(met):
        return
    listed.update(met)
    for _ in met if len(set(met)) > 1 else met[:1]:
        reply = pb.ListResponse.FromString(call.unary(connection.list_datasets, b""))
        for dataset in (*reply.datasets, *reply.of_newer_types):
            if dataset.dtype in _wire.DTYPES:
                yield handle(dataset, connection.address)


def _meet(call: Call, connection: Connection) -> Home:
    info = reduce_pb2.GetServerInfoResponse.FromString(call.unary(connection.get_server_info, b""))
    return Home(connection.address, info.address, info.instance_id)


def uploads_named(call: Call, name: str) -> list[Dataset]:
    _checked(name)
    return [dataset for dataset in listing(call) if dataset.name == name and home_of(dataset)]


def _checked(name: str) -> str:
    return checked("a dataset's name", name)


def checked(what: str, name: str) -> str:
    # str.isprintable would also refuse the wide and no-break spaces that files' names have.
    if not isinstance(name, str) or not name or re.search("[\x00-\x1f\x7f\ud800-\udfff]", name):
        raise invalid(f"{what} must be a string of printable characters, not {name!r}")
    return name


def _instance(dataset: Dataset) -> str:
    home = home_of(dataset)
    return home.instance_id if home else ""


def _delete(call: Call, name: str, home: Home | None) -> None:
    request = pb.DeleteRequest(name=name, instance_id=home.instance_id if home else "")
    message = request.SerializeToString()
    call.run(lambda connection: call.unary(connection.delete_dataset, message), home=home)


class _PutChunk(_wire.Chunk):
    """A PutRequest in place of a frame."""

    def prefix(self) -> bytes:
        return _wire.field_prefix(pb.PutRequest.CHUNK_FIELD_NUMBER, len(self))

    def shared(self, place: reduce_pb2.SharedBytes) -> bytes:
        message: bytes = pb.PutRequest(shared=place).SerializeToString()
        return message


class _Upload:
    """Sends ranges of an array at once, all to one replica. A retry sends them all again."""

    def __init__(self, source: Source, name: str, ttl: float) -> None:
        self.name = name
        self.home: Home | None = None  # Of the latest attempt.
        self._source = source
        self._ttl = ttl
        self._interrupted = False  # Whether a range of that attempt has lost its connection
        self._under_way = False  # Whether any has reached a server

    def run(self, call: Call, home: Home | None) -> Dataset:
        drops, width = itertools.count(1), call.pool.width

        def attempt(connection: Connection) -> Dataset:
            nonlocal width
            self._interrupted = self._under_way = False
            try:
                return self._attempt(call, home or _meet(call, connection), width)
            except Failure as failure:
                # The server may never let this caller have a stream for each range.
                if failure.code == grpc.StatusCode.RESOURCE_EXHAUSTED:
                    width = max(width // 2, 1)
                # A range sent again may be refused as a duplicate, or find the rest dropped.
                aborted = failure.code == grpc.StatusCode.ABORTED
                dropped = self._interrupted or aborted
                replica_gone = failure.code == grpc.StatusCode.NOT_FOUND
                failure.retryable |= home is None if replica_gone else dropped
                if (aborted or (dropped and self._under_way)) and next(drops) == _MAX_DROPS:
                    failure.retryable = False
                    failure.args = (f"{failure}; the upload was dropped {_MAX_DROPS} times",)
                raise

        with call.transfer(self._source.nbytes):
            return call.run(attempt)

    def _attempt(self, call: Call, home: Home, width: int) -> Dataset:
        self.home, source, branch = home, self._source, call.branch()
        array = reduce_pb2.Array(dtype=_wire.DTYPE_CODES[source.dtype], shape=source.shape or [1])
        header = partial(
            pb.PutHeader,
            name=self.name,
            array=array,
            ttl_seconds=self._ttl,
            instance_id=home.instance_id,
        )
        ranges = min(width, call.pool.shares_that_pay(source.nbytes))
        headers = [header()]
        if ranges > 1:
            values, upload_id = source.nbytes // source.dtype.itemsize, uuid.uuid4().hex
            bounds = [values * i // ranges * source.dtype.itemsize for i in range(ranges + 1)]
            headers = [
                header(upload_id=upload_id, range_begin=begin, range_end=end)
                for begin, end in itertools.pairwise(bounds)
            ]
        route = call.pool.route(home)
        sends = [partial(route.reach, partial(self._send, branch, each)) for each in headers]
        for reply in branch.together(sends):
            if reply.complete:
                dataset = handle(reply.dataset, home.via)
                return dataset if source.shape else dataset[0]  # The wire has no scalar input.
        raise Failure.unanswered()

    def _send(self, call: Call, header: pb.PutHeader, connection: Connection) -> pb.PutResponse:
        def messages(carrier: Carrier) -> Iterator[bytes]:
            yield pb.PutRequest(header=header).SerializeToString()
            self._under_way = True  # gRPC asks for more only once that has been sent.
            chunks = self._source.chunks(
                header.range_begin, header.range_end or None, carrier.chunk_bytes
            )
            yield from carrier.messages(map(_PutChunk, chunks))

        try:
            with (
                call.carrier(
                    connection, large_input=self._source.nbytes > _wire.CHUNK_BYTES
                ) as carrier,
                call.stream(connection.put_dataset, messages(carrier), carrier) as replies,
            ):
                reply: pb.PutResponse = pb.PutResponse.FromString(b"".join(replies))
        except Failure as failure:
            if failure.code == grpc.StatusCode.UNAVAILABLE:
                self._interrupted = True
            raise
        return reply
