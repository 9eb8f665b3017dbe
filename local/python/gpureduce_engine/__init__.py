"""The engine that `gpureduce.local()` runs. It has nothing else to offer."""

from pathlib import Path

__version__ = "0.2.0"

LIBRARY = Path(__file__).with_name("lib") / "gpureduce-engine.so"
