"""Merges states whose groups lie along any axis of their outputs.

A state's bytes do not say which axis that is, so a server takes it for the first. A `State` that
`partial` made remembers it.
"""

import itertools
import math
from collections.abc import Sequence

from gpureduce._errors import invalid
from gpureduce._question import Question
from gpureduce._state import State
from gpureduce._tables import records


def axis_of(question: Question, state: bytes) -> int | None:
    """The axis of the outputs that has the groups, in a state that answers the question."""
    if not question.num_groups:
        return None
    rank = len(records.Opened(state).shape)
    if rank == 1 or question.keepdims:
        return 0 if rank == 1 else question.cut_axis(rank)
    ndim = rank - 1 + len(question.axis)
    return question.output_axes(ndim).index(None)


def common_axis(states: Sequence[State]) -> int | None:
    axes = sorted({state._groups_axis for state in states if state._groups_axis is not None})
    if len(axes) > 1:
        raise invalid(
            f"cannot merge states whose groups lie along different axes: {axes[0]} and {axes[1]}"
        )
    return axes[0] if axes else None


def with_equal_groups(states: list[bytes], axis: int) -> list[bytes]:
    """Gives each state as many groups as the one with most, and checks the other lengths."""
    opened = list(map(_opened, states))
    first = opened[0].shape
    for shape in (each.shape for each in opened):
        if len(shape) <= axis or _resized(shape, axis, 0) != _resized(first, axis, 0):
            raise invalid(f"cannot merge states that differ in output shape: {first} and {shape}")
    groups = max(each.shape[axis] for each in opened)
    return [
        state if each.shape[axis] == groups else _widened(state, axis, groups)
        for state, each in zip(states, opened, strict=True)
    ]


def _opened(state: bytes) -> records.Opened:
    try:
        return records.Opened(state)
    except IndexError:
        raise invalid("the state is truncated or damaged") from None


def _resized(shape: list[int], axis: int, length: int) -> list[int]:
    return [*shape[:axis], length, *shape[axis + 1 :]]


def _widened(state: bytes, axis: int, groups: int) -> bytes:
    # The new checksum would hide any damage from the server.
    if records.checksum(state[:-4]) != state[-4:]:
        raise invalid("the state is damaged: its checksum does not match")
    opened = records.Opened(state)
    inner, own = math.prod(opened.shape[axis + 1 :]), opened.shape[axis]
    outputs, widened = (record.data for record in opened.records()), []
    for _ in range(math.prod(opened.shape[:axis])):
        widened += [*itertools.islice(outputs, own * inner), records.EMPTY * (groups - own) * inner]
    return records.sealed(opened.header, widened, _resized(opened.shape, axis, groups))
