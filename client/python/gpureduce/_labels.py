"""Puts a labelled array in the order of another: by the names of its axes, then by their labels.

The arrays are NumPy's or Dask's, since only transposing and indexing are asked of them.
"""

import re
import sys
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpureduce import _columns
from gpureduce._columns import is_a
from gpureduce._errors import invalid, warn
from gpureduce._wire import Array

_UNLABELLED = (np.ndarray, np.generic, list, tuple, int, float)
_BY_POSITION = "pass a NumPy array to go by position"


@dataclass(frozen=True, eq=False)
class Axis:
    name: Hashable = None
    index: Any = None  # A pandas index, a list of column names, or None
    listed: bool = False  # Whether it runs along a list, and so may stand for an axis of any name

    @cached_property
    def normalized(self) -> Any:
        """The labels as they are compared."""
        return _composed(self.index)


@dataclass(frozen=True)
class Labels:
    owner: str  # What messages call the array
    axes: tuple[Axis, ...]
    # In xarray, position means nothing, so labels that differ are an error rather than a warning.
    strict: bool = False

    @property
    def names(self) -> list[Hashable]:
        return [_composed_label(axis.name) for axis in self.axes]

    def with_rows(self, index: Any) -> "Labels":
        return replace(self, axes=(replace(self.axes[0], index=index), *self.axes[1:]))


def is_xarray(x: object) -> bool:
    return is_a(x, "xarray", "DataArray", "Variable")


def of(x: Any, owner: str) -> Labels | None:
    if isinstance(x, _UNLABELLED):  # For speed, since `map` may be given very many
        return None
    if is_xarray(x):
        axes = tuple(Axis(dim, _index_along(x, dim)) for dim in x.dims)
        return Labels(owner, axes, strict=True) if axes else None
    if is_a(x, "pandas", "Series", "DataFrame"):
        return Labels(owner, tuple(Axis(index.name, index) for index in x.axes))
    if (columns := _columns.of_table(x)) is not None:
        return Labels(owner, (Axis(), Axis(None, [name for name, _ in columns])))
    return None


def _index_along(x: Any, dim: Hashable) -> Any:
    """An xarray index need not have the name of its dimension."""
    indexes = getattr(x, "indexes", {})
    if dim in indexes:
        return indexes[dim]
    return next(
        (indexes[name] for name in sorted(indexes, key=str) if x[name].dims == (dim,)), None
    )


def axes_by_name(own: Labels, other: Labels) -> list[int] | None:
    """The other array's axis for each of this one's, or None if they go by position."""
    names, wanted = own.names, other.names
    found = {
        axis: wanted.index(name)
        for axis, name in enumerate(names)
        if name is not None and wanted.count(name) == names.count(name) == 1
    }
    lost = [axis for axis in range(len(names)) if axis not in found]
    spare = [axis for axis in range(len(wanted)) if axis not in found.values()]
    if found and len(lost) == len(spare):
        pairs = zip(lost, spare, strict=True)
        found |= {a: b for a, b in pairs if own.axes[a].listed or other.axes[b].listed}
    if len(found) == len(names):
        return [found[axis] for axis in range(len(names))]
    if (
        names != wanted
        and _names_matter(own, other)
        and not (len(names) == 1 and other.axes[0].listed)
    ):
        raise invalid(f"{_other_dimensions(own, other)}: rename them, or {_BY_POSITION}")
    return None


def arranged(array: Any, own: Labels, other: Labels, axes: Sequence[int]) -> Any:
    """The array, whose axes lie along those `axes` of the other, in the order of that one."""
    for axis, along in enumerate(axes):
        mine, theirs = own.axes[axis], other.axes[along]
        # Other lengths are either broadcast, or refused for their shape.
        if _both_labelled(mine, theirs) and len(mine.index) == len(theirs.index):
            order = _order(own, mine, other, theirs)
            array = array if order is None else array[(slice(None),) * axis + (order,)]
        elif _both_labelled(mine, theirs) and own.strict and other.strict:
            _report_mismatch(own, mine, other, theirs)
    return array if list(axes) == sorted(axes) else array.transpose(np.argsort(axes).tolist())


class Stack:
    """Puts each axis of a series of arrays in the order of the first that has labels on it."""

    def __init__(self, *, joins: bool) -> None:
        """With `joins`, they follow each other along axis 0, where their labels may differ."""
        self._joins = joins
        self._first: Labels | None = None
        self.labels: Labels | None = None  # Of the array that `add` gave last

    def add(self, array: Array, own: Labels | None) -> Array:
        self.labels, first = own, self._first
        if own is None or first is None or len(own.axes) != len(first.axes):
            self._first = first or own
            return array
        # Labels that differ get only a warning, since they do no harm where all axes are reduced.
        lenient, kept = replace(first, strict=False), slice(int(self._joins), None)
        axes = axes_by_name(own, lenient)
        if axes is None and own.names[kept] != first.names[kept] and _names_matter(own, first):
            warn_of_position(_other_dimensions(own, first))
        axes = axes or list(range(array.ndim))
        mine = [own.axes[axes.index(along)].index for along in range(len(axes))]
        adopted = tuple(
            replace(axis, index=index) if axis.index is None else axis
            for axis, index in zip(first.axes, mine, strict=True)
        )
        self._first = replace(first, axes=adopted)
        if self._joins:
            self.labels = Labels(own.owner, adopted, own.strict).with_rows(mine[0])
            lenient = lenient.with_rows(None)
        return arranged(array, own, lenient, axes)  # type: ignore[no-any-return]

    def listed(self, owner: str) -> Labels | None:
        """The labels of a list of the arrays."""
        if (first := self._first) is None:
            return None
        # The names that xarray makes up count the axes, to which the list adds one.
        made_up = first.strict and not _names_matter(first)
        axes = (replace(axis, name=None) if made_up else axis for axis in first.axes)
        return Labels(owner, (Axis(listed=True), *axes), first.strict and not made_up)


def concatenated(labels: Sequence[Labels | None]) -> Labels | None:
    """The labels of a stack's arrays, once they are joined along axis 0."""
    known = [each for each in labels if each is not None]
    if not known:
        return None
    rows = [each.axes[0].index for each in known if each.axes[0].index is not None]
    whole = rows[0].append(rows[1:]) if len(rows) == len(labels) else None
    return replace(known[-1].with_rows(whole), owner="the input")


def warn_of_unlabelled(own: Labels, axes: Iterable[int], other: str, start: int = 0) -> None:
    """Warns if `other` ignores the labels of these axes, unless they just count from `start`."""
    for axis in axes:
        index = own.axes[axis].index
        numbered = is_a(index, "pandas", "RangeIndex") and (index.start, index.step) == (
            0 if axis else start,
            1,
        )
        if (len(own.axes) > 1 and _names_matter(own)) or not (index is None or numbered):
            warn_of_position(f"{own.owner} has labels, but {other} has none")
            return


class RowFinder:
    """Finds an operand's rows for one array after another, before the later ones are known."""

    def __init__(self, own: Labels, axis: int) -> None:
        self._own, self._axis = own, own.axes[axis]
        self._used = np.zeros(len(self._axis.index), bool)

    def find(self, other: Labels, start: int) -> Array | None:
        """The operand's positions for an array's rows, or None for those from `start` on."""
        mine, theirs = self._axis, other.axes[0]
        if theirs.index is None:
            return None
        window = slice(start, start + len(theirs.index))
        beside = Axis(mine.name, mine.index[window])
        if not _equal(beside, theirs):
            if not _is_unique(mine.normalized):
                _refuse_duplicates(self._own, beside, other, theirs)
            elif (found := _find(theirs, mine)) is not None and not self._used[found].any():
                self._used[found] = True
                return found
            _report_mismatch(self._own, beside, other, theirs)
        self._used[window] = True
        return None


def _names_matter(*arrays: Labels) -> bool:
    """Whether all are xarray's, with names of dimensions that are not its own dim_0, dim_1..."""
    return all(
        each.strict and not all(re.fullmatch(r"dim_\d+", str(name)) for name in each.names)
        for each in arrays
    )


def _other_dimensions(own: Labels, other: Labels) -> str:
    names, wanted = tuple(own.names), tuple(other.names)
    return f"{own.owner} has the dimensions {names}, but {other.owner} has {wanted}"


def _both_labelled(mine: Axis, theirs: Axis) -> bool:
    return mine.index is not None and theirs.index is not None


def _order(own: Labels, mine: Axis, other: Labels, theirs: Axis) -> Array | None:
    """The positions in `mine` of the labels of `theirs`, or None to go by position."""
    if _equal(mine, theirs):
        return None
    if not _is_unique(mine.normalized):
        _refuse_duplicates(own, mine, other, theirs)
    elif (found := _find(theirs, mine)) is not None:
        return found
    _report_mismatch(own, mine, other, theirs)
    return None


def _equal(mine: Axis, theirs: Axis) -> bool:
    def same(a: Any, b: Any) -> bool:
        if isinstance(a, list) or isinstance(b, list):
            return list(a) == list(b)
        return bool(a.equals(_with_levels_of(a, b)))

    return same(mine.index, theirs.index) or same(mine.normalized, theirs.normalized)


def _find(wanted: Axis, among: Axis) -> Array | None:
    """Where each label is among unique ones. None if any is absent, or is wanted twice."""
    normalized = among.normalized
    if isinstance(normalized, list):
        places = {label: place for place, label in enumerate(normalized)}
        found = np.array([places.get(label, -1) for label in wanted.normalized], np.intp)
    elif normalized.nlevels == getattr(wanted.normalized, "nlevels", 1):
        found = normalized.get_indexer(_with_levels_of(normalized, wanted.normalized))
    else:
        return None
    return found if (found >= 0).all() and _is_unique(wanted.normalized) else None


def _is_unique(normalized: Any) -> bool:
    return (
        len(set(normalized)) == len(normalized)
        if isinstance(normalized, list)
        else bool(normalized.is_unique)
    )


def _with_levels_of(model: Any, index: Any) -> Any:
    """A MultiIndex with its levels in another's order, if they have the same names."""
    names = list(getattr(index, "names", ()))
    if len(set(names)) == len(names) == model.nlevels > 1 and set(names) == set(model.names):
        return index.reorder_levels([names.index(name) for name in model.names])
    return index


def _composed(index: Any) -> Any:
    if isinstance(index, list):
        return [_composed_label(label) for label in index]
    pandas = sys.modules["pandas"]
    if index.nlevels > 1:
        levels = [_composed(index.get_level_values(level)) for level in range(index.nlevels)]
        return pandas.MultiIndex.from_arrays(levels, names=index.names)
    if index.dtype.kind not in "OU":
        return index
    # As objects, intervals also match only each other, and not the numbers within them.
    labels = np.fromiter(map(_composed_label, index.tolist()), object, len(index))
    return pandas.Index(labels, object, tupleize_cols=False)


def _composed_label(label: Any) -> Any:
    return unicodedata.normalize("NFC", label) if isinstance(label, str) else label


def _refuse_duplicates(own: Labels, mine: Axis, other: Labels, theirs: Axis) -> None:
    if set(mine.normalized) == set(theirs.normalized):
        raise invalid(
            f"{own.owner} has the labels of {other.owner} in another order, but some repeat, so "
            f"they cannot be matched: make them unique, or {_BY_POSITION}"
        )


def _report_mismatch(own: Labels, mine: Axis, other: Labels, theirs: Axis) -> None:
    along = "" if theirs.name is None else f" along {theirs.name!r}"
    problem = (
        f"{own.owner} and {other.owner} do not hold the same labels{along} "
        f"({_sample(mine)} and {_sample(theirs)})"
    )
    if own.strict and other.strict:
        raise invalid(f"{problem}: select the same ones, as with xarray.align, or {_BY_POSITION}")
    warn_of_position(problem)


def warn_of_position(problem: str) -> None:
    warn(f"{problem}, so they are matched by position: if that is right, pass a NumPy array")


def _sample(axis: Axis) -> str:
    shown = [str(label) for label in axis.index[:4]]
    return f"[{', '.join(shown)}{', ...' * (len(axis.index) > len(shown))}]"
