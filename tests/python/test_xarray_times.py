"""Dates and durations in the files that `open_dataset` opens: their origins, units and gaps."""

import numpy as np
import pytest
import xarray as xr
import zarr

import gpureduce.xarray

pytestmark = [
    pytest.mark.usefixtures("no_default_server"),
    pytest.mark.filterwarnings("error:fetching"),
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
]

NAN = np.nan


@pytest.fixture
def folder(served):
    return served.folder


@pytest.fixture
def gpu(served):
    with gpureduce.connect(served.server.address, timeout=120) as client:
        yield client


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_joined_hours_in_floats_of_days_stay_whole(gpu, folder, calendar):
    hours = xr.date_range("2020", "2021", freq="h", inclusive="left", calendar=calendar)
    year = xr.Dataset({"hour": ("time", hours.hour)}, {"time": hours})
    for month, x in year.groupby("time.month"):
        x.time.encoding = {"units": f"days since 2020-{month:02}-01", "dtype": "f8"}
        x.to_netcdf(folder / f"hours-{calendar}-{month}.nc")
    joined = gpu.open_dataset(f"hours-{calendar}-*.nc")
    np.testing.assert_array_equal(joined.time, hours)
    assert joined.hour.gpureduce.groupby("time.hour").mean().values.tolist() == list(range(24))


@pytest.mark.parametrize("name", ["4.nc", "2.zarr"])
@pytest.mark.parametrize("start", [np.datetime64("2020", "ns"), np.timedelta64(0, "ns")])
def test_a_missing_time_stays_missing(gpu, folder, name, start):
    hours = np.array([24, "NaT", 48, 750, 751, "NaT"], "m8[h]")
    whole = xr.Dataset({"seen": ("n", start + hours)}, {"n": range(6)})
    stem = f"seen-{start.dtype.kind}"
    for first in (0, 3):
        whole.isel(n=slice(first, first + 3)).pipe(save_plainly, folder / f"{stem}{first}-{name}")
    np.testing.assert_array_equal(gpu.open_dataset(f"{stem}*-{name}").seen, whole.seen)
    for part, count in (("0", 2), ("*", 4)):
        assert gpu.count(gpu.dataset(f"{stem}{part}-{name}:seen")) == count


def save_plainly(x, path):
    x.to_zarr(path, zarr_format=2) if path.suffix == ".zarr" else x.to_netcdf(path)


@pytest.mark.parametrize("kind", ["M8[ns]", "m8[ns]"])
def test_times_that_stay_numbers_keep_their_nanoseconds(gpu, folder, kind):
    counts, path = [0, 2**60 + 1], folder / f"nanoseconds-{np.dtype(kind).name[:4]}.nc"
    xr.Dataset({"t": ("n", np.array(counts, kind))}).to_netcdf(path)
    assert gpu.open_dataset(path.name, decode_times=False).t.values.tolist() == counts


@pytest.mark.parametrize("unit", ["ns", "s", "D"])
def test_the_durations_of_zarr_itself(gpu, folder, unit):
    values = np.array([5, "NaT", 2**53 + 1 if unit == "ns" else 7], f"m8[{unit}]")
    group = zarr.open_group(folder / f"spans-{unit}.zarr", mode="w")
    group.create_array("d", data=values, dimension_names=["x"])
    np.testing.assert_array_equal(gpu.open_dataset(f"spans-{unit}.zarr").d, values)


@pytest.mark.parametrize("name", ["undated-2000.nc", "undated-*.nc"])
def test_a_gap_never_becomes_a_date(gpu, folder, name):
    for year in (2000, 2001):
        attrs = {"units": f"days since {year}-01-01", "calendar": "noleap"}
        x = xr.Dataset({"seen": ("n", [1, NAN], attrs), "v": ("n", [1, 2])})
        x.to_netcdf(folder / f"undated-{year}.nc")
    with pytest.warns(UserWarning, match="'seen' is left out"):
        assert list(gpu.open_dataset(name)) == ["v"]
    assert np.isnan(gpu.open_dataset(name, decode_times=False).seen.values[1])


@pytest.mark.filterwarnings("ignore:Unable to decode time axis")
@pytest.mark.parametrize(("year", "days"), [(1, 737_000), (1700, 43_000), (2019, 9)])
def test_dates_with_gaps_may_be_far_from_their_origin(gpu, folder, year, days):
    for part, since, values in ((1, year, [days]), (2, 2020, [1, NAN, 2])):
        attrs = {"units": f"days since {since:04}-01-01", "calendar": "proleptic_gregorian"}
        dates = ("n", np.array(values, float), attrs)
        xr.Dataset({"v": dates}, {"seen": dates}).to_netcdf(folder / f"far{year}-{part}.nc")
    x = gpu.open_dataset(f"far{year}-*.nc")
    first = np.datetime64(f"{year:04}-01-01") + np.timedelta64(days, "D")
    expected = np.array([first, "2020-01-02", "NaT", "2020-01-03"], "M8[D]")
    np.testing.assert_array_equal(x.coords["seen"], expected)
    np.testing.assert_array_equal(x.data_vars["v"], expected)


def test_handles_warn_when_dates_may_count_from_other_origins(gpu, folder):
    days = xr.date_range("2020", periods=9).values
    xr.Dataset({"start": ("n", days[:2]), "end": ("n", days[7:])}).to_netcdf(folder / "stays.nc")
    start, end = gpu.dataset("stays.nc:start"), gpu.dataset("stays.nc:end")
    with pytest.warns(UserWarning, match="units differ: 'days since 2020-01-08"):
        gpu.mean(end, minus=start)
    with pytest.warns(UserWarning, match="a state keeps no units"):
        gpu.partial(end, "max")
