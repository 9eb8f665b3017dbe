"""DLPack's description of an array, which is read from a capsule or written for NumPy's arrays."""

import ctypes
import functools
from typing import Any

from gpureduce._wire import Array

HOST = -1  # In place of the number of a CUDA device
LEGACY_STREAM = 1  # CUDA's default stream, as both DLPack and CUDA number it
# What a library raises when it will not lend an array.
REFUSALS = (AttributeError, BufferError, RuntimeError, TypeError, ValueError)

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
_TYPE_NAMES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    5: "complex{}",
    6: "bool",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
}


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def address_of(capsule: Any) -> int:
    """That of its DLTensor, which lasts as long as the capsule does."""
    address: int = _pointer_getter()(capsule, b"dltensor")
    return address


@functools.cache
def _pointer_getter() -> Any:
    # A function of our own, since other packages set the types of ctypes.pythonapi's.
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return prototype(("PyCapsule_GetPointer", ctypes.pythonapi))


def device_of(x: Any) -> int | None:
    """The number of its CUDA device, or HOST. It is None for any other, or for several."""
    try:
        kind, number = x.__dlpack_device__()
    except REFUSALS:
        return None
    return int(number) if kind in (_CUDA, _MANAGED) else HOST if kind in (_CPU, _PINNED) else None


def form_of(capsule: Any) -> tuple[str, tuple[int, ...]]:
    """The name of its type, and its shape."""
    tensor = DLTensor.from_address(address_of(capsule))
    name = _TYPE_NAMES.get(tensor.code, f"DLPack's number {tensor.code}").format(tensor.bits)
    return name, tuple(tensor.shape[: tensor.ndim])


def describe(array: Array) -> DLTensor:
    """For an array whose strides are whole elements. NumPy's own lends no bfloat16."""
    lengths = ctypes.c_int64 * array.ndim
    return DLTensor(
        data=array.ctypes.data,
        device_type=_CPU,
        ndim=array.ndim,
        bits=8 * array.itemsize,
        lanes=1,
        shape=lengths(*array.shape),
        strides=lengths(*(stride // array.itemsize for stride in array.strides)),
    )
