"""After how many queries does uploading an array beat reducing it where it is?

A query is the mean, std, min and max of float32 values. Starts a server on loopback, and times an
upload, a query of the dataset, and the same query by NumPy and by PyTorch on this host's cores.
The array is copies of one sample, whose exact results ours must match to the bit.
"""

import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from cpu import SAMPLE, exact_results
from local_server import local_server
from numpy.typing import NDArray
from rows import parser_for

import gpureduce

NAMES = ["mean", "std", "min", "max"]
SAMPLE_MIB = SAMPLE * 4 >> 20
UPLOADS = 3
QUERY_SECONDS = 2  # For each contender, though it always has two queries.

Query = Callable[[], list[Any]]


def time_query(who: str, query: Query, exact: dict[str, float], tolerance: float) -> float:
    """The median of its times, or the better of two."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < QUERY_SECONDS:
        start = time.perf_counter()
        results = [float(result) for result in query()]
        times.append(time.perf_counter() - start)
        for name, result in zip(NAMES, results, strict=True):
            if not abs(result - exact[name]) <= tolerance:
                sys.exit(f"{who}: {name} is {result!r}, not {exact[name]!r}")
    return statistics.median_low(times)


def measure_ours(array: NDArray[np.float32], exact: dict[str, float]) -> dict[str, Any]:
    with (
        local_server("--max-dataset-bytes", str(2 * array.nbytes)) as address,
        gpureduce.connect(address, timeout=120) as gpu,
    ):
        uploads = []
        for _ in range(UPLOADS):
            start = time.perf_counter()
            dataset = gpu.put(array, name="array")
            uploads.append(time.perf_counter() - start)

        def query() -> list[Any]:
            results = gpu.stats(dataset, NAMES)
            return [results[name] for name in NAMES]

        return {
            "device": gpu.info()["device"],
            "upload_seconds": statistics.median(uploads),
            "query_seconds": time_query("gpureduce", query, exact, tolerance=0),
        }


def peers(array: NDArray[np.float32]) -> dict[str, Query]:
    tensor = torch.from_numpy(array)
    return {
        "numpy": lambda: [getattr(np, name)(array) for name in NAMES],
        "pytorch": lambda: [*torch.std_mean(tensor, correction=0)[::-1], *torch.aminmax(tensor)],
    }


def break_even(upload: float, query: float, local: float) -> int | None:
    """The least n for which an upload and n queries take less time than n local ones."""
    return math.floor(upload / (local - query)) + 1 if local > query else None


def print_table(row: dict[str, Any]) -> None:
    print(f"{row['bytes'] / 2**30:g} GiB of float32 on {row['device']}")
    print(f"{'':<22}{'ms':>10}{'GB/s':>10}  uploading wins")
    labels = {"upload": "upload", "query": "query of the dataset", "numpy": "NumPy, 1 thread"}
    for key, label in (labels | {"pytorch": f"PyTorch, {row['pytorch_threads']} threads"}).items():
        seconds, verdict = row[f"{key}_seconds"], ""
        if f"{key}_break_even" in row:
            queries = row[f"{key}_break_even"]
            verdict = f"from query {queries}" if queries else "never"
        print(f"{label:<22}{seconds * 1e3:>10.2f}{row['bytes'] / seconds / 1e9:>10.1f}  {verdict}")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--mib", type=int, default=4096, help="the array's size (default 4096)")
    arguments = parser.parse_args()
    if arguments.mib < 1 or arguments.mib % SAMPLE_MIB:
        parser.error(f"--mib must be a positive multiple of {SAMPLE_MIB}")

    sample = np.random.default_rng(0).standard_normal(SAMPLE, np.float32)
    array, exact = np.tile(sample, arguments.mib // SAMPLE_MIB), exact_results(sample.tolist())
    row: dict[str, Any] = {"case": "break_even", "bytes": array.nbytes}
    row |= measure_ours(array, exact)
    row["pytorch_threads"] = torch.get_num_threads()
    for name, query in peers(array).items():
        local = row[f"{name}_seconds"] = time_query(name, query, exact, tolerance=1e-2)
        row[f"{name}_break_even"] = break_even(row["upload_seconds"], row["query_seconds"], local)
    if arguments.json:
        print(json.dumps(row))
    else:
        print_table(row)


if __name__ == "__main__":
    main()
