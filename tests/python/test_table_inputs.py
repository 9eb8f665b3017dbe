"""`group_by` of tables as pandas, Polars, DuckDB and Spark really leave them."""

import datetime as dt
import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_cases import assert_same_table, bits, expected

from gpureduce import InvalidArgumentError
from gpureduce._tables import reading

SUM = {"x": ["sum"]}
NEW_YEAR = dt.datetime(2026, 1, 1)
batch_sizes = pytest.mark.parametrize("batch_rows", [2, 100])


def frame(keys):
    return pd.DataFrame({"k": keys, "x": [1, 2, 4]})


def sums(gpu, table):
    result = gpu.group_by(table, "k", SUM).to_pydict()
    return list(zip(result["k"], result["x_sum"], strict=True))


def test_bins_and_periods_of_pandas_are_keys_by_their_names(gpu):
    assert sums(gpu, frame(pd.cut([50, 7, 99], [5, 10, 100]))) == [("(5, 10]", 2), ("(10, 100]", 5)]
    months = frame(pd.to_datetime(["2026-02-03", None, "2026-02-28"]).to_period("M"))
    for given in (months, months.set_index("k")):
        assert sums(gpu, given) == [("2026-02", 5), (None, 2)]


def test_by_may_be_any_list_of_names(gpu):
    table = frame([1, 1, 2])
    for by in (table.columns[:1], np.array(["k"]), iter(["k"])):
        assert_same_table(gpu.group_by(table, by, SUM), gpu.group_by(table, "k", SUM))
    with pytest.raises(InvalidArgumentError, match="a list of them"):
        gpu.group_by(table, {"k", "x"}, SUM)


def test_an_iterator_may_reuse_its_buffers(gpu):
    def batches():
        buffer = np.empty(2, np.int64)
        for number in (1, 2, 4):
            buffer[:] = number
            yield pa.record_batch({"k": buffer, "x": buffer})

    stream = pa.RecordBatchReader.from_batches(next(batches()).schema, batches())
    for given in (batches(), stream):
        assert sums(gpu, given) == [(1, 2), (2, 4), (4, 8)]


def test_nan_is_null_in_every_float_of_pandas(gpu):
    for kind in (pa.float16(), pa.float32(), pa.float64()):
        values = pa.array([1, np.nan], kind)
        for column in (values.to_numpy(), pd.arrays.ArrowExtensionArray(values)):
            result = gpu.group_by(pd.DataFrame({"x": column}), [], SUM)
            assert result.to_pylist() == [{"x_sum": 1}]


def test_categories_of_nothing_go_with_any_type(gpu):
    frames = [frame(pd.Categorical([key] * 3)) for key in (None, "a")]
    assert sums(gpu, frames) == [("a", 7), (None, 7)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ([NEW_YEAR, NEW_YEAR.replace(hour=5, tzinfo=dt.UTC)], "datetime and datetime with a zone"),
        ([NEW_YEAR.date(), NEW_YEAR.replace(day=2, hour=5)], "date and datetime"),
        ([NEW_YEAR.date(), 5], "date and int"),
        ([dt.time(1, tzinfo=dt.UTC), None], "time with a zone"),
        ([pd.Timestamp(1), None], "nanoseconds"),
        ([pd.Timedelta(1), None], "nanoseconds"),
        (["a\udc80", "b"], "surrogates"),
    ],
)
def test_objects_that_arrow_would_change_are_refused(gpu, keys, message):
    with pytest.raises(InvalidArgumentError, match=f"column 'k'.*{message}"):
        sums(gpu, frame(pd.Series([*keys, None], dtype=object)))


@pytest.mark.parametrize(
    "keys",
    [
        pa.array([0, 86_400_000, 0], pa.date64()),
        pa.array([b"ab", b"cd", b"ab"], pa.binary(2)),
        pa.array([uuid.UUID(int=n).bytes for n in (1, 2, 1)], pa.uuid()),
    ],
)
def test_a_key_has_one_type_whichever_library_held_it(gpu, tmp_path, keys):
    table = pa.table({"k": keys, "x": [1, 2, 4]})
    pq.write_table(table, tmp_path / "a.parquet")
    whole = gpu.group_by(table, "k", SUM)
    assert whole["x_sum"].to_pylist() == [5, 2]
    for given in (tmp_path, table.to_pandas()):
        assert_same_table(gpu.group_by(given, "k", SUM), whole)


@batch_sizes
def test_timestamps_keep_their_zone_and_may_differ_in_unit(gpu, monkeypatch, batch_rows):
    monkeypatch.setattr(reading, "BATCH_ROWS", batch_rows)
    # The clocks go back, so both are 02:30 in Berlin.
    times = pd.to_datetime(["2026-10-25 00:30", "2026-10-25 01:30", None], utc=True)
    coarse, fine = (frame(times.tz_convert("Europe/Berlin").as_unit(u)) for u in ("us", "ns"))
    wanted = pa.table({"k": fine["k"], "x_sum": [2, 4, 8]})
    assert_same_table(gpu.group_by([pl.from_pandas(coarse), fine], "k", SUM), wanted)
    states = [gpu.group_by(each, "k", SUM, partial=True) for each in (fine, coarse)]
    assert_same_table(gpu.finish(gpu.merge(states)), wanted)
    with pytest.raises(InvalidArgumentError, match=r"'k' is .*Berlin.* and .*UTC"):
        gpu.group_by([coarse, frame(times)], "k", SUM)


@pytest.mark.parametrize(
    "kind", [pa.date32(), pa.time64("ns"), pa.duration("us"), pa.timestamp("ms", "+05:30")]
)
def test_dates_and_times_have_extremes(gpu, kind):
    def moments(*numbers):
        return pa.array(numbers, pa.int32() if kind == pa.date32() else pa.int64()).view(kind)

    table = pa.table({"k": [0, 0, 1, 0], "t": moments(9000, 2000, None, 5000)})
    stats = {"t": ["count", "min", "max"]}
    wanted = {"k": [0, 1], "t_count": [3, 0], "t_min": moments(2000, None)}
    wanted = pa.table(wanted | {"t_max": moments(9000, None)})
    resident = gpu.put_table(table)
    states = [gpu.group_by(part, "k", stats, partial=True) for part in (table[:1], table[1:])]
    assert_same_table(gpu.finish(gpu.merge(states)), wanted)
    for given in (table, resident):
        assert_same_table(gpu.group_by(given, "k", stats), wanted)
    gpu.drop(resident)
    for asked in ({"t": "sum"}, {"t": "median"}, {"k": ("corr", "t")}):
        with pytest.raises(InvalidArgumentError, match=r"'t' is .* needs numbers"):
            gpu.group_by(table, "k", asked)


def test_extremes_in_two_units_do_not_merge(gpu):
    tables = [pa.table({"t": pa.array([NEW_YEAR], pa.timestamp(unit))}) for unit in ("us", "ns")]
    states = [gpu.group_by(table, [], {"t": "max"}, partial=True) for table in tables]
    for turned in (states, states[::-1]):
        with pytest.raises(InvalidArgumentError, match="'t' is timestamp"):
            gpu.merge(turned)


@pytest.mark.parametrize("batch_rows", [7, 1000])
def test_dictionaries_may_differ_repeat_and_hold_nulls(gpu, monkeypatch, batch_rows):
    monkeypatch.setattr(reading, "BATCH_ROWS", batch_rows)
    random = np.random.default_rng(0)

    def shard(entries, kind):
        codes = pa.array(random.integers(0, len(entries), 20), kind, mask=random.random(20) < 0.2)
        numbers = pa.array(random.choice([-128, 5, 127], 20), pa.int8())
        return pa.table({"k": pa.DictionaryArray.from_arrays(codes, entries), "x": numbers})

    shards = [shard(["b", "a", "b"], pa.int8()), shard(["c", None, "a"], pa.uint16())]
    shards += [shard(list(map(str, range(50))), pa.int64()), shard(["z", "a"], pa.int32())]
    plain = pa.Table.from_pylist([row for each in shards for row in each.to_pylist()])
    stats = {"x": ["sum"], "k": ["count"]}
    resident = gpu.put_table(shards)
    for by in (["k"], ["x", "k"]):
        for given in (shards, resident):
            result = gpu.group_by(given, by, stats)
            assert bits(result.to_pylist()) == bits(expected(plain, by, stats))
    gpu.drop(resident)


@pytest.mark.parametrize(
    "ends",
    [np.int8([-128, 127]), np.int64([-(2**63), 2 - 2**63]), np.uint64([2**64 - 3, 2**64 - 1])],
)
def test_integer_keys_at_the_ends_of_their_type(gpu, ends):
    low, high = ends.tolist()
    keys = pa.array([high, None, low], pa.from_numpy_dtype(ends.dtype))
    assert sums(gpu, pa.table({"k": keys, "x": [1, 2, 4]})) == [(low, 4), (high, 1), (None, 2)]


def test_text_and_ordered_categories_come_from_long_parquet_files(gpu, tmp_path):
    sizes = pl.Series(["small", "large", None] * 400, dtype=pl.Enum(["small", "large"]))
    table = pl.DataFrame(
        {"size": sizes, "k": ["b", "a"] * 300 + ["c", None] * 300, "x": range(1200)}
    )
    table.write_parquet(tmp_path / "a.parquet", row_group_size=600)
    result = gpu.group_by(tmp_path, ["size", "k"], SUM)
    assert result["size"].to_pylist()[::4] == ["small", "large", None]
    assert_same_table(result, gpu.group_by(table, ["size", "k"], SUM))


@pytest.mark.parametrize(
    "keys",
    [[dt.date(2026, 1, 2), None, dt.date(2025, 1, 3)], [True, None, False], ["0000-00-00"] * 3],
)
def test_hive_folders_give_the_table_that_was_written(gpu, tmp_path, keys):
    table = pa.table({"k": keys, "x": [1, 2, 4]})
    duckdb.from_arrow(table).write_parquet(str(tmp_path / "duckdb"), partition_by=["k"])
    pl.from_arrow(table).write_parquet(tmp_path / "polars", partition_by="k")
    pq.write_to_dataset(table, tmp_path / "arrow", partition_cols=["k"])
    for folder in tmp_path.iterdir():
        assert_same_table(gpu.group_by(folder, "k", SUM), gpu.group_by(table, "k", SUM))


@pytest.fixture
def sales(tmp_path):
    pq.write_to_dataset(pa.table(frame([1, 1, 2])), tmp_path / "_work/sales", partition_cols=["k"])
    return tmp_path / "_work/sales"


def test_patterns_pass_over_unfinished_work(gpu, sales, monkeypatch):
    pq.write_to_dataset(pa.table(frame([1, 1, 1])), sales / "_temporary", partition_cols=["k"])
    (sales / "_SUCCESS").touch()
    monkeypatch.setenv("HOME", str(sales.parent))
    monkeypatch.chdir(sales / "k=1")
    for pattern in (f"{sales}/**/*.parquet", f"{sales}/*", "~/sales/*/*", "../*"):
        assert sums(gpu, pattern) == [(1, 3), (2, 4)]
    assert sums(gpu, f"{sales}/_temp*/*") == [(1, 7)]


def test_folders_that_would_count_rows_twice_are_refused(gpu, sales):
    (sales / "latest").symlink_to("k=2")
    with pytest.raises(InvalidArgumentError, match=r"k=2' and .*latest' are one folder"):
        gpu.group_by(sales, [], SUM)
    assert sums(gpu, f"{sales}/k=*") == [(1, 3), (2, 4)]
    (sales / "_delta_log").mkdir()
    with pytest.raises(InvalidArgumentError, match="Delta Lake table"):
        sums(gpu, f"{sales}/k=*")


def test_the_old_timestamps_of_spark(gpu, tmp_path):
    def saved(keys):
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        pq.write_table(pa.table({"k": keys, "x": [1, 2, 4]}), tmp_path / "a.parquet", **options)
        return tmp_path

    first, last = dt.datetime(1, 1, 1), dt.datetime(9999, 12, 31, microsecond=1)
    assert sums(gpu, saved([last, first, None])) == [(first, 2), (last, 1), (None, 4)]
    with pytest.raises(InvalidArgumentError, match=r"'k' in .* has nanoseconds"):
        sums(gpu, saved(pa.array([1, 2, 3], pa.timestamp("ns"))))
