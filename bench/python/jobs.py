"""Times jobs of the kinds that people really run, beside PyTorch as an expert would write them.

Each result must have the bits of the exact pass, and be near PyTorch's.
"""

import argparse
import re
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import real_data
from device_engine import Job, Tensor, peer_seconds, row, torch
from rows import Row, parser_for, report

Peer = Callable[[], Tensor]


class Case(NamedTuple):
    name: str
    job: Job
    # The quickest counts. Each does the whole job, and returns its last statistic.
    peers: list[Peer]
    tolerance: float = 1e-3


def climate() -> Iterator[Case]:
    x = real_data.temperatures((1460, 481, 960))
    time: Row = {"axis": [0]}
    yield Case("climate_mean", Job(x, ["mean"], time), [lambda: x.mean(0)])
    yield Case("climate_std", Job(x, ["std"], time), [lambda: x.std(0, correction=0)])
    yield Case("climate_argmax", Job(x, ["argmax"], time), [lambda: x.argmax(0)])
    # PyTorch gives the lower of the two middle values.
    yield Case(
        "climate_median",
        Job(x, ["quantile"], time | {"quantiles": [0.5]}),
        [lambda: x.median(0).values],
        1e-2,
    )

    steps = torch.arange(len(x), device="cuda", dtype=torch.int32)
    months = [4 * days for days in (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)]
    month = torch.repeat_interleave(torch.tensor(months, device="cuda")).int()
    by_month = time | {"groups": month, "num_groups": 12}
    days = x.view(365, 4, 481, 960)

    def spread(values: Tensor, axis: int) -> Tensor:
        return torch.std_mean(values, axis, correction=0)[0]

    both = ["mean", "std"]
    yield Case(
        "climate_by_month",
        Job(x, both, by_month),
        [lambda: torch.stack([spread(m, 0) for m in x.split(months)])],
    )
    yield Case(
        "climate_by_hour",
        Job(x, both, time | {"groups": steps % 4, "num_groups": 4}),
        [lambda: spread(days, 0)],
    )
    yield Case(
        "climate_by_day",
        Job(x, both, time | {"groups": steps // 4, "num_groups": 365}),
        [lambda: spread(days, 1)],
    )

    space: Row = {"axis": [1, 2]}
    area = torch.linspace(-1.57, 1.57, 481, device="cuda").cos()
    yield Case(
        "climate_area_weighted",
        Job(x, ["mean"], space | {"weights": area.view(1, -1, 1)}),
        [lambda: x.mean(2) @ area / area.sum()],
    )
    box = x[:, 100:300, 250:650]
    yield Case("climate_box", Job(box, ["mean"], space), [lambda: box.mean((1, 2))])

    land = real_data.uniform((13, 24)).repeat_interleave(37, 0).repeat_interleave(40, 1) < 1 / 3
    packed = x.sub(280).mul_(400).short().masked_fill_(land, -32767)

    def packed_mean() -> Tensor:
        valid = packed != -32767
        return (packed * valid).sum(0) / valid.sum(0)

    yield Case("packed_mean", Job(packed, ["mean"], time | {"missing": [-32767]}), [packed_mean])
    x.masked_fill_(land, torch.nan)
    yield Case(
        "climate_masked", Job(x, ["mean"], space | {"skipna": True}), [lambda: x.nanmean((1, 2))]
    )
    x.copy_(real_data.rain(x.shape))
    yield Case(
        "rain_by_month",
        Job(x, ["sum"], by_month),
        [lambda: torch.stack([m.sum(0) for m in x.split(months)])],
    )


def _by_key(name: str, price: Tensor, amount: Tensor, keys: Tensor, groups: int) -> Iterator[Case]:
    def added(values: Tensor) -> Tensor:
        return torch.zeros(groups, device="cuda", dtype=values.dtype).index_add_(0, keys, values)

    def counted(values: Tensor) -> Tensor:
        return torch.bincount(keys, values, groups)

    def segments(values: Tensor, reduction: str = "sum") -> Tensor:
        starts = torch.arange(groups + 1, device="cuda", dtype=keys.dtype)
        return torch.segment_reduce(values, reduction, offsets=torch.searchsorted(keys, starts))

    def std(total: Callable[[Tensor], Tensor]) -> Peer:
        def peer() -> Tensor:
            count = torch.bincount(keys, minlength=groups)
            return (total(price.square()) / count - (total(price) / count).square()).sqrt()

        return peer

    def greatest() -> Tensor:
        return torch.full([groups], -torch.inf, device="cuda", dtype=price.dtype).index_reduce_(
            0, keys, price, "amax"
        )

    by: Row = {"groups": keys, "num_groups": groups}
    in_order = name == "sorted"
    totals: list[Callable[[Tensor], Tensor]] = [added, segments if in_order else counted]
    yield Case(
        f"table_{name}_sum", Job(price, ["sum"], by), [partial(total, price) for total in totals]
    )
    yield Case(f"table_{name}_std", Job(price, ["std"], by), [std(total) for total in totals])
    yield Case(
        f"table_{name}_max",
        Job(price, ["max"], by),
        [partial(segments, price, "max") if in_order else greatest],
    )
    yield Case(f"table_{name}_sum_int32", Job(amount, ["sum"], by), [partial(added, amount)])


def table() -> Iterator[Case]:
    rows = 10**8
    price, amount = real_data.prices([rows]), real_data.keys(rows, 100)
    for groups in (50, 20_000, 10**6):
        yield from _by_key(str(groups), price, amount, real_data.keys(rows, groups), groups)
    yield from _by_key("sorted", price, amount, real_data.keys(rows, 10**5).sort().values, 10**5)


def learning() -> Iterator[Case]:
    images = torch.randint(256, (4096, 256, 256, 3), device="cuda", dtype=torch.uint8)
    yield Case(
        "images_by_channel",
        Job(images, ["mean", "std"], {"axis": [0, 1, 2]}),
        [lambda: torch.std_mean(images.view(-1, 3).float(), 0, correction=0)[0]],
    )

    w = real_data.normal((32768, 28672), torch.bfloat16).mul_(0.02)
    yield Case(
        "weights_norm", Job(w, ["norm"]), [lambda: torch.linalg.vector_norm(w, dtype=torch.float32)]
    )
    yield Case("weights_max_by_row", Job(w, ["max"], {"axis": [1]}), [lambda: w.amax(1)])
    yield Case(
        "weights_std_by_column",
        Job(w, ["std"], {"axis": [0]}),
        [lambda: w.std(0, correction=0)],
        1e-2,
    )

    g = real_data.gradients([1 << 29])
    yield Case("gradients_norm", Job(g, ["norm"]), [g.norm])
    yield Case("gradients_std", Job(g, ["std"]), [lambda: g.std(correction=0)])
    p = real_data.likelihoods([1 << 28])
    yield Case("likelihoods_sum", Job(p, ["sum"]), [p.sum])
    yield Case("likelihoods_std", Job(p, ["std"]), [lambda: p.std(correction=0)])

    e = real_data.normal((1 << 19, 1024))
    yield Case("embeddings_norm_by_row", Job(e, ["norm"], {"axis": [1]}), [lambda: e.norm(dim=1)])
    yield Case(
        "embeddings_std_by_column", Job(e, ["std"], {"axis": [0]}), [lambda: e.std(0, correction=0)]
    )


def _members(name: str, x: Tensor) -> Iterator[Case]:
    w = real_data.uniform([len(x)], x.dtype)
    yield Case(f"{name}_std", Job(x, ["std"], {"axis": [0]}), [lambda: x.std(0, correction=0)])
    yield Case(
        f"{name}_weighted",
        Job(x, ["mean"], {"axis": [0], "weights": w}),
        [lambda: (w / w.sum()) @ x],
    )


def members() -> Iterator[Case]:
    yield from _members("ensemble", real_data.temperatures((50, 1 << 22), torch.float64))
    yield from _members("models", real_data.normal((8, 1 << 26)).mul_(0.02))


def measure(case: Case) -> Row:
    job, last = case.job, case.job.statistics[-1]
    seconds, exact_seconds, results = job.measure()
    whole = last == "argmax" or (last == "sum" and not job.values.is_floating_point())
    ours = (
        results[last]
        .view(job.values.dtype if last == "max" else torch.int64 if whole else torch.float64)
        .double()
    )
    theirs = case.peers[0]().double().flatten()
    scale = float(theirs.nan_to_num().abs().max())
    if not torch.allclose(ours, theirs, case.tolerance, scale * case.tolerance, equal_nan=True):
        raise AssertionError(f"{case.name} is far from PyTorch's answer")
    size = job.bytes_moved()
    peer = min(map(peer_seconds, case.peers))
    return row(
        f"job_{case.name}", size / seconds, size / peer, exact_pass=size / exact_seconds / 1e9
    )


def read_options(description: str | None) -> argparse.Namespace:
    parser = parser_for(description)
    parser.add_argument("--filter", default="", help="a regular expression for the jobs' names")
    return parser.parse_args()


def report_all(
    options: argparse.Namespace,
    mean: str,
    row_of: Callable[[Case], Row],
    after_each_kind: Callable[[], None] = lambda: None,
) -> list[Row]:
    """Reports each job's row; and unless some are left out, their geometric mean as `mean`."""
    torch.manual_seed(0)
    rows = []
    for cases in (climate, table, learning, members):
        for case in cases():
            if re.search(options.filter, case.name):
                rows.append(row_of(case))
                report(rows[-1], options.json)
        after_each_kind()
    if not options.filter:
        ours, peer = (
            statistics.geometric_mean(r[side] * 1e9 for r in rows) for side in ("ours", "peer")
        )
        report(row(mean, ours, peer), options.json)
    return rows


def main() -> None:
    options = read_options(__doc__)
    rows = report_all(options, "jobs_mean", measure)
    if not options.filter:
        many = next(r for r in rows if r["case"] == "job_table_1000000_sum")
        report(many | {"case": "groups_many_f64"}, options.json)
        worst = min(rows, key=lambda r: r["ratio"])
        report(worst | {"case": "jobs_worst", "job": worst["case"]}, options.json)


if __name__ == "__main__":
    main()
