"""Questions that the engine answers from arrays where they lie, on the calling thread."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

import grpc
import numpy as np

from gpureduce import _dlpack, _tensors
from gpureduce._answers import Results
from gpureduce._dataset import Dataset
from gpureduce._dlpack import HOST
from gpureduce._errors import Error, invalid
from gpureduce._local.library import Owned, checked, library
from gpureduce._operands import NAMES
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._question import Question
from gpureduce._source import INPUT, Source
from gpureduce._wire import DTYPES, STATISTIC_NAMES

# The arrays of a question, in the order in which the engine takes them.
ROLES = (INPUT, *NAMES)
_ADDRESSES = struct.Struct(f"{len(ROLES)}P")


def can_lend(x: Source) -> bool:
    """Whether the engine can read it as it lies."""
    if x.tensor is not None:
        return True
    block = x.blocks[0]
    return len(x.blocks) == 1 and block.dtype.isnative and block.flags.aligned and not x.has_gaps


def array_of(role: str, x: Source | Dataset | None) -> Any:
    """A tensor or a NumPy array, which is a copy only if it must be. A dataset has none."""
    if not isinstance(x, Source):
        return None
    if can_lend(x):
        array = x.blocks[0] if x.tensor is None else x.tensor
        if not counts_booleans(role, array) or _greatest_byte(x, array) <= 1:
            return array
    return np.frombuffer(b"".join(x.chunks()), x.dtype).reshape(x.shape or 1)


def counts_booleans(role: str, array: Any) -> bool:
    """Whether booleans would be read as numbers, which is wrong if a true byte is not 1."""
    if array is None or role == "where":
        return False
    kind = _tensors.kind_of(array)
    return bool(array.dtype.kind == "b" if kind is None else kind.own_form(array)[0] == "bool")


def _greatest_byte(x: Source, array: Any) -> int:
    arrays = [array, *(None for _ in NAMES)]
    return int(Asked(Question("max"), x, arrays, None).results(arrays)["max"]) if x.nbytes else 0


def device_of(array: Any) -> int:
    kind = _tensors.kind_of(array)
    device = None if kind is None else kind.device(array)
    return HOST if device is None else device


class Asked:
    """A checked question, for any arrays of the first ones' kinds, types, shapes and devices."""

    def __init__(
        self, question: Question, x: Source | Dataset, arrays: Sequence[Any], service: Owned | None
    ) -> None:
        """`arrays` has an entry for each of ROLES. `service` has the datasets, if there are any."""
        self._library = library()
        self._lenders = [
            (role, _tensors.kind_of(array), device_of(array))
            for role, array in enumerate(arrays)
            if array is not None
        ]
        # The first array on a GPU names the stream.
        self._leader = next((each for each in self._lenders if each[2] != HOST), None)
        self._kind = _tensors.kind_of(arrays[0]) or _tensors.OTHER
        self._on_host = not self._kind.takes_results or device_of(arrays[0]) == HOST

        bare = {
            name: Source(y.dtype, y.shape, []) if isinstance(y, Source) else y
            for name, y in question.operands.items()
        }
        dataset = x if isinstance(x, Dataset) else None
        request = question.with_operands(bare).request(x.dtype, x.shape, dataset)
        message = request.SerializeToString()
        offsets = np.ascontiguousarray(() if question.offsets is None else question.offsets, "i8")
        addresses, _, _lent = self._lend(arrays)
        self._question = Owned(self._library.gpureduce_free_question)
        layout = self._library.gpureduce_ask(
            service,
            message,
            len(message),
            offsets.ctypes.data,
            len(offsets),
            addresses,
            self._question.out,
        )
        self._layout = [
            (STATISTIC_NAMES[each.statistic], tuple(each.array.shape), DTYPES[each.array.dtype])
            for each in pb.ReduceResponse.FromString(checked(layout)).results
        ]
        self._places = struct.Struct(f"{len(self._layout)}P")

    def results(self, arrays: Sequence[Any]) -> Results:
        kind, like, results, places = self._kind, arrays[0], {}, []
        for name, shape, dtype in self._layout:
            results[name], place = kind.empty(like, shape, dtype)
            places.append(place)
        self._answer(arrays, self._places.pack(*places))
        if kind.takes_results:
            return results
        return {name: kind.adopt(like, result[()]) for name, result in results.items()}

    def state(self, arrays: Sequence[Any]) -> bytes:
        return self._answer(arrays, None)

    def _answer(self, arrays: Sequence[Any], places: bytes | None) -> bytes:
        addresses, stream, _lent = self._lend(arrays)
        answer = self._library.gpureduce_answer
        arguments = self._question, addresses, stream, places, self._on_host
        try:
            return checked(answer(*arguments))
        except Error as error:
            if error.code != grpc.StatusCode.RESOURCE_EXHAUSTED or self._leader is None:
                raise
        # The GPU's free memory may all be in the cache of the caller's library, so empty that.
        (self._leader[1] or _tensors.OTHER).empty_cache(self._leader[2])
        return checked(answer(*arguments))

    def _lend(self, arrays: Sequence[Any]) -> tuple[bytes, int, list[Any]]:
        """The addresses of their DLTensors, the stream, and what keeps those alive."""
        stream, addresses, lent = _dlpack.LEGACY_STREAM, [0] * len(ROLES), []
        if self._leader and (kind := self._leader[1]):
            stream = kind.stream(self._leader[2])
        for role, kind, device in self._lenders:
            if kind is None:
                lent.append(_dlpack.describe(arrays[role]))
                addresses[role] = ctypes.addressof(lent[-1])
                continue
            try:
                lent.append(kind.lend(arrays[role], None if device == HOST else stream))
            except _dlpack.REFUSALS as error:
                raise invalid(f"{ROLES[role]} cannot be read in place: {error}") from error
            addresses[role] = _dlpack.address_of(lent[-1])
        return _ADDRESSES.pack(*addresses), stream, lent
