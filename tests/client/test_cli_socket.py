"""The C++ library over a Unix socket, through the command line."""

import numpy as np
import pytest
from servers import Server


@pytest.fixture(params=["1GiB", "0"], ids=["shared", "plain"])
def near(cli, request):
    with Server("--max-shared-bytes", request.param, unix_socket=True) as server:
        cli.env["GPUREDUCE_SERVER"] = server.socket_address
        yield cli


def test_files_pipes_and_uploads_give_their_bits(near):
    x = np.random.default_rng(0).integers(-(2**40), 2**40, (50_003, 100))
    np.save("x.npy", x)
    assert near.json("reduce", "x.npy", "--stats", "sum")["sum"] == x.sum()
    piped = near.json(
        "reduce", "-", "--stats", "argmax", stdin=(near.folder / "x.npy").read_bytes()
    )
    assert piped["argmax"] == x.argmax()
    near.output("put", "x.npy", "--name", "x")
    for source in ["x.npy"], ["--dataset", "x"]:
        near.output("reduce", *source, "--stats", "sum", "--axis", 1, "-o", "sums.npy")
        assert np.array_equal(np.load("sums.npy"), x.sum(1))
