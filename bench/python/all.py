"""Runs every benchmark on a GPU host, each beside its peer. Above a ratio of 1, ours is faster."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections import ChainMap
from collections.abc import Iterator
from pathlib import Path

from gpu_peers import with_peers
from rows import Row, parser_for, report

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent

# Each case's least acceptable ratio, and its goal.
Targets = dict[str, tuple[float, float]]
KERNELS: Targets = {
    "sum_f32": (0.95, 1.0),
    "sum_f32_wide": (0.9, 1.0),
    "sum_f64": (0.9, 1.0),
    "sum_f64_wide": (0.85, 1.0),
    "sum_unsettled": (0.05, 0.3),
    "sum_mid": (0.7, 1.0),
    "stats_f32": (1.6, 2.1),
    "stats_f32_state": (1.4, 2.1),
    "segments_short": (18, 35),
    "segments_short_with_open": (10, 35),
    "segments_skewed": (33, 45),
    "shapes_worst": (0.7, 0.9),
    "small_round_trip": (1.7, 3),
    "groups_few": (15, 28),
    "groups_many": (0.5, 1.0),
    "histogram": (0.35, 0.8),
    "median": (4.5, 10),
    "corr": (0.5, 0.9),
}
SERVICE: Targets = {
    "ingest": (0.9, 1.2),
    "unary_latency": (0.8, 1.0),
    "mixed_small": (0.5, 0.9),
    "dataset_query_vs_waiting_server": (0.8, 1.0),
    "fairness": (0.45, 0.8),
}
# The programs of each section, and the cases that they measure. A section takes under 8 minutes.
SECTIONS: dict[str, dict[str, Targets]] = {
    "engine": {
        "gpureduce-bench-kernels": KERNELS,
        "jobs.py": {"jobs_mean": (1.5, 2.5), "jobs_worst": (0.5, 1), "groups_many_f64": (0.5, 1)},
        "sweep.py": {"sweep_p05": (0.25, 0.6)},
        "cpu.py": {"cpu_sum": (1.2, 2), "cpu_stats": (6, 12)},
    },
    "service": {
        "gpureduce-bench-service": SERVICE,
        "small_arrays.py": {"small_arrays": (35, 200)},
        "accumulators.py": {"accumulator_adds": (1, 5)},
    },
    "python": {
        "transfers.py": {
            "answer_python": (0.8, 2.5),
            "put_python": (0.8, 1.0),
            "ingest_shared": (2, 4),
        },
        "in_process.py": {"jobs_local": (1.3, 2.5), "local_call": (0.3, 0.8)},
        "jobs_client.py": {"jobs_client": (0.7, 1.5)},
    },
    "data": {
        "table_group_by.py": {"table_group_by": (5, 30)},
        "cube.py": {"cube_cold": (1.5, 5), "cube_warm": (30, 300)},
    },
}
TARGETS = ChainMap(*(cases for section in SECTIONS.values() for cases in section.values()))


def run(*command: str | Path) -> Iterator[Row]:
    """A program that fails gives the rows that it got to, and then one with an `error`."""
    environment = {
        **os.environ,
        "PATH": f"{ROOT / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": f"{ROOT / 'client' / 'python'}{os.pathsep}{os.environ.get('PYTHONPATH', '')}",
    }
    with subprocess.Popen(
        [*command, "--json"], stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        assert process.stdout is not None
        yield from map(json.loads, process.stdout)
    if process.returncode != 0:
        yield {"error": f"{shlex.join(map(str, command))} exited with {process.returncode}"}


def measure(program: str, cases: Targets, pattern: str, seed: int) -> Iterator[Row]:
    if not program.endswith(".py"):
        backend = ["--backend", "cuda"] if cases is SERVICE else []
        yield from with_peers(run(program, *backend, "--filter", pattern))
    elif any(re.search(pattern, case) for case in cases):
        seeding = ["--seed", str(seed)] if program == "sweep.py" else []
        rows = run(ROOT / "run", "exec", sys.executable, HERE / program, *seeding)
        yield from (row for row in rows if "error" in row or re.search(pattern, row["case"]))


def verdict(row: Row) -> str:
    if row["case"] not in TARGETS:
        return ""
    must, goal = TARGETS[row["case"]]
    if row["ratio"] < must:
        return f"UNDER {must}"
    return f"meets {goal}" if row["ratio"] >= goal else f"meets {must}; the goal is {goal}"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--filter", default="", help="a regular expression for the cases' names")
    parser.add_argument("--section", action="append", choices=SECTIONS, help="by default, all")
    parser.add_argument("--seed", type=int, default=0, help="draws the jobs of the sweep")
    options = parser.parse_args()
    try:
        re.compile(options.filter)
    except re.error as error:
        parser.error(f"--filter is not a regular expression: {error}")
    failed, matched = False, False
    for section in options.section or SECTIONS:
        start = time.monotonic()
        for program, cases in SECTIONS[section].items():
            for row in measure(program, cases, options.filter, options.seed):
                matched = True
                if "error" in row:
                    print(row["error"], file=sys.stderr)
                    failed = True
                else:
                    report(row, options.json, verdict(row))
        print(f"the section {section} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    if not matched:
        parser.error("--filter matches no case; a variant, such as ingest/6, runs with its case")
    sys.exit(failed)


if __name__ == "__main__":
    main()
