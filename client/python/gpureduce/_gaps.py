"""Leaves out the gaps, which are masked values and nulls, of the values and of their operands.

Those of floats travel as NaN, which skipna leaves out at no cost and on any server. The rest become
a mask, which is joined with the caller's own `where`.
"""

import functools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np

from gpureduce._dataset import Dataset
from gpureduce._errors import invalid
from gpureduce._question import CENSUS, Question
from gpureduce._source import INPUT, Source
from gpureduce._wire import CHUNK_BYTES, Array, is_float

X = TypeVar("X", bound=Source | Dataset)


def of_array(question: Question, x: X) -> tuple[Question, X]:
    """What to ask, and of what. They are the same objects if no gap needs a mask."""
    if not (gapped := _gapped(question, x)):
        return question, x
    if isinstance(x, Dataset):
        question.check_input(x)  # The mask will not have the labels of `where`.
    return _with_mask(question, Source.of(_mask(question, x, gapped), False)), _sent(question, x)


def of_iterator(
    question: Question, dtype: np.dtype[Any], shape: Sequence[int], sources: Iterator[Source]
) -> tuple[Question, Iterator[Source]]:
    """The same for arrays that are joined along axis 0, into one of this type and shape.

    A request names its mask before any array is sent, so it has one if a later array may need it.
    """
    may_need_mask = question.skipna and _needs_mask(question, dtype)
    if not (_gapped(question, None) or may_need_mask):
        return question, sources
    if shape[0] != -1:  # The rows have no values, and have been counted.
        return of_array(question, Source.of(np.empty(shape, dtype), False))[0], sources
    if isinstance(question.operands.get("where"), Dataset):
        # It cannot be joined with a mask, so all that is left to do is to refuse any gaps.
        return question, (of_array(question, x)[1] for x in sources)
    mask = _StreamedMask(np.dtype(np.uint8), tuple(shape), [])
    return _with_mask(question, mask), mask.follow(question, sources)


@dataclass(frozen=True)
class _StreamedMask(Source):
    """The mask of an iterator. It can be read once, and only as far as the arrays have been."""

    _ready: deque[Source] = field(default_factory=deque)

    def follow(self, question: Question, sources: Iterator[Source]) -> Iterator[Source]:
        """Yields each array once its mask is ready."""
        rows = 0
        for x in sources:
            shape = x.shape or (1,)
            step = question.for_range(self.shape, 0, rows, rows + shape[0])
            rows += shape[0]
            if x.nbytes:
                mask = np.broadcast_to(_mask(step, x, _gapped(step, x)), shape)
                self._ready.append(Source.of(mask, False))
                yield _sent(question, x)
        if (where := question.operands.get("where")) is not None:  # The server does not see it.
            question.align("where", where.shape, (rows, *self.shape[1:]))

    def chunks(
        self, begin: int = 0, end: int | None = None, most: int = CHUNK_BYTES
    ) -> Iterator[memoryview]:
        while self._ready:
            yield from self._ready.popleft().chunks(most=most)


def _needs_mask(question: Question, dtype: np.dtype[Any]) -> bool:
    """Integers have no NaN. And any census counts NaNs, so a gap sent as NaN would be counted."""
    return not is_float(dtype) or not CENSUS.isdisjoint(question.statistics)


def _gapped(question: Question, x: Source | Dataset | None) -> dict[str, Source]:
    """The arrays whose gaps need a mask, by name. Raises if they cannot have one."""
    gapped = {
        name: y
        for name, y in ((INPUT, x), *question.operands.items())
        if isinstance(y, Source) and y.has_gaps and _needs_mask(question, y.dtype)
    }
    if gapped and isinstance(question.operands.get("where"), Dataset):
        raise invalid(
            "where is a dataset, so it cannot be joined with the masked values or nulls of "
            f"{' and '.join(gapped)}: pass it as an array"
        )
    return gapped


def _mask(question: Question, x: Source | Dataset, gapped: dict[str, Source]) -> Array:
    """What is left in. It has the rank of `x`, and is no larger than it need be."""
    masks = [(name, ~y.gaps()) for name, y in gapped.items()]
    if isinstance(where := question.operands.get("where"), Source):
        masks.append(("where", where.unmasked().array()))
    shape = x.shape or (1,)
    laid = [
        mask
        if name == INPUT
        else question.align(name, question.operands[name].shape, shape).at_full_rank(mask)
        for name, mask in masks
    ]
    return functools.reduce(np.logical_and, laid) if laid else np.ones((1,) * len(shape), bool)


def _with_mask(question: Question, mask: Source) -> Question:
    operands = {name: _sent(question, y) for name, y in question.operands.items()}
    return question.with_operands(operands | {"where": mask})


def _sent(question: Question, y: X) -> X:
    """What to send of `y` once a mask leaves out its gaps."""
    if isinstance(y, Source) and _needs_mask(question, y.dtype):
        return cast(X, y.unmasked())
    return y
