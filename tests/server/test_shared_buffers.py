"""The Unix socket and its shared buffers, with a client that may break their rules."""

import fcntl
import mmap
import os
import socket
import stat
import subprocess
import threading

import numpy as np
import pytest
from servers import Server
from wire import (
    END,
    MIB,
    TIMEOUT,
    Client,
    Code,
    OpenStream,
    array,
    bearer,
    columns,
    eventually,
    fails,
    header,
    job,
    message,
    outcomes,
    request,
)

from gpureduce._proto import dataset_pb2 as ds
from gpureduce._proto import reduce_pb2 as pb

SIZE = 32 * MIB
# Not every build of Python has them.
F_ADD_SEALS, F_SEAL_FUTURE_WRITE = 1033, 0x10


class Buffer:
    """Its id is empty if the server gave none."""

    def __init__(self, server, token=""):
        self.link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.link.settimeout(TIMEOUT)
        self.link.connect(f"{server.socket_path}.memory")
        self.link.send(f"Bearer {token}".encode())
        self.id, files, _, _ = socket.recv_fds(self.link, 256, 1)
        if files:
            self.file = os.fdopen(files[0], "r+b")
            self.bytes = np.frombuffer(mmap.mmap(files[0], 0), np.uint8)
        self.as_input = [("gpureduce-input-buffer", self.id.decode())]
        self.as_answer = [("gpureduce-answer-buffer", self.id.decode())]


def shared(offset, size, kind="chunk"):
    return pb.Frame(shared={"offset": offset, "size": size}, **{kind: b""})


@pytest.fixture
def near(server):
    with Client(server.socket_address) as connected:
        yield connected


def run(client, metadata, *frames):
    return list(outcomes(client.stream(iter([message(*frames)]), TIMEOUT, metadata)))


def test_a_buffer_is_new_and_keeps_its_size(server):
    Buffer(server).bytes[:] = 7
    buffer = Buffer(server)
    assert len(buffer.bytes) == SIZE and not buffer.bytes.any()
    for size in 0, 2 * SIZE:
        with pytest.raises(PermissionError):
            buffer.file.truncate(size)
    with pytest.raises(PermissionError):
        fcntl.fcntl(buffer.file, F_ADD_SEALS, F_SEAL_FUTURE_WRITE)


def test_shared_bytes_may_end_inside_a_value_and_get_a_receipt(server, near):
    buffer, values = Buffer(server), np.arange(1000.0)
    buffer.bytes[SIZE - 8000 :] = values.view(np.uint8)
    frames = [shared(SIZE - 8000, 13), shared(SIZE - 7987, 7987)]
    [outcome] = run(near, buffer.as_input, header(0, dtype="float64"), *frames, END)
    assert outcome["sum"] == values.sum()
    assert len(buffer.link.recv(8)) == 1


@pytest.mark.parametrize(
    ("frames", "text"),
    [
        ([shared(-1, 8)], "no part of"),
        ([shared(8, -8)], "no part of"),
        ([shared(0, 0)], "no part of"),
        ([shared(SIZE - 7, 8)], "no part of"),
        ([shared(2**63 - 1, 2**63 - 1)], "no part of"),
        ([shared(0, SIZE), shared(0, 1)], "more than the buffer's"),
        ([pb.Frame(chunk=b"x", shared={"size": 1})], "not empty bytes"),
        ([pb.Frame(end={}, shared={"size": 1})], "not empty bytes"),
    ],
)
def test_a_place_outside_the_buffer_is_refused(server, near, frames, text):
    buffer = Buffer(server)
    with fails(Code.INVALID_ARGUMENT, text):
        run(near, buffer.as_input, header(0, dtype="uint8"), *frames, END)


def test_an_upload_checks_its_place_too(server, near):
    buffer = Buffer(server)
    first = ds.PutRequest(header={"name": "x", "array": array(dtype="uint8", shape=[8])})
    for metadata, second, text in [
        (buffer.as_input, ds.PutRequest(shared={"offset": SIZE, "size": 8}), "no part of"),
        (buffer.as_input, ds.PutRequest(chunk=b"x", shared={"size": 7}), "both set"),
        (None, ds.PutRequest(shared={"size": 8}), "names no gpureduce-input-buffer"),
    ]:
        with fails(Code.INVALID_ARGUMENT, text):
            near.upload(iter([first, second]), TIMEOUT, metadata)


def test_a_client_that_rewrites_its_buffer_spoils_only_its_own_answer(server, near):
    buffer, stop = Buffer(server), threading.Event()
    keys = buffer.bytes[:MIB].view(np.int64)
    groups = {"array": array(dtype="int64", shape=keys.shape), "streamed": True}
    grouped = header(0, dtype="float64", shape=keys.shape, groups=groups, num_groups=4)
    jobs = [
        [grouped, shared(0, MIB, "groups"), shared(0, MIB), END],
        [header(0, dtype="float64"), shared(0, MIB, "offsets"), shared(0, MIB), END],
    ]

    def rewrite():
        while not stop.is_set():
            for key in 1, 2**40, 3, -(2**62):
                keys[:] = key
            buffer.bytes.base.obj.madvise(mmap.MADV_REMOVE)

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        for frames in jobs * 15:
            [outcome] = run(near, buffer.as_input, *frames)
            assert outcome.code in (Code.OK, Code.INVALID_ARGUMENT), outcome.status.message
            near.check()
    finally:
        stop.set()
        writer.join()


def test_a_buffer_serves_one_call_of_its_own_caller(tmp_path):
    (tmp_path / "callers").write_text("ada ada-has-this-long-token\nbob bob-has-this-long-token\n")
    ada, bob = bearer("ada-has-this-long-token"), bearer("bob-has-this-long-token")
    with (
        Server("--callers-file", tmp_path / "callers", unix_socket=True) as server,
        Client(server.socket_address) as client,
    ):
        assert not Buffer(server).id and not Buffer(server, "wrong").id
        buffer = Buffer(server, "ada-has-this-long-token")
        with fails(Code.UNAVAILABLE, "not this caller's"):
            client.check(bob + buffer.as_input)
        stream = OpenStream(client, *job(0, np.ones(3)), metadata=ada + buffer.as_input)
        assert stream.receive()["sum"] == 3
        with fails(Code.UNAVAILABLE, "in use"):
            client.check(ada + buffer.as_input)
        stream.close()
        stream.rest()
        client.check(ada + buffer.as_input)


def test_the_budget_holds_and_a_client_that_leaves_keeps_no_pages():
    with Server("--max-shared-bytes", "70MiB", unix_socket=True) as server:
        with Client(server.socket_address) as client:
            buffers = [Buffer(server), Buffer(server)]
            for buffer in buffers:  # An unread answer keeps each from being taken back.
                client.reduce(request(np.ones(3)), TIMEOUT, buffer.as_answer)
        assert not Buffer(server).id
        assert server.metric("shared_bytes") == 2 * SIZE
        assert buffers[0].bytes[:8].view(np.float64) == 3
        buffers[0].link.close()
        eventually(lambda: server.metric("shared_bytes") == SIZE)
        assert os.fstat(buffers[0].file.fileno()).st_blocks == 0
        assert Buffer(server).id


def test_replies_wait_for_receipts_but_not_for_ever():
    with (
        Server("--progress-timeout", "1s", unix_socket=True) as server,
        Client(server.socket_address) as client,
    ):
        buffer, places = Buffer(server), []
        client.put("x", np.ones((1, 5 * MIB), np.int8))
        frames = message(header(0, "x", axis=[0]), END)
        with fails(Code.RESOURCE_EXHAUSTED, "no receipt", retry=False):
            for response in client.stream(iter([frames]), TIMEOUT, buffer.as_answer):
                places += [each.shared for reply in response.replies for each in reply.results]
        assert [place.offset for place in places] == list(range(0, SIZE, SIZE // 4))
        eventually(lambda: server.metric("state_bytes") == 0)


def test_equal_counts_travel_once_only_for_a_client_that_asks(client):
    asked = request(np.ones((2, 100)), ["count", "sum"], axis=[0])
    plain = client.reduce(asked, TIMEOUT).results
    assert columns(plain)["count"].tolist() == [2] * 100 and not plain[0].repeats
    count, total = client.reduce(asked, TIMEOUT, [("gpureduce-accept", "repeats")]).results
    assert (count.repeats, count.array.data, total) == (100, np.int64(2).tobytes(), plain[1])


def test_the_socket_alone_is_enough_and_goes_with_the_server():
    with (
        Server("--listen", "", unix_socket=True) as server,
        Client(server.socket_address) as client,
    ):
        client.check()
        paths = list(server.socket_path.parent.glob("socket*"))
        assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o666] * 2
        assert (server.ports["grpc"], server.stop()) == (0, 0)
        assert not any(path.exists() for path in paths)


def test_a_path_that_is_taken_or_unfit_is_refused(server, near, tmp_path):
    (tmp_path / "notes").write_text("keep me")
    for path, code, text in [
        (server.socket_path, 1, "another process is listening"),
        (tmp_path / "notes", 1, "is not a socket"),
        (tmp_path / "absent/socket", 1, "No such file"),
        ("x" * 101, 2, "at most 100 bytes"),
        ("", 2, "only with --unix-socket"),
    ]:
        command = ["gpureduce-server", "--listen=", "--metrics-listen=", "--backend=cpu"]
        done = subprocess.run(
            [*command, "--unix-socket", path], capture_output=True, text=True, timeout=TIMEOUT
        )
        assert (done.returncode, text in done.stderr) == (code, True), done.stderr
    assert (tmp_path / "notes").read_text() == "keep me"
    buffer = Buffer(server)
    near.check(buffer.as_input)
