"""A throwaway server for tests."""

import os
import subprocess
import tempfile
import threading
from typing import Any

from ._client import Client
from ._errors import TaproomError

_START_TIMEOUT_S = 60


class Server:
    """Runs `taproom serve` on free loopback ports with a temporary folder, until `stop`.

    `arguments` are further flags, such as `"--sample", "beer"`. The program is `binary`, else
    `$TAPROOM_BIN`, else `taproom` on the path. `url` is for this client, and `connection_string`
    for the Couchbase SDKs.
    """

    def __init__(
        self, *arguments: str, password: str | None = None, binary: str | None = None
    ) -> None:
        program = binary or os.environ.get("TAPROOM_BIN") or "taproom"
        # The developer's own settings must not reach a test's server.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("TAPROOM_")}
        if password is not None:
            environment["TAPROOM_PASSWORD"] = password
        self._password = password
        self._folder = tempfile.TemporaryDirectory(prefix="taproom-")
        self._log = os.path.join(self._folder.name, "log")
        command = [program, "serve", "--data", os.path.join(self._folder.name, "data")]
        command += ["--http", "127.0.0.1:0", "--kv", "127.0.0.1:0", *arguments]
        try:
            with open(self._log, "wb") as log:
                self._process = subprocess.Popen(
                    command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True
                )
        except OSError as error:
            self._folder.cleanup()
            reason = f"cannot run {program} ({error.strerror}); install it or set TAPROOM_BIN"
            raise TaproomError(reason) from error
        try:
            self.url, self.connection_string = self._read_addresses()
        except BaseException:
            self.stop()
            raise

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def client(self, **options: Any) -> Client:
        """A client logged in as the administrator, unless `options` say otherwise."""
        return Client(self.url, **{"password": self._password, **options})

    def stop(self) -> None:
        """Ends the server and deletes its data."""
        with self._process:
            self._process.kill()
        self._folder.cleanup()

    def _read_addresses(self) -> tuple[str, str]:
        deadline = threading.Timer(_START_TIMEOUT_S, self._process.kill)
        deadline.start()
        try:
            found: dict[str, str] = {}
            for line in self._process.stdout or ():
                protocol, _, address = line.strip().partition(" on ")
                found.setdefault(protocol, address)
                if "HTTP" in found and "KV" in found:
                    return found["HTTP"], found["KV"]
        finally:
            deadline.cancel()
        with open(self._log, errors="replace") as log:
            raise TaproomError(f"the server did not start: {log.read().strip()}")
