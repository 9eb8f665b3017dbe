"""Gives outputs with too few values what xarray does: a NaN, or for a position an error."""

import math
from typing import Any

import numpy as np

from gpureduce._dataset import Dataset
from gpureduce._errors import invalid
from gpureduce._question import with_count
from gpureduce._wire import is_float
from gpureduce.xarray._placement import is_lazy

POSITIONS = frozenset({"argmin", "argmax"})
# Of no values these are 0, but xarray makes every empty bin NaN.
NAN_IF_EMPTY = ("sum", "norm")


class Vacancies:
    """Chooses a result's type without reading any value, since a lazy result needs it first."""

    def __init__(self, values: Any, options: dict[str, Any], later_axes: int, min_count: int):
        self._min_count = min_count
        self._floats = is_float(values.dtype)
        self._booleans = values.dtype == bool and "minus" not in options
        self._occupied: Any = None  # Which bins have positions, unless all are known to.
        self._fewest = math.prod(  # The least count that an output of integers can have.
            values.shape[axis] for axis in options["axis"] if axis != options.get("by_axis")
        )
        if (keys := options.get("groups")) is not None:
            members = np.bincount(keys + 1, minlength=options["num_groups"] + 1)[1:]
            self._fewest *= 0 if is_lazy(keys) else int(members.min())
            if is_lazy(keys) or not members.all():
                self._occupied = (members > 0).reshape(-1, *[1] * later_axes)
        filtered = options.keys() & {"where", "missing", "valid_range", "other"}
        files = [y for y in (values, *options.values()) if isinstance(y, Dataset)]
        if filtered or np.ma.is_masked(values) or any(y._missing for y in files):
            self._fewest = 0

    def needs(self, statistics: list[str]) -> list[str]:
        """The statistics to ask for. The count doubles the answer, so it comes only if it must."""
        checked = POSITIONS if self._floats else {*POSITIONS, "min", "max"}
        counted = self._min_count > 0 or not checked.isdisjoint(statistics)
        return with_count(statistics) if counted else statistics

    def marked(self, results: dict[str, Any], statistics: list[str]) -> dict[str, Any]:
        count = results.get("count")
        return {name: self._marked(name, results[name], count) for name in statistics}

    def _marked(self, name: str, result: Any, count: Any) -> Any:
        integers = result.dtype.kind in "iu"
        if name in ("min", "max") and integers:
            if self._fewest == 0:
                return _nan_unless(count > 0, result)
            return _never_vacant(name, result, count).astype(
                bool if self._booleans else result.dtype
            )
        if name in POSITIONS:
            return _never_vacant(name, result, count)
        if name == "sum" and integers and self._booleans:
            result = result.astype(np.int64)
        if name == "sum" and self._min_count > (self._fewest if integers else 0):
            return _nan_unless(count >= self._min_count, result)
        if name in NAN_IF_EMPTY and self._occupied is not None:
            return _nan_unless(self._occupied, result)
        return result


def _nan_unless(keep: Any, result: Any) -> Any:
    floats = result if is_float(result.dtype) else result.astype(np.float64)
    return np.where(keep, floats, np.array(np.nan, floats.dtype))


def _never_vacant(name: str, result: Any, count: Any) -> Any:
    def checked(block: Any, counts: Any) -> Any:
        if not np.all(counts):
            raise invalid(f"an output has no values, or only NaNs, so it has no {name}")
        return block

    if is_lazy(result):
        return result.map_blocks(checked, count, dtype=result.dtype)
    return checked(result, count)
