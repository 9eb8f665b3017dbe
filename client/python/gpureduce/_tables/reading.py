"""Reads the named columns of any table, a batch at a time."""

import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from gpureduce._columns import is_a
from gpureduce._errors import invalid
from gpureduce._tables import frames, parquet
from gpureduce._tables.batches import Batch, Names, chosen, no_rows

# Each batch costs a merge of all the groups so far, so small pieces are joined up to this.
BATCH_ROWS = 1 << 22


def batches(table: Any, names: Names, most: int) -> Iterator[Batch]:
    """Of up to `most` rows. There is at least one, so that an empty table still has its types."""
    waiting: list[Batch] = []
    rows, first = 0, None
    for piece in _pieces(table, names, most):
        first = set(piece.columns) if first is None else first
        if odd := first.symmetric_difference(piece.columns):
            raise invalid(f"column {min(odd)!r} is in only some of the batches")
        if rows + piece.rows > most and rows:
            yield Batch.joined(waiting)
            waiting, rows = [], 0
        waiting.append(piece)
        rows += piece.rows
    if not waiting:
        raise invalid("there is no table in the list or the iterator, so its columns are unknown")
    yield Batch.joined(waiting)


def _pieces(table: Any, names: Names, most: int) -> Iterator[Batch]:
    def sliced(rows: int, arrays: dict[str, Any]) -> Iterator[Batch]:
        for start in range(0, max(rows, 1), most):
            length = min(most, rows - start)
            yield Batch.of(length, {name: x.slice(start, length) for name, x in arrays.items()})

    if isinstance(table, str | os.PathLike):
        yield from parquet.pieces(os.fspath(table), names, BATCH_ROWS)
    elif is_a(table, "pandas", "DataFrame"):
        yield from sliced(len(table), frames.of_pandas(table, names))
    elif is_a(table, "polars", "DataFrame"):
        yield from sliced(len(table), frames.of_polars(table, names))
    elif isinstance(table, pa.Table | pa.RecordBatch):
        yield from sliced(len(table), {n: table[n] for n in chosen(names, table.schema.names)})
    elif hasattr(table, "__arrow_c_stream__"):
        try:
            reader = pa.RecordBatchReader.from_stream(table)
        except pa.ArrowInvalid as error:
            raise invalid(f"cannot read a {type(table).__name__} as a table: {error}") from error
        yield from sliced(0, no_rows(reader.schema, chosen(names, reader.schema.names)))
        yield from _pieces((batch for batch in reader), names, most)
    elif isinstance(table, Iterator):
        for each in table:
            # It may fill the same buffers again while this piece waits to be joined.
            yield from map(Batch.copy, _pieces(each, names, most))
    elif isinstance(table, list | tuple):
        for each in table:
            yield from _pieces(each, names, most)
    else:
        raise invalid(
            f"cannot read a {type(table).__name__} as a table: give one of pandas, Polars or "
            "Arrow, an Arrow stream, the path of Parquet files, or a list of those"
        )
