"""What the test sets up, and hands to each process of clients."""

from dataclasses import dataclass

from chunked import Store
from journal import Journal


@dataclass
class Scene:
    address: str
    socket_address: str
    on_disk: list[Store]
    # Empty where there is no S3 server.
    in_bucket: list[Store]
    journal: Journal
