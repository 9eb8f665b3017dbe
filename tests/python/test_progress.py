import io
import re
import sys

import numpy as np
import pytest

import gpureduce
from gpureduce import _progress

VALUES = np.ones(3 << 20)


@pytest.fixture
def watched(server, monkeypatch):
    """A client whose bar is drawn at every message."""
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(_progress, "_REDRAW_SECONDS", 0)
    with gpureduce.connect(server.address, timeout=120, progress=True) as client:
        yield client


def drawn(capsys):
    """Each line that was shown. The last must have been erased."""
    out, err = capsys.readouterr()
    *lines, blank, rest = err.split("\r")[1:]
    assert (out, rest) == ("", "") and blank.isspace() and len(blank) >= len(lines[-1].rstrip())
    return lines


@pytest.mark.parametrize("method", ["sum", "partial", "put"])
def test_one_bar_covers_all_the_parts_of_an_array(watched, capsys, method):
    result = getattr(watched, method)(VALUES, *[["sum"]] * (method == "partial"))
    shares = [int(re.match(r"\[[# ]{30}\] +(\d+)%", line)[1]) for line in drawn(capsys)]
    assert shares == sorted(shares) and shares[-1] == 100 and len(set(shares)) > 20
    if method == "put":
        watched.drop(result)


def test_a_second_array_counts_toward_the_bar(watched, capsys):
    assert watched.sum(VALUES, minus=VALUES) == 0
    assert " 50 MB sent" in next(line for line in drawn(capsys) if "100%" in line)


def test_an_iterator_and_a_large_answer_show_their_bytes(watched, capsys):
    assert watched.sum(iter([VALUES])) == VALUES.size
    assert re.fullmatch(r"25 MB sent  \d+ MB/s *", drawn(capsys)[-1])
    dataset = watched.put(VALUES)
    capsys.readouterr()
    assert watched.sum(dataset, segment_size=4).size == VALUES.size // 4
    assert drawn(capsys)[-1].startswith("6 MB received")
    watched.drop(dataset)


def test_the_bar_is_erased_when_the_call_fails(watched, capsys):
    with pytest.raises(gpureduce.Error, match="OUT_OF_RANGE"):
        watched.sum(np.full(1 << 20, 2**62))
    assert drawn(capsys)


def test_nothing_is_shown_unasked_or_for_a_short_transfer(gpu, watched, capsys, monkeypatch):
    gpu.sum(VALUES)
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 3600)
    watched.sum(VALUES)
    assert capsys.readouterr() == ("", "")


def test_a_closed_stderr_does_not_fail_the_transfer(watched, monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    sys.stderr.close()
    assert watched.sum(VALUES) == VALUES.size
