"""How the large values of one RPC travel: in shared buffers, or else in its messages."""

import io
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gpureduce._buffers import Buffer
from gpureduce._proto import reduce_pb2 as pb
from gpureduce._wire import CHUNK_BYTES, Array, Chunk, Frame

# A smaller chunk is copied sooner than another thread could use the GIL.
_LEAST_BYTES_WITHOUT_GIL = 256 << 10


class Carrier:
    """gRPC's thread makes the requests, while another reads the answer."""

    def __init__(self, input: Buffer | None = None, answer: Buffer | None = None) -> None:
        self.answer_buffer = answer
        self._input_buffer = input
        # Each copy hands the GIL to another thread, which costs as much as copying half a MiB.
        self.chunk_bytes = input.space_bytes if input else CHUNK_BYTES
        # An older server ignores metadata, where it would refuse a field.
        self.metadata = [("gpureduce-accept", "repeats")]
        for way, buffer in (("input", input), ("answer", answer)):
            if buffer:
                self.metadata.append((f"gpureduce-{way}-buffer", buffer.id))
        # What has gone through the buffers, until the progress bar takes it.
        self.uncounted: Counter[str] = Counter()
        self._drafts: dict[int, io.BytesIO] = {}
        self._draft_turns = itertools.cycle(range(2))

    def messages(self, frames: Iterable[Frame]) -> Iterator[bytes]:
        """The requests for frames that are all at hand, so that each may wait for the next."""
        if self._input_buffer is None:
            return map(self._alone, frames)
        batches = _batches(frames, self._input_buffer.space_bytes)
        return itertools.takewhile(bool, map(self.message, batches))

    def message(self, frames: Sequence[Frame]) -> bytes:
        """One request, of a few MiB at most. Empty if there are no frames, or the RPC is over."""
        buffer = self._input_buffer
        if buffer is None or not any(isinstance(frame, Chunk) for frame in frames):
            return b"".join(map(bytes, frames))
        if (end := buffer.take_space()) is None:
            return b""
        parts: list[bytes] = []
        for field, alike in itertools.groupby(frames, lambda frame: getattr(frame, "field", None)):
            run = list(alike)
            if field is None:
                parts += map(bytes, run)
                continue
            chunks, begin = [each for each in run if isinstance(each, Chunk)], end
            for chunk in chunks:
                buffer.memory[end : end + len(chunk)] = np.frombuffer(chunk.data, np.uint8)
                end += len(chunk)
            parts.append(chunks[0].shared(pb.SharedBytes(offset=begin, size=end - begin)))
            self.uncounted["sent"] += end - begin
        return b"".join(parts)

    def shared_values(self, place: pb.SharedBytes) -> Array:
        if self.answer_buffer is None:
            return np.empty(0, np.uint8)  # The answer then proves incomplete.
        self.uncounted["received"] += place.size
        return self.answer_buffer.memory[place.offset : place.offset + place.size]

    def _alone(self, frame: Frame) -> bytes:
        """grpcio takes only bytes, and holds the GIL while it copies them, which is what bounds an
        upload. So our copy is NumPy's, which does not, into the very bytes that a BytesIO gives.
        Two take turns, since one would copy itself again while grpcio holds its last message.
        """
        if isinstance(frame, bytes) or len(frame) < _LEAST_BYTES_WITHOUT_GIL:
            return bytes(frame)
        prefix, turn = frame.prefix(), next(self._draft_turns)
        size = len(prefix) + len(frame)
        draft = self._drafts.get(turn)
        if draft is None or draft.seek(0, io.SEEK_END) != size:
            draft = self._drafts[turn] = io.BytesIO(bytes(size))
        with draft.getbuffer() as view:
            view[: len(prefix)] = prefix
            np.frombuffer(view, np.uint8)[len(prefix) :] = np.frombuffer(frame.data, np.uint8)
        return draft.getvalue()


def _batches(frames: Iterable[Frame], most_bytes: int) -> Iterator[list[Frame]]:
    """Frames other than chunks stay in the message, so they end its batch."""
    batch: list[Frame] = []
    size = 0
    for frame in frames:
        if size + len(frame) > most_bytes and isinstance(frame, Chunk):
            yield batch
            batch, size = [], 0
        batch.append(frame)
        size += len(frame)
        if isinstance(frame, bytes):
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
