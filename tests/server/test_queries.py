"""Slices of datasets, wherever those are, against the same slices sent inline."""

import random

import numpy as np
import pytest
from servers import Server
from wire import (
    END,
    TIMEOUT,
    Client,
    Code,
    chunk,
    dataset,
    fails,
    header,
    message,
    outcomes,
    pb,
    scattered,
)

ALL = ["count", "sum", "mean", "var", "norm", "min", "max", "argmin", "argmax"]
DTYPES = ["float16", "float32", "float64", "int8", "int32", "uint16", "int64"]


def random_index(rng, shape):
    def along(length):
        if length and rng.random() < 0.2:
            return rng.randrange(-length, length)
        if rng.random() < 0.3:
            return slice(None, None, rng.choice([1, -1]))
        bounds = [
            None,
            None,
            None,
            -(2**63),
            2**63 - 1,
            *rng.choices(range(-length - 2, length + 3), k=5),
        ]
        steps = [None, 1, -1, 2, -2, 3, -7, 2**63 - 1, -(2**63) + 1]
        return slice(rng.choice(bounds), rng.choice(bounds), rng.choice(steps))

    index = [along(length) for length in shape]
    start = rng.randint(0, len(shape))
    if rng.random() < 0.3:
        index[start : rng.randint(start, len(shape))] = [...]
    elif rng.random() < 0.3:
        del index[start:]
    return tuple(index)


def random_options(rng, rank):
    axis = rng.sample(range(rank), rng.randint(0, rank))
    cut = rng.choice([{}, {}, {"segment_size": rng.randint(1, 9)}])
    return {"axis": axis, "keepdims": rng.random() < 0.3, **cut}


@pytest.fixture(scope="module", params=["upload", "cached file", "streamed file"])
def place(request, tmp_path_factory):
    """A client, and a function that makes an array a dataset of this kind."""
    directory = tmp_path_factory.mktemp("data")
    budget = "0" if request.param == "streamed file" else "1GiB"
    flags = ["--data-dir", directory, "--max-dataset-bytes", budget]
    with Server(*flags) as server, Client(server.address) as client:

        def store(name, values, rng):
            if request.param == "upload":
                client.put(name, values)
            else:
                dtype = values.dtype.newbyteorder(rng.choice("<>"))
                np.save(directory / name, values.astype(dtype, order=rng.choice("CF")))

        yield client, store


def assert_as_inline(client, name, values, queries):
    frames = []
    for index, options in queries:
        inline = np.atleast_1d(values[index])
        frames += [header(0, dataset(name, index), ALL, **options), END]
        frames += [header(0, inline, ALL, **options), END]
    answers = list(outcomes(client.stream(iter([message(*frames)]))))
    for query, ours, inline in zip(queries, answers[::2], answers[1::2], strict=True):
        assert (ours.status.code, ours.status.message) == (0, ""), query
        for statistic in ALL:
            assert ours[statistic].shape == inline[statistic].shape, query
            assert ours[statistic].tobytes() == inline[statistic].tobytes(), (query, statistic)


@pytest.mark.parametrize("seed", range(20))
def test_any_slice_gives_the_bits_of_that_slice_sent_inline(place, seed):
    client, store = place
    rng = random.Random(seed)
    rank = rng.randint(1, 5)
    shape = [rng.randint(1, round(20_000 ** (1 / rank))) for _ in range(rank)]
    values = np.random.default_rng(seed).uniform(0, 120, shape).astype(rng.choice(DTYPES))
    store(f"{seed}.npy", values, rng)
    indices = [random_index(rng, shape) for _ in range(25)]
    queries = [(i, random_options(rng, np.atleast_1d(values[i]).ndim)) for i in indices]
    assert_as_inline(client, f"{seed}.npy", values, queries)


@pytest.mark.parametrize(
    ("seed", "shape"), list(enumerate([(3, 1_500_001), (601, 61, 119), (4_500_007,)]))
)
def test_slices_longer_than_a_batch_or_a_read(place, seed, shape):
    client, store = place
    values = scattered(seed, shape)
    store("long.npy", values, random.Random(seed))
    for index in [..., np.s_[::-1], np.s_[..., 1::2], np.s_[..., ::5003]]:
        data = values[index].tobytes()
        chunks = [chunk(data[at : at + 4_000_000]) for at in range(0, len(data), 4_000_000)]
        first = header(0, None, ALL, dtype="float32", shape=values[index].shape, axis=[-1])
        (inline,) = client.run([first, *chunks, END])
        ours = client.stats(dataset("long.npy", index), ALL, axis=[-1])
        assert all(ours[name].tobytes() == inline[name].tobytes() for name in ALL), index


@pytest.mark.parametrize(
    ("index", "text"),
    [
        (2, "dataset.slice[0] is 2, but axis 0 has length 2"),
        (np.s_[..., -4], "dataset.slice[1] is -4, but axis 1 has length 3"),
        (np.s_[::0], "step of 0"),
        ((0, 0, 0), "3 indices, but the dataset has 2 axes"),
        ((..., 0, ...), "2 ellipses"),
    ],
)
def test_a_bad_slice_is_named(client, index, text):
    client.put("small", np.ones((2, 3)))
    with fails(Code.INVALID_ARGUMENT, text):
        client.stats(dataset("small", index))


def test_a_dataset_takes_no_other_values(client):
    client.put("small", np.ones(3))
    with fails(Code.INVALID_ARGUMENT, "both set"):
        client.reduce(pb.ReduceRequest(dataset=dataset("small"), array={"int64_values": [1]}))
    bad, good = client.run([header(1, "small"), chunk(bytes(8)), END, header(2, "small"), END])
    assert (bad.code, good["sum"]) == (Code.INVALID_ARGUMENT, 3)


def test_the_exact_pass_is_counted_and_redoes_any_range(start):
    server, client = start("--max-state-bytes", "16MiB")
    values = np.zeros((20, 400_000))
    values[:3] = 1
    # The last two break a tie. They are too small for the first pass, which cannot tell which way.
    values[1:4, ::50_000] = [[2.0**-53], [2.0**-900], [-(2.0**-901)]]
    client.put("tall", values)
    assert client.stats(dataset("tall", 0), ["sum"])["sum"] == 400_000
    assert server.metric("exact_passes_total") == 0
    query = [header(0, dataset("tall"), ["sum"], axis=[0]), END]
    for answer in client.run(query * 3):
        assert (answer["sum"] == np.where(values[1] == 1, 3, 1 + 2.0**-52)).all()
    has_first_pass = client.info(b"", timeout=TIMEOUT).backend == "cuda"
    assert server.metric("exact_passes_total") == (3 if has_first_pass else 0)


@pytest.mark.parametrize("name", ["upload", "file.npy"])
def test_pipelined_queries_share_batches(start, tmp_path, name):
    server, client = start("--data-dir", tmp_path)
    values = np.arange(3000 * 4).reshape(3000, 4)
    client.put("upload", values)
    np.save(tmp_path / "file.npy", values)
    frames = [frame for row in range(3000) for frame in (header(row, dataset(name, row)), END)]
    answers = outcomes(client.stream(iter([message(*frames)])))
    assert [answer["sum"] for answer in answers] == values.sum(axis=1).tolist()
    assert server.metric("batch_requests_count") < 1000
