"""Labelled partial results: their stored format, and those of the command line."""

import math
import pickle
import subprocess
import zlib
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from table_cases import SIZES, assert_same_table, bits, expected

import gpureduce
from gpureduce import InvalidArgumentError, State
from gpureduce._tables import records

TESTS = Path(__file__).parents[1]
# The first release with tables saved this file from SALES, BY and STATS. Never write it again.
VERSION_1 = TESTS / "python/states/labelled_version1.state"
SALES = pa.table(
    {
        "shop": ["north", "south", None, "north", "north"],
        "size": pa.DictionaryArray.from_arrays([2, 0, None, 2, 1], SIZES, ordered=True),
        "price": pa.array(
            [Decimal("0.10"), None, Decimal("-7.25"), Decimal("0.20"), Decimal("3.00")],
            pa.decimal128(9, 2),
        ),
        "kg": [1e100, 0.5, math.nan, 1.0, None],
        "qty": [2**63 - 1, 2, 3, 2**63 - 2, 5],
        "nothing": [None] * 5,
    }
)
BY = ["shop", "size"]
STATS = {
    "price": ["sum", "std", "max", "count_nonzero", ("cov", "kg")],
    "kg": ["mean", "min", "count_nan", ("slope", "qty")],
    "qty": ["sum"],
    "shop": ["count"],
    "nothing": ["mean"],
    "*": ["count"],
}


def test_version_1_opens_and_merges_with_a_new_state(gpu):
    old = State(VERSION_1.read_bytes())
    new = pickle.loads(pickle.dumps(gpu.group_by(SALES[:2], BY, STATS, partial=True)))
    for state, table in [(old, SALES), (gpu.merge([new, old]), [SALES, SALES[:2]])]:
        assert_same_table(gpu.finish(state, ddof=0), gpu.group_by(table, BY, STATS, ddof=0))
    rows = gpu.finish(old).to_pylist()
    assert [row["size"] for row in rows] == ["medium", "large", "small", None]
    assert bits([rows[1]]) == bits(expected(SALES.take([0, 3]), BY, STATS))


def test_damage_is_noticed_anywhere(gpu):
    data = VERSION_1.read_bytes()
    for at in range(5, len(data), 37):
        flipped = data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]
        for damaged in (flipped, data[:at], data + data[:at]):
            with pytest.raises(InvalidArgumentError, match="damaged or truncated"):
                gpu.finish(State(damaged))
    with pytest.raises(InvalidArgumentError, match="needs a newer release"):
        gpu.finish(State(data[:4] + b"\x02" + data[5:]))
    for wrong in (data[:200], data[:-4].replace(b'"outputs"', b'"outlets"')):
        with pytest.raises(InvalidArgumentError, match="invalid table"):
            gpu.finish(State(wrong + zlib.crc32(wrong).to_bytes(4, "little")))


def test_the_checksum_is_crc32c():
    assert records.checksum(b"123456789") == (0xE3069283).to_bytes(4, "little")


def test_other_questions_do_not_merge(gpu):
    def state(table=SALES, by="shop", stats=None, **options):
        return gpu.group_by(table, by, stats or {"qty": "sum"}, partial=True, **options)

    for other, message in [
        (state(by="size"), "the key 'shop'"),
        (state(stats={"kg": "sum"}), "column 'kg'"),
        (state(stats={"qty": ["sum", "max"]}), "'qty_max'"),
        (state(skipna=True), "skipna"),
        (state(pa.table({"shop": ["a"], "qty": [0.5]})), "'qty' is int64 in some rows"),
        (state(pa.table({"shop": [1], "qty": [1]})), "'shop' is .* int64 in others"),
        (gpu.partial([1], "sum"), "one that has none"),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            gpu.merge([state(), other])
    with pytest.raises(InvalidArgumentError, match="'qty': medians and quantiles"):
        state(stats={"qty": "median"})
    with pytest.raises(InvalidArgumentError, match="pass ddof to finish"):
        state(ddof=0)
    with pytest.raises(InvalidArgumentError, match="neither statistics"):
        gpu.finish(state(), "mean")
    total = gpu.accumulator("tables", ["sum"])
    with pytest.raises(InvalidArgumentError, match="an accumulator keeps none"):
        total.add(state())
    total.drop()


@pytest.fixture
def saved(server, tmp_path):
    def saved(text, *flags):
        (tmp_path / "in.csv").write_text(text)
        command = ["gpureduce", "reduce", "in.csv", "--server", server.address, "--by", "shop"]
        subprocess.run([*command, *flags, "--save-state", "out"], cwd=tmp_path, check=True)
        return State((tmp_path / "out").read_bytes())

    return saved


def test_states_of_the_command_line_merge_by_label_and_name(gpu, saved):
    flags = ["--stats", "sum,var,max"]
    states = [
        saved("shop,kg,cost\nn,1,100\ns,2,200\n", *flags),
        saved("cost,shop,kg\n400,n,4\n800,e,8\n", *flags),
    ]
    table = pa.table({"shop": list("nsnes"), "kg": [1.0, 2, 4, 8, 16]})
    table = table.append_column("cost", pa.array([100.0, 200, 400, 800, 1600]))
    stats = dict.fromkeys(["kg", "cost"], ("sum", "var", "max"))
    states.append(gpu.group_by(table[4:], "shop", stats, partial=True))
    assert_same_table(gpu.finish(gpu.merge(states)), gpu.group_by(table, "shop", stats))


def test_states_of_several_by_merge_with_those_of_python(gpu, saved):
    stats = dict.fromkeys(["kg", "cost"], ("count", "sum", "max"))
    stored = State((TESTS / "client/states/labels_version2.state").read_bytes())
    fresh = saved("till,cost,kg,shop\n9,6400,64,s\n", "--by", "till", "--stats", "count,sum,max")
    table = pa.table({"till": ["10"], "shop": ["n"], "kg": [128.0], "cost": [0.0]})
    ours = gpu.group_by(table, ["till", "shop"], stats, partial=True)
    result = gpu.finish(gpu.merge([stored, fresh, ours]))
    assert result.select(["shop", "till", "kg_sum", "cost_max"]).to_pydict() == {
        "shop": ["", "n", "n", "n", "s"],
        "till": ["10", "", "10", "9", "9"],
        "kg_sum": [4, 2, 145, 32, 72],
        "cost_max": [400, 200, 1600, 3200, 6400],
    }
    data = bytes(stored)
    for at in range(5, data.index(b"\x89GRS")):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :]):
            with pytest.raises(InvalidArgumentError, match="damaged or truncated"):
                gpu.finish(State(damaged))
    with pytest.raises(InvalidArgumentError, match="needs a newer release"):
        gpu.finish(State(data[:4] + b"\x03" + data[5:]))


def test_a_weighted_state_of_the_command_line_opens(gpu, saved):
    flags = ["--column", "x", "--weights", "in.csv", "--weights-column", "w", "--stats", "mean"]
    state = saved("shop,x,w\nn,2,1\ns,5,2\nn,6,3\n", *flags)
    assert gpu.finish(state).to_pydict() == {"shop": ["n", "s"], "x_mean": [5, 5]}
    plain = saved("shop,x\nn,1\n", "--column", "x", "--stats", "mean")
    with pytest.raises(InvalidArgumentError, match=r"column 'x'.*weights"):
        gpu.merge([state, plain])


def test_labels_of_the_released_command_line_are_composed(gpu):
    data = (TESTS / "client/states/uncomposed.state").read_bytes()
    result = gpu.finish(State(data)).to_pydict()
    assert result["caf\u00e9"] == ["f", "\u00c5", "\u00e9"]
    assert (result["kg_sum"], result["co\u00fbt_argmax"]) == ([4, 56, 3], [2, 5, 1])
    for at in range(5, len(data), 7):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(gpureduce.InvalidArgumentError, match="damaged or truncated"):
                gpu.finish(State(damaged))
