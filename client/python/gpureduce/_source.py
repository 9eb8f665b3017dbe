"""Holds the caller's arrays, and reads them a chunk at a time."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gpureduce import _convert, _labels, _tensors
from gpureduce._dataset import Dataset
from gpureduce._errors import Error, invalid
from gpureduce._labels import Labels
from gpureduce._numbers import UnfitError
from gpureduce._wire import CHUNK_BYTES, DTYPE_CODES, Array, OwnTypes, is_float

INPUT = "the input"
KEYS_ADVICE = (
    "keys must be integers, with -1 for none; pandas.factorize(keys) or "
    "numpy.unique(keys, return_inverse=True) numbers any others"
)
# The usual advice, such as to pass skipna, would not help with these options.
_ADVICE = {"groups": KEYS_ADVICE, "offsets": "offsets must be integers"}


@dataclass(frozen=True)
class Source:
    """An array that can be read many times, as views that are joined along axis 0.

    Its gaps, which are masked values and nulls, are masked in those views.
    """

    dtype: np.dtype[Any]  # As it is sent.
    shape: tuple[int, ...]
    blocks: Sequence[Array]
    labels: Labels | None = None
    own_types: OwnTypes = field(default_factory=dict)
    tensor: Any = None  # The caller's own array, if DLPack can lend that

    @classmethod
    def of(cls, x: Any, skipna: bool, name: str = INPUT) -> "Source":
        """`name` is what messages call it."""
        if isinstance(x, Source):
            return x
        if type(x) is np.ndarray and x.dtype in DTYPE_CODES:
            return cls(x.dtype, x.shape, [np.atleast_1d(x)])
        types: OwnTypes = {}
        kind = _tensors.kind_of(x)
        tensor = None if kind is None or kind.device(x) is None else x
        try:
            if kind:
                kind.check(x)
            if kind and tensor is not None and not kind.numpy_can_view(x):
                dtype, shape = kind.form(x)
                return cls(dtype, shape, _Fetched(kind, x, name), tensor=x)
            x = _convert.loaded(x)
            blocks, labels = _convert.blocks(x, skipna, name, types)
        except Error:
            raise
        except (UnfitError, TypeError, ValueError) as error:
            raise _refusal(x, name, error) from error
        shape = blocks[0].shape if len(blocks) == 1 else (sum(map(len, blocks)),)
        dtype = _convert.wire_dtype(blocks[0].dtype)
        types = {
            np.dtype(own.type): where
            for own, where in types.items()
            if own != dtype and np.dtype(own.type) in DTYPE_CODES
        }
        return cls(dtype, shape, list(map(np.atleast_1d, blocks)), labels, types, tensor)

    @classmethod
    def of_lazy(cls, array: Any, labels: Labels | None, name: str = INPUT) -> "Source":
        """Holds a Dask array, which can be put in another order but not read."""
        try:
            return cls(_convert.wire_dtype(array.dtype), array.shape, [array], labels)
        except UnfitError as error:
            raise _refusal(array, name, error) from error

    def array(self) -> Array:
        return _convert.joined(self.blocks)

    def holding(self, array: Array, labels: Labels | None = None) -> "Source":
        return Source(self.dtype, array.shape, [array], labels, self.own_types)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def has_gaps(self) -> bool:
        blocks = self.blocks if self.tensor is None else ()
        return any(type(each) is not np.ndarray and np.ma.is_masked(each) for each in blocks)

    def gaps(self) -> Array:
        return _convert.joined(list(map(np.ma.getmaskarray, self.blocks)))

    def unmasked(self) -> "Source":
        """With whatever lies in the gaps, which something else must now leave out."""
        if self.tensor is not None:
            return self
        return replace(self, blocks=list(map(np.asarray, self.blocks)))

    def chunks(
        self, begin: int = 0, end: int | None = None, most: int = CHUNK_BYTES
    ) -> Iterator[memoryview]:
        """A range of the little-endian bytes in C order. No more than one chunk is ever a copy."""
        end = self.nbytes if end is None else end
        for block in self.blocks:
            for piece in _pieces(block, most):
                if begin < piece.nbytes and end > 0:
                    plain = piece if type(piece) is np.ndarray else _with_nans(piece)
                    data = np.ascontiguousarray(plain, self.dtype).reshape(-1).view(np.uint8).data
                    yield data[max(begin, 0) : end]
                begin, end = begin - piece.nbytes, end - piece.nbytes

    def cut(self, axis: int, start: int, stop: int) -> "Source":
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        blocks = []
        for block in self.blocks:  # Only a one-dimensional source has several.
            blocks.append(block[(slice(None),) * axis + (slice(max(start, 0), max(stop, 0)),)])
            start, stop = start - len(block), stop - len(block)
        return Source(self.dtype, shape, blocks)

    def in_memory_order(self) -> "Source":
        """The same values with a Fortran array's axes reversed, which is far quicker to read."""
        if len(self.shape) < 2 or not self.blocks[0].flags.f_contiguous:
            return self
        return Source(self.dtype, self.shape[::-1], [self.blocks[0].T])


class _Fetched(Sequence[Array]):
    """The one block of a tensor, which is copied to the host only if something reads it there."""

    def __init__(self, kind: _tensors.Kind, tensor: Any, name: str) -> None:
        self._kind, self._tensor, self._name = kind, tensor, name

    @cached_property
    def _blocks(self) -> Sequence[Array]:
        try:
            return Source.of(self._kind.to_host(self._tensor), False, self._name).blocks
        except (BufferError, RuntimeError, TypeError) as error:
            raise _refusal(self._tensor, self._name, error) from error

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: Any) -> Any:
        return self._blocks[index]


def _with_nans(piece: Array) -> Array:
    if not np.ma.is_masked(piece):
        return np.asarray(piece)
    if not is_float(piece.dtype):  # NumPy would make a boolean's NaN True.
        raise AssertionError("the gaps of integers must have gone into a mask")
    return np.ma.filled(piece, np.nan)


def _refusal(x: Any, name: str, error: Exception) -> Error:
    where = "" if name == INPUT else f"{name}: "
    if isinstance(error, UnfitError):
        return invalid(f"{where}{error.problem}: {_ADVICE.get(name, error.advice)}")
    return invalid(f"{where}cannot view a {type(x).__name__} as an array: {error}")


Viewed = TypeVar("Viewed", bound=Source | Dataset)


def view(x: Any, skipna: bool, name: str = INPUT) -> Source | Dataset:
    return x if isinstance(x, Dataset) else Source.of(x, skipna, name)


def whole(
    x: Any, skipna: bool, check_time: Callable[[], None], *, labelled: bool = False
) -> Source:
    """An array, or an iterator's arrays in a temporary file, for what needs the shape at once.

    The labels of an iterator's rows take memory, so they are kept only if `labelled`.
    """
    if not isinstance(x, Iterator):
        return Source.of(x, skipna)
    rows, source, labels, has_gaps = 0, Source.of([], skipna), [], False
    types: OwnTypes = {}
    with tempfile.TemporaryFile() as file, tempfile.TemporaryFile() as gaps:
        for count, source in joined(x, skipna, Source.of):
            check_time()
            if source.has_gaps:
                gaps.seek(rows * math.prod(source.shape[1:]))  # What it skips reads as zeros.
                gaps.write(source.gaps().tobytes())
                has_gaps = True
            file.writelines(source.unmasked().chunks())
            rows += count
            types |= source.own_types
            if labelled and count:
                labels.append(source.labels)
        file.flush()
        shape = (rows, *source.shape[1:])
        if 0 in shape:  # An empty file cannot be mapped.
            return Source.of(np.empty(shape, source.dtype), skipna)
        values: Array = np.asarray(np.memmap(file, source.dtype, "r", shape=shape))
        if has_gaps:
            gaps.truncate(values.size)
            values = np.ma.MaskedArray(values, np.memmap(gaps, bool, "r", shape=shape))
        mapped = Source.of(values, skipna)
        return replace(mapped, labels=_labels.concatenated(labels), own_types=types)


def joined(
    arrays: Iterator[Any], skipna: bool, viewer: Callable[[Any, bool, str], Viewed]
) -> Iterator[tuple[int, Viewed]]:
    """The rows and a view of each array that is to be joined along axis 0. A scalar is one row."""
    expected, stack = None, _labels.Stack(joins=True)
    for index, x in enumerate(arrays):
        source: Any = viewer(x, skipna, f"array {index}")
        if isinstance(source, Source) and source.labels:
            array = stack.add(source.array(), source.labels)
            source = source.holding(array, stack.labels)
        found = (source.dtype, source.shape[1:])
        expected = expected or found
        if found != expected:
            raise invalid(
                f"array {index} has {found[0]} rows of shape {found[1]}, but those before it have "
                f"{expected[0]} rows of shape {expected[1]}"
            )
        yield (source.shape or (1,))[0], source


def _pieces(array: Array, most: int) -> Iterator[Array]:
    if array.size == 0:
        return
    rows = most // (array.nbytes // len(array))
    if rows == 0:
        for row in array:
            yield from _pieces(row, most)
    else:
        for start in range(0, len(array), rows):
            yield array[start : start + rows]
