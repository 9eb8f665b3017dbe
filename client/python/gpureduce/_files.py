"""Lists the files that a server has, describes their variables, and fetches values."""

import math
from typing import Any

import grpc
import numpy as np

from gpureduce._connection import Connection
from gpureduce._dataset import Dataset, handle, home_of, reference
from gpureduce._errors import Failure, invalid, warn
from gpureduce._proto import dataset_pb2 as pb
from gpureduce._proto import reduce_pb2
from gpureduce._store import checked
from gpureduce._transport import Call
from gpureduce._wire import DTYPES, Array


def listing(call: Call, prefix: str) -> list[Dataset]:
    if not isinstance(prefix, str):
        raise invalid(f"prefix must be a string, not {prefix!r}")
    request = pb.ListFilesRequest(prefix=prefix and checked("prefix", prefix))
    found: list[Dataset] = []

    def next_page(connection: Connection) -> bytes:
        return call.unary(connection.list_files, request.SerializeToString())

    while True:
        page = pb.ListFilesResponse.FromString(call.run(next_page))
        found += [handle(dataset, "") for dataset in page.datasets if dataset.dtype in DTYPES]
        if not page.next_page_token:
            return found
        request.page_token = page.next_page_token


def group(call: Call, name: str) -> pb.Group:
    request = pb.GetGroupRequest(name=checked("a file's name", name)).SerializeToString()
    reply = call.run(lambda connection: call.unary(connection.get_group, request))
    found: pb.Group = pb.Group.FromString(reply)
    return found


def warn_of_zero_fill(dataset: Dataset) -> None:
    """Writers of Zarr 2 put a `fill_value` of 0 where nobody chose one."""
    attrs = dataset.attrs
    if "_ARRAY_DIMENSIONS" in attrs and np.array_equal(attrs.get("_FillValue", np.nan), 0):
        warn(
            f"{dataset.name!r} is a Zarr 2 array whose fill_value is 0, so its zeros are left out, "
            "as in xarray: if they are data, set fill_value to null in its .zarray"
        )


def values(call: Call, dataset: Dataset) -> Array:
    """As the server reduces them, with the dataset's `_missing` where values are left out."""
    fetched = np.empty(math.prod(dataset.shape), dataset.dtype)
    _fetch(call, reference(dataset), fetched, dataset)
    return fetched.reshape(dataset.shape)


def texts(call: Call, dataset: pb.Dataset) -> Array:
    fetched = np.empty(math.prod(dataset.shape), object)
    _fetch(call, reduce_pb2.DatasetSlice(name=dataset.name, signature=dataset.signature), fetched)
    return fetched.astype(str).reshape(dataset.shape)


def version(call: Call, dataset: Dataset) -> int:
    """Changes whenever the dataset's name is given to another upload."""
    nothing = reference(dataset[:0] if dataset.ndim else dataset)
    request = pb.FetchRequest(dataset=nothing).SerializeToString()
    reply = call.run(
        lambda connection: call.unary(connection.fetch, request), home=home_of(dataset)
    )
    return int(pb.FetchResponse.FromString(reply).version)


def _fetch(call: Call, what: reduce_pb2.DatasetSlice, into: Array, *handles: Dataset) -> None:
    def attempt(connection: Connection) -> None:
        request, versions = pb.FetchRequest(dataset=what), set()
        while request.first < into.size:
            reply = call.unary(connection.fetch, request.SerializeToString())
            piece = pb.FetchResponse.FromString(reply)
            versions.add(piece.version)
            if len(versions) > 1:
                message = f"{what.name!r} changed while it was being fetched"
                raise Failure(grpc.StatusCode.UNAVAILABLE, message, retryable=True)
            found: Any = list(piece.texts) or np.frombuffer(piece.array.data, into.dtype)
            into[request.first : request.first + len(found)] = found
            request.first += len(found)

    call.run(attempt, home=home_of(*handles))
