"""Questions 1 to 7 and 9 of db-benchmark's group-by set, beside DuckDB in memory on all cores.

Our table is resident, and both sides end with an Arrow table. Each time is the best of several
after a first run, in which we number any new combination of keys. The variants `/parquet_` are two
of the questions from Parquet files, with nothing resident, on a table of a tenth of the rows. Every
result is checked against DuckDB's.
"""

import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from local_server import local_server
from rows import of_seconds, parser_for, report

import gpureduce

FEW, ROUNDS = 100, 3
FILES = 10
FROM_FILES = (1, 3)  # A question with few groups, and one with many


class Question(NamedTuple):
    by: list[str]
    stats: dict[str, Any]
    sql: str
    # The arithmetic that follows, which gives the one column that is wanted.
    then: Callable[[Any], Any] | None = None


QUESTIONS = {
    1: Question(["id1"], {"v1": "sum"}, "sum(v1)"),
    2: Question(["id1", "id2"], {"v1": "sum"}, "sum(v1)"),
    3: Question(["id3"], {"v1": "sum", "v3": "mean"}, "sum(v1), avg(v3)"),
    4: Question(["id4"], dict.fromkeys(["v1", "v2", "v3"], "mean"), "avg(v1), avg(v2), avg(v3)"),
    5: Question(["id6"], dict.fromkeys(["v1", "v2", "v3"], "sum"), "sum(v1), sum(v2), sum(v3)"),
    6: Question(["id4", "id5"], {"v3": ["median", "std"]}, "median(v3), stddev(v3)"),
    7: Question(
        ["id3"],
        {"v1": "max", "v2": "min"},
        "max(v1) - min(v2)",
        lambda table: pc.subtract(table["v1_max"], table["v2_min"]),
    ),
    9: Question(
        ["id2", "id4"],
        {"v1": ("corr", "v2")},
        "pow(corr(v1, v2), 2)",
        lambda table: pc.power(table["v1_corr_v2"], 2),
    ),
}


def make_table(rows: int) -> Any:
    """Keys of 100 values, and keys with 100 rows for each value."""
    many = max(rows // FEW, 1)
    counts = {"id1": FEW, "id2": FEW, "id3": many, "id4": FEW, "id5": FEW, "id6": many}
    counts |= {"v1": 5, "v2": 15}
    digits = {"id1": 3, "id2": 3, "id3": 10}

    def column(seed: int, name: str) -> Any:
        random = np.random.default_rng(seed)
        if name == "v3":
            return random.uniform(0, 100, rows).round(6)
        numbers = random.integers(1, counts[name] + 1, rows, np.int32)
        if name not in digits:
            return numbers
        labels = [f"id{number:0{digits[name]}}" for number in range(counts[name] + 1)]
        return pa.DictionaryArray.from_arrays(numbers, labels)

    names = [*counts, "v3"]
    with ThreadPoolExecutor() as threads:
        return pa.table(list(threads.map(column, range(len(names)), names)), names=names)


def load_peer(table: Any) -> Any:
    peer = duckdb.connect()
    # Enumerations are DuckDB's quickest keys, and what its entry in that benchmark uses for these.
    for key in ("id1", "id2"):
        labels = table[key].chunk(0).dictionary.to_pylist()
        peer.execute(f"CREATE TYPE {key} AS ENUM {tuple(labels)}")
    peer.register("arrow", table)
    peer.execute("CREATE TABLE x AS SELECT * REPLACE (id1::id1 AS id1, id2::id2 AS id2) FROM arrow")
    return peer


def check(name: str, by: list[str], ours: Any, theirs: Any) -> None:
    """DuckDB rounds at each step, and has a null where a statistic of one value is NaN."""
    theirs = theirs.cast(pa.schema(zip(theirs.schema.names, ours.schema.types, strict=True)))
    theirs = theirs.sort_by([(key, "ascending") for key in by])
    for column, a, b in zip(ours.schema.names, ours.columns, theirs.columns, strict=True):
        if pa.types.is_floating(a.type) and len(a) == len(b):
            same = np.allclose(a.to_numpy(), b.to_numpy(), rtol=1e-9, atol=1e-12, equal_nan=True)
        else:
            same = a.equals(b)
        if not same:
            sys.exit(f"{name}: {column} differs from DuckDB's")


def seconds(
    name: str,
    question: Question,
    gpu: gpureduce.Client,
    table: Any,
    peer: Any,
    source: str,
    rounds: int,
) -> tuple[float, float]:
    keys = ", ".join(question.by)

    def ours() -> Any:
        result = gpu.group_by(table, question.by, question.stats)
        if question.then is None:
            return result
        return result.select(question.by).append_column("value", question.then(result))

    def theirs() -> Any:
        sql = f"SELECT {keys}, {question.sql} FROM {source} GROUP BY {keys}"
        return peer.execute(sql).to_arrow_table()

    check(name, question.by, ours(), theirs())
    own, other = (min(timeit.repeat(run, number=1, repeat=rounds)) for run in (ours, theirs))
    return own, other


def of_resident(gpu: gpureduce.Client, rows: int) -> Iterator[tuple[str, float, float]]:
    table = make_table(rows)
    with ThreadPoolExecutor() as threads:
        loading = threads.submit(load_peer, table)
        resident, peer = gpu.put_table(table), loading.result()
    times = []
    for number, question in QUESTIONS.items():
        name = f"table_group_by/q{number}"
        times.append(seconds(name, question, gpu, resident, peer, "x", ROUNDS))
        yield name, *times[-1]
    ours, theirs = map(statistics.geometric_mean, zip(*times, strict=True))
    yield "table_group_by", ours, theirs


def of_files(gpu: gpureduce.Client, rows: int) -> Iterator[tuple[str, float, float]]:
    table, peer, each = make_table(rows), duckdb.connect(), -(-rows // FILES)
    # Plain text, as a writer is usually given it
    table = table.cast(
        pa.schema((f.name, getattr(f.type, "value_type", f.type)) for f in table.schema)
    )
    with tempfile.TemporaryDirectory() as folder:
        parts = [table.slice(start, each) for start in range(0, rows, each)]
        paths = [Path(folder, f"{number}.parquet") for number in range(len(parts))]
        with ThreadPoolExecutor() as threads:
            list(threads.map(pq.write_table, parts, paths))
        for number in FROM_FILES:
            name, source = f"table_group_by/parquet_q{number}", f"'{folder}/*.parquet'"
            yield name, *seconds(name, QUESTIONS[number], gpu, folder, peer, source, rounds=1)


def measure(gpu: gpureduce.Client, rows: int) -> Iterator[tuple[str, float, float]]:
    yield from of_resident(gpu, rows)
    yield from of_files(gpu, max(rows // 10, 1))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, default=10**8, help="the table's rows")
    arguments = parser.parse_args()
    with local_server() as address, gpureduce.connect(address) as gpu:
        device = gpu.info()["device"]
        for case, ours, peer in measure(gpu, arguments.rows):
            report(of_seconds(case, ours, peer, device), arguments.json)


if __name__ == "__main__":
    main()
