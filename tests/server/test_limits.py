"""Limits, memory, and clients that cancel, stall or never read."""

import contextlib
import itertools
import os
import re
import socket
import threading
import time
from pathlib import Path

import grpc
import numpy as np
import pytest
from servers import MEMORY_IS_MEASURABLE
from wire import (
    END,
    MIB,
    TIMEOUT,
    Client,
    Code,
    OpenStream,
    chunk,
    columns,
    eventually,
    exact_sum,
    fails,
    header,
    job,
    message,
    outcomes,
    pb,
    request,
    scattered,
)

ONES = np.ones(100)
BLOCK = scattered(0, MIB // 2)
BLOCK_MESSAGE = message(chunk(BLOCK)).SerializeToString()


def stream_blocks(client, count, sent=None):
    """Starts a job over `count` copies of BLOCK, and notes in `sent` each that gRPC takes."""

    def messages():
        yield message(header(0, dtype="float32"))
        for _ in range(count):
            yield BLOCK_MESSAGE
            if sent is not None:
                sent.append(1)
        yield message(END)

    return outcomes(client.stream(messages(), timeout=600))


def assert_all_released(server):
    eventually(lambda: server.metric("queue_bytes") == server.metric("active_streams") == 0)


def test_peak_memory_does_not_grow_with_a_streams_length(start):
    """SHORT_STREAM_MIB=1024 compares 1 GiB with 10 GiB.

    The peak comes when gRPC's buffers happen to be full together. So that both lengths are as
    likely to meet that moment, they send as many bytes.
    """
    blocks = int(os.environ.get("SHORT_STREAM_MIB", "256")) * MIB // BLOCK.nbytes
    server, client = start("--max-queue-bytes", "128MiB")
    peaks = []
    for streams, count in ((10, blocks), (1, 10 * blocks)):
        for _ in range(streams):
            assert next(stream_blocks(client, count))["sum"] == float(exact_sum(BLOCK) * count)
        peaks.append(server.peak_memory())
    print(f"peak memory: {peaks[0] / MIB:.0f} MiB, then {peaks[1] / MIB:.0f} MiB")
    assert peaks[1] < 1.1 * peaks[0] or not MEMORY_IS_MEASURABLE


def test_senders_that_outrun_a_stalled_engine_are_held_back(start_faulty, tmp_path):
    streams, blocks = 8, 24
    server, client = start_faulty("--max-message-bytes", "2049KiB")
    client.check()
    before = server.peak_memory()
    (tmp_path / "stall").touch()
    sent = []
    calls = [stream_blocks(client, blocks, sent) for _ in range(streams)]
    eventually(lambda: server.metric("queue_bytes") == 16 * MIB)
    taken = -1
    while taken != len(sent):
        taken = len(sent)
        time.sleep(0.5)
    growth = server.peak_memory() - before
    print(f"{taken * 2} MiB were sent, and memory grew by {growth / MIB:.0f} MiB")
    # For each stream, docs/operations.md allows the window and two messages.
    assert growth < streams * (4 + 2 * 2) * MIB + 32 * MIB or not MEMORY_IS_MEASURABLE
    assert taken < streams * blocks / 2

    (tmp_path / "stall").unlink()
    assert [next(call)["sum"] for call in calls] == [float(exact_sum(BLOCK) * blocks)] * streams
    assert_all_released(server)


def test_unary_overload_is_refused_at_once_with_a_push_back(start_faulty, tmp_path):
    server, client = start_faulty("--max-queue-bytes", "1MiB", "--max-message-bytes", "1MiB")
    (tmp_path / "stall").touch()
    sent = request(np.ones(25_000))
    calls = [client.reduce.future(sent, timeout=TIMEOUT) for _ in range(10)]
    eventually(lambda: sum(call.done() for call in calls) == 6)
    waiting = [call for call in calls if not call.done()]
    for call in set(calls) - set(waiting):
        with fails(Code.RESOURCE_EXHAUSTED, "max_queue_bytes", retry=True):
            call.result()
    assert server.metric("rejected_total", reason="queue_bytes") == 6
    (tmp_path / "stall").unlink()
    assert [columns(call.result().results)["sum"] for call in waiting] == [25_000] * 4


def test_expired_and_cancelled_work_never_reaches_the_engine(start_faulty, tmp_path):
    server, client = start_faulty()
    (tmp_path / "stall").touch()
    for _ in range(6):
        with fails(Code.DEADLINE_EXCEEDED):
            client.reduce(request(ONES), timeout=0.2)
    held = server.metric("queue_bytes")
    stream = OpenStream(client, *job(0, BLOCK))
    eventually(lambda: server.metric("queue_bytes") >= BLOCK.nbytes)
    stream.call.cancel()
    eventually(lambda: server.metric("request_duration_seconds_count", method="ReduceStream") == 1)
    eventually(lambda: 0 < server.metric("queue_bytes") <= held)
    assert server.metric("request_duration_seconds_count", code="DEADLINE_EXCEEDED") > 0

    (tmp_path / "stall").unlink()
    assert_all_released(server)
    assert 0 < server.metric("input_bytes_total") <= 3 * ONES.nbytes
    client.check()


def test_a_stream_is_not_read_past_its_unanswered_jobs(start_faulty, tmp_path):
    server, client = start_faulty("--max-jobs-per-stream", 5)
    (tmp_path / "stall").touch()
    stream = OpenStream(client, *job(0, ONES) * 50)
    stream.close()
    eventually(lambda: server.metric("queue_bytes") > 0)
    (tmp_path / "stall").unlink()
    assert [outcome["sum"] for outcome in stream.rest()] == [100] * 50
    assert server.metric("batch_requests_bucket", le="8") == server.metric("batch_requests_count")


def test_streams_past_the_limit_are_refused_and_idle_ones_give_way(start):
    server, client = start("--max-streams", 2, "--progress-timeout", "1s")
    streams = [OpenStream(client, *job(0, ONES)) for _ in range(2)]
    assert [stream.receive()["sum"] for stream in streams] == [100, 100]
    with fails(Code.RESOURCE_EXHAUSTED, "max_streams is 2", retry=True):
        client.run(job(0, ONES))
    client.check()
    assert server.metric("rejected_total", reason="streams") == 1
    # gRPC's stock policy retries only a call that had no initial metadata.
    refused = OpenStream(client).call
    assert (refused.code(), tuple(refused.initial_metadata())) == (Code.RESOURCE_EXHAUSTED, ())

    eventually(lambda: server.metric("active_streams") < 2)
    assert client.run(job(0, ONES))[0]["sum"] == 100


def test_a_stock_retry_policy_retries_an_overload(start_faulty, tmp_path):
    server, client = start_faulty("--max-queue-bytes", "1MiB", "--max-message-bytes", "1MiB")
    (tmp_path / "stall").touch()
    holder = client.reduce.future(request(np.ones(125_000)), timeout=TIMEOUT)
    eventually(lambda: server.metric("queue_bytes") > 0)
    policy = """{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 5,
        "initialBackoff": "1s", "maxBackoff": "1s", "backoffMultiplier": 1,
        "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}}]}"""
    with Client(server.address, options=[("grpc.service_config", policy)]) as patient:
        with fails(Code.RESOURCE_EXHAUSTED):
            patient.stats(ONES)
        assert server.metric("rejected_total", reason="queue_bytes") == 5
    holder.cancel()


def test_a_stream_that_stalls_in_mid_job_holds_nothing_and_is_ended(start):
    server, client = start("--progress-timeout", "1s")
    idle = OpenStream(client)
    stalled = OpenStream(client, header(0, dtype="float32"), chunk(BLOCK.tobytes()[:-1]))
    eventually(lambda: server.metric("input_bytes_total") > 0 and not server.metric("queue_bytes"))
    with fails(Code.RESOURCE_EXHAUSTED, "no more of its job", retry=False):
        stalled.rest()
    assert server.metric("rejected_total", reason="no_progress") == 1
    idle.send(*job(0, ONES))
    assert idle.receive()["sum"] == 100


def test_unary_requests_that_do_not_arrive_count_as_streams_and_are_ended(start):
    server, client = start("--max-streams", 2, "--progress-timeout", "3s")
    reduce = client.channel.stream_unary("/gpureduce.v1.ReduceService/Reduce")
    released = threading.Event()

    def held_back():
        released.wait(TIMEOUT)
        yield request(ONES).SerializeToString()

    def stall(count):
        calls = [reduce.future(held_back(), timeout=TIMEOUT) for _ in range(count)]
        eventually(lambda: server.metric("active_streams") == 2)
        return calls

    waiting = stall(2)
    with fails(Code.RESOURCE_EXHAUSTED, "max_streams is 2", retry=True):
        reduce(held_back(), timeout=TIMEOUT)
    for call in waiting:
        with fails(Code.RESOURCE_EXHAUSTED, "not finished sending its request", retry=False):
            call.result()
    assert_all_released(server)

    late = stall(2)
    released.set()
    for call in late:
        assert columns(pb.ReduceResponse.FromString(call.result()).results)["sum"] == 100
    assert_all_released(server)


def test_unread_unary_replies_count_as_state_until_they_are_cancelled(start):
    server, client = start("--max-state-bytes", "5MiB", "--progress-timeout", "3s")
    sent = request(np.ones(MIB // 4, "uint8"), segment_size=1)  # Its reply takes 2 MiB.
    with Client(server.address, options=[("grpc.http2.bdp_probe", 0)]) as deaf:
        reduce = deaf.channel.unary_stream("/gpureduce.v1.ReduceService/Reduce")
        calls = [reduce(sent.SerializeToString(), timeout=TIMEOUT) for _ in range(2)]
        eventually(lambda: server.metric("request_duration_seconds_count", code="OK") == 2)
        with fails(Code.RESOURCE_EXHAUSTED, "max_state_bytes", retry=True):
            client.reduce(sent, timeout=TIMEOUT)
        eventually(lambda: server.metric("rejected_total", reason="no_progress") == 2)
        for call in calls:
            with fails(Code.CANCELLED):
                next(call)
    eventually(lambda: client.reduce.future(sent, timeout=TIMEOUT).code() == Code.OK)


def test_a_unary_call_needs_a_message_and_a_known_method(client):
    with fails(Code.INVALID_ARGUMENT, "no request message"):
        client.channel.stream_unary("/gpureduce.v1.ReduceService/Reduce")(iter([]), TIMEOUT)
    with pytest.raises(grpc.RpcError) as raised:
        client.channel.unary_unary("/gpureduce.v1.ReduceService/Expand")(b"", TIMEOUT)
    assert raised.value.code() == Code.UNIMPLEMENTED


def test_a_client_that_writes_without_reading_is_told_so(start):
    server, _ = start("--progress-timeout", "500ms", "--max-jobs-per-stream", 4)
    loud_job = message(*job(0, np.ones(MIB // 8), segment_size=1)).SerializeToString()
    all_written = threading.Event()

    def messages():
        yield from itertools.repeat(loud_job, 60)
        all_written.set()

    with Client(server.address, options=[("grpc.http2.bdp_probe", 0)]) as deaf:
        call = deaf.stream(messages(), timeout=TIMEOUT)
        assert all_written.wait(TIMEOUT)
        with fails(Code.RESOURCE_EXHAUSTED, "read while writing"):
            list(call)
    assert_all_released(server)


def test_silent_connections_to_the_metrics_port_do_not_stop_scrapes(server):
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", server.ports["metrics"])
        silent = [stack.enter_context(socket.create_connection(address, 20)) for _ in range(4)]
        assert server.metric("build_info") == 1
        assert [connection.recv(1) for connection in silent] == [b""] * 4


def test_fixed_limits_say_that_a_retry_is_useless(start):
    limits = ["--max-outputs", 100_000, "--max-state-bytes", "256KiB"]
    server, client = start(*limits, "--max-message-bytes", "1MiB")
    with fails(Code.RESOURCE_EXHAUSTED, str(MIB)):
        client.stats(np.ones(MIB, "uint8"))
    with fails(Code.RESOURCE_EXHAUSTED, "100000", retry=False):
        client.stats(np.ones(100_001, "uint8"), segment_size=1)
    with fails(Code.RESOURCE_EXHAUSTED, "262144", retry=False):
        client.stats(np.ones(100_000, "uint8"), segment_size=1)
    endless_state = [pb.MergeRequest(state=bytes(100_000), more=True)] * 9
    with fails(Code.RESOURCE_EXHAUSTED, "max_state_bytes is 262144", retry=False):
        list(client.merge(iter(endless_state), timeout=TIMEOUT))
    for count, text in [(100_002, "max_outputs is 100000"), (50_000, "max_state_bytes is 262144")]:
        (outcome,) = client.run([header(0, dtype="int8"), pb.Frame(offsets=bytes(8 * count)), END])
        assert (outcome.code, outcome.status.retryable) == (Code.RESOURCE_EXHAUSTED, False)
        assert text in outcome.status.message
    assert server.metric("rejected_total", reason="too_large") == 5
    client.check()


def test_compressed_messages_are_refused(client):
    with fails(Code.UNIMPLEMENTED, "gzip"):
        client.reduce(request(ONES), compression=grpc.Compression.Gzip, timeout=TIMEOUT)


def test_an_old_connection_is_replaced_while_its_stream_goes_on(start):
    server, client = start("--max-connection-age", "200ms", "--log-level", "debug")
    stream = OpenStream(client, header(0, dtype="float64"), chunk(ONES))

    def has_reconnected():
        client.check()
        return len(set(re.findall(r'peer="(.*?)"', server.log()))) > 1

    eventually(has_reconnected)
    stream.send(END)
    assert stream.receive()["sum"] == 100


def test_jobs_wait_for_the_state_of_their_own_stream_but_not_for_anothers(start):
    server, client = start("--max-state-bytes", "16MiB")
    rows = np.ones((2, 2000))
    got = client.run(job(0, rows, axis=[0]) * 600)
    assert all((outcome["sum"] == 2).all() for outcome in got)

    holders = []
    for _ in range(100):
        holders.append(OpenStream(client, *job(0, np.ones((2, 20_000)), axis=[0])[:-1]))
    eventually(lambda: server.metric("rejected_total", reason="state_bytes") > 0)
    for holder in holders:
        holder.send(END)
    ends = {(o.code, o.status.retryable) for o in (holder.receive() for holder in holders)}
    assert ends == {(Code.OK, False), (Code.RESOURCE_EXHAUSTED, True)}


def test_an_idle_server_uses_under_one_percent_of_a_core(start):
    server, client = start()
    client.check()
    idle_stream = OpenStream(client)
    time.sleep(0.5)

    def usage():
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    launches, before = server.metric("kernel_launches_total"), usage()
    time.sleep(4)
    assert round(usage() - before, 2) < 0.04
    assert server.metric("kernel_launches_total") == launches
    idle_stream.close()
