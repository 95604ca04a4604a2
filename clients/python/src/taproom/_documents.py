"""The calls on the documents of one collection."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import asdict
from typing import Any

from ._errors import ConflictError, LockedError, NotFoundError
from ._events import endless_events
from ._results import (
    BulkReport,
    Change,
    ChangePage,
    Document,
    Follow,
    Multiget,
    bulk_report,
    change_row,
    key_in,
    multiget_row,
)
from ._transport import JSON, Reply, Transport, escape, pause, to_json

_PAGE_KEYS = 1000
_NO_DEFAULT: Any = object()


class Documents:
    """What a `Collection` can do, and a `Bucket` can do in its default collection.

    Values are anything that `json.dumps` takes, or `bytes`, which are stored as they are. Writes
    return the new CAS. They survive a crash of the server and, with `persist`, a power loss.
    """

    def __init__(self, transport: Transport, bucket: str, collection: str | None) -> None:
        self._transport = transport
        self._path = f"/{escape(bucket)}"
        self._in_collection = {} if collection is None else {"collection": collection}

    def get(self, key: str) -> Document:
        """Reads a document, or raises `NotFoundError`."""
        return _document(key, self._request("GET", _document_path(key)))

    def put(
        self,
        key: str,
        value: Any,
        *,
        cas: str | None = None,
        ttl: int | None = None,
        keep_ttl: bool = False,
        persist: bool = False,
    ) -> str:
        """Writes a document, to expire in `ttl` seconds. With `cas`, only if it is unchanged."""
        return self._put(key, value, _if_match(cas), _query(persist, ttl, keep_ttl))

    def insert(self, key: str, value: Any, *, ttl: int | None = None, persist: bool = False) -> str:
        """Writes a new document, or raises `ConflictError`."""
        return self._put(key, value, {"If-None-Match": "*"}, _query(persist, ttl))

    def patch(
        self,
        key: str,
        patch: Mapping[str, Any] | list[Any],
        *,
        cas: str | None = None,
        persist: bool = False,
    ) -> str:
        """Changes part of a document atomically. A dict is a merge patch, a list a JSON Patch."""
        kind = "json-patch" if isinstance(patch, list) else "merge-patch"
        reply = self._request(
            "PATCH",
            _document_path(key),
            query=_query(persist),
            headers=_if_match(cas),
            body=to_json(patch if isinstance(patch, list) else dict(patch)),
            content_type=f"application/{kind}+json",
        )
        return _cas(reply)

    def delete(self, key: str, *, cas: str | None = None, persist: bool = False) -> None:
        """Deletes a document, or raises `NotFoundError`."""
        path = _document_path(key)
        self._request("DELETE", path, query=_query(persist), headers=_if_match(cas))

    def touch(self, key: str, ttl: int, *, cas: str | None = None, persist: bool = False) -> str:
        """Makes a document expire in `ttl` seconds, or never if that is 0. Its value stays."""
        path, query = f"_touch/{escape(key)}", _query(persist, ttl)
        return _cas(self._request("POST", path, query=query, headers=_if_match(cas)))

    def counter(
        self,
        key: str,
        delta: int = 1,
        *,
        initial: int | None = None,
        ttl: int | None = None,
        cas: str | None = None,
        persist: bool = False,
    ) -> int:
        """Adds `delta` to a counter atomically, stopping at 0, and returns the new count.

        An absent counter is created as `initial`, with `ttl`. Without `initial`, `NotFoundError`
        is raised.
        """
        query = _query(persist, ttl) | _given(delta=delta, initial=initial)
        reply = self._request(
            "POST", f"_counter/{escape(key)}", query=query, headers=_if_match(cas)
        )
        return int(reply.json()["value"])

    def update(
        self,
        key: str,
        change: Callable[[Any], Any],
        *,
        default: Any = _NO_DEFAULT,
        attempts: int = 20,
        persist: bool = False,
    ) -> Document:
        """Replaces a value with what `change` returns for it, losing no concurrent write.

        `change` runs again after each conflict. If the document is absent it gets a copy of
        `default`; without one, `NotFoundError` is raised. The expiry and flags are kept.
        """
        attempt = 1
        while True:
            try:
                return self._update_once(key, change, default, persist)
            except (ConflictError, LockedError):
                if attempt >= attempts:
                    raise
            # A conflict is brief, so pauses start shorter than a busy server's, and grow less.
            pause(min(attempt - 3, 3))
            attempt += 1

    def multiget(self, keys: Iterable[str | int], *, follow: Iterable[Follow] = ()) -> Multiget:
        """Reads many documents in one request, and with `follow` those that they point to."""
        if isinstance(keys, str):
            raise TypeError("keys must be a collection of keys, not one string")
        body: dict[str, Any] = {"keys": list(keys)}
        if steps := [_step(step) for step in follow]:
            body["follow"] = steps
        found = self._request("POST", "_multiget", body=to_json(body), reads=True).json()
        return Multiget(
            [multiget_row(row) for row in found["rows"]],
            [[multiget_row(row) for row in step] for step in found.get("linked", [])],
        )

    def bulk(
        self, lines: Iterable[Mapping[str, Any]], *, persist: bool = False, atomic: bool = False
    ) -> BulkReport:
        """Makes many writes in one request. Each succeeds or fails by itself: see `errors`.

        A line is the bulk route's, such as `{"id": KEY, "doc": VALUE}`. It may have `patch` or
        `merge` in place of `doc`, and `cas` or `if_absent`. With `atomic`, all are applied or none
        is, and the error that is raised has the `line` at fault.
        """
        reply = self._request(
            "POST",
            "_bulk",
            query=_query(persist) | ({"atomic": "true"} if atomic else {}),
            body=b"\n".join(to_json(dict(line)) for line in lines),
            content_type="application/x-ndjson",
        )
        return bulk_report(reply.json())

    def keys(self, prefix: str = "") -> Iterator[str | bytes]:
        """Yields keys in byte order, fetching a page at a time. One that is not UTF-8 is bytes."""
        query: dict[str, str | bytes] = {"prefix": prefix, "limit": str(_PAGE_KEYS)}
        while True:
            page = self._request("GET", "_all_docs", query=query).json()
            yield from (key_in(row, "id") for row in page["rows"])
            if "next" not in page and "next_base64" not in page:
                return
            query["after"] = key_in(page, "next")

    def changes(
        self,
        since: str | None = None,
        *,
        limit: int = _PAGE_KEYS,
        include_docs: bool = False,
        prefix: str | None = None,
        type: str | None = None,
    ) -> ChangePage:
        """Reads a page of what was written after `since`, or raises `GoneError`.

        `since` is a cursor or `"now"`. Without it, the feed starts with every document.
        """
        query = _change_filter(include_docs, prefix, type) | _given(since=since, limit=limit)
        page = self._request("GET", "_changes", query=query).json()
        rows = [change_row(row) for row in page["rows"]]
        return ChangePage(rows, page["next"], page.get("more", False))

    def follow_changes(
        self,
        since: str | None = None,
        *,
        include_docs: bool = False,
        prefix: str | None = None,
        type: str | None = None,
    ) -> Iterator[Change]:
        """Yields changes for ever, and reconnects from its last cursor. See `changes`.

        `"now"` is the time of this call. If the connection breaks within an atomic write, all of
        that write's changes come again.
        """
        # A reconnection that asked for "now" again would skip what was written meanwhile.
        cursor = self.changes("now").next if since == "now" else since
        query = _change_filter(include_docs, prefix, type) | self._in_collection
        return self._changes_after(cursor, query)

    def xattrs(self, key: str) -> dict[str, Any]:
        """Reads a document's extended attributes, or raises `NotFoundError`."""
        return dict(self._request("GET", _xattrs_path(key)).json())

    def set_xattrs(
        self, key: str, xattrs: Mapping[str, Any], *, cas: str | None = None, persist: bool = False
    ) -> str:
        """Replaces all of a document's extended attributes. Its value and expiry stay."""
        reply = self._request(
            "PUT",
            _xattrs_path(key),
            query=_query(persist),
            headers=_if_match(cas),
            body=to_json(dict(xattrs)),
        )
        return _cas(reply)

    def _changes_after(self, cursor: str | None, query: dict[str, str]) -> Iterator[Change]:
        def connect() -> Generator[bytes, None, None]:
            return self._transport.stream(f"{self._path}/_changes", query | _given(since=cursor))

        for event in endless_events(connect):
            cursor = event.id or cursor
            if event.data is not None:
                yield change_row(event.data, cursor)

    def _update_once(
        self, key: str, change: Callable[[Any], Any], default: Any, persist: bool
    ) -> Document:
        try:
            reply = self._request("GET", _document_path(key))
        except NotFoundError:
            if default is _NO_DEFAULT:
                raise
            value = _returned(change(deepcopy(default)))
            return Document(key, value, self.insert(key, value, persist=persist))
        old = _document(key, reply)
        if old.cas is None:
            raise LockedError(f"{key!r} is locked")
        value = _returned(change(old.value))
        query = _query(persist, keep_ttl=True) | {"flags": reply.headers.get("X-Flags", "0")}
        return Document(key, value, self._put(key, value, _if_match(old.cas), query))

    def _put(self, key: str, value: Any, headers: dict[str, str], query: dict[str, str]) -> str:
        is_raw = isinstance(value, bytes | bytearray | memoryview)
        reply = self._request(
            "PUT",
            _document_path(key),
            query=query,
            headers=headers,
            body=bytes(value) if is_raw else to_json(value),
            content_type="application/octet-stream" if is_raw else JSON,
        )
        return _cas(reply)

    def _request(
        self, method: str, path: str, query: Mapping[str, str | bytes] | None = None, **options: Any
    ) -> Reply:
        query = {**(query or {}), **self._in_collection}
        return self._transport.request(method, f"{self._path}/{path}", query=query, **options)


class Collection(Documents):
    """Made by `Bucket.collection`. Its `name` is `scope.name`."""

    def __init__(self, transport: Transport, bucket: str, name: str) -> None:
        super().__init__(transport, bucket, name)
        self.name = name


def _document_path(key: str) -> str:
    return f"docs/{escape(key)}"


def _xattrs_path(key: str) -> str:
    return f"_xattrs/{escape(key)}"


def _given(**parameters: str | int | None) -> dict[str, str]:
    return {name: str(value) for name, value in parameters.items() if value is not None}


def _change_filter(include_docs: bool, prefix: str | None, type: str | None) -> dict[str, str]:
    return _given(include_docs="true" if include_docs else None, prefix=prefix, type=type)


def _step(step: Follow) -> dict[str, Any]:
    return {name.rstrip("_"): value for name, value in asdict(step).items() if value is not None}


def _returned(value: Any) -> Any:
    """A `change` that edits in place and forgets to return would otherwise store null."""
    if value is None:
        raise TypeError("the change function must return the new value")
    return value


def _document(key: str, reply: Reply) -> Document:
    is_json = reply.headers.get_content_type() == JSON
    etag = reply.headers.get("ETag")
    return Document(key, reply.json() if is_json else reply.body, etag and etag.strip('"'))


def _cas(reply: Reply) -> str:
    return str(reply.json()["cas"])


def _if_match(cas: str | None) -> dict[str, str]:
    return {} if cas is None else {"If-Match": f'"{cas}"'}


def _query(persist: bool, ttl: int | None = None, keep_ttl: bool = False) -> dict[str, str]:
    query = {} if ttl is None else {"ttl": str(ttl)}
    if keep_ttl:
        query["keep_ttl"] = "true"
    if persist:
        query["durability"] = "persist"
    return query
