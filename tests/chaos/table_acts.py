"""The acts on tables, whose keys and values both have nulls."""

import functools
import math
import statistics
from random import Random

import pyarrow as pa
from wire import Code, scattered

import gpureduce

_KEYS = [["shop"], ["month"], ["shop", "month"]]
_STATS = {"price": ["count", "sum", "min"], "units": ["sum", "median"], "*": "count"}


@functools.cache
def _rows(seed):
    random = Random(seed)
    return [
        {
            "shop": random.choice(["north", "süd", "", None]),
            "month": random.randint(1, 5),
            "price": random.choice([price, price, None]),
            "units": random.choice([random.randint(-99, 99), None]),
        }
        for price in scattered(seed, 200, "float64").tolist()
    ]


def _summary(rows):
    prices, units = ([r[name] for r in rows if r[name] is not None] for name in ("price", "units"))
    return {
        "price_count": len(prices),
        "price_sum": math.fsum(prices) if prices else None,
        "price_min": min(prices, default=None),
        "units_sum": sum(units) if units else None,
        "units_median": statistics.median(units) if units else None,
        "count": len(rows),
    }


def _check(gpu, table, rows, by):
    groups = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in by), []).append(row)
    in_order = sorted(groups, key=lambda key: [(label is None, label) for label in key])
    answer = [dict(zip(by, key, strict=True)) | _summary(groups[key]) for key in in_order]
    got = gpu.group_by(table, by, _STATS).to_pylist()
    assert got == answer, f"{got} is not {answer}"


def _some_rows(user):
    return _rows(user.seed + user.random.randrange(8))


def table(user, gpu):
    rows = _some_rows(user)
    sent = pa.Table.from_pylist(rows)
    frame = sent.to_pandas(integer_object_nulls=True)
    _check(gpu, user.random.choice([sent, frame]), rows, user.random.choice(_KEYS))
    yield


def resident_table(user, gpu):
    """It first drops its last table, which a cancelled upload may have left in part."""
    rows = _some_rows(user)
    try:
        gpu.drop(user.name)
    except gpureduce.Error as error:
        if error.code != Code.NOT_FOUND:
            raise
    put = gpu.put_table(pa.Table.from_pylist(rows), user.name)
    for by in _KEYS:
        _check(gpu, user.random.choice([put, gpu.table(user.name)]), rows, by)
        yield
