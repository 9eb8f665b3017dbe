"""Plots the seasonal cycle and a map of trends, from files that stay on the server.

    python examples/climatology.py --make DIR     # makes up 30 years of temperatures
    gpureduce-server --data-dir DIR
    python examples/climatology.py "t2m-*.nc" climate.png

It takes any file whose variable t2m lies along time, latitude and longitude.
"""

import sys
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import gpureduce.xarray


def make(folder: Path) -> None:
    """A file for each decade. The poles warm by 0.6 K in each, and the equator by 0.2 K."""
    time = xr.DataArray(xr.date_range("1991", "2020-12", freq="MS"), dims="time")
    grid = {"latitude": np.arange(-87.5, 90, 5), "longitude": np.arange(2.5, 360, 5)}
    zeros = xr.DataArray(0.0, {"time": time, **grid}, ["time", *grid])
    north = np.sin(np.deg2rad(zeros.latitude))
    seasons = -12 * north * np.cos((time.dt.month - 1) * np.pi / 6)
    warming = (0.2 + 0.4 * north**2) * (time.dt.year - 1991) / 10
    weather = np.random.default_rng(0).normal(0, 0.5, zeros.shape)
    t2m = (zeros + weather + 300 - 45 * north**2 + seasons + warming).assign_attrs(units="K")
    folder.mkdir(exist_ok=True)
    for year in (1991, 2001, 2011):
        decade = t2m.sel(time=slice(str(year), str(year + 9))).astype(np.float32)
        decade.to_dataset(name="t2m").to_netcdf(folder / f"t2m-{year}.nc")


def plot(name: str, picture: str) -> None:
    with gpureduce.connect() as gpu:
        t2m = gpu.open_dataset(name).t2m  # Only the coordinates come here.
        area = np.cos(np.deg2rad(t2m.latitude))
        cycles = {
            label: t2m.sel(latitude=half).gpureduce.weighted(area).groupby("time.month").mean(...)
            for label, half in {"north": t2m.latitude > 0, "south": t2m.latitude < 0}.items()
        }
        # Against whole years, the seasons add nothing to the slope.
        trend = t2m.gpureduce.slope(t2m.time.dt.year / 10, "time")

    figure = Figure(figsize=(12, 4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 3])
    for label, cycle in cycles.items():
        cycle.plot.line(ax=left, marker="o", label=label)
        print(f"The {label} is warmest in month {cycle.idxmax().item():.0f}")
    left.set(title="Climatology", ylabel="K")
    left.legend()
    trend.plot.pcolormesh(ax=right, center=0, cbar_kwargs={"label": "K a decade"})
    right.set(title="Trend")
    figure.savefig(picture)
    print(f"The globe warms by {trend.weighted(area).mean().item():.2f} K a decade")


if len(sys.argv) != 3:
    sys.exit(__doc__)
elif sys.argv[1] == "--make":
    make(Path(sys.argv[2]))
else:
    plot(*sys.argv[1:])
