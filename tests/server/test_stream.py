"""ReduceStream: framing, order, pieces, and many clients at once."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from wire import (
    END,
    MIB,
    TIMEOUT,
    Client,
    Code,
    OpenStream,
    chunk,
    eventually,
    exact_sum,
    fails,
    header,
    job,
    message,
    outcomes,
    pb,
    scattered,
)

VALUES = scattered(0, 1000, "float64")
TOTAL = float(exact_sum(VALUES))


@pytest.mark.parametrize("chunk_bytes", [1, 3, 8, 1021, MIB])
def test_chunks_may_end_anywhere(client, chunk_bytes):
    frames = job(7, VALUES, chunk_bytes=chunk_bytes)
    messages = [message(*frames[cut : cut + 50]) for cut in range(0, len(frames), 50)]
    (outcome,) = outcomes(client.stream(iter(messages), timeout=TIMEOUT))
    assert (outcome.id, outcome["sum"]) == (7, TOTAL)


def test_a_headers_values_come_before_the_chunks(client):
    first = header(1, np.array([1.0, 9.0]), ["argmax", "count"], shape=[])
    (outcome,) = client.run([first, chunk(b""), chunk(np.array([3.0, 9.0])), END])
    assert (outcome["argmax"], outcome["count"]) == (1, 4)


def test_pipelined_jobs_are_answered_in_order_and_many_to_a_message(client):
    frames = [frame for i in range(5000) for frame in job(i, np.full(i % 7, i, "int32"))]
    responses = list(client.stream(iter([message(*frames)]), timeout=TIMEOUT))
    got = [(outcome.id, outcome["sum"]) for outcome in outcomes(responses)]
    assert got == [(i, i % 7 * i) for i in range(5000)]
    assert len(responses) < 1000


def test_a_failed_job_harms_neither_its_neighbours_nor_the_stream(client):
    data = VALUES.tobytes()
    bad_jobs = {
        "array.data has 7999 bytes": [header(0, dtype="float64"), chunk(data[:-1])],
        "shape": [header(0, dtype="float64", shape=[3]), chunk(data), chunk(data)],
        "statistics[0]": [header(0, VALUES, ["unspecified"]), chunk(data)],
        "axis": [header(0, dtype="float64", axis=[4]), chunk(data)],
        "offsets: a frame has 3": [header(0, dtype="float64"), pb.Frame(offsets=b"123")],
        "offsets: a frame came after": [header(0, VALUES), pb.Frame(offsets=bytes(8))],
    }
    frames = [frame for bad in bad_jobs.values() for frame in [*bad, END, *job(1, VALUES)]]
    in_one_message = list(outcomes(client.stream(iter([message(*frames)]), timeout=TIMEOUT)))
    for got in (in_one_message, client.run(frames)):
        for text, bad, good in zip(bad_jobs, got[::2], got[1::2], strict=True):
            assert (bad.code, bad.status.retryable) == (Code.INVALID_ARGUMENT, False)
            assert text in bad.status.message
            assert good["sum"] == TOTAL


def test_a_failure_is_reported_before_the_job_ends(client):
    stream = OpenStream(client, header(3, dtype="float64", axis=[4]), chunk(VALUES))
    assert stream.receive().code == Code.INVALID_ARGUMENT
    stream.send(chunk(VALUES), END, *job(4, VALUES))
    stream.close()
    assert [outcome["sum"] for outcome in stream.rest()] == [TOTAL]


@pytest.mark.parametrize(
    ("sent", "text"),
    [
        (message(chunk(b"1234")), "chunk came before the header"),
        (message(END), "end came before the header"),
        (message(header(5, VALUES), header(6, VALUES)), "before the end of job 5"),
        (message(header(5, VALUES)), "closed before the end of job 5"),
        (message(pb.Frame()), "none of header"),
        (b"\x0a\x02\x7a\x00", "numbered 15"),
        (b"\x0a\x7f", "not a ReduceStreamRequest"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_framing_ends_the_stream_after_the_earlier_answers(client, sent, text):
    got = outcomes(client.stream(iter([message(*job(1, VALUES)), sent]), timeout=TIMEOUT))
    assert next(got)["sum"] == TOTAL
    with fails(Code.INVALID_ARGUMENT, text):
        for outcome in got:
            assert outcome.code == Code.INVALID_ARGUMENT


def test_many_offsets_go_in_as_frames_and_many_outputs_come_back_in_pieces(client):
    random = np.random.default_rng(1)
    offsets = np.cumsum(random.integers(0, 4, 700_000))
    values = random.integers(-1000, 1000, offsets[-1] + 5).astype("int16")
    first, *rest = job(1, values, ["count", "sum"], offsets=offsets[:2].tolist())
    more = [pb.Frame(offsets=part.tobytes()) for part in np.array_split(offsets[2:], 5)]
    big, small = client.run([first, *more, *rest, *job(2, VALUES)])
    totals = np.concatenate([[0], np.cumsum(values, dtype="int64")])
    np.testing.assert_array_equal(big["sum"], np.diff(totals[offsets]))
    np.testing.assert_array_equal(big["count"], np.diff(offsets))
    assert small["sum"] == TOTAL


def test_typed_pieces_fit_a_stock_client_at_their_widest(client):
    size = 600_000
    sent = pb.ReduceRequest(array={"int64_values": [-1]}, statistics=[2], segment_size=1)
    rest = chunk(np.full(size - 1, -1))
    (outcome,) = client.run([pb.Frame(header={"request": sent}), rest, END])
    assert [v for result in outcome.results for v in result.array.int64_values] == [-1] * size


def test_32_concurrent_clients_share_batches_and_all_get_exact_answers(start):
    server, _ = start()
    clients, sizes, rounds = 32, [0, 1, 257, 5000, 100_003, 300_000], 4
    together = threading.Barrier(clients)

    def run_client(seed):
        arrays = [scattered([seed, size], size, ["float32", "float64"][seed % 2]) for size in sizes]
        expected = [(len(array), float(exact_sum(array))) for array in arrays]
        frames = [f for a in arrays for f in job(0, a, ["count", "sum"], chunk_bytes=400_001)]
        with Client(server.address) as own:
            together.wait(TIMEOUT)
            got = own.run(frames * rounds)
        assert [(outcome["count"], outcome["sum"]) for outcome in got] == expected * rounds
        return sum(array.nbytes for array in arrays) * rounds

    with ThreadPoolExecutor(clients) as pool:
        sent_bytes = sum(pool.map(run_client, range(clients)))

    jobs = clients * len(sizes) * rounds
    batches = server.metric("batch_requests_count")
    launches = server.metric("kernel_launches_total")
    shared = batches - server.metric("batch_requests_bucket", le="1")
    print(f"{jobs} jobs, {batches:.0f} batches, {shared:.0f} shared, {launches:.0f} launches")
    assert shared > 0
    assert server.metric("input_bytes_total") == server.metric("batch_bytes_sum") == sent_bytes
    assert server.metric("request_duration_seconds_count", method="ReduceStream", code="OK") == jobs
    for stage in ("receive", "queue", "reduce", "respond"):
        assert server.metric("stage_duration_seconds_count", stage=stage) == jobs
    assert server.metric("engine_busy_seconds_total") > 0
    eventually(lambda: server.metric("queue_bytes") == server.metric("active_streams") == 0)


def test_a_jobs_duration_includes_the_wait_for_its_input(start):
    server, client = start()
    pause = 0.3
    stream = OpenStream(client, header(0, dtype="float64"), chunk(np.ones(MIB // 8)))
    eventually(lambda: server.metric("input_bytes_total") > 0)
    time.sleep(pause)
    stream.send(END)
    assert stream.receive()["sum"] == MIB // 8
    assert server.metric("request_duration_seconds_sum", method="ReduceStream") >= pause
    assert server.metric("stage_duration_seconds_sum", stage="receive") >= pause


def test_the_resident_kernel_takes_far_more_batches_than_launches(server, client):
    if client.info(b"", timeout=TIMEOUT).backend != "cuda":
        pytest.skip("there is no GPU")
    values = scattered(3, 50_000)
    expected, frames = float(exact_sum(values)), job(0, values) * 100

    def run_client(_):
        with Client(server.address) as own:
            assert [outcome["sum"] for outcome in own.run(frames)] == [expected] * 100

    names = ["batch_requests_count", "kernel_launches_total"]
    before = np.array([server.metric(name) for name in names])
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(run_client, range(32)))
    batches, launches = np.array([server.metric(name) for name in names]) - before
    print(f"{batches:.0f} batches, {launches:.0f} launches")
    assert 0 < launches < batches / 10
