"""What the client takes, and what it refuses."""

import array
import collections
import math
import pickle
import warnings

import dask.array as da
import grpc
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from exact import STATISTICS, assert_same, reference

import gpureduce
from gpureduce import InvalidArgumentError


def test_each_statistic_has_a_method(gpu):
    x = np.array([3, 1e-8, -7.5, 1e8, 2], np.float32)
    assert_same({name: getattr(gpu, name)(x) for name in STATISTICS}, reference(x))


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([1e100, 1.0, -1e100], np.float64(1)),
        (((1, 2), (3, 4)), np.int64(10)),
        (2.5, np.float64(2.5)),
        ([], np.float64(0)),
        (range(5), np.int64(10)),
        ([True, False, True], np.uint64(2)),
        (np.array([0, 7, 255], np.uint8).view(bool), np.uint64(2)),
        (array.array("h", [1, -3]), np.int64(-2)),
        (np.broadcast_to(np.float32(0.5), (700, 900)), np.float64(315000)),
        (np.frombuffer(b"\0" + np.arange(4.0).tobytes(), offset=1), np.float64(6)),
        (np.ma.array([1, 2], mask=False), np.int64(3)),
    ],
)
def test_anything_that_numpy_views_is_taken(gpu, x, expected):
    assert_same(gpu.sum(x), expected)
    assert_same(next(gpu.map([x], "sum"))["sum"], expected)


@pytest.mark.every_way
def test_iterators_may_be_empty_hold_scalars_or_reuse_a_buffer(gpu):
    def refilled():
        buffer = np.empty(1000)
        for value in range(100):
            buffer[:] = value
            yield buffer

    assert gpu.count(iter([])) == 0
    assert gpu.sum(0.1 for _ in range(1000)) == math.fsum([0.1] * 1000)
    assert gpu.sum(refilled()) == 4950 * 1000
    assert [result["max"] for result in gpu.map(refilled(), "max")] == list(range(100))


@pytest.mark.parametrize("rest", [np.ones((2, 3), np.float32), np.ones((3, 2)), np.ones(3)])
def test_an_iterator_that_changes_type_or_row_shape_is_refused(gpu, rest):
    with pytest.raises(InvalidArgumentError, match=r"array 1 has .* float64 rows of shape \(3,\)"):
        gpu.sum(iter([np.ones((2, 3)), rest]))


@pytest.mark.every_way
def test_an_iterators_own_exception_comes_through(gpu):
    def broken():
        yield np.ones(3)
        raise KeyError("shard 7")

    with pytest.raises(KeyError, match="shard 7"):
        gpu.sum(broken())


def test_masked_floats_are_left_out_with_skipna_and_otherwise_refused(gpu):
    x = np.ma.masked_greater(np.tile([[1.0, 9e9], [3.0, 4.0]], (100_000, 1)), 100)
    for source in (x, iter([x[:5], x[5:]])):
        result = gpu.stats(source, ["max", "argmax"], axis=0, skipna=True)
        assert [result[name].tolist() for name in result] == [[200_000, 100_000], [3, 4], [1, 1]]
    with pytest.raises(InvalidArgumentError, match="masked values: pass skipna=True"):
        gpu.sum(x)
    with pytest.raises(InvalidArgumentError, match="list holds masked values"):
        gpu.sum([[x[0], x[1]]], skipna=True)


def test_masks_in_a_deque_and_in_options_are_refused(gpu):
    masked = np.ma.masked_equal([0, 1, 2], 1)
    with pytest.raises(InvalidArgumentError, match="masked"):
        gpu.sum(collections.deque([masked]))
    for option in ("offsets", "missing"):
        with pytest.raises(InvalidArgumentError, match=f"{option}.*masked"):
            gpu.sum([1.0, 2.0], **{option: masked})


def test_a_fill_value_in_an_array_of_no_dimensions_keeps_its_64_bits(gpu):
    x = np.array([2**53, 2**53 + 1, 5])
    assert gpu.sum(x, missing=np.array(2**53 + 1)) == 2**53 + 5
    with pytest.raises(InvalidArgumentError, match="missing must hold numbers"):
        gpu.sum(x, missing=np.array([5 + 1j]))


def test_tensors_are_viewed_with_gradients_and_as_bfloat16(gpu):
    x = torch.tensor([[256.0, 1, 1], [1, 2, 3]], requires_grad=True)
    assert gpu.sum(x, axis=1).tolist() == [258, 6]
    assert gpu.sum(x.bfloat16().T, axis=0).tolist() == [258, 6]
    assert gpu.max(x.bfloat16()).dtype.name == "bfloat16"


@pytest.mark.every_way
def test_arrow_columns_are_read_by_chunks_and_their_nulls_never_ignored(gpu):
    x = np.random.default_rng(0).integers(0, 1000, 3_000_000)
    assert_same(
        gpu.stats(pa.chunked_array(np.split(x, [5, 2_000_000])), STATISTICS),
        gpu.stats(x, STATISTICS),
    )
    assert gpu.mean(pa.chunked_array([[1.0], [None, 2.0]]), skipna=True) == 1.5
    for integers in (pa.array([2**60 + 1, None]), pa.table({"a": [1, None]})):
        with pytest.raises(InvalidArgumentError, match="input has nulls: pass skipna=True"):
            gpu.sum(integers)


def test_the_nulls_of_pandas_are_never_ignored(gpu):
    assert math.isnan(gpu.sum(pd.Series([1.0, math.nan])))
    assert gpu.sum(pd.Series([1.5, None], dtype="Float64"), skipna=True) == 1.5
    assert gpu.sum(pd.DataFrame({"a": [1, 2], "b": [3, 4]}), axis=0).tolist() == [3, 7]
    with pytest.raises(InvalidArgumentError, match="has nulls"):
        gpu.sum(pd.Series([2**60 + 1, None], dtype="Int64"))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1j], {}, "complex128"),
        ("12", {}, "<U2"),
        ([1.0, None], {}, "no None"),
        (np.array(["2020"], "datetime64[Y]"), {}, "datetime64"),
        ([[1], [2, 3]], {}, "cannot view a list"),
        (np.ones((1,) * 9), {}, "8"),
        ([1], {"axis": ()}, r"axis=\(\)"),
        ([1], {"axis": 1}, "axis 1 is out of range"),
        ([1], {"axis": 0.5}, "axis must be a 64-bit integer"),
        ([[1]], {"axis": (0, -2)}, "axis"),
        ([1], {"ddof": -1}, "ddof"),
        ([1], {"ddof": 2**63}, "ddof"),
        ([1], {"result_dtype": "int32"}, "float32 or float64"),
        ([1], {"result_dtype": "flaot32"}, "float32 or float64"),
        ([1], {"segment_size": 0}, "segment_size is 0"),
        ([1], {"offsets": []}, "offsets must be"),
        ([1], {"offsets": [0, 0.5]}, "offsets must be"),
        ([1], {"offsets": [1, 0]}, "offsets"),
        ([[1]], {"axis": 0, "segment_size": 1, "by_axis": 1}, "by_axis 1"),
        ([1], {"statistics": []}, "statistics is empty"),
        ([1], {"statistics": ["avg"]}, "unknown statistic 'avg': there are count, sum"),
    ],
)
def test_bad_input_is_a_value_error_that_names_the_cause(gpu, x, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        gpu.stats(x, **{"statistics": ["var"], **options})
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, gpureduce.Error)
    assert (copy.code, str(copy)) == (grpc.StatusCode.INVALID_ARGUMENT, str(caught.value))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"server": []}, "one or more addresses"),
        ({"server": "http://127.0.0.1:1"}, "must be host:port"),
        ({"token": "one\ntwo"}, "^the token must be one line of printable ASCII$"),
        ({"timeout": 0}, "timeout is 0"),
        ({"retry_for": -1}, "retry_for is -1"),
        ({"connections": 0}, "connections is 0"),
        ({"tls_cert": __file__}, "given together"),
        ({"tls_ca": __file__ + ".absent"}, "cannot read tls_ca"),
        ({"tls_ca": __file__}, "not a PEM file"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, message):
    with pytest.raises(InvalidArgumentError, match=message):
        gpureduce.connect(**settings)


@pytest.mark.parametrize(
    "call",
    [
        lambda gpu, **options: gpu.sum([1], **options),
        lambda gpu, **options: gpu.map([], "sum", **options),
        lambda gpu, **options: gpu.partial([1], "sum", **options),
        lambda gpu, **options: gpu.quantile([1], 0.5, **options),
        lambda gpu, **options: gpu.histogram([1], [0, 1], **options),
        lambda _, **options: gpureduce.dask.stats(da.ones(1), "sum", **options),
    ],
)
@pytest.mark.parametrize(
    ("name", "advice"),
    [("skipnan", "did you mean 'skipna'"), ("axes", "did you mean 'axis'"), ("zzz", "there are")],
)
def test_a_misspelt_option_is_a_type_error_with_the_nearest(gpu, call, name, advice):
    with pytest.raises(TypeError, match=f"^unknown option '{name}': {advice}") as caught:
        call(gpu, **{name: 1})
    assert isinstance(caught.value, InvalidArgumentError)


def test_a_fill_value_or_bound_that_becomes_infinite_gets_one_warning(server, gpu):
    x = np.float16([1, math.inf, 2])
    for call in [
        lambda **options: gpu.sum(x, **options),
        lambda **options: gpu.sum(iter([x]), **options),
        lambda **options: gpu.sum(gpu.put(x, ttl=60), **options),
        lambda **options: list(gpu.map([x[:1], x], "sum", **options))[1]["sum"],
        lambda **options: list(gpu.running(x, "sum", **options))[2]["sum"],
        lambda **options: gpureduce.dask.stats(
            da.from_array(x, 1), "sum", server=server.address, **options
        )["sum"].compute(),
    ]:
        with pytest.warns(UserWarning, match=r"missing holds 1e\+20.* infinite in float16") as seen:
            assert call(missing=[1e20]) == 3
        assert len(seen) == 1
        with pytest.warns(UserWarning, match="valid_range holds 65520"):
            assert call(valid_range=(0, 65520)) == math.inf
        with warnings.catch_warnings(action="error"):
            assert call(valid_range=(-math.inf, 65519)) == 3
