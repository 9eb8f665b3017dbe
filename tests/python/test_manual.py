"""The examples and links of README.md and docs/. docs/testing.md says how to write an example."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import manual
import manual_files
import pytest
from manual import PAGES, ROOT
from servers import Server

# What gives away an example in a block that nothing runs.
EXAMPLE = re.compile(
    r"^[ >]*(\$ |>>> |import \w|from \S+ import )|\b(gpu|gpureduce)(\.\w+)+\(|gpureduce::"
    r"|(^|[|&;]|\bexec) *(gpureduce [a-z]|grpcurl )",
    re.MULTILINE,
)
RUN_HERE = ("python", "console")


def output_of(*command):
    """Its exit status, and what it wrote to either stream."""
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=120,
    )
    return done.returncode, done.stdout


def run_python(blocks, server):
    """As one script, in a process of its own, so that a missing import shows."""
    script = stated = ""
    for block in blocks:
        # With the blank lines, a traceback has the page's line numbers.
        script += "\n" * (block.line - script.count("\n")) + manual.aimed_at(server, block)
        stated += "".join(re.findall(r"^ *print\(.*?\)  # (.*\n)", block.text, re.MULTILINE))
        stated += block.output or ""
    status, printed = output_of(sys.executable, "-c", script)
    assert (status, printed) == (0, stated), f"the Python of {blocks[0].page} gave\n{printed}"


def run_console(block, server):
    session = manual.aimed_at(server, block)
    before, *steps = re.split(r"^\$ (.*)\n", session, flags=re.MULTILINE)
    assert steps and not before, f"{block} does not start with a command"
    status = 0
    for command, shown in zip(steps[::2], steps[1::2], strict=True):
        if command == "echo $?":
            status, printed = 0, f"{status}\n"
        else:
            assert status == 0, f"{block}: the command before `{command}` failed"
            script = command.replace("./run exec", f"{shlex.quote(str(ROOT / 'run'))} exec")
            status, printed = output_of("bash", "-o", "pipefail", "-c", script)
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, printed, re.DOTALL), f"{block}: `{command}` gave\n{printed}"
    assert status == 0, f"{block}: the last command failed"


def run(blocks, server):
    if python := [block for block in blocks if block.language == "python"]:
        run_python(python, server)
    for block in blocks:
        if block.language == "console":
            run_console(block, server)


def why_unchecked(block):
    """None if a test checks the block, or it is no example."""
    if block.language in RUN_HERE:
        return None
    if block.language in ("cpp", "cmake"):  # tests/client/test_package.py builds and runs those.
        sources = [path.read_text() for path in (ROOT / "examples/cpp").iterdir() if path.is_file()]
        found = any(block.text.split() and words(block.text) in words(each) for each in sources)
        return None if found else "it is no excerpt of a file in examples/cpp"
    if block.language == "sh" and block.output:  # tests/server/test_protocol_examples.py runs it.
        return None
    if block.language not in ("sh", "text", "yaml", ""):
        return f"no test knows the language {block.language}"
    return "it is an example, so make it python or console" if EXAMPLE.search(block.text) else None


def words(text):
    return " ".join(text.split())


def anchors(text):
    titles = re.findall(r"^#+ (.*)", manual.without_fenced_blocks(text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def links(text):
    targets = re.findall(r"\]\(([^)\s]+)\)", manual.without_fenced_blocks(text))
    return [target for target in targets if "://" not in target]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = (ROOT / page).parent / path if path else ROOT / page
    return target.exists() and (not anchor or anchor in anchors(target.read_text()))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    manual_files.make(folder)
    return folder


@pytest.fixture
def reader(files, tmp_path, monkeypatch):
    """A reader's server, which is the default one and serves the working directory."""
    folder = shutil.copytree(files, tmp_path / "work")
    monkeypatch.chdir(folder)
    for name in [name for name in os.environ if name.startswith("GPUREDUCE_")]:
        monkeypatch.delenv(name)
    with Server("--data-dir", folder, unix_socket=True) as server:
        monkeypatch.setenv("GPUREDUCE_SERVER", server.address)
        yield server


@pytest.mark.parametrize(
    "page", sorted({block.page for block in manual.blocks() if block.language in RUN_HERE})
)
def test_the_examples_give_what_the_page_shows(reader, page):
    run(manual.blocks(page), reader)


def test_no_example_escapes_the_tests():
    assert not {str(block): why for block in manual.blocks() if (why := why_unchecked(block))}


def test_every_link_leads_somewhere():
    found = [(page, link) for page in PAGES for link in links((ROOT / page).read_text())]
    assert found and not [each for each in found if not leads_somewhere(*each)]


def test_the_readme_links_to_every_page():
    assert not set(PAGES[1:]) - set(links((ROOT / "README.md").read_text()))


def test_an_example_that_is_wrong_fails(reader):
    for text, error in [
        ("```python\nprint(1 + 1)  # 3\n```\n", r"gave\s+2"),
        ("```python\nprint(2)\n```\n", r"gave\s+2"),
        ("```python\nprint(2)\n```\n```text\n3\n```\n", r"gave\s+2"),
        ("```python\nraise SystemExit(1)\n```\n", "the Python of page"),
        ("```python\n'elsewhere.invalid:50051'\n```\n", "not the test's server"),
        ("```console\n$ gpureduce health\nNOT_SERVING\n```\n", r"gave\s+SERVING"),
        ("```console\n$ gpureduce reduce absent.npy\n...\n```\n", "last command failed"),
        ("```console\n$ false | cat\n$ true\n```\n", "before `true` failed"),
        ("```console\n$ false\n$ echo $?\n3\n```\n", r"gave\s+1"),
        ("```console\ngpureduce health\n```\n", "does not start with a command"),
    ]:
        with pytest.raises(AssertionError, match=error):
            run(manual.parse("page", text), reader)


@pytest.mark.parametrize(
    "text",
    [
        "```py\nx = 1\n```\n",
        "~~~\nimport gpureduce\n~~~\n",
        "Try:\n\n    gpu.sum([1, 2])\n",
        "Try:\n\n    $ gpureduce health\n    SERVING\n",
        "```sh\nzcat x.gz | gpureduce reduce -\n```\n",
        "```sh\ngrpcurl -plaintext 127.0.0.1:50051 list\n```\n",
        "```cpp\nclient->NoSuchCall();\n```\n",
    ],
)
def test_an_example_that_nothing_would_run_is_noticed(text):
    (block,) = manual.parse("page", text)
    assert why_unchecked(block)


def test_a_broken_link_is_noticed():
    assert leads_somewhere("docs/cli.md", "../README.md#limits")
    for link in ("absent.md", "#absent", "../README.md#absent"):
        assert not leads_somewhere("docs/cli.md", link)
