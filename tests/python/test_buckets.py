"""--s3, against a real S3 server."""

import contextlib
import http.client
import http.server
import io
import json
import socket
import struct
import threading

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from exact import assert_same
from faults import fails_with
from seaweed import CLOSED, PRIVATE, PUBLIC, READER, WRITER, environment
from servers import Server

import gpureduce

VALUES = np.random.default_rng(0).standard_normal((40, 5, 6)).astype(np.float32)
STATISTICS = ["sum", "std", "argmax"]


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


@contextlib.contextmanager
def serving(port, keys, *flags):
    with (
        Server(*flags, env=environment(port, keys)) as server,
        gpureduce.connect(server.address, timeout=120, retry_for=0) as client,
    ):
        yield client
        assert server.stop() == 0
        assert READER[1] not in server.log()


@pytest.fixture(scope="module")
def gpu(s3):
    buckets = [f"team=s3://{PRIVATE}/team/", f"closed=s3://{CLOSED}"]
    with serving(s3.port, READER, *(f"--s3={bucket}" for bucket in buckets)) as client:
        yield client


def write_formats(folder):
    cube = xr.Dataset({"x": (("time", "y", "z"), VALUES)})
    cube.to_netcdf(folder / "a.nc", encoding={"x": {"zlib": True, "chunksizes": (7, 5, 3)}})
    small = {"consolidated": False, "encoding": {"x": {"chunks": (1, 5, 6)}}}
    cube.to_zarr(folder / "2.zarr", zarr_format=2, **small)
    cube.to_zarr(folder / "3.zarr", **small)
    zarr.create_array(folder / "shards.zarr", data=VALUES, chunks=(4, 5, 3), shards=(20, 5, 6))
    with h5py.File(folder / "a.h5", "w") as file:
        file["run/x"] = VALUES
    np.save(folder / "é +%2F&<.npy", np.asfortranarray(VALUES.astype(">f4")))
    tensor = {"dtype": "F32", "shape": VALUES.shape, "data_offsets": [0, VALUES.nbytes]}
    header = json.dumps({"x": tensor}).encode()
    (folder / "a.safetensors").write_bytes(
        struct.pack("<Q", len(header)) + header + VALUES.tobytes()
    )
    return [
        "a.nc:x",
        "2.zarr:x",
        "3.zarr:x",
        "shards.zarr",
        "a.h5:run/x",
        "é +%2F&<.npy",
        "a.safetensors:x",
    ]


def test_each_format_gives_the_bits_of_its_values(s3, gpu, tmp_path):
    names = [f"team/formats/{name}" for name in write_formats(tmp_path)]
    s3.put_folder(PRIVATE, "team/formats/", tmp_path)
    for name in names:
        for part in (np.s_[:], np.s_[30:3:-2, 1]):
            actual = gpu.stats(gpu.dataset(name)[part], STATISTICS, 0)
            assert_same(actual, gpu.stats(VALUES[part], STATISTICS, 0))
    assert sorted(each.name for each in gpu.files("team/formats/")) == sorted(names)
    assert gpu.open_dataset("team/formats/3.zarr").x.gpureduce.mean() == gpu.mean(VALUES)


def test_an_object_of_several_requests(s3, gpu):
    values = np.arange(2_500_000)
    s3.put(PRIVATE, "team/large.npy", npy(values))
    assert gpu.dot(gpu.dataset("team/large.npy"), values % 7) == (values * (values % 7)).sum()


def test_an_object_that_is_replaced_gives_its_new_values(s3, gpu, tmp_path):
    s3.put(PRIVATE, "team/new.npy", npy([1, 2]))
    x = gpu.dataset("team/new.npy")
    assert gpu.sum(x) == 3
    s3.put(PRIVATE, "team/new.npy", npy([5, 2]))
    assert gpu.sum(x) == 7
    s3.delete(PRIVATE, "team/new.npy")
    with fails_with("NOT_FOUND"):
        gpu.sum(x)

    array = zarr.create_array(tmp_path, data=np.ones(40), chunks=(1,), fill_value=0)
    s3.put_folder(PRIVATE, "team/new.zarr/", tmp_path)
    x = gpu.dataset("team/new.zarr")
    assert gpu.sum(x) == 40
    array[7] = 101
    s3.put(PRIVATE, "team/new.zarr/c/7", (tmp_path / "c/7").read_bytes())
    s3.delete(PRIVATE, "team/new.zarr/c/8")
    assert (gpu.sum(x), gpu.sum(x[6:9])) == (139, 102)


class Meddler(http.server.BaseHTTPRequestHandler):
    """Passes requests on to S3, for short pages. Reads of its server's `victim` meet a `fault`."""

    def do_GET(self):
        def forward(without=None):
            headers = {name: text for name, text in self.headers.items() if name != without}
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", path, headers=headers)
                reply = connection.getresponse()
                return reply.status, dict(reply.getheaders()), reply.read()

        port, path = self.server.s3_port, self.path.replace("?", "?max-keys=40&")
        # A read has If-Match, and the lookup before it has not.
        hit = self.path.endswith(self.server.victim) and "If-Match" in self.headers
        status, headers, body = self.server.fault(forward) if hit else forward()
        self.send_response_only(status)
        for name, text in (headers | {"Connection": "close"}).items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def meddled(s3):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Meddler) as meddler:
        meddler.s3_port, meddler.victim = s3.port, "nothing yet"
        threading.Thread(target=meddler.serve_forever, daemon=True).start()
        with serving(meddler.server_port, None, f"--s3=b=s3://{PUBLIC}") as client:
            yield meddler, client
        meddler.shutdown()


def test_chunks_past_the_first_page_are_not_taken_for_unwritten(s3, meddled, tmp_path):
    (_, gpu), values = meddled, np.arange(96) % 4  # Chunks of zeros are not written.
    zarr.create_array(tmp_path, data=values, chunks=(1,), fill_value=0, compressors=None)
    s3.put_folder(PUBLIC, "long.zarr/", tmp_path)
    x = gpu.dataset("b/long.zarr")
    # They are found by lookups; by a listing that gives way to lookups; and by a whole listing.
    for part in (np.s_[90:], np.s_[50:], np.s_[:]):
        assert gpu.sum(x[part]) == values[part].sum()


def replaced(forward, replace):
    replace()
    return forward()


def replaced_unheeded(forward, replace):
    replace()
    return forward(without="If-Match")


def broken_off(forward, _):
    status, headers, body = forward()
    return status, headers, body[:-1]


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        (replaced, "UNAVAILABLE", "was written to while it was being read"),
        (replaced_unheeded, "UNAVAILABLE", "was written to while it was being read"),
        (broken_off, "UNAVAILABLE", "no answer from"),
        (lambda *_: (503, {"Content-Length": "0"}, b""), "UNAVAILABLE", "c/1"),
        (lambda *_: (404, {"Content-Length": "2"}, b"No"), "FAILED_PRECONDITION", "answered 404"),
        (
            lambda *_: (307, {"Content-Length": "0", "Location": "/"}, b""),
            "FAILED_PRECONDITION",
            "307",
        ),
    ],
)
def test_a_chunk_that_changes_or_fails_during_a_query(s3, meddled, tmp_path, fault, code, message):
    (meddler, gpu), name = meddled, f"{tmp_path.name}.zarr"
    zarr.create_array(tmp_path, data=np.array([1, 2], "u1"), chunks=(1,), compressors=None)
    s3.put_folder(PUBLIC, f"{name}/", tmp_path)
    meddler.victim = f"{name}/c/1"
    meddler.fault = lambda forward: fault(forward, lambda: s3.put(PUBLIC, meddler.victim, b"\x09"))
    x = gpu.dataset(f"b/{name}")
    with fails_with(code, message):
        gpu.sum(x)
    meddler.fault = lambda forward: forward()
    assert gpu.sum(x) == (10 if fault in (replaced, replaced_unheeded) else 3)


def test_no_name_leaves_the_prefix(s3, gpu):
    for key in ("secret.npy", "team-2/secret.npy", "team/inner/open.npy"):
        s3.put(PRIVATE, key, npy([1]))
    assert gpu.sum(gpu.dataset("team/inner/open.npy")) == 1
    ways = ["../", "inner/../../", "..\\", "inner\\..\\..\\", "%2e%2e/", "..%2f", "/", "./../"]
    names = [f"team/{way}secret.npy" for way in ways]
    names += ["team/../secret*.npy", "team-2/secret.npy", f"s3://{PRIVATE}/secret.npy"]
    names += [f"http://127.0.0.1:{s3.port}/{PRIVATE}/secret.npy", "team/inner/open.npy?acl"]
    for name in names:
        with fails_with("NOT_FOUND"):
            gpu.dataset(name)
    for prefix in ("team/../", "team/../secret", "team-2/", "team//"):
        assert gpu.files(prefix) == []


def test_a_denied_bucket_is_an_error_and_the_server_goes_on(s3, gpu):
    s3.put(CLOSED, "a.npy", npy([1]))
    for call, name in [(gpu.dataset, "closed/a.npy"), (gpu.files, "closed/")]:
        with fails_with("FAILED_PRECONDITION", '"closed/.*access is denied'):
            call(name)
    assert gpu.sum([1, 2]) == 3


@pytest.mark.parametrize(
    ("keys", "bucket", "cause"),
    [
        (None, PRIVATE, "AccessDenied"),
        ((READER[0], "wrong"), PRIVATE, "SignatureDoesNotMatch"),
        (WRITER, "absent", "NoSuchBucket"),
    ],
)
def test_a_refusal_names_its_cause(s3, keys, bucket, cause):
    with (
        serving(s3.port, keys, f"--s3=b=s3://{bucket}") as gpu,
        fails_with("FAILED_PRECONDITION", cause),
    ):
        gpu.dataset("b/a.npy")


def test_without_keys_access_is_anonymous(s3):
    s3.put(PUBLIC, "a.npy", npy([4, 5]))
    with serving(s3.port, None, f"--s3=open=s3://{PUBLIC}") as gpu:
        assert gpu.sum(gpu.dataset("open/a.npy")) == 9


def test_an_unreachable_bucket_is_unavailable_and_the_server_goes_on():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        port = unheard.getsockname()[1]
        with serving(port, READER, "--s3=b=s3://bucket") as gpu:
            with fails_with("UNAVAILABLE", f"no answer from 127.0.0.1:{port}"):
                gpu.dataset("b/a.npy")
            assert gpu.sum([1, 2]) == 3


@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        (["--s3=s3://bucket"], {}, "is not NAME=s3://BUCKET/PREFIX"),
        (["--s3=a/b=s3://bucket"], {}, "is not NAME=s3://BUCKET/PREFIX"),
        (["--s3=a=s3://bucket/x/../y"], {}, "is not NAME=s3://BUCKET/PREFIX"),
        (["--s3=a=s3://one", "--s3=a=s3://two"], {}, "twice"),
        ([], {"GPUREDUCE_S3": "a=s3://one", "AWS_SECRET_ACCESS_KEY": ""}, "needs both"),
        (["--s3=a=s3://one"], {"AWS_ENDPOINT_URL": "127.0.0.1:9"}, "must be http://HOST"),
        (["--s3=a=s3://one"], {"AWS_CA_BUNDLE": "/no/such/file"}, "AWS_CA_BUNDLE"),
    ],
)
def test_a_bad_setting_stops_the_start(s3, flags, variables, message):
    with pytest.raises(RuntimeError, match=message):
        Server(*flags, env=environment(s3.port) | variables)
