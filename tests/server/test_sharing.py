"""What callers that share a server may take, and what they and its operator see."""

import json
import os
import queue
import subprocess

import numpy as np
import pytest
from holds import holding
from wire import (
    MIB,
    TIMEOUT,
    Code,
    OpenStream,
    array,
    bearer,
    chunk,
    columns,
    eventually,
    fails,
    header,
    job,
    pb,
    request,
    upload,
)

ADA, BOB = bearer("ada-secret"), bearer("bob-secret")
ONES = np.ones(100)
TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


@pytest.fixture
def shared(start_faulty, tmp_path):
    """Starts a server for ada, bob and the operator eve."""
    path = tmp_path / "callers"
    path.write_text("ada ada-secret\nbob bob-secret\neve eve-secret operator\neve eve2-secret\n")
    # On a GPU, jobs that fit a test are too short to take many turns.
    return lambda *flags: start_faulty("--backend", "cpu", "--callers-file", path, *flags)


def jobs(server, who, *flags):
    env = {**os.environ, "GPUREDUCE_TOKEN": f"{who}-secret", "GPUREDUCE_SERVER": server.address}
    command = ["gpureduce", "jobs", *flags]
    return subprocess.run(command, env=env, capture_output=True, check=True, text=True)


def listed(server, who, what="jobs"):
    return json.loads(jobs(server, who, "--json").stdout)[what]


def paused_columns(client, who, width):
    """A job that has sent one of its four rows, and so holds a record of 560 bytes a column."""
    first = header(0, dtype="float64", shape=[4, width], axis=[0])
    return OpenStream(client, first, chunk(np.ones(width)), metadata=who)


def paused_upload(client, who, name, size, messages):
    """An upload that has sent only its first messages, of a quarter each after the header."""
    outbox = queue.SimpleQueue()
    for message in upload(name, np.zeros(size, "uint8"), chunk_bytes=size // 4)[:messages]:
        outbox.put(message)
    call = client.upload.future(iter(outbox.get, None), timeout=TIMEOUT, metadata=who)
    call.add_done_callback(lambda _: outbox.put(None))
    return call


def usage(server, caller, resource):
    return server.metric("caller_usage", caller=caller, resource=resource)


def test_a_caller_at_its_state_limit_is_refused_while_others_go_on(shared):
    server, client = shared("--max-state-bytes", "8MiB", "--max-caller-state-bytes", "2MiB")
    paused = paused_columns(client, ADA, 3000)
    eventually(lambda: usage(server, "ada", "state_bytes") >= 3000 * 560)
    held = int(usage(server, "ada", "state_bytes"))
    assert server.metric("state_bytes") == held
    assert server.metric("limit", resource="state_bytes") == 8 * MIB

    table = np.ones((2, 1000))
    sizes = f"is {2 * MIB}, of which this caller's other jobs hold {held}"
    with fails(Code.RESOURCE_EXHAUSTED, sizes, retry=True):
        client.stats(table, axis=[0], metadata=ADA)
    assert (client.stats(table, axis=[0], metadata=BOB)["sum"] == 2).all()

    # What can never fit a caller's part is refused for good, but a dataset runs in ranges.
    wide = np.ones((2, 5000))
    refusal = paused_columns(client, BOB, 5000).receive().status
    assert "needs 2800000 bytes of memory, and max_caller_state_bytes" in refusal.message
    assert not refusal.retryable and 0 < refusal.outputs_that_fit < 2 * MIB / 560
    client.put("wide", wide, BOB)
    by_row = {"groups": {"array": array(np.zeros(2, "int32"))}, "num_groups": 1, "axis": [0]}
    assert (client.stats("wide", metadata=BOB, **by_row)["sum"] == 2).all()

    state = pb.MergeRequest(state=bytes(MIB + 1), more=True)
    with fails(Code.RESOURCE_EXHAUSTED, "max_caller_state_bytes", retry=False):
        list(client.merge(iter([state]), timeout=TIMEOUT, metadata=BOB))

    paused.call.cancel()
    eventually(lambda: server.metric("state_bytes") == 0)
    assert (client.stats(table, axis=[0], metadata=ADA)["sum"] == 2).all()


def test_a_caller_at_its_dataset_limit_is_refused_while_others_go_on(shared):
    server, client = shared("--max-dataset-bytes", "5MiB", "--max-caller-dataset-bytes", "3MiB")
    one, two, three = (np.zeros(n * MIB, "uint8") for n in (1, 2, 3))
    client.put("first", one, ADA)
    sizes = f"max_caller_dataset_bytes is {3 * MIB}, of which this caller's uploads hold {MIB}"
    with fails(Code.RESOURCE_EXHAUSTED, f"needs {3 * MIB} bytes, and {sizes}", retry=False):
        client.put("second", three, ADA)
    paused = paused_upload(client, ADA, "second", 2 * MIB, messages=1)
    eventually(lambda: usage(server, "ada", "dataset_bytes") == 3 * MIB)
    with fails(Code.RESOURCE_EXHAUSTED, f"unfinished uploads {2 * MIB}", retry=True):
        client.put("third", one, ADA)

    client.put("first", two, BOB)
    with fails(Code.RESOURCE_EXHAUSTED, f"and max_dataset_bytes is {5 * MIB}", retry=True):
        client.put("second", one, BOB)
    assert server.metric("rejected_total", reason="dataset_bytes") == 3
    paused.cancel()
    eventually(lambda: usage(server, "ada", "dataset_bytes") == MIB)
    client.put("third", two, ADA)


def test_a_caller_at_its_stream_limit_is_refused_while_others_go_on(shared):
    _, client = shared("--max-streams", 3, "--max-caller-streams", 2)

    def answered(who):
        stream = OpenStream(client, *job(0, ONES), metadata=who)
        assert stream.receive()["sum"] == 100
        return stream

    streams = [answered(ADA), answered(ADA)]
    with fails(Code.RESOURCE_EXHAUSTED, "max_caller_streams is 2", retry=True):
        answered(ADA)
    client.check(ADA)
    streams.append(answered(BOB))
    with fails(Code.RESOURCE_EXHAUSTED, "max_streams is 3", retry=True):
        answered(BOB)
    streams[0].close()
    assert streams[0].rest() == []
    answered(ADA)


def test_only_an_operator_sees_the_jobs_and_uploads_of_others(shared):
    server, client = shared()
    client.put("café, 1", ONES, ADA)
    calls = [paused_columns(client, [*ADA, ("x-request-id", "hers")], 1000)]
    eventually(lambda: server.metric("input_bytes_total") == 8000)
    calls.append(OpenStream(client, header(0, dtype="float64"), chunk(ONES), metadata=BOB))
    calls.append(paused_upload(client, BOB, "his", 4 * MIB, messages=2))
    eventually(lambda: server.metric("input_bytes_total") == 8800)
    eventually(lambda: [u["progress"] for u in listed(server, "bob", "uploads")] == [0.25])

    for who, seen in {"ada": ["ada"], "bob": ["bob"], "eve": ["ada", "bob"], "eve2": []}.items():
        listing = json.loads(jobs(server, who, "--json").stdout)
        assert {kind: [row["caller"] for row in rows] for kind, rows in listing.items()} == {
            "jobs": seen,
            "uploads": seen,
        }
    hers, his = listed(server, "eve")
    assert hers["question"].startswith("sum of float64") and hers["request_id"] == "hers"
    assert (hers["progress"], hers["input_bytes"]) == (0.25, 32000)
    assert hers["memory_bytes"] >= 1000 * 560 and hers["age_seconds"] >= his["age_seconds"] > 0
    assert (his["progress"], his["input_bytes"], his["replica"]) == (None, 800, server.address)
    uploads = [(u["name"], u["memory_bytes"]) for u in listed(server, "eve", "uploads")]
    assert uploads == [("café, 1", 800), ("his", 4 * MIB)]
    table = jobs(server, "eve").stdout
    assert "jobs: 2\n" in table and " 25% " in table and table.endswith("  his\n")

    # Seeing an upload's name gives no way to its values.
    with fails(Code.NOT_FOUND):
        client.stats("café, 1", metadata=bearer("eve-secret"))
    with fails(Code.UNAUTHENTICATED):
        client.channel.unary_unary("/gpureduce.v1.JobService/ListJobs")(b"", timeout=TIMEOUT)


def test_a_scans_progress_grows_with_its_turns(shared, tmp_path):
    server, client = shared()
    client.put("long", np.ones(5 * MIB), ADA)
    with holding(tmp_path, "reading") as hold:
        call = client.reduce.future(request("long"), timeout=TIMEOUT, metadata=ADA)
        hold.await_count(1)
        progress = []
        for _ in range(3):
            progress += [row["progress"] for row in listed(server, "ada")]
            hold.step()
    # A turn is 8 MiB.
    assert progress == pytest.approx([0, 0.2, 0.4], abs=0.01)
    assert columns(call.result().results)["sum"] == 5 * MIB
    eventually(lambda: listed(server, "ada") == [])


def test_a_long_listing_keeps_the_jobs_with_the_most_memory(shared, tmp_path):
    server, client = shared()
    (tmp_path / "stall").touch()
    streams = [OpenStream(client, *job(0, ONES) * 1010, metadata=ADA)]
    eventually(lambda: "10 more jobs" in jobs(server, "eve").stderr)
    streams.append(paused_columns(client, BOB, 1000))
    eventually(lambda: usage(server, "bob", "state_bytes") > 0)
    callers = [row["caller"] for row in listed(server, "eve")]
    assert callers == ["ada"] * 999 + ["bob"]


def test_the_counters_say_who_used_the_engine(shared):
    server, client = shared()
    for _ in range(3):
        client.stats(np.ones(100_000), metadata=ADA)
    client.stats(ONES, metadata=BOB)

    def of(counter):
        return [server.metric(f"caller_{counter}_total", caller=c) for c in ("ada", "bob", "eve")]

    assert of("jobs") == [3, 1, 0] and of("input_bytes") == [2_400_000, 800, 0]
    ada, bob, eve = of("engine_seconds")
    assert ada > 0 and bob > 0 and eve == 0
    assert ada + bob == pytest.approx(server.metric("engine_busy_seconds_total"))


def lines(server, message):
    events = map(json.loads, server.log().splitlines())
    return [event for event in events if event["message"] == message]


def test_slow_jobs_are_logged_with_their_question_however_they_end(shared):
    server, client = shared("--slow-job", "0s", "--log-format", "json")
    client.stats(np.ones((5, 2)), ["mean"], [*ADA, ("traceparent", TRACEPARENT)], axis=[0])
    stream = OpenStream(client, header(0, dtype="float64"), chunk(ONES), metadata=BOB)
    eventually(lambda: server.metric("input_bytes_total") == 880)
    stream.call.cancel()
    eventually(lambda: len(lines(server, "slow job")) == 2)
    done, cancelled = lines(server, "slow job")
    expected = {"level": "info", "caller": "ada", "input_bytes": "80", "traceparent": TRACEPARENT}
    assert expected.items() <= done.items() and done["question"].startswith("mean of float64")
    assert {"caller": "bob", "code": "CANCELLED", "input_bytes": "800"}.items() <= cancelled.items()
    assert cancelled["question"].startswith("sum of") and "traceparent" not in cancelled


def test_only_a_well_formed_traceparent_is_logged(start):
    server, client = start("--log-format", "json", "--log-level", "debug")
    later = "01" + TRACEPARENT[2:]
    cases = {
        TRACEPARENT: TRACEPARENT,
        later + "-more": later,
        TRACEPARENT + "-more": None,
        TRACEPARENT.upper(): None,
        TRACEPARENT[:-1]: None,
        "ff" + TRACEPARENT[2:]: None,
        f"00-{0:032}-{1:016}-01": None,
        f"00-{1:032}-{0:016}-01": None,
    }
    for sent in cases:
        client.check([("traceparent", sent)])
    answered = lines(server, "request answered")
    assert [line.get("traceparent") for line in answered] == list(cases.values())
    assert {line["caller"] for line in answered} == {"anonymous"}
    assert not lines(server, "slow job")
    with fails(Code.NOT_FOUND):
        client.get("nothing", [("traceparent", TRACEPARENT)])
    assert lines(server, "request failed")[0]["traceparent"] == TRACEPARENT


def test_looking_up_an_absent_name_is_no_warning(start):
    server, client = start("--log-level", "info", "--log-format", "json")
    with fails(Code.NOT_FOUND):
        client.get("nothing")
    with fails(Code.NOT_FOUND):
        client.delete("nothing")
    assert [line["method"] for line in lines(server, "request failed")] == ["Delete"]
