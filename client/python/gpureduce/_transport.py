"""Connections to the replicas, and calls that are retried across them."""

import contextlib
import copy
import itertools
import math
import queue
import random
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent import futures
from functools import partial
from typing import Any, TypeVar

import grpc

from gpureduce._buffers import Buffers, shares_memory
from gpureduce._carrier import Carrier
from gpureduce._connection import Connection, Method
from gpureduce._errors import Error, Failure, InvalidArgumentError, TooManyOutputsError
from gpureduce._progress import Bar
from gpureduce._route import Home, Route

T = TypeVar("T")
_Metadata = tuple[tuple[str, str], ...]

# The seconds for which a call is retried, unless the caller says. Overload passes, while an
# address that nothing answers is more often a mistake.
_RETRY_UNAVAILABLE = 3.0
_RETRY_OVERLOAD = 60.0
_FIRST_BACKOFF = 0.02
_MAX_BACKOFF = 0.5
_POLL_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait without a limit.
# A request this small seldom meets a full socket, so it does without Call._in_time.
_SURELY_BUFFERED_BYTES = 64 << 10
_MIN_CHANNEL_SECONDS = 1.0  # So that a name is not looked up again at every retry.
# The least share of an array that is worth a stream of its own.
_MIN_SHARE_BYTES = 8 << 20


class Pool:
    """The connections of a client, and its settings for calls. Thread-safe."""

    def __init__(
        self,
        addresses: Sequence[str],
        connections: int,
        credentials: Any,
        token: str | None,
        timeout: float | None,
        retry_for: float | None,
        progress: bool,
    ) -> None:
        self.addresses = addresses
        self.shares_memory = all(map(shares_memory, addresses))
        self.width = connections
        # Neighbours lead to different replicas.
        self.connections = [
            self._connect(address, credentials) for _ in range(connections) for address in addresses
        ]
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        self.buffers = Buffers(token)
        self.timeout = timeout
        self.retry_for = retry_for
        self.progress = progress
        self.closed = False
        self.turns = itertools.count(random.SystemRandom().randrange(len(self.connections)))
        self._credentials = credentials
        self._lock = threading.Lock()
        self._routes: dict[tuple[str, str], Route[Connection]] = {}
        self._retired: list[Any] = []
        # gRPC closes each of these once no call holds it.
        self._replaced: weakref.WeakSet[Any] = weakref.WeakSet()

    def in_place(self, question: Any, x: Any) -> Any:
        """The results or the state, if they can be had without sending anything. Otherwise None."""
        return None

    def shares_that_pay(self, size: int) -> int:
        """The most streams over which it pays to spread so many bytes."""
        shares = size // _MIN_SHARE_BYTES
        # Python starts its streams one at a time, and each start takes about as long as copying the
        # least share through shared memory. The total time is then shortest at the square root.
        return math.isqrt(shares) if self.shares_memory else shares

    def route(self, home: Home) -> Route[Connection]:
        way = (home.via, home.address)
        with self._lock:
            if way not in self._routes:
                shared = [each for each in self.connections if each.address == home.via]
                shared = shared or self.connections  # The handle is from another client.
                own = home.address not in ("", shared[0].address) and not self.closed
                direct = [
                    self._connect(home.address, self._credentials, known_as=shared[0].address)
                    for _ in range(self.width if own else 0)
                ]
                self._routes[way] = Route(shared, direct)
            return self._routes[way]

    def renew(self) -> None:
        """Gives later calls new channels. Those in progress go on with the old."""
        with self._lock:
            if not self.closed:
                for connection in self._all():
                    self._retired.append(connection.channel)
                    connection.open()

    def resolve_again(self, addresses: Collection[str]) -> None:
        """Gives these addresses new channels, which look their names up at once.

        After a failed lookup, a channel waits up to two minutes for the next. No option shortens
        that, and Python cannot reset it.
        """
        with self._lock:
            for connection in () if self.closed else self._all():
                age = time.monotonic() - connection.opened
                if connection.address in addresses and age > _MIN_CHANNEL_SECONDS:
                    self._replaced.add(connection.channel)
                    connection.open()

    def close(self) -> None:
        with self._lock:
            self.closed = True
            channels = [connection.channel for connection in self._all()]
            retired, self._retired = [*self._retired, *self._replaced], []
        self.buffers.close()
        for channel in channels:
            channel.close()
        for channel in retired:  # Closing one that is stuck never ends.
            threading.Thread(target=channel.close, name="gpureduce", daemon=True).start()

    def _connect(self, address: str, credentials: Any, known_as: str | None = None) -> Connection:
        return Connection(address, credentials, known_as)

    def _all(self) -> list[Connection]:
        return self.connections + [each for route in self._routes.values() for each in route.direct]


class Call:
    """One call of the client, with one deadline and request id for all its RPCs. Thread-safe."""

    def __init__(self, pool: Pool, *, endless: bool = False) -> None:
        self.pool = pool
        self._id = uuid.uuid4().hex
        self._metadata = (*pool.metadata, ("x-request-id", self._id))
        self._bar = Bar() if pool.progress else None
        self._deadline = None
        if pool.timeout is not None and not endless:
            self._deadline = time.monotonic() + pool.timeout
        self._reset()

    def _reset(self) -> None:
        self._cancelled = threading.Event()
        self._reason: BaseException | None = None
        self._lock = threading.Lock()
        self._streams: list[Any] = []

    def branch(self) -> "Call":
        """Some of this call's RPCs, which can be cancelled while the rest goes on."""
        branch = copy.copy(self)
        branch._reset()
        return branch

    def run(
        self,
        attempt: Callable[[Connection], T],
        rewind: Callable[[], bool] | None = None,
        home: Home | None = None,
    ) -> T:
        """Attempts on one replica after another, and backs off each time that all have failed.

        `rewind` prepares the input for another attempt, and says whether it could. With `home`,
        that is the only replica.
        """
        pool, backoff = self.pool, _FIRST_BACKOFF
        first_failure, first_turn = None, next(pool.turns)
        failures: dict[str, Failure] = {}
        for attempts in itertools.count(1):
            connection = pool.connections[(first_turn + attempts) % len(pool.connections)]
            self.check_alive()
            try:
                return pool.route(home).reach(attempt, rewind) if home else attempt(connection)
            except Failure as caught:
                failure = caught
            except ValueError:  # What gRPC raises on a closed channel.
                self.check_alive()
                raise
            except KeyboardInterrupt:  # Raised inside gRPC, it can leave a channel locked for good.
                pool.renew()
                raise
            self.check_alive()
            address = failure.address or connection.address
            failures[address] = failure
            if not failure.retryable:
                raise self.error(failure.code, f"{address}: {failure}", failure.outputs_that_fit)
            if rewind and not rewind():
                message = f"{address}: {failure}; an iterator cannot be sent again"
                raise self.error(failure.code, message)
            first_failure = first_failure or time.monotonic()
            if home or attempts % len(pool.addresses) == 0:
                # Not sooner: a new channel waits for a silent host, while others might answer.
                unavailable = grpc.StatusCode.UNAVAILABLE
                pool.resolve_again(
                    [at for at, each in failures.items() if each.code == unavailable]
                )
                self._back_off(failures, backoff, time.monotonic() - first_failure)
                backoff = min(2 * backoff, _MAX_BACKOFF)
        raise AssertionError("unreachable")

    @contextlib.contextmanager
    def carrier(
        self, connection: Connection, *, large_input: bool = False, large_answer: bool = False
    ) -> Iterator[Carrier]:
        """For one RPC, which must have succeeded unless this ends with an exception."""
        with contextlib.ExitStack() as loans:
            borrow = partial(self.pool.buffers.borrow, connection.address, self._time_left())
            yield Carrier(
                loans.enter_context(borrow()) if large_input else None,
                loans.enter_context(borrow()) if large_answer else None,
            )

    def unary(self, method: Method, request: bytes, carrier: Carrier | None = None) -> bytes:
        metadata = self._metadata_with(carrier)
        send = partial(method.start, request, timeout=self._time_left(), metadata=metadata)
        try:
            reply: bytes = send() if len(request) <= _SURELY_BUFFERED_BYTES else self._in_time(send)
        except grpc.RpcError as error:
            failure, trailers = Failure.of_call(error), dict(error.trailing_metadata() or ())
            failure.outputs_that_fit = int(trailers.get("gpureduce-outputs-that-fit", 0))
            raise failure from None
        return reply

    def transfer(self, size: int | None) -> contextlib.AbstractContextManager[None]:
        """Tells the bar, if there is one, how many bytes the streams within are to send."""
        return self._bar.transfer(size) if self._bar else contextlib.nullcontext()

    def stream(
        self, method: Method, requests: Iterator[bytes], carrier: Carrier | None = None
    ) -> contextlib.AbstractContextManager[Iterator[bytes]]:
        """Gives the replies, and cancels the RPC if they are left unread, as on Ctrl-C."""
        start = partial(self._stream, method, self._metadata_with(carrier))
        if self._bar is None:
            return start(requests)
        return self._bar.watch(start, requests, carrier.uncounted if carrier else {})

    def _metadata_with(self, carrier: Carrier | None) -> _Metadata:
        return (*self._metadata, *carrier.metadata) if carrier else self._metadata

    @contextlib.contextmanager
    def _stream(
        self, method: Method, metadata: _Metadata, requests: Iterator[bytes]
    ) -> Iterator[Iterator[bytes]]:
        with self._lock:
            self.check_alive()
            rpc = method.start(requests, timeout=self._time_left(), metadata=metadata)
            self._streams.append(rpc)
        try:
            yield iter(partial(self._in_time, partial(next, rpc, None)), None)
        except grpc.RpcError as error:
            raise Failure.of_call(error) from None
        finally:
            rpc.cancel()
            with self._lock:
                self._streams.remove(rpc)

    def cancel(self, reason: BaseException) -> None:
        """Makes `run` raise `reason`, or an earlier one, on every thread."""
        with self._lock:
            self._reason = self._reason or reason
            self._cancelled.set()
            for rpc in self._streams:
                rpc.cancel()

    def off_main_thread(self, job: Callable[[], T]) -> T:
        """Runs a job where Ctrl-C cannot land in one of gRPC's streams, which it can deadlock."""
        if threading.current_thread() is not threading.main_thread():
            return job()
        outcome: queue.SimpleQueue[tuple[T] | BaseException] = queue.SimpleQueue()

        def run() -> None:
            try:
                outcome.put((job(),))
            except BaseException as error:
                outcome.put(error)

        result = None
        with self._cancelled_on_error():
            threading.Thread(target=run, name="gpureduce", daemon=True).start()
            while result is None:
                with contextlib.suppress(queue.Empty):
                    result = outcome.get(timeout=_POLL_SECONDS)
        if isinstance(result, BaseException):
            raise result
        return result[0]

    def together(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        """Runs each on a thread. The first failure, or Ctrl-C, cancels this call and is raised."""

        def run(job: Callable[[], T]) -> T:
            with self._cancelled_on_error():
                return job()

        with (
            futures.ThreadPoolExecutor(len(jobs), "gpureduce") as threads,
            self._cancelled_on_error(),
        ):
            return list(threads.map(run, jobs))

    @contextlib.contextmanager
    def _cancelled_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.cancel(error)
            self.check_alive()

    def error(self, code: grpc.StatusCode, message: str, outputs_that_fit: int = 0) -> Error:
        message = f"{code.name}: {message} (request {self._id})"
        if outputs_that_fit > 0:
            refusal = TooManyOutputsError(code, message, self._id)
            refusal.outputs_that_fit = outputs_that_fit
            return refusal
        kind = InvalidArgumentError if code == grpc.StatusCode.INVALID_ARGUMENT else Error
        return kind(code, message, self._id)

    def _back_off(self, failures: dict[str, Failure], backoff: float, elapsed: float) -> None:
        """Waits before another round of the replicas, or raises if there is no time for one."""
        overloaded = [f for f in failures.values() if f.code == grpc.StatusCode.RESOURCE_EXHAUSTED]
        patience = self.pool.retry_for
        if patience is None:
            patience = _RETRY_OVERLOAD if overloaded else _RETRY_UNAVAILABLE
        delay = min((failure.pushback for failure in overloaded), default=0.0)
        delay += backoff * random.SystemRandom().uniform(0.5, 1)
        causes = "; ".join(f"{address}: {failure}" for address, failure in failures.items())
        if elapsed >= patience:
            raise self.error((overloaded or list(failures.values()))[0].code, causes)
        time_left = self._time_left()
        if time_left is not None and time_left <= delay:
            raise self.error(grpc.StatusCode.DEADLINE_EXCEEDED, f"no time left to retry {causes}")
        self._cancelled.wait(delay)

    def _in_time(self, wait: Callable[[], T]) -> T:
        """gRPC holds a call past its deadline while a write is stuck in a frozen peer's socket."""
        if self._deadline is None:
            return wait()
        thread = futures.ThreadPoolExecutor(1, "gpureduce")
        future = thread.submit(wait)
        thread.shutdown(wait=False)
        if not futures.wait([future], self._time_left()).done:
            raise Failure(grpc.StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded", retryable=False)
        return future.result()

    def _time_left(self) -> float | None:
        return None if self._deadline is None else max(self._deadline - time.monotonic(), 0)

    def check_time(self) -> None:
        self.check_alive()
        if self._time_left() == 0:
            raise self.error(grpc.StatusCode.DEADLINE_EXCEEDED, "the iterator did not end in time")

    def check_alive(self) -> None:
        if self._reason is not None:
            raise self._reason
        if self.pool.closed:
            raise self.error(grpc.StatusCode.CANCELLED, "the client is closed")
