"""Makes the package gpureduce_engine: the engine's library, and private copies of those it loads.

A process may have other versions of those libraries, as PyTorch brings its C++ library and
Protobuf. The loader takes any library of the right name, and any symbol of the right name, for the
one that is wanted. So the copies get other names, and so do their C++ symbols. Each new name is as
long as the old, so nothing in a file moves.
"""

import argparse
import shutil
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

# All the libraries of a process must share one unwinder, and every system has it.
SYSTEM = {b"libgcc_s.so.1"}

_SHT_DYNAMIC, _SHT_DYNSYM = 6, 11
_DT_NEEDED, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 14, 15, 29


def private_file(name: bytes) -> bytes:
    return b"gpr" + name.removeprefix(b"lib")


def private_symbol(name: bytes) -> bytes:
    """The loader's hash is h * 33 + c, which this keeps, so its tables stay right."""
    return bytes([name[0] + 1, name[1] - 33]) + name[2:]


class Library:
    """The names that the loader reads in a 64-bit little-endian ELF file."""

    def __init__(self, path: Path) -> None:
        self.data = bytearray(path.read_bytes())
        (first,) = struct.unpack_from("<Q", self.data, 0x28)
        size, count = struct.unpack_from("<HH", self.data, 0x3A)
        headers = [
            struct.unpack_from("<4xI16xQQI", self.data, first + i * size) for i in range(count)
        ]
        self._sections = {kind: self.data[at : at + n] for kind, at, n, _ in headers if n}
        self._strings = next(headers[link][1] for kind, *_, link in headers if kind == _SHT_DYNSYM)

    def text(self, offset: int) -> bytes:
        start = self._strings + offset
        return bytes(self.data[start : self.data.index(0, start)])

    def entries(self, *tags: int) -> list[int]:
        """The offsets of the texts of some entries of the dynamic section."""
        entries = struct.iter_unpack("<qQ", self._sections[_SHT_DYNAMIC])
        return [value for tag, value in entries if tag in tags]

    def symbols(self) -> Iterator[tuple[int, bool]]:
        """The offset of each symbol's name, and whether the library defines it."""
        for name, section in struct.iter_unpack("<I2xH16x", self._sections[_SHT_DYNSYM]):
            yield name, section != 0

    def rename(self, files: set[bytes], symbols: set[bytes]) -> None:
        wanted = dict.fromkeys(self.entries(_DT_RPATH, _DT_RUNPATH), b"$ORIGIN")
        for offset in self.entries(_DT_NEEDED, _DT_SONAME):
            name = self.text(offset)
            wanted[offset] = private_file(name) if name in files else name
        for offset, _ in self.symbols():
            name = self.text(offset)
            wanted[offset] = private_symbol(name) if name in symbols else name
        for offset, name in wanted.items():
            start = self._strings + offset
            self.data[start : start + len(name) + 1] = name + b"\0"
        # The linker lets a name be the end of another, and then only one of them can be changed.
        for offset, name in wanted.items():
            if self.text(offset) != name:
                raise SystemExit(f"cannot rename {name!r}, which shares its bytes with another")


def needed_by(path: Path) -> dict[bytes, Path]:
    """What a library loads from the folders that it names, however indirectly."""
    library = Library(path)
    folders = [
        Path(folder.replace("$ORIGIN", str(path.parent)))
        for offset in library.entries(_DT_RPATH, _DT_RUNPATH)
        for folder in library.text(offset).decode().split(":")
        if folder
    ]
    found: dict[bytes, Path] = {}
    pending = [library]
    while pending:
        library = pending.pop()
        for name in set(map(library.text, library.entries(_DT_NEEDED))) - SYSTEM - found.keys():
            for file in (folder / name.decode() for folder in folders):
                if file.exists():
                    found[name] = file
                    pending.append(Library(file))
                    break
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("package", type=Path, help="the folder to make")
    parser.add_argument("--strip", help="the program that strips the copies")
    options = parser.parse_args()

    needed = needed_by(options.library)
    lib = options.package / "lib"
    originals = {lib / private_file(name).decode(): path for name, path in needed.items()}
    originals[lib / options.library.name] = options.library
    # A process that has the old files open keeps them as they were.
    shutil.rmtree(lib, ignore_errors=True)
    lib.mkdir(parents=True)
    for copy, original in originals.items():
        shutil.copyfile(original, copy)
    if options.strip:
        subprocess.run([options.strip, "--strip-unneeded", *originals], check=True)

    libraries = {copy: Library(copy) for copy in originals}
    # Mangled names, and those of the C++ runtime, such as __cxa_throw.
    symbols = {
        name
        for copy, library in libraries.items()
        for name in (library.text(offset) for offset, defined in library.symbols() if defined)
        if name.startswith(b"_Z") or (name.startswith(b"__") and "stdc++" in copy.name)
    }
    for copy, library in libraries.items():
        library.rename(set(needed), symbols)
        copy.write_bytes(library.data)
    # Last, since it is the sign of a whole package.
    module = Path(__file__).with_name("python") / "gpureduce_engine/__init__.py"
    shutil.copyfile(module, options.package / module.name)


if __name__ == "__main__":
    main()
