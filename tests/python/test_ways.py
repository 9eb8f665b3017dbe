"""Large inputs and answers have the same bits by every way to the engine."""

import numpy as np
import pyarrow as pa
import pytest
from exact import assert_same

pytestmark = pytest.mark.every_way


@pytest.fixture(scope="module")
def x():
    """40 MB, which is more than a shared buffer. NumPy adds integers exactly too."""
    return np.random.default_rng(0).integers(-(2**30), 2**30, (5, 1_000_003))


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda x: iter([x[:7], x[7:]])])
def test_a_large_input_and_a_large_answer(gpu, x, form):
    rows = x.reshape(-1)[:5_000_000].reshape(-1, 40)
    expected = {"count": np.full(len(rows), 40), "sum": rows.sum(1), "argmax": rows.argmax(1)}
    assert_same(gpu.stats(form(rows), ["sum", "argmax"], axis=1), expected)


def test_an_iterator_of_large_and_small_arrays_that_reuses_its_memory(gpu, x):
    def arrays(flat, scratch):
        for piece in np.split(flat, [1, 9, 3000, 3001, 400_000, 400_100]):
            scratch[: len(piece)] = piece
            yield scratch[: len(piece)]

    row = x[0, :500_000]
    found = gpu.sum(arrays(row, np.empty_like(row)), segment_size=100)
    assert_same(found, row.reshape(-1, 100).sum(1))


def test_large_operands_and_offsets(gpu, x):
    row = x[0, :300_000]
    keys, mask = np.arange(len(row)) % 3, row > 0
    found = gpu.sum(row, groups=keys, num_groups=3, where=mask, minus=x[1, :300_000])
    assert_same(found, np.bincount(keys[mask], (row - x[1, :300_000])[mask]))
    assert_same(gpu.min(row, offsets=np.arange(len(row) + 1)), row)


# In a reply, past one, and past a shared buffer.
@pytest.mark.parametrize("outputs", [1025, 3000, 300_000, 2_100_001])
def test_a_datasets_answer_of_any_size(gpu, x, outputs):
    values = x.reshape(1, -1)[:, :outputs]
    dataset = gpu.put(values)
    results = gpu.stats(dataset, "min", axis=0)
    gpu.drop(dataset)
    assert_same(results, {"count": np.ones(outputs, np.int64), "min": values[0]})
    assert all(column.flags.writeable and column.flags.aligned for column in results.values())


def test_an_answer_stays_as_it_is_while_later_ones_come(gpu, x):
    dataset = gpu.put(x[:, :100_001].astype(np.int8))
    rows = [gpu.max(dataset[row : row + 1], axis=0) for row in range(5)]
    gpu.drop(dataset)
    assert_same(np.stack(rows), x[:, :100_001].astype(np.int8))


def test_counts_with_long_runs_among_short_ones(gpu):
    runs = [1, 5000, 3, 4095, 4096, 140_000, 1, 1, 9000]
    counts = np.repeat([2, 3, 0, 1, 2, 3, 1, 2, 0], runs)
    values = (np.arange(3)[:, None] < counts).astype(np.int8)
    assert_same(gpu.count(values, axis=0, missing=0), counts)
    state = gpu.partial(values, "count", axis=0, missing=0)
    assert_same(gpu.finish(state)["count"], counts)


def test_a_table_streamed_and_resident(gpu, x):
    keys, values = np.arange(200_000) % 20_000, x[0, :200_000]
    table, stats = pa.table({"key": keys, "value": values}), {"value": "sum"}
    expected = {"key": list(range(20_000)), "value_sum": np.bincount(keys, values).tolist()}
    assert gpu.group_by(table, by="key", stats=stats).to_pydict() == expected
    resident = gpu.put_table(table, name="every way")
    assert gpu.group_by(resident, by="key", stats=stats).to_pydict() == expected
    gpu.drop(resident)
