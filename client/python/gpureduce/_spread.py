"""Spreads a large array or answer over the connections, since one carries too little."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import grpc

from gpureduce import _files, _gaps, _jobs, _matching, _ranges
from gpureduce._answers import Results
from gpureduce._buffers import shares_memory
from gpureduce._dataset import Dataset, home_of
from gpureduce._errors import Error, InvalidArgumentError, TooManyOutputsError
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._question import Question
from gpureduce._source import Source, view
from gpureduce._transport import Call

# Past this, a server selects quantiles only from a dataset.
_MAX_STREAMED_QUANTILE_BYTES = 64 << 20
# With less input than this for each output, moving a part's state costs more than splitting saves.
_MIN_BYTES_PER_OUTPUT = 4096
# A smaller answer arrives before the further calls and threads have paid.
_LEAST_SPREAD_ANSWER_BYTES = 32 << 20


def results(call: Call, question: Question, x: Any) -> Results:
    if isinstance(x, Iterator):
        question, x = _matching.to_iterator(question, x, call.check_time)
    if isinstance(x, Iterator):
        return _jobs.reduce_iterator(call, question, x).results()
    return array_results(call, question, view(x, question.skipna))


def array_results(call: Call, question: Question, source: Source | Dataset) -> Results:
    if isinstance(source, Source):
        question = _prepared(question, source)
    question, source = _gaps.of_array(question, source)
    if (found := call.pool.in_place(question, source)) is not None:
        return dict(found)
    if isinstance(source, Dataset):
        spread = _spread_answer(call, question, source)
        return spread or _jobs.reduce_array(call, question, source).results()
    with call.transfer(_bytes_to_send(question, source)):
        try:
            return _results_at_once(call, question, source)
        except TooManyOutputsError as refusal:
            outputs = refusal.outputs_that_fit
        return _ranges.within(call, question, source, outputs)


def _spread_answer(call: Call, question: Question, x: Dataset) -> Results:
    """Asks for a range of a large answer on each connection. Gives nothing if that would not pay,
    or if it did not work: then one job gives the answer, or the error in the whole array's terms.
    """
    if not question.axis or question.streams_operands or question.has_labels:
        return {}
    size = question.most_answer_bytes(x.shape)
    if call.pool.width == 1 or not _LEAST_SPREAD_ANSWER_BYTES <= size < math.inf:
        return {}
    datasets = [y for y in (x, *question.operands.values()) if isinstance(y, Dataset)]
    shares, reduced = call.pool.width, question.reduced_axes(x.ndim)
    axis = next((a for a, n in enumerate(x.shape) if a not in reduced and n >= shares), None)
    # Each replica would load a file anew. And shared memory carries all that a server can give.
    homes = [home_of(y) for y in datasets]
    if axis is None or not all(home and not shares_memory(home.via) for home in homes):
        return {}
    question.check_filters(x.dtype)  # Here a warning can still name the caller's line.
    try:
        if not _within_limit(call, question, x):
            return {}
        versions = [_files.version(call, y) for y in datasets]
        found = _ranges.of_cuts(call, question, x, {axis: shares}, shares)
        # The ranges are jobs of their own, between which an upload may have been replaced.
        return found if versions == [_files.version(call, y) for y in datasets] else {}
    except Error as error:
        if error.code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.UNIMPLEMENTED):
            return {}
        raise


def _results_at_once(call: Call, question: Question, source: Source) -> Results:
    if question.quantiles:
        streamed = source.nbytes <= _MAX_STREAMED_QUANTILE_BYTES
        reduce = _jobs.reduce_array if streamed else _ranges.of_upload
        return reduce(call, question, source).results()
    positional = question.segmented or {"argmin", "argmax"}.intersection(question.statistics)
    if not (question.axis or positional or question.operands):
        source = source.in_memory_order()
    shares = _count_shares(call, source)
    # Runs of unreduced rows have outputs of their own, so there is nothing to merge.
    apart = shares > 1 and 0 not in question.reduced_axes(len(source.shape))
    if apart and source.shape[0] >= shares and _within_limit(call, question, source):
        return _ranges.of_cuts(call, question, source, {0: shares}, shares)
    if states := _states_of_parts(call, question, source):
        finish = _jobs.finishing(question.statistics, question.ddof, question.result_dtype)
        return _jobs.merge(call, states, finish).results()
    return _jobs.reduce_array(call, question, source).results()


def state(call: Call, question: Question, x: Any) -> bytes:
    if isinstance(x, Iterator):
        question, x = _matching.to_iterator(question, x, call.check_time)
    if isinstance(x, Iterator):
        return bytes(_jobs.reduce_iterator(call, question, x).state)
    source = view(x, question.skipna)
    return array_state(call, _prepared(question, source), source)


def array_state(call: Call, question: Question, source: Source | Dataset) -> bytes:
    question, source = _gaps.of_array(question, source)
    if (found := call.pool.in_place(question, source)) is not None:
        return bytes(found)
    if isinstance(source, Dataset):
        return bytes(_jobs.reduce_array(call, question, source).state)
    with call.transfer(_bytes_to_send(question, source)), contextlib.suppress(TooManyOutputsError):
        if states := _states_of_parts(call, question, source):
            return bytes(_jobs.merge(call, states).state)
        return bytes(_jobs.reduce_array(call, question, source).state)
    # The states of different outputs do not merge, so the array cannot be cut.
    return bytes(_ranges.of_upload(call, question, source).state)


def _prepared(question: Question, source: Source | Dataset) -> Question:
    question.check_filters(source.dtype)  # Here a warning can still name the caller's line.
    return _matching.to_array(question, source)


def _within_limit(call: Call, question: Question, source: Source | Dataset) -> bool:
    """A job with too many outputs goes whole, to be refused. Its ranges might each pass."""
    return question.outputs(source.shape) <= _jobs.server_info(call).limits.max_outputs


def _bytes_to_send(question: Question, source: Source) -> int:
    return sum(x.nbytes for x in (source, *question.operands.values()) if isinstance(x, Source))


def _count_shares(call: Call, source: Source) -> int:
    most = len(call.pool.connections)
    # In shared memory, a stream is bound by the one core that copies it, and not by its connection.
    if call.pool.shares_memory:
        most += most // 2
    return min(most, call.pool.shares_that_pay(source.nbytes))


def _states_of_parts(call: Call, question: Question, source: Source) -> list[bytes]:
    """Cuts a reduced axis and reduces the parts at once. Gives nothing if that would not pay."""
    parts, shape = _count_shares(call, source), source.shape
    if parts < 2 or question.outputs(shape) * _MIN_BYTES_PER_OUTPUT * parts > source.nbytes:
        return []
    axis = next((axis for axis in question.reduced_axes(len(shape)) if shape[axis] >= parts), None)
    outer = question.part or pb.Part(offset=[0], shape=shape)
    origin = [*outer.offset, *[0] * (len(shape) - 1)] if len(outer.offset) == 1 else outer.offset
    if axis is None or len(origin) != len(shape):  # The server explains a wrong offset.
        return []
    branch, jobs = call.branch(), []
    try:
        for start, stop in _ranges.spans(shape[axis], parts):
            place = pb.Part(offset=origin, shape=outer.shape or (-1, *shape[1:]))
            place.offset[axis] += start
            part = question.for_state(place).for_range(shape, axis, start, stop)
            jobs.append(partial(_jobs.reduce_array, branch, part, source.cut(axis, start, stop)))
        return [bytes(answer.state) for answer in branch.together(jobs)]
    except InvalidArgumentError:
        # Either the keys cannot be cut this way, or the error has a position in a part's terms.
        if question.operands:
            return []
        raise
