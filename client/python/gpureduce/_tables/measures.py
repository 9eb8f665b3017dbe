"""Asks a server about one column or pair of columns, and makes Arrow arrays of the answers."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import grpc
import numpy as np
import pyarrow as pa

from gpureduce._dataset import Dataset
from gpureduce._errors import Error, invalid
from gpureduce._state import State
from gpureduce._tables import totals
from gpureduce._tables.columns import Column, Vector, decimals, is_moment
from gpureduce._tables.query import ROWS, SQUARES, Measure
from gpureduce._tables.records import Opened
from gpureduce._tables.threads import concurrently
from gpureduce._tables.totals import Totals
from gpureduce._wire import Array

if TYPE_CHECKING:
    from gpureduce._client import Client

# A measure before rounding: a server's state; totals, if it has decimals; or None if it has only
# had a column of the type null. Groups past its end have no values.
Unrounded = State | list[Totals] | None
Arrays = dict[str, Any]  # An Arrow array for each statistic

_FETCHED_AT_ONCE = 1 << 22


def fetched(gpu: Client, vector: Vector) -> Array:
    """A vector's values. A dataset's come as maxima of segments of one, which any server gives."""
    if not isinstance(vector, Dataset):
        return vector
    values = np.empty(vector.shape, vector.dtype)

    def fetch(start: int) -> None:
        run = slice(start, start + _FETCHED_AT_ONCE)
        values[run] = gpu.max(vector[run], segment_size=1)

    concurrently(fetch, range(0, len(values), _FETCHED_AT_ONCE))
    return values


@dataclass(frozen=True)
class Rows:
    """Columns and their rows' groups, either all in this process or all on the server."""

    gpu: Client
    columns: Mapping[str, Column]
    codes: Vector
    groups: int
    skipna: bool
    both_valid: Callable[[str, str], Vector]

    def type_of(self, name: str) -> Any:
        return pa.int32() if name == ROWS else self.columns[name].type

    def results(self, measure: Measure, statistics: list[str], ddof: int) -> Arrays:
        kind = self.type_of(measure.column)
        if not self._is_decimal(measure):
            try:
                return _arrays(self._stats(measure, statistics, ddof), kind, self.groups)
            except Error as error:
                if error.code != grpc.StatusCode.OUT_OF_RANGE:  # Its state holds any integer sum.
                    raise
        unrounded = self.unrounded(measure, statistics)
        return rounded(self.gpu, unrounded, measure, statistics, kind, self.groups, ddof)

    def unrounded(self, measure: Measure, statistics: list[str]) -> Unrounded:
        values, options = self._request(measure, statistics)
        if any(pa.types.is_null(self.type_of(name)) for name in measure.names):
            return None
        if not self._is_decimal(measure):
            return self.gpu.partial(values, ["count", *statistics], **options)

        def totals_of(vector: Vector, asked: list[str], *units: totals.Number) -> list[Totals]:
            state = self.gpu.partial(vector, asked, **options)
            return list(totals.of_state(bytes(state), *units))

        columns = [self.columns[name] for name in measure.names]
        units = list(map(_unit, columns))
        needed = [name for name in statistics if name in (*SQUARES, "min", "max", "count_nonzero")]
        low = totals_of(values, ["sum", *needed], *units)
        if (high := columns[0].high) is None:
            return low
        upper = totals_of(high, ["sum"], units[0] * 2**64)
        return [a._replace(x=a.x + b.x) for a, b in zip(low, upper, strict=True)]

    def quantiles(self, measure: Measure, q: list[float]) -> list[Any]:
        values, options = self._request(measure, ["quantile"])
        if self._is_decimal(measure):
            return self._decimal_quantiles(self.columns[measure.column], values, q)
        nulls = None
        if self._may_be_empty(options):
            nulls = self.gpu.count(values, **options)[: self.groups] == 0
        found = self.gpu.quantile(values, q, **options)
        return [_with_nulls(each[: self.groups], nulls) for each in found]

    def _decimal_quantiles(self, column: Column, values: Vector, q: list[float]) -> list[Any]:
        """A server would round the digits before they are scaled, so these are selected here."""
        used = slice(None) if column.valid is None else fetched(self.gpu, column.valid) != 0
        digits, codes = fetched(self.gpu, values)[used], fetched(self.gpu, self.codes)[used]
        digits, unit = digits[np.lexsort((digits, codes))], _unit(column)
        counts = np.bincount(codes, minlength=self.groups)
        runs = list(zip((np.cumsum(counts) - counts).tolist(), counts.tolist(), strict=True))

        def at(position: Fraction) -> float:
            low, high = int(digits[math.floor(position)]), int(digits[math.ceil(position)])
            return float((low + (high - low) * (position % 1)) * unit)

        found = [[at(start + Fraction(p) * (n - 1)) if n else 0 for start, n in runs] for p in q]
        return [_with_nulls(np.array(each, np.float64), counts == 0) for each in found]

    def _stats(self, measure: Measure, statistics: list[str], ddof: int) -> dict[str, Array]:
        values, options = self._request(measure, statistics)
        if len(statistics) > 1 or measure.other is not None or self._may_be_empty(options):
            return self.gpu.stats(values, statistics, ddof=ddof, **options)
        # With many groups, their counts would be half of the answer.
        return {statistics[0]: getattr(self.gpu, statistics[0])(values, ddof=ddof, **options)}

    def _may_be_empty(self, options: dict[str, Any]) -> bool:
        return self.skipna or options["where"] is not None or not len(self.codes)

    def _is_decimal(self, measure: Measure) -> bool:
        return any(pa.types.is_decimal128(self.type_of(name)) for name in measure.names)

    def _request(self, measure: Measure, statistics: list[str]) -> tuple[Vector, dict[str, Any]]:
        columns = {name: self.columns[name] for name in measure.names if name != ROWS}
        for name, column in columns.items():
            possible = {"count", "min", "max"} if is_moment(column.type) else {"count"}
            lacks_numbers = column.values is None or is_moment(column.type)
            if lacks_numbers and (odd := set(statistics) - possible):
                raise invalid(
                    f"column {name!r} is {column.type}, but {min(odd)} needs numbers: integers, "
                    "floats, booleans, or decimals of up to 38 digits"
                )
            if column.high is not None and (odd := set(statistics) - {"count", "sum", "mean"}):
                raise invalid(
                    f"column {name!r} has only count, sum and mean: {min(odd)} needs decimals "
                    "that fit 64 bits once their common trailing zeros go"
                )
        masks = [column.valid for column in columns.values() if column.valid is not None]
        options = {
            "groups": self.codes,
            "num_groups": max(self.groups, 1),
            "skipna": self.skipna,
            "where": self.both_valid(*columns) if len(masks) == 2 else next(iter(masks), None),
        }
        if measure.other is not None:
            options["other"] = columns[measure.other].values
        # Whatever has only a count is counted by its codes, which are there already.
        values = None if measure.column == ROWS else columns[measure.column].values
        return self.codes if values is None else values, options


def rounded(
    gpu: Client,
    unrounded: Unrounded,
    measure: Measure,
    statistics: list[str],
    kind: Any,
    groups: int,
    ddof: int,
) -> Arrays:
    """`kind` is the type of the measure's first column."""
    if not isinstance(unrounded, State):
        each = [*(unrounded or ()), *[Totals()] * groups][:groups]
        return {name: _of_totals(each, measure.column, name, kind, ddof) for name in statistics}
    try:
        return _arrays(gpu.finish(unrounded, statistics, ddof=ddof), kind, groups)
    except Error as error:
        if error.code != grpc.StatusCode.OUT_OF_RANGE:
            raise
    others = ["count", *(name for name in statistics if name != "sum")]
    arrays = _arrays(gpu.finish(unrounded, others, ddof=ddof), kind, groups)
    opened = Opened(bytes(unrounded))
    sums = [int((opened.numbers(record) or [0])[0]) for record in opened.records()]
    sums += [0] * (groups - len(sums))
    return arrays | {"sum": decimals(measure.column, sums, arrays["count"].to_numpy() == 0, 0)}


def _unit(column: Column) -> totals.Number:
    return Fraction(10) ** (column.zeros - column.type.scale) if column.is_decimal else 1


def _arrays(results: Mapping[str, Array], kind: Any, groups: int) -> Arrays:
    """Without "count", every group has values."""
    padded = {
        name: each[:groups] if len(each) >= groups else np.pad(each, (0, groups - len(each)))
        for name, each in results.items()
    }
    empty = padded["count"] == 0 if "count" in padded else None
    arrays = {}
    for name, values in padded.items():
        nulls = None if name == "count" else empty
        if name == "count_nan" and nulls is not None:  # It counts what skipna left out.
            nulls = nulls & (values == 0)
        if name in ("min", "max") and kind == pa.bool_():
            values = values != 0
        arrays[name] = _with_nulls(values, nulls)
        if name in ("min", "max") and is_moment(kind):
            arrays[name] = arrays[name].view(kind)
    return arrays


def _of_totals(each: Sequence[Totals], column: str, statistic: str, kind: Any, ddof: int) -> Any:
    counts = np.array([int(group.used) for group in each], np.int64)
    if statistic == "count":
        return pa.array(counts)
    if statistic.startswith("count_"):
        found = [int(group.nonzero) if statistic == "count_nonzero" else 0 for group in each]
        return _with_nulls(np.array(found, np.int64), counts == 0)
    if statistic in ("sum", "min", "max") and pa.types.is_decimal128(kind):
        field, unit = "x" if statistic == "sum" else statistic, Fraction(10) ** kind.scale
        digits = [int(getattr(group, field) * unit) for group in each]
        return decimals(column, digits, counts == 0, kind.scale)
    floats = np.array([group.rounded(statistic, ddof) for group in each], np.float64)
    return _with_nulls(floats, counts == 0)


def _with_nulls(values: Array, nulls: Array | None) -> Any:
    if values.dtype.kind not in "biuf" or (values.dtype.kind == "f" and values.itemsize < 4):
        values = values.astype(np.float32)  # A narrow float, from the command line
    return pa.array(values, mask=nulls if nulls is not None and nulls.any() else None)
