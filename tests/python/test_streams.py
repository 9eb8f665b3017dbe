"""map, running and states."""

import itertools
import pickle
import queue
import threading
import time

import grpc
import numpy as np
import pytest
from exact import assert_same

import gpureduce
from gpureduce import InvalidArgumentError


def test_map_keeps_the_order_of_many_arrays(gpu):
    x = np.random.default_rng(0).integers(-1000, 1000, (30_000, 2, 8))
    results = list(gpu.map(x, ["sum", "argmin"], axis=1))
    assert_same(np.array([result["sum"] for result in results]), x.sum(2))
    assert_same(np.array([result["argmin"] for result in results]), x.argmin(2))
    assert all(result["sum"].flags.writeable for result in results)


def test_map_tells_apart_replies_of_one_length_and_different_types(gpu):
    arrays = [np.ones(2, dtype) for dtype in ("i8", "f8", "u8") for _ in range(3000)]
    for x, result in zip(arrays, gpu.map(arrays, "sum"), strict=True):
        assert_same(result["sum"], x.sum())


@pytest.mark.every_way
def test_map_takes_large_arrays_among_small_ones(gpu):
    sizes = [1 << 18, 3, 0, 1 << 18, 1 << 18, 1 << 17, 5]
    assert [r["sum"] for r in gpu.map((np.ones(size) for size in sizes), "sum")] == sizes


def test_map_yields_while_its_input_is_silent(server):
    inbox = queue.SimpleQueue()
    with gpureduce.connect(server.address, timeout=1) as gpu:
        results = gpu.map(iter(inbox.get, None), "sum")
        inbox.put([1, 2])
        assert next(results)["sum"] == 3
        # Longer than the timeout, and than a stream is kept idle.
        threading.Timer(1.5, inbox.put, [[4, 5]]).start()
        assert next(results)["sum"] == 9
        inbox.put(None)
        assert list(results) == []


def test_map_reads_a_bounded_way_ahead_and_stops_when_abandoned(gpu):
    before, counter = set(threading.enumerate()), itertools.count()
    results = gpu.map((np.zeros(1024) for _ in counter), "sum")
    next(results)
    time.sleep(0.5)
    ours = [thread for thread in set(threading.enumerate()) - before if thread.name == "gpureduce"]
    results.close()
    for thread in ours:
        thread.join(30)
    assert [thread.is_alive() for thread in ours] == [False, False]
    assert next(counter) * 8192 <= 33 << 20


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: "text", InvalidArgumentError),
        (lambda: np.full(3, 2**62), gpureduce.Error),
    ],
)
def test_map_raises_an_error_after_the_results_before_it(gpu, bad, error):
    results = gpu.map((bad() if i == 500 else np.full(3, i) for i in range(1000)), "sum")
    assert [next(results)["sum"] for _ in range(500)] == list(range(0, 1500, 3))
    with pytest.raises(error):
        next(results)


@pytest.mark.every_way
def test_a_failed_job_stops_an_endless_iterator(gpu):
    with pytest.raises(InvalidArgumentError, match="axis"):
        gpu.sum(itertools.repeat(np.ones(1000)), axis=3)


@pytest.mark.every_way
def test_running_gives_the_result_of_each_prefix(gpu):
    x = np.random.default_rng(0).standard_normal((20, 3))
    stops = [1, 1, 8, 20]
    names, options = ["std", "argmax"], {"axis": 0, "ddof": 1, "result_dtype": "float32"}
    results = gpu.running(np.split(x, stops[:-1]), names, **options)
    for stop, result in zip(stops, results, strict=True):
        assert_same(result, gpu.stats(x[:stop], names, **options))


def test_running_needs_axis_0(gpu):
    with pytest.raises(InvalidArgumentError, match="axis must include 0"):
        next(gpu.running([np.ones((2, 2))], "sum", axis=1))


def test_states_survive_pickling_and_storage(gpu):
    a = gpu.partial([1.0, 5.0], ["mean", "argmax"], offset=0)
    b = gpu.partial(iter([[9.0], [1.0]]), ["mean", "argmax"], offset=2, shape=[None])
    merged = gpu.merge([gpureduce.State(bytes(b)), pickle.loads(pickle.dumps(a))])
    assert gpu.finish(merged) == {"count": 4, "mean": 4, "argmax": 2}
    assert_same(gpu.finish(merged, "sum", result_dtype="float32")["sum"], np.float32(16))


def test_a_parts_place_may_be_given_as_arrays_or_integers(gpu):
    state = gpu.partial([[1, 2]], "argmax", offset=np.array([1, 1]), shape=np.array([2, 3]))
    assert gpu.finish(state)["argmax"] == 5
    assert gpu.finish(gpu.partial([1, 2], "argmax", offset=3, shape=5))["argmax"] == 4


def test_wrong_states_are_refused(gpu):
    state = gpu.partial([1.0], "sum")
    for call in [
        lambda: gpu.merge([]),
        lambda: gpu.merge([state, bytes(state)]),
        lambda: gpu.merge([state, gpu.partial([1], "sum")]),
        lambda: gpureduce.State(b""),
        lambda: gpu.finish(gpureduce.State(bytes(state)[:-1])),
        lambda: gpu.finish(state, "std"),
        lambda: gpu.partial([1.0], "std", ddof=1),
        lambda: gpureduce.State(5),
    ]:
        with pytest.raises(InvalidArgumentError):
            call()


def test_a_closed_client_says_so(server):
    with gpureduce.connect(server.address) as gpu:
        assert gpu.info()["limits"]["max_streams"] > 0
    for call in (lambda: gpu.sum([1]), lambda: next(gpu.map([[1]], "sum"))):
        with pytest.raises(gpureduce.Error, match="the client is closed") as caught:
            call()
        assert caught.value.code == grpc.StatusCode.CANCELLED
