import pytest
from seaweed import Seaweed
from servers import Server


@pytest.fixture(scope="session")
def server():
    """A server with the default settings and a Unix socket, on the GPU if there is one."""
    with Server(unix_socket=True) as running:
        yield running


@pytest.fixture(scope="session")
def s3():
    """One for all the tests, since a new one holds up writes for its first 15 s."""
    with Seaweed() as running:
        yield running
