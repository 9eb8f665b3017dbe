"""Masked values and nulls of every type, in the values and in their operands."""

import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from exact import assert_same
from faults import Proxy, fails_with

import gpureduce
from gpureduce._proto import reduce_pb2 as pb

BIG = 2**60 + 1
GAPS = [BIG, None, BIG + 2]
WAYS = {
    "stats": lambda gpu, x, *ask, **options: gpu.stats(x, *ask, **options),
    "iterator": lambda gpu, x, *ask, **options: gpu.stats(iter([x]), *ask, **options),
    "map": lambda gpu, x, *ask, **options: next(gpu.map([x], *ask, **options)),
    "running": lambda gpu, x, *ask, **options: next(gpu.running([x], *ask, **options)),
    "partial": lambda gpu, x, *ask, **options: gpu.finish(gpu.partial(x, *ask, **options)),
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


@pytest.mark.parametrize(
    "x",
    [
        np.ma.masked_equal([BIG, 2**62, BIG + 2], 2**62),
        pd.Series(GAPS, dtype="Int64"),
        pd.Series(GAPS, dtype=object),
        pd.Series(pd.Categorical.from_codes([0, -1, 1], [BIG, BIG + 2])),
        pd.Series(GAPS, dtype="int64[pyarrow]"),
        pd.Index(GAPS, dtype="Int64"),
        pd.DataFrame({"a": pd.array(GAPS, "Int64"), "b": pd.array([None] * 3, "UInt8")}),
        pl.Series(GAPS),
        pl.Series(GAPS, dtype=pl.Int128),
        pl.Series([GAPS, None], dtype=pl.Array(pl.Int64, 3)),
        pa.chunked_array([GAPS[:1], GAPS[1:]]),
        pa.array([Decimal(BIG), None, Decimal(BIG + 2)]),
        pa.array(GAPS).dictionary_encode(null_encoding="encode"),
        pc.run_end_encode(pa.array(GAPS)),
        pa.array([GAPS], pa.list_(pa.int64(), 3)),
        pa.table({"a": [BIG, None], "b": [None, BIG + 2]}),
    ],
)
def test_integers_with_gaps_keep_every_bit(gpu, x):
    expected = {"count": 2, "sum": 2 * BIG + 2, "min": BIG, "max": BIG + 2}
    for way in WAYS.values():
        results = way(gpu, x, list(expected), skipna=True)
        assert_same(results, {name: np.int64(value) for name, value in expected.items()})
        with fails_with("INVALID_ARGUMENT", "pass skipna=True"):
            way(gpu, x, "sum")


@each_way
def test_narrow_integers_and_booleans_keep_their_types(gpu, way):
    x = np.ma.masked_equal(np.int16([4, -999, 8]), -999)
    assert_same(way(gpu, x, "min", skipna=True)["min"], np.int16(4))
    for flags in (pa.array([True, None, False]), pd.array([True, None, False])):
        assert way(gpu, flags, "mean", skipna=True) == {"count": 2, "mean": 0.5}


@each_way
@pytest.mark.parametrize("kind", [pa.int8(), pa.float32()])
def test_a_null_in_any_operand_leaves_its_value_out(gpu, way, kind):
    x, y = pa.array([1, 2, None, 8, 16, 32]), pa.array([1, None, 1, 3, 1, 1], kind)
    options = {"where": pa.array([True, True, True, True, False, None]), "skipna": True}
    assert way(gpu, x, "sum", weights=y, **options) == {"count": 2, "sum": 25}
    assert way(gpu, x, "sum", minus=y, **options) == {"count": 2, "sum": 5}
    assert way(gpu, x, "slope", other=y, **options) == {"count": 2, "slope": 3.5}
    for name in ("weights", "minus", "other"):
        with fails_with("INVALID_ARGUMENT", f"^{name}: the input has nulls"):
            way(gpu, np.ones(6), "sum", **{name: y})


@each_way
def test_the_nulls_of_an_operand_go_with_a_dataset(gpu, way):
    x = gpu.put([[1.0, 2], [4, 8], [16, 32]], ttl=60)
    if way is WAYS["iterator"]:  # Which takes no datasets
        x = np.array([[1.0, 2], [4, 8], [16, 32]])
    results = way(
        gpu, x, "sum", 0, weights=pa.array([1, None, 2]), where=[[True, False]], skipna=True
    )
    assert results["sum"].tolist() == [33, 0]


@each_way
def test_a_gap_is_not_a_nan(gpu, way):
    values = [1.0, None, math.nan, 2.0]
    for x in (pa.array(values), pa.table({"a": values, "b": [None, 1, 2, 3]})):
        assert way(gpu, x, "count_nan", skipna=True)["count_nan"] == 1
    assert way(gpu, np.ones(4), "count_nan", minus=pa.array(values), skipna=True)["count_nan"] == 1


def test_a_gap_is_not_a_nan_in_a_state_that_was_made_for_another_count(gpu):
    state = gpu.partial(pa.array([1.0, None, math.nan]), "count_inf", skipna=True)
    assert gpu.finish(state, "count_nan")["count_nan"] == 1


def test_a_state_does_not_show_its_gaps(gpu):
    for x in (pa.array(GAPS), pa.array([1.5, None, 7])):
        assert gpu.partial(x, "std", skipna=True) == gpu.partial(x.drop_null(), "std", skipna=True)


@pytest.mark.every_way
def test_gaps_may_first_come_late_in_an_iterator_that_reuses_its_buffer(gpu):
    def refilled():
        buffer = np.ma.zeros((100_000, 3), np.int16)
        yield buffer.data
        for value in range(1, 4):
            buffer[:] = value
            buffer[:, value - 1] = np.ma.masked
            yield buffer

    assert gpu.sum(refilled(), 0, skipna=True).tolist() == [500_000, 400_000, 300_000]
    where = np.arange(400_000) % 2 == 0
    assert gpu.sum(refilled(), 0, skipna=True, where=where).tolist() == [250_000, 200_000, 150_000]
    assert gpu.median(refilled(), 0, skipna=True).tolist() == [2, 1, 1]


def test_a_mask_must_have_as_many_rows_as_an_iterator(gpu):
    for rows in (2, 4):
        with fails_with("INVALID_ARGUMENT", "where has"):
            gpu.sum(iter([[1, 2], [3]]), where=[True] * rows, skipna=True)


@pytest.mark.every_way
def test_the_gaps_of_a_large_array_are_cut_with_it(gpu):
    x = np.ma.masked_greater(np.asfortranarray(np.arange(2_200_000).reshape(-1, 2) % 1001), 900)
    assert gpu.sum(x, skipna=True) == x.sum()
    assert gpu.dot(x[:, 0], x[:, 1], skipna=True) == (x[:, 0] * x[:, 1]).sum()


def test_what_cannot_hold_a_mask_says_so(gpu):
    where = gpu.put([True, False, True], ttl=60)
    for way in WAYS.values():
        assert way(gpu, [1, 2, 4], "sum", where=where, skipna=True)["sum"] == 5
        assert way(gpu, pa.array([None, 2, 4.0]), "sum", where=where, skipna=True)["sum"] == 4
        with fails_with("INVALID_ARGUMENT", "where is a dataset.*nulls of the input"):
            way(gpu, pa.array(GAPS), "sum", where=where, skipna=True)
        with fails_with("INVALID_ARGUMENT", "where is a dataset.*nulls of minus"):
            way(gpu, [1.0, 2, 4], "sum", where=where, minus=pa.array(GAPS), skipna=True)
    for x in (pa.array(GAPS), iter([[1], pa.array(GAPS)])):
        with fails_with("INVALID_ARGUMENT", "dataset of int64 cannot hold .* nulls.*where="):
            gpu.put(x, skipna=True)


def test_floats_need_no_mask_which_an_older_server_would_refuse(server):
    class Recorder(Proxy):
        def forwarded(self, request):
            sent.append(pb.ReduceRequest.FromString(request))
            return request

    sent = []
    with Recorder(server) as proxy, gpureduce.connect(proxy.address) as gpu:
        assert gpu.sum(pa.array([1.5, None]), weights=pa.array([2.0, None]), skipna=True) == 3
        assert gpu.sum(pa.array([1, None]), skipna=True) == 1
    assert [request.HasField("where") for request in sent] == [False, True]
