"""The client's public methods."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpureduce import (
    _accumulator,
    _files,
    _filters,
    _grouped_states,
    _histogram,
    _jobs,
    _matching,
    _pipeline,
    _spread,
    _store,
    _tables,
)
from gpureduce._accumulator import Accumulator
from gpureduce._answers import Results
from gpureduce._connection import File, tls_credentials
from gpureduce._dataset import Dataset
from gpureduce._errors import invalid
from gpureduce._operands import check_vectors
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._question import (
    NO_QUANTILE_STATES,
    Axis,
    HistogramOptions,
    Options,
    QuantileOptions,
    Question,
    StateOptions,
    Statistics,
    result_dtype_code,
    with_count,
)
from gpureduce._source import view, whole
from gpureduce._state import State, with_groups_axis
from gpureduce._statistics import Input, StatisticMethods
from gpureduce._tables import Table, TableMethods
from gpureduce._transport import Call, Pool
from gpureduce._wire import Array, integer, integers

if TYPE_CHECKING:
    import xarray
    from typing_extensions import Unpack


def connect(
    server: str | Sequence[str] | None = None,
    token: str | None = None,
    timeout: float | None = None,
    *,
    tls: bool = False,
    tls_ca: File | None = None,
    tls_cert: File | None = None,
    tls_key: File | None = None,
    retry_for: float | None = None,
    connections: int = 4,
    progress: bool = False,
) -> Client:
    """Makes a client, which connects when it is first used.

    Args:
        server: "host:port" or "unix:PATH", or several replicas in a list or separated by commas.
            By default $GPUREDUCE_SERVER, or else 127.0.0.1:50051.
        token: A bearer token. By default $GPUREDUCE_TOKEN.
        timeout: The seconds that a call may take, with its retries. In `map` and `running` it
            applies to each result.
        tls: Uses TLS with the default roots of trust. Any of the next three implies it.
        tls_ca: A PEM file of the authorities to trust instead.
        tls_cert: A PEM file of the client's certificate, for mutual TLS.
        tls_key: A PEM file of that certificate's key.
        retry_for: The seconds for which to retry after a first failure. By default 3 when no
            replica is available, and 60 when one is overloaded. With 0, each is tried once.
        connections: The connections to each replica, over which a large array is spread.
        progress: Shows a bar on stderr during any transfer that lasts over half a second.
    """
    if server is None:
        server = os.environ.get("GPUREDUCE_SERVER") or "127.0.0.1:50051"
    addresses = [
        text.strip() for text in (server.split(",") if isinstance(server, str) else server)
    ]
    if not addresses or not all(addresses):
        raise invalid(f"server is {server!r}, but must be one or more addresses like host:50051")
    for address in addresses:
        if address.startswith(("http://", "https://", "grpc://")):
            raise invalid(f"server {address!r} must be host:port; for TLS, pass tls=True")
    settings = {
        "server": addresses,
        "token": token,  # One from the environment is left for each process to read from its own.
        "timeout": timeout,
        "tls": tls,
        "tls_ca": tls_ca,
        "tls_cert": tls_cert,
        "tls_key": tls_key,
        "retry_for": retry_for,
        "connections": connections,
    }
    token = (os.environ.get("GPUREDUCE_TOKEN", "") if token is None else token).strip()
    if not (token.isascii() and token.isprintable()):
        raise invalid("the token must be one line of printable ASCII")
    if timeout is not None and not 0 < timeout < 1e9:
        raise invalid(f"timeout is {timeout}, but must be a positive number of seconds, or None")
    if retry_for is not None and not retry_for >= 0:
        raise invalid(f"retry_for is {retry_for}, but must be at least 0")
    if integer("connections", connections) < 1:
        raise invalid(f"connections is {connections}, but must be at least 1")
    secure = tls or any(file is not None for file in (tls_ca, tls_cert, tls_key))
    credentials = tls_credentials(tls_ca, tls_cert, tls_key) if secure else None
    client = Client(Pool(addresses, connections, credentials, token, timeout, retry_for, progress))
    client._settings = settings
    return client


class Client(StatisticMethods, TableMethods):
    """What `connect` returns. Threads may share one; a new process needs its own.

    An input is anything that NumPy can view, an iterator of such arrays, which are joined along
    axis 0, or a `Dataset`. Results are NumPy scalars and arrays. Failures raise `gpureduce.Error`.
    No value is changed on the way, and arrays that both have labels are matched by them.

    The reductions take these options:
        axis: One or several axes to reduce; by default all.
        keepdims: Keeps each reduced axis, with length 1.
        skipna: Leaves out NaNs, masked values and nulls.
        ddof: Subtracted from the count in the divisor of var, std and cov.
        result_dtype: "float16", "bfloat16", "float32" or "float64". Naming one makes an integer
            sum a float.
        segment_size: Cuts a reduced axis into runs of this length, with an output each.
        offsets: Instead of segment_size, the k + 1 bounds of k runs.
        by_axis: The axis to cut. By default the first reduced one, or the flattened array.
        groups: Instead of segments, an integer for each position along by_axis: its output, in
            [0, num_groups), or -1 to leave it out.
        num_groups: The number of those outputs.
        weights: For sum, mean, var, std and rms. It has the array's rank, with each length equal
            or 1, or exactly the shape of the reduced axes. So do the next three.
        where: Booleans. False leaves a value out of everything.
        minus: Gives the statistics of the exact differences from this array.
        other: The second array of cov, corr, slope and intercept.
        absolute: Gives the statistics of the sizes of the values, or of the differences.
        missing: Up to 8 values to leave out.
        valid_range: (low, high); values outside this closed range are left out.
        bins, range: As in `histogram`, for count alone.
    """

    _settings: dict[str, Any] | None = None  # What a Dask worker passes to `connect`

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections. Calls in progress fail with CANCELLED."""
        self._pool.close()

    def info(self) -> dict[str, Any]:
        """A replica's version, backend, device, kernel_mode, limits, address and instance_id."""
        info = _jobs.server_info(Call(self._pool))
        return _fields(info) | {"limits": _fields(info.limits)}

    def put(
        self,
        x: ArrayLike | Iterator[ArrayLike],
        name: str | None = None,
        *,
        ttl: float | None = None,
        beside: Dataset | None = None,
        skipna: bool = False,
    ) -> Dataset:
        """Uploads an array to one replica, where it stays until it is dropped or that restarts.

        Args:
            name: By default a new one. An upload of this name is replaced, once this is whole.
            ttl: The seconds after which it is dropped.
            beside: An upload whose replica to use. Values and their operands must share one.
            skipna: Stores the masked values and nulls of floats as NaN, rather than refuse them.
        """
        call = Call(self._pool)
        return _store.put(call, whole(x, skipna, call.check_time), name, ttl, beside)

    def dataset(self, name: str) -> Dataset:
        """Finds an upload, or a file's variable or tensor as "PATH" or "PATH:VARIABLE"."""
        dataset = _store.find(Call(self._pool), name)
        _files.warn_of_zero_fill(dataset)
        return dataset

    def files(self, prefix: str = "") -> list[Dataset]:
        """The variables and tensors whose names start with `prefix`, in directories and buckets.

        These handles have no `attrs`, which `dataset` gives.
        """
        return _files.listing(Call(self._pool), prefix)

    def open_dataset(
        self, name: str, *, decode_times: Any = True, drop_variables: str | Iterable[str] = ()
    ) -> xarray.Dataset:
        """Opens "PATH" or "PATH:GROUP" for xarray. Coordinates come here, and values stay there.

        The options are those of `xarray.open_dataset`.
        """
        from gpureduce.xarray._opening import open_dataset

        return open_dataset(self, name, decode_times, drop_variables)

    def datasets(self) -> list[Dataset]:
        """This token's uploads and the files in memory, by name, from each replica that answers."""
        return _store.listing(Call(self._pool))

    def drop(self, dataset: str | Dataset | Table) -> None:
        """Deletes an upload or a table, given its name or any handle to it."""
        _tables.drop(self, dataset, lambda upload: _store.drop(Call(self._pool), upload))

    def stats(
        self, x: Input, statistics: Statistics, axis: Axis = None, **options: Unpack[Options]
    ) -> Results:
        """Any set of statistics in one pass, as a dict that also has "count"."""
        question = Question(with_count(statistics), axis, **options)
        return _spread.results(Call(self._pool), question, x)

    def map(
        self,
        arrays: Iterable[ArrayLike | Dataset],
        statistics: Statistics,
        axis: Axis = None,
        **options: Unpack[Options],
    ) -> Iterator[Results]:
        """Yields `stats` of each array, in order, without a round trip for each.

        Another thread reads `arrays`, up to 16 MiB ahead. An error is raised in its array's turn.
        """
        question = Question(with_count(statistics), axis, **options)
        return _pipeline.map_arrays(self._pool, question, iter(arrays))

    def running(
        self,
        arrays: Iterable[ArrayLike | Dataset],
        statistics: Statistics,
        axis: Axis = None,
        **options: Unpack[Options],
    ) -> Iterator[Results]:
        """After each array, yields `stats` of all so far, joined along axis 0.

        The client holds the total, so it outlives any server.
        """
        return self._running(Question(with_count(statistics), axis, **options), iter(arrays))

    def partial(
        self,
        x: Input,
        statistics: Statistics,
        axis: Axis = None,
        *,
        offset: int | Sequence[int] | None = None,
        shape: Sequence[int | None] | None = None,
        **options: Unpack[StateOptions],
    ) -> State:
        """Reduces a part of an array to a state, for `merge` and `finish`.

        Indices, segments and parts cut along a kept axis need the part's place, or else all parts
        are taken to start at 0. `offset` is where it starts, on axis 0 or on each axis, and `shape`
        is the whole array's, whose first entry may be None for unknown. Operands, such as `groups`
        and `weights`, are the part's own.
        """
        return self._partial(Call(self._pool), x, statistics, axis, offset, shape, **options)

    def _partial(
        self,
        call: Call,
        x: Input,
        statistics: Statistics,
        axis: Axis = None,
        offset: int | Sequence[int] | None = None,
        shape: Sequence[int | None] | None = None,
        **options: Unpack[StateOptions],
    ) -> State:
        if "quantiles" in options:
            raise invalid(NO_QUANTILE_STATES)
        for name in options.keys() & {"ddof", "result_dtype"}:
            raise invalid(f"a state is not rounded yet: pass {name} to finish")
        part = None
        if offset is not None or shape is not None:
            given = () if shape is None else shape if np.iterable(shape) else [shape]
            lengths = [-1 if length is None else length for length in given]
            start = integers("offset", 0 if offset is None else offset)
            part = pb.Part(offset=start, shape=integers("shape", lengths))
        question = Question(statistics, axis, **options).for_state(part)
        state = _spread.state(call, question, x)
        return with_groups_axis(state, _grouped_states.axis_of(question, state))

    def merge(self, states: Iterable[State]) -> State:
        """The state of all the parts, in any order. A part given twice counts twice."""
        states = list(states)
        payloads = [_payload(state) for state in states]
        if not payloads:
            raise invalid("merge needs at least one state")
        if any(map(_tables.is_labelled, payloads)):
            return _tables.merge(self, payloads)
        if axis := _grouped_states.common_axis(states):
            payloads = _grouped_states.with_equal_groups(payloads, axis)
        return with_groups_axis(bytes(_jobs.merge(Call(self._pool), payloads).state), axis)

    def finish(
        self,
        state: State,
        statistics: Statistics | None = None,
        *,
        ddof: int | None = None,
        result_dtype: DTypeLike | None = None,
    ) -> Any:
        """Rounds a state to what `stats` gives: by default, the statistics it was made for.

        A state with labels gives what `group_by` does. `ddof` is by default as it is in each.
        """
        if _tables.is_labelled(_payload(state)):
            if statistics is not None or result_dtype is not None:
                raise invalid("a state with labels takes neither statistics nor result_dtype")
            return _tables.finish(self, bytes(state), ddof)
        ddof = 0 if ddof is None else ddof
        names = [] if statistics is None else with_count(statistics)
        finish = _jobs.finishing(names, integer("ddof", ddof), result_dtype_code(result_dtype))
        call, states = Call(self._pool), [_payload(state)]
        results = _jobs.merge(call, states, finish).results()
        if "count" in results:
            return results
        # Every state has a count, even one that was not asked for it. `partial` does not ask,
        # since its states would then not merge with those of other clients.
        count = pb.Finish(statistics=[pb.STATISTIC_COUNT])
        return _jobs.merge(call, states, count).results() | results

    def accumulator(
        self,
        name: str,
        statistics: Statistics | None = None,
        axis: Axis = None,
        **options: Unpack[StateOptions],
    ) -> Accumulator:
        """Opens a total that the server keeps, and that counts each part once.

        Given a question, it creates one that does not exist, and otherwise checks that the question
        is the same. Operands, such as groups and weights, go with each part instead.
        """
        return _accumulator.open_or_create(self, name, statistics, axis, options)

    def accumulators(self) -> list[Accumulator]:
        """The caller's accumulators, by name."""
        return _accumulator.listing(self)

    def dot(
        self,
        x: ArrayLike | Dataset,
        y: ArrayLike | Dataset,
        *,
        skipna: bool = False,
        result_dtype: DTypeLike | None = None,
    ) -> Any:
        """The sum of the exact products of two vectors of one length, as a float."""
        other: Any = view(y, skipna, "y")
        question = Question("sum", weights=other, skipna=skipna, result_dtype=result_dtype)
        values = view(x, skipna)
        check_vectors(values.shape, other.shape)
        return _spread.array_results(Call(self._pool), question, values)["sum"]

    def histogram(
        self,
        x: Input,
        bins: ArrayLike = 10,
        range: Sequence[float] | None = None,
        axis: Axis = None,
        **options: Unpack[HistogramOptions],
    ) -> tuple[Array, Array]:
        """The counts and the edges of bins that are half-open, but for the last.

        `bins` is the edges, or else the number of equal bins in `range`. That is by default the
        range of all the finite values used, but an iterator needs one. The bins' axis comes last.
        """
        question = Question("count", axis, **options)
        return _histogram.counts_and_edges(Call(self._pool), question, x, bins, range)

    def quantile(
        self, x: Input, q: ArrayLike, axis: Axis = None, **options: Unpack[QuantileOptions]
    ) -> Any:
        """Linear interpolation at the exact position q(n - 1). If q has an axis, it comes first.

        More than 64 MiB is uploaded as a dataset for the time of the call.
        """
        question = Question("count", axis, **options)
        question.statistics, question.quantiles = [], _filters.fractions(q)
        call = Call(self._pool)
        values = x if isinstance(x, Dataset) else whole(x, question.skipna, call.check_time)
        question.reduced_axes(len(values.shape) or 1)  # Checked before any upload.
        quantiles = _spread.array_results(call, question, values)["quantile"]
        return quantiles if np.iterable(q) else quantiles[0]

    def median(self, x: Input, axis: Axis = None, **options: Unpack[QuantileOptions]) -> Any:
        """The quantile 0.5."""
        return self.quantile(x, 0.5, axis, **options)

    def _one(self, statistic: str, x: Input, axis: Axis, options: Options) -> Any:
        return _spread.results(Call(self._pool), Question(statistic, axis, **options), x)[statistic]

    def _running(self, question: Question, arrays: Iterator[Any]) -> Iterator[Results]:
        finish = _jobs.finishing(question.statistics, question.ddof, question.result_dtype)
        total, rows, operands = b"", 0, _matching.Running(question)
        for count, source in _matching.pieces(question, arrays, view):
            if 0 not in question.reduced_axes(len(source.shape) or 1):
                raise invalid("running joins the arrays along axis 0, so axis must include 0")
            call = Call(self._pool)
            step = operands.step(source, rows, rows + count)
            state = _spread.array_state(call, step.for_state(pb.Part(offset=[rows])), source)
            total = bytes(_jobs.merge(call, [total, state]).state) if total else state
            rows += count
            yield _jobs.merge(call, [total], finish).results()


def _payload(state: State) -> bytes:
    if not isinstance(state, State):
        raise invalid(f"expected a gpureduce.State, not {type(state).__name__}")
    return bytes(state)


def _fields(message: Any) -> dict[str, Any]:
    return {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}
