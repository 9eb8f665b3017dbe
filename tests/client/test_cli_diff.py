"""`describe`, `diff` and `inspect`, and sharded checkpoints."""

import decimal
import json
import os
import subprocess
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from checkpoints import safetensors, write_index, write_shards

NAN, INF = np.nan, np.inf
E4M3 = ("F8_E4M3", np.array([0.5, -3, 448], ml_dtypes.float8_e4m3fn))
BF16 = ("BF16", np.array([256, 1, 1], ml_dtypes.bfloat16))
EQUAL = {"max": 0, "rms": 0, "argmax": 0, "count_nonzero": 0, "nan_mismatches": 0}


@pytest.fixture(autouse=True)
def no_default_server(cli):
    """A command that called it would fail."""
    cli.env["GPUREDUCE_SERVER"] = f"unix:{cli.folder}/nobody"


@pytest.fixture(params=["here", "server"])
def place(request, server):
    return ["--server", server.address] if request.param == "server" else []


def root(square):
    with decimal.localcontext(prec=100):
        return float((decimal.Decimal(square.numerator) / square.denominator).sqrt())


def diff(cli, *words):
    done = cli.run("diff", *words, "--json")
    assert done.returncode in (0, 3), done.stderr
    return done.returncode, json.loads(done.stdout)


def f32(*values):
    return "F32", np.array(values, "f4")


def test_two_shards_of_narrow_floats_are_one_checkpoint(cli, place):
    index = write_shards("model", **{"h.10": E4M3, "h.2": BF16})
    for path in ("model", index):
        total = ["reduce", path, "--stats", "sum", *(place or ["--local"])]
        assert cli.json(*total, "--tensor", "h.10") == {"sum": 445.5}
        assert cli.json(*total, "--tensor", "h.2") == {"sum": 258}
    rows = cli.json("describe", "model", *place)
    assert list(rows) == ["h.2", "h.10"]
    assert rows["h.10"] == {
        "dtype": "float8_e4m3fn",
        "shape": [3],
        "count_nan": 0,
        "count_inf": 0,
        "count_nonzero": 3,
        "mean": 148.5,
        "std": root(Fraction(148**2 + 151.5**2 + 299.5**2) / 3),
        "min": -3,
        "max": 448,
    }
    Path("one.safetensors").write_bytes(safetensors(**{"h.2": f32(256, 1, 1), "h.10": E4M3}))
    assert diff(cli, "one.safetensors", index, *place) == (0, {"h.2": EQUAL, "h.10": EQUAL})
    index.unlink()
    assert cli.json("describe", "model") == rows


def test_describe_counts_special_values_and_keeps_integers(cli):
    Path("m.safetensors").write_bytes(
        safetensors(w=f32(NAN, 0, -0.0, 2, INF), step=("U64", np.array(2**64 - 1, "u8")), no=f32())
    )
    np.save("x.npy", [[NAN, 1], [3, NAN]])
    rows = cli.json("describe", "m.safetensors", "x.npy")
    assert {name: list(row.values()) for name, row in rows.items()} == {
        "m.safetensors:no": ["float32", [0], 0, 0, 0, "NaN", "NaN", "NaN", "NaN"],
        "m.safetensors:step": ["uint64", [], 0, 0, 1, 2.0**64, 0, 2**64 - 1, 2**64 - 1],
        "m.safetensors:w": ["float32", [5], 1, 1, 3, "Infinity", "NaN", 0, "Infinity"],
        "x.npy": ["float64", [2, 2], 2, 0, 4, 2, 1, 1, 3],
    }
    assert cli.output("describe", "x.npy").splitlines() == [
        "name   dtype    shape  count_nan  count_inf  count_nonzero  mean  std  min  max",
        "x.npy  float64  2,2    2          0          4              2.0   1.0  1.0  3.0",
    ]


def test_describe_has_a_row_for_each_column_of_numbers(cli):
    Path("t.csv").write_text(",shop,kg,kg,\x1b[2J\n0,north,1,,7\n1,south,2,5,7\n")
    rows, said = cli.noted("describe", "t.csv")
    means = {"(column 1)": 0.5, "kg (column 3)": 1.5, "kg (column 4)": 5, "\x1b[2J": 7}
    assert {name: row["mean"] for name, row in rows.items()} == means
    assert all(row["shape"] == [2] for row in rows.values())
    assert said.count('hold text are left out: "shop"') == 1
    assert "\x1b" not in cli.output("describe", "t.csv")
    assert "not a pipe" in cli.error("describe", "-", stdin=b"1\n")


def test_differences_are_exact_across_blocks(cli, place):
    a = np.zeros((3, 1 << 19), np.int64)
    b = a.astype(np.float32)
    # As doubles, the first two differences would be 0 and the last two equal.
    at = [5, 1 << 20, (1 << 20) + 7, -1]
    a.flat[at] = [2**53 + 1, -(2**60) - 1, 2**62, 2**62 + 1]
    b.flat[at] = [2**53, -(2**60), -0.5, 0]
    np.save("a.npy", a)
    np.save("b.npy", np.asfortranarray(b))
    squares = 2 + (2**62 + Fraction(1, 2)) ** 2 + (2**62 + 1) ** 2
    row = {"max": 2.0**62, "rms": root(squares / a.size), "argmax": a.size - 1, "count_nonzero": 4}
    assert diff(cli, "a.npy", "b.npy", *place) == (3, {"a.npy": EQUAL | row})


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e5m2, ml_dtypes.bfloat16, "f4", "f8"])
def test_equal_special_values_differ_by_zero(cli, dtype):
    kind = {1: "F8_E5M2", 2: "BF16", 4: "F32", 8: "F64"}[np.dtype(dtype).itemsize]
    pairs = {
        "same": ([NAN, INF, -INF, -0.0], [-NAN, INF, -INF, 0]),
        "near": ([NAN, INF, -INF, 3], [NAN, INF, -INF, 1]),
        "nan": ([NAN, 1, NAN, 2], [1, NAN, INF, 2]),
        "inf": ([1, INF, INF], [1, -INF, 7]),
    }
    Path("a").write_bytes(
        safetensors(**{k: (kind, np.array(a, dtype)) for k, (a, _) in pairs.items()})
    )
    Path("b").write_bytes(
        safetensors(**{k: ("F16", np.array(b, "f2")) for k, (_, b) in pairs.items()})
    )
    assert diff(cli, "a", "b")[1] == {
        "same": EQUAL,
        "near": EQUAL | {"max": 2, "rms": 1, "argmax": 3, "count_nonzero": 1},
        "nan": EQUAL | {"argmax": 3, "nan_mismatches": 3},
        "inf": EQUAL | {"max": "Infinity", "rms": "Infinity", "argmax": 1, "count_nonzero": 2},
    }


@pytest.mark.parametrize(
    ("a", "b", "tolerance", "code"),
    [
        ([5e-324], [0.0], 0, 3),
        ([1, 2.5], [1, 2], 0.5, 0),
        ([1, 2.5], [1, 2], 0.4999, 3),
        ([NAN], [1], 1e308, 3),
        ([NAN], [NAN], 0, 0),
        ([], [], 0, 0),
        (1, [1], 0, 3),
    ],
)
def test_the_exit_status_says_whether_they_differ(cli, a, b, tolerance, code):
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert diff(cli, "a.npy", "b.npy", "--tolerance", tolerance)[0] == code


def test_names_and_shapes_that_do_not_match_get_a_note(cli):
    Path("a").write_bytes(safetensors(**{"model.head": f32(1), "w": f32(1, 2), "bias": f32(1)}))
    Path("b").write_bytes(safetensors(head=f32(1), w=f32([1, 2]), biases=f32(1)))
    assert diff(cli, "a", "b") == (
        3,
        {
            "bias": {"note": 'only in a; the nearest name is "biases"'},
            "model.head": {"note": 'only in a; the nearest name is "head"'},
            "w": {"note": "the shapes differ: [2] and [1, 2]"},
            "biases": {"note": 'only in b; the nearest name is "bias"'},
            "head": {"note": 'only in b; the nearest name is "model.head"'},
        },
    )
    missing = cli.error("diff", "a", "b", "--tensor", "bias")
    assert 'b: it has no tensor "bias"; the nearest names are "biases", ' in missing
    assert "PATH" in cli.error("diff", "a", code=2)


def test_tables_are_compared_by_column_name(cli):
    Path("a.csv").write_text("shop,kg,cost\nn,1,100\ns,2,\n")
    Path("b.csv").write_text("cost;kg\n100;1\n;2,5\n")
    kg = {"max": 0.5, "rms": root(Fraction(1, 8)), "argmax": 1, "count_nonzero": 1}
    assert diff(cli, "a.csv", "b.csv") == (3, {"kg": EQUAL | kg, "cost": EQUAL})
    assert diff(cli, "a.csv", "b.csv", "--column", "cost") == (0, {"cost": EQUAL})
    Path("c").write_bytes(safetensors(cost=f32(100, NAN, 0), kg=f32(1, 2)))
    longer = {"note": "the shapes differ: [2] and [3]"}
    assert diff(cli, "a.csv", "c") == (3, {"kg": EQUAL, "cost": longer})


def test_what_cannot_be_read_is_never_called_equal(cli):
    Path("a").write_bytes(safetensors(w=f32(1), z=("C64", np.ones(1, "c8"))))
    for words in (["diff", "a", "a"], ["describe", "a"]):
        done = cli.run(*words, "--json")
        assert done.returncode == 1 and b'"z" was not read' in done.stderr
        assert "C64" in json.loads(done.stdout)["z"]["note"]
    Path("cut").write_bytes(safetensors(w=f32(1, 2))[:-1])
    assert "cut: it is cut short" in cli.error("diff", "cut", "cut")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("../outside.safetensors", "leads outside its folder"),
        ("{folder}/outside.safetensors", "leads outside its folder"),
        ("link.safetensors", "is a link that leads outside"),
        ("absent.safetensors", "names no file"),
        ("model-00001-of-00002.safetensors", 'no tensor "b", though the index says so'),
        (7, "names no file"),
    ],
)
def test_an_index_must_lead_to_its_own_shards(cli, entry, cause):
    write_shards("model", a=E4M3, b=BF16)
    Path("outside.safetensors").write_bytes(safetensors(b=BF16))
    Path("model/link.safetensors").symlink_to("../outside.safetensors")
    write_index("model", {"b": entry.format(folder=cli.folder) if type(entry) is str else entry})
    assert cause in cli.error("describe", "model")


def test_a_folder_is_read_as_downloads_leave_it(cli):
    index = write_shards("blobs", a=E4M3, b=BF16)
    Path("snapshot").mkdir()
    for blob in Path("blobs").iterdir():
        Path("snapshot", blob.name).symlink_to(".." / blob)
    Path("snapshot/pytorch_model.bin.index.json").write_text("{}")
    assert list(cli.json("describe", "snapshot")) == ["a", "b"]
    first, second = sorted(Path("blobs").glob("*.safetensors"))
    assert "replace" in cli.error("reduce", "blobs", "--tensor", "a", "--save-state", first)

    index.unlink()
    Path("blobs/._model.safetensors").write_bytes(b"\0\5\x16\7")
    Path("blobs/copy.safetensors").write_bytes(first.read_bytes())
    assert 'its tensor "a" is also in' in cli.error("describe", "blobs")
    second.unlink()
    assert "only 1 of 2 shards" in cli.error("describe", "blobs")


def peak_bytes(cli, *arguments):
    # AddressSanitizer would hold on to what is freed.
    options = cli.env.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
    env = cli.env | {"ASAN_OPTIONS": options}
    with subprocess.Popen(["gpureduce", *arguments], env=env, stdout=subprocess.PIPE) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss << 10


def test_memory_does_not_grow_with_the_input(cli):
    def peak_of_diff(length):
        np.lib.format.open_memmap("x.npy", "w+", np.float64, (length,))
        return peak_bytes(cli, "diff", "x.npy", "x.npy")

    assert peak_of_diff(12 << 20) - peak_of_diff(3 << 20) < 48 << 20


def test_inspect_shows_what_a_state_holds(cli):
    Path("t.csv").write_text("shop,kg\nn,1\ns,\nn,4\n")
    flags = ["--by", "shop", "--stats", "mean", "--skipna", "--absolute", "--local"]
    cli.output("reduce", "t.csv", *flags, "--save-state", "s")
    assert cli.json("inspect", "s") == {
        "dtype": "float64",
        "shape": [2],
        "count": 2,
        "statistics": ["mean"],
        "available": ["count", "sum", "mean"],
        "options": ["skipna", "groups", "absolute"],
        "by": "shop",
        "labels": ["n", "s"],
        "columns": ["kg"],
    }
    assert "available   count, sum, mean\n" in cli.output("inspect", "s")
    assert "standard input: " in cli.error("inspect", "-", stdin=Path("s").read_bytes()[:-1])


def test_inspect_does_not_hold_the_state(cli):
    def peak_of_inspect(outputs):
        np.save("x.npy", np.tile([[1e-300], [1e300]], outputs))
        flags = ["--axis", 0, "--stats", "var", "--local", "-o", "var.npy"]
        cli.output("reduce", "x.npy", *flags, "--save-state", "s")
        return peak_bytes(cli, "inspect", "s")

    small, large = peak_of_inspect(10), peak_of_inspect(60_000)
    assert large - small < Path("s").stat().st_size / 2
