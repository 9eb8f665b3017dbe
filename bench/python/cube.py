"""Statistics by month of a compressed cube, beside xarray with flox and Dask on all cores.

The cube is six-hourly temperatures, as zstd Zarr and as deflated NetCDF-4, in the page cache.
`cube_cold` opens it and takes the means, and `cube_warm` then takes the standard deviations. Each
runs once, and its figure is that of the worse format. The peer has a process for each core, since
threads would take turns at HDF5's lock. `cube_cold/dask` is our accessor on that same cluster.
Our client uses the Unix socket, but for the variants `/tcp`.
"""

import logging
import math
import os
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import distributed
import flox  # noqa: F401  Without it, xarray would quietly be a slower peer.
import h5py
import netCDF4
import numcodecs
import numpy as np
import xarray as xr
import zarr
from local_server import server_with_socket
from rows import of_seconds, parser_for, report
from zarr.codecs import ZstdCodec

import gpureduce.xarray

DIMS = ("time", "latitude", "longitude")
CHUNK = (4, 481, 960)  # A day
STORES = {"zarr": "cube.zarr", "netcdf": "cube.nc"}
SAMPLE = np.s_[:, ::120, ::240]  # The cells whose values are kept, to check the results
CORES = len(os.sched_getaffinity(0))

Timed = tuple[xr.DataArray, float]  # A result, and its seconds


def temperatures(day: int) -> Any:
    """In steps of 1/512 K, as are those of a reanalysis, which were once packed in 16 bits."""
    latitude = np.linspace(np.pi / 2, -np.pi / 2, CHUNK[1], dtype=np.float32)[:, None]
    values = np.random.default_rng(day).standard_normal(CHUNK, np.float32)
    values *= 3
    values += 255 + 45 * np.cos(latitude) - 12 * np.sin(latitude) * math.cos(day / 58.13)
    values *= 512
    return np.rint(values, out=values) / 512


def write_stores(folder: Path, days: int) -> xr.DataArray:
    """Gives the sample. The libraries write all but the chunks, which threads compress."""
    shape = (days * CHUNK[0], *CHUNK[1:])
    times = xr.date_range("2020-01-01", periods=shape[0], freq="6h")
    labels = [times, np.linspace(90, -90, shape[1]), np.linspace(0, 360, shape[2], endpoint=False)]
    coords = xr.Dataset(coords=dict(zip(DIMS, labels, strict=True)))
    store, file = folder / STORES["zarr"], folder / STORES["netcdf"]
    coords.to_zarr(store, consolidated=False)
    zarr.open_group(store).create_array(
        "t2m",
        shape=shape,
        dtype="f4",
        chunks=CHUNK,
        dimension_names=DIMS,
        compressors=ZstdCodec(level=3),
    )
    coords.to_netcdf(file, engine="netcdf4")
    with netCDF4.Dataset(file, "a") as netcdf:
        netcdf.createVariable("t2m", "f4", DIMS, compression="zlib", complevel=1, chunksizes=CHUNK)

    with h5py.File(file, "r+") as hdf5, ThreadPoolExecutor(CORES) as threads:
        variable = hdf5["t2m"].id

        def write(day: int) -> Any:
            values = temperatures(day)
            chunk = store / f"t2m/c/{day}/0/0"
            chunk.parent.mkdir(parents=True)
            chunk.write_bytes(numcodecs.Zstd(3).encode(values))
            shuffled = numcodecs.Shuffle(values.itemsize).encode(values)
            variable.write_direct_chunk((day * CHUNK[0], 0, 0), zlib.compress(shuffled, 1))
            return values[SAMPLE].astype(np.float64)

        sample = np.concatenate(list(threads.map(write, range(days))))
    return xr.DataArray(sample, {"time": times}, DIMS)


def in_blocks(path: Path) -> xr.DataArray:
    chunks = {"time": "auto", "latitude": -1, "longitude": -1}
    if path.suffix == ".zarr":
        return xr.open_zarr(path, chunks=chunks, consolidated=False).t2m
    return xr.open_dataset(path, chunks=chunks, engine="netcdf4").t2m


def by_month(cube: Any, statistic: str) -> xr.DataArray:
    result: xr.DataArray = getattr(cube.groupby("time.month"), statistic)().compute()
    return result


def check(ours: xr.DataArray, theirs: xr.DataArray, sample: xr.DataArray) -> None:
    """The peer rounds to float32 as it goes, so the sample in float64 is the closer check."""
    if not np.allclose(ours.values[SAMPLE], sample.values, rtol=1e-9, atol=0):
        sys.exit("our result differs from that of the sample")
    if not np.allclose(ours.values, theirs.values, rtol=1e-2):
        sys.exit("our result differs from xarray's")


def timed(open_cube: Callable[[], Any], *statistics: str) -> list[Timed]:
    """The first time includes the opening."""
    start, cube, found = time.perf_counter(), open_cube(), []
    for statistic in statistics:
        found.append((by_month(cube, statistic), time.perf_counter() - start))
        start = time.perf_counter()
    return found


def measure(
    gpu: gpureduce.Client, over_tcp: gpureduce.Client, folder: Path, sample: xr.DataArray
) -> Iterator[tuple[str, float, float]]:
    def compared(statistic: str, ours: Timed, theirs: Timed) -> tuple[float, float]:
        check(ours[0], theirs[0], by_month(sample, statistic))
        return ours[1], theirs[1]

    def of_store(name: str) -> tuple[list[Timed], list[Timed]]:
        ours = timed(lambda: gpu.open_dataset(name).t2m.gpureduce, "mean", "std")
        cube = over_tcp.open_dataset(name).t2m
        ours += timed(lambda: cube.gpureduce, "std")
        return ours, timed(lambda: in_blocks(folder / name), "mean", "std")

    cold, warm, means = {}, {}, {}
    for kind, name in STORES.items():
        (mean, std, tcp_std), (means[kind], peer_std) = of_store(name)
        cold[kind], warm[kind] = compared("mean", mean, means[kind]), compared("std", std, peer_std)
        yield f"cube_cold/{kind}", *cold[kind]
        yield f"cube_warm/{kind}", *warm[kind]
        yield f"cube_warm/{kind}/tcp", *compared("std", tcp_std, peer_std)
    for case, times in {"cube_cold": cold, "cube_warm": warm}.items():
        yield case, *min(times.values(), key=lambda pair: pair[1] / pair[0])
    (mean,) = timed(lambda: in_blocks(folder / STORES["zarr"]).gpureduce(gpu), "mean")
    yield "cube_cold/dask", *compared("mean", mean, means["zarr"])


def warm_up(folder: Path) -> None:
    """Loads the libraries, which a worker does only once."""
    for name in STORES.values():
        by_month(in_blocks(folder / name)[:1, :1].compute(scheduler="synchronous"), "std")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--mib", type=int, default=8192, help="the cube's size, uncompressed")
    arguments = parser.parse_args()
    days = max(round(arguments.mib * 2**20 / (4 * math.prod(CHUNK))), 1)
    with (
        tempfile.TemporaryDirectory() as directory,
        server_with_socket("--data-dir", directory) as (tcp, unix),
        gpureduce.connect(unix) as gpu,
        gpureduce.connect(tcp) as over_tcp,
        distributed.Client(
            n_workers=CORES,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            memory_limit=None,
            silence_logs=logging.ERROR,
        ) as cluster,
    ):
        sample, device = write_stores(Path(directory), days), gpu.info()["device"]
        cluster.run(warm_up, Path(directory))
        for case, ours, peer in measure(gpu, over_tcp, Path(directory), sample):
            report(of_seconds(case, ours, peer, device), arguments.json)


if __name__ == "__main__":
    main()
