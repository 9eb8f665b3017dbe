"""64 raw clients ask for many times what a server admits, and misbehave while they do. Beside them,
users of the Python package ask for all else that it offers, and misbehave too.

CHAOS_JOBS is the least number of right answers. CHAOS_SEED picks the jobs and their fates.
"""

import contextlib
import json
import math
import os
import pickle
import select
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from random import Random

import array_acts
import callers
import chunked
import holdings
import numpy as np
import pytest
import seaweed
import users
from journal import Journal
from scene import Scene
from servers import MEMORY_IS_MEASURABLE, Server
from wire import MIB, TIMEOUT, eventually

import gpureduce

JOBS = int(os.environ.get("CHAOS_JOBS", "10000"))
SEED = os.environ.get("CHAOS_SEED", "1")
ROUNDS = 4
CLIENTS = 64
PROCESSES = 16 if os.cpu_count() >= 16 else 4
DATASET_BYTES = 5 * MIB
# Each raw client always wants a stream, and five Reduce calls on average. These admit far fewer,
# but streams enough to keep most of the processes busy.
STREAMS = 14 if PROCESSES == 16 else 7
LIMITS = {
    "--max-streams": 2 * STREAMS - 1,
    "--max-caller-streams": STREAMS,
    "--max-queue-bytes": "1MiB",
    "--max-message-bytes": "1025KiB",
    "--max-state-bytes": "8MiB",
    "--max-dataset-bytes": DATASET_BYTES,
    "--max-caller-dataset-bytes": "3MiB",
    "--max-shared-bytes": 2 * STREAMS * 32 * MIB,
    "--max-jobs-per-stream": 64,
    "--progress-timeout": "500ms",
}
# What malloc may keep or give back at any moment, and the step by which CUDA's pool grows.
ALLOCATOR_SLACK_MIB = 48
# What the pool keeps for later jobs: kKeptBytes in kernels/cuda/device_memory.cc.
POOL_RESERVE_MIB = 64
# Without an S3 server the rest still runs, and the skip fails any run that allows none.
_NO_S3 = pytest.mark.skip(reason="S3 WAS LEFT OUT of the chaos run: there is no weed on PATH")
WITH_S3 = [True] if seaweed.PROGRAM else [False, pytest.param(True, marks=_NO_S3)]


class Crowd:
    """A crowd.py process."""

    def __init__(self, name, clients):
        script = Path(__file__).with_name("crowd.py")
        self.process = subprocess.Popen(
            [sys.executable, script, f"{SEED}/{name}", str(clients)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def enter(self, scene_file):
        self.process.stdin.write(bytes(scene_file) + b"\n")

    def begin(self, quota):
        self.process.stdin.write(b"%d\n" % quota)

    def tally(self):
        assert select.select([self.process.stdout], [], [], TIMEOUT + JOBS / 5000)[0], "a hang"
        line = self.process.stdout.readline()
        assert line, "a client failed: see its traceback"
        return Counter(json.loads(line))

    def run_and_kill(self, random):
        """Freezes it in the middle of its calls, and then kills it."""
        self.begin(0)
        self.tally()
        time.sleep(random.uniform(0.1, 0.4))
        self.process.send_signal(signal.SIGSTOP)
        time.sleep(random.uniform(0, 0.8))
        self.process.kill()
        assert self.process.wait() == -signal.SIGKILL, "a client failed: see its traceback"

    def finish(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def everyone():
    """The crowds, and then a victim for each round. They load their libraries while S3 starts."""
    sizes = [CLIENTS // PROCESSES] * PROCESSES + [8] * ROUNDS
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Crowd(number, size)) for number, size in enumerate(sizes)]


@pytest.fixture(params=WITH_S3, ids=lambda wanted: "with S3" if wanted else "without S3")
def s3_port(request):
    return request.getfixturevalue("s3").port if request.param else None


@pytest.fixture
def server(tmp_path, s3_port):
    (tmp_path / "data").mkdir()
    (tmp_path / "callers").write_text(callers.FILE)
    flags = LIMITS | {"--data-dir": tmp_path / "data", "--callers-file": tmp_path / "callers"}
    if s3_port:
        flags["--s3"] = f"{chunked.BUCKET}=s3://{seaweed.PRIVATE}/{chunked.BUCKET}"
    env = seaweed.environment(s3_port) if s3_port else None
    with Server(*(f"{k}={v}" for k, v in flags.items()), env=env, unix_socket=True) as running:
        yield running


@pytest.fixture
def scene(tmp_path, s3_port, server):
    np.save(tmp_path / "data" / array_acts.WIDE_FILE, array_acts.wide()[0])
    (tmp_path / "journal").touch()
    return Scene(
        server.address,
        server.socket_address,
        chunked.on_disk(tmp_path / "data", tmp_path / "originals"),
        chunked.in_bucket(seaweed.Writer(s3_port), tmp_path / "originals") if s3_port else [],
        Journal(tmp_path / "journal"),
    )


def check_coverage(server, scene, tally):
    """No kind of act, and no kind of refusal, may have been left out."""
    assert tally["right"] >= JOBS
    for act, share in users.shares(scene).items():
        assert tally[act.__name__] >= share * JOBS, act.__name__
    assert {"malformed", "cancelled", "deadline_exceeded", "overloaded"} <= set(tally)
    assert {"put", "right_of_dataset", "user_cancelled", "user_deadline_exceeded"} <= set(tally)
    assert all(server.metric("rejected_total", reason=r) for r in ["streams", "queue_bytes"])
    assert all(server.metric("chunk_reads_total", result=r) for r in ["hit", "miss"])


def test_chaos_leaves_no_wrong_answer_no_hang_and_nothing_held(
    everyone, tmp_path, s3_port, server, scene
):
    random, tally, usage = Random(SEED), Counter(), []
    scene_file = tmp_path / "scene"
    scene_file.write_bytes(pickle.dumps(scene))
    for crowd in everyone:
        crowd.enter(scene_file)
    crowds, victims = everyone[:PROCESSES], everyone[PROCESSES:]

    def descriptors():
        return holdings.descriptors(server, tmp_path / "data", s3_port)

    descriptors_at_first = descriptors()
    with contextlib.ExitStack() as stack:
        raw = stack.enter_context(callers.Wire(server.address))
        user = stack.enter_context(callers.Wire(server.address, callers.USER_TOKEN))
        gpu = stack.enter_context(gpureduce.connect(server.address, callers.USER_TOKEN, TIMEOUT))
        backend, room_at_first = gpu.info()["backend"], holdings.room(raw)
        array_acts.check_that_ranges_are_needed(raw)
        for crowd in everyone:
            crowd.tally()

        def settle():
            eventually(lambda: holdings.is_empty(server, [raw, user], DATASET_BYTES))
            eventually(lambda: holdings.room(raw) == room_at_first)
            return holdings.memory(server, backend)

        # Each act once, since a GPU takes memory for good when it first runs a kernel.
        crowds[0].begin(1)
        crowds[0].tally()
        usage_at_first, began = settle(), time.monotonic()
        for victim in victims:
            for crowd in crowds:
                crowd.begin(math.ceil(JOBS / ROUNDS / PROCESSES))
            victim.run_and_kill(random)
            for crowd in crowds:
                tally += crowd.tally()
            usage.append(settle())
            parts = scene.journal.audit(gpu)
        seconds = time.monotonic() - began
    for crowd in crowds:
        crowd.finish()

    right = tally["right"] + tally["right_of_dataset"]
    right += sum(tally[act.__name__] for act in users.shares(scene))
    print(
        f"\n{right} right answers on {backend} in {seconds:.1f} s, {right / seconds:.0f} a second"
    )
    print(", ".join(f"{count} {ending}" for ending, count in tally.most_common()))
    print(f"The accumulator has each of its {parts} parts once.")
    for name, level in usage_at_first.items():
        print(f"{name} at first: {level}, and after each round: {[each[name] for each in usage]}")

    check_coverage(server, scene, tally)
    eventually(lambda: descriptors() <= descriptors_at_first)
    # A clean exit is also what makes LeakSanitizer look.
    assert server.stop() == 0
    for name in usage[0] if MEMORY_IS_MEASURABLE else []:
        levels = [each[name] for each in usage]
        assert levels[-1] <= max(levels[: ROUNDS // 2]) + ALLOCATOR_SLACK_MIB
    if backend == "cuda":
        grown = usage[-1]["device MiB"] - usage_at_first["device MiB"]
        assert grown <= POOL_RESERVE_MIB + ALLOCATOR_SLACK_MIB
