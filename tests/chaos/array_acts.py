"""The acts on large arrays: answers that come in ranges of outputs, and shared memory."""

import functools
import math

import numpy as np
from wire import TIMEOUT, job, scattered

WIDE_FILE = "wide.npy"
# Their results take 48 bytes for each output of float64 values.
_PAGED = ["count", "sum", "mean", "min", "max", "argmax"]
_COLUMNS = 5500


def _whole_numbers(seed, shape):
    """So small that NumPy adds them, and squares their differences, without error."""
    return np.random.default_rng(seed).integers(-(2**20), 2**20, shape).astype("float64")


@functools.cache
def wide():
    """Its answer is larger than max_state_bytes, so the server cannot hold that whole."""
    values = _whole_numbers(0, (2, 190_000))
    answer = {name: getattr(values, name)(axis=0) for name in _PAGED[1:]}
    return values, answer | {"count": np.full(values.shape[1], 2)}


@functools.cache
def _long(seed):
    """Past 1 MiB, from which size the package sends values in a buffer."""
    values = scattered(seed, 280_000)
    return values, math.fsum(values.tolist())


def _check(results, answer):
    for name, column in answer.items():
        assert np.array_equal(results[name], column), name


def check_that_ranges_are_needed(client):
    """Otherwise these acts would pass as ordinary jobs."""
    limit = client.info(b"", TIMEOUT).limits.max_state_bytes
    assert sum(column[5000:].nbytes for column in wide()[1].values()) > limit
    (refused,) = client.run(job(0, np.ones((2, _COLUMNS)), ["sum", "var"], axis=[0]))
    assert 0 < refused.status.outputs_that_fit < _COLUMNS


def paged_dataset(user, gpu):
    """The server runs the ranges."""
    index = user.random.choice([np.s_[user.random.randrange(5000) :], np.s_[::-1]])
    results = gpu.stats(gpu.dataset(WIDE_FILE)[:, index], _PAGED, axis=0)
    _check(results, {name: column[index] for name, column in wide()[1].items()})
    yield


def paged_array(user, gpu):
    """The records of these columns outgrow max_state_bytes, so the package runs the ranges."""
    values = _whole_numbers(user.random.getrandbits(32), (2, user.random.randint(_COLUMNS, 6500)))
    results = gpu.stats(values, ["sum", "var"], axis=0)
    _check(results, {"sum": values.sum(axis=0), "var": values.var(axis=0)})
    yield


def shared_memory(user, gpu):
    """Both the values and the answer are large. The largest goes round its buffer twice."""
    values, total = _long(user.seed)
    if user.random.random() < 0.02:
        assert gpu.sum(iter([values] * 64)) == 64 * total
    else:
        rows = np.roll(values, user.random.randrange(len(values))).reshape(-1, 8)
        results = gpu.stats(rows, ["min", "argmax"], axis=1)
        _check(results, {"min": rows.min(axis=1), "argmax": rows.argmax(axis=1)})
        assert gpu.sum(rows) == total
    # A call that gets no buffer goes through the socket, and only this tells the two apart.
    if any(gpu._pool.buffers._spare.values()):
        yield
