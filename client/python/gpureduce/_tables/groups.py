"""Numbers the combinations of keys that occur."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpureduce._errors import invalid, warn
from gpureduce._tables.batches import NO_KIND, Batch, Kind, naming
from gpureduce._wire import Array

Labels = dict[str, Any]  # An Arrow array for each key, with an entry for each group

_KEY_TYPES = (
    pa.types.is_null,
    pa.types.is_boolean,
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal128,
    pa.types.is_large_string,
    pa.types.is_large_binary,
    pa.types.is_date,
    pa.types.is_time,
    pa.types.is_timestamp,
    pa.types.is_duration,
)
_NARROWER = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}
# A table with this many entries costs next to nothing, however few the rows.
_SMALL_TABLE = 1 << 16
_ROWS_IN_CACHE = 1 << 16


def can_be_key(kind: Any) -> bool:
    return any(test(kind) for test in _KEY_TYPES)


def check_key(name: str, kind: Any) -> None:
    if not can_be_key(kind):
        raise invalid(
            f"column {name!r} is {kind}, but a key must be text, a number, a boolean, "
            "a date or a time"
        )


class Groups:
    """A group keeps the number that it first gets, so the states of all batches line up."""

    def __init__(self, by: Sequence[str]) -> None:
        self._by = by
        self._known = Batch(0, dict.fromkeys(by, pa.nulls(0)), dict.fromkeys(by, NO_KIND))

    def __len__(self) -> int:
        return self._known.rows if self._by else 1

    def codes(self, batch: Batch) -> Array:
        """The number of each row's group."""
        if not self._by:
            return np.zeros(batch.rows, np.int32)
        for name in self._by:
            check_key(name, batch.kinds[name].type)
        keys = batch.select(self._by)
        if (found := _places(keys)) is None:
            return self._hashed(keys)
        # One row of each combination is enough to hash.
        places, span = found
        examples = np.full(span, -1, np.int64)
        for start in range(0, keys.rows, _ROWS_IN_CACHE):
            run = places[start : start + _ROWS_IN_CACHE].astype(np.intp)
            examples[run] = np.arange(start, start + len(run))
        occurring, codes = np.flatnonzero(examples >= 0), np.zeros(span, np.int32)
        codes[occurring] = self._hashed(keys.take(examples[occurring]))
        return looked_up(codes, places)

    def _hashed(self, batch: Batch) -> Array:
        known = self._known.rows
        both = Batch.joined([self._known, batch.plain()])
        keys = {name: _canonical(array) for name, array in both.columns.items()}
        codes, count = _encoded(keys[self._by[0]])
        for name in self._by[1:]:
            more, values = _encoded(keys[name])
            # Numbering again after each key keeps the product within 64 bits.
            codes, count = _encoded(pa.array(codes.astype(np.int64) * values + more))
        if not np.array_equal(codes[:known], np.arange(known)):
            raise AssertionError("Arrow no longer numbers values as they first appear")
        examples = np.empty(count, np.int64)
        examples[codes] = np.arange(len(codes))
        self._known = Batch(count, {n: key.take(examples) for n, key in keys.items()}, both.kinds)
        return codes[known:]

    def in_order(self) -> tuple[Array, Labels]:
        """The groups' numbers in ascending order of their keys, and those keys."""
        if not self._by:
            return np.zeros(1, np.int64), {}
        known = self._known
        labels = {name: _label(name, known.columns[name], known.kinds[name]) for name in self._by}
        ranks = [x.indices if pa.types.is_dictionary(x.type) else x for x in labels.values()]
        # Arrow would read a name with a dot as a path. It puts NaN after numbers, and null last.
        table = pa.table(ranks, names=list(map(str, range(len(ranks)))))
        order = pc.sort_indices(table, [(name, "ascending") for name in table.schema.names])
        return order.to_numpy(), {name: label.take(order) for name, label in labels.items()}


def looked_up(table: Array, places: Array) -> Array:
    """table[places], in the memory of `places` if it may be written."""
    found = places if places.flags.writeable else np.empty_like(places)
    for start in range(0, len(places), _ROWS_IN_CACHE):
        run = slice(start, start + _ROWS_IN_CACHE)
        found[run] = table.take(places[run])
    return found


def _places(keys: Batch) -> tuple[Array, int] | None:
    """Each row's place in a table of every combination, and its size, if that is small enough.

    That takes keys that are codes already, or integers that lie close together.
    """
    numbers = list(map(_as_integers, keys.columns.values()))
    if any(each is None for each in numbers):
        return None
    ends = [[end or 0 for end in pc.min_max(each).as_py().values()] for each in numbers]
    spans = [high - low + 2 for low, high in ends]  # The last place is null's.
    if math.prod(spans) > min(max(keys.rows, _SMALL_TABLE), 2**31 - 1):
        return None
    places = None
    for each, (low, _), span in zip(numbers, ends, spans, strict=True):
        values = (each.fill_null(low) if each.null_count else each).to_numpy()
        # Both sides may wrap around, but their difference is small.
        own = np.subtract(values, values.dtype.type(low), dtype=np.int32, casting="unsafe")
        if each.null_count:
            own[each.is_null().to_numpy(zero_copy_only=False)] = span - 1
        if places is not None:
            places *= span
            own += places
        places = own
    return np.asarray(places), math.prod(spans)


def _as_integers(key: Any) -> Any:
    if pa.types.is_dictionary(key.type):
        return key.indices
    if pa.types.is_boolean(key.type) or pa.types.is_date32(key.type):
        return key.cast(pa.int32())
    return key if pa.types.is_integer(key.type) else None


def _canonical(key: Any) -> Any:
    """Arrow tells floats apart by their bits, but -0 is 0 and all NaNs are one key."""
    if not pa.types.is_floating(key.type):
        return key
    zero, nan = pa.scalar(0.0, key.type), pa.scalar(np.nan, key.type)
    return pc.if_else(pc.is_nan(key), nan, pc.add(key, zero))


def _encoded(key: Any) -> tuple[Array, int]:
    if key.null_count == len(key):
        return np.zeros(len(key), np.int32), min(len(key), 1)
    encoded = pc.dictionary_encode(key, null_encoding="encode")
    return encoded.indices.to_numpy(), len(encoded.dictionary)


def _label(name: str, key: Any, kind: Kind) -> Any:
    if pa.types.is_large_string(key.type):
        with naming(name):
            _warn_of_spellings(name, key)
    if kind.order is None:
        return _narrowed(key)
    order = _canonical(kind.order)
    with naming(name):
        places = pc.index_in(key, order)
    return pa.DictionaryArray.from_arrays(places, _narrowed(order), ordered=True)


def _narrowed(key: Any) -> Any:
    return key.cast(_NARROWER[key.type]) if key.type in _NARROWER and key.nbytes < 2**31 else key


def _warn_of_spellings(name: str, key: Any) -> None:
    seen: dict[str, str] = {}
    for text in pc.unique(key.filter(pc.invert(pc.string_is_ascii(key)))).to_pylist():
        if (other := seen.setdefault(unicodedata.normalize("NFC", text), text)) != text:
            warn(
                f"column {name!r} has both {other!a} and {text!a}, which look alike but are two "
                "groups, as in SQL: put the text in Unicode's form NFC to make them one"
            )
            return
