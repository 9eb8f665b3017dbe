"""`group_by`: its rules, its inputs and what it refuses."""

import json
import math
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import dask.dataframe as dd
import grpc
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_cases import SIZES, assert_same_table, bits, decimal, expected

import gpureduce
from gpureduce._tables import reading

ROOT = Path(__file__).parents[2]
DAY_AND_HOUR = [date(2026, 1, 1), datetime(2026, 1, 1, 5)]
SHOPS = pa.table(
    {"shop": ["n", "n", None, "s", "n"], "till": [1, None, 1, 2, 1], "x": [1, 2, 4, 8, 16]}
)


def of(gpu, values, statistics, **options):
    """The one row of the statistics of one column, without its name."""
    (row,) = gpu.group_by(pa.table({"x": values}), [], {"x": statistics}, **options).to_pylist()
    return list(row.values())


def decimals(*texts, scale=18):
    return pa.array(map(Decimal, texts), pa.decimal128(38, scale))


def test_a_null_key_is_a_group_and_comes_last(gpu):
    result = gpu.group_by(SHOPS, by=["shop", "till"], stats={"x": "sum"})
    wanted = {"shop": ["n", "n", "s", None], "till": [1, None, 2, 1], "x_sum": [17, 2, 8, 4]}
    assert_same_table(result, pa.table(wanted))


def test_the_names_of_results(gpu):
    stats = {"x": ["median", ("quantile", 0.9), ("corr", "till")], "*": "count", "shop": "count"}
    (row,) = gpu.group_by(SHOPS, [], stats).to_pylist()
    assert list(row) == ["x_median", "x_quantile_0.9", "x_corr_till", "count", "shop_count"]
    assert (row["x_median"], row["count"], row["shop_count"]) == (4, 5, 4)


def test_decimals_never_pass_through_a_float(gpu):
    values = decimals("1000.10", "0.20", "-1000.30")
    result = gpu.group_by(pa.table({"x": values}), [], {"x": ["sum", "max", "mean"]})
    wanted = {"x_sum": decimals("0"), "x_max": decimals("1000.10"), "x_mean": [0.0]}
    assert_same_table(result, pa.table(wanted))
    assert of(gpu, decimals("0.1", "0.2", "0.3"), ["mean", "median", "std"]) == [0.2, 0.2, 0.1]


def test_batches_and_states_may_differ_in_scale(gpu):
    parts = [pa.table({"x": decimals("1.5", scale=1)}), pa.table({"x": decimals("0.001", scale=3)})]
    stats = {"x": ["sum", "max", "var"]}
    wanted = {"x_sum": decimals("1.501", scale=3), "x_max": decimals("1.5", scale=3)}
    wanted = pa.table(wanted | {"x_var": [float(Fraction("1.499") ** 2 / 2)]})
    assert_same_table(gpu.group_by(parts, [], stats), wanted)
    states = [gpu.group_by(part, [], stats, partial=True) for part in parts]
    assert_same_table(gpu.finish(gpu.merge(states)), wanted)


def test_long_decimals_have_a_sum_and_a_mean_and_say_what_they_lack(gpu):
    values = pa.array([decimal(10**38 - 1, 4), decimal(-(10**37), 4)], pa.decimal128(38, 4))
    total = 9 * 10**37 - 1
    assert of(gpu, values, ["sum", "mean"]) == [decimal(total, 4), total / 20000]
    with pytest.raises(gpureduce.InvalidArgumentError, match=r"'x'.*std needs.*64 bits"):
        of(gpu, values, "std")
    with pytest.raises(gpureduce.Error, match=r"'x'.*over 38 digits") as error:
        of(gpu, values.take([0, 0]), "sum")
    assert error.value.code == grpc.StatusCode.OUT_OF_RANGE


def test_an_integer_sum_that_outgrows_64_bits_is_a_decimal(gpu):
    table = pa.table({"k": [1, 1, 2, 3], "x": [2**63 - 1, 2**63 - 1, -5, None]})
    result = gpu.group_by(table, "k", {"x": "sum"})["x_sum"]
    assert (result.type, result.to_pylist()) == (pa.decimal128(38, 0), [2**64 - 2, -5, None])


def test_each_column_keeps_its_own_type(gpu):
    frame = pd.DataFrame({"n": pd.array([2**60 + 1, None, 2**60 + 3]), "x": [0.5, 1.5, np.nan]})
    result = gpu.group_by(frame, [], {"n": ["var", "max"], "x": "var"}, ddof=0)
    assert result.to_pylist() == [{"n_var": 1, "n_max": 2**60 + 3, "x_var": 0.25}]
    encoded = pa.array([1.5, None, None, 7]).dictionary_encode(null_encoding="encode")
    assert of(gpu, encoded, "mean") == [4.25]
    assert of(gpu, pa.array(np.float16([1, 2048])), ["sum", "min"]) == [2049, 1]


def test_batches_are_matched_by_name(gpu):
    frames = [pd.DataFrame({"kg": [1, 2], "cost": [100, 200]})]
    frames.append(pd.DataFrame({"cost": [400], "kg": [4]}))
    result = gpu.group_by(iter(frames), [], {"kg": "sum", "cost": "sum"})
    assert result.to_pylist() == [{"kg_sum": 7, "cost_sum": 700}]


def test_special_values(gpu):
    table = pa.table({"k": [0, 0, 1, 1, 2, 2, 2], "x": [1, 4, math.nan, math.nan, 6, 7, 20]})
    medians = gpu.group_by(table, "k", {"x": "median"}, skipna=True)["x_median"]
    assert medians.to_pylist() == [2.5, None, 7]
    prices = decimals("0.1", "0.2", "0.3", "0.4", "0.5", "0.6")
    floats = [-0.0, -0.0, math.inf, 1, math.inf, -math.inf]
    table = pa.table({"k": [0, 0, 1, 1, 2, 2], "x": floats, "p": prices})
    stats = {"x": ["sum", "norm", ("cov", "p"), ("cov", "k")], "p": ("cov", "x")}
    nans = [0.0, math.nan, math.nan]
    wanted = {"k": [0, 1, 2], "x_sum": [-0.0, math.inf, math.nan]}
    wanted |= {"x_norm": [0, math.inf, math.inf], "x_cov_p": nans, "x_cov_k": nans, "p_cov_x": nans}
    states = [gpu.group_by(table.take(r), "k", stats, partial=True) for r in ([4, 2, 0], [1, 3, 5])]
    for result in (gpu.group_by(table, "k", stats), gpu.finish(gpu.merge(states))):
        assert_same_table(result, pa.table(wanted))


@pytest.mark.parametrize("batch_rows", [1, 100])
def test_a_batch_of_nothing_but_none_goes_with_any_type(gpu, monkeypatch, batch_rows):
    monkeypatch.setattr(reading, "BATCH_ROWS", batch_rows)
    frames = [pd.DataFrame({"k": [k], "x": [x]}) for k, x in ((None, None), ("b", 3), ("a", None))]
    wanted = pa.table({"k": ["a", "b", None], "x_count": [0, 1, 0], "x_sum": [None, 3, None]})
    stats = {"x": ["count", "sum"]}
    assert_same_table(gpu.group_by(frames, "k", stats), wanted)
    states = [gpu.group_by(frame, "k", stats, partial=True) for frame in frames]
    assert_same_table(gpu.finish(gpu.merge(states)), wanted)
    assert gpu.finish(states[0]).to_pylist() == [{"k": None, "x_count": 0, "x_sum": None}]


def test_ordered_categories_keep_their_order(gpu, tmp_path):
    sizes, stats = ["large", None, "small", "large", "medium"], {"x": "sum"}
    frame = pd.DataFrame({"size": pd.Categorical(sizes, SIZES, ordered=True), "x": range(5)})
    whole = gpu.group_by(frame, "size", stats)
    assert whole.to_pydict() == {"size": [*SIZES, None], "x_sum": [2, 4, 3, 1]}
    frame.to_parquet(tmp_path / "sizes.parquet", row_group_size=2)
    enum = pl.DataFrame({"size": pl.Series(sizes, dtype=pl.Enum(SIZES)), "x": range(5)})
    resident = gpu.put_table(frame)
    for given in (tmp_path, enum, resident, frame.set_index("size")):
        assert_same_table(gpu.group_by(given, "size", stats), whole)
    assert gpu.group_by(resident, ["size", "x"], stats)["x"].to_pylist() == [2, 4, 0, 3, 1]
    gpu.drop(resident)
    fewer = frame[:3].assign(size=lambda rows: rows["size"].cat.remove_unused_categories())
    states = [gpu.group_by(part, "size", stats, partial=True) for part in (fewer, frame[3:])]
    assert_same_table(gpu.finish(gpu.merge(states)), whole)
    turned = frame.assign(size=frame["size"].cat.reorder_categories(SIZES[::-1]))
    with pytest.raises(gpureduce.InvalidArgumentError, match="'size' has other ordered"):
        gpu.group_by([frame, turned], "size", stats)


def test_two_spellings_of_a_label_get_a_warning(gpu):
    with pytest.warns(UserWarning, match="'k' has both.*NFC") as warnings:
        result = gpu.group_by(pa.table({"k": ["\u00e9", "e\u0301"]}), "k", {"*": "count"})
    assert (len(result), warnings[0].filename) == (2, __file__)


def test_keys_cost_only_for_the_combinations_that_occur(gpu):
    random = np.random.default_rng(0)
    table = pa.table({f"k.{i}": random.permutation(3000) for i in range(7)})  # 3000**7 > 2**64
    by, stats = table.schema.names, {"k.6": ["sum"]}
    states = [gpu.group_by(part, by, stats, partial=True) for part in (table[:2000], table[1000:])]
    wanted = expected(pa.concat_tables([table[:2000], table[1000:]]), by, stats)
    assert bits(gpu.finish(gpu.merge(states)).to_pylist()) == bits(wanted)


def test_a_stream_is_not_held_in_memory(gpu, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_ROWS", 10_000)
    held = []

    def batches():
        for _ in range(20):
            held.append(pa.total_allocated_bytes())
            yield pa.table({"k": [0, 1] * 5000})  # Arrow allocates 80,000 bytes.

    assert gpu.group_by(batches(), "k", {"k": "sum"})["k_sum"].to_pylist() == [0, 100_000]
    assert max(held) - held[0] < 8 * 80_000


def test_parquet_folders_and_patterns(gpu, tmp_path):
    pq.write_to_dataset(SHOPS, tmp_path, partition_cols=["shop", "till"])
    (tmp_path / "_SUCCESS").touch()
    by, stats = ["shop", "till"], {"x": "sum", "*": "count"}
    for given in (tmp_path, f"{tmp_path}/**/*.parquet", f"{tmp_path}/shop=*"):
        assert_same_table(gpu.group_by(given, by, stats), gpu.group_by(SHOPS, by, stats))
    assert gpu.group_by(tmp_path, [], {"*": "count"}).to_pylist() == [{"count": 5}]


def test_folders_that_spell_a_number_differently_stay_apart(gpu, tmp_path):
    codes = pa.table({"code": ["7", "007", "a/b=c"], "x": [1, 2, 4]})
    pq.write_to_dataset(codes, tmp_path, partition_cols=["code"])
    result = gpu.group_by(f"{tmp_path}/code=*7", "code", {"x": "sum"})
    assert result.to_pydict() == {"code": ["007", "7"], "x_sum": [2, 1]}
    assert gpu.group_by(tmp_path, "code", {"x": "sum"})["code"][2].as_py() == "a/b=c"


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (pa.table({"k": [1], "y": [1]}), r"no column 'x' in .*b\.parquet"),
        (pa.table({"k": [1], "x": [0.5]}), "'x' is int64 in some rows and double in others"),
        (pa.table({"k": ["1"], "x": [1]}), "'k' is int64 in some rows"),
        (None, r"cannot read .*b\.parquet"),
    ],
)
@pytest.mark.parametrize("batch_rows", [1, 100])
def test_files_that_disagree_are_refused(gpu, tmp_path, monkeypatch, batch_rows, second, message):
    monkeypatch.setattr(reading, "BATCH_ROWS", batch_rows)
    pq.write_table(pa.table({"k": [1], "x": [1]}), tmp_path / "a.parquet")
    if second is None:
        (tmp_path / "b.parquet").write_text("k,x\n1,1\n")
    else:
        pq.write_table(second, tmp_path / "b.parquet")
    with pytest.raises(gpureduce.InvalidArgumentError, match=message):
        gpu.group_by(tmp_path, "k", {"x": "sum"})


@pytest.mark.parametrize(
    ("table", "by", "stats", "message"),
    [
        (SHOPS, "shops", {"x": "sum"}, "no column 'shops'"),
        (SHOPS, "shop", {"y": "sum"}, "no column 'y'"),
        (SHOPS, "shop", {"x": ("corr", "y")}, "no column 'y'"),
        (SHOPS, "till", {"shop": "sum"}, "'shop' is .*string, but sum needs numbers"),
        (SHOPS, "till", {"x": ("cov", "shop")}, "'shop' is .*string"),
        (SHOPS, "shop", {"x": "argmax"}, "'x': unknown statistic 'argmax'"),
        (SHOPS, "shop", {"x": "corr"}, "'x': unknown statistic 'corr'"),
        (SHOPS, "shop", {"x": ("quantile", 2)}, "'x': unknown statistic"),
        (SHOPS, "shop", {"x": []}, "'x': unknown statistic"),
        (SHOPS, "shop", {"*": "sum"}, "has only 'count'"),
        (SHOPS, ["shop", "shop"], {"x": "sum"}, "two columns named 'shop'"),
        (SHOPS, None, {"x": "sum"}, "by is None"),
        (SHOPS, "shop", ["x"], "must be a dict"),
        (SHOPS.append_column("x", SHOPS["till"]), "shop", {"x": "sum"}, "several .* named 'x'"),
        (pa.table({"k": [[1]]}), "k", {"*": "count"}, "'k' is list.*a key must be"),
        (pd.DataFrame({"k": [1, "a"]}), "k", {"*": "count"}, "column 'k'"),
        (pd.DataFrame({"k": DAY_AND_HOUR}), "k", {"*": "count"}, "'k' has values that differ"),
        (pd.DataFrame({"x": [1j]}), [], {"x": "sum"}, "column 'x'"),
        (pd.DataFrame({"x": [2**53 + 1, 0.5]}, dtype=object), [], {"x": "sum"}, "column 'x'"),
        (pl.DataFrame({"k": [object()]}), "k", {"*": "count"}, "'k' holds Python objects"),
        (pl.DataFrame({"x": [1]}).cast(pl.Int128), [], {"x": "sum"}, "column 'x'"),
        (np.ones(3), [], {"*": "count"}, "cannot read a ndarray as a table"),
        (pl.Series([1]), [], {"*": "count"}, "cannot read a Series as a table"),
        ([], [], {"*": "count"}, "there is no table"),
        ("absent/*.parquet", [], {"*": "count"}, "no Parquet file at 'absent"),
    ],
)
def test_bad_input_is_refused(gpu, table, by, stats, message):
    with pytest.raises(gpureduce.InvalidArgumentError, match=message):
        gpu.group_by(table, by, stats)


def test_dask_refuses_before_it_computes():
    frame = dd.from_pandas(SHOPS.to_pandas(), npartitions=2)
    for stats, message in [({"y": "sum"}, "no column 'y'"), ({"x": "median"}, "'x': medians")]:
        with pytest.raises(gpureduce.InvalidArgumentError, match=message):
            gpureduce.dask.group_by(frame, "shop", stats)


def test_the_benchmark_agrees_with_duckdb():
    command = [sys.executable, ROOT / "bench/python/table_group_by.py", "--rows", "3000", "--json"]
    cases = [json.loads(line)["case"] for line in subprocess.check_output(command).splitlines()]
    assert len(cases) == 11 and "table_group_by" in cases
