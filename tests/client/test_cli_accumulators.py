import numpy as np
import pytest
from wire import scattered

import gpureduce


def test_files_add_up_to_what_reduce_gives_for_them_all(cli):
    for number in range(3):
        np.save(f"{number}.npy", scattered(number, (5, 2)))
    question = ["--stats", "std,mean", "--axis", 0, "--missing", 0.1]
    assert cli.output("accumulate", "cli/all", "0.npy", "--id", "a", *question) == "added\n"
    assert cli.output("accumulate", "cli/all", "0.npy", "--id", "a", *question) == "already in\n"
    assert "ALREADY_EXISTS" in cli.error("accumulate", "cli/all", "1.npy", "--id", "a")
    assert "another question" in cli.error("accumulate", "cli/all", "1.npy", "--axis", 1)
    assert cli.json("accumulate", "cli/all", "1.npy", "--id", 'b"é') == {"added": True}
    cli.output("reduce", "2.npy", *question, "--save-state", "2.state")
    cli.output("accumulate", "cli/all", "--state", "2.state", "--id", "c")

    files = ["0.npy", "1.npy", "2.npy"]
    whole = cli.json("reduce", *files, *question, "--ddof", 1, "--save-state", "whole.state")
    assert cli.json("total", "cli/all", "--ddof", 1, "--save-state", "total.state") == whole
    assert (cli.folder / "total.state").read_bytes() == (cli.folder / "whole.state").read_bytes()
    assert cli.json("total", "cli/all", "--ids") == ["a", 'b"é', "c"]
    assert {each["name"]: each["parts"] for each in cli.json("total")}["cli/all"] == 3
    cli.output("total", "cli/all", "--drop")
    assert "NOT_FOUND" in cli.error("total", "cli/all")


@pytest.mark.parametrize(
    ("flags", "statistics", "options"),
    [
        ("--stats=max,sum --missing=3 --missing=1", ["sum", "max"], {"missing": [1, 3]}),
        ("--stats=min --valid-range=1.5,9 --skipna", "min", {"valid_range": (1.5, 9), "skipna": 1}),
        ("--stats=sum --segment-size=2", "sum", {"segment_size": 2}),
        ("--bins=3 --range=0,6", "count", {"bins": 3, "range": (0, 6)}),
    ],
)
def test_the_command_line_and_python_ask_the_same_questions(
    cli, server, flags, statistics, options
):
    np.save("x.npy", x := np.arange(6.0))
    with gpureduce.connect(server.address, timeout=120) as gpu:
        total = gpu.accumulator(f"cli/{flags}", statistics, **options)
        total.add(x, id="x")
    for question in ([], flags.split()):
        assert cli.json("accumulate", total.name, "x.npy", "--id=x", *question) == {"added": False}
    assert cli.json("total", total.name) == cli.json("reduce", "x.npy", *flags.split())


def test_weights_are_a_parts_own(cli):
    np.save("x.npy", [1.0, 3.0])
    cli.output("accumulate", "cli/weighted", "x.npy", "--weights", "x.npy", "--stats", "mean")
    cli.output("accumulate", "cli/weighted", "x.npy", "--weights", "x.npy")
    assert cli.json("total", "cli/weighted", "--stats", "count,mean") == {"count": 4, "mean": 2.5}


def test_a_mistake_leaves_no_accumulator_behind(cli):
    (cli.folder / "t.csv").write_text("shop,price\na,1\n")
    np.save("x.npy", [1.0])
    cli.output("reduce", "t.csv", "--by", "shop", "--column", "price", "--save-state", "by.state")
    for words, code, cause in [
        (["absent.npy"], 1, "absent.npy"),
        (["x.npy", "--axis", 3], 1, "out of range"),
        (["x.npy", "--id", ""], 1, "--id is empty"),
        (["--state", "by.state"], 1, "NOT_FOUND"),
        (["--state", "by.state", "--stats", "sum"], 1, "keeps no labels"),
        (["x.npy", "--state", "by.state"], 2, "excludes"),
        (["t.csv", "--by", "shop"], 2, "--by"),
        (["x.npy", "--ddof", 1], 2, "--ddof"),
        ([], 2, "FILE, --dataset or --state"),
    ]:
        assert cause in cli.error("accumulate", "cli/none", *words, code=code)
    assert "NOT_FOUND" in cli.error("total", "cli/none")
    assert "requires NAME" in cli.error("total", "--drop", code=2)


def test_each_part_brings_its_own_mask_and_second_array(cli):
    def add(x, y, mask, *question):
        for name, values in [("x", x), ("y", y), ("mask", mask)]:
            np.save(name, values)
        operands = ["--other", "y.npy", "--where", "mask.npy"]
        cli.output("accumulate", "trend", "x.npy", *operands, *question)

    add([1, 99], [0, 1], [True, False], "--stats", "slope")
    add([5, 7], [2, 3], [True, True])
    assert cli.json("total", "trend") == {"slope": 2}
    assert "needs --range" in cli.error("accumulate", "binned", "x.npy", "--bins", 2)
    assert "no state" in cli.error("accumulate", "middle", "x.npy", "--stats", "median")
    cli.output("total", "trend", "--drop")


def test_indices_need_the_place_of_each_part(cli):
    np.save("x.npy", [1.0, 3.0])
    np.save("y.npy", [7.0, 2.0])
    cli.output("accumulate", "cli/peak", "x.npy", "--stats", "argmax", "--offset", 0)
    assert "give --offset" in cli.error("accumulate", "cli/peak", "y.npy")
    cli.output("accumulate", "cli/peak", "y.npy", "--offset", 2)
    assert cli.json("total", "cli/peak")["argmax"] == 2
