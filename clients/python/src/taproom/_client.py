"""The entry point, and the calls that concern buckets as a whole."""

import ssl
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._bucket import BUCKETS, Bucket
from ._errors import from_statement
from ._results import SqlResult
from ._transport import Transport, escape, to_json


class Client:
    """A server's address and a pool of connections to it. Share one between threads.

    `timeout` bounds each wait for the server, in seconds; the default outlasts the server's own
    deadlines. A request that gets 429 or 503 is sent up to `retries` more times, with back-off.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8091",
        *,
        user: str = "Administrator",
        password: str | None = None,
        timeout: float = 75,
        retries: int = 3,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        credentials = None if password is None else f"{user}:{password}"
        self._transport = Transport(url, credentials, timeout, retries, tls)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the idle connections."""
        self._transport.close()

    def bucket(self, name: str) -> Bucket:
        """A handle to a bucket. It sends no request."""
        return Bucket(self._transport, name)

    def bucket_names(self) -> list[str]:
        """The buckets that this user may read."""
        return [bucket["name"] for bucket in self.request("GET", BUCKETS)]

    def create_bucket(
        self,
        name: str,
        *,
        ram_quota_mb: int = 100,
        hot_types: Iterable[str] = (),
        hot_collections: Iterable[str] = (),
        tombstone_retention: int | None = None,
        partitions: int | None = None,
    ) -> Bucket:
        """Creates a bucket, which is usable at once.

        `tombstone_retention` is how many seconds a deletion stays in the change feed.
        `partitions` matters only in a cluster: with one, any keys can be written atomically.
        """
        settings = {"name": name, "ramQuotaMB": ram_quota_mb, "hotTypes": _joined(hot_types)}
        if hot := _joined(hot_collections):
            settings["hotCollections"] = hot
        if tombstone_retention is not None:
            settings["tombstoneRetention"] = tombstone_retention
        if partitions is not None:
            settings["partitions"] = partitions
        self.request("POST", BUCKETS, settings)
        return self.bucket(name)

    def drop_bucket(self, name: str) -> None:
        """Deletes a bucket and everything in it."""
        self.request("DELETE", f"{BUCKETS}/{escape(name)}")

    def cluster_status(self) -> Any:
        """The nodes and partitions. Its "mode" is "embedded" or "cluster"."""
        return self.request("GET", "/_cluster")

    def sql(
        self, statement: str, parameters: Sequence[Any] | Mapping[str, Any] = (), **options: Any
    ) -> SqlResult:
        """Runs a SQL++ statement.

        `parameters` is a list for `$1` and `?`, or a dict for `$name`. `options` are other fields
        of the request, such as `cache_ttl`, `readonly` and `query_context`.
        """
        if isinstance(parameters, Mapping):
            options |= {f"${name}": value for name, value in parameters.items()}
        else:
            options["args"] = parameters
        reply = self.request("POST", "/query/service", {**options, "statement": statement})
        if "errors" in reply:
            raise from_statement(200, reply)
        return SqlResult(reply["results"], reply.get("metrics", {}).get("mutationCount", 0))

    def request(self, method: str, path: str, body: Any = None) -> Any:
        """Calls any route that takes and returns JSON. `path` must be percent-encoded."""
        reply = self._transport.request(method, path, body=None if body is None else to_json(body))
        return reply.json() if reply.body else None


def _joined(names: Iterable[str]) -> str:
    return names if isinstance(names, str) else ",".join(names)
