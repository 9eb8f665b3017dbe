"""A local client's way to the engine: in place where it can be, and otherwise through a service."""

import threading
from typing import Any

import grpc

from gpureduce._connection import Connection
from gpureduce._dataset import Dataset
from gpureduce._dlpack import HOST
from gpureduce._errors import Error, invalid
from gpureduce._local.asked import ROLES, Asked, array_of, can_lend, device_of
from gpureduce._local.channel import LocalConnection
from gpureduce._local.library import Owned, checked, library
from gpureduce._operands import NAMES
from gpureduce._question import Question
from gpureduce._source import Source
from gpureduce._transport import Pool

# Only the process's own calls can be in the way, so an overload that lasts longer will not pass.
_RETRY_SECONDS = 3.0


class LocalPool(Pool):
    def __init__(self, backend: str, device: int) -> None:
        self._backend, self._device = backend, device
        self._starting = threading.Lock()
        self._service: Owned | None = None
        super().__init__(["local"], 1, None, None, None, _RETRY_SECONDS, False)

    def service(self) -> Owned:
        """It has the datasets, and serves the protocol's calls. It starts when it is needed."""
        with self._starting:
            self.check_open()
            if self._service is None or not self._service.is_ours():
                service = Owned(library().gpureduce_free_service)
                start = library().gpureduce_start_service
                checked(start(self._backend.encode(), self._device, service.out))
                self._service = service
            return self._service

    def check_open(self) -> None:
        if self.closed:
            raise Error(grpc.StatusCode.CANCELLED, "CANCELLED: the client is closed")

    def close(self) -> None:
        super().close()
        with self._starting:
            self._service = None

    def in_place(self, question: Question, x: Source | Dataset) -> Any:
        if (found := self.ask(question, x)) is None:
            return None
        asked, arrays = found
        return asked.state(arrays) if question.return_state else asked.results(arrays)

    def ask(self, question: Question, x: Source | Dataset) -> tuple[Asked, list[Any]] | None:
        """The question and its arrays; or None if they are better streamed to the service."""
        self.check_open()
        inputs = [x, *map(question.operands.get, NAMES)]
        sources = [each for each in inputs if isinstance(each, Source)]
        tensors = [each.tensor for each in sources if each.tensor is not None]
        has_dataset = any(isinstance(each, Dataset) for each in inputs)
        if any(device_of(tensor) != HOST for tensor in tensors):
            if self._backend == "cpu":
                raise invalid('an array is on a GPU, but the backend is "cpu"')
        elif self._backend == "cuda" or not all(map(can_lend, sources)):
            return None
        if has_dataset and not tensors:
            return None
        arrays = list(map(array_of, ROLES, inputs))
        return Asked(question, x, arrays, self.service() if has_dataset else None), arrays

    def _connect(self, address: str, credentials: Any, known_as: str | None = None) -> Connection:
        return LocalConnection(address, self.service)
