"""Ports, child processes and waiting."""

import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# Long enough for a debug build on a busy machine. No test waits this long unless it fails.
PATIENCE_S = 120.0

_ports_given: set[int] = set()


def free_port() -> int:
    """A port below the ephemeral range, which no outgoing connection takes during a restart."""
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        if port in _ports_given:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        _ports_given.add(port)
        return port


def wait_for(what: str, probe: Callable[[], T | None]) -> T:
    """The first true value of `probe`. A failed connection counts as not yet."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        last: object
        try:
            last = value = probe()
            if value:
                return value
        except OSError as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}; last saw {last!r}")
        time.sleep(0.1)


def clean_environment() -> dict[str, str]:
    """The developer's own settings must not reach a test's servers."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("TAPROOM_", "PG"))}


def spawn(
    command: Sequence[str | Path],
    log: Path,
    *,
    user: str | None = None,
    environment: Mapping[str, str] | None = None,
    orphan_signal: str = "KILL",
) -> subprocess.Popen[bytes]:
    """Starts a process that gets `orphan_signal` when the calling thread ends, however it ends."""
    identity = ["--reuid", user, "--regid", user, "--init-groups"] if user else []
    with log.open("ab") as output:
        return subprocess.Popen(
            ["setpriv", *identity, "--pdeathsig", orphan_signal, *command],
            cwd=log.parent,
            env=clean_environment() | dict(environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


def end(process: subprocess.Popen[bytes], how: signal.Signals) -> int:
    """Signals a process, frozen or not, and gives its exit status."""
    process.send_signal(how)
    process.send_signal(signal.SIGCONT)
    return process.wait(PATIENCE_S)
