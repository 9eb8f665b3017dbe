"""Times gpureduce.local() on PyTorch's CUDA tensors by the clock, beside PyTorch itself.

The jobs are those of jobs.py. Each result must have the bits of the exact pass.
"""

import math
import statistics
import time
from collections.abc import Callable
from functools import partial

import jobs
from device_engine import Job, Tensor, peer_seconds, row, torch
from rows import Row, report

import gpureduce


def ask(gpu: gpureduce.Client, job: Job) -> dict[str, Tensor]:
    """As a user would."""
    options, first = dict(job.options), job.statistics[0]
    if first == "quantile":
        return {first: gpu.quantile(job.values, options.pop("quantiles"), **options)}
    if len(job.statistics) == 1:
        return {first: getattr(gpu, first)(job.values, **options)}
    return gpu.stats(job.values, job.statistics, **options)


def measure(gpu: gpureduce.Client, case: jobs.Case) -> Row:
    results = ask(gpu, case.job)
    for name, expected in case.job.measure()[2].items():
        if not torch.equal(results[name].reshape(-1).view(torch.uint8), expected):
            raise AssertionError(f"{name} of {case.name} differs from that of the exact pass")
    ours = peer_seconds(partial(ask, gpu, case.job))
    size = case.job.bytes_moved()
    return row(f"local_{case.name}", size / ours, size / min(map(peer_seconds, case.peers)))


def microseconds(work: Callable[[], object]) -> float:
    """The median of many calls, each with its wait for the device."""
    seconds = []
    for _ in range(3000):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e6


def small_call(gpu: gpureduce.Client) -> Row:
    x = torch.randn(1 << 20, device="cuda")
    ours, peer = microseconds(partial(gpu.sum, x)), microseconds(x.sum)
    if gpu.sum(x).item() != math.fsum(x.tolist()):
        raise AssertionError("the sum is not exact")
    return row("local_call", peer, ours) | {"ours": ours, "peer": peer, "unit": "us"}


def main() -> None:
    options = jobs.read_options(__doc__)
    with gpureduce.local() as gpu:
        report(small_call(gpu), options.json)
        jobs.report_all(options, "jobs_local", partial(measure, gpu))


if __name__ == "__main__":
    main()
