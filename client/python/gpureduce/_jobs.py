"""Single jobs: one array or iterator on one connection, or one merge."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc

from gpureduce import _gaps, _unsigned, _wire
from gpureduce._answers import Answer, Room
from gpureduce._carrier import Carrier
from gpureduce._connection import Connection, Method
from gpureduce._dataset import Dataset
from gpureduce._errors import Failure
from gpureduce._outbox import Outbox
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._question import Question
from gpureduce._receiving import answer_in, read_ahead
from gpureduce._route import Home
from gpureduce._source import Source, joined
from gpureduce._transport import Call

# So many outputs fit in one reply, even as the widest states.
_UNARY_OUTPUTS = 1024
# The results that surely fit in one reply.
_UNARY_BYTES = (4 << 20) - (16 << 10)
_NOTHING = Source.of([], skipna=False)


def server_info(call: Call) -> pb.GetServerInfoResponse:
    reply = call.run(lambda connection: call.unary(connection.get_server_info, b""))
    info: pb.GetServerInfoResponse = pb.GetServerInfoResponse.FromString(reply)
    return info


def reduce_array(
    call: Call, question: Question, x: Source | Dataset, room: Room | None = None
) -> Answer:
    dataset, source = (x, _NOTHING) if isinstance(x, Dataset) else (None, x)
    request, home = question.request(x.dtype, x.shape, dataset), question.home(x)
    _unsigned.check(call, x, *question.operands.values())
    bounds = () if question.offsets is None else question.offsets
    outputs = question.outputs(x.shape or (1,))
    # A state never goes in a buffer.
    answer_bytes = 0 if question.return_state else question.most_answer_bytes(x.shape or (1,))
    large_input = source.nbytes > _wire.CHUNK_BYTES or question.streams_operands
    few = outputs <= _UNARY_OUTPUTS
    if (
        not large_input
        and len(bounds) <= _UNARY_OUTPUTS
        and (few or (dataset is not None and answer_bytes))
    ):
        whole = pb.ReduceRequest(offsets=map(int, bounds))
        whole.MergeFrom(request)
        if dataset is None:
            whole.array.data = b"".join(source.chunks())
        message = whole.SerializeToString()
        if few:
            reply = call.run(lambda connection: call.unary(connection.reduce, message), home=home)
            return Answer(room=room).add(pb.ReduceResponse.FromString(reply))
        if answer := _in_one_reply(call, message, answer_bytes, home, room):
            return answer

    def messages(carrier: Carrier) -> Iterator[bytes]:
        body = question.body(x.dtype, x.shape, source.chunks(most=carrier.chunk_bytes))
        return carrier.messages(itertools.chain(question.opening(request), body))

    large_answer = answer_bytes > _wire.LEAST_SHARED_BYTES
    return _stream_job(call, messages, home, large_input, large_answer, room=room)


def _in_one_reply(
    call: Call, message: bytes, size: float, home: Home | None, room: Room | None
) -> Answer | None:
    """A stream's threads take as long as many a query does, so it tries without them first."""

    def attempt(connection: Connection) -> Answer | None:
        with call.carrier(connection, large_answer=size > _wire.LEAST_SHARED_BYTES) as carrier:
            buffer = carrier.answer_buffer
            if size > (len(buffer.memory) if buffer else _UNARY_BYTES):
                return None
            try:
                reply = call.unary(connection.reduce, message, carrier)
            except Failure as failure:
                if failure.code != grpc.StatusCode.RESOURCE_EXHAUSTED:
                    raise
                return None  # A stream needs room for only a page of the answer at a time.
            return answer_in(pb.ReduceResponse, [reply], carrier, room)

    return call.run(attempt, home=home)


def reduce_iterator(call: Call, question: Question, arrays: Iterator[Any]) -> Answer:
    def frames() -> Iterator[_wire.Frame]:
        try:
            rest = joined(arrays, question.skipna, Source.of)
            rows, first = next(rest, (0, _NOTHING))
            # The server cannot count rows that have no bytes.
            rows = rows + sum(count for count, _ in rest) if 0 in first.shape[1:] else -1
            shape = (rows, *first.shape[1:])
            sources: Iterator[Source] = itertools.chain([first], (source for _, source in rest))
            asked, sources = _gaps.of_iterator(question, first.dtype, shape, sources)
            chunks = (chunk for source in sources for chunk in source.chunks())
            yield from asked.opening(asked.request(first.dtype, shape))
            yield from map(_wire.kept, asked.body(first.dtype, shape, chunks))
        except GeneratorExit:
            raise
        except BaseException as error:
            call.cancel(error)

    home = question.home()
    _unsigned.check(call, *question.operands.values())
    with contextlib.closing(Outbox(frames(), acknowledged=False)) as outbox:

        def messages(carrier: Carrier) -> Iterator[bytes]:
            return outbox.messages(lambda entries, _: carrier.message(entries))

        may_be_large = bool(question.axis or question.segmented) and not question.return_state
        return _stream_job(call, messages, home, True, may_be_large, outbox.rewind)


def finishing(statistics: list[str], ddof: int, result_dtype: Any) -> pb.Finish:
    codes = [_wire.STATISTICS[name] for name in statistics]
    return pb.Finish(statistics=codes, ddof=ddof, result_dtype=result_dtype)


def merge(call: Call, states: Sequence[bytes], finish: pb.Finish | None = None) -> Answer:
    def messages() -> Iterator[bytes]:
        for state in states:
            for start in range(0, len(state), _wire.CHUNK_BYTES):
                stop = start + _wire.CHUNK_BYTES
                more = stop < len(state)
                piece = pb.MergeRequest(state=state[start:stop], more=more, finish=finish)
                yield piece.SerializeToString()

    return read_merged(call, lambda connection: connection.merge, messages)


def read_merged(
    call: Call, method: Callable[[Connection], Method], messages: Callable[[], Iterator[bytes]]
) -> Answer:
    """Calls a method that answers in MergeResponses."""

    def attempt(connection: Connection) -> Answer:
        carrier = Carrier()
        with call.stream(method(connection), messages(), carrier) as replies:
            return answer_in(pb.MergeResponse, replies, carrier)

    return call.off_main_thread(lambda: call.run(attempt))


def _stream_job(
    call: Call,
    messages: Callable[[Carrier], Iterator[bytes]],
    home: Home | None,
    large_input: bool,
    large_answer: bool,
    rewind: Callable[[], bool] | None = None,
    room: Room | None = None,
) -> Answer:
    def attempt(connection: Connection) -> Answer:
        with (
            call.carrier(connection, large_input=large_input, large_answer=large_answer) as carrier,
            call.stream(connection.reduce_stream, messages(carrier), carrier) as stream,
            contextlib.closing(read_ahead(stream)) as replies,
        ):
            answer = answer_in(pb.ReduceStreamResponse, replies, carrier, room)
            with contextlib.suppress(grpc.RpcError):
                next(replies, None)  # Lets the stream end well, rather than cancelled.
            return answer

    return call.off_main_thread(lambda: call.run(attempt, rewind, home))
