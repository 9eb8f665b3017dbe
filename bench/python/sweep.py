"""Looks for cliffs: times jobs that are drawn at random, beside the card's read rate.

Each result must have the bits of the exact pass. It prints the slowest, and the fifth percentile.
"""

import math
import random

import real_data
from device_engine import Job, Tensor, peer_seconds, row, torch
from rows import Row, parser_for, report

LEAST_BYTES = 256 << 20
MOST_OUTPUTS = 1 << 27
FLOATS = [torch.float32] * 4 + [torch.float64] * 3 + [torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
STATISTICS = [
    "sum",
    "mean",
    "mean",
    "std",
    "mean,std",
    "var",
    "norm",
    "max",
    "min,max",
    "argmax",
    "count,mean,std,min,max",
]


def log_uniform(draw: random.Random, low: int, high: int) -> int:
    return round(math.exp(draw.uniform(math.log(low), math.log(max(low, high)))))


def draw_shape(draw: random.Random, values: int) -> list[int]:
    shape: list[int] = []
    for _ in range(draw.randint(0, 3)):
        most = min(5000, values // math.prod(shape) // 16)
        shape.append(draw.randint(1, 8) if draw.random() < 0.3 else log_uniform(draw, 9, most))
    shape.insert(draw.randint(0, len(shape)), -(-values // math.prod(shape)))
    return shape


def draw_values(draw: random.Random, dtype: torch.dtype, shape: list[int]) -> tuple[Tensor, str]:
    # A slice has margins, or every other step of the first axis.
    margins = [draw.randint(0, n // 4) if draw.random() < 0.15 else 0 for n in shape]
    step = 2 if len(shape) > 1 and math.prod(shape[1:]) > 1 and draw.random() < 0.1 else 1
    outer = [n + margin for n, margin in zip(shape, margins, strict=True)]
    outer[0] *= step
    if dtype.is_floating_point:
        kind = draw.choice(list(real_data.FLOATS))
        whole = real_data.FLOATS[kind](outer, dtype if dtype.itemsize > 2 else torch.float32).to(
            dtype
        )
    else:
        top = min(torch.iinfo(dtype).max, draw.choice([100, 1 << 30]))
        kind, whole = f"integers to {top}", torch.randint(top, outer, device="cuda", dtype=dtype)
    starts = [margin // 2 for margin in margins]
    return whole[::step][tuple(slice(a, a + n) for a, n in zip(starts, shape, strict=True))], kind


def draw_cut(draw: random.Random, x: Tensor, axes: list[int]) -> Row:
    axis = draw.choice(axes)
    length = x.shape[axis]
    cut = draw.choice(
        ["none"] * 5 + ["size", "offsets", "outer keys", "sorted keys", "random keys"]
    )
    if cut == "random keys":
        groups = log_uniform(draw, 2, 2000)
        return {"groups": real_data.keys(x.numel(), groups).view(x.shape), "num_groups": groups}
    if cut == "none" or length < 8:
        return {"axis": axes}
    along: Row = {"axis": axes, "by_axis": axis}
    if cut == "size":
        return along | {"segment_size": log_uniform(draw, 2, length // 2)}
    runs = log_uniform(draw, 2, length // 4)
    if cut == "offsets":
        inner = real_data.keys(runs - 1, length).sort().values.long()
        return along | {
            "offsets": torch.cat([inner.new_zeros(1), inner, inner.new_full([1], length)])
        }
    if cut == "sorted keys":
        return along | {"groups": real_data.keys(length, runs).sort().values, "num_groups": runs}
    groups = log_uniform(draw, 2, min(len(x) // 2, 366))
    outer: Row = {"axis": sorted({0, *axes}), "by_axis": 0}
    return outer | {"groups": real_data.keys(len(x), groups), "num_groups": groups}


def draw_job(draw: random.Random) -> tuple[Job, str]:
    dtype = draw.choice(FLOATS + INTEGERS)
    shape = draw_shape(draw, int(LEAST_BYTES * draw.uniform(1, 2)) // dtype.itemsize)
    x, kind = draw_values(draw, dtype, shape)
    axes = sorted(draw.sample(range(len(shape)), draw.randint(1, len(shape))))
    job = Job(x, draw.choice(STATISTICS).split(","), draw_cut(draw, x, axes))
    if draw.random() < 0.15:
        along = draw.choice([axes[:1], axes, range(len(shape))])
        spanned = [n if axis in along else 1 for axis, n in enumerate(shape)]
        job.statistics = [draw.choice(["sum", "mean"])]
        job.options["weights"] = real_data.uniform(
            spanned, draw.choice([torch.float32, torch.float64])
        )
    chance = draw.random()
    if chance < 0.1:
        job.options["valid_range"] = [0, 285 if dtype.is_floating_point else 90]
    elif chance < 0.3:
        skipna = chance < 0.2 and dtype.is_floating_point
        x.masked_fill_(real_data.uniform(shape, torch.float16) < 0.2, torch.nan if skipna else 99)
        job.options |= {"skipna": True} if skipna else {"missing": [99]}
    return (job, kind) if job.outputs() <= MOST_OUTPUTS else draw_job(draw)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=300)
    parser.add_argument("--slowest", type=int, default=10, help="how many jobs to print")
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    draw = random.Random(options.seed)
    read_rate = (4 << 30) / peer_seconds(real_data.normal([1 << 30]).sum)
    rows = []
    for number in range(options.jobs):
        job, kind = draw_job(draw)
        seconds, exact_seconds, _ = job.measure()
        size = job.bytes_moved()
        rows.append(
            row(
                f"sweep/{number}",
                size / seconds,
                read_rate,
                job=f"{job}; {kind}",
                exact_pass=size / exact_seconds / 1e9,
            )
        )
    rows.sort(key=lambda r: r["ratio"])
    for slow in rows[: options.slowest]:
        report(slow, options.json)
    for name, share in ("sweep_median", 0.5), ("sweep_p05", 0.05):
        report(
            rows[int(share * len(rows))] | {"case": name, "job": f"seed {options.seed}"},
            options.json,
        )


if __name__ == "__main__":
    main()
