"""Puts a question's labelled operands in the order of the values that they go with."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from gpureduce import _labels, _operands
from gpureduce._dataset import Dataset
from gpureduce._errors import invalid, warn
from gpureduce._labels import Labels
from gpureduce._question import Question
from gpureduce._source import Source, Viewed, joined, whole


def to_array(question: Question, x: Source | Dataset) -> Question:
    """The question about `x`. It is the same object if there are no labels to match."""
    question.check_input(x)
    for name, y in question.operands.items():
        if isinstance(y, Source) and not (y.labels and isinstance(x, Source) and x.labels):
            reduced = question.reduced_axes(len(x.shape) or 1)
            _operands.warn_if_ambiguous(name, y.shape, x.shape, reduced)
    if not (isinstance(x, Source) and x.labels and question.operands):
        return question
    return _matched(question, x.labels)


def to_iterator(
    question: Question, arrays: Iterator[Any], check_time: Callable[[], None]
) -> tuple[Question, Source | Iterator[Any]]:
    """The question about an iterator's arrays, and what to reduce in the iterator's place.

    An operand is sent ahead of the rows, so if it must follow their labels, all are read first.
    """
    if not (question.operands or question.filtered):
        return question, arrays
    arrays = (x for _, x in pieces(question, arrays, Source.of))
    head, labels = [], None
    while question.has_labels and (x := next(arrays, None)) is not None:
        check_time()
        head.append(x)
        labels = x.labels or labels
        if x.shape[:1] != (0,):
            break
    arrays = itertools.chain(head, arrays)
    if labels is None:
        return question, arrays
    if _along_rows(question, labels):
        return question, whole(arrays, question.skipna, check_time, labelled=True)
    return _matched(question, labels.with_rows(None)), arrays


def pieces(
    question: Question, arrays: Iterator[Any], viewer: Callable[[Any, bool, str], Viewed]
) -> Iterator[tuple[int, Viewed]]:
    """As `joined`. The first array with rows settles the axes on which operands are matched."""
    start = 0
    settled: set[tuple[str, int | None]] = set()
    for count, x in joined(arrays, question.skipna, viewer):
        if count:
            question.check_input(x, start)
            met = _meetings(question, x)
            settled = settled if start else met
            # An array without labels takes the others' order, but on axis 0 there is none to take.
            for name, axis in met ^ settled:
                if axis == 0 or (name, axis) in met:
                    _labels.warn_of_position(f"only some of the arrays have labels for {name}")
                    break
        start += count
        yield count, x


def _meetings(question: Question, x: Source | Dataset) -> set[tuple[str, int | None]]:
    """Each operand with the axes of `x` on which both have labels, and None if names place it."""
    met: set[tuple[str, int | None]] = set()
    if isinstance(x, Source) and (labels := x.labels):
        met = {(name, 0) for name in _along_rows(question, labels)}
        for name, _, own, axes in _placed(question, labels):
            if _labels.axes_by_name(own, labels):
                met.add((name, None))
            for mine, axis in zip(own.axes, axes, strict=True):
                if axis and mine.index is not None and labels.axes[axis].index is not None:
                    met.add((name, axis))
    return met


class Running:
    """Gives each array of a running total its own rows of the operands."""

    def __init__(self, question: Question) -> None:
        self._given = self._question = question
        self._finders: dict[str, _labels.RowFinder] = {}

    def step(self, x: Source | Dataset, start: int, stop: int) -> Question:
        shape = (-1, *x.shape[1:])
        labels = x.labels if isinstance(x, Source) else None
        if labels and start == 0:
            along = _along_rows(self._given, labels)
            self._finders = {name: _labels.RowFinder(*rows) for name, rows in along.items()}
            self._question = _matched(self._given, labels.with_rows(None))
        step = self._question.for_range(shape, 0, start, stop)
        for name, finder in self._finders.items():
            operand = self._question.operands[name]
            found = finder.find(labels, start) if labels and stop > start else None
            if isinstance(operand, Source) and found is not None:
                step.operands[name] = operand.holding(operand.array()[found])
        return step


def _placed(question: Question, labels: Labels) -> Iterator[tuple[str, Source, Labels, list[int]]]:
    """Each labelled operand, with the axis of the values that each of its own lies along."""
    ndim = len(labels.axes)
    for name, operand in question.operands.items():
        if not (isinstance(operand, Source) and (own := operand.labels)):
            continue
        axes = _labels.axes_by_name(own, labels)
        if name == "groups":
            cut = question.cut_axis(ndim)
            usual = list(range(ndim)) if cut is None else [cut]
            if axes is not None and sorted(axes) != usual:
                needed = tuple(labels.names[axis] for axis in usual)
                raise invalid(
                    f"groups lies along {tuple(own.names)}, but needs a key for each position "
                    f"along {needed}: name its axis with by_axis"
                )
        else:
            usual = list(range(ndim)) if len(own.axes) == ndim else question.reduced_axes(ndim)
        if axes is not None or len(usual) == len(own.axes):
            yield name, operand, own, axes or usual
        elif name == "groups" and len(own.axes) == 1 and own.axes[0].index is not None:
            warn("groups has one axis, so it is matched with the flattened input by position")


def _along_rows(question: Question, labels: Labels) -> dict[str, tuple[Labels, int]]:
    """The operands that have labels to match with those of axis 0, and their own axis there."""
    return {
        name: (own, axes.index(0))
        for name, operand, own, axes in _placed(question, labels)
        if 0 in axes
        and labels.axes[0].index is not None
        and own.axes[axes.index(0)].index is not None
        and (operand.shape[axes.index(0)] != 1 or own.strict)
    }


def _matched(question: Question, labels: Labels) -> Question:
    operands: dict[str, Source | Dataset] = {}
    for name, operand, own, axes in _placed(question, labels):
        array = _labels.arranged(operand.array(), own, labels, axes)
        # A vector lies along the only reduced axis. The rest need the rank of the values.
        if name != "groups" and (len(axes) > 1 or axes != question.reduced_axes(len(labels.axes))):
            array = array[
                tuple(slice(None) if i in axes else None for i in range(len(labels.axes)))
            ]
        operands[name] = operand.holding(array)
    return question.with_operands(question.operands | operands) if operands else question
