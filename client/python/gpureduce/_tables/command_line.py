"""Reads the states that the command line saves with --by. docs/states.md has the format."""

import math
import unicodedata
from collections import Counter

import pyarrow as pa

from gpureduce import _wire
from gpureduce._errors import invalid
from gpureduce._tables import COMMAND_LINE_MAGIC, records
from gpureduce._tables.columns import named_type
from gpureduce._tables.query import Measure, Output, Query
from gpureduce._tables.stored import Records, Stored

Label = tuple[str, ...]  # A text for each column of --by

_ONE_TITLE, _SEVERAL_TITLES = 1, 2  # The versions
_COUNT = 1  # The bit of that statistic
_DAMAGED = "the state's labels are damaged or truncated"


def decode(data: bytes) -> list[Stored]:
    """There are several if an older file has labels that are one in NFC. They are to be merged."""
    if len(data) > len(COMMAND_LINE_MAGIC) and data[4] not in (_ONE_TITLE, _SEVERAL_TITLES):
        raise invalid(f"the state needs a newer release: its labels are of version {data[4]}")
    try:
        titles, labels, columns, opened = _parts(data)
        outputs = [record.data for record in opened.records()]
    except IndexError:
        raise invalid(_DAMAGED) from None
    header, width = opened.header, math.prod(opened.shape[1:])
    fits = opened.shape[:1] == [len(labels)] and len(opened.shape) <= 2
    grouped = header.has(records.GROUPS) and not header.has(records.ORIGIN)
    if not (fits and grouped and labels and len(columns) in (0, width)):
        raise invalid(_DAMAGED)

    keys, names = _named(titles, "label"), _named(columns or [""] * width, "value")
    asked = tuple(Output(Measure(name), statistic) for name in names for statistic in header.names)
    query = Query(tuple(keys), asked, header.has(records.SKIPNA))
    types = dict.fromkeys(names, named_type(_type_name(header.dtype)))
    # Every record holds a count, so naming it in the header leaves the records as they are.
    header = header._replace(statistics=header.statistics | _COUNT)

    layers: dict[int, list[int]] = {}
    seen: Counter[Label] = Counter()
    for row, label in enumerate(labels):
        layers.setdefault(seen[label], []).append(row)
        seen[label] += 1
    return [
        Stored(
            query,
            len(rows),
            {
                key: pa.array([labels[row][place] for row in rows], pa.large_string())
                for place, key in enumerate(keys)
            },
            types,
            {
                Measure(name): Records(header, [outputs[row * width + place] for row in rows])
                for place, name in enumerate(names)
            },
        )
        for rows in layers.values()
    ]


def _named(names: list[str], default: str) -> list[str]:
    numbered = len(names) > 1
    return [name or f"{default}{i + 1 if numbered else ''}" for i, name in enumerate(names)]


def _parts(data: bytes) -> tuple[list[str], list[Label], list[str], records.Opened]:
    reader = records.Reader(data, len(COMMAND_LINE_MAGIC))

    def texts(count: int) -> list[bytes]:
        return [reader.take(reader.varint()) for _ in range(count)]

    titles = texts(1 if reader.take(1)[0] == _ONE_TITLE else reader.varint())
    cells = texts(reader.varint() * len(titles))
    columns = texts(reader.varint())
    if records.checksum(data[: reader.at]) != reader.take(4):
        raise invalid(_DAMAGED)
    state = data[reader.at :]
    if len(state) < 8 or records.checksum(state[:-4]) != state[-4:]:
        raise invalid("the state is damaged or truncated, or has trailing bytes")
    keys = (map(_text, cells[place :: len(titles)]) for place in range(len(titles)))
    labels = list(zip(*keys, strict=True))
    return list(map(_text, titles)), labels, list(map(_text, columns)), records.Opened(state)


def _text(data: bytes) -> str:
    try:
        return unicodedata.normalize("NFC", data.decode())
    except UnicodeDecodeError:
        raise invalid(f"the state has the text {data!r}, but Arrow needs UTF-8") from None


def _type_name(dtype: int) -> str:
    """The protocol numbers the types from 1, and a state from 0."""
    kind = next(kind for code, kind in _wire.DTYPES.items() if code == dtype + 1)
    return "float32" if _wire.is_float(kind) and kind.itemsize < 4 else kind.name
