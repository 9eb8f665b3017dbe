"""Damaged files, files that change, and ways out of the data directory."""

import json
import shutil

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import zarr
from holds import holding
from served import Served
from servers import Server
from wire import Code, dataset, request
from zarr import codecs

pytestmark = pytest.mark.filterwarnings("ignore")

VALUES = np.arange(400.0)


def make_zarr(path, **options):
    return zarr.create_array(path, data=VALUES, chunks=[100], **options)


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x10
    path.write_bytes(data)


def cut(path, keep):
    path.write_bytes(path.read_bytes()[:keep])


@pytest.mark.parametrize("codec", [None, "zlib", "gzip", "zstd", "lz4", "blosc"])
@pytest.mark.parametrize("keep", [0, 3, -9])
def test_a_chunk_that_is_cut_short_is_named(served, codec, keep):
    make_zarr(served.folder / "a", zarr_format=2, compressors=codec and {"id": codec})
    cut(served.folder / "a/2", keep)
    assert 'the chunk [2] in "a/2": it is damaged or cut short' in served.refusal("a")
    assert served.stats(dataset("a", np.s_[:200]))["sum"] == VALUES[:200].sum()


@pytest.mark.parametrize(
    "codec", [codecs.Crc32cCodec(), codecs.GzipCodec(), codecs.ZstdCodec(checksum=True)]
)
def test_a_changed_bit_fails_its_checksum(served, codec):
    make_zarr(served.folder / "a", compressors=codec)
    flip(served.folder / "a/c/1", 60)
    assert '"a/c/1": it is damaged' in served.refusal("a")


@pytest.mark.parametrize(
    "damage", [lambda path: flip(path, -10), lambda path: cut(path, -1), lambda path: cut(path, 5)]
)
def test_a_damaged_shard_is_named(served, damage):
    make_zarr(served.folder / "a", shards=[200])
    damage(served.folder / "a/c/1")
    assert '"a/c/1": its shard\'s index' in served.refusal("a")


def test_a_chunk_cannot_grow_past_its_size(served):
    make_zarr(served.folder / "a", zarr_format=2, compressors=numcodecs.Zstd())
    (served.folder / "a/0").write_bytes(numcodecs.Zstd().encode(bytes(64 << 20)))
    assert '"a/0": it is damaged' in served.refusal("a")


@pytest.mark.parametrize("options", [{"fletcher32": True}, {"compression": "gzip"}])
def test_a_damaged_hdf5_chunk_is_named(served, options):
    with h5py.File(served.folder / "a.h5", "w") as file:
        place = file.create_dataset("v", data=VALUES, chunks=(100,), **options).id.get_chunk_info(3)
    flip(served.folder / "a.h5", place.byte_offset + 50)
    assert 'the chunk [3] in "a.h5": it is damaged' in served.refusal("a.h5")


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("keep", [20, -100])
def test_a_netcdf_file_that_is_cut_short_says_so(served, kind, keep):
    with netCDF4.Dataset(served.folder / "a.nc", "w", format=kind) as file:
        file.createDimension("t", None)
        file.createVariable("v", "f8", ["t"])[:] = VALUES
    cut(served.folder / "a.nc", keep)
    message = served.refusal("a.nc:v")
    assert '"a.nc"' in message and ("cut short" in message or "HDF5 cannot read" in message)


def test_a_damaged_hdf5_heap_does_not_hold_the_library(served):
    with h5py.File(served.folder / "a.h5", "w") as file:
        file.create_dataset("v", data=VALUES).attrs["units"] = "K"
    data = bytearray((served.folder / "a.h5").read_bytes())
    # The size of the free space, after the heap's header and its one string.
    at = data.index(b"GCOL") + 48
    data[at : at + 8] = (64).to_bytes(8, "little")
    (served.folder / "a.h5").write_bytes(data)
    assert "its HDF5 heap" in served.refusal("a.h5:v")


def test_other_codecs_are_refused_by_name(served):
    make_zarr(served.folder / "a", name="v", zarr_format=2, compressors=numcodecs.BZ2())
    make_zarr(served.folder / "a", name="w", zarr_format=2, filters=numcodecs.Delta("f8"))
    with h5py.File(served.folder / "a.h5", "w") as file:
        file.create_dataset("v", data=VALUES, compression="lzf")
    assert 'codec "bz2" is not supported' in served.refusal("a:v")
    assert 'codec "delta" is not supported' in served.group("a").variables[1].error
    assert 'filter "lzf" (number 32000) is not supported' in served.refusal("a.h5:v")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shape": [2**40], "chunks": [2**40]}, "the limit is 1073741824 bytes"),
        ({"shape": [2**40], "chunks": [1]}, "take it in parts"),
        ({"shape": [2**40, 2**40], "chunks": [1, 1]}, "impossible"),
        ({"chunks": [0]}, "impossible"),
        ({"dtype": "<c16"}, '"<c16" is not supported'),
        ({"dimension_separator": "/../../"}, "separator"),
    ],
)
def test_metadata_that_cannot_be_served_is_refused(served, change, cause):
    make_zarr(served.folder / "a", zarr_format=2)
    path = served.folder / "a/.zarray"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert cause in served.refusal("a")


def test_nothing_in_an_hdf5_file_leads_to_another(served, tmp_path):
    outside = str(tmp_path / "outside.h5")
    with h5py.File(outside, "w") as file:
        file["v"] = VALUES
    VALUES.tofile(tmp_path / "outside.raw")
    layout = h5py.VirtualLayout(VALUES.shape, "f8")
    layout[:] = h5py.VirtualSource(outside, "v", VALUES.shape)
    with h5py.File(served.folder / "a.h5", "w") as file:
        file["link"] = h5py.ExternalLink(outside, "v")
        file["root"] = h5py.ExternalLink(outside, "/")
        file["soft"] = h5py.SoftLink("/root/v")
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("raw", (400,), "f8", external=[(tmp_path / "outside.raw", 0, 3200)])
        file["g/v"] = VALUES
        file["g/loop"] = file["g"]
        file["inside"] = h5py.SoftLink("/g/v")
    for name in ("link", "root/v", "soft"):
        assert "a link to another file" in served.refusal(f"a.h5:{name}")
    assert "virtual dataset" in served.refusal("a.h5:virtual")
    assert "external storage" in served.refusal("a.h5:raw")
    assert list(served.file_pages()) == [["a.h5:g/v", "a.h5:inside"]]


def test_no_name_leads_outside(served, tmp_path):
    make_zarr(tmp_path / "outside", name="v")
    make_zarr(served.folder / "a", name="v")
    (served.folder / "link").symlink_to(tmp_path / "outside")
    up = f"../{tmp_path.name}/outside"
    assert (served.folder / up / "v").exists()
    for name in (
        f"{up}:v",
        f"{up}*:v",
        f"{tmp_path}/outside:v",
        f"{tmp_path}/*:v",
        f"a:../{up}/v",
        "link:v",
        "l*:v",
        "link/*",
    ):
        served.refusal(name, Code.NOT_FOUND)
    assert list(served.file_pages()) == [["a:v"]]


@pytest.mark.parametrize("part", ["c/1", "c"])
def test_a_chunk_behind_a_link_is_never_taken_for_unwritten(served, tmp_path, part):
    make_zarr(served.folder / "a")
    link = served.folder / "a" / part
    link.rename(served.folder / "moved")
    link.symlink_to(served.folder / "moved")
    assert served.stats("a")["sum"] == VALUES.sum()
    shutil.move(served.folder / "moved", tmp_path / "moved")
    dangling = served.refusal("a", Code.NOT_FOUND)
    link.unlink()
    link.symlink_to(tmp_path / "moved")
    assert served.refusal("a", Code.NOT_FOUND) == dangling and "is a link" in dangling


def test_a_change_between_queries_is_seen(served):
    target = make_zarr(served.folder / "a")
    with h5py.File(served.folder / "a.h5", "w") as file:
        file.create_dataset("v", data=VALUES, chunks=(100,))
    for number in range(1, 4):
        assert served.stats("a")["sum"] == served.stats("a.h5")["sum"] == VALUES.sum() + number - 1
        target[0] = number
        with h5py.File(served.folder / "a.h5", "r+") as file:
            file["v"][0] = number
    (served.folder / "a/c/3").unlink()
    assert served.stats("a")["sum"] == VALUES[:300].sum() + 3
    target.attrs["scale_factor"] = 2.0
    assert served.stats("a")["sum"] == 2 * (VALUES[:300].sum() + 3)


def test_a_file_that_is_open_for_writing_is_not_read(served):
    with h5py.File(served.folder / "a.h5", "w") as file:
        file["v"] = VALUES
    assert served.stats("a.h5")["sum"] == VALUES.sum()
    with h5py.File(served.folder / "a.h5", "r+"):
        assert "open for writing" in served.refusal("a.h5", Code.UNAVAILABLE)


@pytest.mark.parametrize("budget", ["1GiB", "1MiB"])
@pytest.mark.parametrize("kind", ["zarr", "hdf5"])
def test_a_change_during_a_query_fails_it(tmp_path, monkeypatch, kind, budget):
    (tmp_path / "data").mkdir()
    path, values = tmp_path / "data/a", np.ones(1 << 20)

    def set_first(value):
        if kind == "zarr":
            zarr.open_array(path)[0] = value
        else:
            with h5py.File(path, "r+") as file:
                file["v"][0] = value

    if kind == "zarr":
        zarr.create_array(path, data=values, chunks=[1 << 18])
    else:
        with h5py.File(path, "w") as file:
            file.create_dataset("v", data=values, chunks=(1 << 18,))
    monkeypatch.setenv("ENGINE_CONTROL", str(tmp_path))
    flags = ["--data-dir", path.parent, "--max-dataset-bytes", budget]
    with (
        Server(*flags, program="gpureduce-faulty-server") as server,
        Served(server, path.parent) as client,
    ):
        with holding(tmp_path, "writes") as hold:
            call = client.reduce.future(request("a"), timeout=120)
            hold.await_count(1)
            set_first(5)
        assert call.code() == Code.UNAVAILABLE and "was written to" in call.details()
        assert client.stats("a")["sum"] == values.size + 4
