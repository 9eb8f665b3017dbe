"""The client of gpureduce: exact reductions of arrays, as a service.

>>> with gpureduce.connect("127.0.0.1:50051") as gpu:
...     gpu.sum([1e100, 1.0, -1e100])
np.float64(1.0)
"""

import importlib
from typing import TYPE_CHECKING

from gpureduce._accumulator import Accumulator
from gpureduce._client import Client, connect
from gpureduce._dataset import Dataset
from gpureduce._errors import Error, InvalidArgumentError
from gpureduce._local import local
from gpureduce._state import State
from gpureduce._tables import Table
from gpureduce._version import __version__

__all__ = [
    "Accumulator",
    "Client",
    "Dataset",
    "Error",
    "InvalidArgumentError",
    "State",
    "Table",
    "__version__",
    "connect",
    "local",
]

if TYPE_CHECKING:
    from gpureduce import dask as dask
else:

    def __getattr__(name: str) -> object:
        if name == "dask":  # Dask is optional, and slow to import.
            return importlib.import_module("gpureduce.dask")
        raise AttributeError(f"module 'gpureduce' has no attribute {name!r}")
