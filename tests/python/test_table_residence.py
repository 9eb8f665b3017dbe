"""Tables that stay on the server."""

import pickle

import grpc
import numpy as np
import pyarrow as pa
import pytest
from servers import Server
from table_cases import assert_same_table

import gpureduce

RANDOM = np.random.default_rng(0)
SALES = pa.table(
    {
        "shop": RANDOM.choice(["n", "e", "s"], 1000),
        "day": RANDOM.integers(0, 7, 1000),
        "x": pa.array(RANDOM.random(1000), mask=RANDOM.random(1000) < 0.1),
        "y": pa.array(RANDOM.random(1000), mask=RANDOM.random(1000) < 0.1),
    }
)
STATS = {"x": ["sum", "median", ("corr", "y")], "*": "count"}


def names(gpu):
    return {dataset.name for dataset in gpu.datasets()}


def test_a_query_sends_only_its_question(gpu, server, monkeypatch):
    sales = gpu.put_table(SALES, name="sales")
    assert (sales.name, sales.num_rows, sales.column_names) == ("sales", 1000, SALES.schema.names)
    wanted = {by: gpu.group_by(SALES, by, STATS) for by in ("shop", "day", ("day", "shop"))}
    gpu.group_by(sales, ["day", "shop"], STATS)
    # With these gone, any array that is not a dataset fails.
    monkeypatch.setattr("gpureduce._source.Source.of", None)
    with gpureduce.connect(server.address) as other:
        for handle in (other.table("sales"), pickle.loads(pickle.dumps(sales))):
            for by, table in wanted.items():
                assert_same_table(other.group_by(handle, by, STATS), table)
    gpu.drop("sales")


@pytest.mark.every_way
def test_a_handle_follows_its_name_and_nothing_is_left_behind(gpu):
    before = names(gpu)
    old = gpu.put_table(SALES, "a:b")
    gpu.group_by(old, ["shop", "day"], STATS)
    copies = [gpu.table("a:b") for _ in range(3)]
    first = names(gpu) - before
    gpu.put_table(pa.table({"shop": ["w"], "day": [1], "x": [2.0], "z": [3]}), "a:b")
    assert names(gpu) & first == {"table:a:b"}
    for handle, by in zip([old, *copies], ["shop", [], ["day", "shop"], "z"], strict=True):
        assert gpu.group_by(handle, by, {"x": "sum"})["x_sum"].to_pylist() == [2]
    with pytest.raises(gpureduce.InvalidArgumentError, match="no column 'y' in the table 'a:b'"):
        gpu.group_by(old, "shop", {"y": "sum"})
    gpu.drop(old)
    for call in (gpu.table, gpu.drop, lambda _: gpu.group_by(old, ["z", "x"], {"*": "count"})):
        with pytest.raises(gpureduce.Error, match="a:b") as error:
            call("a:b")
        assert error.value.code == grpc.StatusCode.NOT_FOUND
    assert names(gpu) <= before


def test_a_failed_upload_leaves_the_old_table_and_nothing_else():
    with (
        Server("--max-dataset-bytes", "1MiB") as small,
        gpureduce.connect(small.address, retry_for=0) as gpu,
    ):
        sales = gpu.put_table(SALES, "kept")
        before = names(gpu)
        for table, message in [
            (pa.table({name: np.ones(50_000) for name in "abc"}), "RESOURCE_EXHAUSTED"),
            ([SALES, SALES.drop_columns("day")], "'day' is in only some"),
        ]:
            with pytest.raises(gpureduce.Error, match=message):
                gpu.put_table(table, "kept")
        assert names(gpu) == before
        assert_same_table(gpu.group_by(sales, "day", STATS), gpu.group_by(SALES, "day", STATS))


def test_a_column_of_another_type_is_refused_only_where_it_is_used(gpu):
    sales = gpu.put_table(SALES.append_column("tags", pa.array([[1], None] * 500)))
    assert gpu.group_by(sales, [], {"tags": "count"}).to_pylist() == [{"tags_count": 500}]
    for by, stats in [("tags", STATS), ("shop", {"tags": "max"})]:
        with pytest.raises(gpureduce.InvalidArgumentError, match="column 'tags' is list"):
            gpu.group_by(sales, by, stats)
    gpu.drop(sales)


def test_a_table_keeps_to_one_of_several_replicas(gpu, server):
    wanted = gpu.group_by(SALES, ["shop", "day"], STATS)
    with Server() as second, gpureduce.connect([server.address, second.address]) as both:
        for _ in range(2):
            both.put_table(SALES, "spread")
            assert_same_table(both.group_by(both.table("spread"), ["shop", "day"], STATS), wanted)
        both.drop("spread")
        assert not [name for name in names(both) if name.endswith("spread")]
