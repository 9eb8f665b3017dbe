"""The installed CMake package, used by examples/cpp from outside the checkout."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(shutil.which("gpureduce") or "/").parent.parent
# It asks for the first release, as a program that was written against that one does.
ONE_COMPONENT = """cmake_minimum_required(VERSION 3.28)
project(one LANGUAGES CXX)
find_package(gpureduce 0.1 REQUIRED COMPONENTS {0})
add_executable(one {1}.cc)
target_link_libraries(one PRIVATE gpureduce::{0})
"""


@pytest.mark.skipif(BUILD != ROOT / "build", reason="needs the checkout's ordinary build")
def test_the_examples_build_against_a_moved_installation(cli):
    def run(*command):
        done = subprocess.run(command, env=cli.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("cmake", "--install", BUILD, "--prefix", "first")
    prefix = Path("first").rename("moved").resolve()
    for script in prefix.rglob("*.cmake"):
        assert str(ROOT) not in script.read_text()
    shutil.copytree(ROOT / "examples/cpp", "project")
    run("cmake", "-S", "project", "-B", "built", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "built")

    assert run("built/producer") == "mean 499.5\nargmax 9990000\n"
    assert run("built/queries") == "mean 5\nslope 1.5\nsum 10\n"
    assert run("built/in_process") == "sum 1\n"
    assert run(prefix / "bin/gpureduce", "health") == "SERVING\n"

    for component, program, spared in [
        ("client", "producer", "CUDAToolkit"),
        ("kernels", "in_process", "gRPC"),
    ]:
        Path("project/CMakeLists.txt").write_text(ONE_COMPONENT.format(component, program))
        flags = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_DISABLE_FIND_PACKAGE_{spared}=ON"]
        run("cmake", "-S", "project", "-B", component, "-G", "Ninja", *flags)
