"""Uploaded datasets, from Put to Delete."""

import os
import queue
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from wire import (
    END,
    MIB,
    TIMEOUT,
    Client,
    Code,
    OpenStream,
    array,
    dataset,
    ds,
    eventually,
    fails,
    header,
    pb,
    upload,
)

ONES = np.ones(MIB // 8)


@pytest.mark.parametrize("flags", [[], ["--max-dataset-bytes", "auto"]])
def test_the_budget_follows_the_memory_that_there_is(start, flags):
    _, client = start("--backend", "cpu", *flags)
    budget = client.info(pb.GetServerInfoRequest(), timeout=TIMEOUT).limits.max_dataset_bytes
    assert 0 < budget < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def open_put(client, *messages):
    """A Put that goes on until None is put in the queue."""
    outbox = queue.SimpleQueue()
    for message in messages:
        outbox.put(message)
    call = client.upload.future(iter(outbox.get, None), timeout=TIMEOUT)
    call.add_done_callback(lambda _: outbox.put(None))
    return call, outbox


def test_an_upload_is_described_listed_replaced_and_deleted(start):
    server, client = start("--advertise-address", "127.0.0.1:7", "--max-dataset-bytes", "3MiB")
    info = client.info(b"")
    reply = client.put("température", np.arange(6, dtype="int16").reshape(2, 3), chunk_bytes=5)
    assert reply.complete
    assert reply.dataset == client.get("température")
    assert reply.dataset == ds.Dataset(
        name="température",
        dtype="DTYPE_INT16",
        shape=[2, 3],
        address="127.0.0.1:7",
        instance_id=info.instance_id,
        signature="upload int16 [2, 3]",
    )
    assert client.stats("température", axis=[0])["sum"].tolist() == [3, 5, 7]
    client.put("température", ONES)
    client.put("empty", np.zeros((0, 3)))
    assert client.stats("température")["sum"] == ONES.size
    assert client.stats("empty", ["count"], axis=[0])["count"].tolist() == [0, 0, 0]
    assert client.names() == ["empty", "température"]
    assert server.metric("dataset_bytes") == MIB
    assert server.metric("limit", resource="dataset_bytes") == 3 * MIB
    assert info.limits.max_dataset_bytes == 3 * MIB
    client.delete("température")
    assert server.metric("dataset_bytes") == 0
    for use in (client.stats, client.get, client.delete):
        with fails(Code.NOT_FOUND, "restarts"):
            use("température")
    assert server.metric("request_duration_seconds_count", method="Put", code="OK") == 3


def test_values_in_the_header_come_before_the_chunks(client):
    first = ds.PutHeader(name="typed", array={"shape": [3], "float64_values": [5, 6]})
    client.upload(iter([ds.PutRequest(header=first, chunk=np.float64(7).tobytes())]))
    assert client.stats("typed", segment_size=1)["sum"].tolist() == [5, 6, 7]


def test_another_instance_says_so(start, client):
    _, other = start()
    here = {"instance_id": client.put("mine", ONES).dataset.instance_id}
    other.put("mine", ONES)
    assert client.stats(dataset("mine", **here))["sum"] == ONES.size
    for call in (
        lambda: other.stats(dataset("mine", **here)),
        lambda: other.get("mine", **here),
        lambda: other.delete("mine", **here),
        lambda: other.put("mine", ONES, **here),
    ):
        with fails(Code.NOT_FOUND, "has restarted"):
            call()


GOOD = upload("kept", np.zeros(4), chunk_bytes=16)


@pytest.mark.parametrize(
    ("messages", "text"),
    [
        ([], "without one"),
        (GOOD[1:], "first message"),
        (GOOD[:1] + GOOD, "first message"),
        (GOOD[:2], "after 16 of the 32 bytes"),
        (GOOD + GOOD[1:2], "more arrived than the 32 bytes"),
        ([*GOOD, b"\xff"], "not a PutRequest"),
        (upload("", ONES), "name is"),
        (upload("a\nb", ONES), "control characters"),
        (upload("n" * 256, ONES), "255"),
        (upload("kept", ONES, ttl_seconds=-1), "ttl_seconds is -1"),
        (upload("kept", ONES, ttl_seconds=np.nan), "ttl_seconds is nan"),
        (upload("kept", ONES, range_end=8), "need an upload_id"),
        (upload("kept", ONES, upload_id="past", range_end=2 * MIB), "no part of"),
        *(
            ([ds.PutRequest(header={"name": "kept", "array": array(None, "int8", shape)})], "shape")
            for shape in ([], [-1, 2], [2, -2], [1] * 9, [1 << 40, 1 << 40])
        ),
    ],
)
def test_a_failed_upload_leaves_nothing_and_keeps_the_old_one(server, client, messages, text):
    client.put("kept", np.arange(4.0))
    before = server.metric("dataset_bytes")
    with fails(Code.INVALID_ARGUMENT, text):
        client.upload(iter(messages), timeout=TIMEOUT)
    assert client.stats("kept")["sum"] == 6
    assert server.metric("dataset_bytes") == before


def test_an_upload_past_the_budget_is_refused_at_its_header(start):
    server, client = start("--max-dataset-bytes", "2MiB")
    client.put("first", ONES)
    refused, _ = open_put(client, upload("large", np.ones(MIB + 1, "uint8"))[0])
    sizes = (
        f"needs {MIB + 1} bytes, and max_dataset_bytes is {2 * MIB}, of which uploads hold {MIB}"
    )
    with fails(Code.RESOURCE_EXHAUSTED, sizes, retry=False):
        refused.result()
    unfinished, _ = open_put(client, *upload("second", ONES))
    eventually(lambda: server.metric("dataset_bytes") == 2 * MIB)
    assert client.names() == ["first"]
    with fails(Code.RESOURCE_EXHAUSTED, "unfinished uploads", retry=True):
        client.put("third", ONES)
    unfinished.cancel()
    eventually(lambda: server.metric("dataset_bytes") == MIB)
    assert client.put("third", ONES).complete
    assert server.metric("rejected_total", reason="dataset_bytes") == 2


def test_an_upload_expires(start):
    server, client = start()
    client.put("lasting", np.ones(1), ttl_seconds=1000)
    client.put("brief", ONES, ttl_seconds=0.2)
    eventually(lambda: server.metric("dataset_bytes") == 8)
    assert 0 < client.get("lasting").ttl_seconds < 1000
    assert client.names() == ["lasting"]


def test_ranges_join_in_any_order_and_one_call_completes_them(client):
    values = np.arange(300_001.0)
    bounds = [0, 3, 4099, MIB + 1, values.nbytes]

    def send(i):
        fields = {"upload_id": "u", "range_begin": bounds[i], "range_end": bounds[i + 1]}
        return client.put("ranged", values, **fields).complete

    assert not send(2)
    assert "ranged" not in client.names()
    with ThreadPoolExecutor() as threads:
        assert sorted(threads.map(send, [3, 0, 1])) == [False, False, True]
    assert np.array_equal(client.stats("ranged", segment_size=1)["sum"], values)


@pytest.mark.parametrize("mishap", ["overlap", "differ", "cut short", "silence"])
def test_a_mishap_in_one_range_drops_the_upload(start, mishap):
    server, client = start("--progress-timeout", "1s" if mishap == "silence" else "60s")
    rest = {"upload_id": "u", "range_begin": 16, "range_end": MIB}
    client.put("d", ONES, upload_id="u", range_begin=0, range_end=16)
    if mishap != "silence":
        text, messages = {
            "overlap": ("overlaps", upload("d", ONES, **{**rest, "range_begin": 15})),
            "differ": ("differs", upload("e", ONES, **rest)),
            "cut short": ("ended after", upload("d", ONES, **rest)[:1]),
        }[mishap]
        with fails(Code.INVALID_ARGUMENT, text):
            client.upload(iter(messages), timeout=TIMEOUT)
        with fails(Code.ABORTED, "dropped"):
            client.put("d", ONES, **rest)
    eventually(lambda: server.metric("dataset_bytes") == 0)
    assert client.names() == []


def test_each_token_has_its_own_names(start, tmp_path):
    (tmp_path / "tokens").write_text("ann\nbob\n")
    _, client = start("--token-file", tmp_path / "tokens")
    ann, bob = ([("authorization", f"Bearer {token}")] for token in ("ann", "bob"))
    client.put("d", np.ones(1), ann)
    assert client.names([("authorization", "bearer  ann")]) == ["d"]
    assert client.names(bob) == []
    for use in (client.stats, client.get, client.delete):
        with fails(Code.NOT_FOUND):
            use("d", metadata=bob)
    client.put("d", np.ones(2), bob)
    assert [client.stats("d", metadata=who)["sum"] for who in (ann, bob)] == [1, 2]
    with fails(Code.UNAUTHENTICATED):
        client.put("d", np.ones(3))


@pytest.mark.parametrize("change", ["delete", "replace", "cancel"])
def test_a_running_query_keeps_its_dataset(start_faulty, tmp_path, change):
    server, client = start_faulty()
    values = np.arange(8.0 * MIB)
    client.put("d", values)
    (tmp_path / "stall").touch()
    stream = OpenStream(client, header(1, "d"), END)
    eventually((tmp_path / "stalled").exists)
    if change == "replace":
        client.put("d", ONES)
    else:
        client.delete("d")
    left = MIB if change == "replace" else 0
    if change == "cancel":
        stream.call.cancel()
        eventually(lambda: server.metric("active_streams") == 0)
    assert server.metric("dataset_bytes") == values.nbytes + left
    (tmp_path / "stall").unlink()
    if change != "cancel":
        assert stream.receive()["sum"] == values.size * (values.size - 1) // 2
    eventually(lambda: server.metric("dataset_bytes") == left)


def test_a_large_dataset(start):
    """GPUREDUCE_TEST_DATASET_MIB sets its size. Row r of it is r + [0, 1, 2, ...]."""
    rows = int(os.environ.get("GPUREDUCE_TEST_DATASET_MIB", "64"))
    row = np.arange(MIB // 4, dtype="float32")
    server, client = start("--max-dataset-bytes", f"{rows}MiB", "--max-queue-bytes", "128MiB")
    described = array(None, "float32", [rows, row.size])

    def send(part):
        begin, end = rows * part // 4, rows * (part + 1) // 4
        fields = {"upload_id": "u", "range_begin": begin * MIB, "range_end": end * MIB}

        def messages():
            yield ds.PutRequest(header=ds.PutHeader(name="large", array=described, **fields))
            for r in range(begin, end):
                yield ds.PutRequest(chunk=(row + np.float32(r)).tobytes())

        with Client(server.address) as connection:
            return connection.upload(messages(), timeout=500).complete

    with ThreadPoolExecutor() as threads:
        assert sum(threads.map(send, range(4))) == 1
    whole = client.stats("large", ["count", "mean", "var", "argmax"])
    assert whole["count"] == rows * row.size == whole["argmax"] + 1
    assert whole["mean"] == (rows + row.size - 2) / 2
    assert whole["var"] == float(Fraction(rows**2 + row.size**2 - 2, 12))
    assert np.array_equal(client.stats("large", ["max"], axis=[0])["max"], row + (rows - 1))
    means = client.stats(dataset("large", np.s_[::-3, 1::2]), ["mean"], axis=[1])["mean"]
    assert np.array_equal(means, np.arange(rows)[::-3] + row.size / 2)
    client.delete("large")
    eventually(lambda: server.metric("dataset_bytes") == 0)
