"""gpureduce.local() reads stores in a process that has its own HDF5 and codecs."""

import numpy as np
import pytest
import torch
import xarray as xr

import gpureduce
import gpureduce.xarray

VALUES = np.random.default_rng(17).normal(280, 9, (30, 8, 9)).astype("f4")


@pytest.fixture
def local(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cube = xr.Dataset({"t": (("time", "y", "x"), VALUES)}, {"time": np.arange(30)})
    cube.to_netcdf("cube.nc", encoding={"t": {"zlib": True, "chunksizes": (7, 8, 4)}})
    cube.to_zarr("cube.zarr", encoding={"t": {"chunks": (7, 8, 4)}}, consolidated=False)
    with gpureduce.local() as client:
        yield client


@pytest.mark.parametrize("path", ["cube.nc", "cube.zarr"])
def test_a_variable_is_found_by_its_path(local, gpu, path):
    t, weights = local.dataset(f"{path}:t"), np.arange(30.0)
    assert local.std(t[3:], 0).tobytes() == gpu.std(VALUES[3:], 0).tobytes()
    expected = gpu.mean(VALUES, 0, weights=weights)
    assert local.mean(t, 0, weights=torch.from_numpy(weights)).tobytes() == expected.tobytes()
    assert local.rms(torch.from_numpy(VALUES), minus=t).item() == 0


@pytest.mark.parametrize("path", ["cube.nc", "cube.zarr"])
def test_files_are_listed_and_opened_for_xarray(local, gpu, path):
    assert local.dataset(f"{path}:t") in local.files()
    means = local.open_dataset(path).t.gpureduce.mean("time")
    assert means.values.tobytes() == gpu.mean(VALUES, 0).tobytes()
