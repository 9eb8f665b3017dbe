"""Uploads, files and their handles, on one replica and on several."""

import contextlib
import pickle
import time

import faults
import numpy as np
import pytest
from exact import assert_same
from faults import Proxy, fails_with, unused_address
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from servers import Server
from strategies import NO_SUM, arrays, axes, seeded

import gpureduce

LARGE = np.arange(5_000_001, dtype=np.int64)  # Enough for four connections


@seeded
@given(arrays(), st.data())
def test_slices_of_slices_give_the_bits_of_numpys(gpu, x, data):
    dataset = gpu.put(x)
    for _ in range(data.draw(st.integers(0, 3))):
        key = data.draw(hnp.basic_indices(x.shape))
        x, dataset = np.asarray(x[key]), dataset[key]
    assert (dataset.shape, dataset.dtype.name, dataset.nbytes) == (x.shape, x.dtype.name, x.nbytes)
    options = {"axis": data.draw(axes(x)), "keepdims": data.draw(st.booleans())}
    assert_same(gpu.stats(dataset, NO_SUM, **options), gpu.stats(x, NO_SUM, **options))
    gpu.drop(dataset)


def test_bounds_and_steps_may_be_far_past_the_end(gpu):
    x = np.arange(10)
    dataset = gpu.put(x)
    for key in np.s_[-99:99:3, 99:-99:-4, 3 :: 2**70, 2**70 :, -99::-1, 1::-1]:
        assert_same(gpu.stats(dataset[key], NO_SUM), gpu.stats(x[key], NO_SUM))


@pytest.mark.parametrize(
    "key", [2, -3, (0, 0, 0), (..., ...), None, True, [0, 1], np.array([0]), 0.0, "a", np.s_[::0]]
)
def test_other_indices_are_refused(gpu, key):
    with pytest.raises(IndexError) as caught:
        gpu.put(np.ones((2, 2)))[key]
    assert isinstance(caught.value, gpureduce.InvalidArgumentError)


def test_bad_arguments_are_refused(gpu):
    dataset = gpu.put([1.0])
    for call, message in [
        (lambda: gpu.put([1], name=""), "printable"),
        (lambda: gpu.dataset(7), "printable"),
        (lambda: gpu.dataset("a\nb"), "printable"),
        (lambda: gpu.dataset("\udce9.npy"), "printable"),
        (lambda: gpu.put([1], ttl=0), "ttl is 0"),
        (lambda: gpu.put([1], beside="cube"), "beside must be"),
        (lambda: gpu.put(np.ma.masked_less([1.0, -1.0], 0)), "skipna=True"),
        (lambda: gpu.put(dataset), "stay on the server"),
        (lambda: gpu.sum(iter([dataset])), "stay on the server"),
    ]:
        with fails_with("INVALID_ARGUMENT", message):
            call()


@pytest.mark.every_way
def test_an_upload_is_found_listed_replaced_and_dropped_by_name(gpu):
    first = gpu.put(np.ones((2, 3), np.float32), name="températures")
    assert gpu.dataset("températures") == first
    assert gpu.datasets().count(first) == 1
    gpu.put(iter([[1, 2], [3]]), name="températures")
    assert gpu.sum(gpu.dataset("températures")) == 6
    gpu.drop("températures")
    for use, argument in [(gpu.sum, first), (gpu.dataset, first.name), (gpu.drop, first.name)]:
        with fails_with("NOT_FOUND", "temp"):
            use(argument)


def test_a_name_may_have_any_kind_of_space(gpu):
    name = "東京\u3000気温 9\u202fAM"
    gpu.put([1, 2], name=name)
    assert gpu.sum(gpu.dataset(name)) == 3
    gpu.drop(name)


def test_an_upload_expires(gpu):
    dataset, deadline = gpu.put([1], ttl=0.05), time.monotonic() + 60
    with fails_with("NOT_FOUND"):
        while time.monotonic() < deadline:
            gpu.sum(dataset)


@pytest.mark.parametrize("x", [LARGE, LARGE.reshape(3, -1)[:, ::-1].astype(">i8")])
def test_a_large_upload_takes_every_connection_and_keeps_its_order(server, gpu, x):
    before = server.metric("request_duration_seconds_count", method="Put")
    dataset = gpu.put(x)
    assert server.metric("request_duration_seconds_count", method="Put") == before + 4
    assert_same(gpu.sum(dataset, segment_size=1000), gpu.sum(x, segment_size=1000))
    gpu.drop(dataset)


@pytest.mark.parametrize("fault", [faults.unavailable, faults.lose_the_answer])
def test_an_upload_starts_again_if_a_range_fails(server, fault):
    def forward(replies, _):
        return replies

    with Proxy(server, forward, forward, fault) as proxy, gpureduce.connect(proxy.address) as gpu:
        dataset = gpu.put(LARGE)
        assert gpu.sum(dataset) == LARGE.sum()
        gpu.drop(dataset)


def test_an_upload_past_the_budget_leaves_the_old_one():
    with Server("--max-dataset-bytes", "8MiB") as server, gpureduce.connect(server.address) as gpu:
        gpu.put([1, 2], name="x")
        with fails_with("RESOURCE_EXHAUSTED"):
            gpu.put(LARGE, name="x")
        assert gpu.sum(gpu.dataset("x")) == 3


def test_map_and_running_take_slices_among_arrays(server, gpu):
    x = np.arange(6000).reshape(2000, 3)
    dataset = gpu.put(x)
    unary = server.metric("request_duration_seconds_count", method="Reduce")
    sums = [result["sum"] for result in gpu.map([[7], *dataset, [8], dataset], "sum")]
    assert sums == [7, *x.sum(1), 8, x.sum()]
    assert server.metric("request_duration_seconds_count", method="Reduce") == unary
    *_, last = gpu.running([dataset[:5], x[5:9], dataset[9:]], NO_SUM, axis=0)
    assert_same(last, gpu.stats(x, NO_SUM, axis=0))


def test_a_handle_notices_a_restart():
    with Server() as first, gpureduce.connect(first.address) as gpu:
        old = gpu.put([1], name="x")
        first.kill()
        with Server(port=first.ports["grpc"]):
            new = gpu.put([2], name="x")
            for use in (gpu.sum, gpu.drop, lambda x: list(gpu.map([x], "sum"))):
                with fails_with("NOT_FOUND", "restart"):
                    use(old)
            assert gpu.sum(new) == 2


def advertising(*flags):
    address = unused_address()
    return Server("--listen", address, "--advertise-address", address, *flags)


@pytest.fixture(params=["list", "round robin", "round robin, advertised"])
def fleet(request, tmp_path):
    """Three replicas with one data directory, and a client of them all."""
    start = advertising if "advertised" in request.param else Server
    flags = ["--data-dir", tmp_path, "--max-connection-age", "1s"]
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(start(*flags)) for _ in range(3)]
        addresses = [replica.address for replica in replicas]
        target = addresses if request.param == "list" else ["ipv4:" + ",".join(addresses)]
        yield replicas, stack.enter_context(gpureduce.connect(target, timeout=120))


def test_handles_and_names_keep_to_their_replica(fleet):
    replicas, gpu = fleet
    large = gpu.put(LARGE, name="large")
    assert sorted(replica.metric("dataset_bytes") > 0 for replica in replicas) == [0, 0, 1]
    for index in range(12):
        assert gpu.sum(pickle.loads(pickle.dumps(large))[index]) == index
        assert gpu.dataset("large").shape == LARGE.shape
        assert gpu.dot(large[:3], gpu.put([0, 0, index], name="w", beside=large)) == 2 * index
        gpu.put([index], name="replaced")
    assert gpu.sum(np.ones(len(LARGE)), weights=large) == LARGE.sum()
    assert gpu.sum(iter([[5, 5], [1]]), weights=large[:3]) == 7
    assert [dataset.name for dataset in gpu.datasets()] == ["large", "replaced", "w"]
    for name in ("large", "replaced", "w"):
        gpu.drop(name)
    assert [replica.metric("dataset_bytes") for replica in replicas] == [0, 0, 0]


def test_map_follows_datasets_from_replica_to_replica(fleet, tmp_path):
    replicas, gpu = fleet
    np.save(tmp_path / "file.npy", [[30, 31]])
    for index, replica in enumerate(replicas):
        with gpureduce.connect(replica.address) as one:
            one.put([10 * index, 10 * index + 1], name=f"on {index}")
    a, b, c = (gpu.dataset(f"on {index}") for index in range(3))
    values = [[-1], *a, *gpu.dataset("file.npy")[0], *b, *c, a[1]]
    assert [r["sum"] for r in gpu.map(values, "sum")] == [-1, 0, 1, 30, 31, 10, 11, 20, 21, 1]
    with fails_with("INVALID_ARGUMENT", "different replicas.*beside"):
        gpu.dot(a, b)

    replicas[0].kill()
    assert gpu.sum(gpu.dataset("file.npy")) == 61
    assert [x.name for x in gpu.datasets() if x.name != "file.npy"] == ["on 1", "on 2"]


def test_an_advertised_address_that_is_out_of_reach_does_no_harm():
    with (
        Server("--advertise-address", unused_address()) as server,
        gpureduce.connect(server.address) as gpu,
    ):
        dataset = gpu.put(LARGE)
        assert gpu.sum(dataset) == LARGE.sum()
        gpu.drop(dataset)
        with fails_with("NOT_FOUND"):
            gpu.sum(dataset)
