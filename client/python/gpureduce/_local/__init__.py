"""The client whose engine is in its own process."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gpureduce import _matching, _spread, _store
from gpureduce._answers import Results
from gpureduce._client import Client
from gpureduce._dataset import Dataset
from gpureduce._errors import invalid
from gpureduce._local.asked import ROLES, Asked, counts_booleans
from gpureduce._local.library import library
from gpureduce._local.pool import LocalPool
from gpureduce._question import Axis, Question, Statistics, with_count
from gpureduce._source import view
from gpureduce._tensors import kind_of
from gpureduce._transport import Call
from gpureduce._wire import integer

_BACKENDS = ("auto", "cuda", "cpu")
_MOST_REMEMBERED = 4096
_OPERANDS = {name: role for role, name in enumerate(ROLES) if role}
# Options that are checked at each call, since they may warn or be long.
_NOT_REMEMBERED = frozenset({"missing", "valid_range", "offsets", "bins"})
_SIMPLE = frozenset({int, bool, str, type(None)})


def local(device: int | None = None, backend: str = "auto") -> Client:
    """Makes a client that needs no server, from the wheel gpureduce-engine.

    Arrays are reduced where they lie: those of PyTorch, CuPy, JAX or any DLPack on their GPU, in
    the order of the current stream, and those on the host by the CPU. A result is of the input's
    kind, and on its device. The names of files are paths.

    Args:
        device: The GPU for datasets and iterators. By default the thread's current one.
        backend: "auto" uses the CPU for those if there is no GPU. "cuda" requires one, and sends
            the host's arrays there too. "cpu" never touches one.
    """
    if backend not in _BACKENDS:
        raise invalid(f"backend is {backend!r}, but must be one of {', '.join(_BACKENDS)}")
    if device is not None and not 0 <= integer("device", device) < 2**31:
        raise invalid(f"device is {device}, but must be the number of a GPU")
    engine = library()
    current = 0 if backend == "cpu" else engine.gpureduce_current_device()
    pool = LocalPool(backend, current if device is None else integer("device", device))
    if device is not None or backend == "cuda":
        pool.service()  # So that a GPU that is not there is reported here.
    return LocalClient(pool)


class LocalClient(Client):
    """Adds to `Client` results of the input's kind, and a quick way for repeated questions."""

    _pool: LocalPool

    def __init__(self, pool: LocalPool) -> None:
        super().__init__(pool)
        # Checking a question takes longer than a small tensor's reduction does.
        self._remembered: dict[tuple[Any, ...], Asked] = {}

    def dataset(self, name: str | os.PathLike[str]) -> Dataset:
        """Finds an upload, or else a file by its path."""
        if not isinstance(name, os.PathLike):
            for upload in _store.uploads_named(Call(self._pool), name):
                return upload
        return super().dataset(_absolute(name))

    def files(self, prefix: str | os.PathLike[str] = "") -> list[Dataset]:
        return super().files(_absolute(prefix))

    def open_dataset(self, name: str | os.PathLike[str], **options: Any) -> Any:
        return super().open_dataset(_absolute(name), **options)

    def stats(self, x: Any, statistics: Statistics, axis: Axis = None, **options: Any) -> Results:
        return self._results(tuple(with_count(statistics)), x, axis, options)

    def map(
        self, arrays: Iterable[Any], statistics: Statistics, axis: Axis = None, **options: Any
    ) -> Iterator[Results]:
        """Yields `stats` of each array, which it reads on the calling thread."""
        question = Question(with_count(statistics), axis, **options)
        return (
            _adopted(x, _spread.array_results(Call(self._pool), question, view(x, question.skipna)))
            for x in iter(arrays)
        )

    def dot(self, x: Any, y: Any, **options: Any) -> Any:
        return _adopt(x, super().dot(x, y, **options))

    def histogram(self, x: Any, *arguments: Any, **options: Any) -> tuple[Any, Any]:
        counts, edges = super().histogram(x, *arguments, **options)
        return _adopt(x, counts), _adopt(x, edges)

    def quantile(self, x: Any, q: Any, axis: Axis = None, **options: Any) -> Any:
        return _adopt(x, super().quantile(x, q, axis, **options))

    def _one(self, statistic: str, x: Any, axis: Axis, options: Any) -> Any:
        return self._results((statistic,), x, axis, options)[statistic]

    def _running(self, question: Question, arrays: Iterator[Any]) -> Iterator[Results]:
        latest = None
        for results in super()._running(question, ((latest := x) for x in arrays)):
            yield _adopted(latest, results)

    def _results(self, names: tuple[str, ...], x: Any, axis: Axis, options: Any) -> Results:
        key, arrays = _key(names, x, axis, options)
        if key and (asked := self._remembered.get(key)) and not self._pool.closed:
            return asked.results(arrays)
        question = Question(names, axis, **options)
        if not key:
            return _adopted(x, _spread.results(Call(self._pool), question, x))
        source = view(x, question.skipna)
        if (found := self._pool.ask(_matching.to_array(question, source), source)) is None:
            return _adopted(x, _spread.array_results(Call(self._pool), question, source))
        asked, lent = found
        if all(map(operator.is_, arrays, lent)) and not any(map(counts_booleans, ROLES, arrays)):
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = asked
        return _adopted(x, asked.results(lent))


def _key(
    names: tuple[str, ...], x: Any, axis: Any, options: dict[str, Any]
) -> tuple[tuple[Any, ...], list[Any]]:
    """All that the checks of a plain call on tensors depend on, and the arrays of each role.

    The key is empty for any other call. It has the options' types, since 1.0 equals 1.
    """
    if not (form := _form(x)):
        return (), []
    key = [names, form]
    arrays = [x, *(None,) * len(_OPERANDS)]
    for name, value in (("axis", axis), *options.items()):
        cls = type(value)
        if name in _NOT_REMEMBERED:
            return (), []
        if value is None or (cls in _SIMPLE and name not in _OPERANDS):
            key.append((name, cls, value))
        elif name == "axis" and cls in (tuple, list) and all(type(each) is int for each in value):
            key.append((name, tuple(value)))
        elif name in _OPERANDS and (form := _form(value)):
            key.append((name, form))
            arrays[_OPERANDS[name]] = value
        else:
            return (), []
    return tuple(key), arrays


def _form(x: Any) -> tuple[Any, ...]:
    """Empty unless it is a plain tensor that can be lent."""
    kind = kind_of(x)
    if kind and kind.is_plain and (device := kind.device(x)) is not None:
        return type(x), x.dtype, x.shape, device
    return ()


def _adopt(x: Any, result: Any) -> Any:
    """The result as an array of the kind of `x`, unless it is one already."""
    kind = kind_of(x)
    return kind.adopt(x, result) if kind and isinstance(result, np.ndarray | np.generic) else result


def _adopted(x: Any, results: Results) -> Results:
    return {name: _adopt(x, result) for name, result in results.items()}


def _absolute(name: str | os.PathLike[str]) -> str:
    """The service reads from the root. A link keeps its own name, which tells its format."""
    folder, file = os.path.split(name)
    if file in (os.curdir, os.pardir):
        folder, file = os.fspath(name), ""
    return os.path.join(os.path.realpath(folder), file)
