"""The libraries whose arrays gpureduce.local() takes, each with what a test needs of it."""

import os

import ml_dtypes
import numpy as np
import pytest
import torch

LIBRARIES = ["numpy", "torch", "torch-cuda", "cupy", "jax"]


def need_gpu():
    if not torch.cuda.is_available():
        assert "GPUREDUCE_REQUIRE_GPU" not in os.environ, "there is no GPU"
        pytest.skip("there is no GPU")


def library_named(name):
    if name in ("numpy", "torch"):
        return NumPy() if name == "numpy" else Torch("cpu")
    need_gpu()
    return Torch("cuda") if name == "torch-cuda" else CuPy() if name == "cupy" else Jax()


class NumPy:
    xp = np

    def has(self, dtype):
        return True

    def of(self, array):
        return self.xp.asarray(array)

    def reversed(self, x):
        return x[::-1, :, ::-1]

    def broadcast(self, x, shape):
        return self.xp.broadcast_to(x, shape)

    def fetched(self, result):
        """Checks that it is this library's, and on its device."""
        assert isinstance(result, np.generic) or (type(result) is np.ndarray and result.ndim)
        return result


class Torch(NumPy):
    xp = torch

    def __init__(self, device):
        self.device = device

    def of(self, array):
        bits = torch.from_numpy(array.view(f"i{array.itemsize}").copy())
        return bits.view(getattr(torch, array.dtype.name)).to(self.device)

    def reversed(self, x):
        return x.flip(0, 2)  # It has no negative strides.

    def fetched(self, result):
        assert type(result) is torch.Tensor and result.device.type == self.device
        name = str(result.dtype).removeprefix("torch.")
        bits = result.cpu().view(getattr(torch, f"int{8 * result.element_size()}"))
        return bits.numpy().view(getattr(ml_dtypes, name, name))


class CuPy(NumPy):
    def __init__(self):
        import cupy

        self.xp = cupy

    def has(self, dtype):
        return dtype.type not in (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn)

    def fetched(self, result):
        assert type(result) is self.xp.ndarray
        return result.get()


class Jax(NumPy):
    def __init__(self):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        import jax

        self.jax, self.xp = jax, jax.numpy

    def has(self, dtype):
        return dtype.itemsize < 8

    def fetched(self, result):
        if self.has(result.dtype):
            assert isinstance(result, self.jax.Array)
            assert result.devices() == {self.jax.devices()[0]}
            return np.asarray(result)
        return super().fetched(result)


class Foreign:
    """An array of a library that is known only by DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def assert_same(library, found, expected):
    """The same types, shapes and bits, in any nest of dicts, lists and tuples."""
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(library, *pair)
    else:
        found = library.fetched(found)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.tobytes() == expected.tobytes()
