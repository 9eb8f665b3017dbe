"""Runs the engine alone on PyTorch's tensors, with results that stay on the device."""

import ctypes
import json
import math
import os
import shutil
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rows import Row, of_rates

# First, since it needs a newer C++ library than the one that PyTorch would bring in.
_LIBRARY = ctypes.CDLL(
    shutil.which("gpureduce-bench-engine.so", os.R_OK) or "gpureduce-bench-engine.so"
)
_LIBRARY.gpureduce_bench_run.restype = ctypes.c_double

import torch as torch  # noqa: E402

Tensor = Any


def _describe(tensor: Tensor) -> Row:
    dtype = str(tensor.dtype).removeprefix("torch.")
    return {
        "data": tensor.data_ptr(),
        "dtype": dtype,
        "shape": tensor.shape,
        "strides": tensor.stride(),
    }


@dataclass
class Job:
    values: Tensor
    statistics: list[str]
    # As in the Python client. Keys, weights and offsets are tensors.
    options: Row = field(default_factory=dict)

    def outputs(self) -> int:
        shape, options = self.values.shape, self.options
        axes = options.get("axis", range(len(shape)))
        runs = options.get("num_groups", len(options.get("offsets", [0, 1])) - 1)
        if "segment_size" in options:
            runs = -(-shape[options["by_axis"]] // options["segment_size"])
        return int(runs * math.prod(n for axis, n in enumerate(shape) if axis not in axes))

    def _result_size(self, statistic: str) -> int:
        return int(self.values.element_size() if statistic in ("min", "max") else 8)

    def bytes_moved(self) -> int:
        tensors = [self.values, *filter(torch.is_tensor, self.options.values())]
        read: int = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
        return read + self.outputs() * sum(map(self._result_size, self.statistics))

    def _run(self, runs: int, *, first_pass: bool) -> tuple[list[float], dict[str, Tensor]]:
        # The two passes start from different bytes, so that a result that is left out shows.
        results = {
            name: torch.full(
                [self.outputs() * self._result_size(name)],
                first_pass,
                dtype=torch.uint8,
                device="cuda",
            )
            for name in self.statistics
        }
        question = {**self.options, "values": self.values, "results": results}
        text = json.dumps(question, default=_describe).encode()
        torch.cuda.synchronize()
        return [_LIBRARY.gpureduce_bench_run(text, first_pass) for _ in range(runs)], results

    def measure(self) -> tuple[float, float, dict[str, Tensor]]:
        """The median seconds, those of the exact pass alone, and each statistic's bytes.

        The two must give the same bits.
        """
        seconds, results = self._run(4, first_pass=True)
        (exact_seconds,), expected = self._run(1, first_pass=False)
        for name in self.statistics:
            if not torch.equal(results[name], expected[name]):
                raise AssertionError(f"{name} differs from that of the exact pass: {self}")
        return statistics.median(seconds[1:]), exact_seconds, results

    def __str__(self) -> str:
        def show(item: Any) -> str:
            if not torch.is_tensor(item):
                return str(item)
            sliced = "" if item.is_contiguous() else f" by {list(item.stride())}"
            return f"{_describe(item)['dtype']}{list(item.shape)}{sliced}"

        options = "".join(f" {name}={show(value)}" for name, value in self.options.items())
        return f"{','.join(self.statistics)} of {show(self.values)}{options}"


def peer_seconds(work: Callable[[], object]) -> float:
    """The median of a few runs, after one to warm up."""
    seconds = []
    for _ in range(4):
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def row(case: str, ours: float, peer: float, **more: Any) -> Row:
    """Of two rates in bytes a second."""
    return of_rates(case, ours / 1e9, peer / 1e9, "GB/s", torch.cuda.get_device_name()) | more
