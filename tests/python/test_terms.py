"""Masks, sizes, differences, pairs and weighted spreads, however they are asked for."""

import math
import warnings

import numpy as np
import pytest
import torch
from exact import PAIRS, assert_same, of_terms, table
from faults import fails_with
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import FLOAT8, arrays, axes, draw_operand, draw_outputs, masks, reduced_axes, seeded

INF, NAN = math.inf, math.nan
COMBINATIONS = ["", "absolute", "minus", "minus absolute", "other", "weights", "weights minus"]
pytestmark = pytest.mark.filterwarnings("ignore:.* lies along the reduced axes")


def finished(gpu, x, names, ddof, result_dtype, **options):
    return gpu.finish(gpu.partial(x, names, **options), ddof=ddof, result_dtype=result_dtype)


def resident(gpu, x, names, **options):
    def put(y):
        return gpu.put(y, ttl=60) if type(y) is np.ndarray else y

    if any(map(np.ma.isMaskedArray, [x, *options.values()])):
        return gpu.stats(put(x), names, **options)
    return gpu.stats(put(x), names, **{name: put(y) for name, y in options.items()})


WAYS = [
    lambda gpu, x, names, **options: gpu.stats(x, names, **options),
    lambda gpu, x, names, **options: gpu.stats(iter([x[:1], x[1:1], x[1:]]), names, **options),
    lambda gpu, x, names, **options: list(gpu.map([x, x], names, **options))[1],
    finished,
    resident,
]


def with_positive_zeros(results):
    """The engine's own tests see to the signs of zeros and NaNs."""
    return {
        name: np.where(y == 0, np.zeros_like(y), np.where(y == y, y, np.abs(y)))
        for name, y in results.items()
    }


@pytest.mark.parametrize("combination", COMBINATIONS)
@settings(seeded, max_examples=40)
@given(x=arrays(min_dims=1), data=st.data())
def test_every_statistic_is_that_of_the_exact_terms(gpu, combination, x, data):
    axis = data.draw(axes(x))
    options, shape, output = draw_outputs(data, x, axis)
    rounding = {
        "absolute": "absolute" in combination,
        "ddof": data.draw(st.integers(0, 1)),
        "result_dtype": data.draw(st.sampled_from([None, "float16", "bfloat16", "float32"])),
    }
    used, each, given = np.ones(x.shape, bool), {}, {"x": x}
    for name in combination.replace("absolute", "").split():
        given[name], each[name] = draw_operand(data, x, axis)
    if data.draw(st.booleans()):
        given["where"], used = draw_operand(data, x, axis, masks)
    reduced = reduced_axes(x, axis)
    kept = [index for index in range(x.ndim) if index not in reduced]
    for name in data.draw(st.lists(st.sampled_from(list(given)), max_size=2, unique=True)):
        present = data.draw(masks(given[name].shape))
        given[name] = np.ma.MaskedArray(given[name], ~present)
        used = used & (present if present.ndim == x.ndim else np.expand_dims(present, kept))

    lengths = [length if index in reduced else 1 for index, length in enumerate(x.shape)]
    indices = np.broadcast_to(np.arange(math.prod(lengths)).reshape(lengths), x.shape)
    rows = []
    for members in (used & (output == number) for number in range(-2, math.prod(shape))):
        row = of_terms(x[members], **{name: y[members] for name, y in each.items()}, **rounding)
        for name in row.keys() & {"argmin", "argmax"}:
            row[name] = np.append(indices[members], -1)[row[name]]
        rows.append(row)
    sample, _, *rows = rows  # No value has the output -2, and those with -1 are left out.
    names = [name for name in sample if all(row[name] is not None for row in rows)]
    way = data.draw(st.sampled_from(WAYS))
    results = way(gpu, given.pop("x"), names, skipna=True, **given, **options, **rounding)
    expected = table(rows, sample, names, shape)
    assert_same(with_positive_zeros(results), with_positive_zeros(expected))


@pytest.mark.every_way
def test_each_has_a_method(gpu):
    x, y = np.array([3, 0, -7.5, 1e8, 2]), np.int8([1, 2, 4, 3, -1])
    expected = of_terms(x, other=y, ddof=1)
    for name in PAIRS:
        assert_same(getattr(gpu, name)(x, y, ddof=1), expected[name])
    assert_same(gpu.rms(x), expected["rms"])
    assert gpu.slope([[1, 0], [3, 0], [5, -3]], [2000, 2001, 2002], 0).tolist() == [2, -1.5]
    assert gpu.std([2, 6, 10], weights=[1, 6, 1]) == 2


def test_the_census_tells_zeros_infinities_and_nans_apart(gpu):
    x = [0.0, -0.0, 5, INF, -INF, NAN, NAN, NAN]
    for skipna, nonzero in [(False, 6), (True, 3)]:
        counts = [
            ask(x, skipna=skipna) for ask in (gpu.count_nonzero, gpu.count_inf, gpu.count_nan)
        ]
        assert counts == [nonzero, 2, 3]
    assert gpu.count_nan(x, minus=x) == 5


def test_the_correlation_of_values_that_differ_in_their_last_bits(gpu):
    assert gpu.corr(7.25 + np.arange(3) * 2.0**-50, [1, 2, 3]) == 1


@settings(seeded, max_examples=60)
@given(st.sampled_from(["f4", "f8"]), st.integers(2, 40), st.integers(0, 2**32), st.data())
def test_a_correlation_of_nearly_constant_data_lies_within_one(gpu, dtype, rows, seed, data):
    random = np.random.default_rng(seed)
    size = st.floats(2.0**-140, 2.0**120, width=32)
    steps = random.integers(-2, 3, (rows, 20))
    # Column by column, y goes from following x exactly to having nothing to do with it.
    noise = random.integers(-2, 3, steps.shape) * (random.random(steps.shape) < np.arange(20) / 19)
    x, y = (
        (np.array(data.draw(size), dtype).view(f"i{dtype[1]}") + ulps)
        .astype(f"i{dtype[1]}")
        .view(dtype)
        for ulps in (steps, data.draw(st.sampled_from([1, -1])) * steps + noise)
    )
    corr = gpu.corr(x, y, axis=0)
    constant = (x == x[0]).all(0) | (y == y[0]).all(0)
    assert np.isnan(corr).tolist() == constant.tolist()
    assert (abs(corr[~constant]) <= 1).all()
    expected = [of_terms(x[:, column], other=y[:, column])["corr"] for column in (0, 7)]
    np.testing.assert_array_equal(corr[[0, 7]], expected)


def test_a_narrow_result_is_rounded_from_the_exact_value(gpu):
    # By way of float64, each would land on a tie and round down.
    assert_same(gpu.sum([1, 2.0**-11, 1e-30], result_dtype="float16"), np.float16(1 + 2.0**-10))
    state = gpu.partial([1, 2.0**-8, 1e-30], "sum")
    assert float(gpu.finish(state, result_dtype="bfloat16")["sum"]) == 1 + 2.0**-7


@pytest.mark.parametrize("dtype", FLOAT8)
def test_floats_of_eight_bits(gpu, dtype):
    x = np.array([0.5, -3, 448], dtype)
    tensor = torch.tensor([0.5, -3, 448]).to(getattr(torch, dtype))
    for values in (x, list(x), tensor, gpu.put(tensor, ttl=60)):
        assert_same(gpu.sum(values), np.float64(445.5))
        assert_same(gpu.max(values), x[2])
    assert gpu.sum(np.ma.MaskedArray(x, [0, 0, 1]), skipna=True) == -2.5
    with pytest.warns(UserWarning, match=f"becomes infinite in {dtype}"):
        assert gpu.count(x, missing=[1e20, -3.1]) == 2


@pytest.mark.parametrize("name", ["where", "minus", "other"])
@pytest.mark.every_way
def test_a_large_operand_gives_the_same_bits_however_it_travels(gpu, name):
    random = np.random.default_rng(0)
    x = random.standard_normal((4, 512, 1024))  # Spread over two connections
    operand = random.standard_normal(x.shape[1:], np.float32)
    operand = operand > 0 if name == "where" else operand
    statistic = "corr" if name == "other" else "argmax"
    values, whole = gpu.put(x), gpu.put(operand)
    expected = gpu.stats(values, statistic, (1, 2), **{name: whole.reshape(1, 512, -1)})
    assert_same(gpu.stats(iter([x[:1], x[1:]]), statistic, (1, 2), **{name: operand}), expected)
    # With a reduced axis first, the parts' states are merged.
    turned = np.ascontiguousarray(x.transpose(1, 0, 2))
    for y in (operand, whole):
        assert_same(gpu.stats(turned, statistic, (0, 2), **{name: y}), expected)
    gpu.drop(values), gpu.drop(whole)


def test_running_takes_the_rows_of_operands_that_have_the_reduced_shape(gpu):
    random = np.random.default_rng(0)
    x, y = random.random((5, 2, 3)), random.random((5, 3))
    first, last = gpu.running([x[:2], x[2:]], PAIRS, (0, 2), other=y, where=y > 0.2)
    assert_same(first, gpu.stats(x[:2], PAIRS, (0, 2), other=y[:2], where=y[:2] > 0.2))
    assert_same(last, gpu.stats(x, PAIRS, (0, 2), other=y, where=y > 0.2))


def test_states_merge_whatever_their_masks_and_numbers_of_groups(gpu):
    a = gpu.partial([1, 2, 4], "sum", groups=[0, 1, 1], num_groups=2, where=[True, False, True])
    b = gpu.partial([8, 16], "sum", groups=[2, 0], num_groups=3)
    assert gpu.finish(gpu.merge([a, b]))["sum"].tolist() == [17, 4, 8]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gpu, x: gpu.stats(x, "corr"), "corr, which needs other"),
        (lambda gpu, x: gpu.corr(x, x, other=x), "takes no other"),
        (lambda gpu, x: gpu.corr(x, x, weights=x), "weights"),
        (lambda gpu, x: gpu.cov(x, x, minus=x), "other cannot go with minus"),
        (lambda gpu, x: gpu.slope(x, x, absolute=True), "other cannot go with absolute"),
        (lambda gpu, x: gpu.max(x, weights=x), "max, but weights allow only"),
        (lambda gpu, x: gpu.sum(x, where=[[0, 2, 1]]), "where must be booleans, not int64"),
        (lambda gpu, x: gpu.sum(x, where=gpu.put(x, ttl=60)), "where must be booleans"),
        (lambda gpu, x: gpu.sum(x, 0, minus=[1, 2, 3]), r"minus has shape \(3,\).*reduced axes"),
        (lambda gpu, x: gpu.corr(x, iter(x)), "other must be an array or a dataset"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(gpu, call, message):
    with fails_with("INVALID_ARGUMENT", message):
        call(gpu, np.ones((2, 3)))


@pytest.mark.parametrize("way", WAYS)
def test_minus_and_where_may_be_scalars(gpu, way):
    x = np.ma.masked_equal([[274, 0], [275, 277]], 0)
    finish = {"ddof": 0, "result_dtype": None}
    results = way(gpu, x, ["sum"], axis=0, minus=273.25, where=True, skipna=True, **finish)
    assert results["sum"].tolist() == [2.5, 3.75]


def test_an_operand_that_numpy_would_lay_another_way_is_not_taken_in_silence(gpu):
    x = np.arange(9.0).reshape(3, 3) ** 2
    with pytest.warns(
        UserWarning, match=r"minus\[:, None\] if that is right, or else minus\[None\]"
    ):
        gpu.rms(x, 0, minus=x[0])
    with pytest.warns(UserWarning, match="where lies along the reduced axes"):
        gpu.sum(x, 0, where=x[0] > 0)
    with fails_with("INVALID_ARGUMENT", r"along the last axes, pass minus\[None\]"):
        gpu.rms(x[:2], 0, minus=x[0])
    with warnings.catch_warnings(action="error"):
        assert gpu.min(x, 0, minus=x[0][None]).tolist() == [0, 0, 0]
        assert gpu.sum(x, 1, minus=x[0]).tolist() == [0, 45, 144]
        assert gpu.slope(x, [0, 1, 2], 0).tolist() == [18, 24, 30]
