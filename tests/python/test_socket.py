"""What the client does with shared memory, and when it has none."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from exact import assert_same
from faults import fails_with
from servers import Server
from wire import MIB, eventually

import gpureduce

X = np.arange(3_000_000.0)
TOTAL = X.sum()


@pytest.fixture
def own():
    with Server(unix_socket=True) as server:
        yield server


@pytest.mark.parametrize(
    "transfer",
    [
        lambda gpu: gpu.sum(X),
        lambda gpu: gpu.sum(iter([X])),
        lambda gpu: gpu.sum(np.ones(MIB // 2, np.int8), weights=X[: MIB // 2]),
        lambda gpu: gpu.put(X),
        lambda gpu: gpu.sum(gpu.put(np.ones((MIB // 8, 1), np.int8)), axis=1),
        lambda gpu: gpu.sum(np.ones((MIB // 8, 1), np.int8), axis=1),
    ],
)
def test_large_values_go_through_shared_memory_which_closing_frees(own, transfer):
    with gpureduce.connect(own.socket_address) as gpu:
        transfer(gpu)
        assert own.shared_memory() >= MIB
    eventually(lambda: own.metric("shared_bytes") == own.shared_memory() == 0)


def test_small_calls_take_no_buffer_and_large_ones_keep_theirs(own):
    with gpureduce.connect(f"unix://{own.socket_path}", connections=1) as gpu:
        assert gpu.sum(X[:1000]) == X[:1000].sum()
        assert own.metric("shared_bytes") == 0
        for _ in range(5):
            assert gpu.sum(X) == TOTAL
        assert own.metric("shared_bytes") == 32 * MIB


@pytest.mark.parametrize("mib, parts", [(31, 1), (32, 2), (72, 3), (128, 3)])
def test_parts_grow_slowly_with_the_size_to_more_than_there_are_connections(own, mib, parts):
    many = np.ones(mib * MIB, np.int8)
    with gpureduce.connect(own.socket_address, connections=2) as gpu:
        assert gpu.sum(many) == len(many)
    eventually(lambda: own.metric("request_duration_seconds_count", method="ReduceStream") == parts)


def test_a_failed_job_spoils_no_later_one(server):
    with gpureduce.connect(server.socket_address, connections=1) as gpu:
        for _ in range(3):
            with fails_with("INVALID_ARGUMENT", "groups"):
                gpu.sum(X, groups=np.full(len(X), 7), num_groups=2)
            assert gpu.sum(X) == TOTAL


@pytest.mark.parametrize("budget", [0, 64])
def test_past_the_budget_values_go_through_the_socket(budget):
    def work(_):
        with gpureduce.connect(server.socket_address) as gpu:
            assert_same(gpu.max(X.reshape(-1, 100), axis=1), X[99::100])
            assert gpu.sum(gpu.put(X)) == TOTAL
            return server.metric("shared_bytes")

    with (
        Server("--max-shared-bytes", f"{budget}MiB", unix_socket=True) as server,
        ThreadPoolExecutor(3) as threads,
    ):
        assert max(threads.map(work, range(3))) <= budget * MIB


def test_an_idle_clients_buffer_goes_to_a_busy_one():
    with (
        Server("--max-shared-bytes", "32MiB", unix_socket=True) as server,
        gpureduce.connect(server.socket_address, connections=1) as idle,
        gpureduce.connect(server.socket_address, connections=1) as busy,
    ):
        assert idle.sum(X) == TOTAL
        small = X[: 2 * MIB // 8]
        eventually(lambda: busy.sum(small) == small.sum() and server.shared_memory() == 2 * MIB)
        assert idle.sum(X) == TOTAL


def test_a_restarted_server_gives_new_buffers(tmp_path):
    with gpureduce.connect(f"unix:{tmp_path}/socket", retry_for=30) as gpu:
        for _ in range(2):
            with Server("--unix-socket", tmp_path / "socket") as server:
                assert gpu.sum(X) == TOTAL
                assert server.shared_memory() > 0


def test_tokens_apply(tmp_path):
    (tmp_path / "tokens").write_text("a-token-for-this-test-only\n")
    with Server("--token-file", tmp_path / "tokens", unix_socket=True) as server:
        with (
            gpureduce.connect(server.socket_address, "wrong") as gpu,
            fails_with("UNAUTHENTICATED"),
        ):
            gpu.sum(X)
        with gpureduce.connect(server.socket_address, "a-token-for-this-test-only") as gpu:
            assert gpu.sum(X) == TOTAL
            assert server.shared_memory() > 0


@pytest.mark.parametrize(
    "work",
    [
        "gpu.sum(itertools.repeat(x))",
        "while True: gpu.drop(gpu.put(x, ttl=0.1))",
        "while True: gpu.sum(x[:, None], axis=1)",
    ],
)
def test_a_client_that_is_killed_in_mid_job_leaves_nothing(own, work):
    program = f"""if True:
        import itertools, numpy, gpureduce
        gpu, x = gpureduce.connect({own.socket_address!r}), numpy.ones(1 << 22, "int32")
        {work}
    """
    with subprocess.Popen([sys.executable, "-c", program]) as victim:
        try:
            eventually(lambda: own.shared_memory() > 0 and own.metric("active_streams") > 0)
        finally:
            victim.kill()
    with gpureduce.connect(own.socket_address) as gpu:
        assert gpu.sum(X) == TOTAL
    gauges = ["shared_bytes", "queue_bytes", "state_bytes", "active_streams"]
    eventually(lambda: not any(map(own.metric, gauges)) and own.shared_memory() == 0)


FORKS = """
import os, sys, numpy, gpureduce
gpu = gpureduce.connect(sys.argv[1], connections=1)
gpu.sum(numpy.ones(1 << 20))
if os.fork():
    os._exit(0)
print("forked", flush=True)
sys.stdin.read()
os._exit(0)
"""


def test_a_forked_child_has_no_part_in_its_parents_buffers(own):
    """Or it could write over the input of its parent's call, and would keep them after its end."""
    command = [sys.executable, "-W", "ignore", "-c", FORKS, own.socket_address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"forked\n"
        eventually(lambda: own.metric("shared_bytes") == 0)
