"""Small durable adds a second from 16 producers, against SQLite with a synced commit for each.

Each producer is a thread of the C++ client that waits for every answer. It adds the state of 256
floats, or in `/arrays` the floats, which takes a call more to reduce them. The client makes the
ids, which rise with time; but in `/scattered_ids` and `/1e6_vs_1e4_ids` they are random, and so
each is on another page. The peer has no server and no reduction: one connection inserts an id and
updates a total, with a write-ahead log, which is SQLite's quickest durable way, or in
`/vs_default_journal` as SQLite comes. All the files are under $TMPDIR. The totals are checked to
the bit.
"""

import contextlib
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from fractions import Fraction
from pathlib import Path

import numpy as np
from local_server import local_server
from rows import of_rates, parser_for, report

import gpureduce

PRODUCERS, ROUNDS = 16, 5
LOADS = [("few", "states"), ("few", "scattered"), ("many", "scattered"), ("few", "arrays")]
PART = np.random.default_rng(0).standard_normal(256, np.float32)
# Adding a million ids would take minutes, so all but the timed ones are put straight
# into the file. They are in no total, which only the audit at the server's first call would notice.
FILL = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
INSERT INTO gpureduce_parts
SELECT signature, CAST(lower(hex(randomblob(16))) AS BLOB), randomblob(32), random()
FROM n, gpureduce_accumulators WHERE name = CAST(? AS BLOB)"""


def produce(address: str, name: str, kind: str, seconds: float) -> tuple[int, float]:
    """The number of adds, and the seconds that they took."""
    command = ["gpureduce-bench-producers", address, name, kind, str(PRODUCERS), str(seconds)]
    adds, took = subprocess.check_output(command, input=PART.tobytes()).split()
    return int(adds), float(took)


def peer_rate(folder: Path, journal: str, seconds: float) -> float:
    with contextlib.closing(sqlite3.connect(folder / f"{journal}.db")) as database:
        database.executescript(f"""PRAGMA journal_mode = {journal}; PRAGMA synchronous = FULL;
            CREATE TABLE IF NOT EXISTS ids (id TEXT PRIMARY KEY) WITHOUT ROWID;
            CREATE TABLE IF NOT EXISTS total AS SELECT 0.0 AS sum""")
        start, adds = time.monotonic(), 0
        while time.monotonic() < start + seconds:
            with database:
                database.execute("INSERT INTO ids VALUES (?)", [uuid.uuid4().hex])
                database.execute("UPDATE total SET sum = sum + 1.5")
            adds += 1
        return adds / (time.monotonic() - start)


def measure(folder: Path, seconds: float) -> tuple[dict[str, float], str]:
    """The medians of alternating rounds, so that a drift in the disk's speed hits every side."""
    sizes = {"few": 10**4, "many": 10**6}
    rates: dict[str, list[float]] = defaultdict(list)
    adds = dict.fromkeys(sizes, 0)
    with (
        local_server("--accumulator-db", str(folder / "ours.db")) as address,
        gpureduce.connect(address, timeout=60) as gpu,
    ):
        totals = {name: gpu.accumulator(name, "sum") for name in sizes}
        with contextlib.closing(sqlite3.connect(folder / "ours.db")) as database, database:
            database.execute("PRAGMA cache_size = -200000")
            database.executemany(FILL, [(ids, name) for name, ids in sizes.items()])
        for _ in range(ROUNDS):
            for name, kind in LOADS:
                done, took = produce(address, name, kind, seconds)
                rates[f"{name} {kind}"].append(done / took)
                adds[name] += done
            for journal in ("WAL", "DELETE"):
                rates[journal].append(peer_rate(folder, journal, seconds))
        exact = sum(map(Fraction, PART.tolist()))
        for name, count in adds.items():
            if totals[name].result() != {"count": count * PART.size, "sum": float(count * exact)}:
                sys.exit("gpureduce gave a wrong total")
        medians = {name: statistics.median(rounds) for name, rounds in rates.items()}
        return medians, gpu.info()["device"]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seconds", type=float, default=0.75, help="how long each round lasts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rates, device = measure(Path(folder), arguments.seconds)
    for case, ours, peer in [
        ("accumulator_adds", rates["few states"], rates["WAL"]),
        ("accumulator_adds/arrays", rates["few arrays"], rates["WAL"]),
        ("accumulator_adds/scattered_ids", rates["few scattered"], rates["WAL"]),
        ("accumulator_adds/vs_default_journal", rates["few states"], rates["DELETE"]),
        ("accumulator_adds/1e6_vs_1e4_ids", rates["many scattered"], rates["few scattered"]),
    ]:
        report(of_rates(case, ours, peer, "adds/s", device), arguments.json)


if __name__ == "__main__":
    main()
