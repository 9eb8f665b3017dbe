import pytest
from postgres import Postgres

import gpureduce


def over_tcp(request):
    return gpureduce.connect(request.getfixturevalue("server").address, timeout=120)


def over_socket(request):
    return gpureduce.connect(request.getfixturevalue("server").socket_address, timeout=120)


# How a client may reach the engine.
WAYS = {"tcp": over_tcp, "socket": over_socket, "local": lambda _: gpureduce.local()}


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("every_way") and "gpu" in metafunc.fixturenames:
        metafunc.parametrize("gpu", WAYS, indirect=True)


@pytest.fixture(scope="session")
def gpu(request):
    """A client over TCP; or, in a test that is marked every_way, one of each way in turn."""
    with WAYS[getattr(request, "param", "tcp")](request) as client:
        yield client


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running
