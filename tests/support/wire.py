"""A hand-written client on stock grpcio, for the tests of the server itself."""

import contextlib
import queue
import time
from dataclasses import dataclass, field
from fractions import Fraction

import grpc
import numpy as np
import pytest

from gpureduce._proto import dataset_pb2 as ds
from gpureduce._proto import reduce_pb2 as pb

SERVICE = "/gpureduce.v1.ReduceService/"
DATASETS = "/gpureduce.v1.DatasetService/"
TIMEOUT = 120
MIB = 1 << 20
Code = grpc.StatusCode
END = pb.Frame(end={})


def array(values=None, dtype=None, shape=None):
    """An Array of `values`, or one with none and the given type."""
    sent = pb.Array(dtype=f"DTYPE_{str(dtype or values.dtype).upper()}", shape=shape)
    if values is not None:
        sent.data = values.tobytes()
        if shape is None:
            sent.shape[:] = values.shape
    return sent


def dataset(name, index=(), **fields):
    """The DatasetSlice for name[index]."""

    def encode(item):
        if isinstance(item, slice):
            return {"range": {"start": item.start, "stop": item.stop, "step": item.step}}
        if isinstance(item, list):
            return {"positions": {"positions": item}}
        return {"ellipsis": {}} if item is ... else {"position": item}

    return pb.DatasetSlice(name=name, slice=map(encode, np.index_exp[index]), **fields)


def request(values=None, statistics=("sum",), *, dtype=None, shape=None, **options):
    """A ReduceRequest for an array, a dataset's name or slice, or values to come."""
    if isinstance(values, str):
        values = dataset(values)
    if isinstance(values, pb.DatasetSlice):
        options["dataset"] = values
    else:
        options["array"] = array(values, dtype, shape)
    return pb.ReduceRequest(statistics=[f"STATISTIC_{s.upper()}" for s in statistics], **options)


def upload(name, values, *, chunk_bytes=MIB, **fields):
    """The messages of a Put. With range_begin and range_end, those of that range."""
    data = values.tobytes()[fields.get("range_begin") : fields.get("range_end")]
    described = array(dtype=values.dtype, shape=values.shape)
    chunks = (data[cut : cut + chunk_bytes] for cut in range(0, len(data), chunk_bytes))
    first = ds.PutRequest(header=ds.PutHeader(name=name, array=described, **fields))
    return [first, *(ds.PutRequest(chunk=piece) for piece in chunks)]


def header(job_id, *arguments, **options):
    return pb.Frame(header=pb.JobHeader(id=job_id, request=request(*arguments, **options)))


def chunk(data):
    return pb.Frame(chunk=bytes(data))


def job(job_id, values, statistics=("sum",), *, chunk_bytes=MIB, **options):
    """The frames of one whole job."""
    data = values.tobytes()
    first = header(job_id, None, statistics, dtype=values.dtype, shape=values.shape, **options)
    cuts = range(0, len(data), chunk_bytes)
    return [first, *(chunk(data[cut : cut + chunk_bytes]) for cut in cuts), END]


def message(*frames):
    return pb.ReduceStreamRequest(frames=frames)


def columns(results):
    """Joins pieces of results into an array for each statistic."""
    joined = {}
    for result in results:
        name = pb.Statistic.Name(result.statistic).removeprefix("STATISTIC_").lower()
        joined.setdefault(name, []).append(result.array)
    return {name: _join(arrays) for name, arrays in joined.items()}


def _join(arrays):
    assert len({(piece.dtype, tuple(piece.shape)) for piece in arrays}) == 1
    dtype = pb.DType.Name(arrays[0].dtype).removeprefix("DTYPE_").lower()
    return np.frombuffer(b"".join(piece.data for piece in arrays), dtype).reshape(arrays[0].shape)


@dataclass
class Outcome:
    """The joined replies of one job."""

    id: int = 0
    status: pb.JobStatus = None
    results: list = field(default_factory=list)
    state: bytes = b""

    def __getitem__(self, statistic):
        assert self.status.code == 0, self.status.message
        return columns(self.results)[statistic]

    @property
    def code(self):
        return next(code for code in Code if code.value[0] == self.status.code)


def outcomes(call):
    """Yields each job's Outcome as it completes."""
    outcome = Outcome()
    for response in call:
        for reply in response.replies:
            outcome.id = reply.id
            outcome.results += reply.results
            outcome.state += reply.state
            if reply.HasField("status"):
                outcome.status = reply.status
                yield outcome
                outcome = Outcome()


def _serialize(item):
    return item if isinstance(item, bytes) else item.SerializeToString()


class Client:
    """One connection. Requests may be messages, or bytes to send as they are."""

    def __init__(self, address, credentials=None, options=()):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1), *options]
        if credentials is None:
            self.channel = grpc.insecure_channel(address, options)
        else:
            self.channel = grpc.secure_channel(address, credentials, options)
        self.reduce = self._method("unary_unary", "Reduce", pb.ReduceResponse)
        self.info = self._method("unary_unary", "GetServerInfo", pb.GetServerInfoResponse)
        self.stream = self._method("stream_stream", "ReduceStream", pb.ReduceStreamResponse)
        self.merge = self._method("stream_stream", "Merge", pb.MergeResponse)
        self.upload = self._method("stream_unary", "Put", ds.PutResponse, DATASETS)

    def _method(self, kind, name, response, service=SERVICE):
        return getattr(self.channel, kind)(service + name, _serialize, response.FromString)

    def put(self, name, values, metadata=None, **fields):
        return self.upload(iter(upload(name, values, **fields)), timeout=TIMEOUT, metadata=metadata)

    def get(self, name, metadata=None, **fields):
        call = self._method("unary_unary", "Get", ds.Dataset, DATASETS)
        return call(ds.GetRequest(name=name, **fields), timeout=TIMEOUT, metadata=metadata)

    def listing(self, metadata=None):
        call = self._method("unary_unary", "List", ds.ListResponse, DATASETS)
        return call(ds.ListRequest(), timeout=TIMEOUT, metadata=metadata).datasets

    def names(self, metadata=None):
        return [listed.name for listed in self.listing(metadata)]

    def delete(self, name, metadata=None, **fields):
        call = self._method("unary_unary", "Delete", ds.DeleteResponse, DATASETS)
        call(ds.DeleteRequest(name=name, **fields), timeout=TIMEOUT, metadata=metadata)

    def group(self, name):
        call = self._method("unary_unary", "GetGroup", ds.Group, DATASETS)
        return call(ds.GetGroupRequest(name=name), timeout=TIMEOUT)

    def file_pages(self, prefix=""):
        """Yields the names of each page of ListFiles."""
        call = self._method("unary_unary", "ListFiles", ds.ListFilesResponse, DATASETS)
        token = None
        while token != "":
            page = call(ds.ListFilesRequest(prefix=prefix, page_token=token), timeout=TIMEOUT)
            token = page.next_page_token
            yield [listed.name for listed in page.datasets]

    def fetch_piece(self, sliced, first=0):
        call = self._method("unary_unary", "Fetch", ds.FetchResponse, DATASETS)
        return call(ds.FetchRequest(dataset=sliced, first=first), timeout=TIMEOUT)

    def fetch(self, name, index=(), **fields):
        """The values or the texts of name[index]."""
        sliced = dataset(name, index, **fields)
        pieces = [self.fetch_piece(sliced)]
        shape = pieces[0].array.shape
        if not pieces[0].array.dtype:
            return np.array(pieces[0].texts).reshape(shape)
        size = np.dtype(pb.DType.Name(pieces[0].array.dtype)[6:].lower()).itemsize
        while (first := sum(len(piece.array.data) for piece in pieces) // size) < np.prod(shape):
            pieces.append(self.fetch_piece(sliced, first))
        assert len({piece.version for piece in pieces}) == 1
        return _join([piece.array for piece in pieces])

    def stats(self, values, statistics=("sum",), metadata=None, **options):
        sent = request(values, statistics, **options)
        return columns(self.reduce(sent, timeout=TIMEOUT, metadata=metadata).results)

    def check(self, metadata=None):
        """Asserts that the server answers a reduction."""
        assert self.stats(np.arange(5.0), metadata=metadata)["sum"] == 10

    def run(self, frames):
        """Sends a message for each frame, and returns the jobs' outcomes."""
        return list(outcomes(self.stream(map(message, frames), timeout=TIMEOUT)))

    def healthy(self, service=""):
        name = service.encode()
        check = self.channel.unary_unary("/grpc.health.v1.Health/Check")
        reply = check(bytes([0x0A, len(name)]) + name, timeout=TIMEOUT)
        return {b"\x08\x01": True, b"\x08\x02": False}[reply]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()


class OpenStream:
    """A ReduceStream call that a test writes to step by step."""

    def __init__(self, client, *frames, timeout=TIMEOUT, metadata=None):
        self._outbox = queue.SimpleQueue()
        self.call = client.stream(iter(self._outbox.get, None), timeout=timeout, metadata=metadata)
        self.call.add_done_callback(lambda _: self.close())
        self._outcomes = outcomes(self.call)
        self.send(*frames)

    def send(self, *frames):
        self._outbox.put(message(*frames))

    def close(self):
        self._outbox.put(None)

    def receive(self):
        return next(self._outcomes)

    def rest(self):
        return list(self._outcomes)


@contextlib.contextmanager
def fails(code, text="", *, retry=None):
    """Expects a gRPC error. `retry` is whether its push-back should invite another attempt."""
    with pytest.raises(grpc.RpcError) as caught:
        yield
    error = caught.value
    assert (error.code(), text in error.details()) == (code, True), error.details()
    if retry is not None:
        assert (int(dict(error.trailing_metadata())["grpc-retry-pushback-ms"]) >= 0) == retry


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def works(client, metadata=None):
    try:
        client.check(metadata)
    except grpc.RpcError:
        return False
    return True


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


def exact_sum(values):
    """The sum of finite floats, as a Fraction."""
    fractions, exponents = np.frexp(values.astype(np.float64).ravel())
    integers = np.ldexp(fractions, 53).astype(np.int64)
    return sum(
        sum(integers[exponents == exponent].tolist()) * Fraction(2) ** (exponent - 53)
        for exponent in np.unique(exponents).tolist()
    )


def scattered(seed, size, dtype="float32"):
    """Values over 60 binades, whose sum in floating point would depend on its order."""
    random = np.random.default_rng(seed)
    return np.ldexp(random.standard_normal(size), random.integers(-30, 30, size)).astype(dtype)
