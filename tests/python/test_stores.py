"""What NetCDF, HDF5 and Zarr variables mean: gaps, descriptions, names and listings."""

import json

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from served import same_bits
from wire import Code, array, columns, dataset, pb, request

pytestmark = pytest.mark.filterwarnings("ignore")

NAN = np.nan
FORMATS = ["NETCDF3_64BIT", "NETCDF4", 2, 3]


def save(data, path, kind="NETCDF4", **encoding):
    if kind in (2, 3):
        data.to_zarr(path, zarr_format=kind, encoding=encoding)
    else:
        data.to_netcdf(path, format=kind, engine="netcdf4", encoding=encoding)


def attrs_of(message):
    def value(attribute):
        if attribute.HasField("numbers"):
            numbers = attribute.numbers
            dtype = {3: "f4", 4: "f8", 6: "i2", 7: "i4", 8: "i8"}[numbers.dtype]
            return np.frombuffer(numbers.data, dtype).reshape(numbers.shape).tolist()
        return json.loads(attribute.json) if attribute.HasField("json") else attribute.text

    return {attribute.name: value(attribute) for attribute in message.attrs}


def scalars(answer):
    return {name: values.tolist() for name, values in answer.items()}


@pytest.mark.parametrize("version", [2, 3])
def test_a_chunk_that_xarray_never_wrote_is_left_out(served, version):
    data = xr.Dataset({"v": ("t", [1, 2, NAN, NAN, 4, 9])})
    fills = {"_FillValue": -9999.0} | ({"fill_value": -9999.0} if version == 3 else {})
    save(data, served.folder / "a.zarr", version, v={"chunks": [2], **fills})
    (served.folder / "a.zarr/v" / {2: "1", 3: "c/1"}[version]).unlink(missing_ok=True)
    assert scalars(served.stats("a.zarr:v", ["count", "mean"])) == {"count": 4, "mean": 4}


@pytest.mark.parametrize("version", [2, 3])
def test_a_plain_zarr_fill_value_is_a_value(served, version):
    options = {"shape": [4], "chunks": [2], "dtype": "f4", "zarr_format": version}
    zarr.create_array(served.folder / "a", fill_value=5, **options)[:2] = [1, NAN]
    assert scalars(served.stats("a", ["count", "count_nan"])) == {"count": 4, "count_nan": 1}
    assert served.stats("a", skipna=True)["sum"] == 11


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_the_default_fill_is_left_out_of_floats_alone(served, kind):
    with netCDF4.Dataset(served.folder / "a.nc", "w", format=kind) as file:
        file.createDimension("t", 4)
        file.createVariable("f", "f4", ["t"])[:3] = [1, 2, NAN]
        file.createVariable("i", "i2", ["t"])[:3] = [1, 2, 3]
    assert scalars(served.stats("a.nc:f", ["count", "count_nan"])) == {"count": 3, "count_nan": 1}
    assert np.isnan(served.stats("a.nc:f")["sum"])
    assert served.stats("a.nc:i")["sum"] == 6 - 32767


@pytest.mark.parametrize("steps", [1, 4])
@pytest.mark.parametrize("fill", [None, -9])
def test_records_that_were_not_written_in_no_fill_mode_are_not_zeros(served, steps, fill):
    with netCDF4.Dataset(served.folder / "a.nc", "w") as file:
        file.set_fill_off()
        file.createDimension("t", None)
        file.createVariable("t", "f8", ["t"])[:] = range(5)
        for name in "f4", "i2":
            file.createVariable(name, name, ["t"], chunksizes=[steps], fill_value=fill)[:2] = [1, 2]
    assert scalars(served.stats("a.nc:f4", ["count", "mean"])) == {"count": 2, "mean": 1.5}
    assert served.fetch("a.nc:i2").tolist() == [1, 2, *[fill or -32767] * 3]


def test_missing_values_are_rounded_to_the_stored_type_and_valid_range_is_ignored(served):
    with h5py.File(served.folder / "a.h5", "w") as file:
        file["v"] = np.float32([1e20, 5, -1, 100, NAN])
        file["v"].attrs.update(missing_value=[1e20, -1.0], valid_range=[0, 10])
        file["u"] = np.int8([-1, -2, 1])
        file["u"].attrs.update(_Unsigned="true", _FillValue=np.int8(-1))
    assert scalars(served.stats("a.h5:v", ["sum", "count_nan"])) == {"sum": 105, "count_nan": 0}
    same_bits(served.stats("a.h5:u", ["max"])["max"], np.uint8(254))
    assert served.get("a.h5:u").missing.data == b"\xff"


@pytest.fixture
def gappy(served):
    given = {
        "x": [1, 2, NAN, 4, 8],
        "y": [1, NAN, 1, 1, 1],
        "keys": [0, NAN, 1, 1, 0],
        "mask": [1, NAN, 1, 1, 0],
        "plain": [1, 2, NAN, 4, 8],
    }
    data = xr.Dataset({name: ("t", np.array(v, float)) for name, v in given.items()})
    data["whole"] = data.y
    encoding = {name: {"dtype": "u1", "_FillValue": 255} for name in ("keys", "mask", "whole")}
    save(data, served.folder / "a.nc", plain={"_FillValue": None}, **encoding)
    return lambda name: {"dataset": dataset(f"a.nc:{name}")}


@pytest.mark.parametrize("y", ["y", "whole"])
@pytest.mark.parametrize(("operand", "total"), [("minus", 10), ("weights", 13), ("other", 13)])
def test_an_operands_gaps_leave_their_values_out(served, gappy, y, operand, total):
    given = {operand: gappy(y)}
    answer = served.stats("a.nc:x", ["count", "sum"], **given)
    assert scalars(answer) == {"count": 3, "sum": total}
    # A NaN that is no gap still counts.
    assert np.isnan(served.stats("a.nc:plain", **given)["sum"])
    given["where"] = {"array": array(np.uint8([0, 1, 1, 1, 1]))}
    assert served.stats("a.nc:x", ["count"], skipna=True, **given)["count"] == 2
    assert "only with skipna" in served.refusal("a.nc:x", **given)


def test_states_merge_whether_or_not_their_slices_have_gaps(served, gappy):
    def state(index):
        weights = {"dataset": dataset("b:y", index)}
        sent = request(dataset("b:x", index), weights=weights, return_state=True)
        return {"state": served.reduce(sent).state}

    with xr.open_dataset(served.folder / "a.nc") as data:
        save(
            data[["x", "y"]].drop_encoding(),
            served.folder / "b",
            3,
            x={"chunks": [1]},
            y={"chunks": [1]},
        )
    parts = [state(np.s_[3:]), state(np.s_[:3]), {"finish": {}}]
    (reply,) = served.merge(pb.MergeRequest(**part) for part in parts)
    assert columns(reply.results)["sum"] == 13


def test_gaps_in_keys_and_masks_leave_their_values_out(served, gappy):
    assert served.stats("a.nc:x", groups=gappy("keys"), num_groups=2)["sum"].tolist() == [9, 4]
    assert served.stats("a.nc:x", where=gappy("mask"))["sum"] == 5


def test_leaving_out_gaps_does_not_hide_an_operands_nan(served, gappy):
    minus = {"array": array(np.array([NAN, 0, 0, 0, 0]))}
    assert np.isnan(served.stats("a.nc:x", minus=minus)["sum"])
    assert served.stats("a.nc:x", minus=minus, skipna=True)["sum"] == 14


@pytest.mark.parametrize("y", [[np.inf, 1, 1, 1], [np.inf, 1, 1, NAN]])
def test_leaving_out_gaps_does_not_hide_the_difference_of_two_infinities(served, y):
    data = xr.Dataset({"x": ("t", [np.inf, NAN, 4, 1]), "y": ("t", np.array(y, float))})
    save(data, served.folder / "a.nc")
    minus = {"dataset": dataset("a.nc:y")}
    assert np.isnan(served.stats("a.nc:x", minus=minus)["sum"])
    assert served.stats("a.nc:x", minus=minus, skipna=True)["sum"] == 3


@pytest.mark.parametrize("kind", FORMATS)
def test_a_group_describes_its_variables(served, kind):
    attrs = {"units": "°C", "levels": np.int32([1, 2]), "limit": NAN, "one": 1.5}
    data = xr.Dataset(
        {"v": (("site", "t"), np.ones((2, 3), "f4"), attrs), "crs": ((), np.int32(4))},
        {"site": ["Oslo", "Århus"], "t": np.int32([5, 6, 7])},
        {"title": "A"},
    )
    save(data, served.folder / "a", kind)
    group = served.group("a")
    found = {variable.name: variable.dataset for variable in group.variables}
    described = {name: (v.name, list(v.dims), list(v.shape), v.text) for name, v in found.items()}
    assert described == {
        "v": ("a:v", ["site", "t"], [2, 3], False),
        "crs": ("a:crs", [], [], False),
        "site": ("a:site", ["site"], [2], True),
        "t": ("a:t", ["t"], [3], False),
    }
    assert attrs_of(group) == {"title": "A"}
    if kind == 2:  # By this, a client knows where the _FillValue comes from.
        attrs["_ARRAY_DIMENSIONS"] = ["site", "t"]
    np.testing.assert_equal(attrs_of(found["v"]), {**attrs, "_FillValue": NAN})
    assert served.get("a:v").SerializeToString() == found["v"].SerializeToString()
    assert served.fetch("a:site", [1, 1, 0]).tolist() == ["Århus", "Århus", "Oslo"]
    assert served.fetch("a:crs").tolist() == [4]
    assert "holds text" in served.refusal("a:site")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", ["U3", "S3", str])
def test_zarr_text_is_fetched(served, version, dtype):
    texts = np.array([["a", "bc", ""], ["def", "g", "h"]])
    options = {"shape": [2, 3], "chunks": [1, 2], "dtype": dtype, "zarr_format": version}
    zarr.create_array(served.folder / "a", **options)[:] = texts.astype(dtype)
    assert served.fetch("a").tolist() == texts.tolist()


def test_text_that_is_not_utf8_is_latin1(served):
    with h5py.File(served.folder / "a.h5", "w") as file:
        file["v"] = [1]
        file["v"].attrs.update(units=np.bytes_(b"\xb0C"), names=['a"', "b\n"])
    assert attrs_of(served.get("a.h5")) == {"units": "°C", "names": ['a"', "b\n"]}


def test_booleans_serve_as_masks(served):
    data = xr.Dataset({"v": ("t", [1, 2, 4]), "m": ("t", [True, False, True])})
    save(data, served.folder / "a.nc")
    save(data, served.folder / "a.zarr", 3)
    with h5py.File(served.folder / "a.h5", "w") as file:
        file["m"] = data.m.values
    for name in ("a.nc:m", "a.zarr:m", "a.h5"):
        assert served.stats("a.nc:v", where={"dataset": dataset(name)})["sum"] == 5


def test_netcdf_blosc_is_read(served):
    values = np.arange(4000, dtype="f4") // 7
    with netCDF4.Dataset(served.folder / "a.nc", "w") as file:
        file.createDimension("t", values.size)
        file.createVariable("v", "f4", ["t"], compression="blosc_lz4", chunksizes=[1000])[:] = (
            values
        )
    same_bits(served.fetch("a.nc"), values)


def test_hdf5_lz4_blocks_and_skipped_filters_are_read(served):
    values = np.arange(64, dtype="i4") // 16
    data = values[:32].tobytes()
    # numcodecs puts the size before an LZ4 block. A block that did not shrink is kept as it is.
    blocks = [zarr.registry.get_numcodec({"id": "lz4"}).encode(data[:96])[4:], data[96:]]
    chunk = (128).to_bytes(8, "big") + (96).to_bytes(4, "big")
    chunk += b"".join(len(block).to_bytes(4, "big") + block for block in blocks)
    with h5py.File(served.folder / "a.h5", "w") as file:
        options = {"chunks": (32,), "compression": 32004, "allow_unknown_filter": True}
        target = file.create_dataset("v", (64,), "i4", **options)
        target.id.write_direct_chunk((0,), chunk)
        target.id.write_direct_chunk((32,), values[32:].tobytes(), filter_mask=1)
    same_bits(served.fetch("a.h5"), values)


def test_hdf5_chunks_keep_their_places_whichever_axis_is_unlimited(served):
    values = np.arange(6).reshape(2, 3)
    limits = [(2, None), (5, None), (None, 7), (5, 7), (None, None)]
    with h5py.File(served.folder / "a.h5", "w", libver="latest") as file:
        for limit in limits:
            file.create_dataset(str(limit), data=values, chunks=(1, 1), maxshape=limit)
    for limit in limits:
        same_bits(served.fetch(f"a.h5:{limit}"), values)


def test_names(served):
    data = xr.Dataset({"v": ("t", [1, 2])}, {"t": [5, 6]})
    save(data, served.folder / "12:00.nc")
    data.rename(v="a:b").to_netcdf(served.folder / "g.nc", group="x/y")
    save(data.assign(w=data.v), served.folder / "a.zarr", 3)
    for name in (
        "12:00.nc",
        "12:00.nc:v",
        "g.nc:x/y/a:b",
        "g.nc:/x/y/a:b",
        "a.zarr/v",
        "a.zarr/:w",
    ):
        assert served.stats(name)["sum"] == 3
    assert {v.dataset.name for v in served.group("g.nc:x/y").variables} == {
        "g.nc:x/y/a:b",
        "g.nc:x/y/t",
    }
    assert 'as PATH:VARIABLE: "t", "v", "w"' in served.refusal("a.zarr")
    assert 'no variable "u"; it has "t", "v", "w"' in served.refusal("a.zarr:u", Code.NOT_FOUND)
    assert "no file of that name" in served.refusal("b*.nc:v", Code.NOT_FOUND)
    assert "dataset.slice[0] has 2, but axis 0" in served.refusal(dataset("a.zarr:v", [0, 2]))


def test_a_variable_is_reshaped(served):
    values = np.arange(24.0).reshape(6, 4)
    zarr.create_array(served.folder / "a", data=values, chunks=[6, 1])
    index = np.s_[::-1, [2, 0, 1]]
    same_bits(served.fetch("a", index, reshape=[2, 3, -1]), values.reshape(2, 3, 4)[index])


def test_files_are_listed_in_pages(served):
    (served.folder / "d/e").mkdir(parents=True)
    (served.folder / "d/notes.txt").write_text("nothing to open")
    np.save(served.folder / "d/e/10.npy", [1])
    np.save(served.folder / "d/e/9.npy", [1])
    save(xr.Dataset({"v": ("t", [1])}, {"t": ["text"]}), served.folder / "d/z.zarr", 2)
    many = [f"d/many.nc:v{i}" for i in range(1100)]
    with netCDF4.Dataset(served.folder / "d/many.nc", "w", format="NETCDF3_CLASSIC") as file:
        for name in many:
            file.createVariable(name.partition(":")[2], "i1")
    first, second = served.file_pages()
    assert first + second == ["d/e/9.npy", "d/e/10.npy", *many, "d/z.zarr:v"]
    assert list(served.file_pages("d/e/1")) == [["d/e/10.npy"]]
    assert list(served.file_pages("d/many.nc:v1099")) == [[many[-1]]]
    assert list(served.file_pages("../")) == list(served.file_pages("/")) == [[]]


def test_fetched_pieces_tell_a_change(served):
    target = zarr.create_array(served.folder / "a", data=np.arange(1e6), chunks=[100_000])
    same_bits(served.fetch("a", np.s_[::-1]), np.arange(1e6)[::-1])
    before = served.fetch_piece(dataset("a")).version
    target[-1] = 0
    assert served.fetch_piece(dataset("a")).version != before
