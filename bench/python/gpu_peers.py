"""Times the peers in PyTorch and CuPy, on the work of the kernel cases of the same name."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator

from rows import Row

GIB = 1 << 30


def _rate(work: Callable[[], object], wait: Callable[[], object], size: int) -> float:
    """The median GB/s of a few runs, after one to warm up."""
    seconds = []
    for _ in range(6):
        wait()
        start = time.perf_counter()
        work()
        wait()
        seconds.append(time.perf_counter() - start)
    return size / statistics.median(seconds[1:]) / 1e9


def _stats() -> float:
    import torch

    x = torch.randn(GIB, device="cuda")
    return _rate(lambda: (torch.std_mean(x), torch.aminmax(x)), torch.cuda.synchronize, 4 * GIB)


def _groups(count: int) -> float:
    import torch

    x = torch.randn(GIB // 4, device="cuda")
    keys = torch.randint(count, x.shape, device="cuda", dtype=torch.int32)
    sums = torch.zeros(count, device="cuda")
    return _rate(lambda: sums.zero_().index_add_(0, keys, x), torch.cuda.synchronize, 2 * GIB)


def _median() -> float:
    import cupy

    x = cupy.random.standard_normal(GIB // 4, dtype=cupy.float32)
    return _rate(lambda: cupy.median(x), cupy.cuda.Device().synchronize, GIB)


_PEERS: dict[str, Callable[[], float]] = {
    "stats_f32": _stats,
    "stats_f32_state": _stats,
    "groups_few_12": lambda: _groups(12),
    "groups_few_1000": lambda: _groups(1000),
    "groups_many": lambda: _groups(1_000_000),
    "median": _median,
}


def with_peers(rows: Iterable[Row]) -> Iterator[Row]:
    """Fills in the missing peers, and adds `groups_few`: the worse of its two sizes.

    Rows that need a peer come last, when the program that makes `rows` has left the GPU.
    """
    waiting = []
    for row in rows:
        if row.get("case") in _PEERS:
            waiting.append(row)
        else:
            yield row
    for row in waiting:
        row["peer"] = _PEERS[row["case"]]()
        row["ratio"] = row["ours"] / row["peer"]
        yield row
    few = [row for row in waiting if row["case"].startswith("groups_few")]
    if len(few) == 2:
        yield {**min(few, key=lambda row: row["ratio"]), "case": "groups_few"}
