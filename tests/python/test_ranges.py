"""Jobs with more outputs than a server has room for at once."""

import itertools
import re

import dask
import dask.array as da
import numpy as np
import pytest
from exact import assert_same, reference
from faults import fails_with
from servers import Server

import gpureduce
import gpureduce.dask
from gpureduce._answers import Reader
from gpureduce._proto import reduce_pb2 as pb

SMALL = ("--max-state-bytes", "4MiB")
RANDOM = np.random.default_rng(0)
ARRAYS = {
    "daily": RANDOM.standard_normal((146, 18, 36), np.float32),
    "monthly": RANDOM.standard_normal((24, 73, 144), np.float32),
    "wide": RANDOM.standard_normal((3, 400_000)),
    "line": RANDOM.standard_normal(300_000),
    "boxes": RANDOM.integers(0, 9, (2, 5, 301, 4, 211), np.int16),
}
# Operands that go with a dataset, and states, must each fit the budget whole.
WEIGHTS = RANDOM.random((3, 400_000)).astype(np.float16)
KEYS = RANDOM.integers(-1, 100_000, 300_000)
SPREAD = ["mean", "std"]
JOBS = {
    "daily": ("daily", SPREAD, {"axis": 0, "groups": np.arange(146) % 73, "num_groups": 73}),
    "monthly": ("monthly", SPREAD, {"axis": 0, "groups": np.arange(24) % 12, "num_groups": 12}),
    "row weights": ("wide", "mean", {"axis": 0, "weights": [0.1, 0.2, 0.7]}),
    "full weights": ("wide", "mean", {"axis": 0, "weights": WEIGHTS}),
    "shared weights": ("wide", "mean", {"axis": 0, "weights": WEIGHTS[:1], "keepdims": True}),
    "masked differences": (
        "monthly",
        ["max", "rms"],
        {"axis": 0, "minus": ARRAYS["monthly"][:1], "where": np.arange(24) % 5 > 0},
    ),
    "segments": ("monthly", SPREAD, {"axis": 0, "segment_size": 2, "ddof": 1}),
    "offsets": ("boxes", SPREAD, {"axis": (1, 3), "by_axis": -2, "offsets": [0, 1, 1, 4]}),
    "argmax": ("boxes", ["argmax", "min", "std"], {"axis": (1, 3), "keepdims": True}),
    "groups alone": ("line", SPREAD, {"groups": KEYS, "num_groups": 100_000}),
    "segments alone": ("line", SPREAD, {"segment_size": 1}),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    for name, array in ARRAYS.items():
        np.save(directory / name, array)
    return directory


@pytest.fixture(scope="module")
def small_server(files):
    with Server(*SMALL, "--data-dir", files) as server:
        yield server


@pytest.fixture(scope="module")
def small(small_server):
    with gpureduce.connect(small_server.address, timeout=120) as client:
        yield client


@pytest.fixture(scope="module")
def uncached(files):
    """Its server has no room for any file, nor for a temporary dataset."""
    with (
        Server(*SMALL, "--data-dir", files, "--max-dataset-bytes", "64KiB") as server,
        gpureduce.connect(server.address, timeout=120) as client,
    ):
        yield client


def uploads(client):
    return [x.name for x in client.datasets() if not x.name.endswith(".npy")]


@pytest.mark.parametrize("source", ["array", "fortran", "upload", "file", "uncached file"])
@pytest.mark.parametrize("job", JOBS)
def test_ranges_change_no_bit(gpu, small, uncached, job, source):
    name, statistics, options = JOBS[job]
    x, client = ARRAYS[name], small
    expected = gpu.stats(x, statistics, **options)
    if source == "upload":
        x = small.put(x, "values")
    elif source == "fortran":
        x = np.asfortranarray(x)
    elif source == "array":
        client = small if "alone" in job else uncached  # Slices need no dataset.
    else:
        client = small if source == "file" else uncached
        x = client.dataset(f"{name}.npy")
    assert_same(client.stats(x, statistics, **options), expected)
    if source == "upload":
        small.drop(x)
    assert uploads(small) == []


def test_ranges_are_exact(small):
    name, statistics, options = JOBS["daily"]
    x = ARRAYS[name]
    result = small.stats(x, statistics, **options)
    for day, row, column in itertools.product((0, 40, 72), (0, 9, 17), (0, 35)):
        exact = reference(x[day::73, row, column])
        assert [result[s][day, row, column] for s in statistics] == [exact[s] for s in statistics]


def test_an_iterator_keeps_short_totals(gpu, small):
    x = ARRAYS["daily"][:, :9]
    options = JOBS["daily"][2]
    assert_same(small.stats(iter([x]), SPREAD, **options), gpu.stats(x, SPREAD, **options))


@pytest.mark.parametrize("job", ["monthly", "row weights", "groups alone"])
def test_an_iterator_is_refused_with_advice(small, job):
    name, statistics, options = JOBS[job]
    with fails_with("RESOURCE_EXHAUSTED", "cannot be read twice.*Give the whole array"):
        small.stats(iter([ARRAYS[name]]), statistics, **options)


def test_a_refused_job_is_not_sent_on(small):
    rows = itertools.repeat(ARRAYS["wide"])
    with fails_with("RESOURCE_EXHAUSTED"):
        small.std(rows, axis=0)


def test_each_value_is_reduced_once(small_server, small):
    before = small_server.metric("input_bytes_total")
    small.std(ARRAYS["wide"], axis=0)
    assert small_server.metric("input_bytes_total") - before == ARRAYS["wide"].nbytes


@pytest.mark.parametrize("axis", [0, 1])
def test_an_array_that_would_be_spread(gpu, uncached, axis):
    x = RANDOM.standard_normal((4, 4, 300_000), np.float32)
    assert_same(uncached.stats(x, SPREAD, axis), gpu.stats(x, SPREAD, axis))


@pytest.mark.parametrize("keepdims", [False, True])
def test_quantiles(gpu, small, keepdims):
    x, q = ARRAYS["monthly"], np.linspace(0, 1, 101)
    expected = gpu.quantile(x, q, 0, keepdims=keepdims)
    assert_same(small.quantile(x, q, 0, keepdims=keepdims), expected)
    assert_same(small.quantile(small.dataset("monthly.npy"), q, 0, keepdims=keepdims), expected)


def test_gaps_histograms_and_quantiles_by_group(gpu, small_server, small):
    x, y = np.ma.masked_equal(ARRAYS["boxes"][:1, :, :40], 3), np.arange(20).reshape(5, 4)
    groups = {"groups": [1, 0, 1, 1, 0], "num_groups": 2}
    for ask in (
        lambda client: client.corr(x, y, (1, 3), skipna=True),
        lambda client: client.histogram(x, 90, (0, 9), (1, 3), keepdims=True, skipna=True)[0],
        lambda client: client.quantile(x, np.linspace(0, 1, 33), (1, 3), skipna=True, **groups),
    ):
        before = small_server.metric("request_duration_seconds_count")
        assert_same(ask(small), ask(gpu))
        assert small_server.metric("request_duration_seconds_count") > before + 2
    assert uploads(small) == []


def test_resident_operands_are_sliced(gpu, small):
    x, weights = ARRAYS["wide"], small.put(WEIGHTS[::-1], "weights")
    keys = small.put([1, 0, 1], "keys")
    result = small.mean(x, 0, weights=weights[::-1], groups=keys, num_groups=2)
    small.drop(weights), small.drop(keys)
    assert_same(result, gpu.mean(x, 0, weights=WEIGHTS, groups=[1, 0, 1], num_groups=2))


def test_states_have_the_same_bytes(gpu, small):
    x, place = ARRAYS["wide"][:, :30_000], {"offset": [5, 7], "shape": [9, 500_000]}
    weighted = {"weights": WEIGHTS[:, :30_000]}
    for statistics, options in ((["std", "argmin"], place), ("mean", weighted)):
        expected = gpu.partial(x, statistics, 0, **options)
        assert small.partial(x, statistics, 0, **options) == expected
    assert uploads(small) == []


def test_map_running_and_dask(gpu, small_server, small):
    x = RANDOM.integers(0, 9, (4, 70_000), np.uint8)
    expected = gpu.stats(x, ["std", "max"], 0)
    with fails_with("RESOURCE_EXHAUSTED"):
        small.stats(iter([x]), ["std", "max"], 0)
    before, middle, after = small.map([x[:, :9], x, x[:, :9]], ["std", "max"], 0)
    assert_same(middle, expected)
    assert_same(before, after)
    assert_same(list(small.running([x[:2], x[2:]], ["std", "max"], 0))[-1], expected)
    lazy = gpureduce.dask.stats(
        da.from_array(x, (2, -1)), ["std", "max"], 0, server=small_server.address
    )
    assert_same(dask.compute(lazy)[0], expected)


def test_map_runs_refused_arrays_in_ranges(gpu, small):
    x = ARRAYS["wide"][:2, :9000]

    def arrays(dataset):
        reused = x.copy()
        yield from (x[:, :9], reused)
        reused += x[0]
        yield from (reused, dataset, x[:, :9])

    dataset = small.put(x[:, :50])
    results = list(small.map(arrays(dataset), "std", 0))
    small.drop(dataset)
    for result, each in zip(results, arrays(x[:, :50]), strict=True):
        assert_same(result, gpu.stats(each, "std", 0))


def test_a_refused_unary_call_runs_in_ranges(gpu):
    x = ARRAYS["wide"][:2, :1000]
    with Server("--max-state-bytes", "1MiB") as server, gpureduce.connect(server.address) as tiny:
        assert_same(tiny.std(x, 0), gpu.std(x, 0))


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("columns", [174_000, 200_000])  # Just under the budget, and over it.
def test_quantiles_of_more_values_than_fit(gpu, small, columns, axis):
    x = ARRAYS["wide"][:, :columns]
    assert_same(small.quantile(x, 0.5, axis), gpu.quantile(x, 0.5, axis))
    assert uploads(small) == []


def test_what_must_fit_whole_says_what_to_do(small, uncached):
    line = small.dataset("line.npy")
    with fails_with("RESOURCE_EXHAUSTED", "fewer segments"):
        small.sum(line, offsets=np.arange(300_001))
    with fails_with("RESOURCE_EXHAUSTED", "weights needs.*upload them as a dataset"):
        small.sum(small.dataset("wide.npy"), weights=ARRAYS["wide"])
    with fails_with("RESOURCE_EXHAUSTED", "groups needs.*upload them as a dataset"):
        small.sum(small.dataset("wide.npy"), groups=np.zeros(1_200_000, int), num_groups=1)
    with fails_with("RESOURCE_EXHAUSTED", "whole slice: take a smaller one"):
        uncached.quantile(uncached.dataset("wide.npy"), 0.5)
    with fails_with("RESOURCE_EXHAUSTED", "answer needs.*Give the whole array.*fewer outputs"):
        small.std(iter([ARRAYS["wide"].reshape(-1, 2)]), 1)


def test_errors_give_positions_in_the_whole_array(small):
    x, weights = ARRAYS["wide"], WEIGHTS.copy()
    weights[1, 399_000] = np.inf
    with fails_with("INVALID_ARGUMENT", re.escape("weights[799000] is infinite")):
        small.mean(x, 0, weights=weights)
    weights[0, 5] = np.inf
    with fails_with("INVALID_ARGUMENT", re.escape("weights[799000] is infinite")):
        small.mean(x, 0, weights=weights, where=[False, True, True])
    with fails_with("INVALID_ARGUMENT", re.escape("groups[2] is 7")):
        small.mean(x, 0, groups=[0, 1, 7], num_groups=2)


def test_no_values_still_have_outputs(small):
    assert_same(small.count(np.ones((0, 900_000)), axis=0), np.zeros(900_000, np.int64))


def test_pages_in_one_reply_are_joined():
    def piece(statistic, value):
        array = pb.Array(dtype=pb.DTYPE_FLOAT64, shape=[2], data=np.float64(value).tobytes())
        return pb.Result(statistic=statistic, array=array)

    order = [pb.STATISTIC_SUM, pb.STATISTIC_MEAN] * 2
    reply = pb.JobReply(results=map(piece, order, [1, 2, 3, 4]), status=pb.JobStatus())
    message = pb.ReduceStreamResponse(replies=[reply] * 10).SerializeToString()
    reader, results = Reader(), []
    for _ in range(2):
        reader.read_results(message, results)
    assert [(list(r["sum"]), list(r["mean"])) for r in results] == [([1, 3], [2, 4])] * 20
