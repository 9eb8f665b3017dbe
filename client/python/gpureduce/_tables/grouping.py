"""Runs `group_by`, and merges and finishes its partial results."""

from __future__ import annotations

import itertools
import sys
from typing import TYPE_CHECKING, Any

import grpc
import pyarrow as pa

from gpureduce._dataset import Dataset
from gpureduce._errors import Error
from gpureduce._state import State
from gpureduce._tables import MAGIC, Table, command_line, reading, resident, stored
from gpureduce._tables.batches import Batch
from gpureduce._tables.columns import Column, Vector
from gpureduce._tables.groups import Groups
from gpureduce._tables.measures import Arrays, Rows
from gpureduce._tables.partials import Partial
from gpureduce._tables.query import Measure, Output, Query
from gpureduce._tables.threads import concurrently

if TYPE_CHECKING:
    from gpureduce._client import Client


def group_by(gpu: Client, table: Any, query: Query, ddof: int | None) -> Any:
    """Without `ddof`, the partial result."""
    if not isinstance(table, Table):
        return _of_batches(gpu, table, query, ddof)
    asked = table._resident
    try:
        return _of_resident(gpu, asked, query, ddof)
    except Error as error:
        if error.code not in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.INVALID_ARGUMENT):
            raise
        # The name may now mean another table, perhaps with other columns.
        current = resident.find(gpu, asked.name)
        if current.version == asked.version:
            raise
    table._resident = current
    return _of_resident(gpu, current, query, ddof)


def merge(gpu: Client, states: list[bytes]) -> State:
    return State(stored.encode(_merged(gpu, states).stored()))


def finish(gpu: Client, state: bytes, ddof: int) -> Any:
    return _merged(gpu, [state]).table(ddof)


def _merged(gpu: Client, states: list[bytes]) -> Partial:
    results = []
    for state in states:
        results += [stored.decode(state)] if state.startswith(MAGIC) else command_line.decode(state)
    total = Partial(gpu, results[0].query)
    total.add_stored(results)
    return total


def _of_resident(gpu: Client, table: resident.Resident, query: Query, ddof: int | None) -> Any:
    rows, labels = table.grouped(gpu, query)
    if ddof is not None:
        return pa.table(labels | _outputs(rows, query, ddof))
    total = Partial(gpu, query)
    total.groups.codes(Batch.of(rows.groups, labels))  # They are distinct, so they keep theirs.
    total.add_rows(rows)
    return State(stored.encode(total.stored()))


def _of_batches(gpu: Client, table: Any, query: Query, ddof: int | None) -> Any:
    most = sys.maxsize if query.quantiles else reading.BATCH_ROWS
    batches = reading.batches(table, query.columns, most)
    ahead = [*itertools.islice(batches, 2)]
    if ddof is not None and len(ahead) == 1:
        groups = Groups(query.by)
        outputs = _outputs(_rows(gpu, ahead[0], query, groups), query, ddof)
        order, labels = groups.in_order()
        return pa.table(labels | {name: array.take(order) for name, array in outputs.items()})
    total = Partial(gpu, query)
    while batch := ahead.pop(0) if ahead else next(batches, None):
        total.add_rows(_rows(gpu, batch, query, total.groups))
    return State(stored.encode(total.stored())) if ddof is None else total.table(ddof)


def _rows(gpu: Client, batch: Batch, query: Query, groups: Groups) -> Rows:
    codes = groups.codes(batch)
    columns = {name: Column.of(batch.columns[name]) for name in query.values}

    def both_valid(x: str, y: str) -> Vector:
        return columns[x].valid_with(columns[y])

    return Rows(gpu, columns, codes, len(groups), query.skipna, both_valid)


def _outputs(rows: Rows, query: Query, ddof: int) -> Arrays:
    """Of rows that are the whole table."""

    def of_measure(measure: Measure) -> Arrays:
        return rows.results(measure, query.measures[measure], ddof)

    # With a resident table, most of the time goes in carrying the answers, which can overlap.
    each = concurrently if isinstance(rows.codes, Dataset) else map
    results = dict(zip(query.measures, each(of_measure, list(query.measures)), strict=True))
    quantiles: dict[Output, Any] = {}
    for measure, outputs in query.quantiles.items():
        found = rows.quantiles(measure, [float(output.q or 0) for output in outputs])
        quantiles |= dict(zip(outputs, found, strict=True))
    return {
        output.name: results[output.measure][output.statistic]
        if output.q is None
        else quantiles[output]
        for output in query.outputs
    }
