"""What a server holds, as seen from outside. None of it may outlast the clients."""

import bisect
import contextlib
import os
import subprocess
from collections import Counter
from pathlib import Path

import grpc
import numpy as np
from wire import MIB, TIMEOUT, Code, ds, pb, request, upload

GAUGES = ["queue_bytes", "active_streams", "dataset_bytes", "chunk_cache_bytes", "state_bytes"]
GAUGES += ["shared_bytes", "caller_usage"]


def _code_of(method, sent):
    try:
        reply = method(sent, timeout=TIMEOUT)
        return reply.code() if isinstance(reply, grpc.Call) else Code.OK
    except grpc.RpcError as error:
        return error.code()


def room(client):
    """Probes the budgets that have no gauge. What it returns changes if any has leaked."""

    def is_refused(outputs):
        sent = request(None, dtype="int8", shape=[0, outputs], axis=[0])
        return _code_of(client.reduce, sent) != Code.OK

    half_of_state = [pb.MergeRequest(state=bytes(MIB), more=True)] * 4
    return (
        bisect.bisect(range(MIB), False, key=is_refused),
        _code_of(client.reduce, request(np.zeros(MIB, "int8"))),
        _code_of(client.merge, iter(half_of_state)),
    )


def _drop_uploads(callers):
    for client in callers:
        for name in client.names():
            _code_of(client.drop, ds.DeleteRequest(name=name))


def is_empty(server, callers, dataset_bytes):
    """Deletes the uploads first. One whose client has gone may yet become a dataset.

    Uploads of the whole budget then push out the cache, unless a query has been left in it.
    """
    _drop_uploads(callers)
    for client in callers:
        _code_of(client.upload, iter(upload("all", np.zeros(dataset_bytes // len(callers), "u1"))))
    _drop_uploads(callers)
    return not any(server.metric(gauge) for gauge in GAUGES) and not server.shared_memory()


def descriptors(server, data, s3_port):
    """Its sockets, buffers and data files. It may keep connections to S3 for reuse."""
    process = Path(f"/proc/{server.process.pid}")
    connections = map(str.split, (process / "net/tcp").read_text().splitlines()[1:])
    kept = {f"socket:[{each[9]}]" for each in connections if int(each[2][-4:], 16) == s3_port}
    found = Counter()
    for link in (process / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            target = os.readlink(link)
            if target not in kept and target.startswith(("socket:", "/memfd:gpureduce", str(data))):
                found[target.partition(":[")[0]] += 1
    return found


def memory(server, backend):
    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])
    usage = {"resident MiB": pages * os.sysconf("SC_PAGE_SIZE") // MIB}
    if backend == "cuda":
        query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        usage["device MiB"] = sum(map(int, subprocess.check_output(query, timeout=TIMEOUT).split()))
    return usage
