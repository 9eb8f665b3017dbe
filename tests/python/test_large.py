"""Arrays and answers that take many messages."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from exact import assert_same
from servers import Server

import gpureduce

NAMES = ["sum", "std", "min", "argmax"]


@pytest.fixture(scope="module")
def cube():
    """32 MiB, with many ties for the maximum."""
    return np.random.default_rng(0).standard_normal((64, 128, 512)).clip(None, 3)


@pytest.fixture(scope="module")
def one_stream(server):
    with gpureduce.connect(server.address, connections=1) as client:
        yield client


@pytest.mark.parametrize(
    ("view", "options"),
    [
        (lambda x: x, {}),
        (lambda x: x, {"axis": (0, 2), "keepdims": True, "ddof": 1, "result_dtype": "float32"}),
        (lambda x: x, {"axis": (1, 2)}),
        (lambda x: x, {"segment_size": 100_003}),
        (lambda x: x, {"axis": (0, 2), "by_axis": 2, "offsets": [3, 3, 500]}),
        (lambda x: x.reshape(2, -1), {"axis": 1}),
        (lambda x: x.reshape(2, -1), {}),
        (lambda x: x.T.astype(">f8"), {"axis": (0, 1)}),
    ],
)
def test_spreading_changes_no_bit(server, gpu, one_stream, cube, view, options):
    x, before = view(cube), server.metric("request_duration_seconds_count", method="ReduceStream")
    result = gpu.stats(x, NAMES, **options)
    assert server.metric("request_duration_seconds_count", method="ReduceStream") > before + 1
    assert_same(result, one_stream.stats(x, NAMES, **options))


@pytest.mark.parametrize(
    "place", [{}, {"offset": 9}, {"offset": [1, 2, 3], "shape": [99, 200, 600]}]
)
def test_a_spread_state_has_the_same_bytes(gpu, one_stream, cube, place):
    assert gpu.partial(cube, NAMES, **place) == one_stream.partial(cube, NAMES, **place)


@pytest.mark.every_way
def test_a_fortran_array_keeps_its_values_and_indices(gpu, cube):
    assert_same(gpu.stats(cube.T, ["sum", "std"]), gpu.stats(cube, ["sum", "std"]))
    assert gpu.argmax(cube.T) == cube.T.argmax()


def test_every_replica_gets_a_share(server, gpu, cube):
    with Server() as other, gpureduce.connect([server.address, other.address]) as both:
        assert_same(both.sum(cube), gpu.sum(cube))
        assert other.metric("input_bytes_total") == cube.nbytes / 2


@pytest.mark.every_way
def test_offsets_results_and_states_may_exceed_a_message(gpu):
    x = np.arange(600_000)
    offsets = np.arange(len(x) + 1)
    result = gpu.stats(x, "sum", offsets=offsets)
    assert_same(result["sum"], x)
    assert result["sum"].flags.writeable
    state = gpu.partial(x[None], ["sum", "max"], axis=0)
    assert len(bytes(state)) > 4 << 20
    assert_same(gpu.finish(gpu.merge([state, state]))["sum"], 2 * x)
    assert_same(gpu.count(np.ones((0, 600_000)), axis=0), 0 * x)


def test_a_4_gib_memory_map_streams_in_little_heap(gpu, tmp_path):
    x = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(1 << 20, 1 << 10))
    x[0, 0], x[-1, -2] = 0.25, 1e10
    tracemalloc.start()
    try:
        result = gpu.stats(x, "sum")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result == {"count": 1 << 30, "sum": 1e10 + 0.25}
    assert peak < 64 << 20


@pytest.mark.every_way
def test_threads_share_a_client(gpu):
    def work(index):
        x = np.full(index * 10_000 + 1, index)
        return gpu.sum(x), gpu.sum(iter([x, x])), *(r["sum"] for r in gpu.map([x, x], "sum"))

    with ThreadPoolExecutor(8) as threads:
        for index, sums in enumerate(threads.map(work, range(32))):
            total = index * (index * 10_000 + 1)
            assert sums == (total, 2 * total, total, total)
