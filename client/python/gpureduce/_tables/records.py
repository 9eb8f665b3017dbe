"""Takes a grouped state apart into its outputs, and puts it together in another order.

A server merges outputs by position, so those of two shards are first lined up by label here.
docs/states.md has the format.
"""

import functools
import math
import operator
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from gpureduce import _wire
from gpureduce._errors import invalid
from gpureduce._question import CENSUS
from gpureduce._tables.query import SQUARES

EMPTY = b"\0"  # The record of an output with no values
SKIPNA, ORIGIN, GROUPS, WEIGHTS, MINUS, OTHER = 1, 2, 7, 8, 11, 12  # Tags of optional fields

_START = b"\x89GRS\x01"
_VALUE_BYTES = (2, 2, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1)  # By input type
_NEGATIVE_ZEROS, _NAN, _FIRST_NUMBER = 1, 2, 6  # Heads of totals

Span = tuple[int, int, int]  # A total's head, and where the rest of it starts and stops


class Reader:
    """Raises IndexError at the end of the bytes."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def varint(self) -> int:
        value = shift = 0
        while (byte := self.data[self.at]) > 127:
            value, shift, self.at = value | (byte - 128) << shift, shift + 7, self.at + 1
            if shift > 56:
                raise IndexError("a varint is too long")
        self.at += 1
        return value | byte << shift

    def take(self, size: int) -> bytes:
        self.at += size
        if self.at > len(self.data):
            raise IndexError("the bytes end early")
        return self.data[self.at - size : self.at]

    def total(self) -> Span:
        head, start = self.varint(), self.at
        if head >= _FIRST_NUMBER:
            self.varint()
            self.at += (head - 4) // 2
        return head, start, self.at


class Header(NamedTuple):
    """All of a state's header but its shape."""

    dtype: int
    statistics: int
    fields: tuple[tuple[int, bytes], ...]

    @property
    def names(self) -> list[str]:
        return [name for name, code in _wire.STATISTICS.items() if self.statistics >> code - 1 & 1]

    def has(self, tag: int) -> bool:
        return tag in dict(self.fields)


class Record(NamedTuple):
    """An output, of which only the counts are decoded. Its totals are in the format's order."""

    data: bytes
    used: int = 0
    nonzero: int = 0
    extremes: bytes = b""
    totals: tuple[Span, ...] = ()


class Opened:
    def __init__(self, state: bytes) -> None:
        reader = Reader(state)
        if reader.take(len(_START)) != _START:
            raise invalid("the state needs a newer release")
        reader.varint()
        dtype, statistics = reader.varint(), reader.varint()
        self.shape = [reader.varint() for _ in range(reader.varint())]
        fields = []
        while tag := reader.varint():
            fields.append((tag, reader.take(reader.varint())))
        self.header = Header(dtype, statistics, tuple(fields))
        known = statistics.bit_count() == len(self.header.names) and dtype < len(_VALUE_BYTES)
        if not known or any(tag > OTHER for tag, _ in fields):
            raise invalid("the state needs a newer release")
        self._state, self._start = state, reader.at

    def records(self) -> Iterator[Record]:
        header, reader = self.header, Reader(self._state, self._start)
        names = set(header.names)
        census, indices = bool(names & CENSUS), bool(names & {"argmin", "argmax"})
        width = 24 if header.has(MINUS) else _VALUE_BYTES[header.dtype]
        width *= 2 * bool(indices or names & {"min", "max"})
        weighted, paired, skipna = header.has(WEIGHTS), header.has(OTHER), header.has(SKIPNA)
        squares = paired or not names.isdisjoint(SQUARES)
        sums = weighted or squares or bool(names & {"sum", "mean"})
        for _ in range(math.prod(self.shape)):
            start, used, nonzero = reader.at, reader.varint(), 0
            if used and census:
                nonzero, _, nans = reader.varint(), reader.varint(), reader.varint()
                used -= nans * skipna
            extremes = reader.take(width) if used and width else b""
            if used and indices:
                reader.varint()
                reader.varint()
            totals = _totals(reader, weighted, squares, paired) if used and sums else ()
            yield Record(self._state[start : reader.at], used, nonzero, extremes, totals)
        if reader.at != len(self._state) - 4:
            raise invalid("the state is damaged: its outputs do not fill it")

    def numbers(self, record: Record) -> list[int | Fraction] | None:
        """The totals, or None if an infinity or a NaN was used."""
        numbers: list[int | Fraction] = []
        for head, start, stop in record.totals:
            if _NAN <= head < _FIRST_NUMBER:
                return None
            if head < _NAN:
                numbers.append(0)
                continue
            reader = Reader(self._state, start)
            zigzag = reader.varint()
            size = int.from_bytes(self._state[reader.at : stop], "little") * (-1) ** (head & 1)
            shift = (zigzag + 1) // 2
            numbers.append(Fraction(size, 1 << shift) if zigzag & 1 else size << shift)
        return numbers


def _totals(reader: Reader, weighted: bool, squares: bool, paired: bool) -> tuple[Span, ...]:
    totals = [reader.total()]
    head = totals[0][0]
    if weighted:
        totals += [reader.total() for _ in range(0 if head == _NAN else 1 + squares)]
    elif head == _NEGATIVE_ZEROS:
        totals.append(totals[0])  # Their squares are zero too, and are not written.
    elif _NAN <= head < _FIRST_NUMBER:
        return tuple(totals)
    elif squares:
        totals.append(reader.total())
    if paired:
        totals.append(reader.total())
        if not 0 < totals[-1][0] < _FIRST_NUMBER:
            totals += [reader.total(), reader.total()]
    return tuple(totals)


def sealed(header: Header, records: list[bytes], shape: list[int] | None = None) -> bytes:
    shape = shape or [len(records)]
    fields = [_varint(tag) + _varint(len(data)) + data for tag, data in header.fields]
    numbers = map(_varint, (header.dtype, header.statistics, len(shape), *shape))
    body = b"".join([*numbers, *fields, b"\0", *records])
    state = _START + _varint(len(body) + 4) + body
    return state + checksum(state)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def checksum(data: bytes) -> bytes:
    """The CRC-32C of at least four bytes, which Python's library lacks.

    It is linear, so NumPy runs many lanes of the bytes at once, and their remainders are then
    joined. Another 32 lanes of zeros show what a lane's length does to each bit before it.
    """
    table: _wire.Array = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = (table >> 1) ^ ((table & 1) * np.uint32(0x82F63B78))
    width = math.isqrt(len(data)) + 1
    lanes = np.zeros((32 + width, width), np.uint8)
    tail = lanes.reshape(-1)[-len(data) :]
    tail[:] = np.frombuffer(data, np.uint8)
    tail[:4] ^= 255  # The same as starting from all ones
    remainders = np.array([1 << bit for bit in range(32)] + [0] * width, np.uint32)
    for step in lanes.T:
        remainders = table[(remainders ^ step) & 255] ^ (remainders >> 8)
    crc, shifted = 0, remainders[:32].tolist()
    for lane in remainders[32:].tolist():
        crc = functools.reduce(operator.xor, (shifted[b] for b in range(32) if crc >> b & 1), lane)
    return (crc ^ 0xFFFFFFFF).to_bytes(4, "little")
