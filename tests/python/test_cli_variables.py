"""NetCDF, HDF5 and Zarr on the command line, and in local()."""

import json
import subprocess

import numpy as np
import pytest
import xarray as xr
import zarr
from served import same_bits

import gpureduce

pytestmark = pytest.mark.filterwarnings("ignore")

NAN = np.nan
PACKING = {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -999}


@pytest.fixture
def cli(served):
    def run(*words, status=0, stdin=None):
        done = subprocess.run(
            ["gpureduce", *words],
            cwd=served.folder,
            stdin=stdin,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout) if "--json" in words else done.stderr

    return run


def save(path, v=(1, NAN, 4.5), time=(0, 1, 2), **options):
    data = xr.Dataset(
        {
            "v": ("time", np.array(v, float)),
            "w": ("time", [1, 1, NAN]),
            "label": ("time", list("abc")),
        },
        {"time": list(time)},
    )
    encoding = {"v": PACKING, "w": {"dtype": "i1", "_FillValue": -1}}
    write = data.to_zarr if path.suffix == ".zarr" else data.to_netcdf
    write(path, encoding=encoding, **options)


def reduced(cli, *words, stats="count,sum"):
    return list(cli("reduce", *words, "--stats", stats, "--local", "--json").values())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.bin", {"format": "NETCDF3_CLASSIC"}),
        ("a.nc", {}),
        ("a.zarr", {"zarr_format": 2}),
        ("a.zarr", {"zarr_format": 3}),
    ],
)
def test_a_variable_is_reduced_without_its_gaps(served, cli, name, options):
    save(served.folder / name, **options)
    assert reduced(cli, name, "--variable", "v") == [2, 5.5]
    assert reduced(cli, f"{name}:v", stats="count_nan") == [0]
    assert reduced(cli, f"{served.folder / name}:w") == [2, 2]
    assert "with --variable" in cli("reduce", name, "--local", status=1)


def test_a_netcdf_file_is_never_read_as_raw_values(served, cli):
    save(served.folder / "a.bin", format="NETCDF3_CLASSIC")
    words = ["--dtype", "int16", "--local"]
    assert "holds float64, but --dtype is int16" in cli("reduce", "a.bin:v", *words, status=1)
    with (served.folder / "a.bin").open("rb") as file:
        assert "NetCDF classic file; give its path" in cli(
            "reduce", "-", *words, stdin=file, status=1
        )
    size = (served.folder / "a.bin").stat().st_size
    assert reduced(cli, "a.bin", "--format", "raw", "--dtype", "int8", stats="count") == [size]
    assert "replace" in cli("reduce", "a.bin:v", "--local", "--save-state", "a.bin", status=1)


def test_files_are_joined_by_their_coordinate(served, cli):
    save(served.folder / "a.nc", [9, 1, 1], [3, 4, 5])
    save(served.folder / "b.nc")
    for files in (["a.nc", "b.nc"], ["*.nc"]):
        assert reduced(cli, *files, "--variable", "v", stats="argmax") == [3]
    assert "overlap" in cli("reduce", "a.nc:v", "a.nc", "--local", status=1)


def test_an_operands_gaps_leave_their_values_out(served, cli):
    save(served.folder / "a.nc", [1, 2, 4])
    np.save(served.folder / "mask.npy", [False, True, True])
    np.save(served.folder / "nan.npy", [NAN, 0, 0])
    assert reduced(cli, "a.nc:v", "--weights", "a.nc", "--weights-variable", "w") == [2, 3]
    assert reduced(cli, "a.nc:v", "--minus", "a.nc:w", "--where", "mask.npy") == [1, 1]
    assert reduced(cli, "a.nc:v", "--where", "a.nc:w") == [2, 3]
    assert reduced(cli, "a.nc:v", "--minus", "nan.npy") == [3, "NaN"]


def test_many_rows_of_chunks_come_in_order(served, cli):
    values = np.random.default_rng(0).integers(0, 1000, (70, 300, 300), "i4")
    zarr.create_array(served.folder / "a", data=values, chunks=[9, 128, 300], compressors=None)
    cli("reduce", "a", "--axis", "2", "--stats", "max", "--local", "-o", "max.npy")
    same_bits(np.load(served.folder / "max.npy"), values.max(2))
    (served.folder / "a/c/7/1/0").write_bytes(b"short")
    assert '"a/c/7/1/0": it is damaged' in cli("reduce", "a", "--local", status=1)


def test_describe_and_diff_have_a_row_for_each_variable(served, cli):
    save(served.folder / "a.nc")
    save(served.folder / "b.zarr")
    save(served.folder / "c.nc", [3, NAN, NAN])
    rows = cli("describe", "a.nc", "--json")
    assert {name: (row["dtype"], row["mean"], row["count_nan"]) for name, row in rows.items()} == {
        "time": ("int64", 1, 0),
        "v": ("float64", 2.75, 0),
        "w": ("int8", 1, 0),
    }
    assert set(cli("diff", "a.nc", "b.zarr", "--json")) == set(rows)
    row = cli("diff", "a.nc", "c.nc", "--variable", "v", "--json", status=3)["v"]
    assert (row["max"], row["nan_mismatches"]) == (2, 1)


@pytest.mark.parametrize("dtype", ["i4", "i8", "u8", "f8"])
def test_to_diff_the_gaps_of_64_bit_integers_are_nans_too(served, cli, dtype):
    def compared(values, status, fill):
        for name, v, encoding in (
            ("a.nc", [1, NAN, NAN, 5], {"dtype": "i8", "_FillValue": 9}),
            ("b.nc", values, {"dtype": dtype, "_FillValue": fill}),
        ):
            data = xr.Dataset({"v": ("t", np.array(v, float))})
            data.to_netcdf(served.folder / name, encoding={"v": encoding})
        row = cli("diff", "a.nc", "b.nc", "--json", status=status)["v"]
        assert cli("diff", "b.nc", "a.nc", "--json", status=status)["v"] == row
        return row["max"], row["nan_mismatches"]

    assert compared([1, NAN, NAN, 5], 0, fill=77) == (0, 0)
    assert compared([1, 9, 9, 5], 3, fill=None) == (0, 2)
    assert compared([NAN, 2, NAN, 8], 3, fill=77) == (3, 2)


@pytest.mark.parametrize("encoding", [{}, PACKING, {"dtype": "i4", "_FillValue": -999}])
def test_variables_with_gaps_accumulate(served, cli, encoding):
    for name, v in ("a.nc", [1, NAN, 4]), ("b.nc", [NAN, 2, 8]):
        data = xr.Dataset({"v": ("t", np.array(v, float))})
        data.to_netcdf(served.folder / name, encoding={"v": encoding})
    server, question = ["--server", served.server.address], ["--stats", "count,sum"]
    cli("accumulate", "t", "a.nc:v", "--id", "1", *question, *server)
    cli("accumulate", "t", "b.nc:v", "--id", "2", *question, *server)
    cli("accumulate", "t", "b.nc:v", "--id", "3", *server)
    assert cli("total", "t", "--json", *server) == {"count": 6, "sum": 25}
    cli("total", "t", "--drop", *server)


def test_a_servers_variables_with_gaps_accumulate(served, cli):
    save(served.folder / "a.nc")
    server = ["--server", served.server.address]
    cli("accumulate", "v", "--dataset", "a.nc:v", "--id", "1", "--stats", "count,sum", *server)
    assert cli("total", "v", "--json", *server) == {"count": 2, "sum": 5.5}
    integers = ["--dataset", "a.nc:w", "--id", "1", "--stats", "count,sum", *server]
    assert "missing and the fill value" in cli("accumulate", "w", *integers, status=1)
    cli("accumulate", "w2", *integers, "--missing=-1")
    assert cli("total", "w2", "--json", *server) == {"count": 2, "sum": 2}
    for name in "v", "w", "w2":
        cli("total", name, "--drop", *server)


@pytest.fixture
def fields(served):
    """Files with the same numbers, whose meanings are those of a.nc only in same.nc."""

    def save_field(name, dims=("time", "lat", "lon"), start="2020-01-01", units="K", **coords):
        coords = {"time": xr.date_range(start, periods=2), "lat": [9, 0], "lon": [1, 2]} | coords
        t = (dims, np.arange(8.0).reshape(2, 2, 2), {"units": units})
        data = xr.Dataset({"t": t, "copy": t, "area": ("lat", [1.0, 2])}, coords)
        step = "hours" if name == "same.nc" else "days"
        data.to_netcdf(served.folder / name, encoding={"time": {"units": f"{step} since {start}"}})

    save_field("a.nc")
    save_field("same.nc", lat=[9.0, 0.0])
    save_field("later.nc", start="2021-06-01")
    save_field("flipped.nc", lat=[0, 9])
    save_field("transposed.nc", dims=("time", "lon", "lat"))
    save_field("celsius.nc", units="degC")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("later.nc", 'the coordinate "time" differs'),
        ("flipped.nc", 'the coordinate "lat" differs'),
        ("transposed.nc", "lies along"),
        ("celsius.nc", "the units differ"),
    ],
)
def test_variables_that_do_not_line_up_get_a_note(fields, cli, name, cause):
    row = cli("diff", "a.nc:t", f"{name}:t", "--json", status=3)["t"]
    assert row["max"] == 0 and cause in row["note"]
    assert cause in cli("reduce", "a.nc:t", "--minus", f"{name}:t", "--local")


def test_to_diff_other_dates_are_other_data(fields, cli):
    assert "2021-06-01" in cli("diff", "a.nc", "later.nc", "--json", status=3)["time"]["note"]


def test_variables_that_line_up_get_no_note(fields, cli):
    assert cli("diff", "a.nc:t", "same.nc:copy", "--json")["t"]["max"] == 0
    assert cli("reduce", "a.nc:t", "--minus", "same.nc:t", "--local") == ""
    assert cli("reduce", "a.nc:t", "--other", "celsius.nc:t", "--stats", "corr", "--local") == ""


def test_an_operand_of_fewer_axes_is_compared_with_the_reduced_ones(served, fields, cli):
    def notes(weights, axis, values=("a.nc:t", "--local")):
        return cli("reduce", *values, "--weights", weights, f"--axis={axis}", "--stats", "mean")

    assert notes("a.nc:area", 1) == notes("a.nc:area", -2) == ""
    assert '"lat" lies along "lon"' in notes("a.nc:area", 2)
    assert 'the coordinate "lat" differs' in notes("flipped.nc:area", 1)
    on_server = "--dataset", "a.nc:t", "--server", served.server.address
    assert "by position" in notes("a.nc:area", 1, on_server)


@pytest.mark.filterwarnings("error::UserWarning")
def test_python_warns_of_datasets_whose_dimensions_are_in_other_orders(served, fields):
    with gpureduce.connect(served.server.address) as gpu:
        t, area = gpu.dataset("a.nc:t"), gpu.dataset("a.nc:area")
        assert gpu.max(t, minus=gpu.dataset("same.nc:t")) == 0
        assert gpu.sum(t[0], axis=0, weights=area).tolist() == [4, 7]
        with pytest.warns(UserWarning, match="minus has the dimensions .*by position"):
            gpu.max(t, minus=gpu.dataset("transposed.nc:t"))
        with pytest.warns(UserWarning, match=r"lie along \('lon',\)"):
            gpu.sum(t, axis=2, weights=area)


def test_a_servers_files_are_listed_and_reduced(served, cli):
    save(served.folder / "a.nc")
    save(served.folder / "b.zarr")
    server = ["--server", served.server.address, "--json"]
    assert len(cli("list", "--files", *server)) == 6
    listed = cli("list", "--files", "b", *server)
    assert [row["name"] for row in listed] == ["b.zarr:time", "b.zarr:v", "b.zarr:w"]
    assert cli("reduce", "--dataset", "a.nc:v", "--stats", "sum", *server) == {"sum": 5.5}
    assert "--missing -1" in cli("put", "a.nc:w", "--name", "w", *server[:2])
    served.delete("w")


def test_local_reads_them_by_their_paths(served, monkeypatch):
    save(served.folder / "a.nc")
    save(served.folder / "b.nc", time=[3, 4, 5])
    save(served.folder / "c.zarr")
    monkeypatch.chdir(served.folder)
    with gpureduce.local() as local:
        sums = [local.sum(local.dataset(name)) for name in ("a.nc:v", "*.nc:v", "c.zarr:v")]
    assert sums == [5.5, 11, 5.5]


def test_diff_says_that_it_leaves_out_text(cli, served):
    for name in ("a", "b"):
        xr.Dataset({"v": ("n", [1]), "station": ("n", [name])}).to_netcdf(served.folder / name)
    assert 'variables that hold text are left out: "station"' in cli("diff", "a", "b")


def test_a_state_of_dates_is_saved_with_a_note_of_their_origin(cli, served):
    data = xr.Dataset({"seen": ("n", xr.date_range("2020", periods=2)), "v": ("n", [1, 2])})
    data.to_netcdf(served.folder / "a.nc")
    save_state = ["--stats", "max", "--local", "--save-state"]
    assert 'dates in "days since 2020-01-01' in cli("reduce", "a.nc:seen", *save_state, "1.state")
    assert "units" not in cli("reduce", "a.nc:v", *save_state, "2.state")
