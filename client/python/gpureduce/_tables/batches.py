"""Runs of rows, with one Arrow type for each kind of column, whichever library it came from."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpureduce._errors import invalid

DIGITS = 38  # Of a decimal128
Names = Sequence[str] | None  # Of the columns to read: None for all

_UNITS = ("s", "ms", "us", "ns")
_TEXTS = (pa.large_string(), pa.large_binary())

# Libraries differ in which of these they keep, and a result must not depend on that.
_WIDER = {
    pa.string(): pa.large_string(),
    pa.string_view(): pa.large_string(),
    pa.binary(): pa.large_binary(),
    pa.binary_view(): pa.large_binary(),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.duration("s"): pa.duration("ms"),
    **dict.fromkeys([pa.time32("s"), pa.time32("ms"), pa.time64("us")], pa.time64("ns")),
}


@contextlib.contextmanager
def naming(column: str) -> Iterator[None]:
    """Arrow's own errors do not say which column they are about."""
    try:
        yield
    except (
        pa.ArrowInvalid,
        pa.ArrowNotImplementedError,
        TypeError,
        OverflowError,
        UnicodeError,
    ) as error:
        raise invalid(f"column {column!r}: {error}") from error


def disagreement(name: str, a: Any, b: Any) -> Exception:
    return invalid(f"column {name!r} is {a} in some rows and {b} in others: cast it to one type")


def chosen(names: Names, present: Sequence[str], where: str = "the table") -> Sequence[str]:
    names = present if names is None else names
    for name in names:
        if name not in present:
            raise invalid(f"there is no column {name!r} in {where}, which has {list(present)}")
        if present.count(name) > 1:
            raise invalid(f"there are several columns named {name!r} in {where}")
    return names


def no_rows(schema: Any, names: Sequence[str]) -> dict[str, Any]:
    return {name: pa.nulls(0, schema.field(name).type) for name in names}


def decoded(array: Any) -> Any:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


@dataclass(frozen=True)
class Kind:
    """A column's type, and its categories if they are ordered."""

    type: Any
    order: Any = None

    def common(self, other: "Kind", name: str) -> "Kind":
        """The kind that holds the values of both."""
        if pa.types.is_null(self.type) or pa.types.is_null(other.type):
            return other if pa.types.is_null(self.type) else self
        if (self.order is None) != (other.order is None):
            raise invalid(f"column {name!r} has ordered categories in only some of the rows")
        if self.order is None and all(pa.types.is_decimal128(k.type) for k in (self, other)):
            return max(self, other, key=lambda kind: kind.type.scale)
        if self.order is None and _differ_only_in_unit(self.type, other.type):
            return max(self, other, key=lambda kind: _UNITS.index(kind.type.unit))
        if self.type != other.type:
            raise disagreement(name, self.type, other.type)
        if self.order is None or self.order.equals(other.order):
            return self
        few, many = sorted((self, other), key=lambda kind: len(kind.order))
        if not many.order.filter(pc.is_in(many.order, few.order)).equals(few.order):
            raise invalid(f"column {name!r} has other ordered categories in some of the rows")
        return many


NO_KIND = Kind(pa.null())


@dataclass(frozen=True)
class Batch:
    rows: int  # A count of the rows needs no column.
    # Plain arrays. Only text may be a dictionary, with no null among its entries.
    columns: dict[str, Any]
    kinds: dict[str, Kind]

    @classmethod
    def of(cls, rows: int, arrays: Mapping[str, Any]) -> "Batch":
        columns, kinds = {}, {}
        for name, array in arrays.items():
            with naming(name):
                chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
                pieces = [_normal(chunk) for chunk in chunks or [pa.nulls(0, array.type)]]
            columns[name], kinds[name] = _joined(name, pieces)
        return cls(rows, columns, kinds)

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        columns, kinds = {}, {}
        for name in batches[0].columns:
            pieces = [(batch.columns[name], batch.kinds[name]) for batch in batches]
            columns[name], kinds[name] = _joined(name, pieces)
        return cls(sum(batch.rows for batch in batches), columns, kinds)

    def take(self, rows: Any) -> "Batch":
        return Batch(
            len(rows), {n: each.take(rows) for n, each in self.columns.items()}, self.kinds
        )

    def copy(self) -> "Batch":
        columns = {name: pa.concat_arrays([each]) for name, each in self.columns.items()}
        return Batch(self.rows, columns, self.kinds)

    def plain(self) -> "Batch":
        return Batch(self.rows, {n: decoded(each) for n, each in self.columns.items()}, self.kinds)

    def select(self, names: Sequence[str]) -> "Batch":
        columns = {name: self.columns[name] for name in names}
        return Batch(self.rows, columns, {name: self.kinds[name] for name in names})


def _differ_only_in_unit(a: Any, b: Any) -> bool:
    if pa.types.is_timestamp(a) and pa.types.is_timestamp(b):
        return bool(a.tz == b.tz)
    return bool(pa.types.is_duration(a) and pa.types.is_duration(b))


def _joined(name: str, pieces: Sequence[tuple[Any, Kind]]) -> tuple[Any, Kind]:
    kind = NO_KIND
    for _, own in pieces:
        kind = kind.common(own, name)
    with naming(name):
        arrays = [
            array if own.type == kind.type else array.cast(kind.type)
            for array, own in [piece for piece in pieces if len(piece[0])] or pieces[:1]
        ]
        if any(pa.types.is_dictionary(array.type) for array in arrays):
            arrays = [array.dictionary_encode() for array in arrays]
        return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays), kind


def _normal(array: Any) -> tuple[Any, Kind]:
    given = array.type
    if pa.types.is_dictionary(given):
        return _of_dictionary(array)
    if pa.types.is_run_end_encoded(given):
        return _normal(pc.run_end_decode(array))
    if isinstance(given, pa.BaseExtensionType):
        if given.extension_name == "arrow.bool8":
            array = array.storage.cast(pa.bool_())
        elif given.extension_name == "arrow.uuid":
            array = array.storage.cast(pa.large_binary())
    elif pa.types.is_decimal(given) and given.precision <= DIGITS:
        array = array.cast(pa.decimal128(DIGITS, given.scale))
    elif pa.types.is_timestamp(given) and given.unit == "s":
        array = array.cast(pa.timestamp("ms", given.tz))
    elif given.id == pa.binary(1).id:
        array = array.cast(pa.large_binary())
    elif given in _WIDER:
        array = array.cast(_WIDER[given])
    return array, Kind(array.type)


def _of_dictionary(array: Any) -> tuple[Any, Kind]:
    """Text keeps its codes, which are far quicker to number than the text itself."""
    values = decoded(_normal(array.dictionary)[0])
    kind = Kind(values.type, pc.unique(values.drop_null()) if array.type.ordered else None)
    if values.type in _TEXTS and not values.null_count and 0 < len(values) <= len(array):
        codes = array.indices.cast(pa.int32())
        return pa.DictionaryArray.from_arrays(codes, values), kind
    return values.take(array.indices), kind
