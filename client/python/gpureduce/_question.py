"""A call's options, checked and ready to be sent with any array."""

import contextlib
import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpureduce import _filters, _labels, _operands, _wire
from gpureduce._dataset import TEMPORARY, Dataset, home_of, reference
from gpureduce._errors import InvalidArgumentError, check_options, invalid, warn
from gpureduce._operands import Alignment
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._route import Home
from gpureduce._source import Source
from gpureduce._wire import integer, integers

Axis = int | Sequence[int] | None
Statistics = str | Iterable[str]

NO_QUANTILE_STATES = (
    "quantiles take several passes over all the values, so they have no state, and those of parts "
    "or blocks cannot be merged: use Client.quantile or Client.median on the whole array"
)


class FilterOptions(TypedDict, total=False):
    skipna: bool
    missing: ArrayLike | None
    valid_range: Sequence[float] | None
    where: ArrayLike | Dataset | None


class HistogramOptions(FilterOptions, total=False):
    keepdims: bool


class _CutOptions(HistogramOptions, total=False):
    segment_size: int | None
    offsets: ArrayLike | None
    by_axis: int | None
    groups: ArrayLike | Dataset | None
    num_groups: int | None


class QuantileOptions(_CutOptions, total=False):
    result_dtype: DTypeLike | None


class PairOptions(QuantileOptions, total=False):
    ddof: int


class StateOptions(_CutOptions, total=False):
    weights: ArrayLike | Dataset | None
    minus: ArrayLike | Dataset | None
    other: ArrayLike | Dataset | None
    absolute: bool
    bins: ArrayLike | None
    range: Sequence[float] | None


class Options(StateOptions, total=False):
    ddof: int
    result_dtype: DTypeLike | None


OPTION_NAMES = ["axis", *Options.__annotations__]
# The counts that tell a NaN from a value that is left out.
CENSUS = frozenset({"count_nonzero", "count_inf", "count_nan"})
_RESULT_DTYPES = (pb.DTYPE_FLOAT16, pb.DTYPE_BFLOAT16, pb.DTYPE_FLOAT32, pb.DTYPE_FLOAT64)


class Question:
    """Everything in a request but the array. The server checks what is not needed here."""

    def __init__(
        self,
        statistics: Statistics,
        axis: Axis = None,
        /,
        *,
        keepdims: bool = False,
        skipna: bool = False,
        segment_size: int | None = None,
        offsets: ArrayLike | None = None,
        by_axis: int | None = None,
        num_groups: int | None = None,
        absolute: bool = False,
        missing: ArrayLike | None = None,
        valid_range: Sequence[float] | None = None,
        bins: ArrayLike | None = None,
        range: Sequence[float] | None = None,
        ddof: int = 0,
        result_dtype: DTypeLike | None = None,
        **operands: object,
    ) -> None:
        check_options(operands, OPTION_NAMES)
        self.statistics = statistic_names(statistics)
        self.axis = [] if axis is None else integers("axis", axis)
        if axis is not None and not self.axis:
            raise invalid("axis=() reduces nothing: name an axis, or pass None for all of them")
        self.keepdims = bool(keepdims)
        self.skipna = bool(skipna)
        self.segment_size = None if segment_size is None else integer("segment_size", segment_size)
        if self.segment_size is not None and self.segment_size < 1:
            raise invalid(f"segment_size is {segment_size}, but must be at least 1")
        self.offsets = None if offsets is None else _bounds(offsets)
        self.by_axis = None if by_axis is None else integer("by_axis", by_axis)
        if (operands.get("groups") is None) != (num_groups is None):
            raise invalid("groups and num_groups must be given together")
        self.num_groups = 0 if num_groups is None else integer("num_groups", num_groups)
        if num_groups is not None and self.num_groups < 1:
            raise invalid(f"num_groups is {num_groups}, but must be at least 1")
        self.operands = {
            name: _operands.operand_of(name, operands[name], self.skipna)
            for name in _operands.NAMES
            if operands.get(name) is not None
        }
        self.absolute = bool(absolute)
        self.missing = [] if missing is None else _filters.numbers("missing", missing)
        self.valid_range = (
            None if valid_range is None else _filters.interval("valid_range", valid_range)
        )
        self.bins = None if bins is None and range is None else _filters.Bins(bins, range)
        self.quantiles: list[float] = []
        self.ddof = integer("ddof", ddof)
        self.result_dtype = result_dtype_code(result_dtype)
        self.return_state = False
        self.part: pb.Part | None = None
        self._checked_types: set[np.dtype[Any]] = set()  # Shared with its copies, to warn once.

    @property
    def segmented(self) -> bool:
        """Whether segments or groups cut an axis."""
        return self.segment_size is not None or self.offsets is not None or self.num_groups > 0

    @property
    def filtered(self) -> bool:
        return bool(self.missing or self.valid_range)

    @property
    def streams_operands(self) -> bool:
        return any(map(_operands.is_streamed, self.operands.values()))

    @property
    def has_labels(self) -> bool:
        """Whether any operand has labels that are still to be matched with an array's."""
        return any(isinstance(y, Source) and y.labels for y in self.operands.values())

    def check_filters(self, dtype: np.dtype[Any]) -> None:
        if self.filtered and dtype not in self._checked_types:
            self._checked_types.add(dtype)
            _filters.warn_of_collapse("missing", self.missing, dtype)
            _filters.warn_of_collapse("valid_range", self.valid_range or (), dtype)

    def check_input(self, x: Source | Dataset, start: int = 0) -> None:
        """Speaks up where types or labels that are not sent matter. `x` is rows from `start`."""
        if self.filtered and _wire.is_float(x.dtype):
            types = x.own_types if isinstance(x, Source) else x._own_types or {}
            for own, where in types.items():
                _filters.check_widening(self.missing, self.valid_range or (), where, own, x.dtype)
        if isinstance(x, Dataset):
            self._check_units(x)
        for name, y in self.operands.items():
            if isinstance(x, Dataset) and isinstance(y, Source) and y.labels:
                _labels.warn_of_unlabelled(y.labels, range(len(y.shape)), "a dataset")
            elif isinstance(y, Dataset) and isinstance(x, Source) and x.labels:
                with contextlib.suppress(InvalidArgumentError):  # The request reports a bad shape.
                    axes = self.align(name, y.shape, (-1, *x.shape[1:])).axes
                    _labels.warn_of_unlabelled(x.labels, axes, "a dataset", start)
            elif isinstance(y, Dataset) and isinstance(x, Dataset) and x.dims and y.dims:
                with contextlib.suppress(InvalidArgumentError):
                    self.align(name, y.shape, x.shape).warn_of_other_dimensions(y.dims, x.dims)

    def _check_units(self, x: Dataset) -> None:
        """Writers choose an origin for each variable of dates, so their units seldom agree."""
        units, y = str(x.attrs.get("units", "")), self.operands.get("minus")
        if (
            units
            and isinstance(y, Dataset)
            and (theirs := str(y.attrs.get("units", units))) != units
        ):
            warn(f"minus is subtracted as it is, though the units differ: {units!r} and {theirs!r}")
        if self.return_state and " since " in units:
            warn(f"a state keeps no units, so merge it only with those of dates in {units!r}")

    def home(self, values: object = None) -> Home | None:
        return home_of(values, *self.operands.values())

    def for_state(self, part: pb.Part | None) -> "Question":
        question = copy.copy(self)
        question.return_state, question.part = True, part
        return question

    def with_operands(self, operands: dict[str, _operands.Operand]) -> "Question":
        question = copy.copy(self)
        question.operands = operands
        return question

    def for_range(self, shape: Sequence[int], axis: int, start: int, stop: int) -> "Question":
        """With the operands of a range of an array's positions along one axis."""
        cut = {
            name: self.align(name, operand.shape, shape).cut(operand, axis, start, stop)
            for name, operand in self.operands.items()
        }
        return self.with_operands(cut)

    def align(self, name: str, own: Sequence[int], shape: Sequence[int]) -> Alignment:
        """Checks the shape of an operand against the array's."""
        if not shape:  # The wire has no scalar input.
            own, shape = own or (1,), (1,)
        if name == "groups":
            return Alignment.of_groups(own, shape, self.cut_axis(len(shape)))
        return Alignment.of_broadcast(name, own, shape, self.reduced_axes(len(shape)))

    def reduced_axes(self, ndim: int) -> list[int]:
        for axis in self.axis:
            if not -ndim <= axis < ndim:
                raise invalid(f"axis {axis} is out of range for an array of {ndim} dimensions")
        return sorted(axis % ndim for axis in self.axis) or list(range(ndim))

    def cut_axis(self, ndim: int) -> int | None:
        """The axis that segments or groups cut, or None for the flattened array."""
        if self.by_axis is None:
            return self.reduced_axes(ndim)[0] if self.axis else None
        if not -ndim <= self.by_axis < ndim or self.by_axis % ndim not in self.reduced_axes(ndim):
            raise invalid(f"by_axis {self.by_axis} is not one of the reduced axes")
        return self.by_axis % ndim

    def output_axes(self, ndim: int) -> list[int | None]:
        """For each axis of the results, the array's that it keeps, if any. `axis` must be set."""
        reduced = self.reduced_axes(ndim)
        cut = self.cut_axis(ndim) if self.segmented else None
        axes = [
            None if axis in reduced else axis
            for axis in range(ndim)
            if axis not in reduced or axis == cut or self.keepdims
        ]
        return [None, *axes] if self.quantiles else [*axes, None] if self.bins else axes

    def runs(self, shape: Sequence[int]) -> int:
        """The number of segments, groups or bins."""
        if self.bins:
            return self.bins.count
        if self.num_groups:
            return self.num_groups
        if self.offsets is not None:
            return len(self.offsets) - 1
        if self.segment_size is None:
            return 1
        axis = self.cut_axis(len(shape))
        return -(-(math.prod(shape) if axis is None else shape[axis]) // self.segment_size)

    def outputs(self, shape: Sequence[int]) -> float:
        """How many outputs there are for an array of this shape; infinite if it cannot tell."""
        if self.part is not None and self.segment_size is not None:
            return math.inf
        reduced = self.reduced_axes(len(shape))
        kept = math.prod(length for axis, length in enumerate(shape) if axis not in reduced)
        return kept * self.runs(shape) * max(len(self.quantiles), 1)

    def most_answer_bytes(self, shape: Sequence[int]) -> float:
        """No result is wider than 8 bytes."""
        return self.outputs(shape) * 8 * max(len(self.statistics), 1)

    def request(
        self, dtype: np.dtype[Any], shape: Sequence[int], dataset: Dataset | None = None
    ) -> pb.ReduceRequest:
        """The request without its values, offsets and streamed operands."""
        self.check_filters(dtype)
        if dataset is not None and not dataset.name.startswith(TEMPORARY):
            self.check_input(dataset)
        for name, operand in self.operands.items():
            self.align(name, operand.shape, shape)
        operands: dict[str, Any] = {
            name: _operands.message(y, len(shape) or 1) for name, y in self.operands.items()
        }
        array = pb.Array(dtype=_wire.DTYPE_CODES[dtype], shape=shape or [1])
        return pb.ReduceRequest(
            array=array if dataset is None else None,
            dataset=None if dataset is None else reference(dataset),
            statistics=[_wire.STATISTICS[name] for name in self.statistics],
            axis=self.axis,
            keepdims=self.keepdims and len(shape) > 0,  # The wire has no scalar input.
            skipna=self.skipna,
            ddof=self.ddof,
            result_dtype=self.result_dtype,
            segment_size=self.segment_size,
            by_axis=self.by_axis,
            return_state=self.return_state,
            part=self.part,
            num_groups=self.num_groups,
            absolute=self.absolute,
            missing=_filters.missing_array(self.missing, dtype),
            valid_range=self.valid_range and _filters.range_array(self.valid_range, dtype),
            histogram=self.bins.message() if self.bins else None,
            quantiles=self.quantiles,
            **operands,
        )

    def opening(self, request: pb.ReduceRequest) -> Iterator[bytes]:
        """The frames of a job that come before its values."""
        yield _wire.header(request)
        if self.offsets is not None:
            step = _wire.CHUNK_BYTES // self.offsets.itemsize
            for start in range(0, len(self.offsets), step):
                yield _wire.offsets(self.offsets[start : start + step])

    def body(
        self, dtype: np.dtype[Any], shape: Sequence[int], chunks: Iterable[memoryview]
    ) -> Iterator[_wire.Frame]:
        """The frames that follow those."""
        streamed = [
            (self.align(name, operand.shape, shape), operand)
            for name, operand in self.operands.items()
            if isinstance(operand, Source) and _operands.is_streamed(operand)
        ]
        yield from _operands.interleaved(chunks, dtype.itemsize, streamed)
        yield _wire.END


def statistic_names(statistics: Statistics) -> list[str]:
    names = [statistics] if isinstance(statistics, str) else list(statistics)
    known = ", ".join(_wire.STATISTICS)
    if not names:
        raise invalid(f"statistics is empty: name some of {known}")
    for name in names:
        if isinstance(name, str) and name in ("quantile", "quantiles", "median"):
            raise invalid(f"{name} cannot be one of the statistics: {NO_QUANTILE_STATES}")
        if not isinstance(name, str) or name not in _wire.STATISTICS:
            raise invalid(f"unknown statistic {name!r}: there are {known}")
    return names


def with_count(statistics: Statistics) -> list[str]:
    return list(dict.fromkeys(["count", *statistic_names(statistics)]))


def result_dtype_code(dtype: DTypeLike | None) -> Any:
    if dtype is None:
        return pb.DTYPE_UNSPECIFIED
    for code in _RESULT_DTYPES:
        if _wire.DTYPES[code] == dtype:
            return code
    raise invalid(f"result_dtype is {dtype!r}, but must be float16, bfloat16, float32 or float64")


def _bounds(offsets: ArrayLike) -> _wire.Array:
    source = Source.of(offsets, False, "offsets")
    bounds = source.array().reshape(source.shape)
    if bounds.ndim != 1 or bounds.size == 0 or bounds.dtype.kind not in "iu":
        raise invalid(
            f"offsets must be a list of at least one integer, not {bounds.dtype} values of shape "
            f"{bounds.shape}"
        )
    integer("each of offsets", int(bounds.max()))
    return bounds.astype(np.int64)
