"""The Zarr and HDF5 files that the server reads, and that clients replace and damage meanwhile."""

import contextlib
import fcntl
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import seaweed
from wire import scattered

VERSIONS = 2
# A query takes some rows, and one of these parts of each.
COLUMNS = [np.s_[:], np.s_[:300], np.s_[::-7]]
STATISTICS = ["sum", "argmax"]
# The name under which the server serves the bucket, and the prefix that it has there.
BUCKET = "chaos"


def write_hdf5(path, values, rows):
    import h5py  # The processes of clients start sooner without these libraries.

    with h5py.File(path, "w") as file:
        file.create_dataset(
            "x", data=values, chunks=(rows, 1000), compression="gzip", fletcher32=True
        )
    return {path.name: range(len(values))}


def write_zarr(path, values, rows):
    """Hosts with a GPU may have TensorStore in place of zarr."""
    chunks = [rows, values.shape[1]]
    codecs = [{"name": "zstd", "configuration": {"level": 1}}, {"name": "crc32c"}]
    try:
        import zarr
    except ImportError:
        import tensorstore

        grid = {"name": "regular", "configuration": {"chunk_shape": chunks}}
        metadata = {"chunk_grid": grid, "codecs": ["bytes", *codecs]}
        spec = {"driver": "zarr3", "kvstore": f"file://{path}", "metadata": metadata}
        opening = tensorstore.open(spec, create=True, dtype=values.dtype, shape=values.shape)
        opening.result().write(values).result()
    else:
        zarr.create_array(path, data=values, chunks=chunks, compressors=codecs)
    starts = range(0, len(values), rows)
    return {f"{path.name}/c/{at // rows}/0": range(at, at + rows) for at in starts}


def _answer_of(values):
    return [(math.fsum(row.tolist()), row.argmax()) for row in values]


@dataclass
class Folder:
    path: Path
    prefix = ""

    def put(self, key, data):
        # Only the holder of a store's lock writes its files.
        draft = self.path / f"{key}.draft"
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(data)
        draft.replace(self.path / key)


@dataclass
class Bucket:
    writer: seaweed.Writer
    prefix = f"{BUCKET}/"

    def put(self, key, data):
        self.writer.put(seaweed.PRIVATE, self.prefix + key, data)


class Store:
    """An array with several versions. Each of its files is replaced by itself, and whole."""

    def __init__(self, place, originals, name, write, shape, rows_in_chunk):
        self.name, self.rows = place.prefix + name, shape[0]
        self._place, self._originals = place, originals / self.name
        # By version, by part of COLUMNS, and by row.
        self._answers = []
        for version in range(VERSIONS):
            folder = self._originals / str(version)
            folder.mkdir(parents=True)
            values = scattered([version, *self.name.encode()], shape)
            # Each file that has values, with their rows.
            self.files = write(folder / name, values, rows_in_chunk)
            self._answers.append([_answer_of(values[:, columns]) for columns in COLUMNS])
        for path in filter(Path.is_file, folder.rglob("*")):
            place.put(str(path.relative_to(folder)), path.read_bytes())

    @contextlib.contextmanager
    def locked(self):
        """Gives whether this client is now the only writer. A killed one's lock goes with it."""
        with (self._originals / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield False
            else:
                yield True

    def replace(self, file, version, damaged=False):
        data = bytearray((self._originals / str(version) / file).read_bytes())
        if damaged:
            data[len(data) // 2] ^= 0x10
        self._place.put(file, data)

    def check(self, results, rows, part, versions=range(VERSIONS)):
        """The rows that lie in one file must all be of one of these versions."""
        got = dict(zip(rows, zip(*map(results.get, STATISTICS), strict=True), strict=True))
        for file, own in self.files.items():
            answers = (self._answers[version][part] for version in versions)
            asked = [row for row in own if row in got]
            assert any(all(got[row] == each[row] for row in asked) for each in answers), (file, got)


def on_disk(folder, originals):
    """The last is larger than the cache, and the others are pushed out of it by uploads."""
    place = Folder(folder)
    return [
        Store(place, originals, "a.h5", write_hdf5, (32, 4096), 4),
        Store(place, originals, "b.h5", write_hdf5, (32, 4096), 32),
        Store(place, originals, "a.zarr", write_zarr, (32, 8192), 4),
        Store(place, originals, "large.zarr", write_zarr, (96, 16384), 4),
    ]


def in_bucket(writer, originals):
    """The last has so many chunks that the server lists them."""
    place = Bucket(writer)
    return [
        Store(place, originals, "a.h5", write_hdf5, (16, 2000), 8),
        Store(place, originals, "a.zarr", write_zarr, (16, 8192), 4),
        Store(place, originals, "many.zarr", write_zarr, (34, 500), 1),
    ]
