"""The bar of connect(progress=True)."""

import contextlib
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

Messages = Iterator[bytes]

# A transfer that ends sooner than this shows nothing.
_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.2
_WIDTH = 30


class Bar:
    """One line on stderr for all the streams of a call, erased when they end. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._transfers = 0
        self._size: int | None = None
        self._bytes: Counter[str] = Counter()
        self._began = self._next_draw = 0.0
        self._shown = ""

    @contextlib.contextmanager
    def transfer(self, size: int | None) -> Iterator[None]:
        """Says that `size` bytes are to be sent. One that begins within another is part of that."""
        with self._lock:
            self._transfers += 1
            if self._transfers == 1:
                self._size, self._bytes, self._began = size, Counter(), time.monotonic()
                self._next_draw = self._began + _QUIET_SECONDS
        try:
            yield
        finally:
            with self._lock:
                self._transfers -= 1
                if self._transfers == 0 and self._shown:
                    self._show("")

    @contextlib.contextmanager
    def watch(
        self,
        stream: Callable[[Messages], AbstractContextManager[Messages]],
        requests: Messages,
        beside: dict[str, int],
    ) -> Iterator[Messages]:
        """Counts a stream's bytes both ways. If it fails they are taken back, to be sent again.

        With each message, it takes from `beside` the bytes that went that way in shared memory.
        """
        own: Counter[str] = Counter()
        ended = False

        def counted(messages: Messages, way: str) -> Messages:
            for message in messages:
                with self._lock:
                    if not ended:  # gRPC may ask for a request after the end.
                        size = len(message) + beside.pop(way, 0)
                        own[way] += size
                        self._bytes[way] += size
                        self._draw()
                yield message

        with self.transfer(None):
            failed = True
            try:
                with stream(counted(requests, "sent")) as replies:
                    yield counted(replies, "received")
                failed = False
            finally:
                with self._lock:
                    ended = True
                    if failed:
                        self._bytes -= own

    def _draw(self) -> None:
        now = time.monotonic()
        if now < self._next_draw:
            return
        self._next_draw = now + _REDRAW_SECONDS
        parts = [f"{size / 1e6:.0f} MB {way}" for way, size in self._bytes.items() if size >= 1e6]
        if self._size:
            share = min(self._bytes["sent"] / self._size, 1)
            parts.insert(0, f"[{'#' * int(share * _WIDTH):{_WIDTH}}] {int(100 * share):3}%")
        if parts:
            rate = self._bytes.total() / 1e6 / max(now - self._began, 1e-3)
            self._show("  ".join([*parts, f"{rate:.0f} MB/s"]))

    def _show(self, line: str) -> None:
        # Notebooks obey a carriage return, but not a terminal's code for erasing a line.
        text = f"\r{line:{len(self._shown)}}" + ("" if line else "\r")
        self._shown = line
        # A stderr that is closed or missing must not fail the transfer.
        with contextlib.suppress(OSError, ValueError, AttributeError):
            sys.stderr.write(text)
            sys.stderr.flush()
