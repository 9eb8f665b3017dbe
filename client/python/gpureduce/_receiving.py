"""Reads the replies that make up one answer, with a single copy of each value."""

import queue
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent import futures
from typing import Any

import numpy as np

from gpureduce._answers import Answer, Room
from gpureduce._carrier import Carrier
from gpureduce._errors import Failure
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._wire import Array, field_prefix

_TO_DATA = (pb.Result.ARRAY_FIELD_NUMBER, pb.Array.DATA_FIELD_NUMBER)
# The numbers of the fields that lead from each kind of reply to its values.
_PATHS: dict[Any, tuple[int, ...]] = {
    pb.ReduceResponse: (pb.ReduceResponse.RESULTS_FIELD_NUMBER, *_TO_DATA),
    pb.MergeResponse: (pb.MergeResponse.RESULTS_FIELD_NUMBER, *_TO_DATA),
    pb.ReduceStreamResponse: (
        pb.ReduceStreamResponse.REPLIES_FIELD_NUMBER,
        pb.JobReply.RESULTS_FIELD_NUMBER,
        *_TO_DATA,
    ),
}
# Protobuf copies a smaller message's values twice sooner than Python finds them.
_LEAST_LIFTED_BYTES = 128 << 10
# Most of the time of a copy into a new array goes to its page faults, which threads share well.
_LEAST_THREADED_BYTES = 6 << 20
_THREADS = 4
_BYTES_FOR_A_THREAD = 2 << 20
_MESSAGES_AHEAD = 16


def answer_in(
    kind: Any, messages: Iterable[bytes], carrier: Carrier, room: Room | None = None
) -> Answer:
    """`kind` is the messages' class. Of a stream, it reads the first job, and no further.

    With `room`, this is one of several ranges that run at once, so more threads would not help.
    """
    with _Copier(carrier) as copier:
        answer = Answer(room=room) if room else Answer(copier.copy)
        for message in messages:
            lifted: deque[memoryview] = deque()
            if len(message) >= _LEAST_LIFTED_BYTES:
                message = _lift(memoryview(message), _PATHS[kind], lifted)
            reply = kind.FromString(message)
            is_stream = kind is pb.ReduceStreamResponse
            for piece in reply.replies if is_stream else [reply]:
                answer.add(piece, [copier.values_of(each, lifted) for each in piece.results])
                if is_stream and piece.HasField("status"):
                    if piece.status.code:
                        raise Failure.of_job(piece.status)
                    return answer
            copier.end_message()
        if kind is pb.ReduceStreamResponse:
            raise Failure.unanswered()
        return answer


def read_ahead(messages: Iterator[bytes]) -> Generator[bytes, None, None]:
    """grpcio fetches a message only when it is asked. So once they are large, a thread keeps asking
    while the caller is busy with the last. After closing this, cancel the RPC to end that thread.
    """
    for message in messages:
        yield message
        if len(message) >= _LEAST_LIFTED_BYTES:
            break
    else:
        return
    arrived: queue.SimpleQueue[bytes | BaseException | None] = queue.SimpleQueue()
    wanted: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def fetch() -> None:
        try:
            while wanted.get() and (message := next(messages, None)) is not None:
                arrived.put(message)
            arrived.put(None)
        except BaseException as error:
            arrived.put(error)

    for _ in range(_MESSAGES_AHEAD):
        wanted.put(True)
    threading.Thread(target=fetch, name="gpureduce", daemon=True).start()
    try:
        while (outcome := arrived.get()) is not None:
            if isinstance(outcome, BaseException):
                raise outcome
            wanted.put(True)
            yield outcome
    finally:
        wanted.put(False)


class _Copier:
    """Copies a long answer's values on other threads, while this one waits for the next reply."""

    def __init__(self, carrier: Carrier) -> None:
        self._carrier = carrier
        self._threads: futures.ThreadPoolExecutor | None = None
        self._copied = 0
        # Of the reply in hand and of the one before: its copies, and whether it needs a receipt.
        self._copies: list[futures.Future[None]] = []
        self._shared = False
        self._earlier: tuple[list[futures.Future[None]], bool] = ([], False)

    def __enter__(self) -> "_Copier":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self.end_message()
                self.end_message()
        finally:
            if self._threads:
                # After an error, a copy that is still running could spoil the next attempt's.
                self._threads.shutdown(wait=error is not None, cancel_futures=True)

    def values_of(self, result: pb.Result, lifted: deque[memoryview]) -> Any:
        if result.HasField("shared"):
            self._shared = True
            return self._carrier.shared_values(result.shared)
        return lifted.popleft() if lifted and result.array.data else result.array.data

    def copy(self, place: Array, values: Array) -> None:
        self._copied += place.nbytes
        if self._copied < _LEAST_THREADED_BYTES:
            return np.copyto(place, values)
        self._threads = self._threads or futures.ThreadPoolExecutor(_THREADS, "gpureduce")
        step = max(_BYTES_FOR_A_THREAD // max(place[:1].nbytes, 1), 1)
        for at in range(0, len(values), step):
            part = slice(at, at + step)
            self._copies.append(self._threads.submit(np.copyto, place[part], values[part]))

    def end_message(self) -> None:
        """Waits for the copies of the reply before this one."""
        (copies, shared), self._earlier = self._earlier, (self._copies, self._shared)
        self._copies, self._shared = [], False
        for copy in copies:
            copy.result()
        if shared and self._carrier.answer_buffer:
            self._carrier.answer_buffer.send_receipt()


def _lift(message: memoryview, path: Sequence[int], lifted: deque[memoryview]) -> bytes:
    """The message with only the first byte of each field at `path`. Those fields go to `lifted`."""
    parts: list[bytes | memoryview] = []
    end = 0
    while (start := end) < len(message):
        tag, end = _varint(message, start)
        if tag & 1:  # A fixed width, of 8 or 4 bytes.
            end += 4 if tag & 4 else 8
        else:
            number, end = _varint(message, end)
            end += number if tag & 2 else 0
        if tag != path[0] << 3 | 2 or number == 0:
            parts.append(message[start:end])
            continue
        field = message[end - number : end]
        if len(path) == 1:
            lifted.append(field)
        kept = field[:1] if len(path) == 1 else _lift(field, path[1:], lifted)
        parts += (field_prefix(path[0], len(kept)), kept)
    return b"".join(parts)


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte, at = message[at], at + 1
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return value, at
