"""Reduces a DataArray or a Dataset: aligns its operands, and labels the results as xarray does."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from types import EllipsisType
from typing import Any

import numpy as np
import xarray as xr

from gpureduce import _operands
from gpureduce._errors import invalid, placing, warn
from gpureduce._wire import is_float
from gpureduce.xarray import _remote, _variables
from gpureduce.xarray._grouping import Grouping
from gpureduce.xarray._placement import is_lazy
from gpureduce.xarray._vacancies import POSITIONS
from gpureduce.xarray._variables import QUANTILE, Reduction

Dims = Hashable | Iterable[Hashable] | EllipsisType | None

_VALUES, _KEYS = "<gpureduce values>", "<gpureduce keys>"
# These statistics of a single value are that value.
_IDENTITIES = ("sum", "mean", "min", "max", "median", "quantile")


def checked_operand(name: str, operand: Any) -> xr.DataArray:
    if not isinstance(operand, xr.DataArray):
        raise invalid(f"{name} must be a DataArray, not {type(operand).__name__}")
    return operand


def checked_weights(weights: Any) -> xr.DataArray:
    """xarray refuses weights with NaNs. Lazy ones are checked as they are computed."""

    def checked(block: Any) -> Any:
        if (block != block).any():
            raise invalid("weights cannot contain missing values: use weights.fillna(0)")
        return block

    data = _remote.fetched(checked_operand("weights", weights).variable).data
    data = data.map_blocks(checked, dtype=data.dtype) if is_lazy(data) else checked(data)
    return weights.copy(deep=False, data=data)


def reduce(
    x: xr.DataArray | xr.Dataset, reduction: Reduction, dim: Dims, grouping: Grouping | None
) -> dict[str, Any]:
    """Each statistic as an object of the kind of `x`, or a dict of those for positions."""
    options = {name: value for name, value in reduction.options.items() if value is not None}
    keep_attrs = options.pop("keep_attrs", xr.get_options()["keep_attrs"])
    operands = {
        name: checked_operand(name, options.pop(name))
        for name in _operands.NAMES
        if name in options
    }
    single = isinstance(x, xr.DataArray)
    client = reduction.client or _remote.client_of([x] if single else x.data_vars.values())
    reduction = replace(reduction, options=options, client=client)
    dataset, operands, grouping = _aligned(x, operands, grouping)
    known = list(x.dims)
    for each in [*operands.values(), *([grouping.keys] if grouping else [])]:
        known += [name for name in each.dims if name not in known]
    dims = _reduced_dims(dim, known, grouping)
    keyed = dict(grouping.keys.sizes) if grouping else {}
    grouping = _over(grouping, dims)
    # As in xarray, a list of dimensions asks for a position along each.
    by_dim = not _is_one(dim, known) and (dim is not None or bool(grouping and len(dims) > 1))
    if by_dim and not single and POSITIONS.intersection(reduction.statistics):
        raise invalid("argmin and argmax of a Dataset take the name of one dimension")
    coords = _coords(dataset, operands, dims, grouping, reduction)
    if "weights" in operands and not keep_attrs:  # Here xarray strips the coordinates too.
        coords = coords.drop_attrs()

    arrays = {name: operand.variable for name, operand in operands.items()}
    results: dict[Hashable, dict[str, Any]] = {}
    for name, array in dataset.data_vars.items():
        if single:
            results[name] = _variables.reduce(
                array.variable, arrays, dims, grouping, reduction, by_dim=by_dim, in_place=True
            )
        elif name not in coords.variables:  # A key has become a coordinate.
            results[name] = _of_member(name, array.variable, arrays, dims, grouping, reduction)
            if grouping is None and keyed:  # xarray joins the groups of every variable again.
                results[name] = _repeated(results[name], keyed)

    _remote.check_labels([*dataset.data_vars.values(), *operands.values()])

    labelled = partial(_labelled, x, operands.get("other"), coords, bool(keep_attrs))
    answers: dict[str, Any] = {}
    for statistic in reduction.statistics:
        found = {name: each[statistic] for name, each in results.items() if each}
        if by_dim and statistic in POSITIONS:
            answers[statistic] = {d: labelled({_VALUES: found[_VALUES][d]}) for d in dims}
        else:
            answers[statistic] = labelled(found)
    return answers


def _labelled(
    x: xr.DataArray | xr.Dataset,
    other: xr.DataArray | None,
    coords: xr.Dataset,
    keep_attrs: bool,
    variables: dict[Hashable, xr.Variable],
) -> xr.DataArray | xr.Dataset:
    """A result about two arrays has the name and the attributes on which they do not differ."""
    result = coords.assign(variables)
    for name in variables:
        sources = [x if isinstance(x, xr.DataArray) else x[name], other]
        empties = [xr.Dataset(attrs=each.attrs) for each in sources if each is not None]
        attrs = xr.merge(empties, combine_attrs="drop_conflicts").attrs
        result.variables[name].attrs = attrs if keep_attrs else {}
    if isinstance(x, xr.Dataset):
        return result.assign_attrs(x.attrs if keep_attrs else {})
    array = result[_VALUES]
    array.name = x.name if other is None or other.name == x.name else None
    return array


def _aligned(
    x: xr.DataArray | xr.Dataset, operands: dict[str, xr.DataArray], grouping: Grouping | None
) -> tuple[xr.Dataset, dict[str, xr.DataArray], Grouping | None]:
    """Keeps the labels that all have. The keys follow the values."""
    dataset = x.to_dataset(name=_VALUES) if isinstance(x, xr.DataArray) else x
    if grouping:
        lacking = grouping.indexes.drop_vars(list(dataset.variables), errors="ignore")
        dataset = dataset.assign_coords(lacking.coords)
    if not operands:
        return dataset, operands, grouping
    if grouping:
        dataset = dataset.assign({_KEYS: grouping.keys})
    join = "exact" if xr.get_options()["arithmetic_join"] == "exact" else "inner"
    try:
        dataset, *aligned = xr.align(dataset, *operands.values(), join=join, copy=False)
    except ValueError as error:
        raise invalid(f"cannot align {' and '.join(operands)} with the values: {error}") from error
    if grouping:
        grouping = replace(grouping, keys=dataset[_KEYS].variable)
        dataset = dataset.drop_vars(_KEYS)
    return dataset, dict(zip(operands, aligned, strict=True)), grouping


def _is_one(dim: Any, known: list[Hashable]) -> bool:
    if dim is None or dim is ...:
        return False
    listed = isinstance(dim, Iterable) and not isinstance(dim, str)
    return not listed or (isinstance(dim, tuple) and dim in known)


def _reduced_dims(dim: Any, known: list[Hashable], grouping: Grouping | None) -> list[Hashable]:
    if dim is None and grouping:
        return list(grouping.keys.dims)
    if dim is None or dim is ...:
        return known
    dims = [dim] if _is_one(dim, known) else list(dim)
    for name in dims:
        if name not in known:
            raise invalid(f"there is no dimension {name!r} among {tuple(known)}")
        if dims.count(name) > 1:
            raise invalid(f"dim names {name!r} twice")
    return dims


def _over(grouping: Grouping | None, dims: list[Hashable]) -> Grouping | None:
    """The groups that remain when these dimensions are reduced: none, if the keys lie on none."""
    if grouping is None or set(dims).isdisjoint(grouping.keys.dims):
        return None
    for name in reversed(grouping.keys.dims):
        if name not in dims:
            grouping = grouping.apart_along(name)
    return grouping


def _coords(
    dataset: xr.Dataset,
    operands: dict[str, xr.DataArray],
    dims: list[Hashable],
    grouping: Grouping | None,
    reduction: Reduction,
) -> xr.Dataset:
    coords = dataset.coords.to_dataset()
    for operand in operands.values():
        own = operand.drop_vars(list(dataset.data_vars), errors="ignore")
        coords = coords.coords.merge(own.coords)
    coords = coords.drop_dims(dims, errors="ignore")
    new = dict(grouping.coords) if grouping else {}
    if QUANTILE in reduction.statistics:
        if QUANTILE in new:
            raise invalid(f"the groups and q cannot both be named {QUANTILE!r}: rename the keys")
        if grouping is None:  # xarray's own quantile has no scalar coordinates.
            coords = coords.drop_vars([name for name in coords.coords if not coords[name].ndim])
        q = np.asarray(reduction.q, np.float64)
        new[QUANTILE] = xr.Coordinates({QUANTILE: ((QUANTILE,) * q.ndim, q)})
    for name, labels in new.items():
        if name not in dims and any(name in each.dims for each in [dataset, *operands.values()]):
            raise invalid(f"the result would have two dimensions named {name!r}: rename one")
        coords = coords.drop_vars(name, errors="ignore").assign_coords(labels)
    return coords.drop_attrs(deep=False)


def _of_member(
    name: Hashable,
    x: xr.Variable,
    operands: dict[str, xr.Variable],
    dims: list[Hashable],
    grouping: Grouping | None,
    reduction: Reduction,
) -> dict[str, xr.Variable]:
    """The results for a Dataset's variable, which may lack dimensions, or hold no numbers."""
    own = {dim for each in [x, *operands.values()] for dim in each.dims}
    if grouping and own.isdisjoint(grouping.keys.dims):  # It is the same in every group.
        return _repeated(_of_member(name, x, operands, dims, None, reduction), grouping.sizes)
    # One of pandas' own types cannot be passed on, since it cannot be repeated.
    untouched = own.isdisjoint(dims) and not grouping and isinstance(x.dtype, np.dtype)
    x = _remote.fetched(x) if untouched else x  # A result outlives its client.
    if not _holds_numbers(x) and reduction.statistics != ["count"]:
        if untouched:
            return dict.fromkeys(reduction.statistics, x.copy(deep=False))
        warn(f"{name!r} is left out, since it holds {x.dtype} values and not numbers")
        return {}
    with placing(f"in {name!r}"):
        results = _variables.reduce(x, operands, dims, grouping, reduction)
    if untouched and not operands and reduction.options.keys() <= {"skipna", "ddof"}:
        unchanged = [key for key in results if key in _IDENTITIES and (x.ndim or key != QUANTILE)]
        return results | dict.fromkeys(unchanged, x.copy(deep=False))
    if grouping and len(grouping.sizes) == 1 and grouping.keys.ndim == 1:
        return {key: y.transpose(*grouping.sizes, ...) for key, y in results.items()}
    return results


def _repeated(
    results: dict[str, xr.Variable], sizes: dict[Hashable, int]
) -> dict[str, xr.Variable]:
    """Each along those of these dimensions that it lacks, which come first."""
    repeated = {}
    for name, y in results.items():
        lacking = {dim: size for dim, size in sizes.items() if dim not in y.dims}
        repeated[name] = y.set_dims(lacking | dict(y.sizes)).copy()  # A view would be read-only.
    return repeated


def _holds_numbers(x: xr.Variable) -> bool:
    return x.dtype.kind in "biufc" or is_float(x.dtype)
