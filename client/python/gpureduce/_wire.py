"""The protocol's names for types and statistics, and the frames of a stream as bytes.

Serialized ReduceStreamRequests concatenate into one that has the frames of them all. So frames
are encoded once and joined into messages, and values are copied once instead of three times.
"""

import operator
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from gpureduce._errors import invalid
from gpureduce._proto import reduce_pb2 as pb

Array = NDArray[Any]
# The types of the columns or items that an array was made of, each with what messages call one.
OwnTypes = dict[np.dtype[Any], str]

# The values in one message. A server admits several times this by default.
CHUNK_BYTES = 1 << 20
# Fewer bytes gain nothing from a shared buffer.
LEAST_SHARED_BYTES = 16 << 10

STATISTIC_NAMES = {
    code: name.removeprefix("STATISTIC_").lower() for name, code in pb.Statistic.items() if code
}
# Those that a request may name.
STATISTICS: dict[str, Any] = {
    name: code for code, name in STATISTIC_NAMES.items() if code != pb.STATISTIC_QUANTILE
}

DTYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(getattr(ml_dtypes, name, name))
    for code, name in ((code, tag.removeprefix("DTYPE_").lower()) for tag, code in pb.DType.items())
    if code
}
DTYPE_CODES: dict[np.dtype[Any], Any] = {dtype: code for code, dtype in DTYPES.items()}


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.type in (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn)


def integer(name: str, value: Any) -> int:
    try:
        if -(2**63) <= operator.index(value) < 2**63:
            return operator.index(value)
    except TypeError:
        pass
    raise invalid(f"{name} must be a 64-bit integer, not {value!r}")


def integers(name: str, values: Any) -> list[int]:
    return [integer(name, value) for value in listed(values)]


def listed(values: Any) -> list[Any]:
    """The items of an option that may be one value or several. Text is one."""
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


def _message(frame: pb.Frame) -> bytes:
    message: bytes = pb.ReduceStreamRequest(frames=[frame]).SerializeToString()
    return message


END = _message(pb.Frame(end=pb.JobEnd()))


def header(request: pb.ReduceRequest) -> bytes:
    """Starts a job. Replies keep the order of the jobs, so it needs no id."""
    return _message(pb.Frame(header=pb.JobHeader(request=request)))


def offsets(bounds: Array) -> bytes:
    return _message(pb.Frame(offsets=bounds.tobytes()))


def field_prefix(number: int, length: int) -> bytes:
    """The tag and the varint length of a length-delimited field."""
    prefix = bytearray([number << 3 | 2])
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    prefix.append(length)
    return bytes(prefix)


def chunk_prefix(length: int, field: int = pb.Frame.CHUNK_FIELD_NUMBER) -> bytes:
    """What makes a chunk of the `length` bytes that follow it: of values, or of an operand."""
    inner = field_prefix(field, length)
    return field_prefix(pb.ReduceStreamRequest.FRAMES_FIELD_NUMBER, len(inner) + length) + inner


class Chunk:
    """A frame of values, or of an operand, whose bytes may go in a message or a shared buffer."""

    __slots__ = ("data", "field")

    def __init__(self, data: memoryview, field: int = pb.Frame.CHUNK_FIELD_NUMBER) -> None:
        self.data = data
        self.field = field

    def __len__(self) -> int:
        return len(self.data)

    def __bytes__(self) -> bytes:
        return self.prefix() + self.data

    def prefix(self) -> bytes:
        return chunk_prefix(len(self.data), self.field)

    def shared(self, place: pb.SharedBytes) -> bytes:
        """The frame of this kind whose bytes are in a shared buffer."""
        kind = pb.Frame.DESCRIPTOR.fields_by_number[self.field].name
        empty: dict[str, Any] = {kind: b""}
        return _message(pb.Frame(shared=place, **empty))


Frame = bytes | Chunk


class _KeptChunk(Chunk):
    """Its one copy serves both as a message and as the bytes for a shared buffer."""

    def __init__(self, chunk: Chunk) -> None:
        self._frame = bytes(chunk)
        super().__init__(memoryview(self._frame)[-len(chunk) :], chunk.field)

    def __bytes__(self) -> bytes:
        return self._frame


def kept(frame: Frame) -> Frame:
    """One that stays as it is, whatever the caller then does to its array."""
    if isinstance(frame, Chunk) and len(frame) >= LEAST_SHARED_BYTES:
        return _KeptChunk(frame)
    return bytes(frame)
