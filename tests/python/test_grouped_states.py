"""States that differ in num_groups, along any axis of their outputs."""

import pickle

import numpy as np
import pytest
from faults import fails_with
from wire import scattered

from gpureduce import State

NAMES = ["std", "argmax", "count_nan"]


@pytest.mark.parametrize(
    ("axis", "cut", "keepdims"),
    [(0, 0, False), (1, 1, False), (-1, 2, False), ((0, 2), 2, False), ((0, 2), 2, True)],
)
def test_states_merge_to_the_greater_number_of_groups(gpu, axis, cut, keepdims):
    x, keys = scattered(3, (4, 4, 4)), np.array([1, 0, 3, 0])
    x[0, 0, 0] = np.nan

    def state(start, stop):
        offset = [start if each == cut else 0 for each in range(3)]
        options = {"by_axis": cut, "keepdims": keepdims, "skipna": True, "shape": x.shape}
        own = {"groups": keys[start:stop], "num_groups": keys[start:stop].max() + 1}
        return gpu.partial(
            x.take(range(start, stop), cut), NAMES, axis, offset=offset, **own, **options
        )

    fewer = pickle.loads(pickle.dumps(gpu.merge([state(0, 1), state(1, 2)])))
    assert gpu.merge([fewer, State(bytes(state(2, 4)))]) == state(0, 4)


def test_rows_are_not_taken_for_groups(gpu):
    def state(rows, axis=1, num_groups=2):
        return gpu.partial(np.ones((rows, 2)), "sum", axis, groups=[0, 1], num_groups=num_groups)

    with fails_with("INVALID_ARGUMENT", r"output shape: \[3, 2\] and \[5, 2\]"):
        gpu.merge([state(3), state(5)])
    with fails_with("INVALID_ARGUMENT", "groups lie along different axes: 0 and 1"):
        gpu.merge([state(2), state(2, axis=0)])
    damaged = State(bytes(state(3)).replace(b"\1\6\0\1", b"\1\6\0\3"))
    with fails_with("INVALID_ARGUMENT", "checksum does not match"):
        gpu.merge([damaged, state(3, num_groups=3)])
