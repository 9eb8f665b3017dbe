"""One raw client of the chaos run: a connection, and the things that it does, kind and unkind."""

import itertools
import threading
import time
from collections import Counter

import cases
import grpc
import numpy as np
import wire
from callers import Wire
from wire import Code, pb

# A call that takes this long has hung.
HANG = 60
# What the server may say to any stream while it is overloaded and the machine is busy.
TOO_SLOW = ("progress_timeout", "the stream was idle")


class Client:
    """Its methods raise on a wrong answer. `tally` counts how the jobs ended."""

    def __init__(self, scene, repertoire, random):
        self.scene = scene
        self.wire = Wire(scene.address)
        self.repertoire = repertoire
        self.random = random
        self.tally = Counter()
        self.pushback = 0
        self.hoarded = None

    def take_turn(self, acts):
        """Does one of `acts`, which maps each to its weight, beside a burst of Reduce calls."""
        self.pushback = 0
        burst = [self._start_reduce() for _ in range(self.random.randint(0, 10))]
        (act,) = self.random.choices(list(acts), acts.values())
        act(self)
        for case, call, expected in burst:
            if call.code() == case.code:
                self.check(case, call.result().results if case.code == Code.OK else [])
            else:
                self.failed(call, expected)
        time.sleep(self.pushback)

    def fate(self):
        """A call's timeout, whether to cancel it, and the codes that it may therefore get."""
        chance = self.random.random()
        if chance < 0.1:
            return self.random.uniform(0, 0.03), False, {Code.DEADLINE_EXCEEDED}
        return (HANG, True, {Code.CANCELLED}) if chance < 0.2 else (HANG, False, set())

    def check(self, case, results):
        assert cases.plain(results) == case.answer, f"{cases.plain(results)} is not {case.answer}"
        self.tally["right" if case.code == Code.OK else "malformed"] += 1

    def failed(self, call, expected=()):
        """Counts a call that ended with an error, for which there must be a reason."""
        code = call.code()
        if code in expected:
            self.tally[code.name.lower()] += 1
            return
        pushback = int(dict(call.trailing_metadata()).get("grpc-retry-pushback-ms", -1))
        if code == Code.RESOURCE_EXHAUSTED and pushback >= 0:
            self.pushback = pushback / 1000
            self.tally["overloaded"] += 1
            return
        assert any(text in call.details() for text in TOO_SLOW), (code, call.details())
        self.tally["stalled"] += 1

    def _start_reduce(self):
        case = self.repertoire.pick(self.random)
        timeout, cancel, expected = self.fate()
        call = self.wire.reduce.future(case.unary, timeout=timeout)
        if cancel:
            call.cancel()
        return case, call, expected

    def _stream(self, jobs, messages, timeout=HANG, expected=(), cancel_after=None):
        """Returns whether the stream ended with OK."""
        call = self.wire.stream(iter(messages), timeout=timeout)
        timer = threading.Timer(cancel_after, call.cancel)
        if cancel_after is not None:
            timer.start()
        answered = 0
        try:
            for answered, outcome in enumerate(wire.outcomes(call), 1):
                if answered > len(jobs):
                    assert outcome.code != Code.OK
                elif outcome.code == Code.RESOURCE_EXHAUSTED and outcome.status.retryable:
                    self.tally["overloaded"] += 1
                else:
                    assert outcome.code == jobs[answered - 1].code, outcome.status
                    self.check(jobs[answered - 1], outcome.results)
        except grpc.RpcError:
            self.failed(call, expected)
            return False
        finally:
            timer.cancel()
        assert answered == len(jobs)
        return True

    def _stream_to_its_fate(self, jobs, messages):
        timeout, cancel, expected = self.fate()
        delay = self.random.uniform(0, 0.03) if cancel else None
        self._stream(jobs, messages, timeout, expected, delay)

    def _some_jobs(self, most):
        """Jobs, and their frames packed into messages with no regard for where a job ends."""
        jobs = [self.repertoire.pick(self.random) for _ in range(self.random.randint(1, most))]
        frames = itertools.chain.from_iterable(case.messages for case in jobs)
        each = self.random.choice([7, 50, 200])

        def messages():
            packed = []
            for frame in frames:
                if len(packed) == each or sum(map(len, packed)) + len(frame) > wire.MIB:
                    yield b"".join(packed)
                    packed = []
                packed.append(frame)
            yield b"".join(packed)

        return jobs, messages()

    def pipeline(self):
        self._stream_to_its_fate(*self._some_jobs(300))

    def large_job(self):
        self._stream_to_its_fate([self.repertoire.large], self.repertoire.large.messages)

    def break_the_framing(self):
        jobs, messages = self._some_jobs(5)
        broken = itertools.chain(messages, [self.random.choice(cases.BROKEN_FRAMING)])
        assert not self._stream(jobs, broken, expected={Code.INVALID_ARGUMENT})

    def stall_in_mid_job(self):
        ended = threading.Event()

        def messages():
            yield from self.repertoire.large.messages[:3]
            ended.wait()

        try:
            assert not self._stream([], messages())
        finally:
            ended.set()

    def never_read(self):
        """Asks for megabytes of replies, and goes away."""
        loud = wire.message(*wire.job(0, np.ones(4000, "float32"), segment_size=1))
        call = self.wire.stream(itertools.repeat(loud.SerializeToString(), 500), timeout=HANG)
        time.sleep(self.random.uniform(0, 0.3))
        call.cancel()
        self.tally["unread"] += 1

    def merge(self):
        values = wire.scattered(self.random.getrandbits(32), 100)
        copies = self.random.randint(1, 20)
        damaged = self.random.random() < 0.2
        timeout, _, expected = self.fate()
        try:
            state = self.wire.reduce(wire.request(values, return_state=True), timeout=HANG).state
            sent = [pb.MergeRequest(state=state, finish={})] * copies
            if damaged:
                sent.append(pb.MergeRequest(state=state[:-1]))
                expected.add(Code.INVALID_ARGUMENT)
            (reply,) = self.wire.merge(iter(sent), timeout=timeout)
        except grpc.RpcError as error:
            self.failed(error, expected)
            return
        assert not damaged
        answer = cases.answer_of(np.tile(values, copies), ["sum"])
        self.check(cases.Case(b"", [], answer=answer), reply.results)


ACTS = {
    Client.pipeline: 60,
    Client.large_job: 12,
    Client.break_the_framing: 6,
    Client.merge: 6,
    Client.never_read: 2,
    Client.stall_in_mid_job: 2,
}
