"""Runs SeaweedFS, a real S3 server, on loopback."""

import contextlib
import datetime
import hashlib
import hmac
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

# It is beside the Python of tests/environment.yml. Another host may have it on PATH, or not at all.
PROGRAM = shutil.which("weed", path=Path(sys.executable).parent) or shutil.which("weed")
REGION = "us-east-1"
# The writer may do anything. The reader may read PRIVATE, and anybody may read PUBLIC.
WRITER, READER = ("writer", "the-writers-secret"), ("reader", "the-readers-secret")
PRIVATE, PUBLIC, CLOSED = "private", "public", "closed"


def environment(port, keys=READER):
    """A server's variables, with none of the user's own that could lead it elsewhere."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AWS_") and not name.lower().endswith("_proxy")
    }
    kept |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_REGION": REGION}
    if keys:
        kept |= {"AWS_ACCESS_KEY_ID": keys[0], "AWS_SECRET_ACCESS_KEY": keys[1]}
    return kept


def _identity(name, actions, keys=None):
    credentials = [{"accessKey": keys[0], "secretKey": keys[1]}] if keys else []
    return {"name": name, "actions": actions, "credentials": credentials}


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


class Writer:
    """A client of the server at a port of loopback."""

    def __init__(self, port):
        self.port = port

    def put(self, bucket, key, data):
        assert self._send("PUT", f"/{bucket}/{key}", data) == 200

    def put_folder(self, bucket, prefix, folder):
        for path in filter(Path.is_file, folder.rglob("*")):
            self.put(bucket, f"{prefix}{path.relative_to(folder)}", path.read_bytes())

    def delete(self, bucket, key):
        assert self._send("DELETE", f"/{bucket}/{key}") == 204

    def _send(self, method, path, body=b""):
        """Signs a request as the writer, with Signature Version 4, and gives the reply's status."""
        path, digest = quote(path), hashlib.sha256(body).hexdigest()
        now = datetime.datetime.now(datetime.UTC).strftime("%Y%m%dT%H%M%SZ")
        host = f"127.0.0.1:{self.port}"
        headers = {"host": host, "x-amz-content-sha256": digest, "x-amz-date": now}
        lines, signed = [f"{name}:{value}" for name, value in headers.items()], ";".join(headers)
        request = "\n".join([method, path, "", *lines, "", signed, digest])
        scope = f"{now[:8]}/{REGION}/s3/aws4_request"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        key = f"AWS4{WRITER[1]}".encode()
        for message in [*scope.split("/"), text]:
            key = hmac.digest(key, message.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={WRITER[0]}/{scope}, SignedHeaders={signed}, "
            f"Signature={key.hex()}"
        )
        with contextlib.closing(http.client.HTTPConnection(host, timeout=60)) as connection:
            connection.request(method, path, body, headers)
            return connection.getresponse().status


class Seaweed(Writer):
    def __init__(self):
        if PROGRAM is None:
            raise RuntimeError("there is no weed beside this Python or on PATH")
        self._directory = tempfile.TemporaryDirectory()
        folder = Path(self._directory.name)
        identities = [
            _identity("writer", ["Admin", "Read", "Write", "List"], WRITER),
            _identity("reader", [f"Read:{PRIVATE}", f"List:{PRIVATE}"], READER),
            _identity("anonymous", [f"Read:{PUBLIC}", f"List:{PUBLIC}"]),
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        parts = ["s3", "master", "volume", "filer"]
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        ports = dict(zip(names, _free_ports(len(names)), strict=True))
        super().__init__(ports["s3.port"])
        self._ports = ports.values()
        command = [Path(PROGRAM).absolute(), f"-logdir={folder}", "server", "-dir=."]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        command += ["-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=100"]
        command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        command += [f"-{name}={port}" for name, port in ports.items()]
        self._log = folder / "log"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command, cwd=folder, env={"TMPDIR": str(folder)}, stdout=log, stderr=log
            )
        try:
            self._await_buckets()
        except BaseException:
            self.__exit__()
            raise

    def _await_buckets(self):
        deadline = time.monotonic() + 120
        for bucket in (PRIVATE, PUBLIC, CLOSED):
            while not self._try_to_create(bucket):
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"SeaweedFS did not start:\n{self._log.read_text()}")
                time.sleep(0.1)

    def _try_to_create(self, bucket):
        with contextlib.suppress(OSError):
            return self._send("PUT", f"/{bucket}") in (200, 409)
        return False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._directory.cleanup()
        for port in self._ports:  # It has no flag to put these elsewhere.
            for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                path.unlink()
