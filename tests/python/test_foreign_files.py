"""The command line names the files that users' libraries write, and never reads them as raw."""

import subprocess

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pytest
import torch

VALUES = np.arange(100, dtype=np.int16)
TABLE = pa.table({"x": VALUES})
FRAME = pl.DataFrame({"x": VALUES.tolist()})


def arrow_stream(path):
    with pa.ipc.new_stream(path, TABLE.schema) as stream:
        stream.write_table(TABLE)


def compressed(codec):
    def write(path):
        with pa.CompressedOutputStream(path, codec) as stream:
            stream.write(VALUES.tobytes())

    return write


@pytest.mark.parametrize(
    ("what", "write"),
    [
        ("Parquet", FRAME.write_parquet),
        ("Avro", FRAME.write_avro),
        ("Arrow or Feather", lambda path: pyarrow.feather.write_feather(TABLE, path)),
        ("Arrow stream", arrow_stream),
        ("Arrow stream", FRAME.write_ipc_stream),
        ("zstdcat", compressed("zstd")),
        ("lz4cat", compressed("lz4")),
        ("PyTorch", lambda path: torch.save(torch.ones(3), path)),
        (
            "pickle",
            lambda path: torch.save(torch.ones(3), path, _use_new_zipfile_serialization=False),
        ),
    ],
)
def test_a_file_of_another_library_is_named(tmp_path, what, write):
    write(str(tmp_path / "data.bin"))
    command = ["gpureduce", "reduce", "data.bin", "--dtype", "int16", "--local"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (1, "") and what in done.stderr
