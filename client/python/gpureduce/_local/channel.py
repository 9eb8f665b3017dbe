"""Stands in for a gRPC channel, so that the client's calls reach a service in its own process."""

import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import grpc

from gpureduce._connection import Connection
from gpureduce._local.library import Owned, Status, library, take

_POLL_MILLISECONDS = 100  # Python sees Ctrl-C only between the library's calls.


class LocalConnection(Connection):
    def __init__(self, address: str, service: Callable[[], Owned]) -> None:
        self._service = service
        super().__init__(address, None)

    def _new_channel(self) -> Any:
        return _Channel(self._service)


class _Channel:
    """A call's timeout and metadata are ignored, since a local client sets neither."""

    def __init__(self, service: Callable[[], Owned]) -> None:
        self._service = service
        self._lock = threading.Lock()
        self._calls: weakref.WeakSet[_Call] = weakref.WeakSet()

    def unary_unary(self, path: str) -> Callable[..., bytes]:
        return partial(self._unary, path)

    def stream_stream(self, path: str) -> Callable[..., "_Call"]:
        return partial(self._stream, path)

    def close(self) -> None:
        with self._lock:
            calls = list(self._calls)
        for call in calls:
            call.cancel()

    def _start(self, path: str) -> "_Call":
        call = _Call(self._service(), path)
        with self._lock:
            self._calls.add(call)
        return call

    def _unary(self, path: str, request: bytes, **_: object) -> bytes:
        call = self._start(path)
        try:
            call.send(request)
            return next(call)
        finally:
            call.cancel()

    def _stream(self, path: str, requests: Iterator[bytes], **_: object) -> "_Call":
        call = self._start(path)
        threading.Thread(
            target=call.send_all, args=(requests,), name="gpureduce", daemon=True
        ).start()
        return call


class _Call:
    """Yields the replies, and then raises any error."""

    def __init__(self, service: Owned, path: str) -> None:
        self._library = library()
        self._call = Owned(self._library.gpureduce_free_call)
        refusal = self._library.gpureduce_start_call(service, path.encode(), self._call.out)
        self._refusal = refusal and take(refusal)
        self._input_error: Exception | None = None

    def send(self, message: bytes | None) -> bool:
        """None ends the input. Returns False if the call has ended."""
        size = len(message or b"")
        return not self._refusal and self._library.gpureduce_send(self._call, message, size)

    def send_all(self, messages: Iterator[bytes]) -> None:
        try:
            if all(self.send(bytes(message)) for message in messages):
                self.send(None)
        except Exception as error:
            self._input_error = error
            self.cancel()

    def cancel(self) -> None:
        if not self._refusal:
            self._library.gpureduce_cancel(self._call)

    def __iter__(self) -> "_Call":
        return self

    def __next__(self) -> bytes:
        event = self._refusal
        while event is None:
            reply = self._library.gpureduce_receive(self._call, _POLL_MILLISECONDS)
            event = reply and take(reply)
        if isinstance(event, bytes):
            return event
        if self._input_error:
            raise self._input_error
        raise StopIteration if event.code == grpc.StatusCode.OK else _CallError(event)


class _CallError(grpc.RpcError):  # type: ignore[misc]
    def __init__(self, status: Status) -> None:
        super().__init__(status.message)
        self._status = status

    def code(self) -> grpc.StatusCode:
        return self._status.code

    def details(self) -> str:
        return self._status.message

    def trailing_metadata(self) -> list[tuple[str, str]]:
        return [
            ("grpc-retry-pushback-ms", "0" if self._status.retryable else "-1"),
            ("gpureduce-outputs-that-fit", str(self._status.outputs_that_fit)),
        ]
