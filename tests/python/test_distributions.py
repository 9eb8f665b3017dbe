"""Histograms and quantiles."""

import bisect
import math
import sys

import faults
import numpy as np
import pandas as pd
import pytest
from exact import assert_same, numbers, quantile
from faults import Proxy, fails_with
from hypothesis import given, settings
from hypothesis import strategies as st
from servers import Server
from strategies import arrays, axes, draw_operand, draw_outputs, masks, seeded

import gpureduce


@seeded
@given(arrays(), st.data())
def test_a_histogram_compares_exactly(gpu, x, data):
    values = numbers(x.ravel())
    if data.draw(st.booleans()):
        edge = st.sampled_from([0.0, *map(float, values)]) | st.floats(allow_nan=False)
        edges = sorted(data.draw(st.lists(edge, min_size=2, max_size=6)))
        counts, returned = gpu.histogram(x, edges)
    else:
        bins, low = data.draw(st.integers(1, 9)), data.draw(st.floats(-9, 9))
        high = low + data.draw(st.floats(0.1, 300))
        edges = np.linspace(low, high, bins + 1).tolist()
        counts, returned = gpu.histogram(x, bins, (low, high))
    expected = np.zeros(len(edges) - 1, np.int64)
    for value in values:
        if edges[0] <= value <= edges[-1]:
            expected[min(bisect.bisect_right(edges, value), len(expected)) - 1] += 1
    assert_same(counts, expected)
    assert_same(returned, np.array(edges))


def test_the_edges_returned_are_the_ones_used(gpu):
    edges = np.linspace(-0.3, 1.1, 50)
    counts, _ = gpu.histogram([*edges, *np.nextafter(edges, -9), np.nan], 49, (-0.3, 1.1))
    assert counts.tolist() == [2] * 48 + [3]


@pytest.mark.every_way
def test_a_histogram_is_the_same_spread_streamed_resident_or_merged(gpu):
    x = np.random.default_rng(0).standard_normal((3000, 1000))
    expected, options = np.histogram(x, 20, (-2, 2))[0], {"bins": 20, "range": (-2, 2)}
    dataset = gpu.put(x)
    for values in (x, x.T, iter(np.split(x, 3)), dataset):
        assert_same(gpu.histogram(values, **options)[0], expected)
    states = [gpu.partial(part, "count", **options) for part in (dataset[7:], x[:7])]
    assert_same(gpu.finish(gpu.merge(states)), {"count": expected})
    gpu.drop(dataset)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [0, -1, (0, 2)])
def test_the_bins_of_each_output_come_last(gpu, axis, keepdims):
    x = np.random.default_rng(0).integers(-5, 9, (6, 4, 5), np.int8)
    where = np.arange(30).reshape(6, 1, 5) % 4 > 0
    edges = np.linspace(-5, 8, 4)
    bins = np.minimum(np.searchsorted(edges, x, "right") - 1, 2)
    counts = [((bins == each) & where).sum(axis, keepdims=keepdims) for each in range(3)]
    options = {"axis": axis, "keepdims": keepdims, "where": where}
    for values, span in [(x, None), (gpu.put(x, ttl=60), None), (iter([x[:1], x[1:]]), (-5, 8))]:
        found = gpu.histogram(values, 3, span, **options)
        assert_same(found[0], np.stack(counts, -1))
        assert_same(found[1], edges)


INF, HUGE = math.inf, sys.float_info.max


@pytest.mark.parametrize(
    ("x", "options", "span", "counts"),
    [
        ([3, 1, 9], {}, (1, 9), [2, 1]),
        ([3, -INF, 1, math.nan, 9, INF], {}, (1, 9), [2, 1]),
        (np.array([3, INF, 1], "float8_e5m2"), {}, (1, 3), [1, 1]),
        (pd.DataFrame({"a": np.float32([1, INF]), "b": [2.0, 5]}), {}, (1, 5), [2, 1]),
        ([-999, 1, 2, 77, -INF], {"missing": -999, "valid_range": (-INF, 9)}, (1, 2), [1, 1]),
        ([0, 1, 2], {"where": [False, True, True]}, (1, 2), [1, 1]),
        (np.ma.masked_equal([-9, 1, 2], -9), {"skipna": True}, (1, 2), [1, 1]),
        ([4, 4], {}, (3.5, 4.5), [0, 2]),
        ([], {}, (0, 1), [0, 0]),
        ([INF], {}, (0, 1), [0, 0]),
        ([-INF, math.nan, INF], {}, (0, 1), [0, 0]),
        ([2**60 + 255, 2**60 + 257], {}, (2**60, 2**60 + 512), [1, 1]),
        ([2.0**60], {}, (2**60 - 128, 2**60 + 256), [0, 1]),
        ([-HUGE], {"bins": 1}, (-HUGE, math.nextafter(-HUGE, 0)), [1]),
    ],
)
def test_the_default_range_holds_every_finite_value_used(gpu, x, options, span, counts):
    found, edges = gpu.histogram(x, **{"bins": 2} | options)
    assert (found.tolist(), (edges[0], edges[-1])) == (counts, span)


@pytest.mark.every_way
def test_medians_by_group_and_by_segment(gpu):
    x, expected = [1, 4, math.nan, math.nan, 6, 7, 20], np.array([2.5, math.nan, 7])
    for cut in ({"groups": [0, 0, 1, 1, 2, 2, 2], "num_groups": 3}, {"offsets": [0, 2, 4, 7]}):
        for values in (x, iter([x[:3], x[3:]]), gpu.put(x, ttl=60)):
            assert_same(gpu.median(values, skipna=True, **cut), expected)
    assert gpu.median(x, skipna=True, segment_size=5).tolist() == [4, 13.5]


@settings(seeded, max_examples=50)
@given(arrays(min_dims=1), st.data())
def test_quantiles_are_those_of_the_members_that_a_mask_leaves(gpu, x, data):
    axis = data.draw(axes(x))
    options, shape, output = draw_outputs(data, x, axis)
    where, used = draw_operand(data, x, axis, masks)
    rows = [x[used & (output == number)] for number in range(math.prod(shape))]
    expected = np.array([quantile(row, q) for q in (0.5, 0.1) for row in rows]).reshape(2, *shape)
    assert_same(gpu.quantile(x, [0.5, 0.1], where=where, **options), expected)


@seeded
@given(arrays(), st.data(), st.booleans(), st.sampled_from([None, "f4"]))
def test_quantiles_have_numpys_shapes_and_exact_values(gpu, x, data, keepdims, result_dtype):
    fraction = st.sampled_from([0, 0.25, 0.5, 1]) | st.floats(0, 1)
    q, axis = data.draw(fraction | st.lists(fraction, min_size=1, max_size=3)), data.draw(axes(x))
    reduced = range(x.ndim) if axis is None else sorted(np.atleast_1d(axis) % x.ndim)
    shape = np.zeros(x.shape).sum(axis, keepdims=keepdims).shape
    rows = np.moveaxis(x, reduced, range(-len(reduced), 0))
    rows = rows.reshape(math.prod(shape), math.prod(x.shape[index] for index in reduced))
    expected = [quantile(row, each, result_dtype) for each in np.ravel(q).tolist() for row in rows]
    expected = np.array(expected, result_dtype).reshape(np.shape(q) + shape)[()]
    values = gpu.put(x, ttl=60) if data.draw(st.booleans()) else x
    assert_same(
        gpu.quantile(values, q, axis, keepdims=keepdims, result_dtype=result_dtype), expected
    )


def test_quantiles_leave_out_what_they_are_told_to(gpu):
    x = [5, np.nan, -999, 1, 2, 77]
    assert np.isnan(gpu.quantile(x, 0.5))
    assert gpu.quantile(x, 0.75, skipna=True, missing=-999, valid_range=(-1e3, 9)) == 3.5
    assert gpu.quantile(iter([[1, 2], [10]]), [0.5, 1]).tolist() == [2, 10]


def test_a_large_input_is_a_dataset_only_during_the_call():
    x = np.arange(9_000_001.0)[::-1]
    with Server() as server, gpureduce.connect(server.address) as gpu:
        assert gpu.quantile(x, [0.25, 1]).tolist() == [2_250_000, 9_000_000]
        assert gpu.quantile(iter(np.array_split(x, 5)), 0.5) == 4_500_000
        with fails_with("INVALID_ARGUMENT", "missing"):
            gpu.quantile(x, 0.5, missing=range(9))
        assert gpu.datasets() == []

        # The upload is whole, but the client never hears so.
        with Proxy(server, lambda replies, _: replies, faults.lose_the_answer) as proxy:
            hasty = gpureduce.connect(proxy.address, retry_for=0, connections=1)
            with hasty, fails_with("UNAVAILABLE"):
                hasty.quantile(x, 0.5)
        assert gpu.datasets() == []
        assert server.metric("request_duration_seconds_count", method="Delete", code="OK") == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gpu: gpu.quantile([1], 50), r"q is 50.*\[0, 1\]"),
        (lambda gpu: gpu.quantile([1], [math.nan]), r"\[0, 1\]"),
        (lambda gpu: gpu.quantile([1], []), "one or more"),
        (lambda gpu: gpu.partial([1], "quantile"), "several passes"),
        (lambda gpu: gpu.partial([1], "count", quantiles=[0.5]), "several passes"),
        (lambda gpu: gpu.histogram(iter([1])), "range="),
        (lambda gpu: gpu.partial([1], "count", bins=2), "range="),
        (lambda gpu: gpu.histogram([1], weights=[1]), "cannot go with weights"),
        (lambda gpu: gpu.histogram([1], groups=[0], num_groups=1), "cannot go with .*groups"),
        (lambda gpu: gpu.median([1], minus=[1]), "cannot go with minus"),
        (lambda gpu: gpu.median([1], absolute=True), "cannot go with absolute"),
        (lambda gpu: gpu.median([1], weights=[1]), "cannot go with weights"),
        (lambda gpu: gpu.stats([1], "median"), "Client.median"),
        (lambda gpu: gpu.histogram([1], 0, (0, 1)), "at least 1"),
        (lambda gpu: gpu.histogram([1], "auto", (0, 1)), "bins must be"),
        (lambda gpu: gpu.histogram([1], "auto"), "bins must be"),
        (lambda gpu: gpu.histogram([1], [0, 1], (0, 1)), "not with a list of edges"),
        (lambda gpu: gpu.histogram([1], [1, 0]), "edges"),
    ],
)
def test_bad_requests_are_refused(gpu, call, message):
    with fails_with("INVALID_ARGUMENT", message):
        call(gpu)
