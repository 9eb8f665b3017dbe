"""Times large arrays on their way between Python and the server, over TCP and the Unix socket."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np
import torch
from local_server import listening, server_with_socket
from numpy.typing import NDArray
from rows import Row, parser_for, report

import gpureduce
from gpureduce._proto import reduce_pb2 as pb

Values = NDArray[np.float32]

MIB = 1 << 20
ROUNDS = 5
SERVICE = "/gpureduce.v1.ReduceService"
CHANNEL_OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]


def compare(
    case: str,
    size: int,
    ours: Callable[[], Any],
    check: Callable[[Any], bool],
    peer: Callable[[], object],
    pause: float = 0,
) -> Row:
    """The sides take turns. The first round warms them up, and every result of ours is checked."""
    times: tuple[list[float], list[float]] = [], []
    for _ in range(1 + ROUNDS):
        for work, seconds in zip((ours, peer), times, strict=True):
            time.sleep(pause)
            start = time.perf_counter()
            result = work()
            seconds.append(time.perf_counter() - start)
            if work is ours and not check(result):
                raise AssertionError(f"{case} has a wrong result")
            del result
    own, other = (size / statistics.median(seconds[1:]) / 1e9 for seconds in times)
    return {"case": case, "ours": own, "peer": other, "unit": "GB/s", "ratio": own / other}


def answer(
    gpu: gpureduce.Client, discarder: str, x: Values, shared: gpureduce.Client
) -> Iterator[Row]:
    """The answer is a quarter of the size of `x`. The peer receives as much, and keeps nothing."""
    rows = x[: len(x) // 2].reshape(4, -1)
    expected, dataset = rows.mean(0, np.float64), shared.put(rows)
    request = pb.MergeRequest(state=expected.data.cast("B")[:MIB].tobytes()).SerializeToString()
    replies = [("x-replies", str(expected.nbytes // MIB))]

    def right(means: Any) -> bool:
        return np.array_equal(means, expected)

    with grpc.insecure_channel(discarder, CHANNEL_OPTIONS) as channel:
        repeat = channel.stream_stream(f"{SERVICE}/Merge")

        def receive() -> None:
            if sum(map(len, repeat(iter([request]), metadata=replies))) < expected.nbytes:
                raise AssertionError("the peer's answer is short")

        there = gpu.dataset(dataset.name)
        size = expected.nbytes
        yield compare("answer_python", size, lambda: gpu.mean(there, 0), right, receive)
        yield compare("answer_python/shared", size, lambda: shared.mean(dataset, 0), right, receive)
    shared.drop(dataset)


def put(
    gpu: gpureduce.Client, discarder: str, x: Values, shared: gpureduce.Client
) -> Iterator[Row]:
    """The peer's messages are made beforehand."""
    total, data = x.sum(dtype=np.float64), x.data.cast("B")
    chunks = (pb.Frame(chunk=data[at : at + MIB].tobytes()) for at in range(0, len(data), MIB))
    messages = [pb.ReduceStreamRequest(frames=[chunk]).SerializeToString() for chunk in chunks]
    channels = [grpc.insecure_channel(discarder, CHANNEL_OPTIONS) for _ in range(4)]

    def send_share(index: int) -> None:
        discard = channels[index].stream_stream(f"{SERVICE}/ReduceStream")
        list(discard(iter(messages[index :: len(channels)])))

    def send() -> None:
        with ThreadPoolExecutor(len(channels)) as threads:
            list(threads.map(send_share, range(len(channels))))

    def whole(dataset: gpureduce.Dataset) -> bool:
        found = gpu.sum(dataset)
        gpu.drop(dataset)
        return bool(found == total)

    yield compare("put_python", x.nbytes, lambda: gpu.put(x), whole, send)
    yield compare("put_python/shared", x.nbytes, lambda: shared.put(x), whole, send)
    for channel in channels:
        channel.close()


def ingest(shared: gpureduce.Client, x: Values) -> Row:
    total, device = x.sum(dtype=np.float64), "cuda" if torch.cuda.is_available() else "cpu"
    return compare(
        "ingest_shared",
        x.nbytes,
        lambda: shared.sum(x),
        lambda found: found == total,
        lambda: torch.from_numpy(x).to(device).sum().item(),
        pause=0.05,  # For the resident kernel to retire, and leave the card to the peer.
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--mib", type=int, default=1024, help="the input's size; a multiple of 4")
    options = parser.parse_args()
    # Whole numbers, whose exact sums and means NumPy finds too.
    integers = np.random.default_rng(0).integers(-(2**20), 2**20, options.mib * MIB // 4, np.int32)
    x = integers.astype(np.float32)
    with (
        server_with_socket() as (address, socket_address),
        listening("gpureduce-bench-service", "--discard", "fixed") as discarder,
        gpureduce.connect(address) as gpu,
        gpureduce.connect(socket_address) as shared,
    ):
        device = gpu.info()["device"]
        rows = [*answer(gpu, discarder, x, shared), *put(gpu, discarder, x, shared)]
        for row in [*rows, ingest(shared, x)]:
            report(row | {"device": device}, options.json)


if __name__ == "__main__":
    main()
