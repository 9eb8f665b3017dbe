"""Notices when a server's files no longer have the labels that came here as they were opened.

A handle follows its name while the shape stays. So without this, a pattern over the last seven
days would give today's values the times of the day on which it was opened.
"""

from collections.abc import Iterable

import grpc

from gpureduce import _files, _store
from gpureduce._client import Client
from gpureduce._dataset import Dataset
from gpureduce._errors import Error
from gpureduce._transport import Call
from gpureduce._wire import Array


class Labels:
    """The numbers or times along one dimension, as they were stored."""

    def __init__(self, client: Client, coordinate: Dataset, values: Array) -> None:
        self._client = client
        self._name = coordinate.name
        self._content = _content(coordinate, values)

    def check(self) -> None:
        call = Call(self._client._pool)
        now = _store.find(call, self._name)
        if _content(now, _files.values(call, now)) != self._content:
            message = f"the coordinate {now.name!r} has changed: call open_dataset again"
            raise Error(grpc.StatusCode.FAILED_PRECONDITION, message)


def check(labels: Iterable[Labels]) -> None:
    """Call it after the values are read, so that a change at any time before that is seen."""
    for each in dict.fromkeys(labels):
        each.check()


def _content(coordinate: Dataset, values: Array) -> tuple[object, ...]:
    """Files often count their times from their own first day, so the units matter too."""
    meaning = [str(coordinate.attrs.get(name)) for name in ("units", "calendar")]
    return meaning, values.dtype, values.tobytes()
