"""Turns what `groupby` and `resample` are given into keys and labels, through xarray's groupers."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.groupers import (
    BinGrouper,
    Grouper,
    Resampler,
    SeasonResampler,
    TimeResampler,
    UniqueGrouper,
)

from gpureduce._errors import check_options, invalid
from gpureduce.xarray import _remote

_BIN_OPTIONS = ("right", "labels", "precision", "include_lowest", "duplicates")
_PERIOD_OPTIONS = ("closed", "label", "offset", "origin")


@dataclass(frozen=True)
class Grouping:
    keys: xr.Variable  # Each position's group, counted through `sizes` in C order, or -1 for none
    sizes: dict[Hashable, int]  # The dimensions that the groups make
    coords: dict[Hashable, xr.Coordinates]  # The labels of those that have any
    indexes: xr.Dataset  # The labels of the keys' own dimensions, which the values may lack

    def apart_along(self, dim: Hashable) -> "Grouping":
        """Keeps one of the keys' own dimensions, by giving each position its own groups."""
        if dim in self.sizes:
            raise invalid(f"{dim!r} names groups, so it must be among the reduced dimensions")
        length = self.keys.sizes[dim]
        keys = _combined(xr.Variable((dim,), np.arange(length)), self.keys, self.count)
        return replace(self, keys=keys, sizes={dim: length} | self.sizes)

    @property
    def count(self) -> int:
        return int(np.prod(list(self.sizes.values())))


def by_keys(x: xr.DataArray | xr.Dataset, group: Any, groupers: Mapping[Any, Any]) -> Grouping:
    if isinstance(group, Mapping) and not groupers:
        group, groupers = None, group
    several = isinstance(group, list | tuple)
    keys = [] if group is None else list(group) if several else [group]
    if bool(keys) == bool(groupers):
        raise invalid("groupby takes either names and arrays, or groupers by name")
    for name, grouper in groupers.items():
        if not isinstance(grouper, Grouper):
            raise invalid(f"{name}={grouper!r} is neither a grouper nor an option of groupby")
    pairs = [*groupers.items(), *((key, UniqueGrouper()) for key in keys)]
    whole, *rest = (_factorized(x, key, grouper) for key, grouper in pairs)
    for each in rest:
        for name in whole.sizes.keys() & each.sizes.keys():
            raise invalid(f"two keys are named {name!r}: rename one")
        _check_labels(whole.indexes, each.indexes)
        whole = Grouping(
            _combined(whole.keys, each.keys, each.count),
            whole.sizes | each.sizes,
            whole.coords | each.coords,
            whole.indexes.assign_coords(each.indexes.coords),
        )
    return whole


def by_bins(x: xr.DataArray | xr.Dataset, key: Any, bins: Any, options: dict[str, Any]) -> Grouping:
    check_options(options, _BIN_OPTIONS)
    return _factorized(x, key, BinGrouper(bins, **options))


def by_periods(
    x: xr.DataArray | xr.Dataset, indexer: Mapping[Hashable, Any] | None, options: dict[str, Any]
) -> Grouping:
    named: dict[Hashable, Any] = dict(indexer or {})
    variables = list(x.variables if isinstance(x, xr.Dataset) else x.coords)
    check_options(options, [*_PERIOD_OPTIONS, *map(str, variables)])
    named |= {name: value for name, value in options.items() if name not in _PERIOD_OPTIONS}
    if len(named) != 1:
        raise invalid(f'resample takes one coordinate, as in time="MS", not {list(named)}')
    ((name, period),) = named.items()
    given = {key: options[key] for key in _PERIOD_OPTIONS if options.get(key) is not None}
    if not isinstance(period, Resampler):
        period = TimeResampler(period, **given)
    elif given:
        raise invalid(f"a resampler has its own settings, so it takes no {', '.join(given)}")
    return _factorized(x, name, period)


def _factorized(x: xr.DataArray | xr.Dataset, key: Any, grouper: Grouper) -> Grouping:
    array = _key_array(x, key)
    if _remote.of(array.variable) is not None:
        array = array.copy(deep=False, data=array.values)
    if array.ndim == 0 or array.size == 0:
        raise invalid(f"cannot group by {array.name!r}, whose shape is {array.shape}")
    try:
        # A grouper remembers what it has seen, and the caller may use it again.
        encoded = copy.deepcopy(grouper).factorize(array)
    except (TypeError, ValueError) as error:
        raise invalid(f"cannot group by {array.name!r}: {error}") from error
    codes, index = encoded.codes, encoded.full_index
    if codes.dims != array.dims:
        raise invalid(f"the groups of {grouper!r} overlap: ask for those that do not, in turn")
    if isinstance(grouper, SeasonResampler):
        _check_seasons(array, codes.values, index)
    name = codes.name
    keys = xr.Variable(codes.dims, codes.data).astype(np.int64)
    if isinstance(index, pd.MultiIndex):
        coords = xr.Coordinates.from_pandas_multiindex(index, name)
    elif name in x.dims and name not in x.coords and isinstance(key, Hashable):
        coords = xr.Coordinates()  # Positions along a bare dimension are not labels.
    else:
        coords = xr.Coordinates({name: xr.Variable((name,), index.rename(name), codes.attrs)})
    indexes = array.coords.to_dataset().drop_vars(array.coords.keys() - array.xindexes.keys())
    return Grouping(keys, {name: len(index)}, {name: coords}, indexes)


def _key_array(x: xr.DataArray | xr.Dataset, key: Any) -> xr.DataArray:
    if isinstance(key, xr.Variable):
        key = xr.DataArray(key)
    if isinstance(key, xr.DataArray):
        _check_labels(x, key)
        return key.rename("group") if key.name is None else key
    if not isinstance(key, Hashable):
        raise invalid(f"a key must be a name or a DataArray, not {type(key).__name__}")
    try:  # A DataArray would take a name that is not text for a position.
        return (x if isinstance(x, xr.Dataset) else x.to_dataset(name=object()))[key]
    except (AttributeError, KeyError) as error:
        raise invalid(f"there is no variable or dimension {key!r} to group by") from error


def _check_labels(x: xr.DataArray | xr.Dataset, key: xr.DataArray | xr.Dataset) -> None:
    try:
        xr.align(x, key, join="exact", copy=False)
    except ValueError as error:
        raise invalid(
            f"keys must have the labels of the values and of each other: {error}"
        ) from error


def _check_seasons(times: xr.DataArray, keys: Any, starts: pd.Index) -> None:
    """xarray numbers the seasons that occur, but labels all, so a gap shifts the later labels."""
    latest = np.searchsorted(starts.values, times.values, side="right") - 1
    if ((keys >= 0) & (keys != latest)).any():
        raise invalid(
            f"SeasonResampler would mislabel seasons, as it does if {times.name!r} skips one: "
            'resample by a frequency such as "QS-DEC"'
        )


def _combined(outer: xr.Variable, inner: xr.Variable, inner_count: int) -> xr.Variable:
    return (outer * inner_count + inner).where((outer >= 0) & (inner >= 0), -1)
