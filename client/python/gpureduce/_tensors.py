"""Tensors: the arrays of PyTorch, CuPy, JAX and any other library that lends them by DLPack."""

import ctypes
import functools
import sys
from typing import Any

import ml_dtypes
import numpy as np

from gpureduce import _convert, _dlpack
from gpureduce._dlpack import HOST, LEGACY_STREAM
from gpureduce._numbers import UnfitError, not_numbers
from gpureduce._wire import Array

Shape = tuple[int, ...]

_FREED = "the tensor's storage has been freed"


class Kind:
    """How to deal with one library's arrays. This one knows only DLPack, so results are NumPy's."""

    # Whether its arrays have `dtype` and `shape`, and nothing else that changes an answer.
    is_plain = False
    # Whether `empty` gives the library's own arrays.
    takes_results = False

    def device(self, x: Any) -> int | None:
        """The number of its CUDA device, or HOST. It is None if NumPy must read the array."""
        device = _dlpack.device_of(x)
        # NumPy's way keeps any nulls or labels, which DLPack would drop.
        return None if device == HOST and hasattr(x, "__array__") else device

    def check(self, x: Any) -> None:
        """Raises UnfitError if it has a type and a shape, but no such values in its own memory."""

    def numpy_can_view(self, x: Any) -> bool:
        return self.device(x) == HOST and hasattr(x, "__array__")

    def own_form(self, x: Any) -> tuple[str, Shape]:
        """The name of its type, and its shape."""
        if self.is_plain:
            return str(x.dtype).removeprefix("torch."), tuple(x.shape)
        return _dlpack.form_of(x.__dlpack__())

    def form(self, x: Any) -> tuple[np.dtype[Any], Shape]:
        """Its type, as that is sent, and its shape. Raises UnfitError."""
        name, shape = self.own_form(x)
        try:
            dtype = np.dtype(getattr(ml_dtypes, name, name))
        except TypeError:
            raise not_numbers(f"values of type {name}") from None
        return _convert.wire_dtype(dtype), shape

    def stream(self, device: int) -> int:
        """The calling thread's current one."""
        return LEGACY_STREAM

    def lend(self, x: Any, stream: int | None) -> Any:
        """A capsule, whose values are ready in that stream's order. The host's have no stream."""
        return x.__dlpack__(stream=stream)

    def to_host(self, x: Any) -> Any:
        """Anything with its values that NumPy can view.

        It may run on a thread of ours, whose current stream is not the one that writes them.
        """
        return np.from_dlpack(x) if self.device(x) == HOST else np.from_dlpack(x, device="cpu")

    def empty(self, like: Any, shape: Shape, dtype: np.dtype[Any]) -> tuple[Any, int]:
        """Room for a result in C order, and its address."""
        room = np.empty(shape, dtype)
        return room, room.ctypes.data

    def adopt(self, like: Any, result: Array | np.generic) -> Any:
        """A result of NumPy's, as an array of this kind beside `like`."""
        return result

    def empty_cache(self, device: int) -> None:
        """Gives the driver the memory that the library keeps for later arrays."""


class _Torch(Kind):
    is_plain = takes_results = True

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._type = functools.cache(lambda dtype: getattr(torch, dtype.name))

    def device(self, x: Any) -> int | None:
        if x.layout is not self._torch.strided or x.is_nested:
            return None
        return x.get_device() if x.is_cuda else HOST if x.is_cpu else None

    def check(self, x: Any) -> None:
        if x.is_nested or type(x).__torch_dispatch__ is not self._torch.Tensor.__torch_dispatch__:
            raise UnfitError(
                f"a {'nested tensor' if x.is_nested else type(x).__name__} is not a plain tensor",
                "pass one with its values, such as a DTensor's to_local() or full_tensor()",
            )
        if x.layout is self._torch.strided and _is_freed(x):
            raise UnfitError(_FREED, "reduce it while it has its values")

    def stream(self, device: int) -> int:
        # torch.cuda.current_stream makes an object, which takes as long as a launch.
        return self._torch._C._cuda_getCurrentRawStream(device) or LEGACY_STREAM

    def lend(self, x: Any, stream: int | None) -> Any:
        if _is_freed(x):  # A remembered question checks nothing else.
            raise BufferError(_FREED)
        x = x.resolve_neg()
        if x.element_size() == 1:  # Older versions lend no 8-bit float.
            x = x.view(self._torch.uint8)
        if stream is None or stream == self.stream(x.get_device()):
            return self._torch.to_dlpack(x)
        with self._torch.cuda.device(x.device):
            return x.detach().__dlpack__(stream=stream)

    def to_host(self, x: Any) -> Any:
        if x.is_cuda:
            self._torch.cuda.synchronize(x.device)
        return x.detach().cpu()

    def empty(self, like: Any, shape: Shape, dtype: np.dtype[Any]) -> tuple[Any, int]:
        room = like.new_empty(shape, dtype=self._type(dtype))
        return room, room.data_ptr()

    def adopt(self, like: Any, result: Array | np.generic) -> Any:
        room = self._torch.empty(result.shape, dtype=self._type(result.dtype), device="cpu")
        ctypes.memmove(room.data_ptr(), result.tobytes(), result.nbytes)
        return room.to(like.device)

    def empty_cache(self, device: int) -> None:
        self._torch.cuda.empty_cache()


def _is_freed(tensor: Any) -> bool:
    """FSDP frees a storage between its uses. PyTorch still lends its views, at wild addresses."""
    return bool(not tensor.untyped_storage().nbytes() and tensor.numel())


class _CuPy(Kind):
    is_plain = takes_results = True

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def device(self, x: Any) -> int | None:
        return int(x.device.id)

    def stream(self, device: int) -> int:
        return self._cupy.cuda.get_current_stream(device).ptr or LEGACY_STREAM

    def lend(self, x: Any, stream: int | None) -> Any:
        with x.device:
            return x.__dlpack__(stream=stream)

    def to_host(self, x: Any) -> Any:
        x.device.synchronize()
        return x.get()

    def empty(self, like: Any, shape: Shape, dtype: np.dtype[Any]) -> tuple[Any, int]:
        with like.device:
            room = self._cupy.empty(shape, dtype)
        return room, room.data.ptr

    def adopt(self, like: Any, result: Array | np.generic) -> Any:
        with like.device:
            return self._cupy.asarray(result)

    def empty_cache(self, device: int) -> None:
        with self._cupy.cuda.Device(device):
            self._cupy.get_default_memory_pool().free_all_blocks()


class _Jax(Kind):
    """Nothing else may write to its arrays, so results come through the host."""

    is_plain = True

    def __init__(self, jax: Any) -> None:
        self._jax = jax

    def device(self, x: Any) -> int | None:
        return _dlpack.device_of(x)

    def to_host(self, x: Any) -> Any:
        return np.asarray(x)

    def adopt(self, like: Any, result: Array | np.generic) -> Any:
        if self._jax.dtypes.canonicalize_dtype(result.dtype) != result.dtype:
            return result  # Without x64, JAX would round it.
        return self._jax.device_put(result, min(like.devices(), key=lambda device: device.id))


OTHER = Kind()
_KNOWN = (("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy), ("jax", "Array", _Jax))
_kinds: dict[type, Kind | None] = {}


def kind_of(x: Any) -> Kind | None:
    """None for NumPy's own arrays, and for all that is not a tensor."""
    try:
        return _kinds[type(x)]
    except KeyError:
        return _kinds.setdefault(type(x), _kind_of_class(type(x)))


def _kind_of_class(cls: type) -> Kind | None:
    for library, name, kind in _KNOWN:
        module = sys.modules.get(library)
        if issubclass(cls, getattr(module, name, ())):
            return kind(module)
    return OTHER if hasattr(cls, "__dlpack_device__") and not issubclass(cls, np.ndarray) else None
