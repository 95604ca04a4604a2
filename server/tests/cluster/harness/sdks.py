"""The official SDKs: in this process, and as ledgers in processes of their own."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Self

from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster as SdkCluster
from couchbase.options import ClusterOptions, ClusterTimeoutOptions, TransactionConfig

from .kv import PARTITIONS, partition_of
from .nodes import REPOSITORY, Node
from .rest import PASSWORD, USER
from .system import PATIENCE_S, wait_for

JAVA_PROJECT = REPOSITORY / "server/tests/sdk/java"
CHECKS = Path(os.environ.get("SHARED", REPOSITORY / "../shared")).resolve() / "checks"


@contextlib.contextmanager
def connect(url: str) -> Iterator[SdkCluster]:
    patience = timedelta(seconds=PATIENCE_S)
    options = ClusterOptions(
        PasswordAuthenticator(USER, PASSWORD),
        timeout_options=ClusterTimeoutOptions(kv_timeout=patience, bootstrap_timeout=patience),
        transaction_config=TransactionConfig(timeout=patience),
    )
    with contextlib.closing(SdkCluster(url, options)) as cluster:
        yield cluster


def run_check(name: str, *flags: str | Path) -> None:
    """Runs one of the acceptance checks that an embedded server passes."""
    command = [sys.executable, CHECKS / f"{name}.py", "--user", USER, "--password", PASSWORD]
    environment = {**os.environ, "PYTHONPATH": str(REPOSITORY / "server/tests/cluster/late_ping")}
    done = subprocess.run([*command, *flags], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr


def python_ledger() -> list[str]:
    return [sys.executable, str(REPOSITORY / "server/tests/cluster/ledger.py")]


def java_ledger() -> list[str]:
    listing = JAVA_PROJECT / "target/classpath"
    goals = [
        "test-compile",
        "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath",
    ]
    maven = ["mvn", "--batch-mode", "--quiet", f"-Dmdep.outputFile={listing}"]
    subprocess.run([*maven, *goals], cwd=JAVA_PROJECT, check=True)
    classpath = f"{JAVA_PROJECT}/target/test-classes:{listing.read_text()}"
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    return ["java", "-XX:TieredStopAtLevel=1", quiet, "-cp", classpath, "taproom.Ledger"]


class Ledger:
    """A program that inserts new keys until its input ends, and then reads them all back.

    It prints `written KEY` or `failed KEY ERROR` for each, and fails if a written one is lost.
    """

    def __init__(
        self, command: Sequence[str], nodes: Sequence[Node], bucket: str, timeout_s: float
    ) -> None:
        self.written: list[str] = []
        self.failures: list[str] = []
        url = "couchbase://" + ",".join("{}:{}".format(*node.kv) for node in nodes)
        arguments = [url, USER, PASSWORD, bucket, str(round(timeout_s * 1000))]
        self._process = subprocess.Popen(
            [*command, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def wait_for_service(self) -> None:
        """Waits until every partition has acknowledged a new write."""
        before = len(self.written)

        def has_all() -> bool:
            assert self._process.poll() is None, "the SDK's process has ended"
            return len({partition_of(key) for key in self.written[before:]}) == PARTITIONS

        wait_for("the SDK to write to every partition", has_all)

    def finish(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        assert self._process.wait(PATIENCE_S) == 0
        self._listener.join()

    def _listen(self) -> None:
        for line in self._process.stdout or []:
            word, _, rest = line.strip().partition(" ")
            (self.written if word == "written" else self.failures).append(rest)
