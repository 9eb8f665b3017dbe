"""A table's statistics before rounding, to which batches and stored results are added."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from gpureduce._errors import invalid, placing
from gpureduce._state import State
from gpureduce._tables import measures, records
from gpureduce._tables.batches import NO_KIND, Batch, Kind, disagreement
from gpureduce._tables.columns import is_moment, named_type, type_name
from gpureduce._tables.groups import Groups
from gpureduce._tables.measures import Rows, Unrounded
from gpureduce._tables.query import Measure, Query
from gpureduce._tables.stored import Records, Stored
from gpureduce._tables.totals import Totals
from gpureduce._wire import Array

if TYPE_CHECKING:
    from gpureduce._client import Client

T = TypeVar("T")


class Partial:
    def __init__(self, gpu: Client, query: Query) -> None:
        self.groups = Groups(query.by)
        self._gpu = gpu
        self._query = query
        self._kinds = dict.fromkeys(query.values, NO_KIND)
        self._unrounded: dict[Measure, Unrounded] = dict.fromkeys(query.measures)

    def add_rows(self, rows: Rows) -> None:
        """Their codes are those of `groups`."""
        self._admit({name: named_type(type_name(rows.type_of(name))) for name in self._kinds})
        for measure, statistics in self._query.measures.items():
            self._add(measure, [rows.unrounded(measure, statistics)])

    def add_stored(self, results: Sequence[Stored]) -> None:
        for stored in results:
            self._check_query(stored.query)
            self._admit(stored.types)
        labels = Batch.joined([Batch.of(stored.groups, stored.labels) for stored in results])
        ends = np.cumsum([stored.groups for stored in results])
        places = np.split(self.groups.codes(labels), ends[:-1])
        if any(len(np.unique(own)) < len(own) for own in places):
            raise invalid("the state has an invalid table: a group is in it twice")
        for measure in self._unrounded:
            held = (stored.measures[measure] for stored in results)
            self._add(measure, list(map(_placed, held, places)))

    def stored(self) -> Stored:
        order, labels = self.groups.in_order()
        held = {measure: _taken(each, order) for measure, each in self._unrounded.items()}
        types = {name: kind.type for name, kind in self._kinds.items()}
        return Stored(self._query, len(order), labels, types, held)

    def table(self, ddof: int) -> Any:
        order, labels = self.groups.in_order()
        results = {}
        for measure, statistics in self._query.measures.items():
            kind, held = self._kinds.get(measure.column, NO_KIND).type, self._unrounded[measure]
            results[measure] = measures.rounded(
                self._gpu, held, measure, statistics, kind, len(order), ddof
            )
        outputs = {o.name: results[o.measure][o.statistic].take(order) for o in self._query.outputs}
        return pa.table(labels | outputs)

    def _admit(self, types: Mapping[str, Any]) -> None:
        for name, kind in self._kinds.items():
            self._kinds[name] = kind.common(Kind(types[name]), name)
            # Their extremes are held as integers, which only compare in one unit.
            if is_moment(kind.type) and types[name] not in (kind.type, pa.null()):
                raise disagreement(name, kind.type, types[name])

    def _check_query(self, theirs: Query) -> None:
        ours = self._query
        if keys := set(ours.by) ^ set(theirs.by):
            raise invalid(f"cannot merge states of which only some have the key {min(keys)!r}")
        if outputs := set(ours.outputs) ^ set(theirs.outputs):
            odd = min(outputs, key=lambda output: output.name)
            raise invalid(
                f"cannot merge states of which only some have {odd.name!r}, "
                f"of column {odd.measure.column!r}"
            )
        if ours.skipna != theirs.skipna:
            raise invalid("cannot merge states of which only some were made with skipna")

    def _add(self, measure: Measure, more: list[Unrounded]) -> None:
        held = [each for each in (self._unrounded[measure], *more) if each is not None]
        states = [each for each in held if isinstance(each, State)]
        totals = [each for each in held if isinstance(each, list)]
        if states and totals:
            raise invalid(f"column {measure.column!r} has decimals in only some of the states")
        if totals:
            total = totals[0]
            for each in totals[1:]:
                pairs = itertools.zip_longest(total, each, fillvalue=Totals())
                total = list(itertools.starmap(Totals.merged, pairs))
            self._unrounded[measure] = total
        elif states:
            with placing(f"column {measure.column!r}"):
                self._unrounded[measure] = self._gpu.merge(states) if states[1:] else states[0]


def _placed(held: Records | list[Totals] | None, places: Array) -> Unrounded:
    def spread(entries: list[T], empty: T) -> list[T]:
        placed = [empty] * (int(places.max(initial=0)) + 1)
        for place, entry in zip(places.tolist(), entries, strict=True):
            placed[place] = entry
        return placed

    if isinstance(held, Records):
        return State(records.sealed(held.header, spread(held.outputs, records.EMPTY)))
    return None if held is None else spread(held, Totals())


def _taken(held: Unrounded, order: Array) -> Records | list[Totals] | None:
    def take(entries: list[T], empty: T) -> list[T]:
        return [entries[place] if place < len(entries) else empty for place in order.tolist()]

    if isinstance(held, State):
        opened = records.Opened(bytes(held))
        outputs = [record.data for record in opened.records()]
        return Records(opened.header, take(outputs, records.EMPTY))
    return None if held is None else take(held, Totals())
