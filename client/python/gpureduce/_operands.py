"""Operands: the arrays that go with the values, and are cut and sent along with them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpureduce import _wire
from gpureduce._dataset import Dataset, reference
from gpureduce._errors import invalid, warn
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._source import KEYS_ADVICE, Source, view

_MAX_INLINE_BYTES = 256 << 10

Operand = Source | Dataset

# Each is the name of an option, of a field of the request and of a kind of frame.
NAMES = ("groups", "weights", "where", "minus", "other")
# Those that NumPy would broadcast from the last axis, in `x - y` and `where=`.
NUMPY_BROADCASTS = ("minus", "where")
# Those that must be of certain types: a test of the type, one that passes, and what to say.
_TYPES: dict[str, tuple[Callable[[np.dtype[Any]], bool], type, str]] = {
    "groups": (lambda dtype: dtype.kind in "iu", np.int64, "integers, not {}: " + KEYS_ADVICE),
    "where": (lambda dtype: dtype == np.uint8, bool, "booleans, not {}: compare, as in mask != 0"),
}


def operand_of(name: str, x: Any, skipna: bool) -> Operand:
    if isinstance(x, Iterator):
        raise invalid(f"{name} must be an array or a dataset, not an iterator")
    operand = view(x, skipna and name != "groups", name)  # A key of -1 says "none".
    if name in _TYPES:
        allows, usual, need = _TYPES[name]
        if not allows(operand.dtype):
            if operand.nbytes:
                raise invalid(f"{name} must be {need.format(operand.dtype)}")
            return Source.of(np.empty(operand.shape, usual), skipna)  # As from an empty list
    return operand


def check_vectors(x: Sequence[int], y: Sequence[int]) -> None:
    if len(x) != 1 or tuple(x) != tuple(y):
        raise invalid(f"dot takes two vectors of one length, not shapes {x} and {y}")


def cut_along(x: Operand, axis: int, start: int, stop: int) -> Operand:
    if isinstance(x, Dataset):
        return x[(slice(None),) * axis + (slice(start, stop),)]
    return x.cut(axis, start, stop)


def is_streamed(operand: Operand) -> bool:
    return isinstance(operand, Source) and (
        operand.nbytes > _MAX_INLINE_BYTES or -1 in operand.shape
    )


def message(operand: Operand, ndim: int) -> pb.Operand:
    if isinstance(operand, Dataset):
        return pb.Operand(dataset=reference(operand))
    streamed = is_streamed(operand)
    data = b"" if streamed else b"".join(operand.chunks())
    shape = operand.shape or [1] * ndim
    array = pb.Array(dtype=_wire.DTYPE_CODES[operand.dtype], shape=shape, data=data)
    return pb.Operand(array=array, streamed=streamed)


@dataclass(frozen=True)
class Alignment:
    """How an operand lies against an array, whose first length may be -1 for unknown."""

    name: str
    shape: Sequence[int]  # The array's
    axes: Sequence[int]  # Those of the array along which the operand varies

    @classmethod
    def of_groups(cls, own: Sequence[int], shape: Sequence[int], axis: int | None) -> "Alignment":
        """`axis` is the one that is grouped, or None for the flattened array."""
        if axis is not None:
            if _fits(own, [shape[axis]]):
                return cls("groups", shape, [axis])
            need = f"one key for each position along axis {axis}"
        else:
            if _fits(own, shape) or _fits(own, [max(math.prod(shape), -1)]):
                return cls("groups", shape, range(len(shape)))
            need = "one key for each value, unless axis or by_axis is given"
        raise _mismatch("groups", own, shape, need)

    @classmethod
    def of_broadcast(
        cls, name: str, own: Sequence[int], shape: Sequence[int], reduced: list[int]
    ) -> "Alignment":
        """For every operand but the groups."""
        if not own and name in NUMPY_BROADCASTS:
            return cls(name, shape, [])
        if len(own) == len(shape):
            varying = [axis for axis, length in enumerate(own) if length != 1]
            if all(shape[axis] in (own[axis], -1) for axis in varying):
                return cls(name, shape, varying)
        elif _fits(own, [shape[axis] for axis in reduced]):
            return cls(name, shape, reduced)
        need = "its rank, with each length equal or 1, or exactly the shape of the reduced axes"
        if _is_trailing(own, shape):
            need += f"; to lay it along the last axes, pass {_raised(name, own, shape)}"
        raise _mismatch(name, own, shape, need)

    def at_full_rank(self, array: _wire.Array) -> _wire.Array:
        """A view of an operand other than the groups, which NumPy broadcasts against the array."""
        if array.ndim == len(self.shape):
            return array
        if not self.axes:
            return array.reshape([1] * len(self.shape))
        return np.expand_dims(array, [a for a in range(len(self.shape)) if a not in self.axes])

    def warn_of_other_dimensions(self, own: Sequence[str], dims: Sequence[str]) -> None:
        """For two datasets, which cannot be transposed. With equal lengths nothing else tells."""
        varying = [own[axis] for axis in self.axes] if len(own) == len(dims) else own
        along = tuple(dims[axis] for axis in self.axes)
        if len(varying) == len(along) and any(
            mine != theirs and mine in dims for mine, theirs in zip(varying, along, strict=True)
        ):
            warn(
                f"{self.name} has the dimensions {own}, but datasets are matched by position, so "
                f"they lie along {along}: use open_dataset to match them by name"
            )

    def cut(self, operand: Operand, axis: int, start: int, stop: int) -> Operand:
        """What goes with a range of the array's positions along one axis."""
        if axis not in self.axes or (start, stop) == (0, self.shape[axis]):
            return operand
        if len(operand.shape) < len(self.axes):  # Keys in one row, for the flattened array
            if axis > 0:
                raise invalid(f"to be cut along axis {axis}, groups needs the array's shape")
            row = math.prod(self.shape[1:])
            start, stop = start * row, stop * row
        axis = axis if len(operand.shape) == len(self.shape) else self.axes.index(axis)
        if stop > operand.shape[axis]:
            raise invalid(f"{self.name} has {operand.shape[axis]} entries, but needs {stop}")
        return cut_along(operand, axis, start, stop)

    def needed(self, values: int) -> int:
        """How far into the operand the array's first `values` reach. There is at least one."""
        rest, before = values - 1, 0
        for axis in range(len(self.shape)):
            position, rest = divmod(rest, math.prod(self.shape[axis + 1 :]))
            inner = math.prod(self.shape[later] for later in self.axes if later > axis)
            if axis in self.axes:
                before += position * inner
            elif position > 0:  # The step before has been through all that lies within.
                return before + inner
        return before + 1


def warn_if_ambiguous(
    name: str, own: Sequence[int], shape: Sequence[int], reduced: list[int]
) -> None:
    """The column means of a square array also fit its rows, and would be laid along those."""
    if (
        name in NUMPY_BROADCASTS
        and math.prod(own) > 1
        and _is_trailing(own, shape)
        and _fits(own, [shape[axis] for axis in reduced])
        and reduced[0] != len(shape) - len(own)
    ):
        ours = ", ".join(":" if axis in reduced else "None" for axis in range(len(shape)))
        warn(
            f"{name} lies along the reduced axes, where NumPy would lay it along the last: pass "
            f"{name}[{ours}] if that is right, or else {_raised(name, own, shape)}"
        )


def interleaved(
    chunks: Iterable[memoryview], itemsize: int, operands: Sequence[tuple[Alignment, Source]]
) -> Iterator[_wire.Chunk]:
    """Frames of values and of streamed operands, which keep just ahead so that few must wait."""
    if not operands:
        yield from map(_wire.Chunk, filter(len, chunks))
        return
    feeds = [_Feed(*operand) for operand in operands]
    widest = max([itemsize, *(source.dtype.itemsize for _, source in operands)])
    step, values = _wire.CHUNK_BYTES // widest * itemsize, 0
    for chunk in chunks:
        for start in range(0, len(chunk), step):
            piece = chunk[start : start + step]
            values += len(piece) // itemsize
            for feed in feeds:
                yield from feed.frames(feed.alignment.needed(values))
            yield _wire.Chunk(piece)
    for feed in feeds:
        yield from feed.frames(math.inf)


class _Feed:
    def __init__(self, alignment: Alignment, source: Source) -> None:
        self.alignment = alignment
        self._field = pb.Frame.DESCRIPTOR.fields_by_name[alignment.name].number
        self._itemsize = source.dtype.itemsize
        self._chunks = source.chunks()
        self._sent = 0

    def frames(self, elements: float) -> Iterator[_wire.Chunk]:
        """Those that bring the total up to `elements`."""
        while self._sent < elements and (chunk := next(self._chunks, None)):
            self._sent += len(chunk) // self._itemsize
            yield _wire.Chunk(chunk, self._field)


def _fits(own: Sequence[int], shape: Sequence[int]) -> bool:
    return len(own) == len(shape) and all(b in (a, -1) for a, b in zip(own, shape, strict=True))


def _is_trailing(own: Sequence[int], shape: Sequence[int]) -> bool:
    return 0 < len(own) < len(shape) and tuple(own) == tuple(shape[-len(own) :])


def _raised(name: str, own: Sequence[int], shape: Sequence[int]) -> str:
    """How to write the operand at the array's rank, as NumPy broadcasts it."""
    return f"{name}[{', '.join(['None'] * (len(shape) - len(own)))}]"


def _mismatch(name: str, own: Sequence[int], shape: Sequence[int], need: str) -> Exception:
    return invalid(f"{name} has shape {tuple(own)}, but an array of {tuple(shape)} needs {need}")
