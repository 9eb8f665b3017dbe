"""Times the jobs of jobs.py on datasets, from Python over the Unix socket, until the results are
NumPy's. PyTorch's are brought to the host too. Each result must have the bits of the engine's own.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jobs
import numpy as np
from device_engine import Tensor, row, torch
from local_server import server_with_socket
from rows import Row

import gpureduce

# A job is timed this often, or until it has taken this long.
MOST_RUNS = 9
ENOUGH_SECONDS = 0.3
# A resident kernel retires in less, and until then another process has to share the card with it.
PAUSE_SECONDS = 0.05


class Uploads:
    """The datasets of tensors. A tensor is uploaded again only if it has changed."""

    def __init__(self, gpu: gpureduce.Client) -> None:
        self._gpu = gpu
        # It holds each tensor, so that no other takes its id.
        self._known: dict[tuple[int, int], tuple[Tensor, gpureduce.Dataset]] = {}
        self._pinned = torch.empty(0, dtype=torch.uint8)

    def of(self, tensor: Tensor) -> gpureduce.Dataset:
        if not tensor.is_contiguous():  # A box of another
            corner = np.unravel_index(tensor.storage_offset(), tensor._base.shape)
            box = (slice(at, at + length) for at, length in zip(corner, tensor.shape, strict=True))
            return self.of(tensor._base)[tuple(box)]
        key = (id(tensor), tensor._version)
        if key not in self._known:
            if len(self._pinned) < tensor.nbytes:
                self._pinned = torch.empty(
                    tensor.nbytes, dtype=torch.uint8, pin_memory=tensor.is_cuda
                )
            here = self._pinned[: tensor.nbytes].view(tensor.dtype).view(tensor.shape)
            self._known[key] = (tensor, self._gpu.put(here.copy_(tensor)))
        return self._known[key][1]

    def drop(self) -> None:
        while self._known:
            self._gpu.drop(self._known.popitem()[1][1])


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The median seconds after a run to warm up, and the last result."""
    torch.cuda.synchronize()
    time.sleep(PAUSE_SECONDS)
    seconds: list[float] = []
    result = work()
    while len(seconds) < MOST_RUNS and sum(seconds) < ENOUGH_SECONDS:
        del result
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def ask(gpu: gpureduce.Client, x: gpureduce.Dataset, names: list[str], options: Row) -> Row:
    """As a user would, who needs `stats` only for several statistics."""
    if len(names) > 1:
        return gpu.stats(x, names, **options)
    if names == ["quantile"]:
        return {"quantile": gpu.quantile(x, options["quantiles"], options["axis"])}
    return {names[0]: getattr(gpu, names[0])(x, **options)}


def on_host(peer: jobs.Peer, names: list[str]) -> list[Tensor]:
    """A peer computes every statistic but returns only the last, which stands in for each."""
    result = peer()
    return [result.cpu() for _ in names]


def measure(gpu: gpureduce.Client, uploads: Uploads, case: jobs.Case) -> Row:
    job, names = case.job, case.job.statistics
    options = {key: uploads.of(y) if torch.is_tensor(y) else y for key, y in job.options.items()}
    seconds, results = timed(partial(ask, gpu, uploads.of(job.values), names, options))
    peer = min(timed(partial(on_host, each, names))[0] for each in case.peers)
    for name, expected in job.measure()[2].items():
        found = torch.from_numpy(np.atleast_1d(results[name]).view(np.uint8))
        if not torch.equal(found.flatten().to(expected.device), expected):
            raise AssertionError(f"{name} of {case.name} differs from the engine's own")
    size = job.bytes_moved()
    times = {"milliseconds": seconds * 1e3, "peer_milliseconds": peer * 1e3}
    return row(f"jobs_client/{case.name}", size / seconds, size / peer, **times)


def main() -> None:
    options = jobs.read_options(__doc__)
    with server_with_socket() as (_, address), gpureduce.connect(address) as gpu:
        uploads = Uploads(gpu)
        jobs.report_all(options, "jobs_client", partial(measure, gpu, uploads), uploads.drop)


if __name__ == "__main__":
    main()
