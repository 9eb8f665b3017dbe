"""Exact reductions of Dask arrays: blocks become states, which merge in Dask's own tree."""

import functools
import inspect
import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import dask.config
import numpy as np
from dask.delayed import Delayed, delayed
from dask.utils import parse_bytes
from numpy.typing import ArrayLike

from gpureduce import _blocks, _filters, _jobs, _labels, _matching, _operands, _spread
from gpureduce._client import Client, connect
from gpureduce._columns import is_a
from gpureduce._convert import wire_dtype
from gpureduce._dataset import Dataset
from gpureduce._errors import check_options, invalid, placing
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._question import (
    CENSUS,
    NO_QUANTILE_STATES,
    OPTION_NAMES,
    Axis,
    QuantileOptions,
    Question,
    Statistics,
    with_count,
)
from gpureduce._source import INPUT, Source, view
from gpureduce._tables import checked_ddof
from gpureduce._tables.query import By, Query, Stats
from gpureduce._transport import Call
from gpureduce._wire import DTYPES, Array, integer, is_float

__all__ = ["dot", "group_by", "histogram", "quantile", "stats"]

_Settings = tuple[tuple[str, Any], ...]  # The arguments of `connect`


def stats(
    x: da.Array | ArrayLike,
    statistics: Statistics,
    axis: Axis = None,
    *,
    server: str | Sequence[str] | None = None,
    split_every: int | None = None,
    **options: Any,
) -> dict[str, da.Array]:
    """`Client.stats` as a dict of lazy arrays, whose bits do not depend on the chunks.

    Compute them together, with `dask.compute(results)`, to read `x` once.

    Args:
        x: A Dask array, or an xarray DataArray that holds one.
        server: As in `connect`, and read on the workers: by default each uses the replicas in its
            own $GPUREDUCE_SERVER.
        split_every: The most states that one task merges, as in Dask's reductions.
        options: Those of `Client.stats`, and those of `connect`. Operands, such as `weights`,
            go with the whole of `x`, and may be Dask arrays, with any chunks.
    """
    if "quantiles" in options:
        raise invalid(NO_QUANTILE_STATES)
    check_options(options, [*OPTION_NAMES, "split_every", *inspect.signature(connect).parameters])
    return _graph(*_asked(x, with_count(statistics), axis, server, options), split_every)


def _one(statistic: str, x: da.Array, axis: Axis, options: dict[str, Any]) -> da.Array:
    """As `Client._one`: without the count, which would double what comes back."""
    server = options.pop("server", None)
    return _graph(*_asked(x, [statistic], axis, server, options), None)[statistic]


def quantile(
    x: da.Array | ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    *,
    server: str | Sequence[str] | None = None,
    **options: Any,
) -> da.Array:
    """`Client.quantile` as a lazy array. It takes the options of that, and those of `connect`.

    Quantiles do not merge, so `x` is rechunked until one block has all the values of an output.
    """
    known = [*QuantileOptions.__annotations__, *inspect.signature(connect).parameters]
    check_options(options, known)
    array, question, settings = _asked(x, ["count"], axis, server, options)
    question.statistics, question.quantiles = [], _filters.fractions(q)
    quantiles = _graph(array, question, settings, None)["quantile"]
    return quantiles if np.iterable(q) else quantiles[0]


def group_by(
    frame: Any,
    by: By,
    stats: Stats,
    *,
    skipna: bool = False,
    ddof: int | None = None,
    server: str | Sequence[str] | None = None,
    split_every: int = 8,
    **options: Any,
) -> Delayed:
    """`Client.group_by` of a Dask DataFrame, as a lazy `pyarrow.Table`. It has no medians.

    The table does not depend on the partitions. `options` are those of `connect`.
    """
    if not is_a(frame, "dask.dataframe", "DataFrame"):
        raise invalid(f"frame is a {type(frame).__name__}, not Dask's: use Client.group_by")
    check_options(options, ["skipna", "ddof", *inspect.signature(connect).parameters])
    if integer("split_every", split_every) < 2:
        raise invalid(f"split_every is {split_every}, but must be at least 2")
    query = Query.of(by, stats, skipna)
    query.check_mergeable()
    used = [name for name in frame.columns if str(name) in query.columns]
    for name in sorted(set(query.columns) - {*map(str, used), frame.index.name}):
        raise invalid(f"there is no column {name!r} in the frame, which has {list(frame.columns)}")
    settings = _settings(server, options)

    def task(method: str, **arguments: Any) -> Any:
        return delayed(functools.partial(_on_worker, settings, method, arguments), pure=False)

    partial = task("group_by", by=query.by, stats=stats, skipna=skipna, partial=True)
    states = [partial(partition) for partition in frame[used].to_delayed()]
    while len(states) > 1:
        starts = range(0, len(states), split_every)
        states = [task("merge")(states[start : start + split_every]) for start in starts]
    table: Delayed = task("finish", ddof=checked_ddof(ddof))(states[0])
    return table


def _on_worker(settings: _Settings, method: str, arguments: dict[str, Any], first: Any) -> Any:
    return getattr(_client(os.getpid(), settings), method)(first, **arguments)


def histogram(
    x: da.Array | ArrayLike,
    bins: ArrayLike = 10,
    range: Sequence[float] | None = None,
    axis: Axis = None,
    **options: Any,
) -> tuple[da.Array, Array]:
    """`Client.histogram`, whose counts are lazy, so it needs edges or a range.

    It takes the options of `stats`.
    """
    counts = stats(x, "count", axis, bins=bins, range=range, **options)["count"]
    return counts, _filters.Bins(bins, range).edges()


def dot(x: da.Array | ArrayLike, y: da.Array | ArrayLike | Dataset, **options: Any) -> da.Array:
    """`Client.dot` as a lazy scalar. It takes the options of `stats`."""
    other = _lazy(y, "y") or view(y, options.get("skipna", False), "y")
    _operands.check_vectors(_lazy_values(x).shape, other.shape)
    return stats(x, "sum", weights=other, **options)["sum"]


def _asked(
    x: Any,
    statistics: list[str],
    axis: Axis,
    server: str | Sequence[str] | None,
    options: dict[str, Any],
) -> tuple[da.Array, Question, _Settings]:
    values = _lazy_values(x)
    reduction = {name: options.pop(name) for name in OPTION_NAMES if name in options}
    for name in reduction.keys() & _operands.NAMES:
        reduction[name] = _lazy(reduction[name], name) or reduction[name]
    question = _matching.to_array(Question(statistics, axis, **reduction), values)
    question.check_filters(values.dtype)  # A worker's warning would not reach the caller.
    return da.asanyarray(values.array()), question, _settings(server, options)


def _settings(server: str | Sequence[str] | None, options: dict[str, Any]) -> _Settings:
    server = server if server is None or isinstance(server, str) else ",".join(server)
    return (("server", server), *sorted(options.items()))


def _lazy(x: Any, name: str) -> Source | None:
    """A Dask array, with the labels of any xarray object around it. None for anything else."""
    array = x.data if _labels.is_xarray(x) else x
    if not isinstance(array, da.Array):
        return None
    if np.isnan(array.shape).any():
        raise invalid("the array's chunk sizes are unknown: call compute_chunk_sizes() first")
    return Source.of_lazy(array, _labels.of(x, name), name)


def _lazy_values(x: Any) -> Source:
    values = _lazy(x, INPUT)
    if values is None:
        raise invalid(f"x is a {type(x).__name__}, not a Dask array: use Client.stats")
    return values


def _graph(
    x: da.Array, question: Question, settings: _Settings, split_every: int | None
) -> dict[str, da.Array]:
    x, question, cohorts = _rechunked(x, question)
    beside = _beside(question, x)
    cuts = question.segmented or question.bins is not None
    flattened = x.ndim == 0 or (cuts and question.cut_axis(x.ndim) is None)
    keepdims = question.keepdims and not flattened
    x = x.reshape(1) if x.ndim == 0 else x
    reduced = tuple(question.reduced_axes(x.ndim))
    if len(set(reduced)) < len(reduced):
        raise invalid(f"axis {tuple(question.axis)} names an axis twice")
    resident = {name: y for name, y in question.operands.items() if name not in beside}
    merges = not cohorts and any(x.numblocks[axis] > 1 for axis in reduced)
    tasks = _Tasks(
        question.with_operands(resident), reduced, tuple(beside), settings, merges, cohorts
    )

    boxes: dict[str, Any] = {"dtype": object, "meta": np.empty((0,) * x.ndim, object)}
    ones = tuple((1,) * blocks for blocks in x.numblocks)
    # Dask reuses the results of tasks with the same name. So the name is random, and not a hash
    # of the question, since a dataset may have been replaced.
    unique = f"gpureduce-reduce-{uuid.uuid4().hex}"
    finished = da.map_blocks(tasks.reduce, x, *beside.values(), chunks=ones, name=unique, **boxes)
    if merges:
        finished = da.reduction(
            finished,
            chunk=_unchanged,
            combine=tasks.merge,
            aggregate=tasks.finish,
            axis=reduced,
            keepdims=True,
            split_every=split_every,
            name="gpureduce-merge",
            **boxes,
        )

    # Every reduced axis is kept at first, with length 1 or an entry for each segment or group.
    cut = (question.cut_axis(x.ndim) or 0) if question.segmented else None
    runs = cohorts or (question.runs(x.shape),)
    chunks = [
        (runs if index == cut else (1,)) if index in reduced else lengths
        for index, lengths in enumerate(x.chunks)
    ]
    layout: dict[str, Any] = {"chunks": chunks}
    if question.bins:
        layout = {"chunks": [*chunks, (question.bins.count,)], "new_axis": x.ndim}
    if question.quantiles:
        layout = {"chunks": [(len(question.quantiles),), *chunks], "new_axis": 0}
    dropped = () if keepdims else tuple(index for index in reduced if index != cut)
    results = {}
    for name in question.statistics or ["quantile"]:
        dtype = _result_dtype(question, name, wire_dtype(x.dtype))
        meta = np.empty((0,) * len(layout["chunks"]), dtype)
        column = da.map_blocks(_column, finished, name, dtype=dtype, meta=meta, **layout)
        index = [0 if axis in dropped else slice(None) for axis in range(x.ndim)]
        results[name] = column[(slice(None), *index) if question.quantiles else tuple(index)]
    return results


def _rechunked(x: da.Array, question: Question) -> tuple[da.Array, Question, tuple[int, ...]]:
    """Rechunks to need few states. If blocks hold whole groups, it gives how many each has."""
    chunks = x.chunks
    found = _find_cohorts(chunks, question)
    if not found and question.quantiles:
        return _with_whole_outputs(x, question), question, ()
    if not found and x.size and x.ndim:
        reduced = question.reduced_axes(x.ndim)
        limit = parse_bytes(dask.config.get("array.chunk-size"))
        chunks = _blocks.deepened(chunks, reduced, x.itemsize, question.runs(x.shape), limit)
        found = _find_cohorts(chunks, question)
    if not found:
        return x.rechunk(chunks, method="tasks"), question, ()
    cut, cohorts = found
    x = x.rechunk((*chunks[:cut], cohorts.chunks, *chunks[cut + 1 :]), method="tasks")
    operands = question.operands | {"groups": Source.of(cohorts.keys, False)}
    return x, question.with_operands(operands), cohorts.num_groups


def _find_cohorts(chunks: _blocks.Chunks, question: Question) -> tuple[int, _blocks.Cohorts] | None:
    """The grouped axis and its cohorts, if it has any and no other reduced axis is in pieces."""
    keys, ndim = question.operands.get("groups"), len(chunks)
    # Only a state knows where its block lies, which indices need.
    indices = {"argmin", "argmax"}.intersection(question.statistics)
    if indices or not ndim or not isinstance(keys, Source) or isinstance(keys.blocks[0], da.Array):
        return None
    cut = question.cut_axis(ndim) if ndim > 1 else 0
    split = [axis for axis in question.reduced_axes(ndim) if len(chunks[axis]) > 1]
    if cut is None or split != [cut] or keys.shape != (sum(chunks[cut]),):
        return None
    cohorts = _blocks.cohorts(keys.array(), question.num_groups, chunks[cut])
    return (cut, cohorts) if cohorts else None


def _with_whole_outputs(x: da.Array, question: Question) -> da.Array:
    reduced = question.reduced_axes(x.ndim or 1)
    if not x.size:  # Dask cannot choose the chunks of an empty array.
        x = da.empty(x.shape, dtype=x.dtype, chunks=-1)
    elif any(blocks > 1 for axis, blocks in enumerate(x.numblocks) if axis in reduced):
        x = x.rechunk({axis: -1 if axis in reduced else "auto" for axis in range(x.ndim)})
    return x


def _beside(question: Question, x: da.Array) -> dict[str, da.Array]:
    """The operands that are not datasets, with the rank and the chunks of `x`."""
    arrays = {}
    for name, operand in question.operands.items():
        axes = question.align(name, operand.shape, x.shape).axes
        if isinstance(operand, Dataset):
            continue
        blocks = [
            block if isinstance(block, da.Array) else da.from_array(block, asarray=False)
            for block in operand.blocks
        ]
        array = da.concatenate(blocks) if len(blocks) > 1 else blocks[0]
        if array.size == 1:  # Dask cannot reshape a single value that has empty chunks beside it.
            array = array.rechunk(-1)
        chunks = [own if axis in axes else (1,) for axis, own in enumerate(x.chunks or [(1,)])]
        arrays[name] = array.reshape([sum(own) for own in chunks]).rechunk(tuple(chunks))
    return arrays


@functools.cache
def _client(process: int, settings: _Settings) -> Client:
    """One client for all the tasks of a process."""
    return connect(**dict(settings))


@dataclass(frozen=True)
class _Tasks:
    """What the workers run. Each task returns its value boxed in an array of one object."""

    question: Question
    reduced: tuple[int, ...]
    beside: tuple[str, ...]  # The operands that come in blocks. The question has the datasets.
    settings: _Settings
    merges: bool  # If not, a block has all of its outputs' values, and gives results, not a state.
    cohorts: tuple[int, ...]  # The groups of each block, if each has its own

    def reduce(self, block: Array, *beside: Array, block_info: dict[Any, Any]) -> Array:
        location, whole = block_info[0]["array-location"], block_info[0]["shape"]
        # Blocks do not merge along a kept axis, so there each is described as the whole array.
        offset, shape = [0] * block.ndim, list(block.shape)
        for axis in self.reduced:
            offset[axis], shape[axis] = location[axis][0], whole[axis]
        question = self.question
        if self.merges:
            question = question.for_state(pb.Part(offset=offset, shape=shape))
        for axis, (start, stop) in enumerate(location):
            question = question.for_range((*block.shape[:axis], *whole[axis:]), axis, start, stop)
        operands = dict(question.operands)
        for name, array in zip(self.beside, beside, strict=True):
            in_a_row = name == "groups" and question.cut_axis(block.ndim) is not None
            own = array.ravel() if in_a_row else array
            operands[name] = _operands.operand_of(name, own, question.skipna)
        question = question.with_operands(operands)
        if self.cohorts:
            cut = question.cut_axis(block.ndim) or 0
            question.num_groups = self.cohorts[block_info[0]["chunk-location"][cut]]
        reduce = _spread.state if self.merges else _spread.results
        # A position in an error counts from the block's start.
        with placing(f"in the block at {location}"):
            answer = reduce(self._call(), question, block)
        return _box(answer, block.ndim)

    def merge(self, states: Array, **_: Any) -> Array:
        return _box(bytes(_jobs.merge(self._call(), list(states.flat)).state), states.ndim)

    def finish(self, states: Array, **_: Any) -> Array:
        question = self.question
        finish = _jobs.finishing(question.statistics, question.ddof, question.result_dtype)
        return _box(_jobs.merge(self._call(), list(states.flat), finish).results(), states.ndim)

    def _call(self) -> Call:
        return Call(_client(os.getpid(), self.settings)._pool)


def _box(value: object, ndim: int) -> Array:
    box = np.empty((1,) * ndim, object)
    box[(0,) * ndim] = value
    return box


def _unchanged(states: Array, **_: Any) -> Array:
    return states


def _column(finished: Array, name: str, block_info: dict[Any, Any]) -> Array:
    return np.reshape(finished.item()[name], block_info[None]["chunk-shape"])


def _result_dtype(question: Question, name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    if name in ("count", "argmin", "argmax", *CENSUS):
        return np.dtype(np.int64)
    if "minus" in question.operands:
        dtype = DTYPES[question.result_dtype or pb.DTYPE_FLOAT64]
    elif question.absolute and dtype.kind == "i":
        dtype = np.dtype(f"u{dtype.itemsize}")
    if name in ("min", "max"):
        return dtype
    if question.result_dtype:
        return DTYPES[question.result_dtype]
    if name == "sum" and not is_float(dtype) and "weights" not in question.operands:
        return np.dtype(np.uint64 if dtype.kind == "u" else np.int64)
    return np.dtype(np.float64)
