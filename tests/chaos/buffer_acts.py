"""The acts of raw clients that take shared buffers, and then neglect them."""

import time

import array_acts
import grpc
import wire
from acts import HANG
from callers import RAW_TOKEN, Wire

from gpureduce._buffers import Buffer


def _buffer(client):
    return Buffer.ask(client.scene.socket_address.removeprefix("unix:"), RAW_TOKEN, HANG)


def hoard(client):
    """Keeps an idle buffer, which the server takes back when another client needs the room."""
    client.hoarded = _buffer(client)


def send_no_receipt(client):
    """Asks for an answer of many pages, and gives up its buffer while the server fills it."""
    if (buffer := _buffer(client)) is None:
        return
    asked = wire.header(0, array_acts.WIDE_FILE, ["sum", "min", "argmax"], axis=[0])
    metadata = [("gpureduce-answer-buffer", buffer.id)]
    with Wire(client.scene.socket_address) as near:
        call = near.stream(iter([wire.message(asked, wire.END)]), HANG, metadata)
        try:
            next(call)
            client.tally["no_receipt"] += 1
        except grpc.RpcError:
            # A buffer that was idle for too long has been taken back.
            client.failed(call, {wire.Code.UNAVAILABLE})
        buffer.close()
        time.sleep(client.random.uniform(0, 0.02))


ACTS = {hoard: 2, send_no_receipt: 1}
