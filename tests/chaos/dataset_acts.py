"""The acts on datasets. All clients fight over the same few names.

Every process knows each version of each name, so an answer must be that of one whole version.
"""

import functools
import threading
from random import Random

import cases
import grpc
import wire
from acts import HANG
from wire import Code, pb

from gpureduce._proto import dataset_pb2

NAMES = ["a", "b", "c", "d"]
ROWS = [10, 3_000, 50_000]
# For each, the slice on the wire and in NumPy, the statistics and the axis.
QUERIES = [
    ([], ..., ["count", "sum"], None),
    ([{"range": {"step": -3}}], slice(None, None, -3), ["sum", "min", "argmax"], 0),
]


@functools.cache
def versions(name):
    return [wire.scattered(Random(f"{name}{rows}").getrandbits(32), (rows, 4)) for rows in ROWS]


@functools.cache
def answers(name, query):
    _, index, names, axis = QUERIES[query]
    return [cases.answer_of(values[index], names, axis) for values in versions(name)]


def put(client):
    """Creates or replaces a dataset. Some uploads are cut short, and some are one lonely range."""
    random = client.random
    name = random.choice(NAMES)
    values = random.choice(versions(name))
    data = values.tobytes()
    array = pb.Array(dtype="DTYPE_FLOAT32", shape=values.shape)
    header = dataset_pb2.PutHeader(name=name, array=array, ttl_seconds=random.choice([0, 0, 0.2]))
    timeout, cancel, expected = client.fate()
    flaw = random.choice(["short", "lonely", *[None] * 10])
    if flaw:
        data = data[: len(data) // 2]
    if flaw == "short":
        expected.add(Code.INVALID_ARGUMENT)
    if flaw == "lonely":
        header.upload_id, header.range_end = str(random.getrandbits(64)), len(data)
    sent = [dataset_pb2.PutRequest(header=header)]
    sent += [dataset_pb2.PutRequest(chunk=data[at:][:99_999]) for at in range(0, len(data), 99_999)]
    call = client.wire.upload.future(iter(sent), timeout=timeout)
    if cancel:
        threading.Timer(random.uniform(0, 0.01), call.cancel).start()
    if call.code() == Code.OK:
        assert flaw != "short" and call.result().complete == (flaw is None)
        client.tally["put"] += 1
    elif call.code() == Code.RESOURCE_EXHAUSTED and "_dataset_bytes" in call.details():
        client.tally["no_room"] += 1
    else:
        client.failed(call, expected)


def drop(client):
    sent = dataset_pb2.DeleteRequest(name=client.random.choice(NAMES))
    call = client.wire.drop.future(sent, timeout=HANG)
    if call.code() == Code.OK:
        client.tally["dropped"] += 1
    else:
        client.failed(call, {Code.NOT_FOUND})


def query(client):
    name, query = client.random.choice(NAMES), client.random.randrange(len(QUERIES))
    indices, _, names, axis = QUERIES[query]
    sent = pb.ReduceRequest(
        dataset=pb.DatasetSlice(name=name, slice=indices),
        statistics=[f"STATISTIC_{each.upper()}" for each in names],
        axis=[] if axis is None else [axis],
    )
    for _ in range(4):
        timeout, _, expected = client.fate()
        try:
            results = client.wire.reduce(sent, timeout=timeout).results
        except grpc.RpcError as error:
            client.failed(error, expected | {Code.NOT_FOUND})
            continue
        assert cases.plain(results) in answers(name, query), cases.plain(results)
        client.tally["right_of_dataset"] += 1


ACTS = {put: 50, drop: 1, query: 15}
