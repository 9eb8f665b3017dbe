"""The errors and warnings that callers see."""

import contextlib
import difflib
import inspect
import warnings
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import grpc


class Error(Exception):
    """A failed call. `code` is a `grpc.StatusCode`, and the server logs `request_id`."""

    def __init__(self, code: grpc.StatusCode, message: str, request_id: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.request_id = request_id

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, str(self), self.request_id)


class InvalidArgumentError(Error, ValueError):
    """The input or the options are wrong, whether the client or the server noticed."""


class TooManyOutputsError(Error):
    """A server has no room for the outputs of a job whose values are streamed to it."""

    outputs_that_fit = 0  # Several jobs of this many fit at once.


def invalid(message: str) -> InvalidArgumentError:
    return InvalidArgumentError(grpc.StatusCode.INVALID_ARGUMENT, message)


@contextlib.contextmanager
def placing(where: str) -> Iterator[None]:
    """Says where an InvalidArgumentError arose, before its message."""
    try:
        yield
    except InvalidArgumentError as error:
        raise InvalidArgumentError(error.code, f"{where}: {error}", error.request_id) from None


class _UnknownOptionError(InvalidArgumentError, TypeError):
    """A TypeError too, as for any other keyword that a function does not take."""


def check_options(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.55)
            advice = f"did you mean {nearest[0]!r}?" if nearest else f"there are {', '.join(known)}"
            message = f"unknown option {name!r}: {advice}"
            raise _UnknownOptionError(grpc.StatusCode.INVALID_ARGUMENT, message)


def warn(message: str) -> None:
    """Warns at the line that called into this package, even through xarray and NumPy."""
    frame, level, between = inspect.currentframe(), 1, (__package__, "xarray", "numpy")
    while frame and str(frame.f_globals.get("__package__")).partition(".")[0] in between:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class Failure(Exception):
    """One failed attempt. It becomes an Error unless a later attempt succeeds."""

    def __init__(
        self, code: grpc.StatusCode, message: str, *, retryable: bool, pushback: float = 0.0
    ) -> None:
        super().__init__(message)
        self.code = code
        self.retryable = retryable
        self.pushback = pushback  # The seconds that the server asks us to wait.
        self.outputs_that_fit = 0  # As in TooManyOutputsError, if that is the cause.
        self.address = ""  # Set if it is not that of the connection whose turn it was.

    @classmethod
    def of_call(cls, error: grpc.RpcError) -> "Failure":
        code = error.code()
        trailers = dict(error.trailing_metadata() or ())
        pushback = int(trailers.get("grpc-retry-pushback-ms", -1)) / 1000
        # A server that is stopping cancels the calls that it has not yet seen.
        lost = code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
        overloaded = code == grpc.StatusCode.RESOURCE_EXHAUSTED and pushback >= 0
        return cls(code, error.details(), retryable=lost or overloaded, pushback=max(pushback, 0))

    @classmethod
    def of_job(cls, status: Any) -> "Failure":
        codes = (code for code in grpc.StatusCode if code.value[0] == status.code)
        code = next(codes, grpc.StatusCode.UNKNOWN)
        failure = cls(code, status.message, retryable=status.retryable)
        failure.outputs_that_fit = status.outputs_that_fit
        return failure

    @classmethod
    def unanswered(cls) -> "Failure":
        return cls(grpc.StatusCode.UNAVAILABLE, "the stream ended unanswered", retryable=True)
