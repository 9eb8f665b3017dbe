"""Handles to the arrays that a server holds, and slices of them."""

import json
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import grpc
import numpy as np

from gpureduce._errors import InvalidArgumentError, invalid
from gpureduce._proto import dataset_pb2
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._route import Home
from gpureduce._wire import DTYPES, Array, OwnTypes, integers

# Starts the name of an upload that stands in for an array during one call.
TEMPORARY = "temporary-"

# What a slice takes of one axis: a position, which drops the axis, or several.
_Taken = int | range | tuple[int, ...]


class _BadIndexError(InvalidArgumentError, IndexError):
    pass


def _bad_index(message: str) -> _BadIndexError:
    return _BadIndexError(grpc.StatusCode.INVALID_ARGUMENT, message)


@dataclass(frozen=True)
class Dataset:
    """An array on a server, from `Client.put` or `Client.dataset`, or a slice of one.

    It serves as values or as an operand. Integers, slices and `...` index it as in NumPy, with
    no call to the server. It can be pickled, and used with another client of the same servers.
    It follows its name, but fails once that means another shape, type or kind (upload or file).
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    _whole: tuple[int, ...] = field(repr=False)  # The shape that the server has
    # For each axis of the whole array, once it is reshaped: the position or positions taken.
    _taken: tuple[_Taken, ...] = field(repr=False)
    _home: Home | None = field(repr=False)  # None for a file, which any replica loads.
    # The server's word for the kind, type and shape. Older pickles lack it, and get the default.
    _signature: str = field(default="", repr=False, compare=False)
    # Known only to the handle that `put` gave.
    _own_types: OwnTypes | None = field(default=None, repr=False, compare=False)
    _reshaped: tuple[int, ...] = field(default=(), repr=False)  # Empty if it is not
    _dims: tuple[str, ...] = field(default=(), repr=False, compare=False)  # Of the whole array
    _attrs: tuple[tuple[str, Any], ...] = field(default=(), repr=False, compare=False)
    # What stands in a fetched slice for the values that the file leaves out.
    _missing: tuple[Any, ...] = field(default=(), repr=False, compare=False)

    @property
    def dims(self) -> tuple[str, ...] | None:
        """The name of each axis, or None if the file does not name them all, or after `reshape`."""
        if self._reshaped or len(self._dims) != len(self._taken):
            return None
        named = zip(self._dims, self._taken, strict=True)
        return tuple(name for name, taken in named if not isinstance(taken, int))

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes of a file's variable, as they are stored."""
        return dict(self._attrs)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def reshape(self, *shape: int | Sequence[int]) -> "Dataset":
        """The whole dataset, which must be in C order, in another shape. One length may be -1."""
        if self._taken != tuple(map(range, self._reshaped or self._whole)):
            raise invalid(f"reshape takes all of dataset {self.name!r}: reshape first, then slice")
        given = tuple(integers("shape", shape[0] if len(shape) == 1 else shape))
        size, known = math.prod(self.shape), math.prod(n for n in given if n != -1)
        free = size // known if known and given.count(-1) == 1 else -1
        lengths = tuple(free if length == -1 else length for length in given)
        if min(lengths, default=-1) < 0 or math.prod(lengths) != size:
            raise invalid(f"cannot reshape dataset {self.name!r} from {self.shape} to {given}")
        reshaped = () if lengths == self._whole else lengths
        return replace(self, shape=lengths, _taken=tuple(map(range, lengths)), _reshaped=reshaped)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single value has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Dataset"]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, subscript: Any) -> "Dataset":
        return self._select(_one_for_each_axis(subscript, self.ndim))

    def _select(self, indices: Iterable[Any]) -> "Dataset":
        """Takes an integer, a slice or an array of positions along each axis, on its own."""
        rest = iter(indices)
        taken = tuple(
            axis if isinstance(axis, int) else _take(axis, next(rest)) for axis in self._taken
        )
        shape = tuple(len(axis) for axis in taken if not isinstance(axis, int))
        return replace(self, shape=shape, _taken=taken)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise invalid(f"the values of dataset {self.name!r} stay on the server, and cannot be read")


def handle(dataset: dataset_pb2.Dataset, via: str) -> Dataset:
    """For a dataset that was described in a reply from the address `via`."""
    if dataset.dtype not in DTYPES:
        raise invalid(f"dataset {dataset.name!r} is of a type that needs a newer client")
    shape = tuple(dataset.shape)
    home = None if dataset.file else Home(via, dataset.address, dataset.instance_id)
    taken = tuple(map(range, shape))
    return Dataset(
        dataset.name,
        DTYPES[dataset.dtype],
        shape,
        shape,
        taken,
        home,
        dataset.signature,
        _dims=tuple(dataset.dims),
        _attrs=tuple(attributes(dataset.attrs).items()),
        _missing=tuple(_numbers(dataset.missing)) if dataset.missing.data else (),
    )


def attributes(messages: Iterable[dataset_pb2.Attribute]) -> dict[str, Any]:
    def value(attribute: dataset_pb2.Attribute) -> Any:
        if attribute.HasField("numbers"):
            return _numbers(attribute.numbers)[()]
        return json.loads(attribute.json) if attribute.HasField("json") else attribute.text

    return {attribute.name: value(attribute) for attribute in messages}


def _numbers(array: pb.Array) -> Array:
    return np.frombuffer(array.data, DTYPES[array.dtype]).reshape(array.shape)


def home_of(*arrays: object) -> Home | None:
    """The replica that must answer a question about these arrays, if it matters."""
    uploads = {x._home.instance_id: x for x in arrays if isinstance(x, Dataset) and x._home}
    if len(uploads) > 1:
        names = " and ".join(repr(x.name) for x in uploads.values())
        raise invalid(
            f"datasets {names} are on different replicas, or one is from before a restart: "
            "upload one again, with put(..., beside=the_other)"
        )
    return next((x._home for x in uploads.values()), None)


def reference(dataset: Dataset) -> pb.DatasetSlice:
    indices = list(map(_index, dataset._taken, dataset._reshaped or dataset._whole))
    while indices and indices[-1] == _WHOLE_AXIS:
        indices.pop()
    instance_id = dataset._home.instance_id if dataset._home else ""
    return pb.DatasetSlice(
        name=dataset.name,
        slice=indices,
        instance_id=instance_id,
        signature=dataset._signature,
        reshape=dataset._reshaped,
    )


_WHOLE_AXIS = pb.Index(range=pb.Index.Range())


def _index(taken: _Taken, length: int) -> pb.Index:
    if isinstance(taken, int):
        return pb.Index(position=taken)
    if isinstance(taken, tuple):
        return pb.Index(positions=pb.Index.Positions(positions=taken))
    if taken == range(length):
        return _WHOLE_AXIS
    if len(taken) < 2:  # Its own bounds and step may be anything, even past 64 bits.
        start = taken[0] if taken else 0
        return pb.Index(range=pb.Index.Range(start=start, stop=start + len(taken)))
    stop = taken.stop if taken.stop >= 0 else None  # A negative would count from the end.
    return pb.Index(range=pb.Index.Range(start=taken.start, stop=stop, step=taken.step))


def _one_for_each_axis(subscript: Any, ndim: int) -> list[Any]:
    indices = list(subscript) if isinstance(subscript, tuple) else [subscript]
    ellipses = [place for place, index in enumerate(indices) if index is ...]
    if len(ellipses) > 1:
        raise _bad_index("an index may have only one ellipsis")
    for index in indices:
        if index is None or isinstance(index, bool | np.bool_) or np.ndim(index):
            raise _bad_index(f"a dataset takes integers, slices and ..., not {index!r}")
    given = len(indices) - len(ellipses)
    if given > ndim:
        raise _bad_index(f"{given} indices are too many for {ndim} dimensions")
    place = ellipses[0] if ellipses else given
    indices[place : place + 1] = [slice(None)] * (ndim - given)
    return indices


def _take(positions: range | tuple[int, ...], index: Any) -> _Taken:
    try:
        if np.ndim(index):
            return _as_range_if_even(tuple(positions[each] for each in index.tolist()))
        return positions[index] if isinstance(index, slice) else positions[operator.index(index)]
    except (IndexError, TypeError, ValueError) as error:
        message = f"cannot take {index!r} from an axis of length {len(positions)}: {error}"
        raise _bad_index(message) from None


def _as_range_if_even(positions: tuple[int, ...]) -> range | tuple[int, ...]:
    """A range is shorter to send, and a server reads it where it lies."""
    if not positions:
        return range(0)
    step = (positions[1] - positions[0] if len(positions) > 1 else 0) or 1
    even = range(positions[0], positions[0] + step * len(positions), step)
    return even if tuple(even) == positions else positions
