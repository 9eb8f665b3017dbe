"""./run test-gpu in a bundle, with stand-ins for what needs a card."""

import re

import pytest

SERVER = """echo '{"grpc": 1, "metrics": 1}' >"$6.new"; mv "$6.new" "$6"; exec sleep 60"""

MEETS_THEN_SKIPS = """
import os, pathlib, pytest
def test():
    pathlib.Path("meeting").write_text(f"required: {os.environ['GPUREDUCE_REQUIRE_GPU']}\\n")
    pytest.skip("no tool")
"""


@pytest.fixture
def bundle(copy):
    copy.stand_in("nvidia-smi", "echo GPU 0")
    copy.stand_in("gpureduce-server", SERVER)
    return copy


def verdicts(done):
    return dict(re.findall(r"test-gpu: (\S+) (\w+) in \d+ s", done.stdout))


@pytest.mark.parametrize(
    ("program", "message"), [("nvidia-smi", "needs a GPU"), ("gpureduce-server", "cannot use")]
)
def test_it_fails_without_a_card_that_works(bundle, program, message):
    bundle.stand_in(program, "exit 1")
    done = bundle.shell("./run test-gpu")
    assert done.returncode == 1 and message in done.stderr and not verdicts(done)


def test_sections_run_side_by_side_and_go_on_after_one_fails(bundle):
    # Opening a named pipe waits for its other end.
    bundle.stand_in("conformance_test", "timeout 60 cat meeting; exit 1")
    bundle.stand_in("device_test", "true")
    bundle.write(
        "tests/server/test_a.py", "import pytest\ndef test(): pytest.skip('there is no GPU')"
    )
    bundle.write("tests/client/test_cases.py", MEETS_THEN_SKIPS)
    for name in ("chaos/test_a", "python/test_local", "python/test_local_cuda"):
        bundle.write(f"tests/{name}.py", "def test(): pass")
    done = bundle.shell("mkfifo meeting; ./run test-gpu", GPUREDUCE_TEST_JOBS="4")
    assert done.returncode == 1 and "==> conformance\nrequired: 1\n" in done.stdout
    assert list(verdicts(done))[-3:] == ["device", "local", "chaos"]
    passed = dict.fromkeys(["device", "cases", "local", "chaos"], "passed")
    assert verdicts(done) == passed | {"conformance": "FAILED", "server": "FAILED"}


def test_arguments_choose_the_sections(bundle):
    bundle.stand_in("compute-sanitizer", 'echo "$2" >>tools')
    bundle.stand_in("device_test", "true")
    done = bundle.shell("./run test-gpu sanitizer device memcheck", GPUREDUCE_TEST_JOBS="1")
    assert done.returncode == 0 and len(verdicts(done)) == 7
    assert sorted((bundle.root / "tools").read_text().split()) == ["memcheck"] + ["racecheck"] * 5
    assert 'no section "devise"' in bundle.shell("./run test-gpu devise").stderr
