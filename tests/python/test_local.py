"""gpureduce.local(), on the arrays of each library. A server says what the bits must be."""

import gc
import math
import os
import runpy
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import ml_dtypes
import numpy as np
import pytest
import torch
from tensors import LIBRARIES, Foreign, assert_same, library_named
from wire import eventually

import gpureduce

ROOT = Path(__file__).parents[2]
RANDOM = np.random.default_rng(17)
SHAPE = (12, 40, 70)
VALUES = (RANDOM.standard_normal(SHAPE) * 2.0 ** RANDOM.integers(-30, 30, SHAPE)).astype("f4")


@pytest.fixture(scope="module")
def local():
    with gpureduce.local() as client:
        yield client


@pytest.fixture(params=LIBRARIES)
def library(request):
    return library_named(request.param)


def test_the_versions_agree(local, gpu):
    assert gpureduce.__version__ == local.info()["version"] == gpu.info()["version"]
    assert local.info()["backend"] == gpu.info()["backend"]
    assert local.info()["kernel_mode"] != "persistent"


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "?", "bfloat16", "float8_e4m3fn"]
)
def test_each_type_gives_results_of_the_inputs_kind(local, gpu, library, dtype):
    x = np.abs(VALUES[0] % 100).astype(getattr(ml_dtypes, dtype, dtype))
    if not library.has(x.dtype):
        x = x.astype("f4")
    for axis in (None, 0):
        names = ["sum", "std", "max", "argmin"]
        assert_same(library, local.stats(library.of(x), names, axis), gpu.stats(x, names, axis))


LAYOUTS = {
    "sliced": lambda x: x[1::3, 5:-2, ::2],
    "transposed": lambda x: x.swapaxes(0, 2),
    "shuffled": lambda x: x[:, 3:].swapaxes(0, 1)[::2],
    "column": lambda x: x[:, :, 7],
    "single": lambda x: x[2, 3, 4, ...],
    "empty": lambda x: x[:, :0],
}


@pytest.mark.parametrize("layout", [*LAYOUTS, "reversed", "broadcast"])
def test_any_strides_are_read(local, gpu, library, layout):
    x = library.of(VALUES)
    if layout == "reversed":
        x, plain = library.reversed(x), VALUES[::-1, :, ::-1]
    elif layout == "broadcast":
        x, plain = library.broadcast(x[:, :1], SHAPE), np.broadcast_to(VALUES[:, :1], SHAPE)
    else:
        x, plain = LAYOUTS[layout](x), LAYOUTS[layout](VALUES)
    names = ["mean", "var", "min", "argmax"]
    for axis in (None, *range(plain.ndim)):
        assert_same(library, local.stats(x, names, axis), gpu.stats(plain, names, axis))
        assert_same(library, local.median(x, axis), gpu.median(plain, axis))


KEYS = RANDOM.integers(-1, 5, 24).astype("i4")
OTHER = RANDOM.standard_normal(SHAPE[::-1]).astype("f4")
# Each takes a client, and what makes an array of the library.
CALLS = {
    "groups": lambda c, of: c.stats(
        of(VALUES), ["sum", "std"], 0, groups=of(KEYS)[::2], num_groups=5
    ),
    "weights": lambda c, of: c.mean(of(VALUES), (1, 2), weights=of(OTHER)[:, :, 0].T),
    "where": lambda c, of: c.sum(of(VALUES), 1, where=of(OTHER > 0).swapaxes(0, 2), keepdims=True),
    "minus": lambda c, of: c.stats(
        of(VALUES), ["max", "rms", "count_nonzero"], minus=of(OTHER).swapaxes(0, 2), absolute=True
    ),
    "corr": lambda c, of: c.corr(of(VALUES), of(OTHER).swapaxes(0, 2), 0),
    "host operands": lambda c, of: c.mean(
        of(VALUES), 0, weights=list(range(12)), where=(OTHER > 0).T
    ),
    "masked operand": lambda c, of: c.mean(
        of(VALUES), 0, weights=np.ma.masked_less(KEYS[:12], 1), skipna=True
    ),
    "offsets": lambda c, of: c.sum(of(VALUES), 2, offsets=of(np.int32([0, 3, 3, 60]))),
    "segments": lambda c, of: c.norm(of(VALUES), 1, segment_size=7, result_dtype="float32"),
    "filters": lambda c, of: c.stats(of(KEYS), "mean", missing=-1, valid_range=(0, 3)),
    "dot": lambda c, of: c.dot(of(VALUES)[0, 0], of(OTHER)[:, 0, 0]),
    "quantiles": lambda c, of: c.quantile(of(VALUES), [0.1, 0.9], 1, result_dtype="float32"),
    "histogram": lambda c, of: c.histogram(of(OTHER), 9),
    "histograms": lambda c, of: c.histogram(of(OTHER), 4, (-1, 1), axis=0),
    "map": lambda c, of: list(c.map([of(VALUES[0]), of(KEYS)], "mean")),
    "running": lambda c, of: list(c.running([of(VALUES[0]), of(VALUES[1])], "argmax", 0)),
}


@pytest.mark.parametrize("call", CALLS)
def test_each_kind_of_call_takes_tensors(local, gpu, library, call):
    expected = CALLS[call](gpu, np.asarray)
    for _ in range(2):  # The second may be remembered.
        assert_same(library, CALLS[call](local, library.of), expected)


def test_states_iterators_and_datasets_take_tensors(local, gpu, library):
    x, names, weights = library.of(VALUES), ["mean", "std"], np.abs(OTHER[0, 0])
    parts = [local.partial(part, names, 0) for part in (x[:5], x[5:])]
    assert local.merge(parts) == gpu.partial(VALUES, names, 0)
    expected = gpu.stats(VALUES, names, 0, weights=weights)
    values, beside = local.put(x.swapaxes(1, 2).swapaxes(1, 2)), local.put(weights)
    for plain in (values, VALUES, iter([x[:5], x[5:]])):
        found = local.stats(plain, names, 0, weights=library.of(weights))
        assert_same(library_named("numpy"), found, expected)
    assert_same(library, local.stats(x, names, 0, weights=beside), expected)


def test_a_tensor_goes_to_a_server_too(gpu, library):
    assert gpu.std(library.of(VALUES)[:, ::2]) == gpu.std(VALUES[:, ::2])


def test_any_dlpack_array_is_read(local, gpu, library):
    x, weights = library.of(VALUES)[:, ::3], library.of(VALUES)[:, 0, 0]
    found = local.mean(Foreign(x), 0, weights=Foreign(weights))
    expected = gpu.mean(VALUES[:, ::3], 0, weights=VALUES[:, 0, 0])
    assert_same(library_named("numpy"), found, expected)


def test_bad_input_is_refused_and_the_next_call_is_right(local, library):
    x, keys = library.of(np.int32([1, 2, 4])), library.of(np.int32([0, 1, 1]))
    assert local.sum(x, groups=keys, num_groups=2).tolist() == [1, 6]
    with pytest.raises(gpureduce.InvalidArgumentError, match=r"groups\[2\] is 4"):
        local.sum(x, groups=library.of(np.int32([0, 1, 4])), num_groups=2)
    with pytest.raises(gpureduce.InvalidArgumentError, match="groups has shape"):
        local.sum(x, groups=keys[:2], num_groups=2)
    with pytest.raises(gpureduce.InvalidArgumentError, match="complex"):
        local.sum(library.of(np.complex64([1j])))
    with pytest.raises(gpureduce.Error, match="max_outputs"):
        local.sum(x, groups=keys, num_groups=2**40)
    assert local.sum(x, groups=keys, num_groups=2).tolist() == [1, 6]


def test_a_true_boolean_counts_once_whatever_its_byte(local, library):
    for flags in ([1, 0, 1], [255, 0, 7]):
        x = library.of(np.uint8(flags).view(bool))
        assert library.fetched(local.sum(x)) == 2
        assert local.sum(library.of(np.int8([1, 2, 4])), weights=x, where=x).item() == 5


def test_tensors_get_the_clients_warnings(local, library):
    x = library.of(VALUES[0, :, :40])
    with pytest.warns(UserWarning, match="minus lies along the reduced axes"):
        local.rms(x, 0, minus=x[0])


def test_a_remembered_question_serves_only_its_like(local):
    x = torch.arange(6.0).reshape(2, 3)
    assert local.sum(x, 1).tolist() == [3, 12]
    assert local.sum(x + 1, 1).tolist() == [6, 15]
    assert local.sum(x.reshape(3, 2).T, 1).tolist() == [6, 9]
    assert local.sum(x.reshape(3, 2), 1).tolist() == [1, 5, 9]
    assert local.sum(x.int(), 1).dtype == torch.int64
    assert local.sum(x.view(torch.int32), 1, skipna=True)[0] > 2**30
    with pytest.raises(gpureduce.InvalidArgumentError, match="axis must be"):
        local.sum(x, 1.0)
    with pytest.raises(gpureduce.InvalidArgumentError, match="Sparse"):
        local.sum(x.to_sparse(), 1)
    assert local.sum(torch.complex(x, x).conj().imag, 1).tolist() == [-3, -12]


def test_a_negated_view_is_read(local, gpu):
    x = torch.complex(torch.ones(5), torch.arange(5.0)).conj().imag
    assert local.sum(x) == gpu.sum(x) == -10


@pytest.mark.filterwarnings("ignore:.*prototype stage")
@pytest.mark.parametrize("name", ["torch", "torch-cuda"])
def test_a_tensor_without_values_of_its_own_is_refused(local, name):
    whole = library_named(name).of(VALUES[0, 0]).clone()
    view = whole[8:]
    local.sum(view.clone())  # The question is now remembered.
    for unfit in (torch.masked.masked_tensor(view, view > 0), torch.nested.nested_tensor([view])):
        with pytest.raises(gpureduce.InvalidArgumentError, match="not a plain tensor"):
            local.sum(unfit)
    whole.untyped_storage().resize_(0)
    for reduce in (local.sum, local.median):
        with pytest.raises(gpureduce.InvalidArgumentError, match="freed"):
            reduce(view)


def test_a_parameter_is_read_and_not_kept(local):
    x = torch.nn.Parameter(torch.tensor([3.0, 4.0]))
    norm, kept = local.norm(x), weakref.ref(x)
    assert norm.item() == 5 and not norm.requires_grad
    del x
    gc.collect()
    assert kept() is None


def test_host_arrays_are_not_copied(local):
    huge = np.broadcast_to(np.int8([1, 2]), (2**27, 2))
    tracemalloc.start()
    try:
        assert local.sum(huge) == 3 * 2**27
        assert tracemalloc.get_traced_memory()[1] < 2**19
    finally:
        tracemalloc.stop()


def test_files_are_found_by_their_paths(local, gpu, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    np.save(tmp_path / "cube.npy", VALUES)
    monkeypatch.chdir(tmp_path / "here")
    for name in ("../cube.npy", str(tmp_path / "cube.npy"), tmp_path / "cube.npy"):
        cube = local.dataset(name)
        assert local.std(cube[2:], 0).tobytes() == gpu.std(VALUES[2:], 0).tobytes()
    assert local.dataset(cube.name) == cube
    upload = local.put([1, 2], "../cube.npy")
    assert local.dataset("../cube.npy") == upload
    local.drop(upload)
    with pytest.raises(gpureduce.Error, match=r"NOT_FOUND.*absent\.npy"):
        local.dataset("absent.npy")


def test_threads_share_a_client(local, library):
    arrays = [library.of(np.full(50_000, n, "i4")) for n in range(48)]
    with ThreadPoolExecutor(12) as threads:
        sums = list(threads.map(local.sum, arrays))
    assert list(map(int, sums)) == [50_000 * n for n in range(48)]


def test_python_runs_during_a_call(local):
    """With so long an interval, the main thread runs only when the other releases the GIL."""
    x, inside, done = torch.ones(1).expand(1 << 27), threading.Event(), threading.Event()
    local.std(x)
    thread = threading.Thread(target=lambda: (inside.set(), local.std(x), done.set()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)
    try:
        thread.start()
        inside.wait()
        assert not done.is_set()
    finally:
        thread.join()
        sys.setswitchinterval(interval)


def test_what_needs_a_server_says_so(local):
    with pytest.raises(gpureduce.Error, match="needs a server"):
        local.accumulator("total", "sum")


def test_a_closed_client_refuses_calls_and_ends_its_threads():
    x = torch.ones(3)
    with gpureduce.local() as client:
        assert client.sum(x) == 3
        before = set(os.listdir("/proc/self/task"))
        assert client.sum(client.put(x)) == 3
        started = set(os.listdir("/proc/self/task")) - before
    gc.collect()
    # The thread that sent the upload may be the last to let go of the service.
    eventually(lambda: len(started & set(os.listdir("/proc/self/task"))) < len(started) / 4)
    for values in (x, [1], iter([[1]])):
        with pytest.raises(gpureduce.Error) as error:
            client.sum(values)
        assert error.value.code == grpc.StatusCode.CANCELLED


@pytest.mark.parametrize("options", [{"backend": "gpu"}, {"device": -1}, {"device": "cuda"}])
def test_bad_settings_are_refused(options):
    with pytest.raises(gpureduce.InvalidArgumentError, match=next(iter(options))):
        gpureduce.local(**options)


WITHOUT_A_GPU = """
import os, gpureduce
gpu = gpureduce.local(device=0)
assert gpu.info()["backend"] == "cpu"
many = [1] * 2_000_000
assert gpu.sum(many) == gpu.sum(gpu.put(many))
if (child := os.fork()) == 0:
    assert gpu.sum(many) == gpu.sum(gpu.put(many))
else:
    assert os.waitpid(child, 0)[1] == 0
    try:
        gpureduce.local(backend="cuda")
    except gpureduce.Error as error:
        print(error.code.name)
"""


def test_without_a_gpu_the_cpu_serves_even_after_a_fork():
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", WITHOUT_A_GPU],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "UNAVAILABLE\n", "")


def test_the_gradient_norm_example_has_the_same_bits_for_any_ranks(gpu, tmp_path):
    example = ROOT / "examples/gradient_norm.py"
    processes = [
        subprocess.Popen(
            [sys.executable, example, "--init-method", (tmp_path / str(ranks)).as_uri()],
            env=os.environ
            | {"RANK": str(rank), "WORLD_SIZE": str(ranks), "GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for ranks in (1, 3)
        for rank in range(ranks)
    ]
    try:
        norms = [float(each.communicate(timeout=200)[0].split()[-1]) for each in processes]
    finally:
        for process in processes:
            process.kill()
    gradients = runpy.run_path(str(example))["gradients"]()
    expected = gpu.norm(torch.cat([each.flatten() for each in gradients]))
    assert math.isfinite(expected) and norms == [expected] * 4
