"""Long answers, whose replies are read ahead and copied on other threads."""

import itertools
import threading

import numpy as np
import pytest
from exact import assert_same
from faults import Proxy, fails_with, unavailable
from wire import eventually

import gpureduce
from gpureduce import _jobs, _ranges, _spread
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


@pytest.fixture
def spreading(monkeypatch):
    """Makes any answer large enough to spread, and counts the ranges that are asked for."""
    asked = []

    def of_cuts(call, question, x, cuts, at_once):
        asked.append(cuts)
        return real(call, question, x, cuts, at_once)

    real = _ranges.of_cuts
    monkeypatch.setattr(_spread, "_LEAST_SPREAD_ANSWER_BYTES", 1)
    monkeypatch.setattr(_ranges, "of_cuts", of_cuts)
    return asked


def test_an_answer_that_is_spread_over_the_connections_has_the_same_bits(gpu, server, spreading):
    x = np.random.default_rng(1).standard_normal((6, 3, 50_001))
    with gpureduce.connect(server.address, connections=1) as one:
        dataset, weights = gpu.put(x), gpu.put(np.abs(x))
        questions = [
            lambda c: c.stats(dataset, ["mean", "argmax"], axis=0),
            lambda c: c.stats(dataset[:, :, ::-2], ["std", "min"], axis=1, keepdims=True),
            lambda c: c.sum(dataset, axis=0, groups=[0, 2, 2, 1, 0, -1], num_groups=3),
            lambda c: c.mean(dataset, axis=0, segment_size=4, weights=weights),
            lambda c: c.quantile(dataset[:, :, :500], [0.25, 0.5], axis=0),
            lambda c: c.histogram(dataset[:, :, :500], bins=[-1, 0, 1], axis=0)[0],
        ]
        for ask in questions:
            assert_same(ask(gpu), ask(one))
        assert len(spreading) == len(questions)
        gpu.drop(dataset)
        gpu.drop(weights)


def test_an_upload_that_is_replaced_meanwhile_gives_no_mixed_answer(gpu, spreading, monkeypatch):
    dataset = gpu.put(np.zeros((2, 8)), name="replaced")
    real, turn = _jobs.reduce_array, threading.Lock()
    first = iter([True])

    def then_replace(*arguments):
        with turn:
            answer = real(*arguments)
            if next(first, False):
                gpu.put(np.ones((2, 8)), name="replaced")
            return answer

    monkeypatch.setattr(_jobs, "reduce_array", then_replace)
    assert_same(gpu.sum(dataset, axis=0), np.full(8, 2.0))
    assert spreading == [{1: 4}]
    gpu.drop(dataset)


def test_the_error_of_a_spread_answer_is_in_the_whole_arrays_terms(gpu, spreading):
    dataset = gpu.put(np.ones((2, 8)))
    weights = np.ones((2, 8))
    weights[1, 7] = np.inf
    with fails_with("INVALID_ARGUMENT", "15"):
        gpu.sum(dataset, axis=0, weights=weights)
    assert spreading
    gpu.drop(dataset)
