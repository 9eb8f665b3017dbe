"""Histograms, and the range of their bins where the caller gives none."""

import copy
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from gpureduce import _matching, _spread, _wire
from gpureduce._dataset import Dataset
from gpureduce._filters import Bins
from gpureduce._numbers import Number
from gpureduce._question import Question
from gpureduce._source import Source, view
from gpureduce._transport import Call
from gpureduce._wire import Array


def counts_and_edges(
    call: Call, question: Question, x: Any, bins: Any, range: Any
) -> tuple[Array, Array]:
    if range is None and not np.iterable(bins) and not isinstance(x, Iterator):
        Bins(bins, (0, 1))  # Checked before the values are read
        x = view(x, question.skipna)
        question = _matching.to_array(question, x)
        range = _covering(_finite_extremes(call, question, x))
    question.bins = Bins(bins, range)
    return _spread.results(call, question, x)["count"], question.bins.edges()


def _finite_extremes(
    call: Call, histogram: Question, x: Source | Dataset
) -> tuple[Number, Number] | None:
    # Options that a histogram does not take are left for it to refuse in its own words.
    question = copy.copy(histogram)
    question.statistics, question.skipna = ["count", "min", "max"], True
    question.operands = {
        name: y for name, y in histogram.operands.items() if name in ("groups", "where")
    }
    extremes = _extremes(call, question, x)
    if extremes is None or all(map(math.isfinite, extremes)):
        return extremes
    greatest = float(ml_dtypes.finfo(x.dtype).max)  # type: ignore[no-untyped-call]
    low, high = max(extremes[0], -greatest), min(extremes[1], greatest)
    if low > high:
        return None
    # These bounds lie within any of the caller's, and are meant in the type that is sent.
    question.valid_range = low, high
    x = replace(x, own_types={}) if isinstance(x, Source) else replace(x, _own_types=None)
    return _extremes(call, question, x)


def _extremes(call: Call, question: Question, x: Source | Dataset) -> tuple[Number, Number] | None:
    found = _spread.array_results(call, question, x)
    results = {name: Source.of(each, False).array() for name, each in found.items()}
    used = results["count"] > 0
    if not used.any():
        return None
    low, high = (results[name][used] for name in ("min", "max"))
    kind = float if _wire.is_float(x.dtype) else int
    return kind(low.min()), kind(high.max())


def _covering(extremes: tuple[Number, Number] | None) -> tuple[float, float]:
    """Two different floats that hold the extremes between them."""
    if extremes is None:
        return 0.0, 1.0
    least, greatest = extremes
    margin = 0.5 if least == greatest else 0.0
    low, high = float(least) - margin, float(greatest) + margin
    # Edges are compared exactly, and rounding may have passed a large integer, or lost the margin.
    if low > least or (margin and low == least):
        low = math.nextafter(low, -sys.float_info.max)
    if high < greatest or (margin and high == greatest):
        high = math.nextafter(high, sys.float_info.max)
    return low, high
