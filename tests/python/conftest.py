import pytest
from postgres import Postgres

import gpureduce

# How a client may reach the engine, each as a function of pytest's request.
WAYS = {
    "tcp": lambda request: gpureduce.connect(
        request.getfixturevalue("server").address, timeout=120
    ),
    "local": lambda _: gpureduce.local(),
}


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
