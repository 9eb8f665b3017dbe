"""Reads Parquet files, patterns and Hive's folders."""

import datetime
import fnmatch
import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from gpureduce._errors import Error, invalid
from gpureduce._tables.batches import Batch, Names, chosen, no_rows

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# These keep the files of rows that were deleted or rewritten, and only their log says which.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
# Each has one spelling for a value, so reading it loses nothing.
_HIVE_TYPES: dict[str, Callable[[str], Any]] = {
    "0|-?[1-9][0-9]{0,17}": int,
    "[0-9]{4}-[0-9]{2}-[0-9]{2}": datetime.date.fromisoformat,
    "true|false": "true".__eq__,
}


def pieces(path: str, names: Names, rows: int) -> Iterator[Batch]:
    """Each file is read by its own schema. As one dataset they would take on the first file's,
    which casts other types and makes nulls of an absent column."""
    files = _files(os.path.expanduser(path))
    for file, keys in zip(files, _hive_keys(files), strict=True):
        try:
            yield from _of_file(file, keys, names, rows)
        except Error:
            raise
        except (pa.ArrowException, OSError) as error:
            raise invalid(f"cannot read {str(file)!r} as Parquet: {error}") from error


def _of_file(file: Path, keys: dict[str, Any], names: Names, rows: int) -> Iterator[Batch]:
    metadata = pq.read_metadata(file)
    # In nanoseconds, Spark's old timestamps would wrap around outside the years 1677 to 2262.
    options = {"read_dictionary": _coded_texts(metadata), "coerce_int96_timestamp_unit": "us"}
    with pq.ParquetFile(file, metadata=metadata, **options) as parquet:
        schema = parquet.schema_arrow
        present = [*schema.names, *(key for key in keys if key not in schema.names)]
        names = chosen(names, present, repr(str(file)))
        stored = [name for name in names if name in schema.names]
        for leaf in metadata.schema:
            if leaf.physical_type == "INT96" and leaf.path in stored:
                _check_microseconds(file, leaf.path, rows)

        def with_keys(rows: int, arrays: dict[str, Any]) -> Batch:
            columns = {n: arrays[n] if n in arrays else _repeated(keys[n], rows) for n in names}
            return Batch.of(rows, columns)

        yield with_keys(0, no_rows(schema, stored))
        for batch in parquet.iter_batches(rows, columns=stored):
            yield with_keys(len(batch), {name: batch[name] for name in stored})


def _coded_texts(metadata: Any) -> list[str]:
    """The columns of text that are stored as codes, which are far quicker to number than text.

    Any other takes at least four bytes a row, for its length.
    """
    if not metadata.num_row_groups:
        return []
    group = metadata.row_group(0)
    chunks = map(group.column, range(group.num_columns))
    coded = {x.path_in_schema for x in chunks if x.total_uncompressed_size < 4 * group.num_rows}
    # A column that was saved as a dictionary stays one, and would lose its order if it were named.
    plain = (pa.string(), pa.large_string())
    return [
        f.name for f in metadata.schema.to_arrow_schema() if f.type in plain and f.name in coded
    ]


def _check_microseconds(file: Path, name: str, rows: int) -> None:
    """Refuses timestamps that microseconds would round. Both sides of the test overflow alike."""

    def read(unit: str) -> Iterator[Any]:
        with pq.ParquetFile(file, coerce_int96_timestamp_unit=unit) as parquet:
            for batch in parquet.iter_batches(rows, columns=[name]):
                yield batch[name].view(pa.int64()).fill_null(0).to_numpy()

    if any((us * 1000 != ns).any() for us, ns in zip(read("us"), read("ns"), strict=True)):
        raise invalid(
            f"column {name!r} in {str(file)!r} has nanoseconds, but INT96 timestamps are read as "
            "microseconds: give the table that pyarrow.parquet.read_table makes of it"
        )


def _repeated(key: Any, rows: int) -> Any:
    if not isinstance(key, str):
        return pa.repeat(key, rows)
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), rows), [key])


def _files(path: str) -> list[Path]:
    files = set()  # A pattern may match both a folder and what is in it.
    for match in [Path(path)] if os.path.exists(path) else _matches(path):
        if not match.is_dir():
            files.add(match)
        for folder, folders, names in os.walk(match, onerror=_refuse_folder, followlinks=True):
            folders[:] = filter(_holds_data, folders)
            files.update(Path(folder, name) for name in filter(_holds_data, names))
    if not files:
        raise invalid(
            f"there is no Parquet file at {path!r}; for a server's table, pass Client.table(name)"
        )
    if not os.path.isfile(path):
        _check_folders(sorted({file.parent for file in files}))
    return sorted(files)


def _matches(pattern: str) -> Iterator[Path]:
    """Leaves out names that start with "." or "_", unless the pattern itself starts them so."""
    spelled = [part for part in Path(pattern).parts if not _holds_data(part)]
    for match in map(Path, glob.iglob(pattern, recursive=True)):
        odd = (part for part in match.parts if not _holds_data(part))
        if all(any(fnmatch.fnmatchcase(part, each) for each in spelled) for part in odd):
            yield match


def _holds_data(name: str) -> bool:
    """Writers leave markers and unfinished work under such names as _SUCCESS and _temporary."""
    return not name.startswith((".", "_")) or (name.startswith("_") and "=" in name)


def _refuse_folder(error: OSError) -> None:
    if not isinstance(error, NotADirectoryError):
        raise invalid(f"cannot list {error.filename!r}: {error.strerror}")


def _check_folders(folders: Sequence[Path]) -> None:
    """Refuses those whose files would count rows twice."""
    seen: dict[Path, Path] = {}
    for folder in folders:
        if (first := seen.setdefault(folder.resolve(), folder)) != folder:
            raise invalid(
                f"{str(first)!r} and {str(folder)!r} are one folder, so its rows would count "
                "twice: give a pattern that leaves one out"
            )
    for folder in {above for own in seen for above in (own, *own.parents)}:
        for log, kind in _LOGS.items():
            if os.path.isdir(folder / log):
                raise invalid(
                    f"{str(folder)!r} is a {kind} table, whose files also hold deleted rows: read "
                    "it with its own library, and give the Arrow stream"
                )


def _hive_keys(files: Sequence[Path]) -> list[dict[str, Any]]:
    """The values in each file's folders, as in shop=north/."""
    found = [
        {
            unquote(name): None if value == _HIVE_NULL else unquote(value)
            for name, _, value in (part.partition("=") for part in file.parent.parts if "=" in part)
        }
        for file in files
    ]
    values = {
        name: _typed({text for keys in found if (text := keys.get(name)) is not None})
        for name in set().union(*found)
    }
    return [
        {name: None if text is None else values[name][text] for name, text in keys.items()}
        for keys in found
    ]


def _typed(texts: set[str]) -> dict[str, Any]:
    """Arrow would read both 7 and 007 as the number 7, so here all must be written as one type."""
    for pattern, parse in _HIVE_TYPES.items():
        if all(re.fullmatch(pattern, text) for text in texts):
            try:
                return {text: parse(text) for text in texts}
            except ValueError:  # Such as 0000-00-00
                break
    return {text: text for text in texts}
