"""How gpureduce.local() gets on with the other CUDA work of its process."""

import ctypes
import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from tensors import Foreign, library_named, need_gpu

import gpureduce

COUNT = 1 << 22
# About half a second of a GPU's clock.
LONG_CYCLES = 10**9
THREAD_LOCAL_CAPTURE = 1


@pytest.fixture(scope="module")
def local():
    need_gpu()
    with gpureduce.local() as client:
        assert client.sum(torch.ones(COUNT, device="cuda")) == COUNT
        yield client


def fill_later(x, value, cycles=LONG_CYCLES // 10):
    """Queues the work on the current stream, behind a kernel that takes long."""
    torch.cuda._sleep(cycles)
    return x.fill_(value)


def test_work_that_is_queued_on_pytorchs_current_stream_comes_first(local):
    x, keys = torch.zeros(COUNT, device="cuda"), torch.zeros(COUNT, dtype=torch.int32).cuda()
    streams = [torch.cuda.Stream(), torch.cuda.default_stream(), torch.cuda.Stream()]
    for value, stream in enumerate(streams, 1):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            assert (2 * local.sum(fill_later(x, value))).item() == 2 * value * COUNT
            sums = local.sum(x, groups=fill_later(keys, value), num_groups=4)
            assert sums.nonzero().tolist() == [[value]]
            assert local.median(fill_later(x, -value)).item() == -value
            assert local.max(Foreign(fill_later(x, 7))) == 7
            assert local.max(local.put(fill_later(x, 8))) == 8
            assert local.max(iter([fill_later(x, 9)])) == 9


def test_work_that_is_queued_on_cupys_current_stream_comes_first(local):
    cupy = library_named("cupy").xp
    x, weights = cupy.zeros(COUNT, "f4"), torch.zeros(COUNT, device="cuda")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(LONG_CYCLES // 10)
        x.fill(3)
        assert local.sum(x).item() == 3 * COUNT
        # An operand's own library may have yet another stream.
        with torch.cuda.stream(torch.cuda.Stream()):
            assert local.sum(x, weights=fill_later(weights, 2)).item() == 6 * COUNT


def test_work_that_jax_has_queued_comes_first(local):
    library = library_named("jax")
    ones = library.xp.ones((4096, 4096))
    slow = library.jax.jit(lambda x: library.jax.lax.fori_loop(0, 50, lambda _, y: y @ x / 4096, x))
    assert local.sum(slow(ones)) == 4096**2
    with library.jax.enable_x64():
        total = local.sum(ones)
        assert isinstance(total, library.jax.Array) and total.dtype == np.float64


def test_a_call_that_waits_holds_up_nothing_else(local):
    x, side, slept = torch.zeros(COUNT, device="cuda"), torch.cuda.Stream(), torch.cuda.Event()
    y = torch.ones(1000, device="cuda")
    assert (y + y).sum().item() == 2000  # The first launch of a kernel may wait for all others.
    torch.cuda.empty_cache()

    def reduce():
        with torch.cuda.stream(side):
            return local.sum(x).item()

    with torch.cuda.stream(side):
        fill_later(x, 1, 3 * LONG_CYCLES)
        slept.record()
    with ThreadPoolExecutor(1) as thread:
        total = thread.submit(reduce)
        time.sleep(0.1)
        assert torch.empty(1 << 30, dtype=torch.uint8, device="cuda").is_cuda
        assert local.sum([1, 2]) == 3
        assert (y + y).sum().item() == 2000
        assert not slept.query() and not total.done()
        assert total.result() == COUNT


def test_no_kernel_stays(local):
    """A resident kernel would keep the stream busy for 20 ms, and so at each of these looks."""
    x, idle = torch.ones(COUNT, device="cuda"), []
    for _ in range(20):
        local.std(x)
        time.sleep(0.002)
        idle.append(torch.cuda.current_stream().query())
    assert any(idle)
    assert local.info()["kernel_mode"] == "launch"


def test_the_working_memory_goes_back_and_is_found_again(local):
    x = torch.ones(COUNT, device="cuda")

    def free_after_work():
        assert local.sum(x).item() == local.sum(iter([np.ones(COUNT)])) == COUNT
        return torch.cuda.mem_get_info()[0]

    while_working = free_after_work()
    time.sleep(3.5)
    resting = torch.cuda.mem_get_info()[0]
    assert resting - while_working > 256 << 20
    torch.empty(resting - (64 << 20), dtype=torch.uint8, device="cuda")  # PyTorch keeps it.
    assert free_after_work() > resting / 2


def test_a_capture_is_refused_and_goes_on(local):
    x, graph = torch.ones(COUNT, device="cuda"), torch.cuda.CUDAGraph()
    local.sum(x)
    with torch.cuda.graph(graph):
        x.add_(1)
        with pytest.raises(gpureduce.Error, match="being captured"):
            local.sum(x)
        time.sleep(2)  # The engine rests meanwhile, which must not spoil the graph.
    graph.replay()
    assert local.sum(x).item() == 2 * COUNT


def captured_beside(work):
    """The total after the replay of a graph that adds 1 to 1."""
    x, graph = torch.ones(1, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.add_(1)
        work()
    graph.replay()
    return x.item()


def test_a_capture_outlasts_the_collection_of_a_client(local):
    """Python may collect garbage at any moment."""
    gc.collect()
    forgotten = [gpureduce.local()]
    assert forgotten[0].sum(forgotten[0].put(np.ones(COUNT))) == COUNT
    assert captured_beside(lambda: (forgotten.clear(), gc.collect())) == 2


def test_a_capture_outlasts_calls_of_another_thread(local):
    side, totals = torch.cuda.Stream(), []
    with torch.cuda.stream(side):
        # PyTorch's own cudaMalloc would spoil the capture. This leaves it room for a result.
        ones = torch.ones(1000, device="cuda")

    def reduce():
        totals.extend([local.sum(iter([np.ones(COUNT)])), local.sum(local.put(np.ones(COUNT)))])
        with torch.cuda.stream(side):
            totals.append(local.sum(ones))

    with ThreadPoolExecutor(1) as thread:
        assert captured_beside(lambda: thread.submit(reduce).result()) == 2
    assert totals == [COUNT, COUNT, 1000]


def test_a_call_leaves_the_threads_capture_mode(local):
    exchange = ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode
    mode = ctypes.c_int(THREAD_LOCAL_CAPTURE)
    exchange(ctypes.byref(mode))
    assert local.sum(torch.ones(COUNT, device="cuda")) == local.sum(iter([np.ones(COUNT)]))
    exchange(ctypes.byref(mode))
    assert mode.value == THREAD_LOCAL_CAPTURE


def test_a_named_backend_is_obeyed(local):
    x = np.random.default_rng(0).standard_normal((3000, 1000))
    with gpureduce.local(backend="cuda") as gpu, gpureduce.local(backend="cpu") as cpu:
        assert (gpu.info()["backend"], cpu.info()["backend"]) == ("cuda", "cpu")
        assert gpu.std(x, 0).tobytes() == cpu.std(x, 0).tobytes()
        assert torch.equal(gpu.std(torch.from_numpy(x), 0), cpu.std(torch.from_numpy(x), 0))
        with pytest.raises(gpureduce.InvalidArgumentError, match="is on a GPU"):
            cpu.sum(torch.ones(1, device="cuda"))
    with pytest.raises(gpureduce.InvalidArgumentError, match="last GPU"):
        gpureduce.local(device=torch.cuda.device_count())
