"""gpureduce.dask, on Dask's threads and on a cluster of processes."""

import os
import signal
import time

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
from exact import PAIRS, STATISTICS, assert_same
from servers import Server

import gpureduce

# Magnitudes far apart, and many ties for the maximum.
RANDOM = np.random.default_rng(0)
CUBE = (RANDOM.standard_normal((24, 10, 6)) * 10.0 ** RANDOM.integers(-9, 9, (24, 10, 6))).clip(
    max=1e6
)
KEYS = RANDOM.integers(-1, 4, CUBE.shape)


def assert_computes_to(lazy, expected):
    for name, value in expected.items():
        assert (lazy[name].shape, lazy[name].dtype) == (value.shape, value.dtype)
    assert_same(dask.compute(lazy)[0], expected)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (CUBE, {}),
        (CUBE, {"axis": -1, "ddof": 1, "result_dtype": "float32"}),
        (CUBE, {"axis": (2, 0), "keepdims": True}),
        (CUBE, {"axis": (2, 0), "segment_size": 5}),
        (CUBE, {"axis": (0, 1), "by_axis": 1, "offsets": [1, 1, 9], "keepdims": True}),
        (CUBE, {"segment_size": 500}),
        (CUBE, {"segment_size": 500, "keepdims": True}),
        (np.ma.masked_less(CUBE, 0), {"axis": 0, "skipna": True}),
        (CUBE, {"axis": (0, 1), "by_axis": 1, "groups": KEYS[0, :, 0], "num_groups": 5}),
        (CUBE, {"groups": KEYS, "num_groups": 4, "missing": [1e6], "keepdims": True}),
        (CUBE, {"groups": KEYS.ravel(), "num_groups": 4, "valid_range": (-1, 1e3)}),
        (CUBE > 0, {"axis": 1}),
        (CUBE.astype(">i8"), {"axis": 1}),
        (CUBE[:0], {"axis": 0}),
        (np.array(2.5), {"keepdims": True}),
    ],
)
def test_lazy_results_match_one_pass(server, gpu, x, options):
    blocks = da.from_array(x, chunks=(7, 6, 4)[: x.ndim], asarray=False)
    lazy = gpureduce.dask.stats(blocks, STATISTICS, server=server.address, split_every=2, **options)
    assert_computes_to(lazy, gpu.stats(x, STATISTICS, **options))


def test_groups_that_lie_in_runs_need_no_states(server, gpu):
    random, direct = np.random.default_rng(0), 0
    for _ in range(20):
        keys = np.sort(random.integers(0, 12, 24))
        keys[random.random(24) < random.choice([0, 0.3, 0.9])] = -1
        keys[5:7] = keys[5:7][::-1]
        x = CUBE[:, 0, 0] if random.random() < 0.3 else CUBE.transpose(1, 0, 2)
        options = {"groups": keys, "num_groups": 13, "where": x > -1}
        if x.ndim > 1:
            options |= {"axis": (0, 1), "by_axis": 1}
        blocks = da.from_array(x, chunks=(10, int(random.integers(2, 9)), 4) if x.ndim > 1 else 5)
        lazy = gpureduce.dask.stats(blocks, ["sum", "min"], server=server.address, **options)
        direct += not any("gpureduce-merge" in layer for layer in lazy["sum"].dask.layers)
        lazy["median"] = gpureduce.dask.quantile(blocks, 0.5, server=server.address, **options)
        expected = gpu.stats(x, ["sum", "min"], **options) | {"median": gpu.median(x, **options)}
        assert_computes_to(lazy, expected)
    assert 10 <= direct < 20  # In some, a chunk would have to grow too far.


@pytest.mark.parametrize(
    ("usual", "keys", "blocks", "merges"),
    [
        ("128MiB", np.arange(24) % 3, 1, False),
        ("64KiB", np.arange(24) % 3, 4, False),  # The blocks are cut as they are joined.
        ("24KiB", np.arange(24) % 3, 12, True),  # Only a third of them fit in memory together.
        ("32KiB", np.arange(24) // 12, 8, False),
    ],
)
def test_blocks_are_joined_to_spare_states_of_many_outputs(
    server, gpu, usual, keys, blocks, merges
):
    x = RANDOM.standard_normal((24, 40, 32))
    options = {"axis": 0, "groups": keys, "num_groups": 3, "weights": x[::-1, :, :1]}
    with dask.config.set({"array.chunk-size": usual}):
        lazy = gpureduce.dask.stats(
            da.from_array(x, (2, -1, -1)), "sum", server=server.address, **options
        )
    layers = {name.rpartition("-")[0]: layer for name, layer in lazy["sum"].dask.layers.items()}
    assert len(layers["gpureduce-reduce"]) == blocks
    assert any("gpureduce-merge" in name for name in layers) == merges
    assert_computes_to(lazy, gpu.stats(x, "sum", **options))


@pytest.mark.parametrize(
    ("x", "q", "options"),
    [
        (CUBE, 0.5, {}),
        (CUBE, [0.9, 0.1], {"axis": (0, 2), "keepdims": True, "where": KEYS > 0}),
        (CUBE, [0.3], {"axis": 1, "groups": KEYS[0, :, 0], "num_groups": 5}),
        (CUBE, [0.3, 1], {"segment_size": 500, "result_dtype": "float32"}),
        (np.ma.masked_less(KEYS, 1), 0.25, {"axis": 0, "skipna": True}),
        (CUBE[:0], 0.5, {"axis": 0}),
        (np.array(2), [0.5], {}),
    ],
)
def test_lazy_quantiles_match_the_client(server, gpu, x, q, options):
    blocks = da.from_array(x, chunks=(7, 6, 4)[: x.ndim], asarray=False)
    lazy = gpureduce.dask.quantile(blocks, q, server=server.address, **options)
    assert_computes_to({"quantile": lazy}, {"quantile": gpu.quantile(x, q, **options)})


@pytest.mark.parametrize("kind", ["local", "lazy", "resident"])
@pytest.mark.parametrize(
    ("weights", "options"),
    [
        (CUBE[::-1], {}),
        (CUBE[:1, :, :1], {"by_axis": 0, "groups": KEYS[:, 0, 0], "num_groups": 4}),
        (CUBE[0, :, 0], {"axis": 1, "segment_size": 4}),
        (CUBE[:, :1], {"axis": (1, 2)}),
        (KEYS, {"groups": KEYS[::-1], "num_groups": 4}),
    ],
)
def test_groups_and_weights_are_cut_with_the_blocks(server, gpu, kind, weights, options):
    convert = {"local": np.asarray, "lazy": lambda y: da.from_array(y, 5), "resident": gpu.put}[
        kind
    ]
    x, options = (CUBE * 1000).astype(np.int64), options | {"weights": weights}
    given = {key: convert(y) if isinstance(y, np.ndarray) else y for key, y in options.items()}
    blocks = da.from_array(x, chunks=((11, 1, 12), 6, 5))
    lazy = gpureduce.dask.stats(blocks, ["sum", "mean"], server=server.address, **given)
    assert_computes_to(lazy, gpu.stats(x, ["sum", "mean"], **options))


CENSUS = ["count_nonzero", "count_inf", "count_nan"]
SMALL = KEYS.astype(np.int8)
GAPS = np.ma.masked_equal(SMALL, 2)


@pytest.mark.parametrize(
    ("x", "statistics", "options"),
    [
        (SMALL, [*STATISTICS, "rms", *CENSUS], {"absolute": True, "where": CUBE[:, :1] > 0}),
        (SMALL, STATISTICS, {"axis": (0, 2), "minus": CUBE[:, 0]}),
        (SMALL, ["sum", "max"], {"minus": KEYS[:1], "absolute": True, "result_dtype": "bfloat16"}),
        (SMALL, ["sum", "min", *PAIRS], {"axis": (1, 2), "other": CUBE[0], "ddof": 1}),
        (SMALL.astype("float8_e4m3fn"), ["max", "std"], {"axis": 1, "result_dtype": "float16"}),
        (CUBE, ["std", "rms"], {"axis": (0, 2), "weights": KEYS[:, 0] + 1, "minus": CUBE[:1]}),
        (SMALL, "count", {"axis": 1, "bins": [-1, 0, 3], "where": CUBE[0, :, 0] > 0}),
        (SMALL, "count", {"axis": (0, 2), "bins": [-1, 0, 3], "keepdims": True}),
    ],
)
def test_second_arrays_and_masks_are_cut_with_the_blocks(server, gpu, x, statistics, options):
    expected = gpu.stats(x, statistics, **options)
    for convert in (np.asarray, lambda y: da.from_array(y, 11), gpu.put):
        given = {key: convert(y) if isinstance(y, np.ndarray) else y for key, y in options.items()}
        blocks = da.from_array(x, chunks=(13, 6, 6))
        lazy = gpureduce.dask.stats(blocks, statistics, server=server.address, **given)
        assert_computes_to(lazy, expected)


def test_the_gaps_of_integer_blocks_and_operands_are_left_out(server, gpu):
    # Some chunks of each are plain arrays.
    x = da.concatenate([da.from_array(GAPS[:9], 7, asarray=False), da.from_array(SMALL[9:], 10)])
    y = da.concatenate([da.from_array(SMALL[:4, 0]), da.from_array(GAPS[4:, 0], asarray=False)])
    where = np.ma.MaskedArray(CUBE[:1] > 0, KEYS[:1] == 0)
    used = ~x.compute().mask & ~y.compute().mask[:, None] & where.filled(False)
    names, options = ["sum", "corr", "count_nan"], {"axis": (0, 2), "skipna": True}
    lazy = gpureduce.dask.stats(x, names, other=y, where=where, server=server.address, **options)
    assert_computes_to(lazy, gpu.stats(SMALL, names, other=SMALL[:, 0], where=used, **options))


def test_a_histogram_and_a_dot_product_match_one_pass(server, gpu):
    x = da.from_array(CUBE, chunks=(7, 6, 4))
    counts, edges = gpureduce.dask.histogram(x, 7, (-1, 1), server=server.address)
    assert counts.shape == (7,)
    for actual, expected in zip(
        (counts.compute(), edges), np.histogram(CUBE, 7, (-1, 1)), strict=True
    ):
        assert_same(actual, expected)
    dot = gpureduce.dask.dot(x.ravel(), KEYS.ravel(), server=server.address)
    assert_same(dot.compute(), gpu.dot(CUBE.ravel(), KEYS.ravel()))


def test_several_reductions_in_one_graph_stay_apart(server):
    def total(x, **options):
        return gpureduce.dask.stats(x, "sum", server=server.address, **options)["sum"]

    x = da.arange(10, chunks=5)
    assert dask.compute(total(x), total(2 * x), total(x, missing=[9])) == (45, 90, 36)
    assert (total(2 * x) - total(x)).compute() == 45


def test_the_client_honours_the_mask_of_a_dask_array(gpu):
    x = da.ma.masked_equal(da.arange(4.0, chunks=2), 3)
    assert gpu.sum(x, skipna=True) == 3
    for source in (x, [x]):
        with pytest.raises(gpureduce.InvalidArgumentError, match="masked values"):
            gpu.sum(source)


def test_a_single_weight_may_have_empty_chunks(server):
    weights = da.from_array(np.array([3]), chunks=((0, 1, 0),))
    lazy = gpureduce.dask.stats(da.ones((2, 1)), "sum", 1, weights=weights, server=server.address)
    assert lazy["sum"].compute().tolist() == [3, 3]


def test_a_bad_key_is_placed_by_its_block(server):
    keys = [0, 0, 0, 0, 0, 7]
    lazy = gpureduce.dask.stats(
        da.ones(6, chunks=3), "sum", groups=keys, num_groups=1, server=server.address
    )
    with pytest.raises(gpureduce.InvalidArgumentError, match=r"block at \[\(3, 6\)\]"):
        lazy["sum"].compute()


def test_quantiles_are_refused_with_the_reason():
    for statistic, options in [("median", {}), ("count", {"quantiles": [0.5]})]:
        with pytest.raises(gpureduce.InvalidArgumentError, match="several passes"):
            gpureduce.dask.stats(da.ones(4), statistic, **options)


def test_a_histogram_needs_its_range():
    with pytest.raises(gpureduce.InvalidArgumentError, match="range="):
        gpureduce.dask.histogram(da.ones(4))


def test_only_dask_arrays_are_taken():
    with pytest.raises(gpureduce.InvalidArgumentError, match="not a Dask array"):
        gpureduce.dask.stats(np.ones(4), "sum")


def test_unknown_chunk_sizes_are_refused():
    x = da.arange(10, chunks=5)
    with pytest.raises(gpureduce.InvalidArgumentError, match="compute_chunk_sizes"):
        gpureduce.dask.stats(x[x > 2], "sum")


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **settings) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def replicas():
    with Server() as first, Server() as second:
        yield first, second


def test_any_chunks_give_the_same_bits_on_a_cluster(gpu, cluster, replicas):
    addresses = [replica.address for replica in replicas]
    for chunks in [-1, (5, 3, 6), ((1, 0, 23), (9, 1), (2, 4))]:
        for axis in (None, (0, 2)):
            x = da.from_array(CUBE, chunks=8).rechunk(chunks)
            lazy = gpureduce.dask.stats(x, STATISTICS, axis, server=addresses)
            assert_same(dask.compute(lazy, scheduler=cluster)[0], gpu.stats(CUBE, STATISTICS, axis))
    assert all(replica.metric("input_bytes_total") > 0 for replica in replicas)


def test_a_result_that_a_cluster_holds_does_not_answer_a_later_call(server, gpu, cluster):
    x, held = da.ones(4, chunks=2), []
    for weight in (1, 2):
        weights = gpu.put(np.full(4, weight), name="replaced weights")
        held.append(cluster.compute(gpureduce.dask.dot(x, weights, server=server.address)))
        assert held[-1].result(timeout=120) == 4 * weight
    gpu.drop(weights)


def test_a_workers_error_keeps_its_type(server, cluster):
    lazy = gpureduce.dask.stats(da.full(4, 2**62, chunks=1), "sum", server=server.address)
    with pytest.raises(gpureduce.Error, match="OUT_OF_RANGE"):
        lazy["sum"].compute(scheduler=cluster)


@pytest.mark.parametrize("victim", ["server", "worker"])
def test_a_kill_part_way_changes_no_bit(gpu, cluster, replicas, tmp_path, victim):
    gate = tmp_path / "gate"

    def held_back(block):
        """Lets a few blocks through, and no more until the kill."""
        while len(list(tmp_path.iterdir())) >= 12 and not gate.exists():
            time.sleep(0.01)
        (tmp_path / f"{os.getpid()}-{time.time_ns()}").touch()
        return block

    x = da.from_array(CUBE, chunks=(2, 5, 6)).map_blocks(held_back, meta=CUBE[:0])
    lazy = gpureduce.dask.stats(x, STATISTICS, (0, 1), server=[r.address for r in replicas])
    futures = cluster.compute(lazy)
    deadline = time.monotonic() + 60
    while len(started := list(tmp_path.iterdir())) < 12:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert not futures.done()
    if victim == "server":
        max(replicas, key=lambda replica: replica.metric("input_bytes_total")).kill()
    else:
        os.kill(int(started[0].name.partition("-")[0]), signal.SIGKILL)
    gate.touch()
    assert_same(futures.result(timeout=120), gpu.stats(CUBE, STATISTICS, (0, 1)))
