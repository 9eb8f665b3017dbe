"""Everyday jobs whose outputs cannot all be open at once, from each kind of input.

They are scaled down, with the server's budget, unless GPUREDUCE_TEST_FULL_SIZE is set. The server
then has its default flags, the test needs 8 GiB, and -s shows the times.
"""

import os
import time
from fractions import Fraction

import numpy as np
import pytest
from servers import Server

import gpureduce

SCALE = 1 if os.environ.get("GPUREDUCE_TEST_FULL_SIZE") else 128
# A float32 from 256 to 512 is a whole number of these, so NumPy's integers give exact totals.
UNIT = 2.0**-15


def temperatures(*shape):
    shape = (*shape[:-1], -(-shape[-1] // SCALE))
    return 270 + 20 * np.random.default_rng(0).random(shape, "float32")


def units(values):
    return (values * np.float32(1 / UNIT)).astype("int64")


def assert_rounds_root(actual, numerators, count):
    """Asserts that `actual` is sqrt(numerators) / count, rounded once."""
    close = (np.sqrt(numerators.astype(np.longdouble)) / count).astype("float64")
    # That was rounded twice, so it may be wrong where the true value lies close to a tie.
    for at in zip(*np.nonzero(actual != close), strict=True):
        below, above = (Fraction(np.nextafter(actual[at], end)) for end in (0, np.inf))
        low, high = ((Fraction(actual[at]) + neighbour) / 2 for neighbour in (below, above))
        assert low**2 < Fraction(int(numerators[at]), count**2) < high**2


def climatology(shape, groups):
    values = temperatures(*shape)
    options = {"groups": np.arange(len(values)) % groups, "num_groups": groups}

    def check(results):
        for group in range(groups):
            x = units(values[group::groups])
            total = x.sum(axis=0)
            assert np.array_equal(results["mean"][group], total / len(x) * UNIT)
            spread = len(x) * (x * x).sum(axis=0) - total * total
            assert_rounds_root(results["std"][group] / UNIT, spread, len(x))

    return values, ["mean", "std"], options, check


def ensemble():
    values = temperatures(3, 40_000_000)
    weights = np.array([120, 341, 77])

    def check(results):
        assert np.array_equal(results["mean"], weights @ units(values) / weights.sum() * UNIT)

    return values, ["mean"], {"weights": weights.astype("float64")}, check


JOBS = {
    "daily": lambda: climatology((3650, 181, 360), 365),
    "monthly": lambda: climatology((24, 721, 1440), 12),
    "weighted": ensemble,
}


@pytest.mark.parametrize("backend", ["auto", "cpu"] if SCALE == 1 else ["auto"])
@pytest.mark.parametrize("name", JOBS)
def test_each_input_gives_the_exact_answer(data, name, backend):
    values, statistics, options, check = JOBS[name]()
    np.save(data / "values.npy", values)
    flags = [] if SCALE == 1 else ["--max-state-bytes", f"{2048 // SCALE}MiB"]
    with (
        Server("--backend", backend, "--data-dir", data, *flags) as server,
        gpureduce.connect(server.address) as client,
    ):
        inputs = {
            "array": values,
            "upload": client.put(values),
            "file": client.dataset("values.npy"),
        }
        # An iterator cannot be read again, so all its outputs stay open, as short totals.
        if name == "monthly":
            inputs["iterator"] = (step[np.newaxis] for step in values)
        first = None
        for kind, x in inputs.items():
            start = time.perf_counter()
            results = client.stats(x, statistics, axis=0, **options)
            print(
                f"{name}, {client.info()['backend']}, {kind}: {time.perf_counter() - start:.2f} s"
            )
            if first is None:
                check(first := results)
            assert all(np.array_equal(results[s], first[s]) for s in statistics), kind
    (data / "values.npy").unlink()
