"""Draws the performance page's plots from the JSON lines of all.py and load.py."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from rows import Row

WAYS = {"resident": "gpureduce", "launch_mode": "gpureduce, launch mode", "thrust": "Thrust"}


def by_size(rows: list[Row], axes: Any) -> None:
    def points(way: str, side: str) -> tuple[list[int], list[float]]:
        found = [(re.fullmatch(rf"finish_2\^(\d+)_{way}", row["case"]), row) for row in rows]
        micros = {1 << int(match[1]): row[side] for match, row in found if match}
        return list(micros), [4e-3 * count / time for count, time in micros.items()]

    for way, label in WAYS.items():
        axes.loglog(*points(way, "ours"), marker="o", label=label)
    axes.loglog(*points("resident", "peer"), "k--", label="CUB")
    axes.set(title="A sum of device memory", xlabel="float32 values", ylabel="GB/s")


def by_shape(rows: list[Row], axes: Any) -> None:
    for prefix, label, shift in [("shape_", "sum", -0.2), ("std_", "std", 0.2)]:
        shapes = [row for row in rows if row["case"].startswith(prefix)]
        places = [place + shift for place in range(len(shapes))]
        axes.barh(places, [row["ours"] for row in shapes], 0.4, label=label)
    names = [row["case"].split("_")[1:] for row in shapes]
    labels = [f"rows of {n}" if kind == "rows" else f"{n} columns" for kind, n in names]
    axes.set_yticks(range(len(shapes)), labels)
    axes.axvline(shapes[0]["peer"], color="k", linestyle="--", label="the card's read rate")
    axes.invert_yaxis()
    axes.set(title="1 GiB along one axis", xlabel="GB/s, read and written")


def by_load(rows: list[Row], axes: Any) -> None:
    for kind, colour in [("unary", "C0"), ("stream", "C1")]:
        loads = [row for row in rows if row["case"] == f"load_{kind}"]
        for quantile, style in [("p50", "o-"), ("p99", ".:")]:
            millis = [1e3 * row[f"{quantile}_seconds"] for row in loads]
            rates = [row["rate"] for row in loads]
            axes.loglog(rates, millis, style, color=colour, label=f"{kind}, {quantile}")
    axes.set(title="Sums of 1,024 floats", xlabel="requests offered a second", ylabel="ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the PNG files")
    options = parser.parse_args()
    rows = [json.loads(line) for path in options.results for line in path.read_text().splitlines()]
    for draw, needs in [(by_size, "finish_"), (by_shape, "std_"), (by_load, "load_")]:
        if not any(row["case"].startswith(needs) for row in rows):
            print(f"{draw.__name__}.png is left out: there are no {needs} cases")
            continue
        figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
        draw(rows, axes)
        axes.grid(alpha=0.3)
        figure.legend(loc="outside right center", frameon=False)
        figure.savefig(options.out / f"{draw.__name__}.png", dpi=100)


if __name__ == "__main__":
    main()
