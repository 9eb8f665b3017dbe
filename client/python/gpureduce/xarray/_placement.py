"""Decides which arrays of a reduction can stay on the server, and fetches the others."""

from collections.abc import Hashable
from typing import Any

import xarray as xr

from gpureduce.xarray import _remote
from gpureduce.xarray._grouping import Grouping

# Keys of several dimensions cost a query for each group.
_MAX_MASKS = 1024


def is_lazy(array: Any) -> bool:
    return hasattr(array, "__dask_graph__")


def placed(
    x: xr.Variable,
    operands: dict[str, xr.Variable],
    reduced: list[Hashable],
    grouping: Grouping | None,
    positions: bool,
) -> tuple[xr.Variable, dict[str, xr.Variable]]:
    """Afterwards, whatever is remote has all the dimensions, stored in one order on one server."""
    # A variable that xarray opened without a cache would read its file at each look.
    x = xr.Variable(x.dims, x.data)
    operands = {name: xr.Variable(each.dims, each.data) for name, each in operands.items()}
    if _remote.of(x) is not None and not reduced:  # The result is as large as the values.
        x = _remote.fetched(x)
    elif _remote.of(x) is not None and (
        cause := _obstacle(x, operands, reduced, grouping, positions)
    ):
        x = _remote.fetched(x, cause)
    return x, {name: _beside(x, name, operand) for name, operand in operands.items()}


def _obstacle(
    x: xr.Variable,
    operands: dict[str, xr.Variable],
    reduced: list[Hashable],
    grouping: Grouping | None,
    positions: bool,
) -> str | None:
    others = [*operands.values(), *([grouping.keys] if grouping else [])]
    if any(is_lazy(each.data) for each in others):
        return "a reduction together with a Dask array"
    if lacking := [dim for each in others for dim in each.dims if dim not in x.dims]:
        return f"repeating it along {lacking[0]!r}"
    if positions and reduced != [dim for dim in _remote.stored_dims(x) if dim in reduced]:
        return "positions along dimensions in another order than the file's"
    if grouping and grouping.keys.ndim > 1 and positions:
        return "positions within groups whose keys have several dimensions"
    if grouping and grouping.keys.ndim > 1 and grouping.count > _MAX_MASKS:
        return f"more than {_MAX_MASKS} groups whose keys have several dimensions"
    return None


def _beside(x: xr.Variable, name: str, operand: xr.Variable) -> xr.Variable:
    if (own := _remote.of(operand)) is None:
        return operand
    if operand.ndim < x.ndim:  # It is small beside the values, as a coordinate is.
        return _remote.fetched(operand)
    values = _remote.of(x)
    if values is None or values.client is not own.client:
        return _remote.fetched(operand, f"use as {name} with values from elsewhere")
    if _remote.stored_dims(operand) != _remote.stored_dims(x):
        return _remote.fetched(operand, f"use as {name} with values in another order")
    return operand
