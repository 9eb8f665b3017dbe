"""Reads README.md and docs/, for the tests that run their examples and follow their links."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]

_FENCED = re.compile(
    r"^(?P<indent>[ >]*)(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)"
    r"^(?P=indent)(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)
_INDENTED = re.compile(r"(?<=\n\n)(?:(?: {4}|\t).*\n)+")
# Where a block's output is shown, it is in a block of this language, with no line in between.
_OUTPUT = {"python": "text", "sh": "json"}


@dataclass
class Block:
    page: str
    line: int
    language: str  # Empty if it is indented, or its fence names none.
    text: str
    output: str | None = None

    def __str__(self):
        return f"{self.page}:{self.line}"


def without_fenced_blocks(text):
    """Their lines are left blank, so that the others keep their numbers."""
    return _FENCED.sub(lambda match: "\n" * match[0].count("\n"), text)


def parse(page, text):
    """The blocks of a page's text, in order."""
    blocks, end = [], None
    for match in _FENCED.finditer(text):
        language = match["language"].strip()
        if end == match.start() - 1 and _OUTPUT.get(blocks[-1].language) == language:
            blocks[-1].output, end = match["text"], None
            continue
        blocks.append(Block(page, text.count("\n", 0, match.start()) + 1, language, match["text"]))
        end = match.end()
    rest = without_fenced_blocks(text)
    if "```" in rest or "~~~" in rest:
        raise ValueError(f"{page} has a fence that is not closed")
    for match in _INDENTED.finditer(rest):
        blocks.append(Block(page, rest.count("\n", 0, match.start()) + 1, "", match[0]))
    return sorted(blocks, key=lambda block: block.line)


def blocks(*pages):
    """Those of the pages, or by default of the whole manual."""
    return [block for page in pages or PAGES for block in parse(page, (ROOT / page).read_text())]


def aimed_at(server, block):
    """The example's text, with the test's server in place of the addresses that readers use."""
    ours = {"127.0.0.1:50051": server.address}
    if hasattr(server, "socket_address"):
        ours["unix:/run/gpureduce/gpureduce.sock"] = server.socket_address

    def replace(match):
        assert match[0] in ours, f"{block} names {match[0]}, which is not the test's server"
        return ours[match[0]]

    address = r"\w+://[^\s\"']*|unix:[^\s\"']+|(?:[\w.-]*[a-z.][\w.-]*|\[[\da-f:]+\]):\d{2,5}\b"
    return re.sub(address, replace, block.text)
