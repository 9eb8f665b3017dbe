"""Columns as the arrays that a server takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import grpc
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpureduce._dataset import Dataset
from gpureduce._errors import Error
from gpureduce._tables.batches import DIGITS
from gpureduce._wire import Array

Vector = Array | Dataset

# The types of values, by their names in stored results. Text stands for all that has only a count.
_TYPES = {
    **{name: pa.type_for_alias(name) for name in ("null", "bool", "float32", "float64")},
    **{f"{u}int{n}": pa.type_for_alias(f"{u}int{n}") for u in ("", "u") for n in (8, 16, 32, 64)},
    **{name: pa.type_for_alias(name) for name in ("date32", "time64[ns]")},
    **{f"timestamp[{unit}]": pa.timestamp(unit) for unit in ("ms", "us", "ns")},
    **{f"duration[{unit}]": pa.duration(unit) for unit in ("ms", "us", "ns")},
    "other": pa.string(),
}
_NAMES = {kind: name for name, kind in _TYPES.items()}
_INTEGERS = pa.decimal128(DIGITS, 0)


def type_name(kind: Any) -> str:
    if pa.types.is_decimal128(kind):
        return f"decimal:{kind.scale}"
    if pa.types.is_timestamp(kind) and kind.tz:
        return f"timestamp[{kind.unit}]:{kind.tz}"
    return "other" if isinstance(kind, pa.BaseExtensionType) else _NAMES.get(kind, "other")


def named_type(name: str) -> Any:
    family, _, detail = name.partition(":")
    if family == "decimal":
        return pa.decimal128(DIGITS, int(detail))
    return pa.timestamp(_TYPES[family].unit, detail) if detail else _TYPES[family]


def is_moment(kind: Any) -> bool:
    """Dates, times and durations travel as their integers, and have only a count and extremes."""
    return bool(pa.types.is_temporal(kind)) and type_name(kind) != "other"


@dataclass(frozen=True)
class Column:
    """A decimal's digits are (high * 2**64 + values) * 10**zeros."""

    type: Any
    values: Vector | None  # None if it has only a count
    valid: Vector | None  # None without nulls, since a mask is slower
    high: Vector | None = None  # None if 64 bits will do
    zeros: int = 0

    @classmethod
    def of(cls, array: Any) -> "Column":
        kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        valid = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else None
        if type_name(kind) == "other":
            return cls(kind, None, valid)
        if pa.types.is_decimal128(kind):
            return cls(kind, valid=valid, **_digits(array))
        if is_moment(kind):
            array = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
        elif kind in (pa.null(), pa.bool_()):
            array = array.cast(pa.uint8() if kind == pa.bool_() else pa.float64())
        return cls(kind, (array if valid is None else array.fill_null(0)).to_numpy(), valid)

    @property
    def is_decimal(self) -> bool:
        return bool(pa.types.is_decimal128(self.type))

    def valid_with(self, other: "Column") -> Array:
        """The rows that have both, of two columns with nulls that are in this process."""
        return np.asarray(np.logical_and(np.asarray(self.valid), np.asarray(other.valid)))

    def array(self) -> Any:
        """The inverse of `of`, for numbers that are in this process."""
        values = np.asarray(self.values)
        nulls = None if self.valid is None else np.asarray(self.valid) == 0
        if not self.is_decimal:
            return pa.array(values, mask=nulls).cast(self.type)
        high = values >> 63 if self.high is None else np.asarray(self.high)
        words = np.stack([values.view(np.int64), high], axis=1)
        digits = _from_bytes(words.tobytes(), nulls, _INTEGERS)
        return digits.cast(pa.decimal128(DIGITS, self.zeros)).view(self.type)


def decimals(name: str, digits: Sequence[int], nulls: Array, scale: int) -> Any:
    if max(map(abs, digits), default=0) >= 10**DIGITS:
        message = f"column {name!r} has a result of over {DIGITS} digits, at a scale of {scale}"
        raise Error(grpc.StatusCode.OUT_OF_RANGE, message)
    data = b"".join(number.to_bytes(16, "little", signed=True) for number in digits)
    return _from_bytes(data, nulls, pa.decimal128(DIGITS, scale))


def _from_bytes(data: bytes, nulls: Array | None, kind: Any) -> Any:
    valid = None if nulls is None else pa.array(~nulls).buffers()[1]
    return pa.Array.from_buffers(kind, len(data) // 16, [valid, pa.py_buffer(data)])


def _digits(array: Any) -> dict[str, Any]:
    """One word for each value, if dropping trailing zeros that all of them have is enough."""
    digits = array.view(_INTEGERS).fill_null(pa.scalar(0, _INTEGERS))
    low, high = (int(end or 0) for end in pc.min_max(digits).as_py().values())
    zeros = next(n for n in range(DIGITS) if -(10**n << 63) <= low and high < 10**n << 63)
    try:
        words = _words(digits.view(pa.decimal128(DIGITS, zeros)).cast(_INTEGERS))
    except pa.ArrowInvalid:  # It would lose digits.
        words = _words(digits)
        return {"values": words[:, 0].view(np.uint64), "high": words[:, 1]}
    return {"values": words[:, 0], "zeros": zeros}


def _words(array: Any) -> Array:
    data = array.buffers()[1] or b""
    return np.frombuffer(data, np.int64, 2 * len(array), 16 * array.offset).reshape(-1, 2)
