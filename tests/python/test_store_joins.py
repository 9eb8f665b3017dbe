"""Files that a "*" joins."""

import json

import cftime
import netCDF4
import numpy as np
import pytest
import xarray as xr
from served import same_bits
from wire import Code

pytestmark = pytest.mark.filterwarnings("ignore")


def save(path, values, time=None, time_attrs=None, lat=(1, 2), **attrs):
    """Stores the values as they are, the same at each latitude."""
    values = np.asarray(values)
    data = xr.Dataset({"v": (("time", "lat"), values[:, None].repeat(len(lat), 1), attrs)})
    data["area"] = ("lat", np.full(len(lat), values[0]))
    data = data.assign_coords(lat=list(lat))
    if time is not None:
        data = data.assign_coords(time=("time", time, {"bounds": "edges", **(time_attrs or {})}))
        data["edges"] = (("time", "side"), np.stack([time, time], 1))
    encoding = {"v": {"_FillValue": None}} if "_FillValue" not in attrs else {}
    data.to_zarr(path) if path.suffix == ".zarr" else data.to_netcdf(path, encoding=encoding)


def column(served, name="*:v"):
    return served.fetch(name, np.s_[:, 0])


def test_each_file_is_unpacked_by_its_own_attributes(served):
    for name, values, scale, offset in [
        ("a", [4, 8, -999], 0.25, 270),
        ("b", [4, -999, 10], 0.5, 280),
    ]:
        packing = {"scale_factor": scale, "add_offset": float(offset), "_FillValue": np.int16(-999)}
        save(served.folder / f"{name}.nc", np.int16(values), **packing)
    assert served.stats("*.nc:v", ["mean"])["mean"] == 277.5


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_the_coordinate_gives_the_order_and_the_first_file(served, suffix):
    save(served.folder / f"a{suffix}", [3, 4], time=[20, 30])
    save(served.folder / f"b{suffix}", [1, 2], time=[0, 10])
    assert column(served).tolist() == [1, 2, 3, 4]
    shapes = {v.name: list(v.dataset.shape) for v in served.group("*").variables}
    assert shapes == {"v": [4, 2], "time": [4], "edges": [4, 2], "lat": [2], "area": [2]}
    assert served.fetch("*:area").tolist() == [1, 1]
    # A new file joins at the next query.
    save(served.folder / f"c{suffix}", [0], time=[-5])
    assert column(served).tolist() == [0, 1, 2, 3, 4]


def test_a_falling_coordinate_keeps_falling(served):
    save(served.folder / "a.nc", [3, 4], time=[1, 0])
    save(served.folder / "b.nc", [1, 2], time=[3, 2])
    assert column(served).tolist() == [1, 2, 3, 4]


def test_without_a_coordinate_names_go_in_natural_order(served):
    for number in (10, 9, 100):
        save(served.folder / f"run{number}.nc", [number])
    (served.folder / ".run1.nc").write_text("an editor's")
    assert column(served, "*.nc:v").tolist() == [9, 10, 100]


@pytest.mark.parametrize(
    "calendar", ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]
)
@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_times_are_converted_to_common_units(served, calendar, dtype):
    files = {
        "a": ("hours since 2001-03-01T06:00:00Z", [0, 12]),
        "b": ("days since 1500-2-27", [182000, 182001]),
        "c": ("minutes since 2000-02-28 23:30:00 +01:00", [30, 2910]),
    }
    dates = []
    for name, (units, time) in files.items():
        save(
            served.folder / f"{name}.nc",
            [1, 2],
            np.array(time, dtype),
            {"units": units, "calendar": calendar},
        )
        dates += list(cftime.num2date(time, units, calendar))
    (units,) = (
        attribute.text for attribute in served.get("*.nc:time").attrs if attribute.name == "units"
    )
    joined = served.fetch("*.nc:time")
    assert list(cftime.num2date(joined, units, calendar)) == sorted(dates)
    same_bits(served.fetch("*.nc:edges", np.s_[:, 1]), joined)


def test_dates_in_floats_keep_their_gaps_and_never_wrap(served):
    def save_date(name, value, since):
        x = xr.Dataset({"v": ("n", [value], {"units": f"seconds since {since}"})})
        x.to_netcdf(served.folder / name, encoding={"v": {"_FillValue": None}})

    save_date("a.nc", np.nan, "2020-01-01")
    save_date("b.nc", 0.25, "2020-01-02")
    assert served.stats("*.nc:v", ["count", "sum"]) == {"count": 1, "sum": 86_400_250_000}
    save_date("c.nc", 1e300, "2020-01-03")
    assert "does not fit 64 bits" in served.refusal("*.nc:v")


def test_dates_in_floats_become_the_nearest_nanosecond(served):
    save(served.folder / "a.nc", [1_600_000_000.25], units="seconds since 1970-01-01")
    save(served.folder / "b.nc", [1], units="nanoseconds since 2021-01-01")
    assert column(served)[0] == 1_600_000_000_250_000_000


@pytest.mark.parametrize("dtype", ["i4", "f8"])
@pytest.mark.parametrize("role", ["bounds", "climatology"])
@pytest.mark.parametrize("own_units", [False, True])
def test_bounds_have_the_units_and_calendar_of_their_coordinate(served, dtype, role, own_units):
    for year in (2000, 2020):
        with netCDF4.Dataset(served.folder / f"{year}.nc", "w") as file:
            file.createDimension("n", 1), file.createDimension("side", 2)
            time = file.createVariable("time", dtype, ["n"])
            time.setncatts(
                {"units": f"days since {year}-01-01", "calendar": "360_day", role: "ends"}
            )
            ends = file.createVariable("ends", dtype, ["n", "side"])
            time[:], ends[:] = [0], [[0, 30]]
            if own_units:
                ends.units = time.units
    attrs = {each.name: each.text for each in served.get("*.nc:ends").attrs}
    dates = cftime.num2date(served.fetch("*.nc:ends"), attrs["units"], attrs["calendar"])
    assert [str(date)[:10] for date in dates[:, 1]] == ["2000-02-01", "2020-02-01"]


def test_a_missing_time_is_a_gap_in_bounds_too(served):
    time = ("time", [0], {"units": "days since 2020-01-01", "bounds": "ends"})
    ends = (("time", "side"), [[5, np.iinfo(np.int64).min]])
    xr.Dataset({"ends": ends}, {"time": time}).to_netcdf(served.folder / "a.nc")
    assert served.stats("a.nc:ends", ["count", "min"]) == {"count": 1, "min": 5}


def test_one_files_fill_value_is_anothers_data(served):
    save(served.folder / "a.nc", np.int16([-1, -2]), _FillValue=np.int16(-1))
    save(served.folder / "b.nc", np.int16([-1, -2]), _FillValue=np.int16(-2))
    save(served.folder / "c.nc", np.int16([-1, -2]))
    answer = served.stats("*.nc:v", ["count", "sum"])
    assert (answer["count"], answer["sum"]) == (8, -12)


def test_a_nan_is_a_gap_only_in_the_file_that_says_so(served):
    save(served.folder / "a.nc", np.float32([1, np.nan]), _FillValue=np.float32(np.nan))
    save(served.folder / "b.nc", np.float64([0.1, np.nan]))
    assert served.stats("*.nc:v", ["count_nan"])["count_nan"] == 2
    assert served.stats("*.nc:v", ["min"], skipna=True)["min"] == 0.1


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"time": [1, 2]}, 'overlap in "time"'),
        ({"time": [0, 1]}, 'overlap in "time"'),
        ({"time": None}, "lacks values of the coordinate"),
        ({"time": [2, np.nan]}, "lacks values of the coordinate"),
        ({"lat": (2, 1)}, 'differ in the coordinate "lat"'),
        ({"lat": (1, 2, 3)}, "[2, 3]"),
        ({"time_attrs": {"units": "days since 2010-01-01", "calendar": "360_day"}}, "360_day"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(served, second, cause):
    units = {"units": "days since 2000-01-01"}
    save(served.folder / "a.nc", [1, 2], [0, 1], units)
    save(served.folder / "b.nc", [3, 4], **{"time": [2, 3], "time_attrs": units, **second})
    message = served.refusal("*.nc:v")
    assert cause in message and "b.nc" in message


def test_values_in_other_units_are_refused(served):
    save(served.folder / "a.nc", [1], [0])
    save(served.folder / "b.nc", [2], [1], units="K")
    save(served.folder / "c.nc", [4], [2], units="K")
    assert served.stats("*.nc:v")["sum"] == 14
    save(served.folder / "d.nc", [8], [3], units="degC")
    message = served.refusal("*.nc:v")
    assert all(word in message for word in ('"degC"', '"K"', "b.nc", "d.nc"))


def test_durations_need_units_in_every_file(served):
    for name, attrs in {"a": {}, "b": {"units": "hours"}, "c": {"units": "days"}}.items():
        save(served.folder / f"{name}.nc", [1], **attrs)
    assert '"a.nc" has the units ""' in served.refusal("*.nc:v")


@pytest.mark.parametrize("dim", ["x", "z"])
def test_coordinates_in_other_units_are_refused(served, dim):
    for x, units in enumerate(["m", "km"]):
        data = xr.Dataset({"v": (("x", "z"), [[1]])}, {"x": [x], "z": [1]})
        data[dim].attrs["units"] = units
        data.to_netcdf(served.folder / f"{x}.nc")
    assert f'coordinate "{dim}": the file "1.nc" has the units "km"' in served.refusal("*.nc:v")


def test_no_station_counts_twice(served):
    def save_stations(file, names):
        data = xr.Dataset({"v": ("station", [1, 2])}, {"station": names})
        data.to_netcdf(served.folder / file)

    save_stations("a.nc", ["north", "north"])
    save_stations("b.nc", ["east", "west"])
    assert served.stats("*.nc:v")["sum"] == 6
    save_stations("c.nc", ["south", "east"])
    assert '"b.nc" and "c.nc" overlap in "station"' in served.refusal("*.nc:v")


def test_a_level_that_only_later_files_name_must_agree_too(served):
    for time, more in enumerate([{}, {"level": 10}, {"level": 2}]):
        data = xr.Dataset({"v": ("time", [1])}, {"time": [time], **more})
        data.to_netcdf(served.folder / f"{time}.nc")
    assert 'differ in the coordinate "level"' in served.refusal("*.nc:v")


@pytest.mark.parametrize("name", ["lat", "level"])
def test_coordinates_that_are_not_of_a_dimension_must_agree(served, name):
    coords = {"lat": (("y", "x"), [[1.0, 2]]), "level": 850, "time": [0], "run": ("time", [0])}
    first = xr.Dataset({"v": (("time", "y", "x"), [[[1, 2]]])}, coords)
    second = first.assign_coords(time=[1], run=("time", [1]))
    first.to_netcdf(served.folder / "a.nc")
    second.to_netcdf(served.folder / "b.nc")
    assert served.stats("*.nc:v")["sum"] == 6
    second.assign_coords({name: second[name].variable + 1}).to_netcdf(served.folder / "b.nc")
    assert f'differ in the coordinate "{name}"' in served.refusal("*.nc:v")


def save_granules(folder, coords=None, **options):
    """The variable of the most dimensions does not start with the one that the files follow."""
    for number in (1, 2, 3):
        radiance = (("band", "scan", "pixel"), np.ones((4, 2, 3)))
        sst = (("scan", "pixel"), np.full((2, 3), 10 * number))
        data = xr.Dataset({"radiance": radiance, "sst": sst, "gain": ("pixel", [1, 2, 4])}, coords)
        data.to_netcdf(folder / f"{number}.nc", **options)


@pytest.mark.parametrize("coords", [None, {"band": [1, 2, 3, 4]}])
def test_files_follow_each_other_along_an_unlimited_dimension(served, coords):
    save_granules(served.folder, coords, unlimited_dims=["scan"])
    assert served.stats("*.nc:sst", ["count", "mean"]) == {"count": 18, "mean": 20}
    assert 'follow each other along "scan"' in served.refusal("*.nc:radiance")


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_64BIT"])
def test_a_mask_of_more_dimensions_does_not_count_twice(served, format):
    for number in (1, 2):
        data = xr.Dataset({"mask": (("z", "y"), [[1, 1]]), "flux": ("step", [number])})
        data.to_netcdf(served.folder / f"{number}.nc", format=format, unlimited_dims=["step"])
    assert (served.stats("*.nc:mask")["sum"], served.stats("*.nc:flux")["sum"]) == (2, 3)


def test_a_ragged_array_is_joined_whole_though_some_of_it_repeats(served):
    for day in (1, 2):
        ragged = {"flag": ("obs", [1, 1]), "depth": ("obs", [day, 5]), "levels": ("k", [3, 4])}
        xr.Dataset(ragged, {"time": [day]}).to_netcdf(served.folder / f"{day}.nc")
    sums = [served.stats(f"*.nc:{name}")["sum"] for name in ("flag", "depth", "levels")]
    assert sums == [4, 13, 7]


def test_a_guess_never_leaves_out_the_other_files_values(served):
    save_granules(served.folder)
    assert 'the files may differ in "sst"' in served.refusal("*.nc:sst")
    assert served.stats("*.nc:gain")["sum"] == 7


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_64BIT"])
@pytest.mark.parametrize("profiles, cause", [(2, "may differ"), (5, "of shape [5, 3]")])
def test_an_unlimited_history_never_leaves_out_profiles(served, format, profiles, cause):
    for number, count in enumerate([2, profiles]):
        temp = (("profile", "level"), np.full((count, 3), number + 0.5))
        data = xr.Dataset({"temp": temp, "edit": (("history", "profile"), np.zeros((1, count)))})
        data.to_netcdf(served.folder / f"{number}.nc", format=format, unlimited_dims=["history"])
    assert cause in served.refusal("*.nc:temp")


def test_a_variable_that_is_not_joined_must_keep_its_shape(served):
    for day in (1, 2):
        depth = (("lat", "k"), np.ones((1, day)))
        data = xr.Dataset({"v": (("time", "lat"), [[1]]), "depth": depth}, {"time": [day]})
        data.to_netcdf(served.folder / f"{day}.nc")
    assert '"2.nc" has numbers of shape [1, 2]' in served.refusal("*.nc:depth")


@pytest.mark.parametrize("dated", [True, False])
def test_files_may_follow_each_other_along_a_later_dimension(served, dated):
    for day in (1, 2):
        data = xr.Dataset({"v": (("station", "time"), [[day], [5]]), "area": ("station", [5, 6])})
        data = data.assign_coords(time=[day]) if dated else data
        data.to_netcdf(served.folder / f"{day}.nc", unlimited_dims=[] if dated else ["time"])
    assert served.stats("*.nc:area")["sum"] == 11
    assert 'follow each other along "time"' in served.refusal("*.nc:v")


def test_no_match_is_passed_over(served):
    save(served.folder / "a.nc", [1])
    netCDF4.Dataset(served.folder / "b.nc", "w").close()
    assert '"b.nc" has no variable "v"' in served.refusal("*.nc:v", Code.NOT_FOUND)
    (served.folder / "b.nc").write_text("a download that failed")
    assert '"b.nc": it is none of' in served.refusal("*.nc:v")


def test_bfloat16_joins_only_its_own_kind(served):
    def save_tensor(name, dtype, data):
        tensor = {"dtype": dtype, "shape": [1], "data_offsets": [0, len(data)]}
        header = json.dumps({"w": tensor}).encode()
        (served.folder / name).write_bytes(len(header).to_bytes(8, "little") + header + data)

    save_tensor("a", "BF16", b"\x80\x3f")
    save_tensor("b", "BF16", b"\x00\x40")
    assert served.stats("*:w")["sum"] == 3
    save_tensor("c", "F32", bytes(4))
    assert "different types" in served.refusal("*:w")
