"""Memory that a server on this machine shares with us. docs/protocol.md has the rules."""

import contextlib
import mmap
import os
import socket
import threading
import weakref
from collections.abc import Iterator

import numpy as np

# So many messages may be unread, each in a part of its own. With two, we write one while the server
# reads the other. More would make messages shorter, and each costs Python time.
_SPACES = 2
# A server that is this slow to give a buffer is left to the call's own deadline and retries.
_GRANT_SECONDS = 1.0

_links: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def shares_memory(address: str) -> bool:
    return address.startswith("unix:")


def _leave_to_parent() -> None:
    """A forked child that kept a buffer could write over, or free, the values of its parent's call.

    Closing ends only the child's hold on a link, where a shutdown would end the parent's too.
    """
    for link in _links:
        link.close()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_leave_to_parent)


class Buffer:
    """One call at a time uses it, for its input or for its answer."""

    def __init__(self, link: socket.socket, id: str, file: int) -> None:
        self.id = id
        self._link = link
        _links.add(link)
        self.memory = np.frombuffer(mmap.mmap(file, 0), np.uint8)
        self.space_bytes = len(self.memory) // _SPACES
        self._unread = 0
        self._next_space = 0

    def __del__(self) -> None:
        self._link.close()  # A client need not be closed.

    @classmethod
    def ask(cls, path: str, token: str, seconds: float) -> "Buffer | None":
        """Nothing if the server whose Unix socket is at `path` has none to give."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as unless_granted:
            link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            unless_granted.enter_context(link).settimeout(seconds)
            link.connect(f"{path}.memory")
            link.send(f"Bearer {token}".encode(), socket.MSG_NOSIGNAL)
            id, files, _, _ = socket.recv_fds(link, 256, 1)
            for file in files:
                try:
                    link.settimeout(None)
                    buffer = cls(link, id.decode(), file)
                finally:
                    os.close(file)
                unless_granted.pop_all()
                return buffer
        return None

    def is_open(self) -> bool:
        """Takes in the server's receipts. False if it has taken the buffer back."""
        try:
            while self._link.recv(1, socket.MSG_DONTWAIT):
                self._unread -= 1
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def take_space(self) -> int | None:
        """Waits for room for a message of input, and gives its offset; or nothing, once closed."""
        if self._unread == _SPACES:
            try:
                if not self._link.recv(1):
                    return None
            except OSError:
                return None
            self._unread -= 1
        # Short transfers keep to the same few pages.
        space = self._next_space if self._unread else 0
        self._next_space, self._unread = (space + 1) % _SPACES, self._unread + 1
        return space * self.space_bytes

    def send_receipt(self) -> None:
        """Lets the server write over the values of the oldest reply that has had none."""
        with contextlib.suppress(OSError):  # It has stopped, which the call hears if it matters.
            self._link.send(b"r", socket.MSG_NOSIGNAL)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)  # Wakes a thread that waits for room.
        self._link.close()


class Buffers:
    """A client's buffers that no call is using. Thread-safe."""

    def __init__(self, token: str | None) -> None:
        self._token = token or ""
        self._lock = threading.Lock()
        self._spare: dict[str, list[Buffer]] = {}
        self._closed = False

    @contextlib.contextmanager
    def borrow(self, address: str, time_left: float | None) -> Iterator[Buffer | None]:
        """Nothing unless `address` is a Unix socket whose server has room."""
        if (buffer := self._take(address, time_left)) is None:
            yield None
            return
        try:
            yield buffer
        except BaseException:
            buffer.close()  # Receipts may be missing, and gRPC's thread may still be writing.
            raise
        with self._lock:
            if self._closed:
                buffer.close()
            else:
                self._spare.setdefault(address, []).append(buffer)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for spare in self._spare.values():
                while spare:
                    spare.pop().close()

    def _take(self, address: str, time_left: float | None) -> Buffer | None:
        if not shares_memory(address):
            return None
        with self._lock:
            while spare := self._spare.get(address):
                if (buffer := spare.pop()).is_open():
                    return buffer
                buffer.close()
        seconds = _GRANT_SECONDS if time_left is None else min(time_left, _GRANT_SECONDS)
        return Buffer.ask(address.removeprefix("unix:").removeprefix("//"), self._token, seconds)
