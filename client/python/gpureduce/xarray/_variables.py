"""Reduces one variable: lays it and its operands out as plain arrays, and asks the client."""

import contextlib
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

import gpureduce
from gpureduce._client import Client, connect
from gpureduce._errors import invalid
from gpureduce._source import INPUT, Source
from gpureduce._wire import integer, is_float
from gpureduce.xarray import _placement, _remote
from gpureduce.xarray._grouping import Grouping
from gpureduce.xarray._placement import is_lazy
from gpureduce.xarray._vacancies import NAN_IF_EMPTY, POSITIONS, Vacancies

QUANTILE = "quantile"
_LONGEST_ROW = 16384  # A message still holds several of these.

# The dimensions that each axis of an array runs through, in C order. With none its length is 1.
_Axes = list[tuple[Hashable, ...]]


@dataclass(frozen=True)
class Reduction:
    statistics: list[str]
    options: dict[str, Any]
    client: Client | None
    q: ArrayLike | None = None  # If it is set, the one statistic is "quantile" or "median".


def reduce(
    x: xr.Variable,
    operands: dict[str, xr.Variable],
    dims: list[Hashable],
    grouping: Grouping | None,
    reduction: Reduction,
    *,
    by_dim: bool = False,
    in_place: bool = False,
) -> dict[str, Any]:
    """A variable for each statistic. With `by_dim`, positions are a dict with one for each dim.

    The groups' dimensions come last. With `in_place`, as for xarray's DataArray, they take the
    place of the keys' dimension, if there is only one and the keys are not lazy.
    """
    sizes: dict[Hashable, int] = {}
    for each in [x, *operands.values(), *([grouping.keys] if grouping else [])]:
        if len(set(each.dims)) < each.ndim:
            raise invalid(f"a dimension occurs twice in {each.dims}: rename one")
        sizes |= each.sizes
    positions = POSITIONS.intersection(reduction.statistics)
    # Positions count through the reduced dimensions, whose order also breaks ties.
    counted = [dim for dim in (dims if by_dim else sizes) if dim in dims and dim in sizes]
    x, operands = _placement.placed(x, operands, counted, grouping, bool(positions))
    is_remote = _remote.of(x) is not None
    if is_remote and grouping and grouping.keys.ndim > 1:
        return _group_by_group(x, operands, dims, grouping, reduction)
    key_dims = grouping.keys.dims if grouping else ()
    order = _remote.stored_dims(x) if is_remote else _in_tiles(sizes, [*counted, *key_dims])
    keyed = tuple(dim for dim in order if dim in key_dims)
    axes = _axes(order, keyed)
    if not counted:
        axes.append(())
    reduced = [axis for axis in axes if not axis or not set(dims).isdisjoint(axis)]

    options = dict(reduction.options, axis=list(map(axes.index, reduced)))
    min_count = integer("min_count", options.pop("min_count", 0))
    if reduction.statistics == ["count"] and x.dtype.kind in "OSUTMm":
        present = x.notnull()  # Anything can be counted.
        x = present.astype(np.float32).where(present)
    types = [x.dtype, *(y.dtype for name, y in operands.items() if name in ("minus", "other"))]
    options.setdefault("skipna", any(dtype.kind == "O" or is_float(dtype) for dtype in types))
    values = _laid_out(x, INPUT, axes, sizes, options["skipna"], whole=True)
    for name, operand in operands.items():
        options[name] = _laid_out(operand, name, axes, sizes, options["skipna"])
    if grouping:
        keys = _laid_out(grouping.keys, "groups", [keyed], sizes, False)
        options |= {"groups": keys, "num_groups": grouping.count, "by_axis": axes.index(keyed)}

    kept = [axis for axis in axes if axis not in reduced or (grouping and axis == keyed)]
    if reduction.q is None:
        later = len(kept) - kept.index(keyed) - 1 if grouping else 0
        vacancies = Vacancies(values, options, later, min_count)
        asked = replace(reduction, statistics=vacancies.needs(reduction.statistics))
        arrays = vacancies.marked(_ask(values, asked, options), reduction.statistics)
    else:
        arrays = _ask(values, reduction, options)

    def result_sizes(of: _Axes) -> dict[Hashable, int]:
        found: dict[Hashable, int] = {}
        if np.iterable(reduction.q):
            found[QUANTILE] = np.size(reduction.q)
        for axis in filter(kept.__contains__, of):
            found |= grouping.sizes if grouping and axis == keyed else {axis[0]: sizes[axis[0]]}
        return found

    shape, shown = result_sizes(axes), result_sizes(_axes(list(sizes), keyed))
    in_place = in_place and len(keyed) == 1 and not is_lazy(options["groups"])
    last = [] if grouping is None or in_place else list(grouping.sizes)
    if grouping and np.iterable(reduction.q):
        last.append(QUANTILE)

    def variable(array: Any) -> xr.Variable:
        labelled = xr.Variable(tuple(shape), array.reshape(tuple(shape.values())))
        return labelled.transpose(*(dim for dim in shown if dim not in last), *last)

    results: dict[str, Any] = {}
    for name in reduction.statistics:
        if by_dim and name in POSITIONS:
            index, results[name] = arrays[name], {}
            for dim in reversed([dim for axis in reduced for dim in axis]):
                results[name][dim], index = variable(index % sizes[dim]), index // sizes[dim]
        elif name in POSITIONS and len(keyed) > 1:
            raise invalid(f"{name} by keys of several dimensions needs a list of dimensions")
        else:
            results[name] = variable(arrays[name])
    return results


def _axes(order: list[Hashable], keyed: tuple[Hashable, ...]) -> _Axes:
    """The keys' dimensions become one axis."""
    return [keyed if dim in keyed else (dim,) for dim in order if dim not in keyed[1:]]


def _in_tiles(sizes: Mapping[Hashable, int], reduced: list[Hashable]) -> list[Hashable]:
    """The order in which to send values, so that those of an output arrive close together.

    A server then finishes outputs as it goes, and does not revisit them all at each step of time.
    A short last dimension stays last, since its rows are quick to copy.
    """
    kept = [dim for dim in sizes if dim not in reduced]
    last = [dim for dim in list(sizes)[-1:] if dim in kept and sizes[dim] <= _LONGEST_ROW]
    return [*(dim for dim in kept if dim not in last), *dict.fromkeys(reduced), *last]


def _group_by_group(
    x: xr.Variable,
    operands: dict[str, xr.Variable],
    dims: list[Hashable],
    grouping: Grouping,
    reduction: Reduction,
) -> dict[str, xr.Variable]:
    """A file's axes cannot be joined into one for the keys, so each group is asked as a mask."""
    dims = [*dims, *(dim for dim in grouping.keys.dims if dim not in dims)]
    found: dict[str, list[xr.Variable]] = {name: [] for name in reduction.statistics}
    for group in range(grouping.count):
        members = grouping.keys == group
        mask = members & operands["where"] if "where" in operands else members
        for name, y in reduce(x, operands | {"where": mask}, dims, None, reduction).items():
            is_empty = name in NAN_IF_EMPTY and not members.any()
            found[name].append(y.where(False) if is_empty else y)
    last = [QUANTILE] if np.iterable(reduction.q) else []
    results = {}
    for name, parts in found.items():
        stacked = np.stack([part.values for part in parts], -1)
        shape = (*parts[0].shape, *grouping.sizes.values())
        whole = xr.Variable((*parts[0].dims, *grouping.sizes), stacked.reshape(shape))
        results[name] = whole.transpose(..., *last)
    return results


def _array_of(variable: xr.Variable, name: str, skipna: bool) -> Any:
    """What the client reduces for a variable. Nothing else here reads a variable's values."""
    data = variable.data
    if is_lazy(data) or (type(data) is np.ndarray and data.dtype != object):
        return data
    return Source.of(data, skipna, name).array().reshape(variable.shape)


def _laid_out(
    variable: xr.Variable,
    name: str,
    axes: _Axes,
    sizes: Mapping[Hashable, int],
    skipna: bool,
    whole: bool = False,
) -> Any:
    """The array with these axes. Unless `whole`, those along which it is constant have length 1."""
    if (remote := _remote.of(variable)) is not None:  # The axes follow those of the file.
        return remote.handle
    array, own = _array_of(variable, name, skipna), variable.dims
    if axes == [(dim,) for dim in own] and own:
        return array
    lengths = [
        {dim: sizes[dim] if whole or set(axis).intersection(own) else 1 for dim in axis}
        for axis in axes
    ]
    spread = {dim: length for axis in lengths for dim, length in axis.items()}
    array = array.transpose([own.index(dim) for dim in spread if dim in own])
    array = array[(*(slice(None) if dim in own else None for dim in spread), ...)]
    if array.shape != (shape := tuple(spread.values())):
        mask = np.ma.getmask(array)
        array = np.broadcast_to(array, shape)
        if mask is not np.ma.nomask:
            array = np.ma.MaskedArray(array, np.broadcast_to(mask, shape))
    return array.reshape([math.prod(axis.values()) for axis in lengths])


def _ask(values: Any, reduction: Reduction, options: dict[str, Any]) -> dict[str, Any]:
    """The plain results, which are lazy if any array is."""
    client = reduction.client
    with contextlib.ExitStack() as stack:
        asked: Any
        if any(map(is_lazy, [values, *options.values()])):
            import dask.array

            if client and client._settings is None:
                raise invalid("Dask's workers cannot share this client: give one from connect()")
            asked, values = gpureduce.dask, dask.array.asanyarray(values)
            options = options | ((client and client._settings) or {})
        else:
            asked = client or stack.enter_context(connect())
        if reduction.q is not None:
            return {reduction.statistics[0]: asked.quantile(values, reduction.q, **options)}
        if len(reduction.statistics) > 1:
            return dict(asked.stats(values, reduction.statistics, **options))
        (name,), options = reduction.statistics, dict(options)
        return {name: asked._one(name, values, options.pop("axis"), options)}
