"""The documented example, from clean installations, and the programs in examples/."""

import math
import os
import shutil
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import manual
import numpy as np
import pytest
import tomllib
from exact import weighted
from google.protobuf import json_format

from gpureduce._proto import reduce_pb2 as pb

ROOT = Path(__file__).parents[2]

EVERY_KIND_OF_CALL = """
import numpy as np, gpureduce
with gpureduce.connect() as gpu:
    handle = gpu.put([2**63 + 1, 1], ttl=60)
    assert gpu.sum(handle[:2]) == gpu.sum([2**63 + 1, 1]) == 2**63 + 2
    assert gpu.dataset(handle.name) == handle
    assert gpu.mean(np.ma.masked_less([-1.0, 2, 4], 0), weights=[9, 1, 3], skipna=True) == 3.5
    assert [r["sum"] for r in gpu.map(range(99), "sum")] == list(range(99))
    assert gpu.finish(gpu.partial(iter([[1], [2]]), "sum"))["sum"] == 3
    assert gpu.histogram(np.float16([1, 2]), 2, (0, 4), missing=9)[0].tolist() == [1, 1]
    print("ok" if gpu.info()["limits"]["max_outputs"] else "no limits")
"""


@pytest.fixture
def run(server, tmp_path):
    """Runs a command outside the checkout, with the test's server as the default one."""

    def run(*command, **variables):
        env = os.environ | {"GPUREDUCE_SERVER": server.address} | variables
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def first_example():
    return next(block.text for block in manual.blocks("README.md") if block.language == "python")


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_first_example_runs_in_a_clean_environment(server, run, tmp_path, origin):
    # A copy, so that uncommitted work is tested and the build leaves nothing in the checkout.
    repository = tmp_path / "repository"
    shutil.copytree(ROOT / "client/python", repository / "client/python")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    # One installation has the oldest versions that the package allows, and the other the newest.
    project = tomllib.loads((ROOT / "client/python/pyproject.toml").read_text())["project"]
    oldest = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
    pins = oldest if origin == "wheel" else []
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", "wheels", repository / "client/python")
        (package,) = (tmp_path / "wheels").glob("gpureduce-*-py3-none-any.whl")
    else:
        git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@localhost"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
            run(*git, *step)
        package = f"git+{repository.as_uri()}#subdirectory=client/python"
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = tmp_path / "venv/bin/python"
    run(*pip, "--python", python, "install", "--no-compile", package, *pins, PYTHONPATH="")

    before = server.metric("input_bytes_total")
    assert run(python, "-I", "-c", first_example())
    assert server.metric("input_bytes_total") > before
    assert run(python, "-I", "-c", EVERY_KIND_OF_CALL) == "ok\n"
    assert list((tmp_path / "venv").glob("lib/*/site-packages/gpureduce/py.typed"))


def test_the_channel_statistics_example(run, gpu, tmp_path):
    example = ROOT / "examples/channel_statistics.py"
    assert "count [826368, 826368, 826368]" in run(sys.executable, example)
    images = np.random.default_rng(0).random((9, 3, 4, 4), np.float32)
    np.save(tmp_path / "a.npy", images[:2])
    np.save(tmp_path / "b.npy", images[2:])
    output = run(sys.executable, example, "a.npy", "b.npy")
    assert f"std {gpu.std(images, axis=(0, 2, 3)).tolist()}" in output


def test_the_monthly_means_example(run, gpu, tmp_path):
    example = ROOT / "examples/monthly_means.py"
    months = [line.split() for line in run(sys.executable, example).splitlines()[1:]]
    assert float(months[6][2]) > float(months[0][2]) + 4  # The north is warmer in July.

    cube = np.random.default_rng(0).normal(15, 9, (400, 4, 3)).astype(np.float32)
    cube[cube > 22] = 1e20
    np.save(tmp_path / "cube.npy", cube)
    month = np.array([(date(2023, 1, 1) + timedelta(day)).month for day in range(len(cube))])
    area = np.cos(np.array([-3, -1, 1, 3]) / 8 * np.pi)[:, None] + np.zeros(cube.shape)
    lines = run(sys.executable, example, "cube.npy").splitlines()[1:]
    assert len(lines) == 12
    for number, line in enumerate(lines, 1):
        used = (month == number)[:, None, None] & (cube < 1e19)
        north = np.arange(4)[:, None] >= 2
        regions = [used, used & north, used & ~north]
        expected = [weighted(cube[region], area[region])["mean"] for region in regions]
        assert list(map(float, line.split()[1:])) == expected
    assert not [dataset for dataset in gpu.datasets() if dataset.shape == cube.shape]


def test_the_dask_example(run):
    x = np.random.default_rng(0).standard_normal((100_000, 3), np.float32)
    expected = f"sum {[math.fsum(column) for column in x.T]} argmax {x.argmax(0).tolist()}"
    assert run(sys.executable, ROOT / "examples/dask_array.py").count(expected) == 2


def test_the_grpcurl_example(run):
    (result,) = json_format.Parse(run(ROOT / "examples/grpcurl.sh"), pb.ReduceResponse()).results
    assert result.array.float64_values == [1, 6.5]
