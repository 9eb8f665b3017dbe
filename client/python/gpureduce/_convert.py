"""Turns whatever the caller has into NumPy arrays of the same values, or says why it cannot."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from gpureduce import _columns, _labels, _numbers
from gpureduce._columns import is_a
from gpureduce._labels import Labels
from gpureduce._numbers import UnfitError, not_numbers
from gpureduce._wire import DTYPE_CODES, Array, OwnTypes

# NumPy's files have no name for bfloat16, so it comes back from them as two raw bytes.
_SAVED_BFLOAT16 = np.dtype("V2")
_BFLOAT16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
_ITEM = "an item of the list"
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")


def loaded(x: Any) -> Any:
    """Computes a Dask collection, whose mask NumPy would lose, and imports foreign Arrow data."""
    if hasattr(x, "__dask_graph__") and not _labels.is_xarray(x):
        x = x.compute()
    return _columns.through_arrow(x)


def blocks(x: Any, skipna: bool, name: str, types: OwnTypes) -> tuple[list[Array], Labels | None]:
    """Arrays of one type to join along axis 0, of which only a column has several, and labels.

    Gaps are masked. Adds to `types`. Raises UnfitError.
    """
    if _is_sequence(x):
        array, labels = _sequence(x, name, types)
        arrays, gaps = [_plain(array)], ""
    else:
        (arrays, gaps), labels = _read(x, skipna, types), _labels.of(x, name)
    _check_type(arrays[0])
    if not skipna and any(map(np.ma.is_masked, arrays)):
        raise UnfitError(
            f"the input has {gaps}", "pass skipna=True to leave them out, with any NaNs"
        )
    return arrays, labels


def joined(arrays: Sequence[Array]) -> Array:
    if len(arrays) == 1:
        return arrays[0]
    join: Any = np.ma.concatenate if any(map(np.ma.is_masked, arrays)) else np.concatenate
    return join(arrays)  # type: ignore[no-any-return]


def wire_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if _is_saved_bfloat16(dtype):
        return _BFLOAT16
    native = dtype if dtype.isnative else dtype.newbyteorder()
    if native not in DTYPE_CODES:
        raise not_numbers(f"values of type {dtype}")
    return native


def _is_saved_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type is np.void and dtype == _SAVED_BFLOAT16


def _check_type(array: Array) -> None:
    try:
        wire_dtype(array.dtype)
    except UnfitError as error:
        example = f", such as {str(array.flat[0])!r:.60}" if array.size else ""
        raise UnfitError(error.problem + example, error.advice) from None


def _read(x: Any, skipna: bool, types: OwnTypes) -> tuple[list[Array], str]:
    """The blocks, and what their owner calls the gaps in them."""
    if _labels.is_xarray(x):
        x = loaded(x.data)
    if isinstance(x, np.ndarray | np.generic | int | float):
        array = np.asanyarray(x)
    elif is_a(x, "torch", "Tensor"):
        array = _tensor(x)
    elif is_a(x, "pandas", "DataFrame") and _is_one_plain_type(x):
        array = np.asarray(x)  # Usually a view
    elif (columns := _columns.of_table(x)) is not None:
        return [_table(columns, len(x), skipna, types)], "nulls"
    elif (chunks := _columns.blocks(x)) is not None:
        return list(map(_plain, chunks)), "nulls"
    else:
        _refuse_foreign_nulls(x)
        array = np.asanyarray(x)
    return [_plain(array)], "masked values"


def _plain(array: Array) -> Array:
    """An ndarray of numbers, or a MaskedArray if anything is masked, and no other subclass."""
    if type(array) is np.ndarray and array.dtype.kind in "biuf":
        return array
    values = np.asarray(array)
    masked = values.dtype.names is None and np.ma.is_masked(array)
    if values.dtype == object:
        if masked:  # An integer 0 leaves the type to the others. With no others it is a float.
            gaps = np.ma.getmaskarray(array)
            values = np.where(gaps, 0.0 if gaps.all() else 0, values)
        values = _numbers.from_objects(values)
    elif _is_saved_bfloat16(values.dtype):
        values = values.view(_BFLOAT16)
    return np.ma.MaskedArray(values, np.ma.getmask(array)) if masked else values


def _tensor(x: Any) -> Array:
    import torch

    name, x = str(x.dtype).removeprefix("torch."), x.detach().resolve_neg()
    if name in ("bfloat16", "float8_e4m3fn", "float8_e5m2"):  # PyTorch will not hand these over.
        bits = x.view(torch.int16 if name == "bfloat16" else torch.int8)
        return np.asarray(bits).view(getattr(ml_dtypes, name))
    return np.asarray(x)


def _is_one_plain_type(frame: Any) -> bool:
    dtypes = set(frame.dtypes)
    return len(dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes)


def _table(columns: list[tuple[Any, Any]], rows: int, skipna: bool, types: OwnTypes) -> Array:
    arrays = []
    for name, column in columns:
        with _in_column(name):
            arrays.append(joined(blocks(column, skipna, "", types)[0]))
            types.setdefault(arrays[-1].dtype, f"column {name!r}")
            if arrays[-1].ndim > 1:
                raise UnfitError("each row has several values", "reduce that column on its own")
    values = [np.ma.filled(array, 0) for array in arrays]
    table = np.empty((rows, len(columns)), _numbers.common_type(values), order="F")
    for index, ((name, _), array) in enumerate(zip(columns, values, strict=True)):
        if (row := _numbers.first_rounded(array, table.dtype)) is not None:
            with _in_column(name):
                raise _numbers.rounding(array[row], f" in row {row}")
        table[:, index] = array
    if not any(map(np.ma.is_masked, arrays)):
        return table
    return np.ma.MaskedArray(table, np.array(list(map(np.ma.getmaskarray, arrays))).T)


@contextlib.contextmanager
def _in_column(name: Any) -> Iterator[None]:
    try:
        yield
    except UnfitError as error:
        raise UnfitError(f"in column {name!r}, {error.problem}", error.advice) from None


def _is_sequence(x: Any) -> bool:
    """Whether NumPy would read it item by item."""
    if isinstance(x, list | tuple):
        return True
    if isinstance(x, str | Mapping) or any(hasattr(x, name) for name in _ARRAY_PROTOCOLS):
        return False
    with contextlib.suppress(TypeError), memoryview(x):
        return False
    return hasattr(x, "__len__") and hasattr(x, "__getitem__") and not hasattr(x, "as_py")


def _sequence(x: Any, name: str, types: OwnTypes) -> tuple[Array, Labels | None]:
    if set(map(type, x)) == {float}:  # The usual case, with nothing to check
        return np.asarray(x), None
    items, labels = _items(x, (), types)
    return _exactly(items), labels and replace(labels, owner=name)


def _exactly(items: Any) -> Array:
    array = np.asarray(items)
    if array.dtype.kind in "SU":  # NumPy has made text of any numbers too.
        return np.array(items, object)
    if _numbers.is_float8(array.dtype):
        wide = np.array(items, np.float64)
        return array if np.array_equal(wide, array.astype(np.float64), equal_nan=True) else wide
    if array.dtype == np.float64 and (large := np.abs(array) >= _numbers.EXACT_INTEGERS).any():
        objects = np.array(items, object)
        if not all(isinstance(each, float) for each in objects[large]):  # Perhaps rounded
            return objects
    return array


def _items(x: Any, path: tuple[int, ...], types: OwnTypes) -> tuple[Any, Labels | None]:
    """Nested lists of scalars and plain arrays. NumPy would drop the masks and labels in a list."""
    kinds = set(map(type, x))
    types.update({np.dtype(kind): _ITEM for kind in kinds if issubclass(kind, np.generic)})
    if all(issubclass(kind, int | float | np.generic) for kind in kinds):
        return x, None
    if len(path) > 32:
        raise ValueError("it is nested too deeply")
    items, stack = [], _labels.Stack(joins=False)
    for index, item in enumerate(map(loaded, x)):
        if _is_sequence(item):
            item, labels = _items(item, (*path, index), types)
            if labels:
                item = stack.add(_plain(_exactly(item)), labels)
        elif not isinstance(item, np.generic) and any(hasattr(item, p) for p in _ARRAY_PROTOCOLS):
            arrays, gaps = _read(item, False, types)
            if any(map(np.ma.is_masked, arrays)):
                raise UnfitError(
                    f"the list holds {gaps} in its item {[*path, index]}",
                    "join its items into one array, as with numpy.ma.stack, or pass iter(it)",
                )
            item = stack.add(joined(arrays), _labels.of(item, f"item {index}"))
            types.setdefault(item.dtype, _ITEM)
        items.append(item)
    return items, stack.listed(f"item {list(path)}")


def _refuse_foreign_nulls(x: Any) -> None:
    """A library that is not known here may hand NumPy anything in place of a null."""
    nulls = getattr(x, "null_count", 0)
    if hasattr(x, "isna"):  # Like pandas, whose NumPy-backed columns have only ordinary NaNs
        dtypes = x.dtypes if x.ndim == 2 else [x.dtype]
        nulls = not all(isinstance(dtype, np.dtype) for dtype in dtypes) and x.isna
    if np.asarray(nulls() if callable(nulls) else nulls).any():
        raise UnfitError(f"the {type(x).__name__} has nulls", "convert it to Arrow or pandas")
