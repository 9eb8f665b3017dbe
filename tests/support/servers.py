"""Runs the real server on loopback, for the tests that drive it from outside."""

import json
import os
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

# AddressSanitizer holds on to freed memory, so the resident size then says nothing of the server.
MEMORY_IS_MEASURABLE = "ASAN_OPTIONS" not in os.environ
_DATABASE = "GPUREDUCE_ACCUMULATOR_DB"


class Server:
    """A gpureduce-server process on free ports. Later flags override the defaults."""

    def __init__(self, *flags, env=None, port=0, program="gpureduce-server", unix_socket=False):
        self._directory = tempfile.TemporaryDirectory()
        self._log = Path(self._directory.name, "log")
        port_file = Path(self._directory.name, "ports")
        command = [program, "--listen", f"127.0.0.1:{port}"]
        command += ["--metrics-listen", "127.0.0.1:0", "--port-file", port_file, *flags]
        if unix_socket:
            self.socket_path = Path(self._directory.name, "socket")
            self.socket_address = f"unix:{self.socket_path}"
            command += ["--unix-socket", self.socket_path]
        # Its accumulators are its own, whatever the user who runs the tests has set.
        self.state_home = Path(self._directory.name, "state")
        if env is None or env.get(_DATABASE) == os.environ.get(_DATABASE):
            env = {name: value for name, value in (env or os.environ).items() if name != _DATABASE}
        env = {**env, "XDG_STATE_HOME": str(self.state_home)}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(map(str, command), stdout=log, stderr=log, env=env)
        deadline = time.monotonic() + 120
        while not port_file.exists():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the server did not start:\n{self.log()}")
            time.sleep(0.01)
        self.ports = json.loads(port_file.read_text())
        self.address = f"127.0.0.1:{self.ports['grpc']}"
        self.metrics_address = f"127.0.0.1:{self.ports['metrics']}"

    def log(self):
        return self._log.read_text()

    def metric(self, name, **labels):
        """The total of the samples of gpureduce_<name> that have these labels."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.metrics_address}/metrics", timeout=30) as reply:
            samples = [line.rsplit(" ", 1) for line in reply.read().decode().splitlines()]
        return sum(
            float(value)
            for series, value in samples
            if series.partition("{")[0] == f"gpureduce_{name}"
            and all(f'{key}="{text}"' in series for key, text in labels.items())
        )

    def shared_memory(self):
        """The bytes of its shared buffers that it has touched."""
        maps = Path(f"/proc/{self.process.pid}/smaps").read_text().split("/memfd:gpureduce")
        return sum(int(each.partition("Rss:")[2].split()[0]) * 1024 for each in maps[1:])

    def peak_memory(self):
        """The peak resident size, in bytes."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def stop(self):
        """Sends SIGTERM and returns the exit code."""
        self.process.terminate()
        try:
            return self.process.wait(timeout=60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._directory.cleanup()
