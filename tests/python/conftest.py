import shutil
import socket

import pytest
from postgres import Postgres
from served import serving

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


@pytest.fixture(scope="session")
def _served_folder(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served")) as client:
        yield client


@pytest.fixture
def served(_served_folder):
    """A client of a server whose data directory, `served.folder`, is empty."""
    yield _served_folder
    for path in _served_folder.folder.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


@pytest.fixture
def no_default_server(monkeypatch):
    """A question that forgets the array's own client is refused."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("GPUREDUCE_SERVER", f"127.0.0.1:{unheard.getsockname()[1]}")
        yield
