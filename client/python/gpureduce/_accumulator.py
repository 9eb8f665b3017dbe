"""Totals that a server keeps, and that count each part once."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from gpureduce import _jobs, _labels, _shared_question, _store, _tables, _wire
from gpureduce._answers import Answer, Results
from gpureduce._connection import Connection, Method
from gpureduce._errors import check_options, invalid
from gpureduce._proto import accumulator_pb2 as pb
from gpureduce._proto import reduce_pb2
from gpureduce._question import OPTION_NAMES, Axis, Statistics, result_dtype_code, with_count
from gpureduce._state import State
from gpureduce._statistics import Input
from gpureduce._transport import Call

if TYPE_CHECKING:
    from gpureduce._client import Client


class Accumulator:
    """What `Client.accumulator` returns: a total in the server's database. Threads may share one.

    Once it is dropped, its calls raise NOT_FOUND, even if another has taken its name.
    """

    def __init__(self, client: Client, described: pb.Accumulator) -> None:
        self._client = client
        self._described = described
        self._key = described.key

    @property
    def name(self) -> str:
        name: str = self._key.name
        return name

    def __repr__(self) -> str:
        return f"<gpureduce.Accumulator {self.name!r}>"

    def add(self, x: Input | State, id: str | None = None, **part: Any) -> bool:
        """Adds a part: True once it is durable, and False if its id is in already.

        After an error the part may or may not be in, so add it again with the same id.

        Args:
            x: What `partial` takes, or a state that it gave for the accumulator's question.
            id: Names the part. By default a new one. A known id with other values is an error.
            part: The options of `partial` that are a part's own, such as offset and weights.
        """
        header = pb.AddHeader(
            key=self._key,
            id=_new_id() if id is None else _store.checked("an id", id),
            nonce=secrets.randbits(63),
        )
        for name in part.keys() & {"statistics", *OPTION_NAMES} - _shared_question.OF_PART:
            raise invalid(f"{name} is not a part's own: the accumulator has one question for all")
        check_options(part, sorted(_shared_question.OF_PART))
        if isinstance(x, State) and part:
            raise invalid(f"a state is already reduced: pass {', '.join(part)} to partial")
        if isinstance(x, State) and _tables.is_labelled(bytes(x)):
            raise invalid("the state has labels, and an accumulator keeps none: use merge")
        placed = isinstance(x, State) or part.get("offset") is not None
        if not placed and {"argmin", "argmax"}.intersection(self._options["statistics"]):
            raise invalid(
                "the total has argmin or argmax, so each part must say where it starts in the "
                "whole: pass offset"
            )
        call = Call(self._client._pool)
        state = (
            x if isinstance(x, State) else self._client._partial(call, x, **self._options, **part)
        )
        self._warn_of_labels(x)
        added: bool = pb.AddResponse.FromString(_send(call, header, bytes(state))).added
        return added

    def result(
        self,
        statistics: Statistics | None = None,
        *,
        ddof: int = 0,
        result_dtype: DTypeLike | None = None,
    ) -> Results:
        """The statistics of all the parts so far, as `finish` gives them."""
        names = with_count(self._options["statistics"] if statistics is None else statistics)
        finish = _jobs.finishing(
            names, _wire.integer("ddof", ddof), result_dtype_code(result_dtype)
        )
        return self._read(finish).results()

    def state(self) -> State:
        """The merged state of all the parts so far."""
        return State(self._read(None).state)

    def ids(self) -> list[str]:
        """The ids of the parts, sorted."""
        call, page = Call(self._client._pool), pb.ListIdsResponse(more=True)
        ids: list[str] = []
        while page.more:
            request = pb.ListIdsRequest(key=self._key, after=ids[-1] if ids else "")
            page = pb.ListIdsResponse.FromString(_ask(call, lambda to: to.list_ids, request))
            ids += page.ids
        return ids

    def drop(self) -> None:
        """Deletes the total and its ids, for good."""
        _ask(
            Call(self._client._pool), lambda to: to.drop_accumulator, pb.DropRequest(key=self._key)
        )

    @cached_property
    def _options(self) -> dict[str, Any]:
        described = self._described
        if not described.HasField("question"):  # It is from a listing.
            described = _open(self._client, pb.OpenRequest(key=self._key))
        return _shared_question.decode(described.question)

    def _warn_of_labels(self, x: Input | State) -> None:
        """Parts whose columns are in other orders would give a wrong total without an error."""
        if (labels := _labels.of(x, "the part")) is None or "axis" not in self._options:
            return
        rank = len(labels.axes)
        kept = set(range(rank)) - {axis % rank for axis in self._options["axis"]}
        _labels.warn_of_unlabelled(labels, sorted(kept), "an accumulator")

    def _read(self, finish: reduce_pb2.Finish | None) -> Answer:
        request = pb.ReadRequest(key=self._key, finish=finish).SerializeToString()
        call = Call(self._client._pool)
        return _jobs.read_merged(call, lambda to: to.read_accumulator, lambda: iter([request]))


def open_or_create(
    client: Client, name: str, statistics: Statistics | None, axis: Axis, options: Mapping[str, Any]
) -> Accumulator:
    request = pb.OpenRequest(key=pb.AccumulatorKey(name=_store.checked("a name", name)))
    if statistics is not None:
        request.question.CopyFrom(_shared_question.encode(statistics, axis, options))
    elif axis is not None or options:
        raise invalid("options go with statistics: give the whole question, or only the name")
    return Accumulator(client, _open(client, request))


def listing(client: Client) -> list[Accumulator]:
    call, page = Call(client._pool), pb.ListAccumulatorsResponse(more=True)
    found: list[Accumulator] = []
    while page.more:
        request = pb.ListAccumulatorsRequest(after=found[-1].name if found else "")
        reply = _ask(call, lambda to: to.list_accumulators, request)
        page = pb.ListAccumulatorsResponse.FromString(reply)
        found += (Accumulator(client, described) for described in page.accumulators)
    return found


def _new_id() -> str:
    """The time comes first, so that the parts of one commit lie on one page of the database."""
    return f"{time.time_ns():016x}{secrets.token_hex(8)}"


def _open(client: Client, request: pb.OpenRequest) -> pb.Accumulator:
    reply = _ask(Call(client._pool), lambda to: to.open_accumulator, request)
    described: pb.Accumulator = pb.Accumulator.FromString(reply)
    return described


def _ask(call: Call, method: Callable[[Connection], Method], request: Any) -> bytes:
    message = request.SerializeToString()
    return call.run(lambda connection: call.unary(method(connection), message))


def _send(call: Call, header: pb.AddHeader, state: bytes) -> bytes:
    step = _wire.CHUNK_BYTES
    first = pb.AddRequest(header=header, state=state[:step])
    if len(state) <= step:
        return _ask(call, lambda to: to.add_small_part, first)

    def messages() -> Iterator[bytes]:
        yield first.SerializeToString()
        for start in range(step, len(state), step):
            yield pb.AddRequest(state=state[start : start + step]).SerializeToString()

    def attempt(connection: Connection) -> bytes:
        with call.stream(connection.add_part, messages()) as replies:
            return b"".join(replies)

    return call.off_main_thread(lambda: call.run(attempt))
