"""Reads the caller's iterator ahead of a stream, and keeps what may have to be sent again."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Generic, TypeVar

from gpureduce._wire import CHUNK_BYTES

# The memory for entries that have been read and not released. Each is charged its length and a
# little more, which bounds their number too, and leaves room in a message for a header each.
_WINDOW_BYTES = 16 << 20
_ENTRY_BYTES = 512

Entry = TypeVar("Entry", bound=Sized)


def _cost(entries: Sequence[Sized]) -> int:
    return sum(map(len, entries)) + _ENTRY_BYTES * len(entries)


class Outbox(Generic[Entry]):
    """Pulls frames on a thread of its own, and joins all that are waiting into a message.

    So no entry waits for the next, and a fast producer still gets large messages. `entries` must
    not raise. With `acknowledged`, an entry is kept for `rewind` until it is acknowledged.
    Otherwise all are kept while they fit in most of the window, and none after that.

    `entries` may append to `notes` before each entry, and the outbox keeps the two in step. Pairs
    of them would keep the garbage collector busy.
    """

    def __init__(
        self, entries: Iterator[Entry], *, acknowledged: bool, notes: list[object] | None = None
    ) -> None:
        self._acknowledged = acknowledged
        self._notes = [] if notes is None else notes
        # Guards all that follows, but the feeder appends and reads without it: it takes the lock
        # only if someone wants waking or the window is full.
        self._changed = threading.Condition()
        self._unsent: deque[Entry] = deque()
        self._sent: list[Entry] = []
        self._wanted = False
        self._allowance = _WINDOW_BYTES  # The total cost that the feeder may reach.
        self._turn = 0  # Tells the current stream's sender from those of failed streams.
        self._forgot = self._exhausted = self._closed = False
        threading.Thread(target=self._feed, args=(entries,), name="gpureduce", daemon=True).start()

    def wait(self) -> bool:
        """Blocks until there is something to send, or returns False if there never will be."""
        with self._changed:
            self._changed.wait_for(self._ready)
            return bool(self._unsent) and not self._closed

    def is_empty(self) -> bool:
        with self._changed:
            return not (self._unsent or self._sent)

    def messages(
        self, join: Callable[[list[Entry], list[object]], bytes], idle_limit: float | None = None
    ) -> Iterator[bytes]:
        """What to send on one stream. It ends with the entries, on `rewind`, or when idle."""
        turn = self._turn
        return iter(lambda: join(*self._take(turn, idle_limit)), b"")

    def oldest(self) -> tuple[Entry, object] | None:
        """The first entry that was sent and not acknowledged, and its note."""
        with self._changed:
            return (self._sent[0], self._notes[0]) if self._sent else None

    def acknowledge(self, count: int) -> int:
        """Forgets the oldest entries that were sent, and returns their cost for `release`."""
        with self._changed:
            cost = _cost(self._sent[:count])
            del self._sent[:count], self._notes[:count]
            return cost

    def release(self, cost: int) -> None:
        with self._changed:
            self._allowance += cost
            self._changed.notify_all()

    def rewind(self) -> bool:
        """Takes back what was sent and not acknowledged. Returns False if some of it is gone."""
        with self._changed:
            self._turn += 1
            self._unsent.extendleft(reversed(self._sent))
            self._sent.clear()
            self._changed.notify_all()
            return not self._forgot

    def close(self) -> None:
        with self._changed:
            self._closed = self._wanted = True
            self._changed.notify_all()

    def _feed(self, entries: Iterator[Entry]) -> None:
        total = 0
        for entry in entries:
            self._unsent.append(entry)
            total += len(entry) + _ENTRY_BYTES
            if self._wanted or total > self._allowance:
                with self._changed:
                    self._wanted = False
                    self._changed.notify_all()
                    while total > self._allowance and not self._closed:
                        self._changed.wait()
                    if self._closed:
                        return
        with self._changed:
            self._exhausted = True
            self._changed.notify_all()

    def _ready(self) -> bool:
        # Set before looking, so that an entry appended after the look is sure to wake us.
        self._wanted = True
        return bool(self._unsent) or self._exhausted or self._closed

    def _take(self, turn: int, idle_limit: float | None) -> tuple[list[Entry], list[object]]:
        with self._changed:
            self._changed.wait_for(lambda: turn != self._turn or self._ready(), idle_limit)
            if turn != self._turn or self._closed:
                return [], []
            batch, size, unsent = [], 0, self._unsent
            while unsent and size < CHUNK_BYTES:
                batch.append(entry := unsent.popleft())
                size += len(entry) + _ENTRY_BYTES
            notes = self._notes[len(self._sent) : len(self._sent) + len(batch)]
            self._sent += batch
            if not self._acknowledged and (
                self._forgot or _cost(self._sent) > _WINDOW_BYTES * 3 // 4
            ):
                self._forgot = True
                self.release(self.acknowledge(len(self._sent)))
        return batch, notes
