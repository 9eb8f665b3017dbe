"""`open_dataset`: what xarray would open, with values that stay on the server."""

import copy
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from servers import Server
from xarray.groupers import BinGrouper

import gpureduce.xarray

pytestmark = [
    pytest.mark.usefixtures("no_default_server"),
    pytest.mark.filterwarnings("error:fetching"),
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
]

DIMS = ("time", "lat", "lon")
NAN = np.nan


def climate(calendar="standard"):
    random = np.random.default_rng(0)
    t = random.normal(280, 9, (40, 5, 6)).astype(np.float32)
    t[random.random(t.shape) < 0.1] = NAN
    time = xr.date_range("2000-01-01", periods=41, freq="11D", calendar=calendar)
    dataset = xr.Dataset(
        {
            "t": (DIMS, t, {"units": "K", "levels": np.array([1.5, 2])}),
            "packed": (DIMS, t[::-1]),
            "whole": (DIMS, np.rint(t - 280)),
            "area": (DIMS[1:], random.random((5, 6))),
            "basin": (DIMS[1:], random.integers(0, 4, (5, 6), np.int32)),
            "time_bounds": (("time", "end"), np.stack([time[:-1], time[1:]], 1)),
        },
        {
            "time": ("time", time[:-1], {"bounds": "time_bounds"}),
            "lat": ("lat", [60.0, 30, 0, -30, -60], {"units": "degrees_north"}),
            "lon": np.arange(6) * 60,
            "zone": ("lat", ["cold", "warm", "hot", "warm", "cold"]),
            "height": 2.0,
        },
        {"title": "Made up", "version": 3},
    )
    dataset.time.encoding = {"units": "days since 1990-01-01", "calendar": calendar}
    packing = {"scale_factor": 0.01, "add_offset": 280.0}
    dataset.packed.encoding = {"dtype": "int16", "_FillValue": -32767, **packing}
    dataset.whole.encoding = {"dtype": "int16", "_FillValue": -999}
    return dataset


WRITERS = {
    "4.nc": lambda x, path: x.to_netcdf(path),
    "classic.nc": lambda x, path: x.to_netcdf(path, format="NETCDF3_64BIT"),
    "2.zarr": lambda x, path: x.to_zarr(path, zarr_format=2),
    "3.zarr": lambda x, path: x.assign_coords(zone=x.zone.astype(object)).to_zarr(path),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def server(folder):
    with Server("--data-dir", folder) as running:
        yield running


@pytest.fixture(scope="module")
def gpu(server):
    with gpureduce.connect(server.address, timeout=120) as client:
        yield client


@pytest.fixture(scope="module")
def both(gpu, folder):
    """One file as we open it, and as xarray loads it."""
    climate().to_netcdf(folder / "both.nc")
    return gpu.open_dataset("both.nc"), xr.load_dataset(folder / "both.nc")


def assert_identical(actual, expected):
    xr.testing.assert_identical(actual, expected)
    if isinstance(actual, xr.DataArray):
        assert actual.dtype == expected.dtype


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("name", WRITERS)
def test_it_opens_what_xarray_does(gpu, folder, name, calendar):
    path = folder / f"{calendar}-{name}"
    WRITERS[name](climate(calendar), path)
    ours, theirs = gpu.open_dataset(path.name), xr.load_dataset(path)
    assert repr(ours).count("on the server") == 5
    xr.testing.assert_identical(ours.as_numpy(), theirs)
    for key in theirs.data_vars:
        assert ours[key].dtype == theirs[key].dtype
    for key in ("t", "packed"):
        means = ours[key].gpureduce.resample(time="QS-DEC").mean()
        assert_identical(means, theirs[key].gpureduce(gpu).resample(time="QS-DEC").mean())
        xr.testing.assert_allclose(means, theirs[key].resample(time="QS-DEC").mean())


SELECTIONS = {
    "range": lambda x: x.sel(lat=slice(30, -60)).isel(time=slice(None, None, -3)),
    "list": lambda x: x.isel(time=[7, -1, 7, 2]),
    "mask": lambda x: x.sel(time=x.time.dt.season == "DJF"),
    "lists": lambda x: x.isel(time=[3, 1, 2], lon=[5, 0, 1]).isel(time=[2, 0, 0], lat=[4]),
    "list and integer": lambda x: x.isel(lat=2, lon=[4, 0, 1]),
    "integers": lambda x: x.isel(lat=-1, lon=0),
    "transposed": lambda x: x.transpose("lon", "time", "lat").isel(lon=[1, 5, 2], lat=1),
    "sorted": lambda x: x.sortby("lat").copy(deep=True).rename(lon="x"),
    "nothing": lambda x: x.isel(lon=[]),
}


@pytest.mark.parametrize("name", ["t", "whole"])
@pytest.mark.parametrize("selection", SELECTIONS)
def test_a_selection_stays_on_the_server(gpu, both, selection, name):
    ours, theirs = (SELECTIONS[selection](each[name]) for each in both)
    assert "on the server" in repr(ours)
    assert_identical(ours.as_numpy(), theirs)
    assert_identical(ours.gpureduce.std("time"), theirs.gpureduce(gpu).std("time"))


QUESTIONS = {
    "all": lambda t, x: t.mean(),
    "quantiles": lambda t, x: t.groupby("time.season").quantile([0.1, 0.9]),
    "position": lambda t, x: t.argmax("time"),
    "weights": lambda t, x: t.weighted(x.area).resample(time="MS").mean(...),
    "fewer weights": lambda t, x: t.weighted(x.area.isel(lat=[3, 0])).sum(("lat", "lon")),
    "pairs": lambda t, x: t.corr(x.packed, "time"),
    "pairs with fill values": lambda t, x: t.cov(x.whole, "time"),
    "difference": lambda t, x: t.mean("time", minus=x.whole),
    "index": lambda t, x: t.slope(x.t.isel(lat=0, lon=0, drop=True), "time"),
    "map": lambda t, x: t.groupby(x.basin).weighted(x.area).mean(),
    "map and quantiles": lambda t, x: t.groupby(x.basin).quantile([0.2, 0.5], where=x.lon > 0),
    "empty bins": lambda t, x: t.groupby(lat=BinGrouper([-90, 1, 2, 90]), lon=BinGrouper(2)).sum(),
    "part of a map": lambda t, x: t.groupby(x.basin).count("lon"),
}


@pytest.mark.parametrize("order", [DIMS, ("lon", "time", "lat")])
@pytest.mark.parametrize("question", QUESTIONS)
def test_the_bits_are_those_of_the_values_in_memory(gpu, both, question, order):
    ours, theirs = (each.transpose(*order, ...) for each in both)
    ask = QUESTIONS[question]
    assert_identical(ask(ours.t.gpureduce, ours), ask(theirs.t.gpureduce(gpu), theirs))


def test_a_whole_dataset_is_reduced(gpu, both):
    ours, theirs = (each.drop_vars("time_bounds") for each in both)
    assert_identical(ours.gpureduce.mean("time"), theirs.gpureduce(gpu).mean("time"))


def test_an_integer_extreme_of_only_fill_values_is_nan(both):
    ours, theirs = (each.whole.isel(time=[0]) for each in both)
    assert theirs.isnull().any()
    xr.testing.assert_equal(ours.gpureduce.max("time"), theirs.max("time"))


FETCHES = {
    "arithmetic": lambda x, gpu: x - 273.15,
    "xarray's own mean": lambda x, gpu: x.mean("time"),
    "where": lambda x, gpu: x.where(x.lat > 0),
    "astype": lambda x, gpu: x.astype(float),
    "round": lambda x, gpu: x.round(1),
    "argsort": lambda x, gpu: x.argsort(),
    "stack": lambda x, gpu: x.stack(cell=["lat", "lon"]),
    "reindex": lambda x, gpu: x.reindex(lat=[0, 1]),
    "concat": lambda x, gpu: xr.concat([x, x], "run"),
    "points": lambda x, gpu: x.isel(lat=xr.DataArray([4, 0, 4]), lon=xr.DataArray([1, 2, 0])),
    "a new dimension": lambda x, gpu: x.gpureduce(gpu).weighted(xr.DataArray([1, 2])).mean("lat"),
    "ties": lambda x, gpu: x.gpureduce(gpu).argmax(["lon", "time"])["lon"],
    "lazy weights": lambda x, gpu: (
        x.gpureduce(gpu).weighted(xr.ones_like(x).chunk()).sum().compute()
    ),
}


@pytest.mark.parametrize("operation", FETCHES)
def test_what_the_server_cannot_do_fetches_with_a_warning(gpu, both, operation):
    ours, theirs = both
    with pytest.warns(UserWarning, match="fetching .* bytes of 'both.nc:t'") as caught:
        actual = FETCHES[operation](ours.t, gpu)
    assert caught[0].filename == __file__
    assert_identical(actual, FETCHES[operation](theirs.t, gpu))


def test_asking_for_values_does_not_warn(both):
    ours, theirs = (each.t for each in both)
    np.testing.assert_array_equal(ours.values, theirs.values)
    assert float(ours[1, 1, 1]) == float(theirs[1, 1, 1])
    assert ours[1, 1, 1].real.item() == theirs[1, 1, 1].item()
    assert ours.isel(lat=0, lon=0).to_series().equals(theirs.isel(lat=0, lon=0).to_series())
    assert "on the server" in copy.deepcopy(ours)._repr_html_()


def test_a_count_of_days_with_fill_values_shows_as_floats(gpu, folder):
    frost = xr.DataArray([NAN, 2, 3], dims="x", name="frost", attrs={"units": "days"})
    frost.to_netcdf(folder / "frost.nc", encoding={"frost": {"dtype": "i2", "_FillValue": -999}})
    assert_identical(gpu.open_dataset("frost.nc").frost.as_numpy(), frost.astype(np.float32))


CHANGES = {
    "time": lambda x: x.assign_coords(time=x.time + np.timedelta64(2, "D")),
    "lat": lambda x: x.isel(lat=[1, 0]),
}


@pytest.mark.parametrize("dim", CHANGES)
def test_new_values_never_get_old_labels(gpu, folder, dim):
    coords = {"time": xr.date_range("2000-01-01", periods=2), "lat": [0, 30]}
    x, path = xr.DataArray([[1.0, 2], [3, 4]], coords, name="v"), folder / f"latest-{dim}.nc"
    x.to_netcdf(path)
    opened = gpu.open_dataset(path.name).v
    (x * 2).to_netcdf(path)
    assert opened.gpureduce.sum() == 20
    CHANGES[dim](x).to_netcdf(path)
    for read in (
        lambda: opened[:1].T.gpureduce.sum(),
        lambda: opened.to_dataset().gpureduce.sum("time"),
        lambda: opened.values,
    ):
        with pytest.raises(gpureduce.Error, match=f":{dim}' has changed: call open_dataset again"):
            read()


def test_dask_can_fetch_the_values_in_blocks(both):
    ours, theirs = (each.t for each in both)
    with pytest.warns(UserWarning, match="fetching"):
        xr.testing.assert_identical((ours.chunk(time=15) + 1).compute(), theirs + 1)


def test_values_on_the_server_cannot_be_changed_or_pickled(both):
    t = both[0].t.copy()
    with pytest.raises(TypeError, match="as_numpy"):
        t[0] = 1
    with pytest.raises(TypeError, match="as_numpy"):
        t -= 1
    with pytest.raises(TypeError, match="as_numpy"):
        pickle.dumps(t)


def test_a_variable_larger_than_a_message_is_fetched_whole(gpu, folder):
    values = np.arange(1_300_000.0).reshape(1300, 1000)
    xr.Dataset({"x": (("a", "b"), values)}).to_netcdf(folder / "large.nc")
    np.testing.assert_array_equal(gpu.open_dataset("large.nc").x[::-1].values, values[::-1])


def test_joined_files_are_each_decoded_by_their_own_attributes(gpu, folder):
    files = {
        "b": ([271, 272, NAN], 0.25, 270, "2020-01-30"),
        "a": ([282, NAN, 285], 0.5, 280, "2020-04"),
    }
    for name, (values, scale, offset, start) in files.items():
        x = xr.Dataset({"t": ("time", values)}, {"time": xr.date_range(start, periods=3)})
        x.t.encoding = {"dtype": "i2", "_FillValue": -999, "scale_factor": scale}
        x.t.encoding["add_offset"] = float(offset)
        x.to_netcdf(folder / f"part-{name}.nc")
    t = gpu.open_dataset("part-*.nc").t
    assert t.gpureduce.mean() == 277.5
    means = t.gpureduce.resample(time="MS").mean()
    np.testing.assert_array_equal(means, [271.5, NAN, NAN, 283.5])


def save_with_h5py(x, path):
    with h5py.File(path, "w") as file:
        file.update({name: y.values for name, y in x.items()})


MASK_WRITERS = {
    "4.nc": WRITERS["4.nc"],
    "2.zarr": WRITERS["2.zarr"],
    "3.zarr": lambda x, path: x.to_zarr(path),
    "plain.h5": save_with_h5py,
}


@pytest.mark.parametrize("name", MASK_WRITERS)
def test_booleans_stay_booleans(gpu, folder, name):
    x = xr.Dataset({"v": ("x", [10, 20, 30, 40]), "land": ("x", [False, False, True, True])})
    MASK_WRITERS[name](x, folder / f"mask-{name}")
    if name == "2.zarr":  # As older writers leave it.
        metadata = folder / f"mask-{name}/land/.zarray"
        metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"fill_value": False}))
    x = gpu.open_dataset(f"mask-{name}")
    assert x.v[x.land.values].gpureduce.mean() == 35
    assert x.v.gpureduce.mean(where=~x.land) == 15


def test_a_join_of_files_that_changed_their_variables(gpu, folder):
    xr.Dataset({"v": ("n", [True, False])}).to_netcdf(folder / "changed-1.nc")
    xr.Dataset({"v": ("n", [0.5, 3]), "new": ("n", [1, 2])}).to_netcdf(folder / "changed-2.nc")
    with pytest.warns(UserWarning, match="'new' is left out.*changed-1.nc"):
        assert gpu.open_dataset("changed-*.nc").v.values.tolist() == [1, 0, 0.5, 3]


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_months_without_values_are_nan(gpu, folder, calendar):
    time = xr.date_range("2020-01-01", periods=100, calendar=calendar)[[4, 19, 95, 99]]
    xr.Dataset({"x": ("time", [1, 2, 7, 10])}, {"time": time}).to_netcdf(folder / f"{calendar}.nc")
    months = gpu.open_dataset(f"{calendar}.nc").x.gpureduce.resample(time="MS")
    np.testing.assert_array_equal(months.mean(), [1.5, NAN, NAN, 8.5])
    assert months.count().values.tolist() == [2, 0, 0, 2]
    assert months.mean().time.dt.month.values.tolist() == [1, 2, 3, 4]


def test_a_zarr_2_fill_of_zero_warns(gpu, folder):
    x = xr.Dataset({"rain": ("day", [0, 2, 4])})
    x.to_zarr(folder / "rain.zarr", zarr_format=2, consolidated=False)
    assert gpu.mean(gpu.dataset("rain.zarr:rain")) == 2
    metadata = folder / "rain.zarr/rain/.zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"fill_value": 0}))
    with pytest.warns(UserWarning, match="fill_value is 0"):
        assert gpu.mean(gpu.dataset("rain.zarr:rain")) == 3
    with pytest.warns(UserWarning, match="fill_value is 0"):
        assert gpu.open_dataset("rain.zarr").rain.gpureduce.mean() == 3


@pytest.mark.filterwarnings("error")
def test_a_fill_of_zero_that_somebody_chose_does_not_warn(gpu, folder):
    x = xr.Dataset({"rain": ("day", [0, 2, 4])})
    x.to_netcdf(folder / "rain.nc", encoding={"rain": {"_FillValue": 0}})
    assert gpu.mean(gpu.dataset("rain.nc:rain")) == 3


def test_a_group_of_plain_hdf5(gpu, folder):
    with h5py.File(folder / "plain.h5", "w") as file:
        file["run/a"], file["run/b"] = np.ones((2, 2, 3)), np.arange(3)
        file["run/pairs"] = np.zeros(2, "f4,i4")
    with pytest.warns(UserWarning, match="'pairs' is left out"):
        run = gpu.open_dataset("plain.h5:run")
    assert run.a.dims == ("phony_dim_0", "phony_dim_1", "phony_dim_2")
    assert run.a.gpureduce.weighted(run.b).sum() == 12
    assert list(gpu.open_dataset("plain.h5:run", drop_variables=["pairs", "a"])) == ["b"]


def test_without_a_server(folder, both):
    with gpureduce.local(backend="cpu") as local:
        t = local.open_dataset(str(folder / "both.nc")).t.isel(lat=[3, 0, 1])
        expected = both[0].t.isel(lat=[3, 0, 1]).gpureduce.groupby("time.month").std()
        assert_identical(t.gpureduce.groupby("time.month").std(), expected)


def test_times_can_stay_numbers(gpu, both):
    time = gpu.open_dataset("both.nc", decode_times=False).time
    assert time[0] == 3652 and time.dtype == np.int64


def test_bounds_that_stay_numbers_stay_integers(gpu, both):
    assert gpu.open_dataset("both.nc", decode_times=False).time_bounds.dtype == np.int64


def test_a_handle_has_dims_and_attrs(gpu, both):
    t = gpu.dataset("both.nc:t")
    assert (t.dims, t[:, 0].dims, t.reshape(-1).dims) == (DIMS, ("time", "lon"), None)
    assert t.attrs["units"] == "K" and t[0].attrs["levels"].tolist() == [1.5, 2]
    assert pickle.loads(pickle.dumps(t)).dims == DIMS
    upload = gpu.put([1, 2])
    assert (upload.dims, upload.attrs) == (None, {})


def test_files_lists_what_can_be_opened(gpu, folder):
    (folder / "many").mkdir()
    xr.Dataset({"x": ("day", [1, 2]), "y": ("day", [3.0, 4])}).to_netcdf(folder / "many/a.nc")
    for number in range(300):
        np.save(folder / f"many/{number}.npy", [number])
    found = {each.name: each for each in gpu.files("many/")}
    assert found.keys() == {"many/a.nc:x", "many/a.nc:y", *(f"many/{n}.npy" for n in range(300))}
    assert gpu.sum(found["many/a.nc:y"]) == 7
    assert [each.dims for each in gpu.files("many/a.nc:x")] == [("day",)]
    assert gpu.files("nothing") == []


def test_the_climatology_example(server, folder, tmp_path):
    example = [sys.executable, Path(__file__).parents[2] / "examples/climatology.py"]
    subprocess.run([*example, "--make", folder], check=True)
    output = subprocess.check_output(
        [*example, "t2m-*.nc", tmp_path / "climate.png"],
        env=os.environ | {"GPUREDUCE_SERVER": server.address, "PYTHONWARNINGS": "error:fetching"},
        text=True,
    )
    assert output.splitlines() == [
        "The north is warmest in month 7",
        "The south is warmest in month 1",
        "The globe warms by 0.33 K a decade",  # The mean of sin² over a sphere is a third.
    ]
    assert (tmp_path / "climate.png").read_bytes().startswith(b"\x89PNG")
