"""The options that are lists of numbers: what to leave out, a histogram's bins, and quantiles."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpureduce import _wire
from gpureduce._errors import invalid, warn
from gpureduce._numbers import Number, exact, is_float64
from gpureduce._proto import reduce_pb2 as pb


def numbers(name: str, values: Any) -> list[Number]:
    return [_number(name, value) for value in _wire.listed(values)]


def interval(name: str, values: Any) -> tuple[Number, Number]:
    bounds = numbers(name, values)
    if len(bounds) != 2 or not bounds[0] <= bounds[1]:
        raise invalid(f"{name} is {values!r}, but must be (low, high), with low <= high")
    return bounds[0], bounds[1]


def fractions(q: Any) -> list[float]:
    values = _floats("q", numbers("q", q))
    if not values or not all(0 <= value <= 1 for value in values):
        raise invalid(f"q is {q!r}, but must be one or more numbers in [0, 1]")
    return values


def missing_array(values: list[Number], dtype: np.dtype[Any]) -> pb.Array | None:
    if _needs_integers(values, dtype):
        values = [int(value) for value in values if _holds(dtype, value)]
        return _array(values, dtype) if values else None
    return _array(values) if values else None


def range_array(bounds: tuple[Number, Number], dtype: np.dtype[Any]) -> pb.Array:
    if not _needs_integers(list(bounds), dtype):
        return _array(list(bounds))
    low, high = max(bounds[0], np.iinfo(dtype).min), min(bounds[1], np.iinfo(dtype).max)
    if low > high:
        return _array([math.inf, math.inf])
    return _array([math.ceil(low), math.floor(high)], dtype)


def warn_of_collapse(name: str, values: Sequence[Number], dtype: np.dtype[Any]) -> None:
    """Fill values and bounds are rounded to the type of float input, where they may not fit."""
    for value in values:
        rounded = _acts_as(value, dtype)
        if rounded != value and abs(rounded) in (0, math.inf):
            what = f"{'infinite' if rounded else 'zero'} in {dtype}"
            warn(f"{name} holds {float(value)}, which becomes {what}: it acts as {rounded}")


def check_widening(
    missing: Sequence[Number],
    bounds: Sequence[Number],
    where: str,
    own: np.dtype[Any],
    wide: np.dtype[Any],
) -> None:
    """Refuses filters that would leave out other values of type `own` once those are widened."""

    def keeps(value: Number, dtype: np.dtype[Any]) -> bool:
        low, high = [_acts_as(bound, dtype) for bound in bounds] or (-math.inf, math.inf)
        return low <= value <= high and value not in [_acts_as(fill, dtype) for fill in missing]

    for name, given, how in (("missing", missing, "too"), ("valid_range", bounds, "instead")):
        for number in given:
            # If the two types disagree on any value that both hold, they do on one of these.
            values = _acts_as(number, own), _acts_as(number, wide)
            if values[0] != values[1] and any(
                _holds(own, x) and _holds(wide, x) and keeps(x, own) != keeps(x, wide)
                for x in values
            ):
                other = f", or give {values[0]} {how}" if _wire.is_float(own) else ""
                raise invalid(
                    f"{name} holds {number}, which acts differently in the {own} of {where} than "
                    f"in the {wide} that it is widened to: reduce each type on its own{other}"
                )


def _acts_as(number: Number, dtype: np.dtype[Any]) -> Number:
    if not _wire.is_float(dtype):
        return number
    with np.errstate(all="ignore"):
        rounded = float(np.float64(number).astype(dtype))
    # A type without infinities overflows to NaN, but the server takes such a number as infinite.
    overflowed = math.isnan(rounded) and not math.isnan(number)
    return math.copysign(math.inf, number) if overflowed else rounded


def _holds(dtype: np.dtype[Any], number: Number) -> bool:
    if _wire.is_float(dtype):
        return _acts_as(number, dtype) == number
    return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max and not number % 1


class Bins:
    """A histogram's edges, or a number of equal bins and their range."""

    def __init__(self, bins: Any, range: Any) -> None:
        self._edges: list[float] = []
        self._low = self._high = 0.0
        if isinstance(bins, str):
            raise invalid(f"bins must be a number of bins or a list of edges, not {bins!r}")
        if np.iterable(bins):
            if range is not None:
                raise invalid("range goes with a number of bins, not with a list of edges")
            self._edges = _floats("bins", numbers("bins", bins))
            self.count = len(self._edges) - 1
        else:
            if range is None:
                raise invalid(
                    "a histogram needs a list of edges, or bins and range=(low, high): only "
                    "Client.histogram of an array or a dataset can find the range"
                )
            self._low, self._high = _floats("range", interval("range", range))
            self.count = _wire.integer("bins", bins)
        if self.count < 1:
            raise invalid(f"bins is {bins!r}, but must be at least 1, or at least two edges")

    def message(self) -> pb.Histogram:
        if self._edges:
            return pb.Histogram(edges=self._edges)
        return pb.Histogram(bins=self.count, low=self._low, high=self._high)

    def edges(self) -> _wire.Array:
        return np.array(self._edges or np.linspace(self._low, self._high, self.count + 1))


def _number(name: str, value: Any) -> Number:
    number = exact(value)
    if number is None or (isinstance(number, int) and abs(number) > sys.float_info.max):
        raise invalid(f"{name} must hold numbers, not {value!r}")
    return number


def _floats(name: str, values: Sequence[Number]) -> list[float]:
    for value in values:
        if not is_float64(value):
            raise invalid(
                f"{name} holds {value}, which would be rounded to the float64 {float(value)!r}: "
                "pass floats, if that is acceptable"
            )
    return [float(value) for value in values]


def _needs_integers(values: list[Number], dtype: np.dtype[Any]) -> bool:
    inexact = not all(map(is_float64, values))
    return inexact and not _wire.is_float(dtype)


def _array(values: list[Number], dtype: np.dtype[Any] | None = None) -> pb.Array:
    array = np.array(values, np.float64 if dtype is None else dtype)
    return pb.Array(dtype=_wire.DTYPE_CODES[array.dtype], shape=array.shape, data=array.tobytes())
