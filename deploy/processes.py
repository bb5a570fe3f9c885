"""Local servers as child processes: free ports, logs in files, and waits that poll."""

import fcntl
import os
import random
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")

# Below the range that systems give to outgoing connections, one of which could take a port before its server.
PORTS = range(15_000, 32_000)
_handed_out: set[int] = set()


@cache
def _claims() -> int:
    """A file in which each process locks one byte for each of its ports, for as long as it lives."""
    path = Path(tempfile.gettempdir(), f"offkilter-ports-{os.getuid()}")
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def free_port() -> int:
    """No other caller gets it, in this process or another, however long its server takes to start."""
    while True:
        if (port := random.SystemRandom().choice(PORTS)) in _handed_out:
            continue
        claims = _claims()
        with socket.socket() as probe:
            try:
                fcntl.lockf(claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        _handed_out.add(port)
        return port


def wait_for(check: Callable[[], T | None], what: str = "the condition", timeout: float = 120) -> T:
    """Poll until `check` returns something true, and return that. An OSError counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        last: object
        try:
            last = result = check()
            if result:
                return result
        except OSError as error:
            last = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}; last saw {last!r}")
        time.sleep(0.1)


class Process:
    """A running program whose output goes to `log`. As a context manager, it is killed on the way out."""

    def __init__(
        self, command: Sequence[object], log: Path, env: Mapping[str, str] | None = None, **options: Any
    ) -> None:
        """`env` adds to this process's variables; other options go to `subprocess.Popen`."""
        self.log = log
        with log.open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.popen = subprocess.Popen(
                [str(part) for part in command], env={**os.environ, **(env or {})}, **(streams | options)
            )
        self.pid = self.popen.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    def wait_for(self, check: Callable[[], T | None], what: str = "the condition", timeout: float = 120) -> T:
        """Like the function, but fails as soon as the process ends, and shows the end of its log."""

        def check_alive() -> T | None:
            if not self.running:
                raise ChildEndedError(f"it ended with status {self.popen.returncode} before {what}")
            return check()

        try:
            return wait_for(check_alive, what, timeout)
        except (ChildEndedError, TimeoutError) as error:
            error.add_note(f"{self.log} ends:\n{self.output[-4000:]}")
            raise

    def wait(self, timeout: float = 120) -> int:
        return self.popen.wait(timeout)

    def signal(self, number: signal.Signals) -> None:
        self.popen.send_signal(number)

    def stop(self, timeout: float = 120) -> int:
        """SIGTERM, then the exit status."""
        self.popen.terminate()
        return self.wait(timeout)

    def kill(self) -> None:
        self.popen.kill()
        self.wait()


class ChildEndedError(Exception):
    pass
