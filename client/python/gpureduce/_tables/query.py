"""What `group_by` is asked: the keys, and a statistic of a column for each output."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpureduce._errors import invalid
from gpureduce._question import CENSUS
from gpureduce._wire import listed

By = str | Sequence[str]
Stats = Mapping[str, Any]

ROWS = "*"
PAIRS = ("cov", "corr", "slope", "intercept")
SQUARES = ("var", "std", "norm", "rms")
_SINGLE = ("count", "sum", "mean", *SQUARES, "min", "max", "median", *sorted(CENSUS))


class Measure(NamedTuple):
    """What one pass reads. A pair is apart from its column, since a null in either drops a row."""

    column: str
    other: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in self if name is not None]


class Output(NamedTuple):
    measure: Measure
    statistic: str
    q: float | None = None

    @property
    def name(self) -> str:
        column, other = self.measure
        if column == ROWS:
            return self.statistic
        argument = self.q if self.statistic == "quantile" else other
        return f"{column}_{self.statistic}" + ("" if argument is None else f"_{argument}")


@dataclass(frozen=True)
class Query:
    by: tuple[str, ...]
    outputs: tuple[Output, ...]
    skipna: bool

    def __post_init__(self) -> None:
        names = [*self.by, *(output.name for output in self.outputs)]
        for name in names:
            if names.count(name) > 1:
                raise invalid(f"the result would have two columns named {name!r}")

    @classmethod
    def of(cls, by: By, stats: Stats, skipna: bool) -> "Query":
        keys = listed(by)
        # A set has no order, which the result's rows depend on.
        if isinstance(by, set | frozenset) or not all(isinstance(key, str) for key in keys):
            raise invalid(f"by is {by!r}, but must be the name of a column, or a list of them")
        if not isinstance(stats, Mapping) or not stats:
            raise invalid(f"stats is {stats!r}, but must be a dict such as {{'price': 'sum'}}")
        outputs = []
        for column, asked in stats.items():
            if not isinstance(column, str):
                raise invalid(f"stats names the column {column!r}, but a name must be text")
            several = isinstance(asked, list | tuple) and asked and not _has_argument(asked)
            outputs += [_output(column, each) for each in (asked if several else [asked])]
        return cls(tuple(map(str, keys)), tuple(outputs), bool(skipna))

    @property
    def measures(self) -> dict[Measure, list[str]]:
        """The statistics of each, but for quantiles."""
        measures: dict[Measure, list[str]] = {}
        for output in self.outputs:
            if output.q is None:
                measures.setdefault(output.measure, []).append(output.statistic)
        return measures

    @property
    def quantiles(self) -> dict[Measure, list[Output]]:
        quantiles: dict[Measure, list[Output]] = {}
        for output in self.outputs:
            if output.q is not None:
                quantiles.setdefault(output.measure, []).append(output)
        return quantiles

    @property
    def values(self) -> list[str]:
        """The columns that statistics are taken of."""
        names = (name for each in self.outputs for name in each.measure.names if name != ROWS)
        return list(dict.fromkeys(names))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.by, *self.values]))

    def check_mergeable(self) -> None:
        for measure in self.quantiles:
            raise invalid(
                f"column {measure.column!r}: medians and quantiles need all the values at once, so "
                "they have no partial result: ask Client.group_by for them, of the whole table"
            )


def _has_argument(asked: object) -> bool:
    return isinstance(asked, list | tuple) and len(asked) == 2 and asked[0] in (*PAIRS, "quantile")


def _output(column: str, asked: Any) -> Output:
    if column == ROWS and asked != "count":
        raise invalid(f"{ROWS!r} stands for the rows, and has only 'count', not {asked!r}")
    if isinstance(asked, str) and asked in _SINGLE:
        return Output(Measure(column), asked, 0.5 if asked == "median" else None)
    if _has_argument(asked):
        statistic, argument = asked
        if statistic in PAIRS and isinstance(argument, str) and argument != ROWS:
            return Output(Measure(column, argument), statistic)
        q: Any = argument if isinstance(argument, numbers.Real) else -1
        if statistic == "quantile" and 0 <= q <= 1 and float(q) == q:
            return Output(Measure(column), statistic, q if type(q) is int else float(q))
    raise invalid(
        f"column {column!r}: unknown statistic {asked!r}: there are {', '.join(_SINGLE)}, "
        f"('quantile', q) with a float q from 0 to 1, and ('corr', column) for {', '.join(PAIRS)}"
    )
