"""Chooses the blocks of a Dask array so that few outputs need states.

An output's state costs as much to make, move and merge as some hundreds of values do to reduce.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpureduce._ranges import spans
from gpureduce._wire import Array

Chunks = tuple[tuple[int, ...], ...]

_MAX_GROWTH = 2  # The caller chose chunks that fit in memory, so they may grow only so far.
# States cost little beside the call that makes them if they have fewer outputs than this,
_FEW_OUTPUTS = 1024
# and little beside the values if each output has this many in a block.
_MANY_VALUES = 4096
# Blocks that trade pieces are in memory together. They may take this many of Dask's usual size.
_BLOCKS_AT_ONCE = 4
_LEAST_BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class Cohorts:
    """Chunks that hold whole groups, as they can for periods of time, and so need no states."""

    chunks: tuple[int, ...]
    num_groups: tuple[int, ...]  # Of each chunk, whose groups follow those of the one before
    keys: Array  # Counted from each chunk's first group


def deepened(
    chunks: Chunks, reduced: Sequence[int], itemsize: int, runs: int, usual: int
) -> Chunks:
    """Joins blocks along the reduced axes, and cuts them along the others to keep them small.

    `runs` is the number of groups, segments or bins, and `usual` the bytes of Dask's usual block.
    """
    longest = [max(lengths) for lengths in chunks]
    kept = [axis for axis in range(len(chunks)) if axis not in reduced]
    values, outputs = math.prod(longest), runs * math.prod(longest[axis] for axis in kept)
    if outputs < _FEW_OUTPUTS or values >= _MANY_VALUES * outputs:
        return chunks
    allowed = max(values, min(_LEAST_BLOCK_BYTES, usual) // itemsize)
    most_pieces = math.prod(longest[axis] for axis in kept)
    room = min(_BLOCKS_AT_ONCE * usual // itemsize, allowed * most_pieces) // values
    new = list(chunks)
    for axis in reversed(reduced):
        together = max(min(room, len(chunks[axis])), 1)
        bounds = spans(len(chunks[axis]), -(-len(chunks[axis]) // together))
        new[axis] = tuple(sum(chunks[axis][start:stop]) for start, stop in bounds)
        room //= together
    for axis in kept:
        pieces = -(-math.prod(map(max, new)) // allowed)
        new[axis] = tuple(
            stop - start
            for length in chunks[axis]
            for start, stop in spans(length, max(min(pieces, length), 1))
        )
    return tuple(new)


def cohorts(keys: Array, num_groups: int, chunks: Sequence[int]) -> Cohorts | None:
    """Moves each bound between chunks to the next that splits no group, if that is near."""
    if keys.size == 0 or keys.min() < -1 or keys.max() >= num_groups:  # The server names a bad key.
        return None
    keys = keys.astype(np.int64)
    greatest_before = np.maximum.accumulate(keys)[:-1]
    least_after = np.minimum.accumulate(np.where(keys < 0, num_groups, keys)[::-1])[-2::-1]
    cuts = 1 + np.flatnonzero((greatest_before < least_after) & (keys[:-1] >= 0))
    cuts = cuts[least_after[cuts - 1] < num_groups]  # Every chunk needs a group.
    nearest = np.unique(np.searchsorted(cuts, np.cumsum(chunks[:-1])))
    cuts = cuts[nearest[nearest < len(cuts)]]
    lengths = np.diff([0, *cuts, len(keys)])
    if lengths.max() > _MAX_GROWTH * max(chunks):
        return None
    firsts = [0, *(greatest_before[cuts - 1] + 1)]
    return Cohorts(
        tuple(lengths.tolist()),
        tuple(np.diff([*firsts, num_groups]).tolist()),
        np.where(keys < 0, -1, keys - np.repeat(firsts, lengths)),
    )
