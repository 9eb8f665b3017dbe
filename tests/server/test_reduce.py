"""Reduce, Merge and the services beside them."""

import json
import math
import subprocess
from fractions import Fraction

import numpy as np
import pytest
from wire import MIB, TIMEOUT, Code, columns, exact_sum, fails, job, pb, request, scattered

GRID = np.arange(24, dtype=np.float64).reshape(2, 3, 4)
SUM = ["STATISTIC_SUM"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [1, 1000, 700_001])
def test_results_are_exact(client, dtype, size):
    values = scattered(size, size, dtype)
    got = client.stats(values, ["argmax", "mean", "sum", "count", "sum"])
    total = exact_sum(values)
    assert list(got) == ["count", "sum", "mean", "argmax"]
    assert list(got.values()) == [size, float(total), float(total / size), values.argmax()]


@pytest.mark.parametrize("dtype", ["float16", "int8", "int16", "int32", "int64", "uint8", "uint64"])
def test_types_keep_their_meaning(client, dtype):
    values = np.array([-3, 100, 7]).astype(dtype)
    got = client.stats(values, ["min", "max"])
    assert (got["min"], got["max"], got["min"].dtype) == (values.min(), values.max(), values.dtype)


@pytest.mark.parametrize(
    ("values", "statistic", "options", "expected"),
    [
        (GRID, "sum", {"axis": [0, -1]}, GRID.sum((0, 2))),
        (GRID, "sum", {"axis": [1], "keepdims": True}, GRID.sum(1, keepdims=True)),
        (GRID, "sum", {"shape": [-1, 4], "axis": [0]}, GRID.sum((0, 1))),
        (GRID, "sum", {"segment_size": 10}, [45.0, 145.0, 86.0]),
        (GRID, "sum", {"offsets": [1, 3, 3, 5]}, [3.0, 0.0, 7.0]),
        (GRID[0], "sum", {"axis": [0, 1], "by_axis": 1, "segment_size": 2}, [27.0, 39.0]),
        (GRID, "var", {"ddof": 1}, 50.0),
        (GRID, "mean", {"result_dtype": "DTYPE_FLOAT32"}, np.float32(11.5)),
        (np.array([1, math.nan, 2]), "sum", {"skipna": True}, 3.0),
        (np.array([1.0, 5.0]), "argmax", {"part": {"offset": [10], "shape": [20]}}, np.int64(11)),
        (np.zeros(0), "sum", {}, 0.0),
        (np.zeros((3, 0)), "sum", {"axis": [0]}, np.zeros(0)),
    ],
)
def test_each_option_reaches_the_engine(client, values, statistic, options, expected):
    got = client.stats(values, [statistic], **options)[statistic]
    np.testing.assert_array_equal(got, np.asarray(expected), strict=True)


@pytest.mark.parametrize(
    ("dtype", "sum_dtype"),
    [("float32", "float64"), ("float64", "float64"), ("int64", "int64"), ("uint64", "uint64")],
)
def test_typed_fields_are_answered_in_typed_fields(client, dtype, sum_dtype):
    sent = pb.ReduceRequest(
        array={f"{dtype}_values": [1, 2, 4]}, statistics=[*SUM, "STATISTIC_MAX"]
    )
    total, greatest = (result.array for result in client.reduce(sent, timeout=TIMEOUT).results)
    assert getattr(total, f"{sum_dtype}_values") == [7]
    assert getattr(greatest, f"{dtype}_values") == [4]
    assert total.data == greatest.data == b""


@pytest.mark.parametrize(
    ("sent", "text"),
    [
        (request(np.zeros(7, "uint8"), dtype="float32", shape=[]), "array.data has 7 bytes"),
        (request(np.zeros(5), shape=[2, 3]), "shape"),
        (request(np.zeros(5), shape=[1 << 40] * 3), "shape"),
        (request(GRID, axis=[3]), "axis"),
        (request(GRID, []), "statistics"),
        (request(GRID, ["sum", "unspecified"]), "statistics[1] is 0"),
        (request(GRID, result_dtype=99), "result_dtype is 99"),
        (request(GRID, segment_size=0), "segment_size"),
        (pb.ReduceRequest(array={"float32_values": [1]}, statistics=[77]), "statistics[0] is 77"),
        (pb.ReduceRequest(array={"data": b"1234"}, statistics=SUM), "array.dtype is not set"),
        (pb.ReduceRequest(array={"dtype": -1}, statistics=SUM), "array.dtype is -1"),
        (pb.ReduceRequest(array={"dtype": 4, "int64_values": [1]}), "array.dtype is float64"),
        (pb.ReduceRequest(array={"data": b"1", "int64_values": [1]}), "array.int64_values"),
        (request(GRID).SerializeToString() + b"\xf8\x07\x01", "numbered 127"),
        (b"\xff\xff", "not a ReduceRequest"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_name(client, sent, text):
    with fails(Code.INVALID_ARGUMENT, text):
        client.reduce(sent, timeout=TIMEOUT)
    client.check()


def test_an_unknown_number_of_empty_rows_is_no_values(client):
    got = client.stats(None, ["count", "argmax"], dtype="float16", shape=[-1, 6, 38, 0])
    assert (got["count"], got["argmax"]) == (0, -1)


def test_an_integer_sum_that_does_not_fit_is_out_of_range(client):
    with fails(Code.OUT_OF_RANGE):
        client.stats(np.array([2**63 - 1, 1]))


def test_a_reply_too_large_for_one_message_names_the_stream(client):
    assert client.stats(np.ones(MIB // 2 - 8, "uint8"), segment_size=1)["sum"].all()
    for size in (MIB // 2, MIB):
        with fails(Code.RESOURCE_EXHAUSTED, "ReduceStream", retry=False):
            client.stats(np.ones(size, "uint8"), segment_size=1)


def test_info_and_metrics_describe_the_replica(server, client):
    info = client.info(b"", timeout=TIMEOUT)
    assert (info.backend, info.kernel_mode) in [("cpu", ""), ("cuda", "persistent")]
    assert server.metric("build_info", version=info.version, device=info.device) == 1
    assert server.metric("limit", resource="streams") == info.limits.max_streams > 0
    assert server.metric("limit", resource="queue_bytes") == info.limits.max_queue_bytes > 0


def test_health_knows_its_names(client):
    assert all(map(client.healthy, ["", "liveness", "readiness", "gpureduce.v1.ReduceService"]))
    with fails(Code.NOT_FOUND):
        client.healthy("another")


def test_grpcurl_works_through_reflection(server):
    def grpcurl(data, method):
        command = ["grpcurl", "-plaintext", "-d", data, server.address, method]
        return json.loads(subprocess.check_output(command, timeout=TIMEOUT))

    data = '{"array":{"float32_values":[1,2,3.5]},"statistics":["STATISTIC_SUM"]}'
    reply = grpcurl(data, "gpureduce.v1.ReduceService/Reduce")
    assert reply["results"][0]["array"]["float64_values"] == [6.5]
    assert grpcurl("{}", "grpc.health.v1.Health/Check") == {"status": "SERVING"}
    listed = subprocess.check_output(["grpcurl", "-plaintext", server.address, "list"], text=True)
    services = {
        f"gpureduce.v1.{name}Service" for name in ("Reduce", "Dataset", "Accumulator", "Job")
    }
    assert services <= set(listed.split())


def state_of(client, values, statistics=("sum",), **options):
    return client.run(job(0, values, statistics, return_state=True, **options))[0].state


def merge(client, states, piece=MIB, **last):
    requests = [
        pb.MergeRequest(state=state[cut : cut + piece], more=cut + piece < len(state))
        for state in states
        for cut in range(0, len(state), piece)
    ]
    requests += [pb.MergeRequest(**last)] if last else []
    return list(client.merge(iter(requests), timeout=TIMEOUT))


def test_merged_parts_give_the_bits_of_one_pass(client):
    values, wanted = scattered(1, 3000), ["var", "argmin"]
    states = [
        state_of(client, values[start : start + 1000], wanted, part={"offset": [start]})
        for start in (2000, 0, 1000)
    ]
    whole = client.reduce(request(values, wanted, return_state=True, part={"offset": [0]})).state
    assert merge(client, states, piece=7)[0].state == whole

    mean = exact_sum(values) / 3000
    variance = sum((Fraction(value) - mean) ** 2 for value in values.tolist()) / 2999
    got = columns(merge(client, states, finish={"ddof": 1})[0].results)
    assert got == {"var": float(variance), "argmin": values.argmin()}


def test_large_states_and_their_results_travel_in_pieces(client):
    values = np.random.default_rng(2).integers(-(2**60), 2**60, 600_000)
    state = state_of(client, values, segment_size=1)
    assert len(state) > 4 * MIB
    doubled = b"".join(piece.state for piece in merge(client, [state, state]))
    pieces = merge(client, [doubled, state], finish={})
    got = columns(result for piece in pieces for result in piece.results)
    np.testing.assert_array_equal(got["sum"], 3 * values)


def shard(client, number, each):
    """A state of `each` segments, which come after those of the shards before it."""
    values = np.arange(number * each, (number + 1) * each)
    return state_of(client, values, segment_size=1, part={"offset": [number * each]})


def test_shards_that_each_add_segments_merge_in_any_order(client):
    states = [shard(client, number, 50) for number in np.random.default_rng(3).permutation(40)]
    whole = state_of(client, np.arange(2000), segment_size=1)
    assert merge(client, states)[0].state == whole


def test_the_merged_state_counts_against_the_budget_however_many_states_made_it(client, start):
    states = [shard(client, number, 1000) for number in range(60)]
    _, small = start("--max-state-bytes", "256KiB")
    assert merge(small, states[:10] * 50)[0].state == merge(client, states[:10] * 50)[0].state
    assert merge(small, states[-1:])[0].state == states[-1]
    with fails(Code.RESOURCE_EXHAUSTED, "max_state_bytes is 262144", retry=False):
        merge(small, states)


def test_bad_merges_are_refused_with_the_cause(client):
    good = state_of(client, GRID)
    damaged = good[:-1] + bytes([good[-1] ^ 1])
    for states, last, text in [
        ([damaged], {}, "state 1"),
        ([good, damaged], {}, "state 2"),
        ([good, state_of(client, GRID.astype("float32"))], {}, "state 2"),
        ([good], {"state": b""}, "state 2"),
        ([], {}, "none to merge"),
        ([good], {"state": good[:5], "more": True}, "cut short"),
        ([good], {"finish": {"statistics": [50]}}, "finish.statistics[0] is 50"),
        ([good], {"finish": {"statistics": ["STATISTIC_MAX"]}}, "max"),
    ]:
        with fails(Code.INVALID_ARGUMENT, text):
            merge(client, states, **last)
    with fails(Code.INVALID_ARGUMENT, "not a MergeRequest"):
        list(client.merge(iter([pb.MergeRequest(state=good), b"\xff"]), timeout=TIMEOUT))
