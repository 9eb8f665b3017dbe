"""Turns the pieces of replies into NumPy values."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc
import numpy as np

from gpureduce._errors import Error, Failure
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._wire import DTYPES, STATISTIC_NAMES, Array

Results = dict[str, Any]


def rows_of(columns: Results) -> list[Results]:
    """The results at each position of the first axis."""
    rows: list[Results] = [{} for _ in range(len(next(iter(columns.values()))))]
    for name, column in columns.items():
        # A view of one row would keep the memory of all.
        values = column if column.ndim == 1 else map(np.copy, column)
        for row, value in zip(rows, values, strict=True):
            row[name] = value
    return rows


# Gives the array for a statistic's values, of a shape and a type. It may be a view of a larger one.
Room = Callable[[str, tuple[int, ...], np.dtype[Any]], Array]


def _blocks(column: Array, start: int, values: Array) -> Iterator[tuple[Array, Array]]:
    """Pairs a run of values, in C order from an index on, with the views of where they belong."""
    if column.flags.c_contiguous or column.ndim == 1:
        yield column.reshape(-1)[start : start + len(values)], values
        return
    row = column[0].size
    while len(values):
        index, within = divmod(start, row)
        if within or len(values) < row:
            taken = min(row - within, len(values))
            yield from _blocks(column[index], within, values[:taken])
        else:
            taken = len(values) // row * row
            yield (
                column[index : index + taken // row],
                values[:taken].reshape(-1, *column.shape[1:]),
            )
        start, values = start + taken, values[taken:]


class Answer:
    """The results or the state that the pieces of one reply add up to.

    A long answer comes a page of outputs at a time, so the statistics' pieces take turns.
    """

    def __init__(
        self, copy: Callable[[Array, Array], None] = np.copyto, room: Room | None = None
    ) -> None:
        self.state = bytearray()
        self._copy = copy
        self._room = room or (lambda _, shape, dtype: np.empty(shape, dtype))
        self._columns: dict[int, Array] = {}
        self._filled: dict[int, int] = {}

    def add(
        self,
        piece: pb.ReduceResponse | pb.JobReply | pb.MergeResponse,
        data: Sequence[Any] | None = None,
    ) -> "Answer":
        """`data` has the bytes of each result, if they are not in the piece."""
        self.state += piece.state
        for index, result in enumerate(piece.results):
            statistic, array = result.statistic, result.array
            if (column := self._columns.get(statistic)) is None:
                column = self._room(
                    STATISTIC_NAMES[statistic], tuple(array.shape), DTYPES[array.dtype]
                )
                self._columns[statistic], self._filled[statistic] = column, 0
            values = np.frombuffer(array.data if data is None else data[index], column.dtype)
            if result.repeats:
                values = np.broadcast_to(values, result.repeats)
            for place, block in _blocks(column, self._filled[statistic], values):
                self._copy(place, block)
            self._filled[statistic] += len(values)
        return self

    def results(self) -> Results:
        results = {}
        for statistic, column in self._columns.items():
            if self._filled[statistic] != column.size:
                message = (
                    "INTERNAL: the server's reply is malformed: its values do not fit its shape"
                )
                raise Error(grpc.StatusCode.INTERNAL, message)
            results[STATISTIC_NAMES[statistic]] = column[()]
        return results


class Reader:
    """Follows the replies of one ReduceStream."""

    def __init__(self) -> None:
        self._unfinished: Answer | None = None
        self._template: _ReplyTemplate | None = None

    def read_results(self, message: bytes, results: list[Results]) -> None:
        """Appends those of the jobs that this message completes, up to one that raises Failure."""
        if self._unfinished is None and self._template and self._template.read(message, results):
            return
        response = pb.ReduceStreamResponse.FromString(message)
        results.extend(answer.results() for answer in self._answers(response))
        if len(response.replies) >= _ReplyTemplate.WORTHWHILE:
            whole, last = response.replies[-2].HasField("status"), response.replies[-1]
            paged = len({result.statistic for result in last.results}) < len(last.results)
            if whole and last.HasField("status") and not paged:
                self._template = _ReplyTemplate(last)

    def _answers(self, response: pb.ReduceStreamResponse) -> Iterator[Answer]:
        for reply in response.replies:
            answer = (self._unfinished or Answer()).add(reply)
            self._unfinished = None if reply.HasField("status") else answer
            if self._unfinished is None:
                if reply.status.code:
                    raise Failure.of_job(reply.status)
                yield answer


class _ReplyTemplate:
    """Where the values lie in the bytes of a successful one-piece reply.

    The replies to like jobs differ in their values alone. A message of them is a table with a row
    for each, which NumPy checks and reads at a tenth of the cost of visiting protobuf objects.
    """

    WORTHWHILE = 8  # The replies in a message that repay working out a template.

    def __init__(self, reply: pb.JobReply) -> None:
        message = pb.ReduceStreamResponse(replies=[reply])
        row = np.frombuffer(message.SerializeToString(), np.uint8)
        for result in message.replies[0].results:
            result.array.data = (~np.frombuffer(result.array.data, np.uint8)).tobytes()
        self._fixed = row == np.frombuffer(message.SerializeToString(), np.uint8)
        self._expected = row[self._fixed]
        self._names = [STATISTIC_NAMES[result.statistic] for result in reply.results]
        arrays = [result.array for result in reply.results]
        ends = np.cumsum([len(array.data) for array in arrays])
        places = np.split(np.flatnonzero(~self._fixed), ends[:-1])
        self._columns = [
            (place, DTYPES[array.dtype], tuple(array.shape))
            for place, array in zip(places, arrays, strict=True)
        ]

    def read(self, message: bytes, results: list[Results]) -> bool:
        """Appends the message's results if all its replies fit this template."""
        if len(message) % len(self._fixed):
            return False
        rows = np.frombuffer(message, np.uint8).reshape(-1, len(self._fixed))
        if not (rows[:, self._fixed] == self._expected).all():
            return False
        columns = (
            rows.take(place, axis=1).view(dtype).reshape(len(rows), *shape)
            for place, dtype, shape in self._columns
        )
        results += rows_of(dict(zip(self._names, columns, strict=True)))
        return True
