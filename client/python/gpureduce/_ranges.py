"""Runs an array a range of its outputs at a time.

Each range is a job of its own, on a slice along the kept axes, so each value is sent once.
"""

import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpureduce import _jobs, _store
from gpureduce._answers import Answer, Results
from gpureduce._dataset import Dataset
from gpureduce._errors import InvalidArgumentError, TooManyOutputsError
from gpureduce._operands import cut_along, is_streamed
from gpureduce._question import Question
from gpureduce._source import Source
from gpureduce._transport import Call
from gpureduce._wire import Array

# A server has room for twice as many, which leaves some for its other clients.
_JOBS_AT_ONCE = 4


def within(call: Call, question: Question, source: Source, outputs: int) -> Results:
    """The results, from a server that has room for streams of at most so many outputs."""
    if cuts := _plan(question, source.shape, outputs):
        with contextlib.suppress(TooManyOutputsError):  # Another replica has less room.
            return of_cuts(call, question, source, cuts, _JOBS_AT_ONCE)
    return of_upload(call, question, source).results()


def of_upload(call: Call, question: Question, source: Source) -> Answer:
    """Asks a temporary dataset, which the server can read as often as it needs."""
    with contextlib.ExitStack() as uploads:
        values = uploads.enter_context(_store.temporary(call, source, question.home()))
        operands = dict(question.operands)
        for name, operand in question.operands.items():
            # Streamed, it would take up the very memory that the outputs are short of.
            if isinstance(operand, Source) and is_streamed(operand):
                upload = _store.temporary(call, operand, question.home(values))
                operands[name] = uploads.enter_context(upload)
        return _jobs.reduce_array(call, question.with_operands(operands), values)


def of_cuts(
    call: Call, question: Question, source: Source | Dataset, cuts: dict[int, int], at_once: int
) -> Results:
    """`cuts` has the number of slices for some of the kept axes."""
    branch, results = call.branch(), Results()
    output_axes = question.output_axes(len(source.shape))
    # The threads take turns at this iterator.
    ranges = itertools.product(*(spans(source.shape[axis], cuts[axis]) for axis in cuts))

    def run(bounds: dict[int, tuple[int, int]]) -> None:
        asked, values = question, source
        for axis, (start, stop) in bounds.items():
            asked = asked.for_range(values.shape, axis, start, stop)
            values = cut_along(values, axis, start, stop)
        place = tuple(slice(*bounds[a]) if a in bounds else slice(None) for a in output_axes)

        def room(name: str, part: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
            lengths = zip(output_axes, part, strict=True)
            shape = [source.shape[axis] if axis in bounds else length for axis, length in lengths]
            view: Array = results.setdefault(name, np.empty(shape, dtype))[place]
            return view

        # This checks that all the values came.
        _jobs.reduce_array(branch, asked, values, room).results()

    def work() -> None:
        for each in ranges:
            run(dict(zip(cuts, each, strict=True)))

    try:
        branch.together([work] * at_once)
    except InvalidArgumentError as error:
        if isinstance(source, Dataset):
            raise
        raise _in_whole_terms(error, call, question, source) from None
    return results


def spans(length: int, count: int) -> list[tuple[int, int]]:
    """The start and the stop of each of `count` nearly equal shares."""
    return list(itertools.pairwise(length * index // count for index in range(count + 1)))


def _plan(question: Question, shape: Sequence[int], outputs: int) -> dict[int, int]:
    """Cuts the outer axes first, so that a slice is a few long runs. Nothing if no cut will do."""
    each = question.runs(shape) * max(len(question.quantiles), 1)
    if not 0 < question.outputs(shape) < math.inf or each > outputs:
        return {}
    reduced, room, cuts = question.reduced_axes(len(shape)), outputs // each, {}
    for axis in reversed(range(len(shape))):
        if axis not in reduced:
            cuts[axis] = -(-shape[axis] // room)
            room = max(room // shape[axis], 1)
    return dict(sorted(cuts.items()))


def _in_whole_terms(
    error: InvalidArgumentError, call: Call, question: Question, source: Source
) -> InvalidArgumentError:
    """A server counts a bad weight's position from the start of its slice. A total of the whole
    array, which has one output, meets the same weight. Keys lie along no kept axis."""
    operands = {name: y for name, y in question.operands.items() if name in ("weights", "where")}
    if isinstance(where := operands.get("where"), Source):  # It may hide other such weights.
        alignment = question.align("where", where.shape, source.shape)
        operands["where"] = where.holding(alignment.at_full_rank(where.array()))
    if "weights" in operands and all(len(y.shape) == len(source.shape) for y in operands.values()):
        total = Question("sum", skipna=question.skipna).with_operands(operands)
        try:
            _jobs.reduce_array(call, total, source)
        except InvalidArgumentError as whole:
            return whole
    return error
