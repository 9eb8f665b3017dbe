"""A field that would have no effect is refused: an unknown one, or a finish's option on a state."""

import numpy as np
import pytest
from google.protobuf.message_factory import GetMessageClass
from wire import END, TIMEOUT, Client, Code, ds, fails, header, job, message, outcomes, pb, request

from gpureduce._proto import accumulator_pb2

FIELD_127 = b"\xf8\x07\x01"
VALUES = np.array([1.0, 2.0, 6.0])


def paths(descriptor, path=()):
    """The fields that lead to each message within a message of this type, itself included."""
    yield path
    for field in descriptor.fields:
        if field.message_type:
            yield from paths(field.message_type, (*path, field))


def with_unknown_field(descriptor, path):
    whole = inner = GetMessageClass(descriptor)()
    for field in path:
        inner = getattr(inner, field.name)
        inner = inner.add() if hasattr(inner, "add") else inner
    inner.MergeFromString(FIELD_127)
    return whole


PLACES = [
    pytest.param(method, path, id=".".join([method.name, *(field.name for field in path)]))
    for file in (pb.DESCRIPTOR, accumulator_pb2.DESCRIPTOR, ds.DESCRIPTOR)
    for service in file.services_by_name.values()
    for method in service.methods
    for path in paths(method.input_type)
]


@pytest.mark.parametrize(("method", "path"), PLACES)
def test_an_unknown_field_is_refused_in_every_message(client, method, path):
    sent = with_unknown_field(method.input_type, path)
    if method.name == "ReduceStream" and len(path) > 1:
        (frame,) = sent.frames
        bad = [frame, END] if frame.HasField("header") else [header(0, VALUES), frame]
        if frame.HasField("shared"):
            frame.chunk = b""
            bad.append(END)
        refused, after = client.run([*bad, *job(1, VALUES)])
        assert refused.code == Code.INVALID_ARGUMENT
        assert "has a field numbered 127" in refused.status.message
        assert after["sum"] == 9
        return
    call = client.channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
    text = "more than frames" if (method.name, path) == ("ReduceStream", ()) else "numbered 127"
    with fails(Code.INVALID_ARGUMENT, text):
        list(call(iter([sent.SerializeToString()]), timeout=TIMEOUT))


def test_the_error_says_where_the_field_is(client):
    sent = pb.ReduceRequest(weights={"dataset": {"slice": [{"position": 0}, {"ellipsis": {}}]}})
    sent.weights.dataset.slice[1].ellipsis.MergeFromString(FIELD_127)
    with fails(Code.INVALID_ARGUMENT, "ReduceRequest.weights.dataset.slice[1].ellipsis has"):
        client.reduce(sent, timeout=TIMEOUT)


def test_an_unknown_field_beside_a_chunk_is_refused(client):
    first, values, end = job(0, VALUES)
    values.MergeFromString(FIELD_127)
    got = outcomes(client.stream(iter([message(first, values, end, *job(1, VALUES))])))
    assert [outcome.code for outcome in got] == [Code.INVALID_ARGUMENT, Code.OK]
    chunk = ds.PutRequest(chunk=VALUES.tobytes()).SerializeToString() + FIELD_127
    start = ds.PutRequest(header={"name": "x", "array": {"dtype": "DTYPE_FLOAT64", "shape": [3]}})
    with fails(Code.INVALID_ARGUMENT, "numbered 127"):
        client.upload(iter([start, chunk]), timeout=TIMEOUT)


@pytest.mark.parametrize(("name", "value"), [("ddof", 1), ("result_dtype", "DTYPE_FLOAT32")])
def test_an_option_of_the_finish_is_refused_with_return_state(client, name, value):
    options = {name: value, "return_state": True}
    with fails(Code.INVALID_ARGUMENT, f"set finish.{name} in Merge"):
        client.reduce(request(VALUES, ["var"], **options), timeout=TIMEOUT)
    assert client.run(job(0, VALUES, ["var"], **options))[0].code == Code.INVALID_ARGUMENT


def test_the_clients_of_version_0_1_may_still_send_such_options(server, client):
    plain = client.reduce(request(VALUES, ["var"], return_state=True), timeout=TIMEOUT).state
    sent = request(VALUES, ["var"], return_state=True, ddof=1, result_dtype="DTYPE_FLOAT32")
    agent = "grpc.primary_user_agent"
    with Client(server.address, options=[(agent, "gpureduce-cpp/0.1.0")]) as old:
        assert old.reduce(sent, timeout=TIMEOUT).state == plain
    with (
        Client(server.address, options=[(agent, "gpureduce-cpp/0.10.0")]) as new,
        fails(Code.INVALID_ARGUMENT, "finish.ddof"),
    ):
        new.reduce(sent, timeout=TIMEOUT)
    sent.part.offset.append(0)
    assert client.reduce(sent, timeout=TIMEOUT).state
