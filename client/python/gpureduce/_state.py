"""A reduction before rounding."""

from dataclasses import dataclass, field

from gpureduce._errors import invalid


@dataclass(frozen=True, init=False, repr=False)
class State:
    """What `Client.partial` and `Client.merge` return. Pickle it, or store `bytes(state)`.

    Without labels the bytes are canonical: states of the same values, positions and options are
    equal. The server checks them when they are merged or finished.
    """

    _data: bytes
    # The axis of its outputs that has the groups, if that is known. The bytes do not say.
    _groups_axis: int | None = field(default=None, compare=False)

    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise invalid(f"a state is made from bytes, not from {type(data).__name__}")
        if not data:
            raise invalid("a state cannot be empty")
        object.__setattr__(self, "_data", bytes(data))

    def __bytes__(self) -> bytes:
        return self._data

    def __repr__(self) -> str:
        return f"<gpureduce.State of {len(self._data)} bytes>"


def with_groups_axis(data: bytes, axis: int | None) -> State:
    state = State(data)
    object.__setattr__(state, "_groups_axis", axis)
    return state
