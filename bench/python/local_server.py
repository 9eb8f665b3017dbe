"""The real server on loopback, for the benchmarks. It also reads the GPUREDUCE_* variables."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def listening(*command: str) -> Iterator[str]:
    """Runs a program that takes --port-file, and gives its address."""
    with tempfile.TemporaryDirectory() as directory:
        ports = Path(directory, "ports")
        with subprocess.Popen([*command, "--port-file", ports], stdout=sys.stderr) as process:
            try:
                while not ports.exists():
                    if process.poll() is not None:
                        sys.exit(f"{command[0]} did not start")
                    time.sleep(0.02)
                yield f"127.0.0.1:{json.loads(ports.read_text())['grpc']}"
            finally:
                process.terminate()


def local_server(*extra_flags: str) -> contextlib.AbstractContextManager[str]:
    """Gives its address."""
    flags = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "--log-level", "error"]
    return listening("gpureduce-server", *flags, *extra_flags)


@contextlib.contextmanager
def server_with_socket(*extra_flags: str) -> Iterator[tuple[str, str]]:
    """Gives its TCP address, and that of its Unix socket."""
    with (
        tempfile.TemporaryDirectory() as directory,
        local_server("--unix-socket", f"{directory}/socket", *extra_flags) as address,
    ):
        yield address, f"unix:{directory}/socket"
