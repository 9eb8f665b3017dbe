import pytest
from servers import Server


@pytest.fixture(scope="session")
def server():
    """A server with the default settings and a Unix socket, on the GPU if there is one."""
    with Server(unix_socket=True) as running:
        yield running
