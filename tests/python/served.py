"""A server over a folder, for the tests of NetCDF, HDF5 and Zarr."""

import contextlib

import grpc
import numpy as np
import pytest
from servers import Server
from wire import Client, Code


class Served(Client):
    def __init__(self, server, folder):
        super().__init__(server.address)
        self.server, self.folder = server, folder

    def reads(self):
        """How many chunks were found in the cache, and how many decoded."""
        return np.array(
            [self.server.metric("chunk_reads_total", result=r) for r in ("hit", "miss")]
        )

    def refusal(self, values, code=Code.INVALID_ARGUMENT, **options):
        """The message with which a sum is refused. The server must go on."""
        with pytest.raises(grpc.RpcError) as caught:
            self.stats(values, **options)
        assert caught.value.code() == code, caught.value.details()
        self.check()
        return caught.value.details()


@contextlib.contextmanager
def serving(folder, *flags):
    with Server("--data-dir", folder, *flags) as server, Served(server, folder) as client:
        yield client


def same_bits(got, expected):
    """Any NaN equals any other."""
    expected = np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype.newbyteorder("="), expected.shape)
    np.testing.assert_array_equal(got, expected)
    numbers = got == got
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))
