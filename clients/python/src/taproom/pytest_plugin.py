"""Fixtures that pytest finds once the package is installed."""

import uuid
from collections.abc import Iterator

import pytest

from ._bucket import Bucket
from .testing import Server


@pytest.fixture(scope="session")
def taproom_server() -> Iterator[Server]:
    """One throwaway server for the whole test run."""
    with Server() as server:
        yield server


@pytest.fixture
def taproom_bucket(taproom_server: Server) -> Iterator[Bucket]:
    """An empty bucket of the test's own."""
    with taproom_server.client() as client:
        bucket = client.create_bucket(f"test-{uuid.uuid4().hex}")
        yield bucket
        client.drop_bucket(bucket.name)
