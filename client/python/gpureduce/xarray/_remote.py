"""The array inside a variable whose values are on a server."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
import xarray as xr
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from gpureduce import _files
from gpureduce._client import Client
from gpureduce._dataset import Dataset
from gpureduce._errors import warn
from gpureduce._transport import Call
from gpureduce._wire import Array
from gpureduce.xarray import _labels

# These NumPy functions read no values.
_OF_FORM = {np.result_type, np.can_cast, np.shape, np.ndim, np.size, np.iscomplexobj}
_OF_FORM |= {np.empty_like, np.zeros_like, np.ones_like, np.full_like}


class RemoteArray(NDArrayOperatorsMixin):
    """Slices, lists of positions and transposes stay on the server. The rest of NumPy fetches."""

    def __init__(
        self,
        client: Client,
        handle: Dataset,
        dtype: np.dtype[Any],
        axes: Sequence[int],
        labels: Sequence[_labels.Labels],
    ) -> None:
        self.client = client
        self.handle = handle
        self.dtype = dtype  # A float where the handle's integers have fill values, as in xarray.
        self.axes = tuple(axes)  # For each of its own, the handle's
        self.labels = labels
        self.shape = tuple(handle.shape[axis] for axis in axes)
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * dtype.itemsize

    def __repr__(self) -> str:
        return f"[{self.size} values of {self.handle.name!r}, on the server]"

    def _repr_inline_(self, max_width: int) -> str:
        return "on the server"[:max_width]

    def __len__(self) -> int:
        return len(self._stand_in())

    def __deepcopy__(self, _: object) -> RemoteArray:
        return self

    def __reduce__(self) -> NoReturn:
        raise self._not_here()

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise self._not_here()

    def _not_here(self) -> TypeError:
        return TypeError(f"{self.handle.name!r} is on the server: fetch it with .as_numpy() first")

    def transpose(self, order: Sequence[int]) -> RemoteArray:
        axes = [self.axes[i] for i in order]
        return RemoteArray(self.client, self.handle, self.dtype, axes, self.labels)

    def __getitem__(self, key: Any) -> RemoteArray | Array:
        indices = _for_each_axis(key, self.ndim)
        if indices is None:
            return np.asarray(self.fetch("this kind of indexing")[key])
        if (outer := _as_outer(indices)) is not None:
            return self._select(outer)
        # Points: only the rows and columns that hold any are fetched.
        wanted: list[Any] = []
        within: list[Any] = []
        for index in indices:
            if isinstance(index, slice):
                wanted.append(index)
                within.append(slice(None))
            else:
                distinct, places = np.unique(index, return_inverse=True)
                wanted.append(distinct)
                within.append(places.reshape(np.shape(index)))
        return np.asarray(self._select(wanted).fetch("picking points")[tuple(within)])

    def _select(self, indices: list[Any]) -> RemoteArray:
        by_stored = dict(zip(self.axes, indices, strict=True))
        handle = self.handle._select(by_stored[axis] for axis in range(self.ndim))
        left = [axis for axis, i in by_stored.items() if isinstance(i, slice) or np.ndim(i)]
        axes = list(map(sorted(left).index, left))
        return RemoteArray(self.client, handle, self.dtype, axes, self.labels)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        stored = _files.values(Call(self.client._pool), self.handle)
        _labels.check(self.labels)
        values = stored.astype(self.dtype, copy=False)
        for missing in self.handle._missing:
            values[stored == missing] = np.nan
        return np.asarray(values.transpose(self.axes), dtype)

    def fetch(self, cause: str) -> Array:
        """The values, for an operation that the user may not know to need them."""
        warn(
            f"fetching {self.nbytes:,} bytes of {self.handle.name!r} for {cause}, which the server "
            "cannot do: reduce with .gpureduce first, or fetch once with .as_numpy()"
        )
        return np.asarray(self)

    def astype(self, dtype: DTypeLike, **options: Any) -> RemoteArray | Array:
        return self if self.dtype == dtype else self.fetch("astype").astype(dtype, **options)

    def reshape(self, *shape: Any) -> Array:
        return self.fetch("reshape").reshape(*shape)

    def round(self, decimals: int = 0, out: None = None) -> Array:
        return self.fetch("round").round(decimals)

    def argsort(self, *arguments: Any, **options: Any) -> Array:
        return np.argsort(self.fetch("argsort"), *arguments, **options)

    @property
    def real(self) -> RemoteArray:
        return self

    @property
    def imag(self) -> Array:
        return np.zeros(self.shape, self.dtype)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def item(self) -> Any:
        return (np.asarray(self) if self.size == 1 else self._stand_in()).item()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        for target in options.get("out", ()):
            if isinstance(target, RemoteArray):
                raise target._not_here()
        if any(isinstance(each, xr.Variable | xr.DataArray | xr.Dataset) for each in inputs):
            return NotImplemented
        inputs, options = _replaced((inputs, options), lambda x: x.fetch(ufunc.__name__))
        return getattr(ufunc, method)(*inputs, **options)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        def plain(x: RemoteArray) -> Array:
            return x._stand_in() if function in _OF_FORM else x.fetch(function.__name__)

        arguments, options = _replaced((arguments, options), plain)
        return function(*arguments, **options)

    def _stand_in(self) -> Array:
        return np.broadcast_to(np.zeros((), self.dtype), self.shape)


def of(variable: xr.Variable) -> RemoteArray | None:
    return variable.data if isinstance(variable.data, RemoteArray) else None


def client_of(arrays: Iterable[xr.DataArray]) -> Client | None:
    """The client that opened the first of these to be on a server."""
    remotes = (of(array.variable) for array in arrays)
    return next((remote.client for remote in remotes if remote is not None), None)


def check_labels(arrays: Iterable[xr.DataArray]) -> None:
    remotes = (of(array.variable) for array in arrays)
    _labels.check(each for remote in remotes if remote is not None for each in remote.labels)


def fetched(variable: xr.Variable, cause: str | None = None) -> xr.Variable:
    """The variable with its values here. Fetching them warns, if a cause is given."""
    if (remote := of(variable)) is None:
        return variable
    return variable.copy(deep=False, data=remote.fetch(cause) if cause else np.asarray(remote))


def stored_dims(variable: xr.Variable) -> list[Hashable]:
    """Those of a remote variable, in the order of its handle's axes."""
    return [variable.dims[axis] for axis in np.argsort(variable.data.axes)]


def _replaced(item: Any, replace: Callable[[RemoteArray], Array]) -> Any:
    if isinstance(item, RemoteArray):
        return replace(item)
    if type(item) in (list, tuple):
        return type(item)(_replaced(each, replace) for each in item)
    if type(item) is dict:
        return {name: _replaced(each, replace) for name, each in item.items()}
    return item


def _for_each_axis(key: Any, ndim: int) -> list[Any] | None:
    """A slice, or an integer or an array of them, for each axis. None for any other key."""
    indices = list(key) if isinstance(key, tuple) else [key]
    ellipses = [place for place, index in enumerate(indices) if index is ...]
    place = ellipses[0] if ellipses else len(indices)
    indices[place : place + 1] = [slice(None)] * (ndim - len(indices) + len(ellipses))
    indices = [index if isinstance(index, slice) else np.asarray(index) for index in indices]
    plain = all(isinstance(index, slice) or index.dtype.kind in "iu" for index in indices)
    return indices if plain and len(indices) == ndim else None


def _as_outer(indices: list[Any]) -> list[Any] | None:
    """What each axis takes on its own, if that is what NumPy makes of these indices.

    xarray asks for several lists, or a list and an integer, as `numpy.ix_` does.
    """
    arrays = [index for index in indices if not isinstance(index, slice)]
    if [array.ndim for array in arrays] in ([1], [0] * len(arrays)):
        return indices
    if len(arrays) < len(indices):
        return None
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    outer, axis = [], 0
    for array in arrays:
        along = tuple(length if each == axis else 1 for each, length in enumerate(shape))
        if axis < len(shape) and array.shape == along:
            outer.append(array.ravel())
            axis += 1
        elif array.size == 1:
            outer.append(array.item())
        else:
            return None
    return outer if axis == len(shape) else None
