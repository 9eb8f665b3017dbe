"""The manual's examples of grpcurl, as they are printed there."""

import dataclasses
import json
import os
import subprocess

import manual
import pytest
from servers import Server
from wire import TIMEOUT

EXAMPLES = [block for block in manual.blocks() if block.language == "sh" and block.output]


@pytest.fixture(scope="module")
def run():
    with Server("--progress-timeout", "3s") as server:
        env = os.environ | {"GPUREDUCE_SERVER": server.address}

        def run_script(example):
            command = ["bash", "-e", "-c", manual.aimed_at(server, example)]
            return subprocess.run(
                command, env=env, capture_output=True, text=True, timeout=TIMEOUT, check=False
            )

        yield run_script


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_an_example_prints_what_the_page_shows(run, example):
    done = run(example)
    assert done.returncode == 0, done.stderr
    joined = {}
    for message in json.loads("[" + done.stdout.replace("}\n{", "},{") + "]"):
        for field, items in message.items():
            joined.setdefault(field, []).extend(items)
    assert joined == json.loads(example.output)


def test_the_slow_job_needs_its_empty_chunks(run):
    keep_alive = """echo '{"frames": [{"chunk": ""}]}'"""
    (slow,) = [example for example in EXAMPLES if keep_alive in example.text]
    silent = dataclasses.replace(slow, text=slow.text.replace(keep_alive, ""))
    assert "progress_timeout" in run(silent).stderr
