"""Many small arrays as jobs on one stream, without a round trip for each.

The outbox's thread encodes the arrays, gRPC's sends them, and the driver's reads the replies. So
results come while the input is silent, and the server is read while the caller is busy.
"""

import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc
import numpy as np

from gpureduce import _gaps, _matching, _spread, _unsigned, _wire
from gpureduce._answers import Reader, Results
from gpureduce._connection import Connection
from gpureduce._dataset import Dataset
from gpureduce._errors import Failure, TooManyOutputsError
from gpureduce._outbox import Outbox
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._question import Question
from gpureduce._source import Source, view
from gpureduce._stacking import Form, Stacks
from gpureduce._transport import Call, Pool

_IDLE_SECONDS = 1.0  # After which a stream is given back to the server, until there is more input.
_POLL_SECONDS = 0.05
_MAX_CACHED_HEADERS = 4096
# A job with more outputs gains nothing here, and on its own it can be run in ranges.
_MAX_OUTPUTS = 1 << 16


def map_arrays(pool: Pool, question: Question, arrays: Iterator[Any]) -> Iterator[Results]:
    """Pipelines each run of small arrays, and of slices of one replica's datasets.

    An array that is too large to copy, or has very many outputs, goes on its own.
    """
    first: list[Dataset] = []
    while True:
        pipeline = _Pipeline(pool, question, itertools.chain(first, arrays))
        try:
            while batch := pipeline.next_batch():
                yield from batch
        finally:
            pipeline.close()
        if pipeline.input_error is not None:
            raise pipeline.input_error
        first = pipeline.elsewhere
        if pipeline.too_large is not None:
            yield _spread.array_results(Call(pool), question, pipeline.too_large)
        elif not first:
            return


def _values_of(job: bytes) -> Source:
    """As they were sent. The caller may have changed its array since."""
    frames = pb.ReduceStreamRequest.FromString(job).frames
    array = frames[0].header.request.array
    values = np.frombuffer(b"".join(frame.chunk for frame in frames), _wire.DTYPES[array.dtype])
    return Source.of(values.reshape(tuple(array.shape)), skipna=False)


class _Pipeline:
    def __init__(self, pool: Pool, question: Question, arrays: Iterator[Any]) -> None:
        # Why the input stopped, if it was not simply used up.
        self.input_error: BaseException | None = None
        self.too_large: Source | Dataset | None = None
        self.elsewhere: list[Dataset] = []  # The next, if it is on another replica.
        self._home = question.home()  # Final before the first job is in the outbox.
        self._call = Call(pool, endless=True)
        # Results and their cost in the outbox; at last an error, or no results.
        self._batches: queue.SimpleQueue[tuple[list[Results], int] | Exception]
        self._batches = queue.SimpleQueue()
        self._question = question
        self._unstacked = 0  # How many of the next arrays go one by one, since their stack failed.
        notes: list[object] = []
        entries = self._encode(question, arrays, notes.append)
        self._outbox = Outbox(entries, acknowledged=True, notes=notes)
        threading.Thread(target=self._drive, name="gpureduce", daemon=True).start()

    def next_batch(self) -> list[Results]:
        """The next results, or none at the end. Time spent waiting for input is not limited."""
        pool, since = self._call.pool, time.monotonic()
        while True:
            try:
                batch = self._batches.get(timeout=_POLL_SECONDS)
                break
            except queue.Empty:
                self._call.check_alive()
                if self._outbox.is_empty():
                    since = time.monotonic()
                elif pool.timeout is not None and time.monotonic() - since > pool.timeout:
                    message = f"no result from {', '.join(pool.addresses)} in {pool.timeout} s"
                    raise self._call.error(grpc.StatusCode.DEADLINE_EXCEEDED, message) from None
        if isinstance(batch, Exception):
            raise batch
        results, cost = batch
        self._outbox.release(cost)
        return results

    def close(self) -> None:
        self._call.cancel(self._call.error(grpc.StatusCode.CANCELLED, "map was abandoned"))
        self._outbox.close()

    def _encode(
        self, question: Question, arrays: Iterator[Any], note: Callable[[object], None]
    ) -> Iterator[bytes]:
        """An entry for each array. Its note is its Form, its Dataset or a Question of its own."""
        forms: dict[tuple[Any, ...], Form] = {}
        join, end, ndarray = b"".join, _wire.END, np.ndarray
        offsets_bytes = 0 if question.offsets is None else question.offsets.nbytes
        alone = question.streams_operands
        checked: set[tuple[Any, ...]] = set()
        try:
            _unsigned.check(self._call, *question.operands.values())
            for index, x in enumerate(arrays):
                if type(x) is ndarray and (form := forms.get((x.dtype, x.shape))):
                    note(form)
                    yield x.tobytes() if form.stacks else form.job(x.tobytes())
                    continue
                source = view(x, question.skipna)
                if isinstance(source, Dataset):
                    home = question.home(source)
                    self._home = self._home if index else home
                    own, _ = _gaps.of_array(question, source)
                    if own.streams_operands or offsets_bytes > _wire.CHUNK_BYTES:
                        self.too_large = source
                        return
                    if home not in (None, self._home):
                        self.elsewhere = [source]
                        return
                    if (whole := (source.name, source.dtype, source._whole, home)) not in checked:
                        _unsigned.check(self._call, source)
                        checked.add(whole)
                    request = own.request(source.dtype, source.shape, source)
                    note(source)
                    yield join((*question.opening(request), end))
                    continue
                large = source.nbytes + offsets_bytes > _wire.CHUNK_BYTES
                if alone or large or question.outputs(source.shape or (1,)) > _MAX_OUTPUTS:
                    self.too_large = source
                    return
                kind = (source.dtype, source.shape)
                own, sent = _gaps.of_array(_matching.to_array(question, source), source)
                if own is not question:
                    frames = map(bytes, own.body(*kind, sent.chunks()))
                    job = join((*own.opening(own.request(*kind)), *frames))
                    note(own)
                    yield job
                    continue
                if (form := forms.get(kind)) is None:
                    form = Form.of(question, source)
                    if len(forms) * (1 + len(form.prefix) // 1024) >= _MAX_CACHED_HEADERS:
                        forms.clear()
                    forms[kind] = form
                values = join(source.chunks())
                note(form)
                yield values if form.stacks else form.job(values)
        except GeneratorExit:
            raise
        except BaseException as error:
            self.input_error = error

    def _drive(self) -> None:
        try:
            while self._outbox.wait():
                try:
                    self._call.run(self._exchange, self._outbox.rewind, self._home)
                except TooManyOutputsError:
                    self._run_alone()
                self._outbox.rewind()
            self._batches.put(([], 0))
        except Exception as error:
            self._batches.put(error)

    def _run_alone(self) -> None:
        """Answers a refused job as `stats` would. So too those sent behind it, which might
        otherwise be sent again for each refusal among them."""
        while oldest := self._outbox.oldest():
            self._call.check_alive()
            entry, note = oldest
            job = note.job(entry) if isinstance(note, Form) and note.stacks else entry
            question = note if isinstance(note, Question) else self._question
            source = note if isinstance(note, Dataset) else _values_of(job)
            results = _spread.array_results(Call(self._call.pool), question, source)
            self._batches.put(([results], self._outbox.acknowledge(1)))

    def _exchange(self, connection: Connection) -> None:
        """Uses one stream until it ends. One that answered anything has not failed for good."""
        reader, stacks, answered = Reader(), Stacks(self._question, self._unstacked), False
        messages = self._outbox.messages(stacks.join, _IDLE_SECONDS)
        try:
            with self._call.stream(connection.reduce_stream, messages) as replies:
                for reply in replies:
                    answers: list[Results] = []
                    try:
                        reader.read_results(reply, answers)
                    finally:  # The jobs before a failed one stand.
                        if results := stacks.split(answers):
                            answered = True
                            self._unstacked -= len(results)
                            self._batches.put((results, self._outbox.acknowledge(len(results))))
        except Failure as failure:
            too_large = failure.code == grpc.StatusCode.RESOURCE_EXHAUSTED
            if stacks.awaits_stack() and (too_large or not failure.retryable):
                # One by one they need less memory, and a bad array fails in its own turn.
                self._unstacked = stacks.unanswered()
                return
            if not (answered and failure.retryable):
                raise
        if not answered:
            raise Failure.unanswered()
