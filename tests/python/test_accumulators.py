"""What accumulators do, on each of the two databases."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from faults import Proxy, fails_with, lose_the_answer
from servers import Server
from wire import eventually, scattered

import gpureduce
from gpureduce import _shared_question
from gpureduce._proto import reduce_pb2 as pb

CALLERS = "ada ada-1\nbob bob-1\nroot root-1 operator\n"


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def replicas(request, tmp_path_factory):
    """Two servers with one database."""
    folder = tmp_path_factory.mktemp("accumulators")
    database = folder / "totals.db"
    if request.param == "postgresql":
        database = request.getfixturevalue("postgres").new_database()
    (folder / "callers").write_text(CALLERS)
    flags = ["--accumulator-db", database, "--callers-file", folder / "callers"]
    with Server(*flags) as first, Server(*flags) as second:
        first.callers_file = folder / "callers"
        yield first, second


def connect(replicas, token="ada-1"):
    return gpureduce.connect([server.address for server in replicas], token, timeout=120)


@pytest.fixture
def gpu(replicas):
    with connect(replicas) as client:
        yield client
        for total in client.accumulators():
            total.drop()


def assert_same(got, expected):
    assert got.keys() == expected.keys()
    for name, value in expected.items():
        assert (got[name].dtype, got[name].tobytes()) == (value.dtype, value.tobytes()), name


def test_parts_give_the_bits_of_the_whole_and_each_counts_once(gpu):
    x, names = scattered(1, (40, 3)), ["mean", "std", "argmax"]
    total = gpu.accumulator("loss/2026-12", names, axis=0)
    with fails_with("FAILED_PRECONDITION", "has no parts yet"):
        total.result()
    with fails_with("INVALID_ARGUMENT", "has argmin or argmax.*pass offset"):
        total.add(x[:10], id="array")
    assert total.add(x[:10], id="array", offset=0) is True
    assert total.add(iter([x[10:15], x[15:20]]), id="iterator", offset=10)
    assert total.add(gpu.put(x)[20:30], id="dataset", offset=20)
    assert total.add(gpu.partial(x[30:], names, axis=0, offset=30), id="state")

    assert total.add(x[:10], id="array", offset=0) is False
    with fails_with("ALREADY_EXISTS", 'already has the id "array", with another state'):
        total.add(x[:9], id="array", offset=0)
    assert total.ids() == ["array", "dataset", "iterator", "state"]
    assert total.state() == gpu.partial(x, names, axis=0)
    assert_same(total.result(), gpu.stats(x, names, axis=0))
    options = {"ddof": 1, "result_dtype": "float32"}
    assert_same(total.result("var", **options), gpu.stats(x, "var", axis=0, **options))


@pytest.mark.parametrize(
    ("statistics", "options"),
    [
        ("sum", {"axis": (2, 0), "keepdims": True}),
        ("sum", {"axis": 1, "segment_size": 2, "skipna": True}),
        ("max", {"axis": (0, 1), "by_axis": 1, "offsets": [0, 1, 3]}),
        ("min", {"absolute": True}),
        ("max", {"missing": [2**63 - 1, 7]}),
        ("min", {"valid_range": (2.5, np.inf), "missing": [np.nan, 3]}),
        ("count", {"bins": 4, "range": (0, 10)}),
        ("count", {"bins": [0, 1, 5, 20]}),
    ],
)
def test_a_handle_by_name_asks_the_stored_question(gpu, statistics, options):
    x = np.arange(24).reshape(2, 3, 4)
    x[0, 0, :2] = 2**63 - 1, 2**63 - 2
    gpu.accumulator("stored", statistics, **options)
    for total in (gpu.accumulator("stored"), *gpu.accumulators()):
        total.add(x, id="x")
        assert total.state() == gpu.partial(x, statistics, **options)


def test_parts_may_differ_in_their_number_of_groups_but_not_of_rows(gpu):
    by_row = gpu.accumulator("groups of rows", "sum", axis=0)
    by_row.add(np.ones((2, 2)), groups=[0, 0], num_groups=1)
    by_row.add(np.ones((2, 2)), groups=[0, 1], num_groups=2)
    assert by_row.result()["sum"].tolist() == [[3, 3], [1, 1]]
    by_column = gpu.accumulator("groups of columns", "sum", axis=1)
    by_column.add(np.ones((2, 3)), groups=[0, 1, 0], num_groups=2)
    with fails_with("INVALID_ARGUMENT", "shape .3, 2., and the total.s .2, 2."):
        by_column.add(np.ones((3, 3)), groups=[0, 1, 0], num_groups=2)


def test_each_part_brings_its_own_groups_and_weights(gpu):
    x, keys, weights = scattered(2, 20), np.arange(20) % 3, scattered(3, 20)
    total = gpu.accumulator("grouped", "mean")
    for rows in (slice(0, 7), slice(7, 20)):
        total.add(x[rows], groups=keys[rows], num_groups=3, weights=weights[rows])
    with fails_with("INVALID_ARGUMENT", "differ in weights"):
        total.add(x, groups=keys, num_groups=3)
    assert_same(total.result(), gpu.stats(x, "mean", groups=keys, num_groups=3, weights=weights))


def test_so_it_does_its_mask_and_its_second_array(gpu):
    x, y = scattered(5, (2, 20))
    total = gpu.accumulator("errors", ["max", "rms"], absolute=True)
    for rows in (slice(0, 7), slice(7, 20)):
        total.add(x[rows], minus=y[rows], where=y[rows] > 0)
    assert_same(total.result(), gpu.stats(x, ["max", "rms"], absolute=True, minus=y, where=y > 0))


@pytest.mark.filterwarnings("error::UserWarning")
def test_labels_that_the_total_cannot_keep_get_a_warning(gpu):
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [100.0, 200.0]})
    columns = gpu.accumulator("columns", "sum", axis=-2)
    for part in (frame, xr.DataArray(frame.to_numpy(), dims=("time", "place"))):
        with pytest.warns(UserWarning, match="the part has labels, but an accumulator has none"):
            assert columns.add(part)
    assert columns.add(pd.DataFrame(frame.to_numpy(), index=["x", "y"]))
    assert gpu.accumulator("rows", "sum", axis=1).add(frame)
    assert gpu.accumulator("all", "sum").add(frame)


def test_a_name_has_one_question_however_it_is_written(gpu):
    gpu.accumulator("q", ["std", "mean"], axis=(0, 2), missing=[1, 2.0]).add(np.ones((1, 1, 1)))
    assert gpu.accumulator("q", ["mean", "std", "mean"], axis=[2, 0], missing=[2, 1, 1]).ids()
    with fails_with("ALREADY_EXISTS", r"another question: .*axis: \[0, 2\].*not .*axis: \[0, 1\]"):
        gpu.accumulator("q", ["mean", "std"], axis=(0, 1), missing=[1, 2])
    gpu.accumulator("bins", "count", bins=2, range=(0, 1))
    gpu.accumulator("bins", "count", bins=[0, 0.5, 1])
    with fails_with("NOT_FOUND", 'no accumulator "absent"'):
        gpu.accumulator("absent")
    assert [total.name for total in gpu.accumulators()] == ["bins", "q"]


def test_a_part_that_does_not_fit_changes_nothing_and_leaves_its_id_free(gpu):
    total = gpu.accumulator("fit", "sum", axis=0)
    with fails_with("INVALID_ARGUMENT", "made for max, but the accumulator is for sum"):
        total.add(gpu.partial(np.ones((2, 3)), "max", axis=0), id="b")
    total.add(np.ones((2, 3)), id="a")
    damaged = bytes(total.state())[:-1] + b"?"
    for part, cause in [
        (np.ones((2, 4)), "output shape"),
        (np.ones((2, 3), np.float32), "dtype"),
        (gpureduce.State(damaged), "checksum"),
    ]:
        with fails_with("INVALID_ARGUMENT", cause):
            total.add(part, id="b")
    assert total.add(np.ones((1, 3)), id="b")
    assert total.result()["sum"].tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    ("options", "others"),
    [
        ({"skipna": True}, {}),
        ({"missing": -999}, {}),
        ({"valid_range": (0, 1)}, {}),
        ({"segment_size": 1}, {}),
        ({"segment_size": 1}, {"segment_size": 10}),
        ({"absolute": True}, {}),
        ({"offsets": [0, 1]}, {}),
        ({"bins": [0, 1]}, {}),
    ],
)
def test_even_a_first_state_must_have_the_questions_options(server, options, others):
    with gpureduce.connect(server.address, timeout=120) as gpu:
        for asked, made in [(options, others), (others, options)]:
            total = gpu.accumulator("first", "count", **asked)
            with fails_with("INVALID_ARGUMENT", "made with the options"):
                total.add(gpu.partial([1.0], "count", **made))
            assert total.add([1.0])
            total.drop()


def test_an_option_that_a_type_has_no_use_for_refuses_no_part(server):
    with gpureduce.connect(server.address, timeout=120) as gpu:
        total = gpu.accumulator("bytes", "sum", skipna=True, missing=[-1, 0.5, 256, np.nan])
        assert total.add(np.ones(2, np.uint8))


def test_a_state_of_several_messages_goes_both_ways(gpu):
    x = scattered(4, (2, 200_000), "float64")
    total = gpu.accumulator("wide", ["sum", "max"], axis=0)
    total.add(x[:1])
    total.add(x[1:])
    assert len(bytes(total.state())) > 4 << 20
    assert_same(total.result(), gpu.stats(x, ["sum", "max"], axis=0))


def test_names_and_ids_are_only_text(gpu):
    texts = ["'); DROP TABLE gpureduce_parts; --", "$1 ? %s \\x00", "é", "e\u0301", "x" * 255]
    for text in texts:
        gpu.accumulator(text, "sum").add([1], id=text)
    assert [(total.name, total.ids()) for total in gpu.accumulators()] == [
        (text, [text]) for text in sorted(texts)
    ]
    with fails_with("INVALID_ARGUMENT", "name has 256 bytes"):
        gpu.accumulator("é" * 128, "sum")
    for wrong in ["", "a\nb", 17, "x" * 256]:
        with fails_with("INVALID_ARGUMENT", " id "):
            gpu.accumulator("é").add([1], id=wrong)


def test_a_handle_does_not_follow_its_name_past_a_drop(gpu):
    old = gpu.accumulator("again", "sum")
    old.add([1], id="a")
    old.drop()
    new = gpu.accumulator("again", "sum")
    for call in (lambda: old.add([2]), old.result, old.state, old.ids, old.drop):
        with fails_with("NOT_FOUND", "has been dropped"):
            call()
    assert new.add([3], id="a") and new.result()["sum"] == 3


def test_producers_that_race_add_each_id_exactly_once(gpu):
    def produce(_):
        total = gpu.accumulator("race", "sum")
        return [total.add([3**number], id=str(number)) for number in range(20)]

    with ThreadPoolExecutor(8) as threads:
        added = np.array(list(threads.map(produce, range(8))))
    assert added.sum(axis=0).tolist() == [1] * 20
    assert gpu.accumulator("race").result()["sum"] == (3**20 - 1) // 2


@pytest.mark.parametrize("token", ["bob-1", "root-1"])
def test_no_other_caller_reaches_an_accumulator_even_with_its_signature(replicas, gpu, token):
    hers = gpu.accumulator("mine", "sum")
    hers.add([1], id="a")
    with connect(replicas, token) as other:
        assert other.accumulators() == []
        with fails_with("NOT_FOUND"):
            other.accumulator("mine")
        his = other.accumulator("mine", "max")
        assert his.add([5], id="a")
        stolen = gpureduce.Accumulator(other, hers._described)
        for call in (lambda: stolen.add([2]), stolen.result, stolen.state, stolen.ids, stolen.drop):
            with fails_with("NOT_FOUND"):
                call()
        his.drop()
    assert (hers.result()["sum"], hers.ids()) == (1, ["a"])


def test_an_accumulator_outlives_the_rotation_of_its_callers_token(replicas, gpu):
    def admitted(token):
        with connect(replicas[:1], token) as client:
            try:
                return bool(client.info())
            except gpureduce.Error:
                return False

    with connect(replicas[:1], "bob-1") as before:
        before.accumulator("kept", "sum").add([1], id="a")
    replicas[0].callers_file.write_text(CALLERS.replace("bob-1", "bob-2"))
    eventually(lambda: admitted("bob-2") and not admitted("bob-1"))
    with connect(replicas[:1], "bob-2") as after:
        total = after.accumulator("kept")
        assert (total.add([1], id="a"), total.result()["sum"]) == (False, 1)


@pytest.mark.parametrize("part_id", [None, "given"])
def test_a_retry_after_a_lost_answer_counts_once_and_says_that_it_added(server, part_id):
    def forward(replies, _):
        return replies

    with (
        Proxy(server, forward, forward, lose_the_answer) as proxy,
        gpureduce.connect(proxy.address, timeout=120) as gpu,
    ):
        total = gpu.accumulator(f"retried/{part_id}", "sum")
        assert total.add([7], id=part_id) is True
        assert len(proxy.request_ids) == 4
        assert total.result() == {"count": 1, "sum": 7}


def test_an_option_in_the_wrong_place_is_refused(server):
    with gpureduce.connect(server.address, timeout=120) as gpu:
        total = gpu.accumulator("options", "sum")
        for call, advice in [
            (lambda: gpu.accumulator("a", "var", ddof=1), "pass ddof to result"),
            (lambda: gpu.accumulator("a", "sum", weights=[1]), "pass it to add"),
            (lambda: gpu.accumulator("a", "sum", missing=Fraction(1, 3)), "all float64s or"),
            (lambda: gpu.accumulator("a", "sum", skipnan=True), "did you mean 'skipna'"),
            (lambda: gpu.accumulator("options", axis=0), "the whole question"),
            (lambda: total.add([1], axis=0), "one question for all"),
            (lambda: total.add([1], weight=[1]), "did you mean 'weights'"),
            (lambda: total.add(gpu.partial([1], "sum"), offset=1), "pass offset to partial"),
        ]:
            with fails_with("INVALID_ARGUMENT", advice):
                call()
        assert total.ids() == []


@pytest.mark.parametrize("newer", [b"\xf8\x07\x01", pb.ReduceRequest(statistics=[99])])
def test_a_question_from_a_newer_client_is_not_asked_in_part(newer):
    question = pb.ReduceRequest(statistics=[pb.STATISTIC_SUM])
    question.MergeFromString(newer if isinstance(newer, bytes) else newer.SerializeToString())
    with fails_with("FAILED_PRECONDITION", "newer release"):
        _shared_question.decode(question)


def test_the_ledgers_own_tests_pass_on_postgresql(postgres):
    env = {**os.environ, "GPUREDUCE_TEST_DATABASE": postgres.new_database()}
    subprocess.run(["server_accumulators_test"], env=env, cwd=Path(__file__).parents[2], check=True)
