"""Text, CSV and TSV, as people and spreadsheets save them."""

from pathlib import Path

import pytest

# Each holds the rows (1.5, -2000) and (30, 0.25).
SAME_TABLE = {
    "no header": "1.5,-2000\n30,0.25",
    "header": "a,b\n1.5,-2000\n30,.25\n",
    "BOM and CRLF": "\ufeff1.5,-2000\r\n30,0.25\r\n",
    "CR": "a,b\r1.5,-2000\r30,0.25\r",
    "blank lines": "\n\na,b\n\n1.5,-2000\n  \n,\n30,0.25\n,\n\n",
    "tabs": "a\tb\n1.5\t-2000\n30\t0.25\n",
    "blanks": "  a    b\n---  -----\n1.5  -2000 \n 30   0.25\n",
    "bars": "a|b\n1.5|-2000\n30|0.25\n",
    "semicolons": "a;b\n1.5;-2000\n30;0.25\n",
    "decimal commas": "1,5;-2000\n30;0,25\n",
    "quoted decimal commas": '"1,5",-2000\n30,"0,25"\n',
    "sep line": "sep=;\na;b\n1,5;-2000\n30;0,25\n",
    "quotes": '"a, ""b""","c\nd"\n"1.5", " -2000 "\n"30","0.25"\n',
    "title": "Sales, 2024, by region\nSecond line\n\na,b\n1.5,-2000\n30,0.25\n",
    "padded title": "Sales;\nin euros;\na;b\n1,5;-2000\n30;0,25\n",
    "title and no header": "Sales\n1.5,-2000\n30,0.25\n",
    "comments": '# a,"b\n#more\n1.5,-2000\n# 7,8\n#note\n30,0.25\n',
    "markdown": "```csv\na,b\n1.5,-2000\n30,0.25\n```\n",
    "delimiters at the end": "a,b\n1.5,-2000,\n30,0.25,\n",
    "spellings": "+1.50,\u22122E+3\n3.0D+01,\u00a02.5e-1\n\x1a",
    "thousands": 'a,b\n1.5,"-2,000.0"\n30,0.25\n',
    "thousands with spaces": "a;b\n1,5;-2\u00a0000\n30;0,25\n",
    "a year as a name": "a,2024\n1.5,-2000\n30,0.25\n",
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_table(cli, form):
    flags = ["--stats", "min,max", "--axis", 1]
    found = cli.json("reduce", "-", *flags, stdin=SAME_TABLE[form].encode())
    assert found == {"min": [-2000, 0.25], "max": [1.5, 30]}


@pytest.mark.parametrize(
    ("text", "flags", "values"),
    [
        ("value\n1\n\n2\n", "", [1, 2]),
        ('NA\n1\n""\n#N/A\n', "", ["NaN", 1, "NaN", "NaN"]),
        ("a,b\n,1\n2,\n", "", ["NaN", 1, 2, "NaN"]),
        ("name,x\nAnn,\n#7,2\n", "--column x", ["NaN", 2]),
        ("Ann,\nBob,2\n", "--column 2", ["NaN", 2]),
        ("day,X,y\n2024-01-02,1,2\n", "--column y --column x", [2, 1]),
        ("x,X\n1,2\n", "--column X", [2]),
        ("tags,x\na;b,1.5\nc;d,2\n", "--column x", [1.5, 2]),
        ("caf\udce9;x\n\udce9;1,5\n", "--column x", [1.5]),
        ("1,5\n2,25\n", "--decimal ,", [1.5, 2.25]),
        ("1,5\n2,25\n", "--delimiter ,", [1, 5, 2, 25]),
        ("1,5\n2,25\n", "--dtype int32", [1, 5, 2, 25]),
        ("640 480\n800 600\n", "--delimiter space", [640, 480, 800, 600]),
        ("640 480\n800 600\n", "--delimiter ;", [640480, 800600]),
        ("1 234.5\n2 45.5\n3 101.5\n", "", [1, 234.5, 2, 45.5, 3, 101.5]),
        ('"1 234"\n567\n', "", [1234, 567]),
        ("Prix\n1 234,50\n2 345,75\n", "--decimal ,", [1234.5, 2345.75]),
        ("\uff11\u6708,\uff12\u6708\n1,2\n", "", [1, 2]),
        ("shop,2024\na,1\nb,3\n", "--column 2 --header", [1, 3]),
        ("a;b\n1.234;5\n", "--decimal ,", [1234, 5]),
        ("a;b\n1.234;5\n", "--decimal .", [1.234, 5]),
        ("a;b\n1,234;0,5\n", "--column a", [1.234]),
        ("2023,2024\n1,2.5\n", "--header", [1, 2.5]),
        ("2023,2024\n1,2.5\n", "--no-header", [2023, 2024, 1, 2.5]),
        ("1st\n2\n", "--header", [2]),
        ("k,x\na,1\nTotal,1\n", "--column x --lines :2", [1]),
        ('odd "title\nx\nkg\n1\n2\nend\n', "--lines 4:5", [1, 2]),
        ("x\n", "--column x", []),
        ("", "", []),
        ("9007199254740993\n", "--dtype int64", [2**53 + 1]),
        ("0.1\n", "--dtype float16", [0.0999755859375]),
    ],
)
def test_the_values_read(cli, text, flags, values):
    assert cli.values("-", *flags.split(), stdin=text.encode(errors="surrogateescape")) == values


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("1\n2\nx\n", "", 'line 3: "x" is not a number'),
        ("12kg\n2\n", "", 'line 1: "12kg" is not a number'),
        ("#DIV/0!\n2\n", "", 'line 1: "#DIV/0!" is not a number'),
        ("x\noops\n2\n", "", 'line 2: "oops" in column "x" is not a number'),
        ("1.5,oops\n2,3\n4,5\n", "", 'line 1: "oops" in column 2 is not a number'),
        ('a,b\n"x\ny",1\nz,$2\n', "--column b", 'line 4: "$2" in column "b" is not a number'),
        ("hello\n", "", 'line 1: "hello" is not a number'),
        ("1.5,2\n3,4\n5\n", "", "line 3: the table has 2 columns, but this row has 1"),
        ("1.5\n2,3.5\n4,5.5\n", "", "line 1: the table has 2 columns, but this row has 1"),
        ("1\n2,5\n3\n", "", "for decimal commas, say --decimal ,"),
        ('a,b\n1,2\n3,"4\n5,6\n', "", "line 3: a quote is never closed"),
        ("1,5\n2,25\n", "", "line 1: the comma may be a decimal mark"),
        ("a;b\n1.234;5\n", "", 'line 2: "1.234" in column "a" may have a decimal mark or a'),
        ("1,5;2\n2.5;3\n", "", 'line 2: "2.5" in column 1 is not a number with the decimal mark'),
        ("255 128 100\n200 150 120\n", "", "line 1: the blank may lie between two columns"),
        ("step loss\n1 234.5\n2 145.25\n", "", "line 2: the blank may lie between two columns"),
        ("3\n640 480\n800 600\n", "", "line 2: the blank may lie between two columns"),
        ("x y\n1 100\n2\n3 300\n", "", "line 2: the blank may lie between two columns"),
        ("north,#DIV/0!\nsouth,2\n", "--column 2", 'line 1: "#DIV/0!" in column 2 is not'),
        ("\uff11\uff12\n2\n3\n", "", 'line 1: "\uff11\uff12" is not a number'),
        ("shop,2024\na,1\nb,3\n", "--column 2", "line 1: these numbers may be the columns' names"),
        ("2023,2024\n1,2.5\n", "", "line 1: these numbers may be the columns' names"),
        (",0,1\n0,5,6\n", "", "line 1: these numbers may be the columns' names"),
        ("year,1,2\n2019,5.5,3\n", "--column 2", '"year" is not a number, so these numbers may'),
        (",a\n0,5\n", "", "line 1: column 1 has no name"),
        ("name,x\nAnn,1\n", "", 'column 1 holds text; choose with --column from "name", "x"'),
        ("a,b\n1,2\n", "--column c", 'there is no column "c"; the columns are "a", "b"'),
        ("a,a\n1,2\n", "--column a", 'several columns are named "a"'),
        ("k,x\na,1\nTotal,1\n", "--column x", "line 3: the last row seems to hold totals"),
        ("1e999\n", "", "is outside the range of float64"),
        ("1\n256\n", "--dtype uint8", 'line 2: "256" is outside the range of uint8'),
        ("1.5\n", "--dtype int32", "is not written as an integer"),
        ("1\nNA\n", "--dtype int32", "is a missing value"),
        ("1\n\x1b[2J\n", "", r'"\x1b[2J" is not a number'),
    ],
)
def test_a_broken_or_ambiguous_file_gets_its_line_and_cause(cli, text, flags, message):
    Path("data.csv").write_text(text)
    error = cli.error("reduce", "data.csv", *flags.split())
    assert "data.csv: line " in error and message in error


@pytest.mark.parametrize(
    ("text", "doubtful"),
    [
        ("shop,100,250\na,7,5\nb,9,1\n", True),
        ("shop;0,25;0,5\na;7;8\nb;9;10\n", True),
        ("city,850,500,250\na,7,5,6\nb,9,1,2\n", True),
        (",850,500\n1,7,5\n2,9,1\n", True),
        (",0\na,7\nb,9\n", True),
        ("shop,0\na,7\nb,9\n", True),
        ("1,2,total\n3,7,10\n4,9,13\n", True),
        ("0\n7.0\n9.5\n", True),
        ("0\n7\n9.5\n", False),
        ("a,8\nb,7\nc,9\n", False),
        ("a,8,2\nb,7,5\nc,9,1\n", False),
        ("1,8,9\n2,7,5\n3,9,1\n", False),
    ],
)
def test_a_first_row_that_may_be_names_gets_a_note(cli, text, doubtful):
    def ask(*flags):
        words = ["reduce", "-", "--column", 2 if "," in text else 1, "--stats", "count", *flags]
        found, notes = cli.noted(*words, stdin=text.encode())
        return found["count"], "line 1: it is taken as a row" in notes

    assert ask() == (3, doubtful)
    assert ask("--no-header") == (3, False)
    assert ask("--header") == (2, False)


def test_utf16_is_named(cli):
    for flags in ([], ["--dtype", "float32"]):
        assert "UTF-16" in cli.error("reduce", "-", *flags, stdin="1\r\n2\r\n".encode("utf-16"))


def test_rows_far_past_the_first_are_read_alike(cli):
    text = "note;x\r\n" + "".join(f'"a;\r\n""b""";{i}\r\n' for i in range(100_000))
    flags = ["reduce", "-", "--column", "x", "--stats", "sum"]
    assert cli.json(*flags, stdin=f"{text}c;0,5".encode()) == {"sum": sum(range(100_000)) + 0.5}
    assert "line 200002: " in cli.error(*flags, stdin=f"{text}c;1,234".encode())


def test_a_row_may_be_long_but_not_endless(cli):
    row = ",".join(["1.5"] * 100_000) + "\n"
    assert cli.json("reduce", "-", "--stats", "sum", stdin=(row * 2).encode()) == {"sum": 300_000}
    Path("open.csv").write_bytes(b"1\n" * 9 + b'"' + b"2\n" * (20 << 20))
    assert "line 10: the row is over 16 MiB" in cli.error("reduce", "open.csv")
