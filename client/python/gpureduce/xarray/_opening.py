"""Opens a server's file as an xarray Dataset. xarray itself decodes the labels."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import xarray as xr

from gpureduce import _files
from gpureduce._client import Client
from gpureduce._dataset import Dataset, attributes, handle
from gpureduce._errors import warn
from gpureduce._proto import dataset_pb2 as pb
from gpureduce._transport import Call
from gpureduce._wire import Array, is_float, listed
from gpureduce.xarray._labels import Labels
from gpureduce.xarray._remote import RemoteArray

# The server has already done what these attributes ask.
_APPLIED = (
    *("scale_factor", "add_offset", "_Unsigned", "_FillValue", "missing_value"),
    *("_ARRAY_DIMENSIONS", "_Encoding"),
)
_NOT_A_TIME = np.iinfo(np.int64).min


def open_dataset(
    client: Client, name: str, decode_times: Any, drop_variables: str | Iterable[str]
) -> xr.Dataset:
    call = Call(client._pool)
    group, dropped = _files.group(call, name), listed(drop_variables)
    stored: dict[str, xr.Variable] = {}
    handles: dict[str, Dataset] = {}
    unnamed: dict[tuple[int, int], str] = {}
    for variable in group.variables:
        if variable.name in dropped:
            continue
        if not variable.HasField("dataset"):
            warn(f"{variable.name!r} is left out: {variable.error}")
            continue
        described = variable.dataset
        attrs = {k: v for k, v in attributes(described.attrs).items() if k not in _APPLIED}
        if described.text:
            values = _files.texts(call, described)
        else:
            own = handles[variable.name] = handle(described, "")
            _files.warn_of_zero_fill(own)
            values = np.broadcast_to(np.zeros((), own.dtype), own.shape)
            if own._missing:
                attrs["_FillValue"] = own._missing[0]
        stored[variable.name] = xr.Variable(_dims(described, unnamed), values, attrs)

    def decoded() -> xr.Dataset:
        raw = xr.Dataset(stored, attrs=attributes(group.attrs))
        return xr.decode_cf(raw, decode_times=decode_times, concat_characters=False)

    with warnings.catch_warnings():  # Zeros stand in for the values, to learn what each becomes.
        warnings.simplefilter("ignore")
        trial = decoded()
    remote = {key: own for key, own in handles.items() if _stays(trial, key)}
    labels: dict[Hashable, Labels] = {}
    undated: dict[str, Array] = {}
    for key in handles.keys() - remote.keys():
        values = _files.values(call, handles[key])
        if stored[key].dims == (key,):
            labels[key] = Labels(client, handles[key], values)
        holds_dates = trial.variables[key].dtype.kind in "MO"
        if holds_dates and (gaps := _gaps_in(values, handles[key])).any():
            # Far from the origin, xarray fails at a gap, or gives wrong dates. So it sees none.
            values = np.where(gaps, 0 if gaps.all() else values[~gaps][0], values)
            undated[key] = gaps
        stored[key].data = _with_one_fill(values, handles[key])
        if stored[key].attrs.get("_FillValue") == _NOT_A_TIME and _NOT_A_TIME not in values:
            del stored[key].attrs["_FillValue"]  # With it, times that stay numbers become floats.
    dataset = decoded()
    for key, gaps in undated.items():
        dataset = _without_dates(dataset, key, gaps)
    for key, own in remote.items():
        each = dataset.variables[key]
        dtype = each.dtype
        if own._missing and dtype.kind in "iu":  # xarray leaves "days" and such as integers.
            dtype = np.promote_types(own.dtype, np.float32)
        along = [labels[dim] for dim in each.dims if dim in labels]
        each.data = RemoteArray(client, own, dtype, range(own.ndim), along)
    return dataset.load()


def _stays(dataset: xr.Dataset, name: str) -> bool:
    """Coordinates, single values, and what xarray makes into times or booleans are fetched."""
    variable = dataset.variables[name]
    if _counts_time(dataset, name):
        return False
    numbers = variable.dtype.kind in "iu" or is_float(variable.dtype)
    return numbers and variable.ndim > 0 and name in dataset.data_vars


def _counts_time(dataset: xr.Dataset, name: str) -> bool:
    """Whether it has times that stay int64. Only its values tell if it needs floats, for a NaT."""
    variable = dataset.variables[name]
    if variable.encoding.get("_FillValue") != _NOT_A_TIME:
        return False
    units, kind = (str(variable.attrs.get(key)) for key in ("units", "dtype"))
    others = dataset.variables.values()
    bounds = {str(each.attrs.get(key)) for each in others for key in ("bounds", "climatology")}
    return " since " in units or kind.startswith("timedelta") or name in bounds


def _gaps_in(values: Array, dataset: Dataset) -> Array:
    gaps: Array = np.isin(values, dataset._missing) | np.isnan(values)
    return gaps


def _without_dates(dataset: xr.Dataset, name: str, gaps: Array) -> xr.Dataset:
    variable = dataset.variables[name]
    dates = variable.values
    if dates.dtype == object:
        warn(f"{name!r} is left out: cftime has no value for its gaps; pass decode_times=False")
        return dataset.drop_vars(name)
    nat = np.array("NaT", dates.dtype)
    return dataset.assign({name: variable.copy(data=np.where(gaps, nat, dates))})


def _with_one_fill(values: Array, dataset: Dataset) -> Array:
    for other in dataset._missing[1:]:
        values[values == other] = dataset._missing[0]
    return values


def _dims(dataset: pb.Dataset, unnamed: dict[tuple[int, int], str]) -> list[str]:
    """Axes without names share one if they are as long, as they do in the NetCDF library."""
    lengths = list(dataset.shape)
    return list(dataset.dims) or [
        unnamed.setdefault((length, lengths[:axis].count(length)), f"phony_dim_{len(unnamed)}")
        for axis, length in enumerate(lengths)
    ]
