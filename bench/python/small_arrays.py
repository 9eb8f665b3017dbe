"""Sums of 256-float arrays a second: `Client.map` against a call each to grpcio and PyTorch.

Starts both servers on loopback, and drives each from this one process. Ours takes its settings
from the GPUREDUCE_* variables. Every answer is checked, ours to the bit.
"""

import itertools
import json
import math
import struct
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from local_server import local_server
from numpy.typing import NDArray
from rows import of_rates, parser_for, report

import gpureduce

ARRAYS, VALUES = 1 << 16, 256
PEER_CONCURRENCY = (1, 8, 64)


class Workload:
    def __init__(self) -> None:
        self.arrays = list(np.random.default_rng(0).standard_normal((ARRAYS, VALUES), np.float32))
        self.exact = np.array([math.fsum(array.tolist()) for array in self.arrays])

    def lasting(self, seconds: float) -> Iterator[NDArray[np.float32]]:
        end = time.perf_counter() + seconds
        for start in itertools.cycle(range(0, ARRAYS, 128)):
            yield from self.arrays[start : start + 128]
            if time.perf_counter() > end:
                return

    def rate(self, who: str, sums: Iterator[float], tolerance: float) -> float:
        """Times `sums`, which must be those of `lasting`, and checks them."""
        start = time.perf_counter()
        answers = np.fromiter(sums, np.float64)
        seconds = time.perf_counter() - start
        if not (abs(answers - np.resize(self.exact, len(answers))) <= tolerance).all():
            sys.exit(f"{who} gave a wrong sum")
        return len(answers) / seconds


def measure_ours(work: Workload, seconds: float) -> tuple[float, str]:
    with local_server() as address, gpureduce.connect(address, timeout=20) as gpu:

        def rate(seconds: float) -> float:
            results = gpu.map(work.lasting(seconds), ["sum"])
            return work.rate("gpureduce", (result["sum"] for result in results), tolerance=0)

        rate(seconds / 8)  # A warm-up.
        return rate(seconds), gpu.info()["device"]


def peer_sums(method: Any, arrays: Iterator[NDArray[Any]], concurrency: int) -> Iterator[float]:
    if concurrency == 1:  # A blocking call is quicker than a future.
        yield from (struct.unpack("<d", method(array.tobytes()))[0] for array in arrays)
        return
    futures = (method.future(array.tobytes()) for array in arrays)
    in_flight = deque(itertools.islice(futures, concurrency))
    while in_flight:
        yield struct.unpack("<d", in_flight.popleft().result())[0]
        in_flight.extend(itertools.islice(futures, 1))


def measure_peer(work: Workload, seconds: float) -> tuple[float, str]:
    """The best rate over sizes of the server's thread pool and numbers of calls in flight."""
    command = [sys.executable, str(Path(__file__).with_name("torch_peer.py"))]
    rates = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        peer = json.loads(process.stdout.readline() or sys.exit("the peer did not start"))
        for threads, port in peer["ports"].items():
            with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
                method = channel.unary_unary("/Peer/Sum")
                method(work.arrays[0].tobytes())
                for concurrency in PEER_CONCURRENCY:
                    sums = peer_sums(method, work.lasting(seconds), concurrency)
                    setting = f"{peer['device']}, {threads} threads, {concurrency} calls in flight"
                    rates.append((work.rate("the peer", sums, tolerance=1e-3), setting))
    return max(rates)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="how long to time gpureduce")
    arguments = parser.parse_args()

    work = Workload()
    ours, device = measure_ours(work, arguments.seconds)
    peer, setting = measure_peer(work, arguments.seconds / 4)
    row = of_rates("small_arrays", ours, peer, "arrays/s", device)
    report(row | {"job": f"the peer's best: {setting}"}, arguments.json)


if __name__ == "__main__":
    main()
