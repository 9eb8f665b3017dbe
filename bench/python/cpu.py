"""The CPU engine against NumPy, each on one core, over 1 GiB of float32.

The array is copies of one random normal sample, whose exact results Python's rational arithmetic
gives quickly. Ours must match them to the bit.
"""

import math
import statistics
import subprocess
import sys
import timeit
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rows import of_rates, parser_for, report

# COPIES is a power of two, so it scales the sample's rounded sum exactly.
SAMPLE, COPIES, ROUNDS = 1 << 20, 256, 5
CASES = {"cpu_sum": ["sum"], "cpu_stats": ["mean", "std", "min", "max"]}


def exact_results(sample: list[float]) -> dict[str, float]:
    return {
        "sum": math.fsum(sample) * COPIES,
        "mean": statistics.mean(sample),
        "std": statistics.pstdev(sample),
        "min": min(sample),
        "max": max(sample),
    }


def measure(case: str, array: NDArray[np.float32], exact: dict[str, float]) -> dict[str, Any]:
    names = CASES[case]
    command = ["cpu_bench", str(SAMPLE), str(COPIES), str(ROUNDS), *names]
    output = subprocess.check_output(command, input=array[:SAMPLE].tobytes())
    device, seconds, *results = output.decode().splitlines()
    for name, result in zip(names, results, strict=True):
        if float(result) != exact[name]:
            sys.exit(f"{case}: {name} is {result}, not {exact[name]!r}")

    def with_numpy() -> list[np.float32]:
        return [getattr(np, name)(array) for name in names]

    ours = array.nbytes / float(seconds) / 1e9
    peer = array.nbytes / min(timeit.repeat(with_numpy, number=1, repeat=ROUNDS)) / 1e9
    return of_rates(case, ours, peer, "GB/s", device)


def main() -> None:
    parser = parser_for(__doc__)
    arguments = parser.parse_args()

    sample = np.random.default_rng(0).standard_normal(SAMPLE, np.float32)
    array, exact = np.tile(sample, COPIES), exact_results(sample.tolist())
    for case in CASES:
        report(measure(case, array, exact), arguments.json)


if __name__ == "__main__":
    main()
