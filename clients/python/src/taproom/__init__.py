"""Client for Taproom's REST interface. Start with `Client`."""

from ._bucket import Bucket
from ._client import Client
from ._errors import (
    AccessError,
    BadRequestError,
    BusyError,
    ConflictError,
    LockedError,
    NetworkError,
    NotFoundError,
    TaproomError,
)
from ._results import Document, Follow, Missing, Multiget, ViewRow

__all__ = [
    "AccessError",
    "BadRequestError",
    "Bucket",
    "BusyError",
    "Client",
    "ConflictError",
    "Document",
    "Follow",
    "LockedError",
    "Missing",
    "Multiget",
    "NetworkError",
    "NotFoundError",
    "TaproomError",
    "ViewRow",
]
