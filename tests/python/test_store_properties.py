"""Whatever netCDF4, h5py, zarr and xarray write, any slice gives the bits of its values."""

import itertools
import os

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from served import same_bits, serving
from wire import array, dataset
from zarr import codecs

pytestmark = pytest.mark.filterwarnings("ignore")

ROUNDS = 25 * int(os.environ.get("GPUREDUCE_TEST_SCALE", "1"))
CLASSIC_TYPES = ["i1", "i2", "i4", "f4", "f8"]
NETCDF_TYPES = [*CLASSIC_TYPES, "u1", "u2", "u4", "i8", "u8"]
ALL_TYPES = [*NETCDF_TYPES, "f2"]
STATISTICS = ("count", "mean", "var", "min", "argmax", "count_nan")


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw(rng, types, least_rank=0):
    """Values that compress a little, and a shape for their chunks."""
    shape = tuple(rng.integers(1, 10, rng.integers(least_rank, 5)).tolist())
    dtype = np.dtype(pick(rng, types))
    if dtype.kind == "f":
        values = rng.normal(0, 100, shape).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values = np.where(rng.random(shape) < 0.5, dtype.type(3), values)
    return values, tuple(int(rng.integers(1, length + 1)) for length in shape)


def write_some(rng, target, values, fill):
    """Writes all the values or a box of them, and returns what the array then holds."""
    if values.ndim == 0 or rng.random() < 0.5:
        target[...] = values
        return values
    starts = [int(rng.integers(length)) for length in values.shape]
    box = tuple(slice(a, rng.integers(a, n) + 1) for a, n in zip(starts, values.shape, strict=True))
    target[box] = values[box]
    held = np.full_like(values, fill)
    held[box] = values[box]
    return held


# Each writer returns the variable's name, its values, and those to leave out.


def by_h5py(rng, path):
    values, chunks = draw(rng, ALL_TYPES)
    options = {}
    if values.ndim and rng.random() < 0.8:
        options = {"chunks": chunks, "shuffle": rng.random() < 0.5}
        options["maxshape"] = [pick(rng, [n, n, None]) for n in values.shape]
        options["compression"] = pick(rng, [None, "gzip", "gzip"])
        options["fletcher32"] = rng.random() < 0.3
        # These are left to HDF5 itself.
        if np.prod(chunks) >= 8 and rng.random() < 0.2:
            options |= {"compression": "szip", "fletcher32": False}
        elif values.dtype == "i2" and rng.random() < 0.5:
            options |= {"scaleoffset": 0, "fletcher32": False}
    dtype = values.dtype.newbyteorder(pick(rng, "<>"))
    layout = {"libver": pick(rng, ["earliest", "latest"]), "userblock_size": pick(rng, [0, 1024])}
    with h5py.File(path, "w", **layout) as file:
        target = file.create_dataset("g/v", values.shape, dtype, fillvalue=7, **options)
        return ":g/v", write_some(rng, target, values, 7), []


def by_netcdf4(rng, path):
    values, chunks = draw(rng, NETCDF_TYPES, least_rank=1)
    endian = pick(rng, ["little", "big"])
    dtype = values.dtype.newbyteorder(endian)
    compression = pick(rng, [None, "zlib", "zlib", "zstd"])
    with netCDF4.Dataset(path, "w") as file:
        dims = [
            file.createDimension(f"d{i}", pick(rng, [n, None])) for i, n in enumerate(values.shape)
        ]
        # It alone gives an unlimited dimension its length.
        file.createVariable("whole", "i1", dims)[:] = np.zeros(values.shape)
        options = {"chunksizes": chunks, "shuffle": rng.random() < 0.5, "endian": endian}
        options |= {"compression": compression, "fletcher32": rng.random() < 0.3}
        target = file.createVariable("v", dtype, dims, fill_value=99, **options)
        target.set_auto_maskandscale(False)
        return ":v", write_some(rng, target, values, 99), [99]


def by_netcdf_classic(rng, path):
    kind = pick(rng, ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
    values, _ = draw(rng, NETCDF_TYPES if kind.endswith("DATA") else CLASSIC_TYPES)
    lengths = [None if i == 0 and rng.random() < 0.6 else n for i, n in enumerate(values.shape)]
    with netCDF4.Dataset(path, "w", format=kind) as file:
        dims = [file.createDimension(f"d{i}", length) for i, length in enumerate(lengths)]
        for name in pick(rng, [["v"], ["v", "z"], ["a", "v", "z"]]):
            mine = name == "v"
            target = file.createVariable(
                name, values.dtype if mine else pick(rng, CLASSIC_TYPES), dims
            )
            target[...] = values if mine else np.ones(values.shape)
    return ":v", values, []


def by_zarr2(rng, path):
    values, chunks = draw(rng, ALL_TYPES)
    blosc = numcodecs.Blosc(
        pick(rng, ["lz4", "zstd", "zlib", "blosclz"]), shuffle=int(rng.integers(3))
    )
    compressors = [
        None,
        numcodecs.Zlib(),
        numcodecs.GZip(),
        numcodecs.Zstd(),
        numcodecs.LZ4(),
        blosc,
    ]
    filters = [None, numcodecs.Shuffle(values.itemsize), numcodecs.Fletcher32(), numcodecs.CRC32C()]
    target = zarr.create_array(
        path,
        name="g/v",
        shape=values.shape,
        dtype=values.dtype.newbyteorder(pick(rng, "<>")),
        chunks=chunks,
        fill_value=7,
        order=pick(rng, "CF"),
        compressors=pick(rng, compressors),
        filters=pick(rng, filters),
        chunk_key_encoding={"name": "v2", "separator": pick(rng, "./")},
        zarr_format=2,
    )
    return ":g/v", write_some(rng, target, values, 7), []


def by_zarr3(rng, path):
    values, chunks = draw(rng, ALL_TYPES)
    compressors = [
        codecs.ZstdCodec(checksum=True),
        codecs.GzipCodec(),
        codecs.BloscCodec(),
        codecs.Crc32cCodec(),
    ]
    shards = None
    if values.ndim and rng.random() < 0.5:
        shape = tuple(length * int(rng.integers(1, 4)) for length in chunks)
        shards = {"shape": shape, "index_location": pick(rng, ["start", "end"])}
    orders = [
        rng.permutation(values.ndim).tolist() for _ in range(rng.integers(3) * bool(values.ndim))
    ]
    target = zarr.create_array(
        path,
        shape=values.shape,
        dtype=values.dtype,
        chunks=chunks,
        shards=shards,
        fill_value=7,
        filters=[codecs.TransposeCodec(order=order) for order in orders],
        serializer=codecs.BytesCodec(endian=pick(rng, ["little", "big"])),
        compressors=[pick(rng, compressors) for _ in range(rng.integers(3))],
        chunk_key_encoding={"name": pick(rng, ["default", "v2"]), "separator": pick(rng, "./")},
    )
    return "", write_some(rng, target, values, 7), []


def by_xarray(rng, path):
    """Stored values with the attributes of packing, which xarray itself then reads."""
    stored, chunks = draw(rng, CLASSIC_TYPES, least_rank=1)
    attrs = {}
    for name in pick(rng, [["scale_factor"], ["add_offset"], ["scale_factor", "add_offset"]]):
        attrs[name] = pick(rng, [np.float32, np.float32, np.float64])(rng.normal())
    fill = pick(rng, [None, 3, np.nan if stored.dtype.kind == "f" else -1])
    if fill is not None:
        attrs["_FillValue"] = stored.dtype.type(fill)
    if stored.dtype.kind == "i" and rng.random() < 0.3:
        attrs["_Unsigned"] = "true"
    if fill == 3 and rng.random() < 0.5:
        attrs["missing_value"] = np.abs(stored.flat[0] // 2)
    written = xr.Dataset({"v": ([f"d{i}" for i in range(stored.ndim)], stored, attrs)})
    version = pick(rng, [2, 3, "NETCDF4", "NETCDF3_64BIT"])
    if version in (2, 3):
        written.to_zarr(path, zarr_format=version, encoding={"v": {"chunks": chunks}})
    else:
        written.to_netcdf(path, format=version, engine="netcdf4")
    with xr.open_dataset(path, engine="zarr" if version in (2, 3) else "netcdf4") as read:
        return ":v", read.v.values, [np.nan]


def draw_index(rng, shape):
    def along(length):
        start, stop = rng.integers(-length - 1, length + 2, 2).tolist()
        stepped = slice(
            pick(rng, [None, start]), pick(rng, [None, stop]), pick(rng, [1, 2, 5, -1, -3])
        )
        listed = rng.integers(-length, length, rng.integers(1, 12)).tolist()
        return pick(rng, [slice(None), stepped, stepped, listed[0], listed, sorted(listed)])

    return tuple(map(along, shape))


def take(values, index):
    """As NumPy's indexing, but each list applies to its own axis."""
    for axis in reversed(range(len(index))):
        values = values[(slice(None),) * axis + (index[axis],)]
    return np.atleast_1d(values).astype(values.dtype.newbyteorder("="))


@pytest.fixture(scope="module")
def cramped(_served_folder):
    """A server of the same folder, with room for only the smallest slices, and small views."""
    flags = ["--max-dataset-bytes", "256", "--max-state-bytes", "256KiB"]
    with serving(_served_folder.folder, *flags) as client:
        yield client


def check_slices(rng, clients, name, values, missing):
    for index in [(), *(draw_index(rng, values.shape) for _ in range(3))]:
        expected = take(values, index)
        options = {"axis": pick(rng, [[], [int(rng.integers(expected.ndim))]])}
        # Gaps are left out even of count_nan.
        gaps = np.isin(expected, missing) | (np.isnan(expected) & np.isnan(missing).any())
        where = {"array": array((~gaps).astype(np.uint8))}
        statistics = STATISTICS[: pick(rng, [5, 6])]
        inline = clients[0].stats(expected, statistics, where=where, **options)
        for client in clients:
            same_bits(client.fetch(name, index), expected)
            got = client.stats(dataset(name, index), statistics, **options)
            for statistic in statistics:
                same_bits(got[statistic], inline[statistic])


WRITERS = [by_h5py, by_netcdf4, by_netcdf_classic, by_zarr2, by_zarr3, by_xarray]


@pytest.mark.parametrize("write", WRITERS)
def test_any_slice_gives_the_bits_of_its_values(served, cramped, write):
    for seed in range(ROUNDS):
        print("seed", seed)
        rng = np.random.default_rng([WRITERS.index(write), seed])
        variable, values, missing = write(rng, str(served.folder / str(seed)))
        if write is by_netcdf4 and values.dtype.kind == "f":
            values, missing = np.where(values == 99, np.nan, values), [np.nan]
        assert tuple(served.get(f"{seed}{variable}").shape) == values.shape
        check_slices(rng, [served, cramped], f"{seed}{variable}", values, missing)


def test_files_with_chunks_of_their_own_shapes_join(served, cramped):
    for seed in range(ROUNDS // 2):
        print("seed", seed)
        rng = np.random.default_rng(seed)
        values, _ = draw(rng, ["i2", "f4"], least_rank=1)
        cuts = [0, *sorted(rng.integers(0, len(values) + 1, 3)), len(values)]
        for number, (begin, end) in zip([8, 9, 10, 11], itertools.pairwise(cuts), strict=True):
            part, path = values[begin:end], served.folder / f"{seed}-{number}"
            chunks = rng.integers(1, 6, values.ndim).tolist()
            if rng.random() < 0.5:
                zarr.create_array(path, name="v", data=part, chunks=chunks)
            else:
                with h5py.File(path, "w") as file:
                    file.create_dataset(
                        "v", data=part, chunks=tuple(chunks), maxshape=[None] * part.ndim
                    )
        check_slices(rng, [served, cramped], f"{seed}-*:v", values, [])


def test_lists_of_positions_apply_to_uploads_and_npy_files(served):
    for seed in range(ROUNDS // 2):
        rng = np.random.default_rng(seed)
        values, _ = draw(rng, ALL_TYPES, least_rank=1)
        np.save(served.folder / f"{seed}.npy", np.asarray(values, order=pick(rng, "CF")))
        served.put("picked", values)
        for name in (f"{seed}.npy", "picked"):
            check_slices(rng, [served], name, values, [])
    served.delete("picked")
