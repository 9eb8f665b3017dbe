"""Long answers, whose replies are read ahead and copied on other threads."""

import itertools
import threading

import numpy as np
import pytest
from exact import assert_same
from faults import Proxy, fails_with, unavailable
from wire import eventually

import gpureduce
from gpureduce._carrier import Carrier
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._receiving import answer_in

X = np.arange(1_000_000.0)


def break_off(replies, context):
    yield from itertools.islice(replies, 4)
    unavailable(replies, context)


def fail_late(replies, _):
    yield from itertools.islice(replies, 4)
    failed = pb.JobReply(status=pb.JobStatus(code=11, message="too great"))
    yield pb.ReduceStreamResponse(replies=[failed]).SerializeToString()
    yield from replies


@pytest.fixture
def no_thread_stays():
    before = set(threading.enumerate())
    yield
    eventually(lambda: not any("gpureduce" in t.name for t in set(threading.enumerate()) - before))


def test_an_answer_that_breaks_off_is_asked_for_again(server, no_thread_stays):
    with Proxy(server, break_off) as proxy, gpureduce.connect(proxy.address, connections=1) as gpu:
        assert_same(gpu.max(X[:, None], axis=1), X)
        assert len(proxy.request_ids) == 2


def test_a_late_error_voids_the_pieces_before_it(server, no_thread_stays):
    with (
        Proxy(server, fail_late) as proxy,
        gpureduce.connect(proxy.address, connections=1) as gpu,
        fails_with("OUT_OF_RANGE", "too great"),
    ):
        gpu.max(X[:, None], axis=1)


def test_an_answer_that_falls_short_is_an_error_and_not_stale_memory():
    array = pb.Array(dtype=pb.DTYPE_INT64, shape=[3], data=bytes(16))
    reply = pb.MergeResponse(results=[pb.Result(statistic=pb.STATISTIC_SUM, array=array)])
    with fails_with("INTERNAL", "malformed"):
        answer_in(pb.MergeResponse, [reply.SerializeToString()], Carrier()).results()


def test_a_large_reply_may_have_fields_that_are_newer_than_the_client():
    array = pb.Array(dtype=pb.DTYPE_FLOAT64, shape=[100_000], data=X[:100_000].tobytes())
    reply = pb.MergeResponse(results=[pb.Result(statistic=pb.STATISTIC_SUM, array=array)])
    # Field 15, as a varint, 8 bytes, bytes with a length, and 4 bytes.
    newer = b"\x78\x80\x01" + b"\x79" + b"\x0a" * 8 + b"\x7a\x01\x0a" + b"\x7d" + b"\x0a" * 4
    answer = answer_in(pb.MergeResponse, [newer + reply.SerializeToString() + newer], Carrier())
    assert_same(answer.results(), {"sum": X[:100_000]})
