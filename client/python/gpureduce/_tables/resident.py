"""Tables that stay on a server, as a dataset for each of their arrays."""

from __future__ import annotations

import contextlib
import hashlib
import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import grpc
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpureduce._dataset import Dataset
from gpureduce._errors import Error, invalid
from gpureduce._tables import names, reading
from gpureduce._tables.batches import Batch, chosen
from gpureduce._tables.columns import Column, Vector
from gpureduce._tables.groups import Groups, Labels, can_be_key, check_key, looked_up
from gpureduce._tables.measures import Rows, fetched
from gpureduce._tables.query import Query
from gpureduce._tables.stored import from_arrow_bytes, to_arrow_bytes
from gpureduce._tables.threads import concurrently
from gpureduce._wire import Array

if TYPE_CHECKING:
    from gpureduce._client import Client

_FORMAT = 1
_VECTORS = ("values", "valid", "high")
# Integers that span less are likely to be keys, and cost little to number at the upload.
_KEY_SPAN = 1 << 20


@dataclass
class Resident:
    """One version of a table. Its parts never change, so what is fetched of them is kept."""

    name: str
    version: str
    rows: int
    ttl: float | None
    columns: dict[str, Column] = field(default_factory=dict)
    _parts: dict[str, Dataset] = field(default_factory=dict)
    _labels: dict[tuple[str, ...], Labels] = field(default_factory=dict)

    def grouped(self, gpu: Client, query: Query) -> tuple[Rows, Labels]:
        chosen(query.columns, list(self.columns), f"the table {self.name!r}")
        for name in query.by:
            check_key(name, self.columns[name].type)
        codes, labels = self._grouping(gpu, query.by) or self._combine(gpu, query.by)
        groups = len(labels[query.by[0]]) if query.by else 1

        def both_valid(*pair: str) -> Vector:
            part = f"valid-{self._numbers(sorted(pair))}"
            if (found := self._find(gpu, part)) is not None:
                return found
            x, y = (self._fetched(gpu, name) for name in pair)
            return self._put(gpu, part, x.valid_with(y))

        return Rows(gpu, self.columns, codes, groups, query.skipna, both_valid), labels

    def put_columns(self, gpu: Client, batch: Batch) -> None:
        for number, (name, array) in enumerate(batch.columns.items()):
            self.columns[name] = self._put_column(gpu, number, Column.of(array))
        keys = [(name,) for name in batch.columns if _is_likely_key(name, batch)]
        numbered = concurrently(lambda by: _numbered(by, batch), keys)
        for by, (codes, labels) in zip(keys, numbered, strict=True):
            self._put_grouping(gpu, by, codes, labels)

    def _put_column(self, gpu: Client, number: int, column: Column) -> Column:
        return _with_vectors(column, lambda part, array: self._put(gpu, f"{part}-{number}", array))

    def put_contents(self, gpu: Client) -> None:
        columns = [
            {"name": name, "zeros": column.zeros, "vectors": _vectors(column)}
            for name, column in self.columns.items()
        ]
        contents = {"format": _FORMAT, "version": self.version, "rows": self.rows, "ttl": self.ttl}
        types = [pa.nulls(0, column.type) for column in self.columns.values()]
        words = _as_words(to_arrow_bytes(types, contents | {"columns": columns}))
        gpu.put(words, names.of_contents(self.name), ttl=self.ttl, beside=self._beside())

    def _grouping(self, gpu: Client, by: tuple[str, ...]) -> tuple[Dataset, Labels] | None:
        numbers = self._numbers(by)
        if (codes := self._find(gpu, f"codes-{numbers}")) is None:
            return None
        if by not in self._labels:
            words = gpu.dataset(names.of_part(self.name, self.version, f"labels-{numbers}"))
            arrays, _ = from_arrow_bytes(fetched(gpu, words).tobytes())
            self._labels[by] = dict(zip(by, arrays, strict=True))
        return codes, self._labels[by]

    def _combine(self, gpu: Client, by: tuple[str, ...]) -> tuple[Dataset, Labels]:
        """Numbers the groups here, once. A key's own codes stand in for it, as they sort alike."""
        own = {name: found for name in by if (found := self._grouping(gpu, (name,)))}
        keys = {
            name: pa.array(fetched(gpu, own[name][0]))
            if name in own
            else self._fetched(gpu, name).array()
            for name in by
        }
        codes, labels = _numbered(by, Batch.of(self.rows, keys))
        for name, (_, texts) in own.items():
            labels[name] = texts[name].take(labels[name])
        # If the table has been dropped or replaced, nothing would ever drop these new parts.
        if find(gpu, self.name).version != self.version:
            raise Error(grpc.StatusCode.NOT_FOUND, f"the table {self.name!r} has been replaced")
        return self._put_grouping(gpu, by, codes, labels), labels

    def _put_grouping(
        self, gpu: Client, by: tuple[str, ...], codes: Array, labels: Labels
    ) -> Dataset:
        """The codes come last, so whoever finds them also finds the labels."""
        words = _as_words(to_arrow_bytes(list(labels.values()), None))
        self._put(gpu, f"labels-{self._numbers(by)}", words)
        self._labels[by] = labels
        return self._put(gpu, f"codes-{self._numbers(by)}", codes)

    def _numbers(self, columns: Sequence[str]) -> str:
        """Stands for these columns in a dataset's name, which must be short."""
        numbers = ".".join(str(list(self.columns).index(name)) for name in columns)
        return numbers if len(numbers) < 32 else hashlib.sha256(numbers.encode()).hexdigest()[:32]

    def _fetched(self, gpu: Client, name: str) -> Column:
        return _with_vectors(self.columns[name], lambda _, vector: fetched(gpu, vector))

    def _beside(self) -> Dataset | None:
        return next(iter(self._parts.values()), None)

    def _put(self, gpu: Client, part: str, array: Array) -> Dataset:
        name = names.of_part(self.name, self.version, part)
        self._parts[part] = gpu.put(array, name, ttl=self.ttl, beside=self._beside())
        return self._parts[part]

    def _find(self, gpu: Client, part: str) -> Dataset | None:
        if part not in self._parts:
            with names.unless_absent():
                self._parts[part] = gpu.dataset(names.of_part(self.name, self.version, part))
        return self._parts.get(part)


def put(gpu: Client, table: Any, name: str, ttl: float | None) -> Resident:
    _check_name(name)
    batch = next(reading.batches(table, None, sys.maxsize))
    if not batch.columns:
        raise invalid("the table has no columns")
    resident, old = Resident(name, uuid.uuid4().hex, batch.rows, ttl), None
    try:
        resident.put_columns(gpu, batch)
        with names.unless_absent():
            old = _contents(gpu, name)[1]["version"]
        resident.put_contents(gpu)
    except BaseException:
        with contextlib.suppress(Error):
            _drop_version(gpu, name, resident.version)
        raise
    if old is not None:
        _drop_version(gpu, name, old)
    return resident


def find(gpu: Client, name: str) -> Resident:
    _check_name(name)
    types, contents = _contents(gpu, name)
    resident = Resident(name, contents["version"], contents["rows"], contents["ttl"])
    for version, dataset in names.parts(gpu, name):
        if version == resident.version:
            resident._parts[dataset.name.split(":")[2]] = dataset
    for number, (array, column) in enumerate(zip(types, contents["columns"], strict=True)):
        vectors: dict[str, Any] = {"values": None, "valid": None}
        for part in column["vectors"]:
            if (found := resident._parts.get(f"{part}-{number}")) is None:
                message = f"column {column['name']!r} of table {name!r} has expired or was dropped"
                raise Error(grpc.StatusCode.NOT_FOUND, message)
            vectors[part] = found
        resident.columns[column["name"]] = Column(array.type, zeros=column["zeros"], **vectors)
    return resident


def _contents(gpu: Client, name: str) -> tuple[list[Any], Any]:
    with names.unless_absent():
        words = fetched(gpu, gpu.dataset(names.of_contents(name)))
        types, contents = from_arrow_bytes(words.tobytes())
        if contents["format"] != _FORMAT:
            raise invalid(f"the table {name!r} needs a newer client")
        return types, contents
    raise Error(grpc.StatusCode.NOT_FOUND, f"there is no table {name!r}")


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not 0 < len(name.encode(errors="replace")) <= 160:
        raise invalid(f"a table's name must be text of 1 to 160 bytes, not {name!r}")


def _drop_version(gpu: Client, name: str, version: str) -> None:
    for own, dataset in names.parts(gpu, name):
        if own == version:
            names.drop_if_there(gpu, dataset)


def _is_likely_key(name: str, batch: Batch) -> bool:
    kind = batch.kinds[name]
    if kind.order is None and pa.types.is_integer(kind.type):
        low, high = (end or 0 for end in pc.min_max(batch.columns[name]).as_py().values())
        return bool(high - low < _KEY_SPAN)
    measured = pa.types.is_floating(kind.type) or pa.types.is_decimal(kind.type)
    return can_be_key(kind.type) and (kind.order is not None or not measured)


def _numbered(by: tuple[str, ...], batch: Batch) -> tuple[Array, Labels]:
    """Codes that rise with the keys, so that results need no sorting."""
    groups = Groups(by)
    codes = groups.codes(batch)
    order, labels = groups.in_order()
    return looked_up(np.argsort(order).astype(np.int32), codes), labels


def _vectors(column: Column) -> list[str]:
    return [part for part in _VECTORS if getattr(column, part) is not None]


def _with_vectors(column: Column, change: Callable[[str, Any], Any]) -> Column:
    return replace(column, **{p: change(p, getattr(column, p)) for p in _vectors(column)})


def _as_words(data: bytes) -> Array:
    """Arrow pads to eight bytes, and words are fetched eight times as fast."""
    return np.frombuffer(data, np.uint64)
