"""The columns of pandas and Polars, as Arrow's."""

import datetime
import sys
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpureduce._errors import invalid
from gpureduce._tables.batches import Names, chosen, naming


def of_pandas(frame: Any, names: Names) -> dict[str, Any]:
    own = list(map(str, frame.columns))
    levels = [name for name in frame.index.names if isinstance(name, str) and name not in own]
    arrays = {}
    for name in chosen(names, own + levels):
        column = (
            frame.iloc[:, own.index(name)] if name in own else frame.index.get_level_values(name)
        )
        with naming(name):
            arrays[name] = _of_pandas_column(column)
        if column.dtype == object:
            _check_objects(name, column, arrays[name])
    return arrays


def of_polars(frame: Any, names: Names) -> dict[str, Any]:
    arrays = {}
    for name in chosen(names, frame.columns):
        column = frame.get_column(name)
        if column.dtype.is_object():  # Arrow would be given the objects' addresses.
            raise invalid(f"column {name!r} holds Python objects: cast it to a type of Polars")
        with naming(name):
            arrays[name] = column.to_arrow()
    return arrays


def _of_pandas_column(column: Any) -> Any:
    pandas = sys.modules["pandas"]
    if isinstance(column.dtype, pandas.PeriodDtype):
        column = column.astype("category")
    if isinstance(column.dtype, pandas.CategoricalDtype):
        column = column.array
        if column.categories.empty:  # pandas gives them a type, which says nothing of other rows.
            return pa.nulls(len(column))
        # Arrow has no types for these, which to_period and cut make, so their names stand for them.
        if isinstance(column.categories, pandas.PeriodIndex | pandas.IntervalIndex):
            column = column.rename_categories(str)
    array = pa.array(column, from_pandas=True)
    # Arrow leaves the NaNs of a column that pandas holds in another format than NumPy's.
    if pa.types.is_floating(array.type) and pandas.api.types.is_extension_array_dtype(column):
        array = array.cast(pa.float32()) if array.type == pa.float16() else array
        return pc.if_else(pc.is_nan(array), None, array)
    return array


def _check_objects(name: str, column: Any, array: Any) -> None:
    """Arrow makes objects fit the first one's type, as by dropping the hours of a datetime, or
    taking a number for a date."""
    if not (pa.types.is_temporal(array.type) or pa.types.is_binary(array.type)):
        return
    distinct = column.dropna().unique()
    if len(distinct) != len(array.drop_null().unique()):
        raise invalid(f"column {name!r} has values that differ, but not as {array.type}")
    kinds = sorted(set(map(_kind_of, distinct)))
    if len(kinds) > 1 or kinds == ["time with a zone"]:
        raise invalid(f"column {name!r} holds {' and '.join(kinds)}, which {array.type} does not")
    # pandas has one name for them in a Timestamp, and another in a Timedelta.
    if any(getattr(x, "nanosecond", 0) or getattr(x, "nanoseconds", 0) for x in distinct):
        raise invalid(f"column {name!r} holds objects with nanoseconds: call infer_objects() first")


def _kind_of(value: object) -> str:
    known = (datetime.datetime, datetime.date, datetime.time, datetime.timedelta)
    kind = next((kind for kind in known if isinstance(value, kind)), type(value))
    return kind.__name__ + (" with a zone" if getattr(value, "tzinfo", None) else "")
