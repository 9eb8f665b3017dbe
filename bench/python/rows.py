"""A benchmark's figures: a row for each case, as a line of text or of JSON."""

import argparse
import json
from typing import Any

Row = dict[str, Any]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each case")
    return parser


def of_rates(case: str, ours: float, peer: float, unit: str, device: str) -> Row:
    figures = {"ours": ours, "peer": peer, "unit": unit, "ratio": ours / peer}
    return {"case": case, **figures, "device": device}


def of_seconds(case: str, ours: float, peer: float, device: str) -> Row:
    return of_rates(case, ours * 1e3, peer * 1e3, "ms", device) | {"ratio": peer / ours}


def report(row: Row, as_json: bool, note: str = "") -> None:
    text = "{case:36} {ours:10.6g} {peer:10.6g} {unit:9} {ratio:7.3g}  {note}"
    line = json.dumps(row) if as_json else text.format(**row, note=note or row.get("job", ""))
    print(line, flush=True)
