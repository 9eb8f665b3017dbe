"""The two wheels, installed outside the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import gpureduce

ROOT = Path(__file__).parents[2]

USE = """
import numpy as np, gpureduce, gpureduce_engine, sys
assert all(package.__file__.startswith(sys.prefix) for package in (gpureduce, gpureduce_engine))
np.save("x.npy", [1e100, 1.0, -1e100])
with gpureduce.local() as local, gpureduce.connect() as remote:
    assert local.sum(local.dataset("x.npy")) == local.sum(np.load("x.npy")) == 1
    assert remote.finish(local.partial([1, 2], "sum"))["sum"] == 3
print(gpureduce.__version__)
print(open("/proc/self/maps").read())
"""
# Whichever comes first, and even with symbols that every later library can see.
BESIDE_PYTORCH = """
import os, sys
sys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_NOW)
import {first}
{then}
import torch, gpureduce
assert gpureduce.local().sum(torch.ones(3)).item() == (torch.ones(1, 3) @ torch.ones(3)).item()
"""


def run(*command, cwd, **variables):
    env = os.environ | {"PYTHONPATH": ""} | variables
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    run(ROOT / "scripts/pack-wheels.sh", ROOT / "build", folder, cwd=folder)
    return sorted(folder.iterdir())


def test_one_engine_serves_every_python_and_has_no_server(wheels):
    version = gpureduce.__version__
    assert [wheel.name for wheel in wheels] == [
        f"gpureduce-{version}-py3-none-any.whl",
        f"gpureduce_engine-{version}-py3-none-manylinux_2_34_x86_64.whl",
    ]
    names = zipfile.ZipFile(wheels[1]).namelist()
    assert not [name for name in names if re.search(r"lib/gpr(grpc|pq|sqlite|icu)|lib/lib", name)]


def install(python, wheels, folder, *flags):
    run(python, "-m", "venv", "--without-pip", *flags, "venv", cwd=folder)
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", folder / "venv/bin/python"]
    run(*pip, "install", "--no-compile", *wheels, cwd=folder)
    return folder / "venv/bin/python"


def test_they_run_in_a_clean_environment_of_another_python(wheels, server, tmp_path):
    python = install(ROOT / ".env/bin/python", wheels, tmp_path)
    version, maps = run(python, "-c", USE, cwd=tmp_path, GPUREDUCE_SERVER=server.address).split(
        "\n", 1
    )
    assert version == gpureduce.__version__
    assert "gprprotobuf" in maps and not re.search("libprotobuf|libabsl", maps)


def test_they_run_beside_pytorch_and_grpcio(wheels, server, tmp_path):
    python = install(sys.executable, wheels, tmp_path, "--system-site-packages")
    for first, then in (("torch, grpc", ""), ("gpureduce", "gpureduce.local().info()")):
        script = BESIDE_PYTORCH.format(first=first, then=then) + USE
        run(python, "-c", script, cwd=tmp_path, GPUREDUCE_SERVER=server.address)
