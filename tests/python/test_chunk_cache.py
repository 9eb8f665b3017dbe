"""What is decoded, what is kept, and what makes room."""

import shutil

import numpy as np
import zarr
from holds import holding
from served import Served, same_bits, serving
from servers import MEMORY_IS_MEASURABLE, Server
from wire import MIB, Code, array, dataset, eventually, request


def cube(path, shape=(8, 512, 256), chunks=(1, 256, 256)):
    """By default 4 MiB, in 16 chunks."""
    values = np.random.default_rng(0).integers(0, 100, shape).astype("f4")
    zarr.create_array(path, data=values, chunks=chunks, compressors=None)
    return values


def reads_of(client, name, values, index=()):
    """The hits and the misses of one query, whose answer is checked."""
    before = client.reads()
    assert client.stats(dataset(name, index))["sum"] == values[index].sum(dtype="f8")
    return (client.reads() - before).tolist()


def test_only_the_chunks_that_are_new_to_the_cache_are_decoded(served):
    values = cube(served.folder / "counted")
    held = served.server.metric("chunk_cache_bytes")
    assert reads_of(served, "counted", values, np.s_[2:4, 5]) == [0, 2]
    assert reads_of(served, "counted", values, np.s_[3, 9:200:7]) == [1, 0]
    assert reads_of(served, "counted", values, np.s_[::7, -1]) == [0, 2]
    assert reads_of(served, "counted", values) == [4, 12]
    assert reads_of(served, "counted", values, np.s_[::-1]) == [16, 0]
    # The block of the whole has taken the place of those within it.
    eventually(lambda: served.server.metric("chunk_cache_bytes") == held + values.nbytes)
    assert reads_of(served, "counted", values, np.s_[[0, 1, 5]]) == [6, 0]
    assert "counted" in served.names()

    values[1, 0, 0] = zarr.open_array(served.folder / "counted")[1, 0, 0] = 1000
    assert reads_of(served, "counted", values) == [15, 1]


def test_chunks_of_whole_time_series_are_put_together(served):
    values = cube(served.folder / "a", (300, 120, 250), (300, 30, 25))
    same_bits(served.stats("a", ["max"], axis=[0])["max"], values.max(0))
    same_bits(served.fetch("a", np.s_[7:20, ::-3]), values[7:20, ::-3])
    same_bits(served.fetch("a", 5, reshape=[300, -1]), values[5].ravel())


def test_the_least_recently_used_makes_room(tmp_path):
    values = cube(tmp_path / "a")
    for name in "bc":
        shutil.copytree(tmp_path / "a", tmp_path / name)
    np.save(tmp_path / "d.npy", values)
    with serving(tmp_path, "--max-dataset-bytes", "9MiB") as client:

        def held_after(name):
            reads_of(client, name, values)
            return client.names()

        assert [held_after(name) for name in "abac"] == [["a"], ["a", "b"], ["a", "b"], ["a", "c"]]
        assert held_after("d.npy") == ["c", "d.npy"]
        assert held_after("b") == ["b", "d.npy"]
        client.put("upload", np.zeros(8 * MIB, "u1"))
        assert client.names() == ["upload"] and client.server.metric("chunk_cache_bytes") == 0
        # There is no room for whole chunks, but there is for the slice.
        assert reads_of(client, "a", values, np.s_[:, :, 0]) == [0, 16]
        assert reads_of(client, "a", values, np.s_[:, :, 0]) == [16, 0]


def test_a_variable_without_room_streams_and_leaves_the_cache_alone(tmp_path):
    values = cube(tmp_path / "a", (24, 256, 512), (24, 64, 64))
    small = cube(tmp_path / "small", (4, 4), (2, 2))
    keys = np.arange(24, dtype="i1") % 3
    with serving(tmp_path, "--max-dataset-bytes", "1MiB") as client:
        reads_of(client, "small", small)
        assert reads_of(client, "a", values) == [0, 32]
        grouped = client.stats("a", ["max"], axis=[0], groups={"array": array(keys)}, num_groups=3)
        same_bits(grouped["max"], values.reshape(8, 3, 256, 512).max(0))
        assert client.stats("a", [], quantiles=[0.5])["quantile"] == np.median(values)
        assert reads_of(client, "small", small) == [4, 0]
        weights = {"dataset": dataset("a")}
        assert "cannot be streamed" in client.refusal("a", Code.RESOURCE_EXHAUSTED, weights=weights)


def test_queries_share_a_load_and_others_go_on(tmp_path, monkeypatch):
    values = cube(tmp_path / "a")
    monkeypatch.setenv("ENGINE_CONTROL", str(tmp_path))
    with (
        Server("--data-dir", tmp_path, program="gpureduce-faulty-server") as server,
        Served(server, tmp_path) as client,
    ):
        with holding(tmp_path, "writes") as hold:
            calls = [client.reduce.future(request("a"), timeout=120)]
            hold.await_count(1)
            calls += [
                client.reduce.future(request(dataset("a", i % 8)), timeout=120) for i in range(12)
            ]
            assert client.get("a").shape == list(values.shape)
            client.check()
        assert all(call.code() == Code.OK for call in calls)
        assert client.reads().tolist() == [24, 16]


def test_peak_memory_does_not_grow_with_the_store(tmp_path):
    cache_mib, peaks = 16, []
    for times in (2, 20):
        path = tmp_path / str(times)
        chunks = times * cache_mib
        zarr.create_array(path, shape=[chunks, MIB // 4], chunks=[1, MIB // 4], dtype="f4")[0] = 1
        for chunk in range(1, chunks):
            shutil.copytree(path / "c/0", path / f"c/{chunk}")
        flags = ["--max-dataset-bytes", f"{cache_mib}MiB", "--max-state-bytes", "64MiB"]
        with serving(tmp_path, *flags) as client:
            assert client.stats(path.name)["sum"] == chunks * MIB // 4
            # Each of these fits, and pushes out an earlier one.
            for first in range(0, chunks, 8):
                assert client.stats(dataset(path.name, np.s_[first : first + 8]))["sum"] == 2 * MIB
                assert client.server.metric("chunk_cache_bytes") <= cache_mib * MIB
            peaks.append(client.server.peak_memory())
    print("peaks in MiB:", [peak // MIB for peak in peaks])
    assert not MEMORY_IS_MEASURABLE or peaks[1] - peaks[0] < 2 * cache_mib * MIB
