"""The engine's shared library. local/c_api.h describes its functions, which all release the GIL."""

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

import grpc

from gpureduce._errors import Error, InvalidArgumentError
from gpureduce._version import __version__

# What each returns, and then what it takes.
_FUNCTIONS: dict[str, list[Any]] = {
    "free_reply": [None, c_void_p],
    "current_device": [c_int],
    "start_service": [c_void_p, c_char_p, c_int, c_void_p],
    "free_service": [None, c_void_p],
    "start_call": [c_void_p, c_void_p, c_char_p, c_void_p],
    "send": [c_bool, c_void_p, c_char_p, c_size_t],
    "receive": [c_void_p, c_void_p, c_int],
    "cancel": [None, c_void_p],
    "free_call": [None, c_void_p],
    "ask": [c_void_p, c_void_p, c_char_p, c_size_t, c_void_p, c_size_t, c_char_p, c_void_p],
    "answer": [c_void_p, c_void_p, c_char_p, c_void_p, c_char_p, c_bool],
    "free_question": [None, c_void_p],
}
_CODES = {code.value[0]: code for code in grpc.StatusCode}


@functools.cache
def library() -> Any:
    try:
        import gpureduce_engine
    except ModuleNotFoundError as error:
        message = "gpureduce.local() needs the wheel gpureduce-engine, which ./run wheel builds"
        raise ModuleNotFoundError(message, name=error.name) from None
    if gpureduce_engine.__version__ != __version__:
        raise ImportError(
            f"gpureduce is version {__version__}, but gpureduce-engine is "
            f"{gpureduce_engine.__version__}: install the same of both"
        )
    loaded = ctypes.CDLL(str(gpureduce_engine.LIBRARY))
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(loaded, f"gpureduce_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


class Owned:
    """An object of the library, which is freed with this. It can be passed as its pointer."""

    def __init__(self, free: Callable[[c_void_p], None]) -> None:
        self._as_parameter_ = c_void_p()
        self._free, self._process = free, os.getpid()

    @property
    def out(self) -> Any:
        """For the function that makes it."""
        return ctypes.byref(self._as_parameter_)

    def is_ours(self, process: Callable[[], int] = os.getpid) -> bool:
        """A child of a fork has none of its threads, and can neither use nor free it.

        `process` is bound here, since `os` may be gone when `__del__` runs at exit.
        """
        return self._process == process()

    def __del__(self) -> None:
        if self.is_ours():
            self._free(self._as_parameter_)


class _Reply(ctypes.Structure):
    _fields_ = (
        ("code", ctypes.c_int32),
        ("retryable", c_bool),
        ("outputs_that_fit", ctypes.c_int64),
        ("data", c_void_p),
        ("size", c_size_t),
    )


class Status(NamedTuple):
    code: grpc.StatusCode
    message: str
    retryable: bool = False
    outputs_that_fit: int = 0


def take(address: int) -> bytes | Status:
    """Reads a reply, and frees it."""
    try:
        reply = _Reply.from_address(address)
        data = ctypes.string_at(reply.data, reply.size)
        if reply.code < 0:
            return data
        return Status(_CODES[reply.code], data.decode(), reply.retryable, reply.outputs_that_fit)
    finally:
        library().gpureduce_free_reply(address)


def checked(address: int | None) -> bytes:
    """The message of a reply, if it has one. Raises if it is an error."""
    reply = b"" if address is None else take(address)
    if isinstance(reply, bytes):
        return reply
    kind = InvalidArgumentError if reply.code == grpc.StatusCode.INVALID_ARGUMENT else Error
    raise kind(reply.code, f"{reply.code.name}: {reply.message}")
