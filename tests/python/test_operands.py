"""Groups, weights and missing values, against the exact reference and however they travel."""

import math

import numpy as np
import pytest
from exact import assert_same, numbers, reference, table, weighted
from faults import fails_with
from hypothesis import given
from hypothesis import strategies as st
from strategies import NO_SUM, arrays, axes, draw_groups, draw_outputs, seeded

import gpureduce

WEIGHTED = ["count", "sum", "mean"]


def draw_filter(data, x):
    """Options that leave out some of the values, and which are left in."""
    if not x.size or data.draw(st.booleans()):
        return {}, np.ones(x.shape, bool)
    values = numbers(x.ravel())
    missing = data.draw(st.lists(st.sampled_from(values), max_size=2))
    low, high = sorted(data.draw(st.sampled_from([*values, -math.inf, math.inf])) for _ in "lh")
    used = [low <= value <= high and value not in missing for value in values]
    return {"missing": missing, "valid_range": (low, high)}, np.reshape(used, x.shape)


@seeded
@given(arrays(min_dims=1), st.data())
def test_groups_are_the_reductions_of_their_members(gpu, x, data):
    options, shape, output = draw_groups(data, x, data.draw(axes(x)))
    filters, used = draw_filter(data, x)
    axis = options["axis"]
    reduced = sorted(np.atleast_1d(range(x.ndim) if axis is None else axis) % x.ndim)
    lengths = [length if index in reduced else 1 for index, length in enumerate(x.shape)]
    indices = np.broadcast_to(np.arange(math.prod(lengths)).reshape(lengths), x.shape)
    rows = []
    for members in (used & (output == number) for number in range(math.prod(shape))):
        rows.append(row := reference(x[members]))
        for name in ("argmin", "argmax"):
            row[name] = np.append(indices[members], -1)[row[name]]
    if data.draw(st.booleans()):
        options["groups"] = gpu.put(options["groups"], ttl=60)
    expected = table(rows, reference(x.ravel()[:0]), NO_SUM, shape)
    assert_same(gpu.stats(x, NO_SUM, **options, **filters), expected)


@seeded
@given(arrays(min_dims=1), st.data(), st.sampled_from([None, "f4"]))
def test_weighted_results_are_those_of_exact_products(gpu, x, data, result_dtype):
    axis = data.draw(axes(x))
    own = tuple(data.draw(st.sampled_from([length, 1])) for length in x.shape)
    weights = data.draw(arrays(shape=own))
    each = np.broadcast_to(weights, x.shape)
    if isinstance(axis, int) and weights.size == own[axis] == x.shape[axis]:
        weights = weights.ravel()
    options, shape, output = draw_outputs(data, x, axis)
    filters, used = draw_filter(data, x)
    members = (used & (output == number) for number in range(math.prod(shape)))
    rows = [weighted(x[mask], each[mask], result_dtype) for mask in members]
    expected = table(rows, weighted(np.ones(0), np.ones(0), result_dtype), WEIGHTED, shape)
    x, weights = (gpu.put(y, ttl=60) if data.draw(st.booleans()) else y for y in (x, weights))
    options |= filters | {"weights": weights, "result_dtype": result_dtype}
    assert_same(gpu.stats(x, WEIGHTED, **options), expected)


def test_dot_rounds_once_and_takes_only_vectors_of_one_length(gpu):
    assert_same(gpu.dot([1e200, 3.0, 1e200], [1e200, 0.5, -1e200]), np.float64(1.5))
    assert_same(gpu.dot([2**62, 1], [4, 1], result_dtype="f4"), np.float32(2**64))
    assert gpu.dot([1, 2, np.nan], [np.nan, 3, 4], skipna=True) == 6
    for x, y in [([1, 2], [1]), ([[1]], [[1]]), (1, 1)]:
        with fails_with("INVALID_ARGUMENT", "two vectors of one length"):
            gpu.dot(x, y)


def test_filters_compare_64_bit_integers_exactly(gpu):
    x = np.array([-(2**63), 0, 2**53, 2**53 + 1, 2**63 - 1])
    assert gpu.max(x[:4], missing=[2**53 + 1, 1e20, 0.5, math.nan]) == 2**53
    assert gpu.count(x, missing=[-(2**63) - 1]) == 5
    assert gpu.min(x, valid_range=(2**53 + 1, math.inf)) == 2**53 + 1
    assert gpu.count(x, valid_range=(-math.inf, -(2**63) - 1)) == 0
    assert gpu.count(np.float32([1e20, 1]), missing=1e20) == 1


@pytest.fixture(scope="module")
def cube():
    """24 MiB, which is spread over three connections."""
    return np.random.default_rng(0).standard_normal((6, 512, 2048), np.float32)


@pytest.mark.parametrize(
    ("weights", "keys", "options"),
    [
        ((6, 512, 2048), None, {}),
        ((1, 512, 2048), (6,), {"by_axis": 0}),
        ((6, 1, 2048), (512,), {"axis": (1, 2)}),
        ((6, 512, 1), (6, 512, 2048), {}),
        ((1, 1, 1), (6 * 512 * 2048,), {}),
        ((2048,), (2048,), {"axis": 2}),
    ],
)
def test_large_operands_give_the_same_bits_however_they_travel(gpu, cube, weights, keys, options):
    random = np.random.default_rng(1)
    operands = {"weights": random.random(weights)}
    if keys:
        operands["groups"] = random.integers(-1, 3, keys, np.int8)
        options = options | {"num_groups": 3}
    resident = {name: gpu.put(y) for name, y in (operands | {"x": cube}).items()}
    expected = gpu.stats(statistics=WEIGHTED, **resident, **options)
    for changes in [
        operands | {"x": cube},
        operands | {"x": iter(np.split(cube, [1, 4]))},
        operands,
        {"x": cube},
    ]:
        assert_same(gpu.stats(statistics=WEIGHTED, **resident | changes, **options), expected)
    for dataset in resident.values():
        gpu.drop(dataset)


@pytest.mark.every_way
def test_flat_keys_of_an_array_with_few_rows_and_of_a_fortran_one(gpu, cube):
    keys = np.arange(cube.size) % 5
    for x in (cube.reshape(2, -1), cube.T):
        expected = gpu.sum(x.ravel(), groups=keys, num_groups=5)
        assert_same(gpu.sum(x, groups=keys, num_groups=5), expected)


@pytest.mark.every_way
def test_a_bad_key_is_named_by_its_position_in_the_whole_array(gpu, cube):
    keys = np.zeros(cube.size, np.int8)
    keys[6_000_001] = 9
    with fails_with("INVALID_ARGUMENT", "6000001"):
        gpu.sum(cube, groups=keys, num_groups=2)


@pytest.mark.every_way
def test_parts_running_and_map_take_operands(gpu):
    random = np.random.default_rng(2)
    x, w, keys = random.random((9, 4)), random.random((9, 1)), random.integers(0, 3, 9)

    def options(rows):
        return {"axis": 0, "groups": keys[rows], "num_groups": 3, "weights": w[rows]}

    expected = gpu.stats(x, "mean", **options(...))
    states = [gpu.partial(x[rows], "mean", **options(rows)) for rows in np.s_[4:, :4]]
    assert_same(gpu.finish(gpu.merge(states)), expected)
    first, _, last = gpu.running(np.split(x, [1, 5]), "mean", **options(...))
    assert_same(first, gpu.stats(x[:1], "mean", **options(np.s_[:1])))
    assert_same(last, expected)
    for result in gpu.map([x, gpu.put(x), x], "mean", **options(...)):
        assert_same(result, expected)
    with fails_with("INVALID_ARGUMENT", "has 9 entries, but needs 18"):
        list(gpu.running([x, x], "mean", **options(...)))
    ones = np.ones(100_000)
    assert [r["sum"] for r in gpu.map([ones, gpu.put(ones)], "sum", weights=2 * ones)] == [2e5] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [0] * 6}, "must be given together"),
        ({"groups": [0] * 6, "num_groups": 0}, "num_groups is 0"),
        ({"groups": [0.0] * 6, "num_groups": 1}, "must be integers"),
        ({"groups": [0] * 2, "num_groups": 1}, "one key for each value"),
        ({"groups": [0] * 3, "num_groups": 1, "axis": 0}, "each position along axis 0"),
        ({"groups": [0] * 6, "num_groups": 1, "segment_size": 2}, "segment"),
        ({"weights": [1, 1, 1]}, r"weights has shape \(3,\)"),
        ({"weights": np.ones((3, 1))}, r"weights has shape \(3, 1\)"),
        ({"weights": iter([1])}, "not an iterator"),
        ({"weights": [[math.inf]]}, "infinite"),
        ({"missing": "NA"}, "must hold numbers"),
        ({"missing": range(9)}, "missing"),
        ({"valid_range": (1, 0)}, "low <= high"),
        ({"valid_range": (math.nan, 0)}, "low <= high"),
    ],
)
def test_bad_options_are_refused(gpu, options, message):
    with pytest.raises(gpureduce.InvalidArgumentError, match=message):
        gpu.sum(np.ones((2, 3)), **options)
