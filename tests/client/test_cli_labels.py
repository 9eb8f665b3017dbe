"""`--by` with several columns, and with more rows and labels than one block holds."""

import csv
import os
import re
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

places = pytest.mark.parametrize("place", [[], ["--local"]], ids=["server", "local"])
SUM = ["--stats", "sum"]
BY = ["--by", "shop", "--by", "till"]
TILLS = "shop,till,kg,cost\nn,10,1,100\nn,,2,200\n,10,4,400\ns,9,8,800\nn,10,16,1600\nn,9,32,3200\n"
LABELS = [["", "10"], ["n", "9"], ["n", "10"], ["n", ""], ["s", "9"]]
SUMS = [[4, 400], [32, 3200], [17, 1700], [2, 200], [8, 800]]
# Saved from TILLS with BY and `--stats count,sum,max`. Never write it again.
VERSION_2 = Path(__file__).parent / "states/labels_version2.state"
# A block has about 2**21 values, so these make three.
ROWS, COLUMNS = 70_000, 64


@pytest.fixture(autouse=True)
def tills(cli):
    Path("tills.csv").write_text(TILLS)


@places
def test_several_columns_make_a_group_of_each_combination(cli, place):
    by = ["reduce", "tills.csv", *BY, *place]
    assert cli.json(*by, *SUM) == {"labels": LABELS, "sum": SUMS}
    assert cli.json(*by, "--column", "kg", "--stats", "median")["median"] == [4, 32, 8.5, 2, 8]
    rows = [line.split() for line in cli.output(*by, "--quantiles", 1).splitlines()]
    assert rows[0] == ["q", "shop", "till", "column", "quantile"]
    assert rows[6] == ["1.0", "n", "10", "cost", "1600.0"]
    cli.output(*by, *SUM, "--column", "kg", "-o", "out.csv")
    with open("out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert (header, [row[:2] for row in rows]) == (["shop", "till", "sum"], LABELS)


def test_each_cell_of_a_label_is_its_own_text(cli):
    text = 'ab,c,1\na,bc,2\n"a,b",c,4\nx,\u00e9,8\nx,e\u0301,16\n=1,@2,32\n'.encode()
    by = ["reduce", "-", "--by", 1, "--by", 2, *SUM]
    labels = [["=1", "@2"], ["a", "bc"], ["a,b", "c"], ["ab", "c"], ["x", "\u00e9"]]
    assert cli.json(*by, stdin=text) == {"labels": labels, "sum": [32, 2, 4, 1, 24]}
    cli.output(*by, "-o", "out.csv", stdin=text)
    assert Path("out.csv").read_text().startswith("label1,label2,sum\n'=1,'@2,32.0\n")


def test_a_name_in_brackets_is_no_list(cli):
    Path("units.csv").write_text('[k],"[a,b]",[kg],[w]\nx,y,2,3\n')
    flags = ["--by", "[k]", "--by", "[a,b]", "--column", "[kg]", "--weights-column", "[w]"]
    got = cli.json("reduce", *flags, "units.csv", "--weights", "units.csv", *SUM)
    assert got == {"labels": [["x", "y"]], "sum": [6]}


@pytest.mark.parametrize(
    ("by", "text"),
    [
        (["shop", "1"], 'the column "1" twice'),
        (["shop", "day"], 'no column "day"'),
        (["shop", "till", "kg", "cost"], "no column but those of --by"),
    ],
)
def test_a_mistaken_column_is_named(cli, by, text):
    assert text in cli.error("reduce", "tills.csv", *(f"--by={name}" for name in by))


def test_states_merge_by_the_names_of_their_labels(cli):
    Path("b.csv").write_text("cost,Till,kg,shop\n6400,9,64,s\n12800,1,128,e\n")
    turned = ["--by", "till", "--by", "shop"]
    cli.output("reduce", "tills.csv", *BY, *SUM, "--save-state", "a")
    cli.output("reduce", "b.csv", *turned, *SUM, "--save-state", "b")
    whole = cli.json("reduce", "tills.csv", "b.csv", *BY, *SUM, "--save-state", "whole")
    assert (whole["labels"][1], whole["sum"][-1]) == (["e", "1"], [72, 7200])
    assert cli.json("merge", "a", "b", "--save-state", "merged") == whole
    assert Path("merged").read_bytes() == Path("whole").read_bytes()
    assert cli.json("merge", "b", "a")["labels"][0] == ["1", "e"]

    cli.output("reduce", "b.csv", "--by", "shop", "--column", "kg", *SUM, "--save-state", "one")
    assert 'into one made with --by "shop" --by "till" of' in cli.error("merge", "a", "one")
    # The released command line reads only this version.
    assert Path("one").read_bytes().startswith(b"\x89GRL\x01\x04shop\x02\x01e\x01s\x01\x02kg")


def test_version_2_opens_and_is_what_is_saved(cli):
    assert cli.json("merge", VERSION_2, *SUM) == {"labels": LABELS, "sum": SUMS}
    held = cli.json("inspect", VERSION_2)
    assert (held["by"], held["labels"], held["count"]) == (["shop", "till"], LABELS, 12)
    assert '("", "10"), ("n", "9")' in cli.output("inspect", VERSION_2)
    cli.output("reduce", "tills.csv", *BY, "--stats", "count,sum,max", "--save-state", "new")
    data = VERSION_2.read_bytes()
    assert Path("new").read_bytes() == data
    for at in range(5, data.index(b"\x89GRS"), 5):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :]):
            assert "damaged or truncated" in cli.error("merge", "-", stdin=damaged)
    assert "newer release" in cli.error("merge", "-", stdin=data[:4] + b"\x03" + data[5:])


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """A table, with its rows' groups and its digits. Some labels first come in a later block."""
    random = np.random.default_rng(0)
    keys, x = (
        random.integers(0, 2 + np.arange(ROWS) // 20_000),
        random.integers(0, 10, (ROWS, COLUMNS)),
    )
    text = np.full((ROWS, 2 * (COLUMNS + 2)), ord(","), np.uint8)
    text[:, ::2] = np.column_stack([keys // 2, keys % 2, x]) + ord("0")
    text[:, -1] = ord("\n")
    path = tmp_path_factory.mktemp("long") / "long.csv"
    path.write_bytes(text.tobytes())
    return ["reduce", path, "--no-header", "--by", 1, "--by", 2], keys, x


@places
def test_blocks_give_the_results_of_one_pass(cli, long, place):
    words, keys, x = long
    got = cli.json(*words, "--stats", "sum,var,argmax", "--ddof", 1, "--offset", 7, *place)
    assert got["labels"] == [["0", "0"], ["0", "1"], ["1", "0"], ["1", "1"], ["2", "0"]]
    for group in range(5):
        (rows,) = np.nonzero(keys == group)
        n, sums, squares = len(rows), x[rows].sum(0).tolist(), (x[rows] ** 2).sum(0).tolist()
        spreads = [Fraction(n * b - a * a, n * (n - 1)) for a, b in zip(sums, squares, strict=True)]
        assert (got["sum"][group], got["var"][group]) == (sums, list(map(float, spreads)))
        assert got["argmax"][group] == (rows[x[rows].argmax(0)] + 7).tolist()


def test_blocks_save_a_state_and_count_places_over_all_axes(cli, long):
    words, keys, x = long
    flat = [np.where((keys == group)[:, None], x, -1).argmax() for group in range(5)]
    got = cli.json(*words, "--axis", "0,1", "--stats", "argmax", "--save-state", "s")
    assert got["argmax"] == flat
    assert cli.json("merge", "s") == got


def test_quantiles_take_all_the_blocks(cli, long):
    words, keys, x = long
    got = cli.json(*words, "--dtype", "int8", "--stats", "count,median")
    assert [counts[0] for counts in got["count"]] == np.bincount(keys).tolist()
    assert got["median"] == [np.median(x[keys == group], 0).tolist() for group in range(5)]


def test_operands_are_read_beside_the_blocks(cli, long):
    words, keys, x = long
    weights, used = np.arange(ROWS) % 11, np.arange(COLUMNS)[None] % 2
    np.savetxt("w.txt", weights, "%d")
    np.save("used.npy", used)
    np.save("y.npy", x[::-1].astype(np.int8))
    got = cli.json(*words, *SUM, "--weights", "w.txt", "--where", "used.npy", "--minus", "y.npy")
    terms = (x - x[::-1]) * weights[:, None] * used
    assert got["sum"] == [terms[keys == group].sum(0).tolist() for group in range(5)]


@pytest.mark.parametrize(
    ("flag", "operand", "text"),
    [
        ("--weights", np.ones(ROWS - 1), f"--weights has {ROWS - 1} rows, but the input has more"),
        ("--weights", np.ones(ROWS + 1), f"--weights has more rows than the input's {ROWS}"),
        ("--weights", np.r_[np.ones(ROWS - 1), np.inf], f"in the block of rows 65537 to {ROWS}"),
        ("--where", np.r_[np.ones(ROWS - 1), 2], f"value {ROWS} is 2"),
    ],
)
def test_a_bad_operand_is_refused_in_any_block(cli, long, flag, operand, text):
    np.save("operand.npy", operand)
    assert text in cli.error(*long[0], *SUM, flag, "operand.npy")


def test_memory_does_not_grow_with_the_rows(cli):
    block = (b"a" + b",1" * 64 + b"\nb" + b",2" * 64 + b"\n") * 2**14  # 16 MiB as float64
    command = ["gpureduce", "reduce", "-", "--by=1", "--axis=0,1", *SUM, "--local"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        peaks = []
        for _ in range(12):
            process.stdin.write(block)
            status = Path(f"/proc/{process.pid}/status").read_text()
            peaks.append(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10)
        output = process.communicate()[0].split()
    assert list(map(float, output[3::2])) == [12 * 2**20, 24 * 2**20]
    sanitized = "san.so" in subprocess.getoutput("ldd $(command -v gpureduce)")
    assert sanitized or peaks[-1] - peaks[3] < 48 << 20


def test_more_labels_than_a_block_holds(cli):
    count = 10**7 if os.environ.get("GPUREDUCE_TEST_FULL_SIZE") else 300_000
    numbers = np.random.default_rng(0).permutation(count + 1000) % count
    text = "id,x\n" + "".join(f"{n},{n % 7}\n" for n in numbers.tolist())
    got = cli.json("reduce", "-", "--by", "id", *SUM, "--dtype", "int64", stdin=text.encode())
    assert got["labels"] == list(map(str, range(count)))
    assert got["sum"] == [n % 7 * (1 + (n < 1000)) for n in range(count)]
