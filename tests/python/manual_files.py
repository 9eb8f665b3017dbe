"""The files that the manual's examples read."""

import gzip

import numpy as np
import torch
import xarray as xr
from safetensors.torch import save_file


def make(folder):
    arrays = {
        "scores": [[1.0, 2, 3], [5, 6, 11]],
        "noise": [-0.75, -0.4, -0.3, -0.1, 0.6, 1],
        "forecast": [[[3.0, 99], [5, 5]], [[2, 99], [0, 2]]],
        "truth": [[[1.0, 0], [3, 3]], [[1, 0], [1, 1]]],
        "land": [[True, False], [True, True]],
        "cube": np.arange(800, dtype=np.float32).reshape(200, 4),
        "january": np.arange(744.0),
        "february": np.arange(672.0) * 2,
        "shard-18": [4.0, 5.0],
    }
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    (folder / "sales.csv").write_text("shop,price,units\nnorth,1.25,4\nsouth,4,1\nnorth,2.5,2\n")
    (folder / "samples.f32.gz").write_bytes(gzip.compress(np.float32([1, 2, 6]).tobytes()))
    _make_checkpoints(folder)
    _make_climate(folder / "era5")


def _make_checkpoints(folder):
    # Unlike a Generator, a RandomState gives the same numbers in every release of NumPy.
    random = np.random.RandomState(0)
    model = {
        "linear.bias": torch.zeros(64),
        "linear.weight": torch.from_numpy(random.uniform(-1, 1, (64, 64)).astype(np.float32)),
    }
    save_file(model, folder / "model.safetensors")
    save_file({name: x.bfloat16() for name, x in model.items()}, folder / "bf16.safetensors")


def _make_climate(folder):
    """January is at 280 K everywhere, and February at 282 K."""
    folder.mkdir()
    grid = {
        "time": xr.date_range("2020-01-01", "2020-02-29"),
        "latitude": [75.0, 60, 45, 30],
        "longitude": [0.0, 120, 240],
    }
    zeros = xr.DataArray(0.0, grid, list(grid))
    data = (zeros + 278 + 2 * zeros.time.dt.month).astype(np.float32).to_dataset(name="t2m")
    for month in ("2020-01", "2020-02"):
        data.sel(time=month).to_netcdf(folder / f"{month}.nc")
    data.to_zarr(folder / "2020.zarr", consolidated=False)
    np.save(folder / "t2m.npy", data.t2m.values)
